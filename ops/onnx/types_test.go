package onnx_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/pulse"
)

// ONNX's codes of element types.
const (
	float32Code, uint8Code, int8Code, int16Code = 1, 2, 3, 5
	float16Code, float64Code, bfloat16Code      = 10, 11, 16
)

func castTo(code int) body { return call("Cast", attrs{"to": code}) }

// within runs a body in another type.
func within(code int, b body) body { return asFloat(then(castTo(code), b)) }

func (m model) double(value float64) string { return m.Raw(float64Code, nil, littleEndian(value)) }

func TestNarrowIntegersWrap(t *testing.T) {
	doubled := func(m model, x string) string { return m.op("Add", x, x) }
	less128 := func(m model, x string) string { return m.op("Sub", x, m.Raw(uint8Code, nil, []byte{128})) }
	for name, example := range map[string]struct {
		body     body
		in, want floats
	}{
		"Sub":           {within(uint8Code, less128), floats{200, 3}, floats{72, 131}},
		"after a move":  {within(uint8Code, then(call("Identity"), doubled)), floats{200, 3}, floats{144, 6}},
		"Neg":           {within(int8Code, call("Neg")), floats{-128, 5}, floats{-128, -5}},
		"shorts":        {within(int16Code, doubled), floats{20000, -20000}, floats{-25536, 25536}},
		"CastLike":      {within(int8Code, call("CastLike", 1.0)), floats{200, 3}, floats{-56, 3}},
		"between bytes": {within(uint8Code, castTo(int8Code)), floats{200, 3}, floats{-56, 3}},
	} {
		require.Equal(t, example.want, streamed(t, example.body, is(example.in, 2, 1)), name)
	}
}

func TestCastsToHalfFloatsRound(t *testing.T) {
	x := is(floats{2049, 2051, 0.1, 65519, 65520, 0x1.8p-24}, 6, 1)
	require.Equal(t, floats{2048, 2052, 0.099975586, 65504, float32(math.Inf(1)), 0x1p-23}, streamed(t, within(float16Code, call("Identity")), x))
	require.Equal(t, floats{2048, 2048, 0.100097656, 65536, 65536, 0x1.8p-24}, streamed(t, within(bfloat16Code, call("Identity")), x))
	require.Equal(t, floats{0.33325195}, streamed(t, then(castTo(float16Code), call("Reciprocal")), is(floats{3}, 1, 1)), "an output")
}

func TestPhaseInDoublesStaysExact(t *testing.T) {
	const turn, length = 0.17278759594743864, 80_000
	tone := func(m model, x string) string {
		phase := m.op("Mul", castTo(float64Code)(m, m.steps(x)), m.double(turn))
		return m.op("Add", x, m.column(m.float(m.op("Sin", phase))))
	}
	got := streamed(t, tone, pulse.NewTensor(pulse.Float32, length, 1))
	for i := length - 100; i < length; i++ {
		require.InDelta(t, math.Sin(turn*float64(i)), got[i], 1e-7)
	}
}

// At 2^30, float32 has no digits for a quarter.
func TestWindowsKeepTheDigitsOfDoubles(t *testing.T) {
	const far = 1 << 30
	filter := func(name string, a attrs, taps ...float64) body {
		return func(m model, x string) string {
			return m.op(name, x, m.Raw(float64Code, []int{1, 1, len(taps)}, littleEndian(taps)), a)
		}
	}
	doubling := func(mode string) body {
		return call("Resize", "", floats{1, 1, 2}, attrs{"mode": mode, "coordinate_transformation_mode": "asymmetric"})
	}
	for name, example := range map[string]struct {
		body body
		want floats
	}{
		"Conv":                {filter("Conv", attrs{}, 2, -1), floats{-0.75, 1.75}},
		"ConvTranspose":       {filter("ConvTranspose", attrs{"strides": []int{2}}, 1, 1), floats{0.25, 0.25, 1.25, 1.25, 0.75, 0.75}},
		"MaxPool":             {call("MaxPool", attrs{"kernel_shape": []int{2}, "pads": []int{1, 0}}), floats{0.25, 1.25, 1.25}},
		"AveragePool":         {call("AveragePool", attrs{"kernel_shape": []int{2}}), floats{0.75, 1}},
		"AveragePool, padded": {call("AveragePool", attrs{"kernel_shape": []int{2}, "pads": []int{1, 0}}), floats{0.25, 0.75, 1}},
		"nearest Resize":      {doubling("nearest"), floats{0.25, 0.25, 1.25, 1.25, 0.75, 0.75}},
		"linear Resize":       {doubling("linear"), floats{0.25, 0.75, 1.25, 1, 0.75, 0.75}},
	} {
		aroundFar := func(m model, x string) string {
			x = m.op("Add", m.op("Reshape", x, ints{1, 1, -1}), m.double(far))
			return m.op("Reshape", m.op("Sub", example.body(m, x), m.double(far)), ints{-1, 1})
		}
		require.Equal(t, example.want, streamed(t, within(float64Code, aroundFar), is(floats{0.25, 1.25, 0.75}, 3, 1)), name)
	}
}

