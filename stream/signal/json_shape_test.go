package signal

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheQuickWayToASampleAgreesWithThePlainOne(t *testing.T) {
	const alphabet = "01234567890123456789012345678901234567890123456789.....--e,"
	random := rand.New(rand.NewPCG(1, 2))
	for range 200_000 {
		text := make([]byte, 1+random.IntN(10))
		for i := range text {
			text[i] = alphabet[random.IntN(len(alphabet))]
		}
		text = append(text, '}')
		plain, quick := jsonScanner{text: text}, jsonScanner{text: text}
		want, err := plain.plain()
		got, end := quick.sampleAt(0)
		if (err == nil) != (end >= 0) || err == nil && (end != plain.at || math.Float32bits(got) != math.Float32bits(want)) {
			require.Failf(t, "they differ", "%s gives %v up to %d, and %v up to %d", text, got, end, want, plain.at)
		}
	}
}
