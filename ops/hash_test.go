package ops_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/stagetest"
	"github.com/pulsed/pulsed/ops/decision"
	"github.com/pulsed/pulsed/ops/dsp"
	"github.com/pulsed/pulsed/pulse"
)

func TestStageParametersChangeTheHash(t *testing.T) {
	base, two := decision.TimeBase{Rate: 100}, []string{"a", "b"}
	tokens := decision.CTCTokens(base, two, 0)
	seen := map[[32]byte]bool{}
	for i, chain := range [][]pulse.Op{
		{dsp.Biquads(dsp.Biquad{B0: 1})}, {dsp.Biquads(dsp.Biquad{B0: 1, A2: 1e-9})},
		{dsp.RunningNormalize(dsp.RunningNorm{})}, {dsp.RunningNormalize(dsp.RunningNorm{Alpha: 0.1})},
		{decision.Segments(base, two, decision.SegmentRule{})}, {decision.Segments(decision.TimeBase{Rate: 200}, two, decision.SegmentRule{})},
		{decision.Triggers(base, two, decision.TriggerRule{})}, {decision.Classify(base, two, decision.ClassRule{})},
		{tokens}, {decision.CTCTokens(base, two, 1)},
		{tokens, decision.Phrases(decision.PhraseList{Texts: two[:1], Tokens: [][]int32{{1}}})},
		{tokens, decision.Phrases(decision.PhraseList{Texts: two[:1], Tokens: [][]int32{{1, 1}}})},
		{tokens, decision.Phrases(decision.PhraseList{Texts: two[:1], Tokens: [][]int32{{1}}, Span: 3})},
	} {
		hash := stagetest.Of(t, []int{2}, chain...).Model.Hash()
		require.False(t, seen[hash], "case %d", i)
		require.Equal(t, hash, stagetest.Of(t, []int{2}, chain...).Model.Hash())
		seen[hash] = true
	}
}
