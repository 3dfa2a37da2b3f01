package onnx_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/pulse"
)

func TestTimeAxis(t *testing.T) {
	for want, c := range map[string]struct {
		shape []any
		axes  map[string]int
	}{
		"f32[1,3,T]": {shape: []any{"B", 3, "T"}},
		"f32[T,1]":   {shape: []any{"frames", "batch_size"}},
		"f32[1,T]":   {shape: []any{"unk__7", "unk__8"}},
		"f32[1,2,T]": {shape: []any{"rows", 2, "columns"}, axes: map[string]int{"x": -1}},
		"f32[2,T]":   {shape: []any{2, 100}, axes: map[string]int{"x": 1}},
	} {
		g, err := call("Relu").build(18, c.shape...).file(t).Graph(onnx.Options{Axes: c.axes})
		require.NoError(t, err)
		require.Equal(t, want, g.Sources()[0].String())
	}
	for _, shape := range [][]any{{1, 100}, {"B", 3}, {"rows", "columns"}} {
		_, err := call("Relu").build(18, shape...).file(t).Graph(onnx.Options{})
		require.ErrorIs(t, err, fault.NeedsAxis)
		require.ErrorContains(t, err, "--axis x=")
	}
	f := call("Relu").build(18, "T").file(t)
	_, err := f.Graph(onnx.Options{Axes: map[string]int{"x": 1}})
	require.ErrorIs(t, err, fault.NeedsAxis)
	_, err = f.Graph(onnx.Options{Axes: map[string]int{"z": 0}})
	require.ErrorIs(t, err, fault.UnknownName)
}

func TestInputsAtSeveralRates(t *testing.T) {
	withAxis := func(name string) *onnx.File {
		return body(func(m model, x string) string {
			return m.op("Add", x, m.op("Reshape", m.Input("fast", name), ints{-1, 2}))
		}).build(18, "T", 1).file(t)
	}
	compiled, err := compile(withAxis("2*T"), onnx.Options{})
	require.NoError(t, err)
	inputs := streamtest.Tensors{"x": is(floats{10, 20}, 2, 1), "fast": is(floats{1, 2, 3, 4})}
	requireStreams(t, compiled, inputs, streamtest.Tensors{"y": is(floats{11, 12, 23, 24}, 2, 2)}, "")

	_, err = withAxis("samples").Graph(onnx.Options{})
	require.ErrorIs(t, err, fault.NeedsAxis)
}

func TestSetDecidesIf(t *testing.T) {
	f := body(func(m model, x string) string {
		yes, no := model{m.Branch()}, model{m.Branch()}
		yes.Output("doubled", yes.op("Mul", x, 2.0))
		no.Output("negated", no.op("Neg", x))
		return m.op("If", m.op("Equal", m.TypedInput("rate", pulse.Int64), 8000), attrs{"then_branch": yes.Model, "else_branch": no.Model})
	}).build(18, "T").file(t)
	var hashes [][32]byte
	for rate, want := range map[int64]floats{8000: {2, 6}, 16000: {-1, -3}} {
		compiled, err := compile(f, onnx.Options{Set: streamtest.Tensors{"rate": pulse.Ints(ints{rate})}})
		require.NoError(t, err)
		requireStreams(t, compiled, streamtest.Tensors{"x": is(floats{1, 3})}, streamtest.Tensors{"y": is(want)}, "")
		hashes = append(hashes, compiled.Hash())
	}
	require.NotEqual(t, hashes[0], hashes[1])
	_, err := f.Graph(onnx.Options{})
	require.ErrorContains(t, err, "--set rate=")
}

func TestLengthsInputSetPastAnySignal(t *testing.T) {
	f := body(func(m model, x string) string {
		padding := m.op("GreaterOrEqual", m.steps(x), m.op("Div", m.TypedInput("lengths", pulse.Int64, 1), 4))
		return m.attend(x, m.scores(x), m.op("Or", m.outside(x, 3, 0), padding))
	}).build(18, "T", 4).file(t)
	compiled, err := compile(f, onnx.Options{Set: streamtest.Tensors{"lengths": pulse.Ints(ints{1e15})}})
	require.NoError(t, err)
	inputs := streamtest.Tensors{"x": noise(20, 4), "lengths": pulse.Ints(ints{80}, 1)}
	want, err := f.Eval(inputs)
	require.NoError(t, err)
	requireStreams(t, compiled, inputs, want, "")
}

func TestStepModel(t *testing.T) {
	m := newModel(18)
	x, sum, last := m.Input("x", 2), m.Input("sum_state", 2), m.Input("last_state", 2)
	m.Output("y", m.op("Add", sum, m.op("Mul", last, 100.0)), 2)
	m.Output("last_state_out", x, 2)
	m.Output("sum_state_out", m.op("Add", sum, x), 2)
	f := m.file(t)
	_, err := f.Graph(onnx.Options{})
	require.ErrorIs(t, err, fault.NeedsCarry)
	require.ErrorContains(t, err, "--carry last_state_out=last_state --carry sum_state_out=sum_state")

	compiled, err := compile(f, onnx.Options{Carry: f.LikelyCarry(), Set: streamtest.Tensors{"sum_state": is(floats{0.5})}})
	require.NoError(t, err)
	want := streamtest.Tensors{"y": is(floats{0.5, 0.5, 101.5, 202.5, 304.5, 406.5}, 3, 2)}
	requireStreams(t, compiled, streamtest.Tensors{"x": is(floats{1, 2, 3, 4, 5, 6}, 3, 2)}, want, "")

	for _, pairs := range []map[string]string{{"absent": "sum_state"}, {"sum_state_out": "absent"}} {
		_, err = f.Graph(onnx.Options{Carry: pairs})
		require.ErrorContains(t, err, "absent")
	}
}

func TestWindowModel(t *testing.T) {
	const window, hop = 12, 2
	for _, padding := range []int{0, 1} {
		f := then(call("Conv", noise(2, 1, 3), attrs{"pads": []int{padding, padding}}), call("ReduceMax", ints{2})).build(18, 1, 1, window).file(t)
		g, err := f.Graph(onnx.Options{Window: window, Hop: hop})
		require.NoError(t, err)
		onWholeSignal := slices.ContainsFunc(g.Nodes(), func(n *pulse.Node) bool { return n.Op.Name() == "Conv" })
		require.Equal(t, padding == 0, onWholeSignal, "only a convolution that never pads is shared by the windows")

		signal, want := noise(1, 1, 31), &pulse.Tensor{Type: pulse.Float32, Shape: []int{10, 1, 2, 1}}
		for at := 0; at+window <= signal.Len(); at += hop {
			result, err := f.Eval(streamtest.Tensors{"x": is(signal.Floats[at:at+window], 1, 1, window)})
			require.NoError(t, err)
			want.Floats = append(want.Floats, result["y"].Floats...)
		}
		compiled, err := compile(f, onnx.Options{Window: window, Hop: hop})
		require.NoError(t, err)
		requireStreams(t, compiled, streamtest.Tensors{"x": signal}, streamtest.Tensors{"y": want}, "")

		_, err = f.Graph(onnx.Options{Window: window + 1, Axes: map[string]int{"x": 2}})
		require.ErrorIs(t, err, fault.BadOption)
	}
}
