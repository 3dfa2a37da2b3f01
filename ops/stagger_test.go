package ops_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
)

func TestSumsComputedAheadChangeNothing(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	g := pulse.NewGraph()
	g.Source("x", pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(1, 96, pulse.Time)})
	g.Chain(tensor.Conv(tensor.Geometry{Pads: []int{4, 6}}, 1), g.Const(streamtest.Random(r, 0.03, 128, 96, 11)), g.Const(streamtest.Random(r, 1, 128)))
	g.Output("y", g.Chain(tensor.Relu()))
	model, err := ops.Compile(g)
	require.NoError(t, err)
	require.True(t, slices.ContainsFunc((*plan.Model)(model).Steps(), func(s plan.StepInfo) bool { return strings.HasPrefix(s.Kernel, "staggered") }))

	inputs := streamtest.Tensors{"x": streamtest.Random(r, 1, 1, 96, 60)}
	want, err := g.Eval(inputs)
	require.NoError(t, err)
	atOnce, err := streamtest.Run(model, inputs, 60)
	require.NoError(t, err)
	require.NoError(t, streamtest.Close(want, atOnce))

	for range 20 {
		a, b, batch := streamtest.Open(model, inputs), streamtest.Open(model, inputs), model.NewBatch()
		for a.Left() > 0 {
			require.NoError(t, b.Feed(r.IntN(4)/3, batch))
			require.NoError(t, a.Feed(max(r.IntN(6)-2, 1), batch))
			batch.Run()
			if r.IntN(8) == 0 {
				snapshot, err := a.Snapshot(nil)
				require.NoError(t, err)
				a.Reopen()
				require.NoError(t, a.Restore(snapshot))
			}
		}
		for _, stream := range []*streamtest.Recorder{a, b} {
			got, err := stream.Finish(1)
			require.NoError(t, err)
			require.NoError(t, streamtest.Identical(atOnce, got))
		}
	}
}
