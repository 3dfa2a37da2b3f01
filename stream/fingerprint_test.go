package stream

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// sendCut follows data from offset 0 in random pieces, and returns the end of the first that differs, or 0.
func sendCut(f *fingerprint, random *rand.Rand, data []byte) int {
	for from := 0; from < len(data); {
		to := min(from+1+random.IntN(300), len(data))
		if f.follow(int64(from), data[from:to]) {
			return to
		}
		from = to - random.IntN(2)*random.IntN(to-from) // Pieces may overlap.
	}
	return 0
}

func TestAFingerprintPassesEveryRetryAndFindsEveryChange(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 5))
		data := make([]byte, 1+random.IntN(5000))
		for i := range data {
			data[i] = byte(random.Uint32())
		}
		var f fingerprint
		seen := 1 + random.IntN(len(data))
		require.Zero(t, sendCut(&f, random, data[:seen]), "seed %d", seed)
		require.Zero(t, sendCut(&f, random, data[:1+random.IntN(seen)]), "seed %d: a retry", seed)
		require.Zero(t, sendCut(&f, random, data), "seed %d: a retry that goes on", seed)

		other, changed := slices.Clone(data), random.IntN(len(data))
		other[changed] ^= 1
		found := sendCut(&f, random, other)
		require.Greater(t, found, changed, "seed %d", seed)
		require.LessOrEqual(t, found, 2*changed+301, "seed %d: by the next doubling", seed)
	}
}
