package ops_test

import (
	"math"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/pulse"
)

// storedGraph merges every decision. One branch looks ahead, so that events wait in queues.
func storedGraph(x *pulse.Wire) *pulse.Wire {
	labels := []string{"a", "b"}
	ahead := x.Then(ops.Pad(0, pulse.Size(0).Plus(-6), pulse.Size(6), ops.PadConstant))
	tokens := ahead.Then(ops.CTCTokens(stageBase, labels, 0))
	return x.Graph().Add(ops.MergeEvents(),
		x.Then(ops.Segments(stageBase, labels, ops.SegmentRule{On: 0.5, Off: 0.1, MinDuration: 0.25, MinSilence: 0.25})),
		x.Then(ops.Triggers(ops.TimeBase{Rate: 8, Offset: -0.5}, labels, ops.TriggerRule{Threshold: 0.5, Refractory: 3})),
		x.Then(ops.Classify(stageBase, labels, ops.ClassRule{Smoothing: 0.3})),
		tokens.Then(ops.Phrases(ops.PhraseList{Texts: []string{"twice"}, Tokens: [][]int32{{1, 1}}})))
}

// storedAheadOfTime gives four rows at every fourth sample. The first version held none of them back.
func storedAheadOfTime(x *pulse.Wire) *pulse.Wire {
	kernel := x.Graph().Const(pulse.Floats([]float32{1, 1, 1, 1, 1, 1, 1, 1}, 2, 1, 4))
	fourth := x.Then(ops.Frames(0, ops.Framing{Size: 1, Hop: 4})).Then(ops.MoveAxis(0, 2))
	spread := fourth.Then(ops.ConvTranspose(ops.Geometry{Strides: []int{4}}, 1), kernel).Then(ops.MoveAxis(2, 0))
	return spread.Then(ops.Segments(stageBase, []string{"a"}, ops.SegmentRule{}))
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
		g := stageGraph([]int{2}, c.build)
		g.Identity = c.identity
		model, err := ops.Compile(g)
		require.NoError(t, err)
		unbroken, resumed := listen(model), listen(model)
		require.NoError(t, unbroken.Write(x[:2*41]))
		stored, err := os.ReadFile("testdata/v1/" + c.name + ".snapshot")
		require.NoError(t, err)
		require.NoError(t, resumed.Restore(stored), c.name)
		unbroken.events = nil
		for _, s := range []*listener{unbroken, resumed} {
			require.NoError(t, s.Write(x[2*41:]))
			require.NoError(t, s.Flush())
		}
		require.Equal(t, unbroken.events, resumed.events, c.name)
		require.True(t, slices.ContainsFunc(resumed.events, func(e pulse.Event) bool { return e.Kind == "end" }))
	}
}
