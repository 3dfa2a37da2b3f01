package pipeline

import (
	"maps"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/internal/testkit/tflitetest"
	"github.com/pulsed/pulsed/pulse"
)

func tflitePipeline(t *testing.T, name, channels, settings string) files {
	return files{
		"m.tflite": readText(t, tflitetest.Converted(t, name).Model()),
		"p.yaml": "version: 1\ninputs: {x: {rate: 100, channels: " + channels + "}}\n" +
			"stages: {m: {type: model, file: m.tflite" + settings + "}}\noutputs: {y: m}\n",
	}
}

func onlyValues(arrays streamtest.Tensors) []float32 {
	return slices.Collect(maps.Values(arrays))[0].Floats
}

// The model takes frames of [1, 2, 8], and has a variable.
func TestTFLiteStageFindsItsFrames(t *testing.T) {
	const name = "internal_state.fixed.float"
	c := tflitetest.Converted(t, name)
	x, want := onlyValues(c.Arrays(t, "input")), onlyValues(c.Arrays(t, "expected"))
	for _, form := range [][2]string{{"8", ""}, {"16", ""}, {"8", ", hop: 2"}, {"8", ", window: 2"}, {"8", ", axes: {frames: 1}"}, {"16", ", mode: step"}} {
		f := tflitePipeline(t, name, form[0], form[1])
		got := runRestoring(t, f.mustLoad(t, Options{}), f.mustLoad(t, Options{}), x, 1)
		require.InDeltaSlice(t, want, got.rows["y"].Floats, 1e-4, form)
	}

	twice := slices.Repeat(x[:32], 2)
	got := run(t, tflitePipeline(t, name, "8", ", reset_every: 4").mustLoad(t, Options{}), twice, every(3))
	require.InDeltaSlice(t, slices.Repeat(want[:len(want)/2], 2), got.rows["y"].Floats, 1e-4)
}

func TestTFLiteStageFillsAFlatInputWithItsWindow(t *testing.T) {
	const name = "micro_speech.fixed.int8"
	x := make([]float32, 500)
	for i := range x {
		x[i] = float32(i%7-3) / 2
	}
	want := run(t, tflitePipeline(t, name, "490", "").mustLoad(t, Options{}), slices.Concat(x[:490], x[10:]), every(1))
	got := run(t, tflitePipeline(t, name, "10", ", window: 49, hop: 1").mustLoad(t, Options{}), x, every(7))
	require.Equal(t, []int{2, 4}, got.rows["y"].Shape)
	require.NoError(t, streamtest.Identical(want.rows, got.rows))
}

func TestTFLiteStageFaults(t *testing.T) {
	for form, text := range map[[2]string]string{
		{"7", ""}: "is [batch, 20, 8, 1]", {"160", ", hop: 2"}: "without window", {"8", ", reset_every: 20"}: "reset_every",
	} {
		_, err := tflitePipeline(t, "wake_word.fixed.float", form[0], form[1]).load(t, Options{})
		require.ErrorContains(t, err, text)
	}
}

func TestTFLiteStageRefusesSignalsInAnotherOrderThanItsInputs(t *testing.T) {
	f, accepted := tflitePipeline(t, "external_state.fixed.int8", "8", ""), 0
	for _, from := range []string{"frames, cache", "cache, frames"} {
		f["p.yaml"] = "version: 1\ninputs: {frames: {rate: 100, channels: 16}, cache: {rate: 100, channels: 32}}\n" +
			"stages: {m: {type: model, file: m.tflite, mode: step, from: [" + from + "]}}\noutputs: {y: m}\n"
		_, err := f.load(t, Options{})
		if err == nil {
			accepted++
			continue
		}
		require.ErrorContains(t, err, "the order of the model's inputs in its file")
	}
	require.Equal(t, 1, accepted)
}

func TestTFLiteFileInABundle(t *testing.T) {
	bundle := fstest.MapFS{}
	for name, text := range tflitePipeline(t, "internal_state.fixed.int8", "8", "") {
		bundle[name] = &fstest.MapFile{Data: []byte(text)}
	}
	for _, name := range []string{"p.yaml", "m.tflite"} {
		p, err := Load(t.Context(), name, Options{FS: bundle})
		require.NoError(t, err)
		require.Equal(t, pulse.Float32, p.Model.Outputs()[0].Type)
	}
}
