package timing_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/stagetest"
	"github.com/pulsed/pulsed/ops/decision"
	"github.com/pulsed/pulsed/ops/dsp"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/ops/timing"
	"github.com/pulsed/pulsed/pulse"
)

func rowsOf(width int) func(*pulse.Wire) *pulse.Wire {
	return func(x *pulse.Wire) *pulse.Wire { return x.Then(tensor.Reshape(pulse.Sizes(pulse.Unknown, width)...)) }
}

func TestStepsHaveKnownPlaces(t *testing.T) {
	frames := func(size, hop int, padded bool) pulse.Op {
		return tensor.Frames(0, tensor.Framing{Size: size, Hop: hop, Padded: padded})
	}
	spectral := dsp.Spectral{Framing: tensor.Framing{Size: 8, Hop: 2}, Centred: true, Taper: dsp.Taper{Name: "hann"}}
	type steps = []func(*pulse.Wire) *pulse.Wire
	for name, c := range map[string]struct {
		chain steps
		want  []float64
	}{
		"single rows":          {steps{stagetest.Chain(frames(3, 3, false)), rowsOf(1)}, []float64{0, 1, 2, 3, 4}},
		"overlapping frames":   {steps{stagetest.Chain(frames(3, 2, false)), rowsOf(1)}, []float64{0, 1, 2, 2, 3}},
		"padded frames":        {steps{stagetest.Chain(frames(3, 2, true)), rowsOf(1)}, []float64{-1, 0, 1, 1, 2}},
		"parts of frames":      {steps{stagetest.Chain(frames(6, 10, false)), rowsOf(3)}, []float64{0, 3, 10, 13, 20}},
		"unpacked and packed":  {steps{stagetest.Chain(frames(4, 2, true)), rowsOf(1), rowsOf(4)}, []float64{0, 2, 4, 6, 8}},
		"overlap-add":          {steps{stagetest.Chain(frames(6, 2, true), dsp.OverlapAdd(2))}, []float64{-4, -3, -2, -1, 0}},
		"spectra and back":     {steps{stagetest.Chain(dsp.STFT(spectral), dsp.InverseSTFT(spectral), frames(4, 2, true))}, []float64{0, 2, 4, 6, 8}},
		"resampled frames":     {steps{stagetest.Chain(frames(4, 4, false), dsp.Resample(1, 2))}, []float64{3, 5, 7, 9, 11}},
		"an end cut off":       {steps{stagetest.Chain(tensor.Slice(0, 2, -7, 1))}, []float64{2, 3, 4, 5, 6}},
		"a length kept":        {steps{stagetest.Chain(tensor.Slice(0, 0, -1, 1), tensor.Pad(0, pulse.Size(1), pulse.Size(0), tensor.PadConstant))}, []float64{0, 1, 2, 3, 4}},
		"an end padded":        {steps{stagetest.Chain(tensor.Pad(0, pulse.Size(1), pulse.Size(7), tensor.PadConstant))}, []float64{-1, 0, 1, 2, 3}},
		"values of a spectrum": {steps{stagetest.Chain(dsp.STFT(dsp.Spectral{Framing: tensor.Framing{Size: 6, Hop: 2}, Taper: spectral.Taper})), rowsOf(4)}, []float64{4, 5, 6, 7, 8}},
	} {
		g := stagetest.Graph([]int{1}, func(x *pulse.Wire) *pulse.Wire {
			for _, step := range c.chain {
				x = step(x)
			}
			return x
		})
		require.NoError(t, g.Err(), name)
		place := timing.Places(g.Outputs()[0].Wire)
		for step, want := range c.want {
			assert.InDelta(t, want, place(int64(step)), 1e-9, "%s: step %d", name, step)
		}
	}
}

func TestEventsOfRowsCutFromFramesAreTimedInTheInput(t *testing.T) {
	s := stagetest.Built(t, []int{1}, func(x *pulse.Wire) *pulse.Wire {
		rows := rowsOf(1)(x.Then(tensor.Frames(0, tensor.Framing{Size: 50, Hop: 50})))
		return rows.Then(decision.Triggers(decision.TimeBase{Rate: 100}, []string{"spike"}, decision.TriggerRule{Threshold: 0.5}))
	})
	x := make([]float32, 100)
	x[10], x[90] = 1, 1
	events := s.Run(x).Events
	require.Len(t, events, 2)
	assert.Equal(t, []float64{0.1, 0.9}, []float64{events[0].Time, events[1].Time})
}
