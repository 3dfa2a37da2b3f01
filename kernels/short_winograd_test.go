package kernels

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAShortWinogradGivesTheBitsOfItsFourProducts(t *testing.T) {
	inEveryTier(t, func(t *testing.T, f *fixture) {
		finishes := []Finish{{}, {Clamp: true, Max: inf}, {Clamp: true, Min: -1, Max: 0.5, Then: Tanh}}
		for i, cols := range []int{64, 128, 192} {
			f.each(func(f fence) {
				channels := 49 + 40*i
				sum, u, w, bias := f.floats(channels*cols), f.floats(channels*cols), f.floats(channels*cols), f.floats(cols)
				alternating := make([]float32, len(sum))
				for k := range sum {
					alternating[k] = WinogradAlternating(sum[k], u[k], w[k])
				}
				if i == 0 {
					bias = nil
				}
				pack := func(weights []float32, finish Finish) *Matrix {
					return PackMatrix(weights, []int{channels}, cols, finish)
				}
				products := [4]*Matrix{pack(sum, Finish{Bias: bias}), pack(alternating, Finish{}), pack(u, finishes[i]), pack(w, finishes[i])}
				short := PackShortWinograd(sum, u, w, bias, products)
				require.Equal(t, active.lanes == 16, short != nil)
				if short == nil {
					return
				}
				src, got := f.random(1, 4*channels, 0).Data, f.random(1, 4*cols, 0).Data
				short.Apply(got, src)
				expectSameBits(t, cols, got, inFourProducts(products, src, channels, cols))
			})
		}
	})
}

func inFourProducts(products [4]*Matrix, line []float32, channels, cols int) []float32 {
	padded := slices.Concat(make([]float32, channels), line[:4*channels], make([]float32, channels))
	// product takes pixel x plus or minus pixel y, of the four that each pair reads.
	product := func(m *Matrix, x int, sign float32, y int, residual []float32) []float32 {
		mixed, out := make([]float32, 2*channels), make([]float32, 2*cols)
		for i := range mixed {
			at := i + i/channels*channels
			mixed[i] = padded[at+x*channels] + sign*padded[at+y*channels]
		}
		m.Apply(Rows{out, cols}, addresses(Rows{mixed, channels}, 2), Rows{residual, cols}, 2)
		return out
	}
	s, t := product(products[0], 1, 1, 2, nil), product(products[1], 2, -1, 1, nil)
	for i := range s {
		s[i], t[i] = s[i]+t[i], s[i]-t[i]
	}
	first, second := product(products[2], 0, -1, 2, s), product(products[3], 3, -1, 1, t)
	return slices.Concat(first[:cols], second[:cols], first[cols:], second[cols:])
}
