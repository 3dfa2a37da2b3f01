package submodel_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/ops/submodel"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

// Each window times its hop is past 32 bits.
func TestLongWindowsKeepTheirHop(t *testing.T) {
	for _, f := range []tensor.Framing{{Size: 48000, Hop: 48000}, {Size: 131072, Hop: 40960}} {
		model, g := pulse.NewGraph(), pulse.NewGraph()
		window := model.Source("x", pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(f.Size)})
		model.Output("y", window.Then(tensor.Reduce("Max", 0)))
		y := g.Source("x", pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(pulse.Time)}).Then(submodel.Slide(model, 0, f))
		require.NoError(t, g.Err())
		g.Output("y", y)
		ramp := make([]float32, f.Size+f.Hop)
		for i := range ramp {
			ramp[i] = float32(i + 1)
		}
		out, err := g.Eval(map[string]*pulse.Tensor{"x": pulse.Floats(ramp)})
		require.NoError(t, err)
		require.Equal(t, []float32{float32(f.Size), float32(f.Size + f.Hop)}, out["y"].Floats)
	}
}
