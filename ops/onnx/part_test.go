package onnx_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/ops/importer"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/pulse"
)

// named adds a node whose outputs have these names.
func (m model) named(kind string, attributes attrs, inputs []string, outputs ...string) {
	m.Named("make_"+outputs[0], kind, attributes, inputs, outputs...)
}

// voice has a front that cannot be imported, and a decoder that adds two channels over two steps.
func voice(t *testing.T) onnx.Contents {
	m := newModel(18)
	m.named("Neg", nil, []string{m.Input("text", 1, 2, "letters")}, "negated")
	m.named("RandomNormalLike", nil, []string{"negated"}, "noise")
	m.named("Mul", nil, []string{"noise", m.Input("scale", 1)}, "latent")
	m.named("Relu", nil, []string{"latent"}, "rectified")
	m.named("Conv", attrs{"pads": []int{1, 0}}, []string{"rectified", m.Const(is(floats{1, 1, 1, 1}, 1, 2, 2))}, "sum")
	m.Output("sound", "sum")
	m.Output("durations", "negated")
	contents, err := onnx.Open(m.Write(t))
	require.NoError(t, err)
	return contents
}

func portNames(ports []onnx.Port) (names []string) {
	for _, port := range ports {
		names = append(names, port.Name)
	}
	return names
}

func requirePart(t *testing.T, contents onnx.Contents, part onnx.Part, opts onnx.Options, inputs, want streamtest.Tensors) *onnx.File {
	t.Helper()
	f, err := contents.Cut(part)
	require.NoError(t, err)
	require.Len(t, f.Inputs(), len(inputs))
	require.Len(t, f.Outputs(), len(want))
	model, err := compile(f, opts)
	require.NoError(t, err)
	requireStreams(t, model, inputs, want, "the part")
	return f
}

func TestPartsStreamThoughTheWholeCannotBeImported(t *testing.T) {
	contents, x := voice(t), is(floats{1, -2, 3, 4, 5, 6}, 1, 2, 3)
	_, err := contents.Cut(onnx.Part{})
	require.ErrorContains(t, err, "pulse inspect --tensors")
	back := requirePart(t, contents, onnx.Part{Inputs: []string{"latent"}}, onnx.Options{},
		streamtest.Tensors{"latent": x}, streamtest.Tensors{"sound": is(floats{5, 10, 14}, 1, 1, 3)})
	front := requirePart(t, contents, onnx.Part{Outputs: []string{"negated"}}, onnx.Options{},
		streamtest.Tensors{"text": x}, streamtest.Tensors{"negated": is(floats{-1, 2, -3, -4, -5, -6}, 1, 2, 3)})
	require.NotEqual(t, front.Hash(), back.Hash())

	f, err := contents.Cut(onnx.Part{Inputs: []string{"noise"}, Outputs: []string{"rectified"}})
	require.NoError(t, err)
	require.Equal(t, []string{"noise", "scale"}, portNames(f.Inputs()))
	opts := onnx.Options{Set: streamtest.Tensors{"scale": is(floats{2})}}
	_, err = f.Graph(opts)
	require.ErrorContains(t, err, "--shape noise=")
	opts.Shapes = map[string][]int{"noise": {1, 2, pulse.Time}}
	model, err := compile(f, opts)
	require.NoError(t, err)
	requireStreams(t, model, streamtest.Tensors{"noise": x}, streamtest.Tensors{"rectified": is(floats{2, 0, 6, 8, 10, 12}, 1, 2, 3)}, "with a given shape")
}

func TestBadCutsSayWhatToDo(t *testing.T) {
	contents := voice(t)
	for want, part := range map[string]onnx.Part{
		`no tensor "latnet"; the nearest are ["latent"`:                {Inputs: []string{"latnet"}},
		`is a node, and a model is cut at tensors; it reads ["rectifi`: {Outputs: []string{"make_sum"}},
		`no output of the part is computed from "sum"`:                 {Inputs: []string{"sum"}, Outputs: []string{"negated"}},
		`no output of the part is computed from "latent"`:              {Inputs: []string{"latent", "rectified"}},
		`names "sum" twice`: {Outputs: []string{"sum", "sum"}},
		`RandomNormalLike`:  {Inputs: []string{"negated"}},
	} {
		_, err := contents.Cut(part)
		require.ErrorContains(t, err, want)
		require.NotErrorIs(t, err, fault.Internal)
	}
}

