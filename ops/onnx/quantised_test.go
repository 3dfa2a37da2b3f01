package onnx_test

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
)

const onnxUint8, onnxInt8, onnxInt32 = 2, 3, 6

// The scales are powers of two, so that a spelling in plain float operators rounds nothing that the
// integers do not, and must give the same values.
const (
	inputScale, inputZero   = 1.0 / 32, 120
	outputScale, outputZero = 1.0 / 8, 100
	weightZero              = -3
)

func (m model) unsigned(value byte) string { return m.Raw(onnxUint8, nil, []byte{value}) }
func (m model) signed(value int8) string   { return m.Raw(onnxInt8, nil, []byte{byte(value)}) }

// byteWeights is a constant as bytes with a scale for each place along an axis, and as floats.
type byteWeights struct{ counts, scales, zeros, floats string }

func (m model) byteWeights(axis int, shape ...int) byteWeights {
	x, inner := noise(shape...), (&pulse.Tensor{Shape: shape[axis+1:]}).Len()
	scales, counts, zeros := make(floats, shape[axis]), make([]byte, x.Len()), make([]byte, shape[axis])
	for i, value := range x.Floats {
		channel, count := i/inner%len(scales), int8(max(min(40*value, 127), -127))
		scales[channel], zeros[channel] = 1/float32(int(64)<<(channel%3)), weightZero+256
		counts[i], x.Floats[i] = byte(count), (float32(count)-weightZero)*scales[channel]
	}
	return byteWeights{m.Raw(onnxInt8, shape, counts), m.Const(pulse.Floats(scales, len(scales))), m.Raw(onnxInt8, []int{len(zeros)}, zeros), m.Const(x)}
}

// onGrid spells QuantizeLinear and DequantizeLinear, for uint8, in float operators.
func (m model) onGrid(x string, scale float64, zero int) string {
	return m.op("Mul", m.op("Clip", m.op("Round", m.op("Div", x, scale)), float64(-zero), float64(255-zero)), scale)
}

func (m model) roundTrip(x string, scale float64, zero byte) string {
	return m.op("DequantizeLinear", m.op("QuantizeLinear", x, scale, m.unsigned(zero)), scale, m.unsigned(zero))
}

func (m model) dequantised(w byteWeights, axis int) string {
	return m.op("DequantizeLinear", w.counts, w.scales, w.zeros, attrs{"axis": axis})
}

// asQOperator gives an operator the counts of x with their format, and then that of its output.
func (m model) asQOperator(kind, x string, more ...any) string {
	args := append([]any{m.op("QuantizeLinear", x, inputScale, m.unsigned(inputZero)), inputScale, m.unsigned(inputZero)}, more...)
	return m.op("DequantizeLinear", m.op(kind, append(args, outputScale, m.unsigned(outputZero))...), outputScale, m.unsigned(outputZero))
}

