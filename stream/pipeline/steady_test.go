package pipeline

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/stream"
)

func TestASteadySensorStaysSteadyFromEndToEnd(t *testing.T) {
	for stage, want := range map[string]float32{
		"resample, rate: 100":                                      80,
		"resample, period: 1s":                                     80,
		"fir, taps: [0.25, 0.25, 0.5]":                             80,
		"pre_emphasis, coefficient: 0.75":                          20,
		"biquad, pass: lowpass, frequency: 0.1":                    80,
		"biquad, pass: highpass, frequency: 5":                     0,
		"iir, sections: [[1, 0, 0, 2, -1, 0], [1, 1, 0, 1, 0, 0]]": 160,
		"frames, size: 16, hop: 7, padded: true":                   80,
		"frames, size: 2, hop: 7, padded: true":                    80,
		"model, file: mean.onnx, window: 4, hop: 3, padded: true":  80,
	} {
		p := small("rate: 100.2", "y: {type: "+stage+"}").mustLoad(t, Options{})
		signal := slices.Repeat(values{80}, 500)
		got := run(t, p, signal, every(9))
		require.NotEmpty(t, got.rows["y"].Floats, stage)
		assert.InDeltaSlice(t, slices.Repeat(values{want}, len(got.rows["y"].Floats)), got.rows["y"].Floats, 1e-3, stage)
		assert.Equal(t, got, runRestoring(t, p, p, signal, 250), stage)
	}
}

func TestARateAndItsPeriodMakeOnePipeline(t *testing.T) {
	const stage = "y: {type: segments, threshold: 1, min_duration: 1800}"
	want := small("rate: 1/300", stage).mustLoad(t, Options{})
	for _, p := range []*Pipeline{
		small("period: 5m", stage).mustLoad(t, Options{}),
		small("rate: 2/600, time: measured", stage).mustLoad(t, Options{}),
		small("rate: 100", stage).mustLoad(t, Options{Overrides: []string{"x.period=300"}}),
	} {
		assert.Equal(t, want.Model.Hash(), p.Model.Hash())
		assert.Equal(t, stream.RateOf(want.Inputs[0]), stream.RateOf(p.Inputs[0]))
	}
	for hot := 1; hot < 1200; hot += 37 {
		events := run(t, want, slices.Concat(make(values, hot), slices.Repeat(values{2}, 6), make(values, 2)), every(1)).events["y"]
		require.Len(t, events, 2)
		assert.Equal(t, []float64{300 * float64(hot), 300 * float64(hot+6)}, []float64{events[0].Time, events[1].Time})
	}
}
