package convert

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheQuickScreenMissesNoBadSample(t *testing.T) {
	nan, inf := float32(math.NaN()), float32(math.Inf(1))
	for _, length := range []int{128, 131, 515} {
		samples := make([]float32, length)
		for at := range samples {
			for _, bad := range []float32{nan, -nan, inf, -inf, 2.0001, -2.0001} {
				samples[at] = bad
				require.False(t, SurelyWithin(samples, 2), "%v at %d of %d", bad, at, length)
			}
			samples[at] = float32(at%5 - 2)
		}
	}
}
