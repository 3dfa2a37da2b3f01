package plan

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/pulse/strided"
)

func TestAConvolutionInBlocksEqualsThePlainSum(t *testing.T) {
	const pixels, channels, taps, cols = manyPixels, 4*sumBlock + 5, 2, 3
	r := seeded(1)
	x, weights, bias := wholeNumbers(r, pixels*channels), wholeNumbers(r, taps*channels*cols), wholeNumbers(r, cols)
	want := slices.Repeat(bias, pixels)
	for pixel := range pixels {
		for i, weight := range weights {
			if at := (pixel-1)*channels + i/cols; at >= 0 {
				want[pixel*cols+i%cols] += weight * x[at]
			}
		}
	}
	m := planned(t, len(x), func(b *Builder, x View) View {
		table := strided.Nest(strided.Range(pixels), strided.Steps(Padding, 1, taps))
		return b.Product(Product{Input: x, Channels: channels, Pixels: table, Taps: taps, Weights: b.Floats(weights...), Bias: bias, Cols: cols})
	})
	requireSame(t, want, run(t, m, x))
}

func TestALargeTermSwallowsOnlyTheSmallOnesOfItsBlock(t *testing.T) {
	const terms, cols, large = manyPixels, 32, 1 << 24
	x := slices.Repeat([]float32{1}, terms)
	x[0] = large
	for name, sum := range map[string]func(b *Builder, rows View) View{
		"product": func(b *Builder, rows View) View {
			return dense(b, rows, slices.Repeat([]float32{1}, terms*cols), cols)
		},
		"weighted sum": func(b *Builder, rows View) View {
			return b.Pairwise(rows, rows.Slice(1, cols).Repeat(terms), 1, terms, false)
		},
	} {
		sums := run(t, planned(t, manyPixels*terms, sum), slices.Repeat(x, manyPixels))
		require.Len(t, sums, manyPixels*cols, name)
		require.GreaterOrEqual(t, slices.Min(sums), float32(large+terms*3/4), name)
		require.LessOrEqual(t, slices.Max(sums), float32(large+terms), name)
	}
}