// counter returns a step model whose state of this type counts up from what --set gives it.
func counter(t *testing.T, state pulse.DType, code int) *pulse.Graph {
	m := newModel(18)
	x, count := m.Input("x", 1), m.TypedInput("count", state, 1)
	next := m.op("Add", count, castTo(code)(m, x))
	m.Output("y", m.float(m.op("Sub", next, castTo(code)(m, m.Float(1<<24)))))
	m.Output("next", next)
	g, err := m.file(t).Graph(onnx.Options{Carry: map[string]string{"next": "count"}, Set: streamtest.Tensors{"count": is(floats{1 << 24})}})
	require.NoError(t, err)
	return g
}

func TestStateOfDoublesIsCarriedWholeAndOpensFromFloat32(t *testing.T) {
	open := func(g *pulse.Graph, got *floats) *pulse.Stream {
		g.Identity = "one file"
		model, err := ops.Compile(g)
		require.NoError(t, err)
		return model.Open(func(out pulse.Output) { *got = append(*got, out.Floats...) })
	}
	var got floats
	narrow, wide := open(counter(t, pulse.Float32, float32Code), &got), open(counter(t, pulse.Float64, float64Code), &got)
	require.NoError(t, wide.Write(floats{1, 0.25}))
	require.NoError(t, narrow.Write(floats{10}))
	snapshot, err := narrow.Snapshot(nil)
	require.NoError(t, err)
	require.NoError(t, wide.Restore(snapshot))
	require.NoError(t, wide.Write(floats{0.5}))
	require.Equal(t, floats{1, 1.25, 10, 10.5}, got)
}

func TestInputOfDoublesFarFromZeroIsRefused(t *testing.T) {
	shifted := func(offset float64) (*pulse.Model, error) {
		m := newModel(18)
		m.Output("y", m.op("Sub", m.TypedInput("x", pulse.Float64, "T", 1), m.double(offset)))
		return compile(m.file(t), onnx.Options{})
	}
	_, err := shifted(1.7e9)
	require.ErrorIs(t, err, fault.Unsupported)
	require.ErrorContains(t, err, `node "Sub_2" (Sub): it takes 1.7e+09 from a float64 input`)
	model, err := shifted(20)
	require.NoError(t, err)
	requireStreams(t, model, streamtest.Tensors{"x": is(floats{21}, 1, 1)}, streamtest.Tensors{"y": is(floats{1}, 1, 1)}, "a small offset")
}

// The whole signal's length is a constant, so Eval computes with it in floats, as the model does.
func TestLengthsInFloatsAreRightOrRefused(t *testing.T) {
	cut := func(code int, factor float64, rounding string) body {
		return func(m model, x string) string {
			share := m.op("Mul", castTo(code)(m, m.size(x, 0)), castTo(code)(m, m.double(factor)))
			return m.op("Slice", m.op("Resize", x, "", floats{2, 1}), ints{0}, m.vector(castTo(7)(m, m.op(rounding, share))), ints{0})
		}
	}
	for name, example := range map[string]struct {
		body    body
		refused int
	}{
		"ceil of 0.3":            {cut(float32Code, 0.3, "Ceil"), 50},
		"floor of 0.3":           {cut(float32Code, 0.3, "Floor"), 0},
		"floor of 0.29":          {cut(float64Code, 0.29, "Floor"), 100},
		"floor of almost a half": {cut(float64Code, 0.49999999999, "Floor"), 2},
	} {
		t.Run(name, func(t *testing.T) {
			f := example.body.build(18, "T", 1).file(t)
			g, err := f.Graph(onnx.Options{})
			require.NoError(t, err)
			first := 0
			for length := 120; length > 0; length-- {
				inputs := streamtest.Tensors{"x": ramp(length, 1)}
				want, err := f.Eval(inputs)
				require.NoError(t, err)
				if got, err := g.Eval(inputs); err != nil {
					require.ErrorIs(t, err, fault.InputLength)
					first = length
				} else {
					require.NoError(t, streamtest.Identical(want, got))
				}
			}
			require.Equal(t, example.refused, first)
		})
	}
}

func TestStreamEndsOnlyWhereFloatsGiveTheExactLength(t *testing.T) {
	padded := compiled(t, func(m model, x string) string {
		frames := castTo(7)(m, m.op("Ceil", m.op("Mul", m.float(m.size(x, 0)), 0.3)))
		return m.op("Slice", m.op("Pad", m.op("Resize", x, "", floats{3, 1}), ints{0, 0, 10, 0}), ints{0}, m.vector(m.op("Mul", frames, 10)), ints{0})
	}, 1)
	got, err := streamtest.Run(padded, streamtest.Tensors{"x": ramp(51, 1)}, 7)
	require.NoError(t, err)
	require.Len(t, got["y"].Floats, 160)
	_, err = streamtest.Run(padded, streamtest.Tensors{"x": ramp(50, 1)}, 7)
	require.ErrorIs(t, err, fault.InputLength)
	require.ErrorContains(t, err, "its floats round to the exact size")
	require.ErrorContains(t, err, "the next length that suits the model is 51")
}
