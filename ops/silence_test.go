package ops_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/pulse"
)

// Nine tenths of a small denormal rounds back to itself, so such state would never reach zero.
func TestCarriedStateSettlesInSilence(t *testing.T) {
	row := pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(1)}
	step := pulse.NewGraph()
	x, before := step.Source("x", row), step.Source("before", row)
	step.Output("after", before.Then(ops.Mul(), step.Scalar(0.9)).Then(ops.Add(), x))
	step.Output("y", before)

	g := pulse.NewGraph()
	g.Source("x", pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(pulse.Time, 1)})
	g.Output("y", g.Chain(ops.Scan(step, ops.Carry{Pairs: map[string]string{"after": "before"}})))
	model, err := ops.Compile(g)
	require.NoError(t, err)

	var got []float32
	stream := model.Open(func(out pulse.Output) { got = append(got, out.Floats...) })
	require.NoError(t, stream.Write(append([]float32{1}, make([]float32, 2000)...)))
	require.Positive(t, got[500])
	require.Zero(t, got[2000])
}
