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

// movingSum adds up each step and as many before it as its caches hold. Any length of cache runs.
func movingSum(t *testing.T, batch, length any, caches ...string) (*onnx.File, map[string]string) {
	m, carry := newModel(18), map[string]string{}
	x, joined := m.Input("x", batch, 1), []any{}
	for _, cache := range caches {
		all := m.op("Concat", m.Input(cache, batch, length), x, attrs{"axis": 1})
		m.Output(cache+"_next", m.slice(all, 1, 1, end), batch, "next")
		joined, carry[cache+"_next"] = append(joined, all), cache
	}
	m.Output("y", m.op("ReduceSum", m.op("Max", append(joined, joined[0])...), ints{1}))
	return m.file(t), carry
}

func TestACacheLengthIsNeverGuessed(t *testing.T) {
	for _, names := range [][2]any{{"batch", "cache_len"}, {"unk__1", "unk__2"}, {"", ""}, {1, ""}, {"s0", "s1"}} {
		for _, caches := range [][]string{{"cache"}, {"cache", "values"}} {
			f, carry := movingSum(t, names[0], names[1], caches...)
			for _, set := range []streamtest.Tensors{nil, {"cache": pulse.Floats(floats{0})}} {
				_, err := f.Graph(onnx.Options{Carry: carry, Set: set, Window: 1, Axes: map[string]int{"x": 1}})
				require.ErrorIs(t, err, fault.NeedsSize, "%q %q", names, caches)
				require.ErrorContains(t, err, "--shape cache=1,SIZE")
			}
		}
	}
}

func TestWaysToGiveACacheLength(t *testing.T) {
	f, carry := movingSum(t, "batch", "L", "keys", "values")
	for name, opts := range map[string]onnx.Options{
		"a shape":  {Shapes: map[string][]int{"keys": {1, 2}}},
		"an array": {Set: streamtest.Tensors{"values": is(floats{0, 0}, 1, 2)}},
		"a list":   {Set: streamtest.Tensors{"values": is(floats{0, 0}, 2)}},
	} {
		opts.Carry = carry
		compiled, err := compile(f, opts)
		require.NoError(t, err, name)
		requireStreams(t, compiled, streamtest.Tensors{"x": is(floats{1, 2, 4, 8}, 4, 1, 1)}, streamtest.Tensors{"y": is(floats{1, 3, 7, 14}, 4, 1, 1)}, name)
	}
	_, err := f.Fixed(nil, nil)
	require.ErrorIs(t, err, fault.NeedsSize)
	_, err = f.Eval(streamtest.Tensors{"x": is(floats{1}, 1, 1), "keys": pulse.Floats(floats{0}), "values": pulse.Floats(floats{0})})
	require.ErrorIs(t, err, fault.NeedsSize)
}

func TestACachesLengthIsPartOfTheModel(t *testing.T) {
	f, carry := movingSum(t, "batch", "L", "cache")
	withLength := func(length int) *pulse.Model {
		compiled, err := compile(f, onnx.Options{Carry: carry, Shapes: map[string][]int{"cache": {1, length}}})
		require.NoError(t, err)
		return compiled
	}
	saved, err := withLength(2).Open(func(pulse.Output) {}).Snapshot(nil)
	require.NoError(t, err)
	require.NoError(t, withLength(2).Open(func(pulse.Output) {}).Restore(saved))
	require.ErrorIs(t, withLength(3).Open(func(pulse.Output) {}).Restore(saved), fault.OtherSnapshot)
}

func TestACacheNamedLikeTimeHasASizeOfItsOwn(t *testing.T) {
	m := newModel(18)
	all := m.op("Concat", m.Input("cache", "T", 2), m.Input("x", "T", 2), attrs{"axis": 0})
	m.Output("y", m.op("ReduceSum", all, ints{0}))
	m.Output("next", m.slice(all, 0, 3, end))
	_, err := m.file(t).Graph(onnx.Options{Window: 3, Carry: map[string]string{"next": "cache"}})
	require.ErrorIs(t, err, fault.NeedsSize)
}

func TestAnUnnamedBatchOfStateIsFound(t *testing.T) {
	for name, next := range map[string]func(m model, x, state string) string{
		"by broadcasting": func(m model, x, state string) string { return m.op("Add", state, x) },
		"since no other size fits": func(m model, x, state string) string {
			both := m.op("Concat", state, m.op("Unsqueeze", x, ints{0}), attrs{"axis": 0})
			return m.op("ReduceSum", both, ints{0})
		},
	} {
		m := newModel(18)
		sum := next(m, m.Input("x", "", ""), m.Input("state", 1, "", 1))
		m.Output("y", m.op("Squeeze", sum, ints{0}))
		m.Output("next", sum)
		compiled, err := compile(m.file(t), onnx.Options{Axes: map[string]int{"x": 1}, Carry: map[string]string{"next": "state"}})
		require.NoError(t, err, name)
		requireStreams(t, compiled, streamtest.Tensors{"x": is(floats{1, 2, 4}, 1, 3)}, streamtest.Tensors{"y": is(floats{1, 3, 7}, 1, 3)}, name)
	}
}

