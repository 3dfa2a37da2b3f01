package onnx_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/ops/onnx"
)

const microsoft = "com.microsoft::"

func TestFusedOperatorsStreamAsTheirParts(t *testing.T) {
	filter, square, bias, gain := noise(4, 4, 3), noise(4, 4), floats{1, -2, 0.5, 3}, floats{2, 1, -1, 0.5}
	alongTime := func(b body) body {
		return then(call("Transpose", attrs{"perm": []int{0, 2, 1}}), b)
	}
	causal, heads := attrs{"pads": []int{2, 0}}, attrs{"num_heads": 2}
	band := func(m model, x string) string {
		steps := m.op("Range", 0, m.size(x, 1), 1)
		lag := m.op("Sub", m.column(steps), steps)
		return m.op("And", m.op("GreaterOrEqual", lag, 0), m.op("Less", lag, 3))
	}
	attention := func(m model, x string) string {
		return m.op("Attention", x, x, x, band(m, x), attrs{"q_num_heads": 2, "kv_num_heads": 2})
	}
	for name, c := range map[string][2]body{
		"FusedConv": {
			alongTime(func(m model, x string) string {
				return m.op(microsoft+"FusedConv", x, filter, bias, x, joined(causal, attrs{"activation": "Clip", "activation_params": reals{-1, 2}}))
			}),
			alongTime(func(m model, x string) string {
				return m.op("Clip", m.op("Add", m.op("Conv", x, filter, bias, causal), x), -1.0, 2.0)
			}),
		},
		"FusedGemm": {
			on(ints{-1, 4}, call(microsoft+"FusedGemm", square, bias, attrs{"transB": 1, "activation": "LeakyRelu", "activation_alpha": 0.3})),
			on(ints{-1, 4}, then(call("Gemm", square, bias, attrs{"transB": 1}), call("LeakyRelu", attrs{"alpha": 0.3}))),
		},
		"FusedMatMul": {
			alongTime(call(microsoft+"FusedMatMul", square, attrs{"transA": 1, "alpha": 0.5})),
			then(call("MatMul", square), call("Mul", 0.5)),
		},
		"BiasGelu":  {call(microsoft+"BiasGelu", bias), then(call("Add", bias), call("Gelu"))},
		"FastGelu":  {call(microsoft + "FastGelu"), call("Gelu", attrs{"approximate": "tanh"})},
		"QuickGelu": {call(microsoft + "QuickGelu"), call("Swish", attrs{"alpha": 1.702})},
		"SkipLayerNormalization": {
			func(m model, x string) string {
				return m.op(microsoft+"SkipLayerNormalization", x, m.op("Relu", x), gain, gain, bias, attrs{"epsilon": 0.1})
			},
			func(m model, x string) string {
				return m.op("LayerNormalization", m.op("Sum", x, m.op("Relu", x), bias), gain, gain, attrs{"epsilon": 0.1})
			},
		},
		"SimplifiedLayerNormalization": {call("SimplifiedLayerNormalization", gain), call("RMSNormalization", gain)},
		"MultiHeadAttention": {
			func(m model, x string) string {
				return m.op(microsoft+"MultiHeadAttention", x, x, x, "", m.op("Unsqueeze", m.op("Cast", band(m, x), attrs{"to": 6}), ints{0}), heads)
			},
			attention,
		},
	} {
		t.Run(name, func(t *testing.T) {
			inputs := streamtest.Tensors{"x": noise(1, 20, 4)}
			want, err := c[1].build(24, 1, "T", 4).file(t).Eval(inputs)
			require.NoError(t, err)
			model, err := compile(c[0].build(24, 1, "T", 4).file(t), onnx.Options{})
			require.NoError(t, err)
			require.Zero(t, model.Outputs()[0].Lookahead)
			requireStreams(t, model, inputs, want, name)
		})
	}
}

func TestALayoutForOneProcessorIsRefusedWithAdvice(t *testing.T) {
	_, err := onnx.Parse(call("com.microsoft.nchwc::ReorderInput").build(18, 1, "T").Bytes())
	require.ErrorIs(t, err, fault.Unsupported)
	require.ErrorContains(t, err, "ORT_ENABLE_EXTENDED")
}
