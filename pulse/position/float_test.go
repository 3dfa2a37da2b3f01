package position_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/pulse/position"
	"github.com/pulsed/pulsed/pulse/sym"
)

// The tracer may decide a comparison of times on a diagonal only if plain floats agree all along it.
func TestTimesAreComparedAsFloatsCompareThem(t *testing.T) {
	for _, example := range []struct {
		step, limit float32
		lag         int // nearest to the limit
		proved      bool
	}{
		{0.02, 0, 0, true},
		{0.02, 0.21, 10, true},
		{-0.02, -0.21, 10, true},
		{0.02, 0.2, 10, false},
		{0.02, 0.2005, 10, false},
		{0.75, 3, 4, true},
	} {
		matrix := position.Matrix(sym.T(), sym.T(), sym.Const(0))
		for lag := example.lag - 1; lag <= example.lag+1; lag++ {
			s := matrix.Band(sym.T().Plus(-lag), sym.T().Plus(-lag))
			step := s.Float(position.Single, float64(example.step))
			apart := s.Row().Float(position.Single).Mul(step).Sub(s.Column().Float(position.Single).Mul(step))
			holds, decided := apart.Above(step.Constant(float64(example.limit))).Constant()
			require.Equal(t, example.proved, decided, "%+v at lag %d", example, lag)
			for row := max(lag, 0); row < 1<<20 && decided; row++ {
				// The conversions keep the compiler from fusing the operations.
				plain := float32(float32(row)*example.step) - float32(float32(row-lag)*example.step)
				if truth(plain > example.limit) != holds {
					require.Failf(t, "the floats differ", "%+v at lag %d, row %d", example, lag, row)
				}
			}
		}
	}
}

func TestAFloatThatRoundsToOneValueIsCompared(t *testing.T) {
	s := position.Line(sym.T(), sym.Const(0))
	zero := s.Float(position.Single, 0)
	flat := s.Row().Float(position.Single).Mul(zero.Constant(0.1)).Min(zero)
	holds, decided := flat.AtLeast(zero).Constant()
	require.True(t, decided)
	require.EqualValues(t, 1, holds)
}
