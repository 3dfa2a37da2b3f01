package ops_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/stagetest"
	"github.com/pulsed/pulsed/ops/decision"
	"github.com/pulsed/pulsed/ops/dsp"
	"github.com/pulsed/pulsed/ops/submodel"
	"github.com/pulsed/pulsed/ops/tensor"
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

func operatorsOfEachKind() map[string]func(x *pulse.Wire) *pulse.Wire {
	chain := stagetest.Chain
	ones := func(x *pulse.Wire, shape ...int) *pulse.Wire {
		return x.Graph().Const(pulse.Floats(slices.Repeat([]float32{1}, pulse.NewTensor(pulse.Float32, shape...).Len()), shape...))
	}
	framing := tensor.Framing{Size: 8, Hop: 4}
	return map[string]func(*pulse.Wire) *pulse.Wire{
		"layout": chain(tensor.Pad(0, pulse.Size(2), pulse.Size(1), tensor.PadEdge), tensor.Slice(0, 1, tensor.End, 2),
			tensor.Frames(0, framing), tensor.Transpose(0, 2, 1), tensor.CumSum(0, true, false)),
		"rows": chain(tensor.Softmax(1), tensor.Normalize(1, 1e-5), tensor.Tanh(), tensor.Reduce("Max", 1), tensor.ArgMax(1, true)),
		"windows": func(x *pulse.Wire) *pulse.Wire {
			geometry := tensor.Geometry{Strides: []int{2}, Pads: []int{1, 1}}
			x = x.Then(tensor.Transpose(1, 0)).Then(tensor.Unsqueeze(0)).Then(tensor.Conv(geometry, 1), ones(x, 3, 2, 3))
			return x.Then(tensor.ConvTranspose(geometry, 1), ones(x, 3, 2, 4)).Then(tensor.MaxPool([]int{3}, geometry))
		},
		"filters": chain(dsp.Resample(3, 2), dsp.Biquads(dsp.Biquad{B0: 1, A1: 0.5}), dsp.RunningNormalize(dsp.RunningNorm{Alpha: 0.1}), dsp.FIR([]float64{1, 2})),
		"spectra": chain(dsp.Mono(), dsp.STFT(dsp.Spectral{Framing: framing}), dsp.InverseSTFT(dsp.Spectral{Framing: framing})),
		"step model": func(x *pulse.Wire) *pulse.Wire {
			step, row := pulse.NewGraph(), pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(2)}
			sum := step.Add(tensor.Add(), step.Source("x", row), step.Source("before", row))
			step.Output("y", sum)
			step.Output("after", sum)
			return x.Then(submodel.Scan(step, submodel.Carry{Pairs: map[string]string{"after": "before"}, ResetEvery: 5}))
		},
	}
}

// Snapshots bear these hashes, which are the first release's. They change if an op prints differently.
func TestGraphsBuiltInGoKeepTheirHashes(t *testing.T) {
	released := map[string]string{
		"filters":    "0b99ebb9a672d493",
		"layout":     "0d45c3af1bb6e723",
		"rows":       "7f343a59b2613497",
		"spectra":    "18824ca97341bb97",
		"step model": "3797bec356405294",
		"windows":    "970ec822d8b9c709",
	}
	for name, build := range operatorsOfEachKind() {
		hash := stagetest.Built(t, []int{2}, build).Model.Hash()
		require.Equal(t, released[name], fmt.Sprintf("%x", hash[:8]), name)
	}
}
