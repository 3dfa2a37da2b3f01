package plan

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/memory"
	"github.com/pulsed/pulsed/kernels"
	"github.com/pulsed/pulsed/pulse/strided"
)

// Two steps share one matrix. Only a row that comes alone skips its zeros, so rows that come together are the reference.
func TestLoneRowsSkipZerosIfWeightsAreNotNear(t *testing.T) {
	const rows = 5
	for n, skips := range map[int]bool{128: false, 344: true} {
		r, weights, x := seeded(1), make([]byte, n*n), make([]byte, rows*n)
		for i := range weights {
			weights[i] = byte(r.IntN(255) - 127)
		}
		for i := range x {
			x[i] = byte(r.IntN(2) * r.IntN(256))
		}
		arithmetic := kernels.IntProduct{
			WeightType: kernels.Int8, Input: kernels.Uint8,
			Result: kernels.Rescale{Type: kernels.Uint8, Rounding: kernels.RoundTwice, Scales: []float64{0.001}},
		}
		b := NewBuilder()
		y, shared := b.Input(Port{Timing: everyStep, Name: "x"}, n, 1), b.Constant(weights, 1)
		for range 2 {
			y = b.Product(Product{Input: y, Channels: n, Pixels: strided.Range(1), Taps: 1, Weights: shared, Cols: n, Bytes: &arithmetic})
		}
		b.Output(Port{Timing: everyStep, Name: "y", Decision: NoDecision}, y)
		m, err := b.Finish([32]byte{}, nil, nil)
		require.NoError(t, err)

		// The second copy shows in the size, on the tiers that make one.
		arithmetic.Weights, arithmetic.Cols = weights, n
		alike := kernels.PackIntMatrix(arithmetic, []int{n})
		if skips {
			alike.SkipZeros()
		}
		matrix := func(i int) *kernels.IntMatrix { return m.phases[0].steps[i].action.(*byteProduct).packed }
		require.Same(t, matrix(0), matrix(1))
		require.Equal(t, alike.SizeInSlab(), matrix(0).SizeInSlab(), n)

		words, alone := memory.As[float32](x), open(m)
		for row := range slices.Chunk(words, n/wordBytes) {
			require.NoError(t, alone.Write(0, row))
		}
		require.Equal(t, memory.As[byte](run(t, m, words)), memory.As[byte](alone.words), n)
	}
}