func TestListedTensors(t *testing.T) {
	listed := map[string]importer.Tensor{}
	for _, each := range importer.List(voice(t)) {
		listed[each.Name] = each
	}
	require.Len(t, listed, 9)
	require.Nil(t, listed["text"].Maker)
	require.Equal(t, []string{"", "", "T"}, listed["negated"].AxisNames)
	require.False(t, listed["noise"].Maker.Supported)
	require.Nil(t, listed["noise"].Shape)
	require.Equal(t, pulse.Size(2), listed["latent"].Shape[1])
	require.False(t, listed["latent"].Splits, "the durations pass it by")
}

func TestCutInputsKeepTheirTypesAndRates(t *testing.T) {
	m := newModel(18)
	m.named("Cast", attrs{"to": 7}, []string{m.Input("x", "frames", 2)}, "whole")
	m.named("Reshape", nil, []string{"x", m.Ints(-1)}, "fast")
	m.Output("y", m.op("Add", m.float("whole"), m.op("Reshape", "fast", ints{-1, 2})))
	contents, err := onnx.Open(m.Write(t))
	require.NoError(t, err)
	fast, want := is(floats{1, 2, 3, 4}), streamtest.Tensors{"y": is(floats{11, 22, 33, 44}, 2, 2)}
	requirePart(t, contents, onnx.Part{Inputs: []string{"whole", "fast"}}, onnx.Options{}, streamtest.Tensors{"whole": pulse.Ints(ints{10, 20, 30, 40}, 2, 2), "fast": fast}, want)
	requirePart(t, contents, onnx.Part{Inputs: []string{"fast"}}, onnx.Options{}, streamtest.Tensors{"x": is(floats{10, 20, 30, 40}, 2, 2), "fast": fast}, want)
}

func TestACutDemandsNoLengthThatThePartDoesNotNeed(t *testing.T) {
	m := newModel(18)
	m.named("Reshape", nil, []string{m.Input("x", "frames", 4), m.Ints(-1)}, "fast")
	m.named("Slice", nil, []string{"fast", m.Ints(0), m.Ints(end), m.Ints(0), m.Ints(8)}, "slow")
	m.Output("y", m.op("Add", m.op("Slice", "x", ints{0, 0}, ints{end, 1}, ints{0, 1}, ints{2, 1}), m.column("slow")))
	contents, err := onnx.Open(m.Write(t))
	require.NoError(t, err)
	requirePart(t, contents, onnx.Part{Inputs: []string{"fast"}, Outputs: []string{"slow"}}, onnx.Options{},
		streamtest.Tensors{"fast": is(floats{1, 2, 3, 4, 5, 6, 7, 8, 9})}, streamtest.Tensors{"slow": is(floats{1, 9})})
	requirePart(t, contents, onnx.Part{Inputs: []string{"slow"}}, onnx.Options{},
		streamtest.Tensors{"slow": is(floats{10}, 1), "x": is(floats{1, 2, 3, 4, 5, 6, 7, 8}, 2, 4)}, streamtest.Tensors{"y": is(floats{11}, 1, 1)})
}

func TestACutFollowsSubgraphsAndNodesWithSeveralOutputs(t *testing.T) {
	m := newModel(18)
	m.named("Split", attrs{"axis": 1, "num_outputs": 2}, []string{m.Input("x", "T", 2)}, "left", "right")
	branch := model{m.Branch()}
	branch.Output("difference", branch.op("Sub", "left", "right"))
	m.Output("y", m.op("If", m.op("Greater", 1, 0), attrs{"then_branch": branch.Model, "else_branch": branch.Model}))
	contents, err := onnx.Open(m.Write(t))
	require.NoError(t, err)
	requirePart(t, contents, onnx.Part{Inputs: []string{"right"}}, onnx.Options{},
		streamtest.Tensors{"x": is(floats{1, 2, 3, 4}, 2, 2), "right": is(floats{10, 20}, 2, 1)}, streamtest.Tensors{"y": is(floats{-9, -17}, 2, 1)})
}
