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
	ramp := pulse.NewTensor(pulse.Float32, 20, 1)
	for i := range ramp.Floats {
		ramp.Floats[i] = float32(i)
	}
	for _, example := range []struct {
		body body
		at   int
		pick float32
	}{
		{nearest(0.3, "asymmetric", "floor"), 3, 10},
		{nearest(1.2, "asymmetric", "round_prefer_ceil"), 9, 8},
		{nearest(0.3, "half_pixel", "round_prefer_ceil"), 4, 15},
	} {
		got, err := example.body.build(18, "T", 1).file(t).Eval(streamtest.Tensors{"x": ramp})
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