func TestQuantisedSpellings(t *testing.T) {
	in := func(m model, x string) string { return m.onGrid(x, inputScale, inputZero) }
	out := func(m model, y string) string { return m.onGrid(y, outputScale, outputZero) }
	padded, bias := attrs{"pads": []int{2, 1}}, floats{0.5, -1, 2, 0, 0.25, 3}
	timeLast := func(m model, x string) string { return m.op("Transpose", x, attrs{"perm": []int{0, 2, 1}}) }
	for name, c := range map[string]struct {
		// steps lists how the plan's steps begin, other than those that move data.
		steps string
		build func(m model, x string) (quantised, float string)
	}{
		"QDQ Conv with Relu and Slice": {"quantize matmul_u8i8 dequantize", func(m model, x string) (string, string) {
			w := m.byteWeights(0, 6, 4, 3)
			y := m.op("Conv", m.roundTrip(x, inputScale, inputZero), m.dequantised(w, 0), bias, padded)
			return m.roundTrip(m.slice(m.op("Relu", y), 2, 1, end), outputScale, outputZero),
				out(m, m.slice(m.op("Relu", m.op("Conv", in(m, x), w.floats, bias, padded)), 2, 1, end))
		}},
		"QDQ Pad and grouped ConvTranspose": {"quantize matmul_u8i8 matmul_u8i8 dequantize", func(m model, x string) (string, string) {
			w, how, pads := m.byteWeights(1, 4, 3, 4), attrs{"group": 2, "strides": []int{2}}, ints{0, 0, 2, 0, 0, 0}
			x2 := m.roundTrip(m.op("Pad", m.roundTrip(x, inputScale, inputZero), pads), inputScale, inputZero)
			return m.roundTrip(m.op("ConvTranspose", x2, m.dequantised(w, 1), bias, how), outputScale, outputZero),
				out(m, m.op("ConvTranspose", m.op("Pad", in(m, x), pads), w.floats, bias, how))
		}},
		"QDQ functions of one wire": {"quantize table dequantize", func(m model, x string) (string, string) {
			a, b := m.roundTrip(x, inputScale, inputZero), in(m, x)
			return m.roundTrip(m.op("Mul", a, m.roundTrip(m.op("Abs", a), outputScale, 0)), outputScale, outputZero),
				out(m, m.op("Mul", b, m.onGrid(m.op("Abs", b), outputScale, 0)))
		}},
		"weights alone": {"matmul_f32i8", func(m model, x string) (string, string) {
			w := m.byteWeights(0, 6, 4)
			return m.op("MatMul", timeLast(m, x), m.op("Transpose", m.dequantised(w, 0))), m.op("MatMul", timeLast(m, x), m.op("Transpose", w.floats))
		}},
		"QLinearConv": {"quantize depthwise_u8i8 dequantize", func(m model, x string) (string, string) {
			w, how := m.byteWeights(0, 4, 1, 3), attrs{"group": 4, "pads": []int{1, 1}}
			return m.asQOperator("QLinearConv", x, w.counts, w.scales, w.zeros, how), out(m, m.op("Conv", in(m, x), w.floats, how))
		}},
		"QLinearMatMul": {"quantize matmul_u8i8 dequantize", func(m model, x string) (string, string) {
			w := m.byteWeights(1, 4, 6)
			return m.asQOperator("QLinearMatMul", timeLast(m, x), w.counts, w.scales, w.zeros), out(m, m.op("MatMul", in(m, timeLast(m, x)), w.floats))
		}},
		"QLinearAdd": {"quantize add_u8 dequantize", func(m model, x string) (string, string) {
			return m.asQOperator("com.microsoft::QLinearAdd", x, m.Raw(onnxUint8, []int{4, 1}, []byte{1, 2, 3, 40}), 0.5, m.unsigned(2)),
				out(m, m.op("Add", in(m, x), pulse.Floats(floats{-0.5, 0, 0.5, 19}, 4, 1)))
		}},
		"MaxPool on counts": {"quantize dequantize MaxPool quantize dequantize", func(m model, x string) (string, string) {
			pool := attrs{"kernel_shape": []int{2}}
			counts := m.op("MaxPool", m.op("QuantizeLinear", x, inputScale, m.unsigned(inputZero)), pool)
			return m.op("DequantizeLinear", counts, inputScale, m.unsigned(inputZero)), m.op("MaxPool", in(m, x), pool)
		}},
		"MatMulInteger with a fixed scale": {"quantize matmul_u8i8 go:Widen go:Cast Mul Mul", func(m model, x string) (string, string) {
			w, zero := m.byteWeights(1, 4, 6), m.unsigned(inputZero)
			sums := m.op("MatMulInteger", m.op("QuantizeLinear", timeLast(m, x), inputScale, zero), w.counts, zero, w.zeros)
			return m.op("Mul", m.op("Mul", m.float(sums), w.scales), inputScale), m.op("MatMul", in(m, timeLast(m, x)), w.floats)
		}},
		"dynamic MatMulInteger after Transpose": {"matmul_f32i8", func(m model, x string) (string, string) {
			w, q := m.byteWeights(1, 4, 6), m.several("DynamicQuantizeLinear", 3, x)
			sums := m.op("MatMulInteger", timeLast(m, q[0]), w.counts, q[2], w.zeros)
			return m.op("Mul", m.float(sums), m.op("Mul", q[1], w.scales)), m.op("MatMul", timeLast(m, x), w.floats)
		}},
		"dynamic ConvInteger": {"matmul_f32i8", func(m model, x string) (string, string) {
			w, q := m.byteWeights(0, 1, 4, 3), m.several("DynamicQuantizeLinear", 3, x)
			sums := m.op("ConvInteger", q[0], w.counts, q[2], m.signed(weightZero), padded)
			return m.op("Mul", m.float(sums), m.op("Mul", q[1], w.scales)), m.op("Conv", x, w.floats, padded)
		}},
		"DynamicQuantizeMatMul and MatMulIntegerToFloat": {"matmul_f32i8 matmul_f32i8", func(m model, x string) (string, string) {
			w, w2 := m.byteWeights(1, 4, 6), m.byteWeights(1, 6, 6)
			q := m.several("DynamicQuantizeLinear", 3, m.op("com.microsoft::DynamicQuantizeMatMul", timeLast(m, x), w.counts, w.scales, w.zeros, bias))
			return m.op("com.microsoft::MatMulIntegerToFloat", q[0], w2.counts, q[1], w2.scales, q[2], w2.zeros, bias),
				m.op("Add", m.op("MatMul", m.op("Add", m.op("MatMul", timeLast(m, x), w.floats), bias), w2.floats), bias)
		}},
		"DynamicQuantizeLSTM": {"matmul_f32i8 lstm_f32i8", func(m model, x string) (string, string) {
			w, r, size := m.byteWeights(2, 1, 4, 12), m.byteWeights(2, 1, 3, 12), attrs{"hidden_size": 3}
			steps := m.op("Transpose", x, attrs{"perm": []int{2, 0, 1}})
			return m.op("com.microsoft::DynamicQuantizeLSTM", steps, w.counts, r.counts, "", "", "", "", "", w.scales, w.zeros, r.scales, r.zeros, size),
				m.op("LSTM", steps, timeLast(m, w.floats), timeLast(m, r.floats), size)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			side := func(i int) *onnx.File {
				return body(func(m model, x string) string {
					quantised, float := c.build(m, x)
					return []string{quantised, float}[i]
				}).build(18, 1, 4, "T").file(t)
			}
			inputs := streamtest.Tensors{"x": noise(1, 4, 40)}
			want, err := side(1).Eval(inputs)
			require.NoError(t, err)
			requireWhole(t, side(0), inputs, want)
			compiled, err := compile(side(0), onnx.Options{})
			require.NoError(t, err)
			requireStreams(t, compiled, inputs, want, name)
			require.Regexp(t, "^"+strings.ReplaceAll(c.steps, " ", `\S* `)+`\S*$`, arithmeticOf(compiled))
		})
	}
}

