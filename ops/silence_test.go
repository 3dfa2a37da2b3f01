package ops_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/ops/submodel"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

// decaying returns what a function makes of a running mean, for one pulse and 2,000 steps of silence.
func decaying(t *testing.T, of func(mean *pulse.Wire) *pulse.Wire) (got []float32) {
	row := pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(1)}
	step := pulse.NewGraph()
	x, before := step.Source("x", row), step.Source("before", row)
	after := before.Then(tensor.Mul(), step.Scalar(0.9)).Then(tensor.Add(), x)
	step.Output("after", after)
	step.Output("y", of(after))

	g := pulse.NewGraph()
	g.Source("x", pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(pulse.Time, 1)})
	g.Output("y", g.Chain(submodel.Scan(step, submodel.Carry{Pairs: map[string]string{"after": "before"}})))
	model, err := ops.Compile(g)
	require.NoError(t, err)

	stream := model.Open(func(out pulse.Output) { got = append(got, out.Floats...) })
	require.NoError(t, stream.Write(append([]float32{1}, make([]float32, 2000)...)))
	return got
}

// Nine tenths of a small denormal rounds back to itself, so such state would never reach zero.
func TestCarriedStateSettlesInSilence(t *testing.T) {
	got := decaying(t, func(mean *pulse.Wire) *pulse.Wire { return mean.Then(tensor.Relu()) })
	require.Positive(t, got[500])
	require.Zero(t, got[2000])
}

func TestCarriedStateStaysTinyForALogarithm(t *testing.T) {
	got := decaying(t, func(mean *pulse.Wire) *pulse.Wire { return mean.Then(tensor.Elementwise("Log")) })
	require.InDelta(t, -73.75, got[700], 0.01)
	require.Greater(t, got[2000], float32(-104))
}
