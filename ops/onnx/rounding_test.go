package onnx_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
)

const frameSize, binCount = 256, 129

// hannBasis is [frameSize][2*binCount]: cosines and then sines, under a Hann window.
func hannBasis() *pulse.Tensor {
	basis := pulse.NewTensor(pulse.Float32, frameSize, 2*binCount)
	for k := range frameSize {
		window := 0.5 - 0.5*math.Cos(2*math.Pi*float64(k)/frameSize)
		for bin := range binCount {
			sin, cos := math.Sincos(2 * math.Pi * float64(k*bin) / frameSize)
			basis.Floats[k*2*binCount+bin], basis.Floats[k*2*binCount+binCount+bin] = float32(window*cos), float32(-window*sin)
		}
	}
	return basis
}

func powerSpectrum(m model, x string) string {
	squares := m.op("Pow", m.op("MatMul", x, hannBasis()), 2.0)
	return m.op("Add", m.slice(squares, 1, 0, binCount), m.slice(squares, 1, binCount, end))
}

func bands(m model, x string) string {
	return m.op("MatMul", powerSpectrum(m, x), pulse.Floats(slices.Repeat(floats{0.5, 0}, 4*binCount), binCount, 8))
}

// decibels are floored so far below the loudest.
func decibels(floor float64) body {
	return func(m model, x string) string {
		levels := m.op("Div", m.op("Mul", m.op("Log", bands(m, x)), 10.0), math.Ln10)
		return m.op("Max", levels, m.op("Sub", m.op("ReduceMax", levels, ints{1}), floor))
	}
}

func compiled(t *testing.T, b body, width int) *pulse.Model {
	t.Helper()
	made, err := compile(b.build(24, "T", width).file(t), onnx.Options{})
	require.NoError(t, err)
	return made
}

func streamed(t *testing.T, b body, x *pulse.Tensor) floats {
	t.Helper()
	got, err := streamtest.Run(compiled(t, b, x.Shape[1]), streamtest.Tensors{"x": x}, 3)
	require.NoError(t, err)
	return got["y"].Floats
}

func TestBasisBecomesAnFFTOnlyWhereRoundingCannotShow(t *testing.T) {
	magnitude := then(powerSpectrum, call("Sqrt"))
	for name, example := range map[string]struct {
		body body
		fft  bool
	}{
		"magnitude":               {magnitude, true},
		"bands":                   {bands, true},
		"80 dB below the loudest": {decibels(80), true},
		"a layer before a log":    {then(then(magnitude, call("MatMul", noise(binCount, 4))), call("Log")), true},
		"scaled decibels":         {then(decibels(80), call("Mul", 100.0)), true},
		"120 dB below it":         {decibels(120), false},
		"log of the magnitude":    {then(magnitude, call("Log")), false},
		"log of bands":            {then(then(bands, call("Add", 1e-9)), call("Log")), false},
		"compressed magnitude":    {then(magnitude, call("Pow", 0.3)), false},
		"a small gain":            {then(then(magnitude, call("Mul", 2.0)), call("Tanh")), true},
		"a large gain":            {then(then(magnitude, call("Mul", 1000.0)), call("Tanh")), false},
		"a small deviation":       {then(magnitude, call("Div", 0.001)), false},
		"normalised":              {then(magnitude, call("LayerNormalization", noise(binCount))), false},
		"reciprocal":              {then(magnitude, call("Reciprocal")), false},
	} {
		steps := (*plan.Model)(compiled(t, example.body, frameSize)).Steps()
		require.Equal(t, example.fft, slices.ContainsFunc(steps, func(s plan.StepInfo) bool { return strings.HasPrefix(s.Kernel, "fft") }), name)
	}
}

// The far bins of a tone hold nothing but rounding, so only the plain sum's own roundings give them.
func TestLogSpectrumRoundsAsThePlainSumDoes(t *testing.T) {
	tone, basis := pulse.NewTensor(pulse.Float32, 2, frameSize), hannBasis()
	for i := range tone.Floats {
		tone.Floats[i] = float32(math.Sin(0.3 * float64(i)))
	}
	for i, got := range streamed(t, then(powerSpectrum, call("Log")), tone) {
		var re, im float32
		for k, x := range tone.Floats[i/binCount*frameSize:][:frameSize] {
			weights := basis.Floats[k*2*binCount+i%binCount:]
			re, im = float32(float64(re)+float64(x)*float64(weights[0])), float32(float64(im)+float64(x)*float64(weights[binCount]))
		}
		require.InDelta(t, 2*math.Log(math.Hypot(float64(re), float64(im))), got, 1e-4, "bin %d", i%binCount)
	}
}

func TestFoldingKeepsRoundingThatShows(t *testing.T) {
	sum := call("MatMul", is(slices.Repeat(floats{1}, 41), 41, 1))
	ones := is(slices.Repeat(floats{1}, 41), 1, 41)
	// The sum of 41 weights of 1/41 is not 1.
	require.Equal(t, floats{1}, streamed(t, then(then(sum, call("Div", 41.0)), call("Floor")), ones))
	require.Equal(t, floats{1}, streamed(t, then(then(sum, call("Div", 41.0)), call("Ceil")), ones))
	// Adding and subtracting 1.5 × 2^23 rounds to a whole number.
	rounded := then(then(sum, call("Add", 0x1.8p23)), call("Sub", 0x1.8p23))
	require.Equal(t, floats{10}, streamed(t, rounded, is(slices.Repeat(floats{0.25}, 41), 1, 41)))
}

func TestLogsOfTails(t *testing.T) {
	x := is(floats{-80, -50, -20, -17, -9, -5}, 6, 1)
	softplus := func(x float64) float64 { return math.Log1p(math.Exp(x)) }
	for name, f := range map[string]func(float64) float64{
		"Softplus": softplus,
		"Mish":     func(x float64) float64 { return x * math.Tanh(softplus(x)) },
		"Sigmoid":  func(x float64) float64 { return 1 / (1 + math.Exp(-x)) },
		"Swish":    func(x float64) float64 { return x / (1 + math.Exp(-x)) },
	} {
		got := streamed(t, then(then(call(name), call("Abs")), call("Log")), x)
		for i, value := range x.Floats {
			require.InDelta(t, math.Log(math.Abs(f(float64(value)))), got[i], 1e-5, "%s of %g", name, value)
		}
	}
}

func TestLogOfSoftmaxReachesTheDenormals(t *testing.T) {
	require.InDeltaSlice(t, floats{0, -95, -20}, streamed(t, then(call("Softmax"), call("Log")), is(floats{5, -90, -15}, 1, 3)), 1e-3)
}

func TestRootsKeepTheSpecialCasesOfPow(t *testing.T) {
	inf := float32(math.Inf(1))
	x := is(floats{float32(math.Copysign(0, -1)), -inf, 4}, 3, 1)
	require.Equal(t, floats{0, inf, 2}, streamed(t, call("Pow", 0.5), x))
	require.Equal(t, floats{inf, 0, 0.5}, streamed(t, call("Pow", -0.5), x))
}
