package onnx_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/onnx"
)

func TestAdviceForUnsupportedOperators(t *testing.T) {
	for kind, advice := range map[string]string{
		"MatMulNBits":          "before it was quantised",
		"Sigmoyd":              "a slip for Sigmoid",
		"Matmul":               "a slip for MatMul",
		"QLinearConvTranspose": "before it was quantised",
	} {
		_, err := onnx.Parse(call(kind).build(18, "T", 4).Bytes())
		require.ErrorContains(t, err, advice)
	}
}

func TestAdviceForALengthFixedByTracing(t *testing.T) {
	traced := body(func(m model, x string) string {
		return m.op("Pad", x, m.vector(0, 0, m.op("Sub", 400, m.size(x, 0)), 0))
	})
	_, err := compile(traced.build(18, "T", 4).file(t), onnx.Options{})
	require.ErrorContains(t, err, "400 steps long whatever its length")
	require.ErrorContains(t, err, "the exporter has fixed the example's length")
}

func TestNoAdviceThatCannotHelp(t *testing.T) {
	for _, kind := range []string{"StringConcat", "SequenceMap", "MaxRoiPool"} {
		_, err := onnx.Parse(call(kind).build(18, "T", 4).Bytes())
		require.Regexp(t, kind+`, in "\w+"$`, err.Error())
	}
	_, err := call("Relu").build(18, 1, 100).file(t).Graph(onnx.Options{})
	require.NotContains(t, err.Error(), "--set", "the only input must take the signal")

	sliceFrom := func(input string, opts onnx.Options) string {
		m := newModel(18)
		x := m.Input("x", 1, 4)
		m.Input("gain", 1, 4)
		m.Output("next", m.Input("offset", 1, 4))
		shape := m.op("Cast", m.op("Reshape", m.slice(input, 1, 0, 1), ints{1}), attrs{"to": 7})
		m.Output("y", m.op("Reshape", x, shape))
		_, err := m.file(t).Graph(opts)
		require.ErrorIs(t, err, fault.NotConstant)
		return err.Error()
	}
	step := onnx.Options{Carry: map[string]string{"next": "offset"}}
	require.Regexp(t, "depends on the signal$", sliceFrom("x", step))
	require.Regexp(t, `depends on the carried state "offset"$`, sliceFrom("offset", step))
	require.Contains(t, sliceFrom("gain", step), "--set gain=VALUE")
}
