package onnx_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit"
	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/pulse"
)

// requireEstimator checks a case whole and streamed, with no options.
func requireEstimator(t *testing.T, folder string) (*onnx.File, streamtest.Tensors) {
	f, inputs, want := readCase(t, folder)
	requireWhole(t, f, inputs, want)
	model, err := compile(f, onnx.Options{})
	require.NoError(t, err)
	requireStreams(t, model, inputs, want, "streamed")
	if x := inputs["X"]; x.Type == pulse.Float32 {
		stream := model.Open(func(pulse.Output) {})
		require.Zero(t, testing.AllocsPerRun(2, func() { _ = stream.Write(x.Floats) }))
	}
	return f, want
}

func TestScikitLearnCorpus(t *testing.T) {
	folders, _ := filepath.Glob(testkit.Corpus(t, "edge", "sklearn_*"))
	require.NotEmpty(t, folders)
	for _, folder := range folders {
		t.Run(filepath.Base(folder), func(t *testing.T) { requireEstimator(t, folder) })
	}
}

// TestScikitLearnCases runs the cases that tools/export_sklearn_cases.py writes.
func TestScikitLearnCases(t *testing.T) {
	eachGenerated(t, "PULSE_SKLEARN_CASES", func(t *testing.T, folder string, _ generated) {
		var c struct{ Classes []string }
		text, err := os.ReadFile(filepath.Join(folder, "case.json"))
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(text, &c))
		f, want := requireEstimator(t, folder)
		for i, port := range f.Outputs() {
			if len(c.Classes) == 0 {
				require.Nil(t, port.Classes, port.Name)
			} else if i == 0 || port.Name == "output_probability" {
				require.NotNil(t, port.Classes, port.Name)
				require.ElementsMatch(t, c.Classes, port.Classes.Names, port.Name)
			}
		}
		if ports := f.Outputs(); len(ports) == 2 && ports[1].Classes != nil && want[ports[1].Name].Shape[1] == len(c.Classes) {
			require.Greater(t, agreement(ports, want), 0.4, "the share of labels that are the name of the best score")
		}
	})
}

func agreement(ports []onnx.Port, results streamtest.Tensors) (share float64) {
	labels, names := results[ports[0].Name].Ints, ports[1].Classes.Names
	for row, label := range labels {
		scores := results[ports[1].Name].Floats[row*len(names):][:len(names)]
		if name, _ := ports[0].Classes.Name(label); name == names[slices.Index(scores, slices.Max(scores))] {
			share += 1 / float64(len(labels))
		}
	}
	return share
}

// BenchmarkScikitLearnCases gives the time of a row, alone and in a write of all.
func BenchmarkScikitLearnCases(b *testing.B) {
	folders, _ := filepath.Glob(filepath.Join(os.Getenv("PULSE_SKLEARN_CASES"), "*", "input.npz"))
	for _, path := range folders {
		b.Run(filepath.Base(filepath.Dir(path)), func(b *testing.B) {
			f, inputs, _ := readCase(b, filepath.Dir(path))
			model, err := compile(f, onnx.Options{})
			require.NoError(b, err)
			x := inputs["X"]
			for name, rows := range map[string]int{"one": 1, "all": x.Shape[0]} {
				b.Run(name, func(b *testing.B) {
					stream, next := model.Open(func(pulse.Output) {}), 0
					for ; b.Loop(); next = (next + rows) % x.Shape[0] {
						_ = stream.Write(x.Floats[next*x.Shape[1]:][:rows*x.Shape[1]])
					}
					b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*rows), "ns/row")
				})
			}
		})
	}
}
