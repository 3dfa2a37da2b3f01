package onnx_test

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit"
	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/pulse/plan"
)

// bounds limits the worst error of each output.
type bounds map[string]float64

// requireWithin allows the tolerance too, for a model that quantising has hardly changed.
func (b bounds) requireWithin(t *testing.T, want, got streamtest.Tensors) {
	t.Helper()
	for name, x := range want {
		require.Equal(t, x.Shape, got[name].Shape, name)
		worst := 0.0
		for i, value := range x.Floats {
			worst = max(worst, math.Abs(float64(value-got[name].Floats[i])))
		}
		for i, value := range x.Ints {
			worst = max(worst, math.Abs(float64(value-got[name].Ints[i])))
		}
		if streamtest.Close(streamtest.Tensors{name: x}, got) != nil {
			require.LessOrEqual(t, worst, b[name], "the worst error of %s", name)
		}
	}
}

// requireStreams checks a quantised model against the float one's outputs, whole and streamed.
func (b bounds) requireStreams(t *testing.T, folder string, opts onnx.Options) {
	f, inputs, want := readCase(t, folder)
	g, err := f.Graph(opts)
	require.NoError(t, err)
	whole, err := g.Eval(inputs)
	require.NoError(t, err)
	b.requireWithin(t, want, whole)

	model, err := compile(f, opts)
	require.NoError(t, err)
	first, err := streamtest.Run(model, inputs, 1)
	require.NoError(t, err)
	b.requireWithin(t, want, first)
	for _, size := range []int{13, 500} {
		got, err := streamtest.Run(model, inputs, size)
		require.NoError(t, err)
		require.NoError(t, streamtest.Identical(first, got), "pulse %d", size)
	}
}

// TestQuantisedCases streams the models that tools/export_quantised_cases.py writes.
func TestQuantisedCases(t *testing.T) {
	eachGenerated(t, "PULSE_QUANTISED_CASES", func(t *testing.T, folder string, c generated) {
		var judged struct{ Bound bounds }
		readJSON(t, filepath.Join(folder, "case.json"), &judged)
		judged.Bound.requireStreams(t, folder, c.Options)
	})
}

func TestQuantisedEdgeModels(t *testing.T) {
	var cases map[string]struct{ Bound bounds }
	readJSON(t, testkit.Corpus(t, "edge", "cases.json"), &cases)
	tried := 0
	for name, c := range cases {
		folder := testkit.Corpus(t, "edge", name)
		if _, err := os.Stat(filepath.Join(folder, "model.onnx")); err == nil && c.Bound != nil {
			tried++
			t.Run(name, func(t *testing.T) { c.Bound.requireStreams(t, folder, onnx.Options{}) })
		}
	}
	require.NotZero(t, tried)
}

func readJSON(t *testing.T, path string, into any) {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, into))
}

// The float encoder is the quantised one's weights as floats, so only the rounding of rows sets them apart.
func TestQuantisedEncoder(t *testing.T) {
	inputs := streamtest.Tensors{"x": noise(8, 1, 45, 80)}
	var results []streamtest.Tensors
	var weightBytes [2]int
	for i, name := range []string{"encoder.onnx", "encoder.int8.onnx"} {
		f, err := onnx.Read(testkit.Corpus(t, "recognisers", "zipformer-trained", name))
		require.NoError(t, err)
		model, err := compile(f, onnx.Options{Carry: f.LikelyCarry()})
		require.NoError(t, err)
		got, err := streamtest.Run(model, inputs, 1)
		require.NoError(t, err)
		results = append(results, got)
		for _, step := range (*plan.Model)(model).Steps() {
			weightBytes[i] += step.WeightBytes
		}
	}
	// On such noise, onnxruntime's results for the two are 0.029 apart.
	bounds{"encoder_out": 1.5 * 0.029}.requireWithin(t, results[0], results[1])
	require.Less(t, weightBytes[1], weightBytes[0]/3)
}
