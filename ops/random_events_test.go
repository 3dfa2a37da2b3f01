package ops_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/stagetest"
	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/ops/decision"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// everyDecision merges all kinds of decision on scores of the shape [T, 2].
func everyDecision(scores *pulse.Wire, r *rand.Rand) *pulse.Wire {
	base := decision.TimeBase{Rate: 8}
	seconds := func() float64 { return float64(r.IntN(2)*r.IntN(12)) / 16 }
	segments := func(name string, silero bool) *pulse.Wire {
		rule := decision.SegmentRule{Off: -0.1, MinDuration: seconds(), MinSilence: seconds(), Padding: seconds(), Silero: silero}
		return scores.Then(decision.Segments(base, []string{name + "0", name + "1"}, rule))
	}
	tokens := scores.Then(decision.CTCTokens(base, []string{"blank", "token"}, 0))
	return scores.Graph().Add(decision.MergeEvents(), segments("gaps", false), segments("silero", true), tokens,
		scores.Then(decision.Triggers(base, []string{"rise0", "rise1"}, decision.TriggerRule{})),
		scores.Then(decision.Classify(base, []string{"lead0", "lead1"}, decision.ClassRule{})),
		tokens.Then(decision.Phrases(decision.PhraseList{Texts: []string{"twice"}, Tokens: [][]int32{{1, 1}}})))
}

// The models change the rate and the length in every way, so some give rows for input that never comes.
func TestEventsStayWithinTheInputAndAreClosedHoweverItEnds(t *testing.T) {
	rules := []func(*maker, *pulse.Wire) *pulse.Wire{
		(*maker).conv, (*maker).pool, (*maker).convTranspose, (*maker).pad, (*maker).slice, (*maker).resize, (*maker).splitTime, (*maker).shuffle,
	}
	graphs, total := *graphCount/10, 0
	if testing.Short() {
		graphs /= 5
	}
	for seed := range uint64(graphs) {
		m := newMaker(seed)
		x := m.g.Source("x", pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(pulse.Time, 1, 1)}).Then(tensor.Transpose(1, 2, 0))
		for range m.between(1, 3) {
			x = oneOf(m, rules...)(m, x)
		}
		if !sym.Grows(lengthOf(x)) {
			continue
		}
		m.g.Output("events", everyDecision(m.project(x, 2).Then(tensor.Transpose(2, 0, 1)), m.Rand))
		model, err := ops.Compile(m.g)
		require.NoError(t, err, "seed %d", seed)
		for _, length := range []int{1, 2, 3, m.between(4, 12), m.between(12, 60), m.between(12, 60)} {
			input := streamtest.Random(m.Rand, 1, length, 1, 1)
			flushed, interrupted := stagetest.Listen(model), stagetest.Listen(model)
			require.NoError(t, interrupted.Write(input.Floats))
			for i := range input.Floats {
				require.NoError(t, flushed.Write(input.Floats[i:i+1]))
			}
			require.Equal(t, flushed.Events, interrupted.Events, "seed %d", seed)
			interrupted.Interrupt()
			stagetest.RequireClosed(t, interrupted.Events, float64(length)/8, "interrupted; seed and length", seed, length)
			if err := flushed.Flush(); err != nil {
				require.ErrorIs(t, err, pulse.Code("input.length"))
				require.Equal(t, interrupted.Events, flushed.Events, "seed %d", seed)
			}
			stagetest.RequireClosed(t, flushed.Events, float64(length)/8, "flushed; seed and length", seed, length)
			total += len(flushed.Events)
		}
	}
	require.Greater(t, total, 50*graphs)
}