func arithmeticOf(compiled *pulse.Model) string {
	var names []string
	for _, step := range (*plan.Model)(compiled).Steps() {
		kind, _, _ := strings.Cut(step.Kernel, "_")
		if !strings.Contains("copy queue taps push unpack state keep output", kind) {
			names = append(names, step.Kernel)
		}
	}
	return strings.Join(names, " ")
}

func TestDynamicScaleThatDoesNotCancelIsRefused(t *testing.T) {
	for name, use := range map[string]func(m model, q, other []string, sums func(zero string) string) string{
		"the counts":    func(m model, q, _ []string, _ func(string) string) string { return m.float(q[0]) },
		"the scale":     func(m model, q, _ []string, _ func(string) string) string { return m.op("Sqrt", q[1]) },
		"unscaled sums": func(m model, q, _ []string, sums func(string) string) string { return m.op("Mul", sums(q[2]), 2.0) },
		"another's scale": func(m model, q, other []string, sums func(string) string) string {
			return m.op("Mul", sums(q[2]), other[1])
		},
		"no zero point": func(m model, q, _ []string, sums func(string) string) string { return m.op("Mul", sums(""), q[1]) },
		"the scale twice": func(m model, q, _ []string, sums func(string) string) string {
			return m.op("Mul", sums(q[2]), m.op("Mul", q[1], q[1]))
		},
	} {
		_, err := body(func(m model, x string) string {
			q, other := m.several("DynamicQuantizeLinear", 3, x), m.several("DynamicQuantizeLinear", 3, m.op("Abs", x))
			return use(m, q, other, func(zero string) string {
				return m.float(m.op("MatMulInteger", q[0], m.byteWeights(1, 4, 2).counts, zero))
			})
		}).build(18, "T", 4).file(t).Graph(onnx.Options{})
		require.ErrorIs(t, err, fault.Unsupported, name)
		require.ErrorContains(t, err, "(DynamicQuantizeLinear): its scale depends on the whole signal", name)
	}
}

