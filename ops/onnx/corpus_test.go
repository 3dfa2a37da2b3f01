package onnx_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit"
	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/ops/submodel"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/signal"
)

func readCase(t testing.TB, folder string) (f *onnx.File, inputs, want streamtest.Tensors) {
	f, err := onnx.Read(filepath.Join(folder, "model.onnx"))
	require.NoError(t, err)
	inputs, err = signal.ReadNPZ(filepath.Join(folder, "input.npz"))
	require.NoError(t, err)
	want, err = signal.ReadNPZ(filepath.Join(folder, "expected.npz"))
	require.NoError(t, err)
	require.NotEmpty(t, want)
	return f, inputs, want
}

func requireWhole(t *testing.T, f *onnx.File, inputs, want streamtest.Tensors) {
	got, err := f.Eval(inputs)
	require.NoError(t, err)
	require.NoError(t, streamtest.Close(want, got))
}

func TestOperatorCases(t *testing.T) {
	models, _ := filepath.Glob(testkit.Corpus(t, "onnx-node", "*", "model.onnx"))
	require.NotEmpty(t, models)
	for _, path := range models {
		t.Run(filepath.Base(filepath.Dir(path)), func(t *testing.T) {
			f, inputs, want := readCase(t, filepath.Dir(path))
			requireWhole(t, f, inputs, want)
			requireLowered(t, f, inputs, want)
		})
	}
}

// requireLowered runs a case on the kernels, as one step of a step model whose signal is its first input.
func requireLowered(t *testing.T, f *onnx.File, inputs, want streamtest.Tensors) {
	for _, x := range inputs {
		if x.Len() == 0 {
			return
		}
	}
	if len(inputs) == 0 {
		return
	}
	lead, set := f.Inputs()[0].Name, streamtest.Tensors{}
	for name, x := range inputs {
		if name != lead {
			set[name] = x
		}
	}
	body, err := f.Fixed(map[string][]int{lead: inputs[lead].Shape}, set)
	if fault.CodeOf(err, "") == fault.NotConstant {
		return
	}
	require.NoError(t, err)
	stacked := func(x *pulse.Tensor) *pulse.Tensor {
		return &pulse.Tensor{Type: x.Type, Shape: append([]int{1}, x.Shape...), Floats: x.Floats, Ints: x.Ints}
	}
	g, steps := pulse.NewGraph(), streamtest.Tensors{}
	source := g.Source(lead, pulse.Fact{Type: inputs[lead].Type, Shape: pulse.Sizes(append([]int{pulse.Time}, inputs[lead].Shape...)...)})
	for i, w := range g.AddAll(submodel.Scan(body, submodel.Carry{}), source) {
		name := body.Outputs()[i].Name
		steps[name] = stacked(want[name])
		if want[name].Len() == 0 {
			return
		}
		g.Output(name, w)
	}
	model, err := ops.Compile(g)
	require.NoError(t, err)
	got, err := streamtest.Run(model, streamtest.Tensors{lead: stacked(inputs[lead])}, 1)
	require.NoError(t, err)
	require.NoError(t, streamtest.Close(steps, got))
}

func TestExportedModels(t *testing.T) {
	var cases map[string]struct {
		Streamable bool
		Lookahead  int64
	}
	index, err := os.ReadFile(testkit.Corpus(t, "exported", "cases.json"))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(index, &cases))
	culprits := map[string]string{"bigru": "GRU", "squeeze_excite": "ReduceMean", "instance_norm": "instance_norm"}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, inputs, want := readCase(t, testkit.Corpus(t, "exported", name))
			requireWhole(t, f, inputs, want)
			g, err := f.Graph(onnx.Options{})
			require.NoError(t, err)
			model, err := ops.Compile(g)
			if !c.Streamable {
				require.ErrorIs(t, err, fault.Unbounded)
				require.ErrorContains(t, err, culprits[strings.TrimPrefix(name, "refuse_")])
				require.ErrorContains(t, err, "--window")
				return
			}
			require.NoError(t, err)
			for _, port := range model.Outputs() {
				require.LessOrEqual(t, port.Lookahead, c.Lookahead)
			}
			first, err := streamtest.Run(model, inputs, 1)
			require.NoError(t, err)
			require.NoError(t, streamtest.Close(want, first))
			for _, size := range []int{13, 500} {
				got, err := streamtest.Run(model, inputs, size)
				require.NoError(t, err)
				require.NoError(t, streamtest.Identical(first, got), "pulse %d", size)
			}
		})
	}
}
