package onnx_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/pulse"
)

// The results are onnxruntime's. TestExtremeCases has many more, and needs it installed.
func TestCornersOfOperators(t *testing.T) {
	inf, nan := float32(math.Inf(1)), float32(math.NaN())
	const int32Code = 6
	for name, example := range map[string]struct {
		body     body
		in, want floats
	}{
		"Celu with a negative alpha": {call("Celu", attrs{"alpha": -2.0}), floats{3, -2}, floats{3, 2 - 2*math.E}},
		"Clip with one bound":        {call("Clip", "", 2.0), floats{-inf, inf}, floats{-math.MaxFloat32, 2}},
		"Shrink of integers":         {within(int32Code, call("Shrink", attrs{"lambd": 1.5, "bias": 0.5})), floats{1, 3, -3}, floats{0, 2, -2}},
		"a tiny norm":                {call("LpNormalization", attrs{"p": 1}), floats{1e-40, 0}, floats{1, 0}},
		"a norm of zero":             {call("LpNormalization"), floats{0, 0}, floats{0, 0}},
		"ReduceL2 of integers":       {within(int32Code, call("ReduceL2", ints{1})), floats{300_000, 400_000}, floats{500_000}},
		"TopK puts NaN first": {func(m model, x string) string { return m.float(m.several("TopK", 2, x, ints{2})[1]) },
			floats{1, nan, 3}, floats{1, 2}},
		"Slice backward to the largest integer": {call("Slice", ints{-1}, ints{math.MaxInt64}, ints{1}, ints{-1}), floats{1, 2}, floats{2, 1}},
		"Trilu of a far diagonal":               {on(ints{-1, 2, 1}, call("Trilu", pulse.Ints(ints{math.MaxInt64}), attrs{"upper": 0})), floats{1, 2}, floats{1, 2}},
		"ConvTranspose with gaps": {on(ints{-1, 1, 2}, call("ConvTranspose", is(floats{1}, 1, 1, 1), attrs{"strides": []int{3}, "auto_pad": "SAME_UPPER"})),
			floats{1, 2}, floats{1, 0, 0, 2}},
		"LayerNormalization of silence": {call("LayerNormalization", floats{1}, attrs{"epsilon": 1e-12}),
			floats{-23.1, -23.1, -23.1, -23.1, -23.1, -23.1, -23.1}, make(floats, 7)},
	} {
		got := streamed(t, example.body, is(example.in, 1, len(example.in)))
		require.Len(t, got, len(example.want), name)
		for i, want := range example.want {
			require.InDelta(t, want, got[i], 1e-6, name)
		}
	}
}

func TestSamePaddingIsRefusedWhereRuntimesDiffer(t *testing.T) {
	gaps := attrs{"kernel_shape": []int{1}, "strides": []int{4}, "auto_pad": "SAME_UPPER"}
	for _, window := range []body{call("AveragePool", gaps), call("Conv", is(floats{1}, 1, 1, 1), gaps)} {
		f := on(ints{1, 1, -1}, window).build(18, "T", 1).file(t)
		requireWhole(t, f, streamtest.Tensors{"x": ramp(6, 1)}, streamtest.Tensors{"y": is(floats{0, 4}, 1, 1, 2)})
		_, err := f.Eval(streamtest.Tensors{"x": ramp(8, 1)})
		require.ErrorIs(t, err, fault.BadShape)
		require.ErrorContains(t, err, "explicit pads")
	}
}

// A stream can pass such a bound in hours.
func TestSliceToAFarStepIsNotTakenForTheEnd(t *testing.T) {
	_, err := compile(call("Slice", ints{0}, ints{300_000_000}, ints{0}).build(18, "T", 1).file(t), onnx.Options{})
	require.ErrorContains(t, err, "(Slice)")
}