func TestBadQuantisationIsRefused(t *testing.T) {
	for cause, b := range map[string]body{
		"its scale is 0":         func(m model, x string) string { return m.roundTrip(x, 0, 0) },
		"its scale is NaN":       func(m model, x string) string { return m.roundTrip(x, math.NaN(), 0) },
		"it has 3 scales":        func(m model, x string) string { return m.op("QuantizeLinear", x, floats{1, 2, 3}) },
		"it has 0 scales":        func(m model, x string) string { return m.op("QuantizeLinear", x, 1) },
		"a scale for each block": func(m model, x string) string { return m.op("QuantizeLinear", x, 1.0, attrs{"block_size": 2}) },
		"must be known at load":  func(m model, x string) string { return m.op("QuantizeLinear", x, x) },
		"integers of 8 or 16 bits": func(m model, x string) string {
			return m.op("QuantizeLinear", x, 1.0, m.Raw(onnxInt32, nil, make([]byte, 4)))
		},
		"integers of at most 32": func(m model, x string) string { return m.op("DequantizeLinear", x, 1.0) },
		"its input 3 is missing": func(m model, x string) string { return m.op("QLinearConv", m.op("QuantizeLinear", x, 1.0), 1.0) },
		"must be constant bytes": func(m model, x string) string { return m.op("com.microsoft::DynamicQuantizeLSTM", x, x, x) },
	} {
		_, err := b.build(21, "T", 4).file(t).Graph(onnx.Options{})
		require.ErrorContains(t, err, cause)
	}
}

func TestMaskedAttentionStreamsQuantised(t *testing.T) {
	attention := func(round func(m model, x string, scale float64, zero byte) string) *onnx.File {
		return body(func(m model, x string) string {
			x = m.roundTrip(x, inputScale, inputZero)
			distance := m.op("Sub", m.column(m.steps(x)), m.steps(x))
			hidden := m.op("Or", m.op("Less", distance, 0), m.op("Greater", distance, 3))
			// Calibrated on a mask, a scale is infinite.
			mask := round(m, m.op("Where", hidden, math.Inf(-1), 0.0), math.Inf(1), 0)
			scores := round(m, m.op("MatMul", x, m.op("Transpose", x)), outputScale, outputZero)
			byDistance := round(m, m.op("MatMul", x, m.dequantised(m.byteWeights(1, 4, 5), 1)), outputScale, outputZero)
			scores = m.op("Add", scores, m.op("GatherElements", byDistance, m.op("Clip", distance, 0, 4), attrs{"axis": 1}))
			return m.op("MatMul", round(m, m.op("Softmax", round(m, m.op("Add", scores, mask), math.Inf(1), 0)), 1.0/255, 0), x)
		}).build(18, "T", 4).file(t)
	}
	inputs := streamtest.Tensors{"x": noise(30, 4)}
	want, err := attention(func(_ model, x string, _ float64, _ byte) string { return x }).Eval(inputs)
	require.NoError(t, err)
	compiled, err := compile(attention(model.roundTrip), onnx.Options{})
	require.NoError(t, err)
	requireStreams(t, compiled, inputs, want, "its scores stay floats")
}
