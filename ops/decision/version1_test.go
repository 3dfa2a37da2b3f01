package decision_test

import (
	"math"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/stagetest"
	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/ops/decision"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

// storedGraph merges every decision. One branch looks ahead, so that events wait in queues.
func storedGraph(x *pulse.Wire) *pulse.Wire {
	labels := []string{"a", "b"}
	ahead := x.Then(tensor.Pad(0, pulse.Size(0).Plus(-6), pulse.Size(6), tensor.PadConstant))
	tokens := ahead.Then(decision.CTCTokens(eightHertz, labels, 0))
	return x.Graph().Add(decision.MergeEvents(),
		x.Then(decision.Segments(eightHertz, labels, decision.SegmentRule{On: 0.5, Off: 0.1, MinDuration: 0.25, MinSilence: 0.25})),
		x.Then(decision.Triggers(decision.TimeBase{Rate: 8, Offset: -0.5}, labels, decision.TriggerRule{Threshold: 0.5, Refractory: 3})),
		x.Then(decision.Classify(eightHertz, labels, decision.ClassRule{Smoothing: 0.3})),
		tokens.Then(decision.Phrases(decision.PhraseList{Texts: []string{"twice"}, Tokens: [][]int32{{1, 1}}})))
}

// storedAheadOfTime gives four rows at every fourth sample. The first version held none of them back.
func storedAheadOfTime(x *pulse.Wire) *pulse.Wire {
	kernel := x.Graph().Const(pulse.Floats([]float32{1, 1, 1, 1, 1, 1, 1, 1}, 2, 1, 4))
	fourth := x.Then(tensor.Frames(0, tensor.Framing{Size: 1, Hop: 4})).Then(tensor.MoveAxis(0, 2))
	spread := fourth.Then(tensor.ConvTranspose(tensor.Geometry{Strides: []int{4}}, 1), kernel).Then(tensor.MoveAxis(2, 0))
	return spread.Then(decision.Segments(eightHertz, []string{"a"}, decision.SegmentRule{}))
}

// The first version wrote these snapshots, after the first 41 rows. Never write them anew.
func TestTheFirstVersionsDecisionsResume(t *testing.T) {
	x := make([]float32, 2*100)
	for i := range x {
		x[i] = float32(math.Sin(float64(i/2) / float64(2+i%2)))
	}
	for _, c := range []struct {
		name, identity string
		build          func(*pulse.Wire) *pulse.Wire
	}{{"decisions", "", storedGraph}, {"named", "mine", storedGraph}, {"ahead", "", storedAheadOfTime}} {
		g := stagetest.Graph([]int{2}, c.build)
		g.Identity = c.identity
		model, err := ops.Compile(g)
		require.NoError(t, err)
		unbroken, resumed := stagetest.Listen(model), stagetest.Listen(model)
		require.NoError(t, unbroken.Write(x[:2*41]))
		stored, err := os.ReadFile("testdata/v1/" + c.name + ".snapshot")
		require.NoError(t, err)
		require.NoError(t, resumed.Restore(stored), c.name)
		unbroken.Events = nil
		for _, s := range []*stagetest.Listener{unbroken, resumed} {
			require.NoError(t, s.Write(x[2*41:]))
			require.NoError(t, s.Flush())
		}
		require.Equal(t, unbroken.Events, resumed.Events, c.name)
		require.True(t, slices.ContainsFunc(resumed.Events, func(e pulse.Event) bool { return e.Kind == "end" }))
	}
}
