package kernels

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

type sparseCase struct {
	weights, bias, row []float32
}

func TestLeavingZerosOutChangesNoBit(t *testing.T) {
	const depth, cols = 300, 127
	negativeZero := float32(math.Copysign(0, -1))
	cases := map[string]struct {
		sparse bool
		change func(c sparseCase)
	}{
		"after a ReLU":   {true, func(sparseCase) {}},
		"only zeros":     {true, func(c sparseCase) { clear(c.row) }},
		"negative zeros": {true, func(c sparseCase) { clear(c.bias); copy(c.row, slices.Repeat([]float32{negativeZero}, depth)) }},
		"NaN":            {true, func(c sparseCase) { c.row[depth-1] = float32(math.NaN()) }},
		"few zeros":      {false, func(c sparseCase) { copy(c.row[1:], slices.Repeat([]float32{1}, depth)) }},
		"infinite":       {false, func(c sparseCase) { c.weights[0] = inf }},
		"a bias of -0":   {false, func(c sparseCase) { clear(c.row); copy(c.bias, slices.Repeat([]float32{negativeZero}, cols)) }},
		"underflow":      {false, func(c sparseCase) { clear(c.row); clear(c.bias); c.row[1] = math.SmallestNonzeroFloat32 }},
	}
	inEveryTier(t, func(t *testing.T, f *fixture) {
		for name, want := range cases {
			c := sparseCase{slices.Clone(f.floats(depth * cols)), slices.Clone(f.floats(cols)), slices.Clone(f.floats(depth))}
			for i := range c.row {
				c.row[i] = max(c.row[i], 0)
			}
			c.row[0] = 0
			want.change(c)
			m := PackMatrix(c.weights, []int{100, 200}, cols, Finish{Bias: c.bias, Slope: slices.Clone(f.floats(cols))})
			src, alone, together := []*float32{&c.row[0], &c.row[100], &c.row[0], &c.row[100]}, make([]float32, cols), make([]float32, 2*cols)
			m.Apply(Rows{alone, cols}, src, Rows{}, 1)
			m.Apply(Rows{together, cols}, src, Rows{}, 2)
			for col, value := range alone {
				require.Equal(t, math.Float32bits(together[col]), math.Float32bits(value), "%s, column %d", name, col)
			}
			job := productJob{dst: Rows{alone, cols}.operand(1, cols), end: 1}
			require.Equal(t, want.sparse && active.routines != nil, m.sparse.promising(src[0]) && m.applySparse(job, src), name)
		}
	})
}
