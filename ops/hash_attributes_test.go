package ops

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

func TestGraphsThatDifferInAnAttributeDifferInTheirHash(t *testing.T) {
	zeros := func(x *pulse.Wire, shape ...int) *pulse.Wire {
		return x.Graph().Const(pulse.NewTensor(pulse.Float32, shape...))
	}
	for name, build := range map[string]func(x *pulse.Wire, variant int) *pulse.Wire{
		"TopK": func(x *pulse.Wire, variant int) *pulse.Wire { return x.Then(tensor.TopK(2, 1, variant == 0)) },
		"ScatterElements": func(x *pulse.Wire, variant int) *pulse.Wire {
			return x.Then(tensor.ScatterElements(2, []string{"Add", "Mul"}[variant]), x.Then(tensor.Cast(pulse.Int64)), x)
		},
		"LSTM": func(x *pulse.Wire, variant int) *pulse.Wire {
			op := tensor.LSTM(false).(interface{ ResetEvery(steps int) pulse.Op }).ResetEvery(4 + variant)
			return x.Then(op, zeros(x, 4, 2), zeros(x, 4, 1), zeros(x, 8), zeros(x, 1, 1), zeros(x, 1, 1))
		},
	} {
		var graphs [2]*pulse.Graph
		for variant := range graphs {
			g := pulse.NewGraph()
			g.Output("y", build(g.Source("x", pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(pulse.Time, 1, 2)}), variant))
			require.NoError(t, g.Err(), name)
			graphs[variant] = g
		}
		first, second := graphs[0], graphs[1]
		assert.NotEqual(t, hashOf(first), hashOf(second), name)
		assert.False(t, hadHash(first)(hashOf(second)), name)
		assert.True(t, hadHash(first)(hashWith(second, false)), "%s: the first release gave both one hash", name)
	}
}