func TestASizeThatOnlyMultipliesTheResultsIsABatch(t *testing.T) {
	for _, batch := range []any{1, "", "s0"} {
		m := newModel(18)
		sum := m.op("Add", m.Input("x", batch, 1), m.Input("state", "streams", 1))
		m.Output("y", m.op("Mul", sum, m.Input("gain", "", 1)))
		m.Output("next", sum)
		g, err := importer.Body(m.file(t), onnx.Options{Carry: map[string]string{"next": "state"}, Set: streamtest.Tensors{"gain": pulse.Floats(floats{2})}})
		require.NoError(t, err, batch)
		require.Equal(t, "f32[1,1]", g.Sources()[1].String())
	}
}

func TestACacheThatIsAlsoAnOutputIsNoBatch(t *testing.T) {
	m := newModel(18)
	window := m.slice(m.op("Concat", m.Input("cache", "L"), m.Input("x", 1), attrs{"axis": 0}), 0, 1, end)
	m.Output("y", m.op("Softmax", window))
	m.Output("next", window)
	_, err := m.file(t).Graph(onnx.Options{Carry: map[string]string{"next": "cache"}})
	require.ErrorIs(t, err, fault.NeedsSize)
}

func TestASignalsChannelsAreNotGuessed(t *testing.T) {
	f, opts := call("Relu").build(18, "N", "channels", "T").file(t), onnx.Options{Axes: map[string]int{"x": 2}}
	_, err := f.Graph(opts)
	require.ErrorIs(t, err, fault.NeedsSize)
	require.ErrorContains(t, err, "--shape x=1,SIZE,T")

	opts.Shapes = map[string][]int{"x": {1, 3, pulse.Time}}
	g, err := f.Graph(opts)
	require.NoError(t, err)
	require.Equal(t, "f32[1,3,T]", g.Sources()[0].String())
}

func TestAnInputSetAlongTimeHasTheSignalsLength(t *testing.T) {
	f := body(func(m model, x string) string {
		return m.op("Mul", x, m.op("CumSum", m.Input("mask", "T"), 0))
	}).build(18, "T").file(t)
	inputs, want := streamtest.Tensors{"x": is(floats{1, 1, 2}, 3)}, streamtest.Tensors{"y": is(floats{1, 2, 6}, 3)}
	compiled, err := compile(f, onnx.Options{Set: streamtest.Tensors{"mask": pulse.Floats(floats{1})}})
	require.NoError(t, err)
	requireStreams(t, compiled, inputs, want, "")

	inputs["mask"] = pulse.Floats(floats{1})
	whole, err := f.Eval(inputs)
	require.NoError(t, err)
	require.Equal(t, want["y"].Floats, whole["y"].Floats)
}

func TestASecondSignalsWindowIsNotGuessed(t *testing.T) {
	withAxis := func(first, second string) *onnx.File {
		return body(func(m model, x string) string {
			return m.op("Add", x, m.op("ReduceSum", m.Input("other", second)))
		}).build(18, first).file(t)
	}
	_, err := withAxis("samples", "frames").Graph(onnx.Options{Window: 4})
	require.ErrorIs(t, err, fault.NeedsAxis)
	_, err = withAxis("3*T", "T").Graph(onnx.Options{Window: 4})
	require.ErrorContains(t, err, "multiple of 3")
}

func TestAMaskThatIsOnlyBroadcastNeedsNoState(t *testing.T) {
	stateWith := func(mask func(m model) string, set streamtest.Tensors) int {
		f := body(func(m model, x string) string {
			return m.op("Mul", m.op("Conv", x, noise(1, 1, 5), attrs{"pads": []int{2, 2}}), m.op("Sub", 2.0, mask(m)))
		}).build(18, 1, 1, "T").file(t)
		compiled, err := compile(f, onnx.Options{Set: set})
		require.NoError(t, err)
		return compiled.StateBytes()
	}
	require.Equal(t,
		stateWith(func(m model) string { return m.Float(1) }, nil),
		stateWith(func(m model) string { return m.op("Unsqueeze", m.Input("mask", 1, "T"), ints{1}) }, streamtest.Tensors{"mask": pulse.Floats(floats{1})}))
}

func TestAnArrayMustFitTheInputThatItSets(t *testing.T) {
	m := newModel(18)
	m.Output("y", m.op("Mul", m.Input("x", "T", 2, 2), m.Input("gain", 2, 1)))
	outputWith := func(gain *pulse.Tensor) ([]float32, error) {
		g, err := m.file(t).Graph(onnx.Options{Axes: map[string]int{"x": 0}, Set: streamtest.Tensors{"gain": gain}})
		if err != nil {
			return nil, err
		}
		out, err := g.Eval(streamtest.Tensors{"x": is(floats{1, 1, 1, 1}, 1, 2, 2)})
		require.NoError(t, err)
		return out["y"].Floats, nil
	}
	for _, shape := range [][]int{{2, 1}, {2}, {1, 2}, {1, 2, 1}} {
		y, err := outputWith(is(floats{3, 5}, shape...))
		require.NoError(t, err, shape)
		require.Equal(t, []float32{3, 3, 5, 5}, y, shape)
	}
	_, err := outputWith(is(floats{3, 5, 7, 9}, 2, 2))
	require.ErrorIs(t, err, fault.InputShape)
	require.ErrorContains(t, err, `"gain" is f32[2,1], and its value has the shape [2 2]`)
}
