package onnx_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/ops/onnx"
)

func TestAdviceForUnsupportedOperators(t *testing.T) {
	for kind, advice := range map[string]string{
		"Loop":             "--carry",
		"DequantizeLinear": "before it was quantised",
		"MatMulInteger":    "before it was quantised",
		"Sigmoyd":          "nearest supported are Sigmoid",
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
