package onnx_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/pulse"
)

func nearest(scale float32, coordinates, rounding string) body {
	return call("Resize", "", floats{scale, 1}, attrs{"coordinate_transformation_mode": coordinates, "nearest_mode": rounding})
}

// The picks are onnxruntime's. Each falls on a border, where float64 would pick the other side.
func TestNearestResizeRoundsInFloat32(t *testing.T) {
	for _, example := range []struct {
		body body
		at   int
		pick float32
	}{
		{nearest(0.3, "asymmetric", "floor"), 3, 10},
		{nearest(1.2, "asymmetric", "round_prefer_ceil"), 9, 8},
		{nearest(0.3, "half_pixel", "round_prefer_ceil"), 4, 15},
	} {
		got, err := example.body.build(18, "T", 1).file(t).Eval(streamtest.Tensors{"x": ramp(20, 1)})
		require.NoError(t, err)
		require.Equal(t, example.pick, got["y"].Floats[example.at])
	}
}

func TestNearestResizeInTimeIsExactOrRefused(t *testing.T) {
	for _, scale := range []float32{0.4, 1.0 / 3, 1.5, 7} {
		f := nearest(scale, "asymmetric", "floor").build(18, "T", 4).file(t)
		compiled, err := compile(f, onnx.Options{})
		require.NoError(t, err)
		requireLikeWhole(t, f, compiled, 4, 9, 700)
	}
	_, err := compile(nearest(0.3, "asymmetric", "floor").build(18, "T", 4).file(t), onnx.Options{})
	require.ErrorIs(t, err, fault.NoRule)
	require.ErrorContains(t, err, "repeat each step 3 times and then slice with a step of 10")
}

// With pytorch_half_pixel, a lone output step is the first input step and not the usual one.
func TestNearestResizeToOneStepIsTooShort(t *testing.T) {
	f := nearest(0.25, "pytorch_half_pixel", "floor").build(18, "T", 4).file(t)
	compiled, err := compile(f, onnx.Options{})
	require.NoError(t, err)
	requireLikeWhole(t, f, compiled, 4, 8, 31)
	_, err = streamtest.Run(compiled, streamtest.Tensors{"x": noise(5, 4)}, 1)
	require.ErrorIs(t, err, fault.InputLength)
}

func ramp(shape ...int) *pulse.Tensor {
	x := pulse.NewTensor(pulse.Float32, shape...)
	for i := range x.Floats {
		x.Floats[i] = float32(i)
	}
	return x
}

func TestAlignedCornersMeetWhereTheScaleGivesNoWholeLength(t *testing.T) {
	how := attrs{"mode": "linear", "coordinate_transformation_mode": "align_corners"}
	require.Equal(t, floats{0, 3, 6}, streamed(t, call("Resize", "", floats{1, 0.5}, how), ramp(1, 7)))
}

func TestResizeThatKeepsTheShapeCopies(t *testing.T) {
	linear := attrs{"mode": "linear"}
	require.Equal(t, floats{0, 1, 2}, streamed(t, call("Resize", "", floats{1, 1.2}, linear), ramp(1, 3)))

	inTime := call("Resize", "", floats{1.25, 1}, linear)
	_, err := streamtest.Run(compiled(t, inTime, 1), streamtest.Tensors{"x": ramp(3, 1)}, 1)
	require.ErrorIs(t, err, fault.InputLength)
	require.Len(t, streamed(t, inTime, ramp(4, 1)), 5)
}

func TestOldResizeRoundsUpWhereItShrinksTime(t *testing.T) {
	f := call("Resize", floats{0.8, 1}).build(10, "T", 1).file(t)
	model, err := compile(f, onnx.Options{})
	require.NoError(t, err)
	requireStreams(t, model, streamtest.Tensors{"x": ramp(5, 1)}, streamtest.Tensors{"y": is(floats{0, 2, 3, 4}, 4, 1)}, "opset 10")
}

// The whole signal is resized in float32, step by step, so it shows any drift that the proof missed.
func TestNearestResizeInTimeNeverDrifts(t *testing.T) {
	length, streams := 30_000, 0
	if testing.Short() {
		length = 3000
	}
	for _, scale := range []float32{0.1, 0.35, 0.6, 0.7, 0.9, 1.1, 1.2, 2.5, 3, 147.0 / 160, 1.001, 1.0 / 7} {
		for _, mode := range [][2]string{{"asymmetric", "floor"}, {"asymmetric", "ceil"}, {"half_pixel", "round_prefer_floor"}} {
			f := nearest(scale, mode[0], mode[1]).build(18, "T", 1).file(t)
			model, err := compile(f, onnx.Options{})
			if err != nil {
				require.ErrorIs(t, err, fault.NoRule)
				continue
			}
			streams++
			inputs := streamtest.Tensors{"x": ramp(length+1, 1)}
			want, err := f.Eval(inputs)
			require.NoError(t, err)
			got, err := streamtest.Run(model, inputs, 5000)
			require.NoError(t, err)
			require.NoError(t, streamtest.Identical(want, got), "%g %v", scale, mode)
		}
	}
	require.Greater(t, streams, 18)
	// Its first wrong pick is far past any that a trial would reach.
	_, err := compile(nearest(147.0/160, "half_pixel", "round_prefer_floor").build(18, "T", 1).file(t), onnx.Options{})
	require.ErrorIs(t, err, fault.NoRule)
}

func TestNearestResizeToOneStepFewerEndsRightOrIsRefused(t *testing.T) {
	f := body(func(m model, x string) string {
		size := m.vector(m.op("Sub", m.op("Mul", m.size(x, 0), 2), 1), m.Int(1))
		return m.op("Resize", x, "", "", size, attrs{"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"})
	}).build(18, "T", 1).file(t)
	model, err := compile(f, onnx.Options{})
	require.NoError(t, err)
	requireLikeWhole(t, f, model, 1, 2, 500)
	_, err = streamtest.Run(model, streamtest.Tensors{"x": ramp(20_000, 1)}, 5000)
	require.ErrorIs(t, err, fault.InputLength)
}
