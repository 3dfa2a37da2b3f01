package plan

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/kernels"
	"github.com/pulsed/pulsed/pulse/strided"
)

// neighbours lists the pixels before, at and after each pixel.
func neighbours(pixels int) (table []int) {
	for pixel := range pixels {
		table = append(table, pixel-1, pixel, pixel+1)
	}
	table[len(table)-1] = Padding
	return table
}

// convolved is the plain sum over each pixel's neighbours, for rows of so many pixels.
func convolved(x, weights, bias []float32, pixels, channels int) (y []float32) {
	for row := range slices.Chunk(x, pixels*channels) {
		for window := range slices.Chunk(neighbours(pixels), 3) {
			sums := slices.Clone(bias)
			for i, weight := range weights {
				if pixel := window[i/len(bias)/channels]; pixel != Padding {
					sums[i%len(bias)] += weight * row[pixel*channels+i/len(bias)%channels]
				}
			}
			y = append(y, sums...)
		}
	}
	return y
}

func requireRowsInAnyPulse(t *testing.T, m *Model, x, want []float32) {
	requireSame(t, want, run(t, m, x))
	r := open(m)
	for row := range slices.Chunk(x, m.inputs[0].words) {
		require.NoError(t, r.Write(0, row))
	}
	requireSame(t, want, r.words)
}

func TestPixelsTakenInPairsGiveThePlainSums(t *testing.T) {
	const channels = winogradChannels + 1
	for _, shape := range [][2]int{{4, 51}, {6, 51}, {7, 51}, {4, 128}} {
		r, pixels, cols := seeded(1), shape[0], shape[1]
		x, weights, bias := wholeNumbers(r, 5*pixels*channels), wholeNumbers(r, 3*channels*cols), wholeNumbers(r, cols)
		m := planned(t, pixels*channels, func(b *Builder, x View) View {
			p := Product{Input: x, Channels: channels, Pixels: strided.Of(neighbours(pixels)), Taps: 3, Weights: b.Floats(weights...), Bias: bias, Cols: cols}
			return b.Unary("Relu", kernels.Relu, b.Product(p))
		})
		_, inPairs := m.phases[0].steps[0].action.(*winograd)
		require.Equal(t, pixels%2 == 0, inPairs)
		want := convolved(x, weights, bias, pixels, channels)
		for i := range want {
			want[i] = max(want[i], 0)
		}
		requireRowsInAnyPulse(t, m, x, want)
	}
}

func TestShuffledNeighboursAreReadInPlace(t *testing.T) {
	const pixels, channels, cols = 33, 8, 16
	r := seeded(2)
	x, weights, bias := wholeNumbers(r, 5*pixels*channels), wholeNumbers(r, 3*channels*cols), wholeNumbers(r, cols)
	m := planned(t, pixels*channels, func(b *Builder, x View) View {
		half := func(first int) View { return b.Copy(x.Pick(strided.Steps(first, 2, x.Len()/2))) }
		stacked := Product{Input: Interleave(x.Len()/2, half(0), half(1)), Channels: channels, Pixels: strided.Of(neighbours(pixels))}
		return b.Product(Product{Input: stacked.Patches(), Channels: 3 * channels, Pixels: strided.Range(pixels), Taps: 1, Weights: b.Floats(weights...), Bias: bias, Cols: cols})
	})
	require.Equal(t, []string{"copy", "copy", "matmul_33x24x16"}, kernelsOf(m))
	requireRowsInAnyPulse(t, m, x, convolved(x, weights, bias, pixels, channels))
}

func TestAFunctionOfJoinedProductsIsFusedIntoEach(t *testing.T) {
	const pixels = shortestPart
	m := planned(t, pixels, func(b *Builder, x View) View {
		joined := Interleave(pixels, dense(b, x, []float32{2}, 1), dense(b, x, []float32{3}, 1))
		return b.Unary("Relu", kernels.Relu, b.Binary("Add", kernels.Add, joined, b.Floats(1, -1).Repeat(pixels)))
	})
	require.Equal(t, []string{"matmul_64x1x1+Add+Relu", "matmul_64x1x1+Add+Relu", "copy"}, kernelsOf(m))
	x, want := wholeNumbers(seeded(3), 3*pixels), []float32(nil)
	for _, value := range x {
		want = append(want, max(2*value+1, 0), max(3*value-1, 0))
	}
	requireRowsInAnyPulse(t, m, x, want)
}
