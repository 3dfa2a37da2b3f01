package decision_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/stagetest"
	"github.com/pulsed/pulsed/ops/decision"
	"github.com/pulsed/pulsed/pulse"
)

func TestStagesNameTheirBadParameters(t *testing.T) {
	base, two := decision.TimeBase{Rate: 100}, []string{"a", "b"}
	tokens := decision.CTCTokens(base, two, 0)
	for cause, chain := range map[string][]pulse.Op{
		"is above the one":     {decision.Segments(base, two, decision.SegmentRule{On: 0.3, Off: 0.5})},
		"padding must be":      {decision.Segments(base, two, decision.SegmentRule{Padding: -1})},
		"each of the 2 scores": {decision.Triggers(base, two[:1], decision.TriggerRule{})},
		"sample rate above 0":  {decision.Classify(decision.TimeBase{}, two, decision.ClassRule{})},
		"the blank must be":    {decision.CTCTokens(base, two, 2)},
		"has token 2":          {tokens, decision.Phrases(decision.PhraseList{Texts: two[:1], Tokens: [][]int32{{2}}})},
		`"a" has no tokens`:    {tokens, decision.Phrases(decision.PhraseList{Texts: two[:1], Tokens: [][]int32{{}}})},
	} {
		err := stagetest.Graph([]int{2}, stagetest.Chain(chain...)).Err()
		require.ErrorIs(t, err, pulse.Code("config.invalid"), cause)
		require.ErrorContains(t, err, cause)
	}
	require.ErrorIs(t, stagetest.Graph([]int{2}, stagetest.Chain(decision.MergeEvents())).Err(), pulse.Code("typing.type"))
}
