package pulse_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

const longConstant = 5000

func TestWeightsThatComeBackInAnotherOrderAreRefused(t *testing.T) {
	build := func(terms ...float32) *pulse.Graph {
		g := pulse.NewGraph()
		x := g.Source("x", floats(pulse.Time, longConstant))
		for _, term := range terms {
			x = x.Then(tensor.Add(), g.Const(pulse.Floats(slices.Repeat([]float32{term}, longConstant)))).Then(tensor.Tanh())
		}
		g.Output("y", x)
		return g
	}
	var u pulse.Unloader
	g := build(1, 2)
	u.Track(g, func() (*pulse.Graph, error) { return build(2, 1), nil })
	u.Unload(g)
	_, err := g.Eval(map[string]*pulse.Tensor{"x": pulse.NewTensor(pulse.Float32, 1, longConstant)})
	require.ErrorContains(t, err, "differ from one import to the next")
}

// The times of an output are worked out from a graph's indices, after it has been unloaded.
func TestAnUnloadedGraphKeepsItsIndices(t *testing.T) {
	for _, whole := range []pulse.DType{pulse.Int32, pulse.Int64} {
		var u pulse.Unloader
		g := pulse.NewGraph()
		indices := g.Const(pulse.NewTensor(whole, longConstant))
		g.Output("y", g.Source("x", floats(pulse.Time, 1)).Then(tensor.Gather(1), indices))
		u.Track(g, nil)
		u.Unload(g)
		require.Len(t, indices.Value.Ints, longConstant)
	}
}
