package kernels

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnExactShifterRoundsEverySumLikeFloat64(t *testing.T) {
	random, found := rand.New(rand.NewPCG(1, 2)), 0
	for range 40 {
		scale, low := math.Exp2(-2-8*random.Float64()), -random.Int64N(256)
		s, ok := exactShifter(scale, low, low+255)
		if !ok {
			continue
		}
		found++
		clamp := func(x int64) int64 { return min(max(x, low), low+255) }
		for sum := int64(float64(low-2) / scale); sum < int64(float64(low+257)/scale); sum++ {
			got := (sum*int64(s.multiplier)>>32 + int64(s.half)) >> s.shift
			if want := int64(math.Round(float64(sum) * scale)); clamp(got) != clamp(want) {
				require.Failf(t, "the results differ", "%d × %v gives %d, not %d", sum, scale, got, want)
			}
		}
	}
	require.Greater(t, found, 35)
}

func TestScalesThatNoShifterMatchesAreLeftToFloat64(t *testing.T) {
	for _, scale := range []float64{0, 0x1p-40, 0.25, 0.9} {
		_, ok := exactShifter(scale, -128, 127)
		require.False(t, ok, scale)
	}
	// A power of two puts sums on halves, which a shift rounds up even below zero.
	require.False(t, NewMultiplier(0x1p-4).ofHighWord().roundsLike(0x1p-4, -128, 127))
	require.True(t, NewMultiplier(0x1p-4).ofHighWord().roundsLike(0x1p-4, 0, 255))
}
