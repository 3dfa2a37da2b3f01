package kernels

import (
	"math"
	"math/cmplx"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMultiplication(t *testing.T) {
	inEveryTier(t, func(t *testing.T, f *fixture) {
		for _, e := range []Element{Int8, Uint8, Int16} {
			f.eachByteShape(func(f fence, _, cols, _ int) {
				zeroA, zeroB := f.integer(e)*int32(f.IntN(2)), f.integer(e)*int32(f.IntN(2))
				scale := oneOf(f.fixture, 0x1p-7, 0.0037, 0.3, 1.7) / float64(int(1)<<(8*e.Size()-8))
				result := Rescale{Type: e, Scales: []float64{scale}, Zero: f.integer(e), Clamp: f.IntN(2) == 0, Min: 3, Max: 100}
				a, b, dst := f.elements(e, 1, cols, 0), f.elements(e, 1, cols, 0), f.blankBytes(1, cols*e.Size(), 0)
				NewMultiplication(zeroA, zeroB, result).Apply(dst.Data, a.Data, b.Data, cols)
				expectIntegers(t, result, e, dst, 1, cols, func(_, c int) int64 {
					product := (valueAt(e, a, 0, c) - int64(zeroA)) * (valueAt(e, b, 0, c) - int64(zeroB))
					return wantStored(int64(NewMultiplier(scale).Times(saturate(product))), result)
				})
			})
		}
	})
}

// The exact roundings are held to their source by the tests of ops/dsp.
func TestShortFFTIsNearTheTruthAndTheSameOnEveryTier(t *testing.T) {
	firsts := map[[2]int][]int32{}
	inEveryTier(t, func(t *testing.T, _ *fixture) {
		for size := 8; size <= MaxShortFFT; size *= 2 {
			for _, peak := range []int{20000, 1 << 20} { // The second clips, and so overflows.
				samples, bins := make([]int16, size), make([]int32, size/2)
				for i := range samples {
					samples[i] = int16(min(max(float64(peak)*math.Sin(0.8*float64(i)+0.01*float64(i*i%97)), math.MinInt16), math.MaxInt16))
				}
				NewShortFFT(size).Energies(bins, slices.Clone(samples))
				if key := [2]int{size, peak}; firsts[key] == nil {
					firsts[key] = bins
				}
				require.Equal(t, firsts[[2]int{size, peak}], bins, size)
				for k := 1; peak <= math.MaxInt16 && k < size/2; k += 1 + size/64 {
					var sum complex128
					for i, x := range samples {
						sum += cmplx.Rect(float64(x), -2*math.Pi*float64(i*k)/float64(size))
					}
					require.InDelta(t, cmplx.Abs(sum)/float64(size), math.Sqrt(float64(bins[k])), 8, "bin %d of %d", k, size)
				}
			}
		}
	})
}
