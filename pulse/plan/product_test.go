package plan

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"weak"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/kernels"
	"github.com/pulsed/pulsed/pulse/strided"
)

// randomLayout says which of n+1 values each element of [pixel][channel] is, where value n is a zero.
func randomLayout(r *rand.Rand, pixels, channels int) strided.Seq {
	n := pixels * channels
	switch r.IntN(5) {
	case 0:
		return strided.Transposed([]int{channels, pixels}, []int{1, 0})
	case 1:
		return strided.Along(pixels, channels, 1, strided.Of(r.Perm(channels)))
	case 2:
		return strided.Concat(strided.Steps(n, 0, channels), strided.Range(n-channels))
	case 3:
		return strided.Interleave(pixels, strided.Steps(pixels*(channels/2), 1, n-pixels*(channels/2)), strided.Range(pixels*(channels/2)))
	}
	return strided.Range(n)
}

func TestProductsEqualPlainSumsInAnyLayout(t *testing.T) {
	for seed := range uint64(400) {
		r := seeded(seed)
		pixels, outputs := 2+r.IntN(8), 1+r.IntN(6)
		p := Product{Channels: []int{1, 2, 5, 16, 23}[r.IntN(5)], Taps: 1 + r.IntN(7), Cols: 1 + r.IntN(40), Depthwise: r.IntN(4) == 0}
		perChannel := p.Cols
		if p.Depthwise {
			p.Cols, perChannel = p.Channels, 1
		}
		var table []int
		for i, stride, dilation, padding := 0, 1+r.IntN(2), 1+r.IntN(2), r.IntN(p.Taps); i < outputs*p.Taps; i++ {
			table = append(table, i/p.Taps*stride+i%p.Taps*dilation-padding)
			if table[i] < 0 || table[i] >= pixels {
				table[i] = Padding
			}
		}
		n, layout := pixels*p.Channels, randomLayout(r, pixels, p.Channels)
		x, weights := wholeNumbers(r, 3*n), wholeNumbers(r, p.Taps*p.Channels*perChannel)
		p.Bias, p.Pixels = wholeNumbers(r, p.Cols), strided.Of(table)

		var want []float32
		for row := range slices.Chunk(x, n) {
			row = append(slices.Clone(row), 0)
			for window := range slices.Chunk(table, p.Taps) {
				sums := slices.Clone(p.Bias)
				for i, weight := range weights {
					tap, channel, col := i/perChannel/p.Channels, i/perChannel%p.Channels, i%p.Cols
					if window[tap] != Padding {
						sums[col] += weight * row[layout.At(window[tap]*p.Channels+channel)]
					}
				}
				want = append(want, sums...)
			}
		}
		m := planned(t, n, func(b *Builder, x View) View {
			p.Input, p.Weights = Concat(x, Zeros(1, wordBytes)).Pick(layout), b.Floats(weights...)
			return b.Product(p)
		})
		requireSame(t, want, run(t, m, x), "seed %d", seed)
	}
}

func dense(b *Builder, x View, weights []float32, cols int) View {
	channels := len(weights) / cols
	return b.Product(Product{Input: x, Channels: channels, Pixels: strided.Range(x.Len() / channels), Taps: 1, Weights: b.Floats(weights...), Cols: cols})
}

func TestTapsThatMeetOnlyPaddingAreDropped(t *testing.T) {
	m := planned(t, 8, func(b *Builder, x View) View {
		weights := b.Floats(wholeNumbers(seeded(1), 3*8*4)...)
		return b.Product(Product{Input: Concat(x, Zeros(8, wordBytes)), Channels: 8, Pixels: strided.Steps(Padding, 1, 3), Taps: 3, Weights: weights, Cols: 4})
	})
	require.Equal(t, []string{"matmul_1x8x4"}, kernelsOf(m))
}

func TestFusionLeavesTheSourceOfTheWeightsAlone(t *testing.T) {
	for _, pixels := range []int{2, 3000} {
		weights := []float32{1, 2, 3, 4}
		m := planned(t, 2*pixels, func(b *Builder, x View) View {
			scaled := b.Binary("Mul", kernels.Mul, dense(b, x, weights, 2), b.Floats(2, -1).Repeat(pixels))
			return b.Unary("Relu", kernels.Relu, b.Binary("Add", kernels.Add, scaled, b.Floats(1, 5).Repeat(pixels)))
		})
		require.Len(t, kernelsOf(m), 1)
		require.Equal(t, []float32{1, 2, 3, 4}, weights)
		requireSame(t, slices.Repeat([]float32{9, 0, 3, 3}, pixels/2), run(t, m, slices.Repeat([]float32{1, 1, 1, 0}, pixels/2)))
	}
}

func TestEqualProductsShareTheirWeights(t *testing.T) {
	weights := []float32{1, -2, 3, 4}
	m := planned(t, 2, func(b *Builder, x View) View {
		return b.Unary("Relu", kernels.Relu, dense(b, dense(b, dense(b, x, weights, 2), weights, 2), weights, 2))
	})
	matrix := func(i int) *kernels.Matrix { return m.phases[0].steps[i].action.(*product).matrix }
	require.Same(t, matrix(0), matrix(1))
	require.Positive(t, m.Steps()[0].WeightBytes)
	require.Zero(t, m.Steps()[1].WeightBytes)
	require.NotSame(t, matrix(0), matrix(2))
	require.Equal(t, []float32{10, 0}, run(t, m, []float32{1, 1}))
}

func TestAPlanDoesNotHoldTheSourceOfItsWeights(t *testing.T) {
	var sources []weak.Pointer[float32]
	source := func(n int) []float32 {
		values := wholeNumbers(seeded(3), n)
		sources = append(sources, weak.Make(&values[0]))
		return values
	}
	m := planned(t, 16, func(b *Builder, x View) View {
		gates := dense(b, x, source(16*48), 48)
		h, _ := b.Recur(Recurrence{Gates: gates, Lanes: 1, Steps: 1, Hidden: 16, H: x, Weights: b.Floats(source(16 * 48)...)})
		return h
	})
	runtime.GC()
	for _, pointer := range sources {
		require.Nil(t, pointer.Value())
	}
	require.Len(t, run(t, m, make([]float32, 16)), 16)
}
