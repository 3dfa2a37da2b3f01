package onnx_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/onnxtest"
	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

type (
	attrs  = onnxtest.Attrs
	ints   = []int64
	floats = []float32
)

const end = tensor.End

// A model writes nodes whose arguments are names, constants or attributes.
type model struct{ *onnxtest.Model }

func newModel(opset int) model { return model{&onnxtest.Model{Opset: opset}} }

func (m model) op(kind string, args ...any) string { return m.several(kind, 1, args...)[0] }

func (m model) several(kind string, outputs int, args ...any) []string {
	var attributes attrs
	var inputs []string
	for _, arg := range args {
		switch v := arg.(type) {
		case attrs:
			attributes = v
		case int:
			inputs = append(inputs, m.Int(int64(v)))
		case float64:
			inputs = append(inputs, m.Float(float32(v)))
		case ints:
			inputs = append(inputs, m.Ints(v...))
		case floats:
			inputs = append(inputs, m.Const(pulse.Floats(v, len(v))))
		case *pulse.Tensor:
			inputs = append(inputs, m.Const(v))
		default:
			inputs = append(inputs, arg.(string))
		}
	}
	return m.Ops(kind, attributes, outputs, inputs...)
}

func (m model) float(x string) string { return m.op("Cast", x, attrs{"to": 1}) }

func (m model) slice(x string, axis, from, to int64) string {
	return m.op("Slice", x, ints{from}, ints{to}, ints{axis})
}

// size returns the size of an axis as a scalar, and vector makes a list of such scalars and ints.
func (m model) size(x string, axis int) string { return m.op("Gather", m.op("Shape", x), axis) }

func (m model) vector(sizes ...any) string {
	args := []any{attrs{"axis": 0}}
	for _, size := range sizes {
		args = append(args, m.op("Unsqueeze", size, ints{0}))
	}
	return m.op("Concat", args...)
}

// steps returns 0, 1, … along the first axis of x.
func (m model) steps(x string) string { return m.op("Range", 0, m.size(x, 0), 1) }

func (m model) column(x string) string { return m.op("Unsqueeze", x, ints{-1}) }

func (m model) file(t testing.TB) *onnx.File {
	f, err := onnx.Parse(m.Bytes())
	require.NoError(t, err)
	return f
}

// A body computes a model's output from its input.
type body func(m model, x string) string

// build returns the model from x, of this shape, to y.
func (b body) build(opset int, shape ...any) model {
	m := newModel(opset)
	m.Output("y", b(m, m.Input("x", shape...)))
	return m
}

func noise(shape ...int) *pulse.Tensor {
	return streamtest.Random(rand.New(rand.NewPCG(uint64(len(shape)), uint64(slices.Max(shape)))), 1, shape...)
}

// requireLikeWhole compares streams of these lengths with the model imported for just that length,
// which goes through no rule for time.
func requireLikeWhole(t *testing.T, f *onnx.File, compiled *pulse.Model, width int, lengths ...int) {
	t.Helper()
	for _, length := range lengths {
		inputs := streamtest.Tensors{"x": noise(length, width)}
		want, err := f.Eval(inputs)
		require.NoError(t, err)
		requireStreams(t, compiled, inputs, want, inputs["x"].Fact().String())
	}
}
