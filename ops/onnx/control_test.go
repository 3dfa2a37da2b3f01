package onnx_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/onnxtest"
	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/pulse"
)

// branch returns what one of two bodies gives for x.
func (m model) branch(condition, x string, then, otherwise body) string {
	side := func(b body) *onnxtest.Model {
		return m.subgraph(0, func(inner model, _ []string) []string { return []string{b(inner, x)} })
	}
	return m.op("If", condition, attrs{"then_branch": side(then), "else_branch": side(otherwise)})
}

var errNegative = errors.New("it takes no negative value")

// checkedRoot is a custom op that fails on negative values.
type checkedRoot struct{}

func (checkedRoot) Name() string                                { return "CustomRoot" }
func (checkedRoot) Infer(t *pulse.Typing) ([]pulse.Fact, error) { return t.In, nil }
func (checkedRoot) State([]pulse.Fact) []*pulse.Tensor          { return nil }
func (r checkedRoot) Step(c *pulse.Call) error                  { return r.Eval(c) }

func (checkedRoot) Eval(c *pulse.Call) error {
	for i, value := range c.In[0].Floats {
		if value < 0 {
			return errNegative
		}
		c.Out[0].Floats[i] = float32(math.Sqrt(float64(value)))
	}
	return nil
}

var errRegisteringRoot = onnx.Register("CustomRoot", func(onnx.Attributes) (pulse.Op, error) { return checkedRoot{}, nil })

func TestABranchThatIsNotTakenLeavesNoTrace(t *testing.T) {
	require.NoError(t, errRegisteringRoot)
	place := func(m model, x string) string { return m.op("Cast", x, attrs{"to": 7}) }
	table := floats{0, 1, 1, 1, 2, 7}
	for name, root := range map[string]body{
		"a NaN":           call("Sqrt"),
		"a custom op":     call("CustomRoot"),
		"an index":        func(m model, x string) string { return m.op("Gather", table, place(m, x)) },
		"a slice's start": then(place, func(m model, at string) string { return m.op("Slice", table, at, m.op("Add", at, 1)) }),
		"a branch within": func(m model, x string) string {
			return m.branch(m.op("Less", x, 50.0), x, call("CustomRoot"), call("Neg"))
		},
	} {
		f := body(func(m model, x string) string {
			return m.branch(m.op("Greater", x, 0.0), x, root, call("Mul", 2.0))
		}).build(18, "T").file(t)
		model, err := compile(f, onnx.Options{Window: 1})
		require.NoError(t, err, name)
		requireStreams(t, model, streamtest.Tensors{"x": is(floats{4, -90, 1, -7})}, streamtest.Tensors{"y": is(floats{2, -180, 1, -14}, 4, 1)}, name)
	}
}

func TestABranchThatIsTakenStillFails(t *testing.T) {
	f := body(func(m model, x string) string {
		return m.branch(m.op("Less", x, 9.0), x, call("CustomRoot"), call("Neg"))
	}).build(18, "T").file(t)
	model, err := compile(f, onnx.Options{Window: 1})
	require.NoError(t, err)
	_, err = streamtest.Run(model, streamtest.Tensors{"x": is(floats{4, -1})}, 1)
	require.ErrorContains(t, err, errNegative.Error())
}

func TestTheFirstStepChoosesABranchForTheWholeSignal(t *testing.T) {
	f := body(func(m model, x string) string {
		return m.branch(m.op("Greater", m.op("Gather", x, 0), 0.0), x, call("CustomRoot"), call("CumSum", 0))
	}).build(18, "T").file(t)
	model, err := compile(f, onnx.Options{})
	require.NoError(t, err)
	requireStreams(t, model, streamtest.Tensors{"x": is(floats{4, 9})}, streamtest.Tensors{"y": is(floats{2, 3})}, "")
	requireStreams(t, model, streamtest.Tensors{"x": is(floats{-4, 9})}, streamtest.Tensors{"y": is(floats{-4, 5})}, "")
}

func TestBranchesOfTwoShapesAreOnlyEvaluated(t *testing.T) {
	f := body(func(m model, x string) string {
		return m.branch(m.op("Greater", m.op("Gather", x, 0), 0.0), x, call("Slice", ints{0}, ints{2}), call("Neg"))
	}).build(18, "T").file(t)
	_, err := compile(f, onnx.Options{Window: 100})
	require.ErrorIs(t, err, fault.NotConstant)
	require.ErrorContains(t, err, "f32[2] or f32[100]")
	got, err := f.Eval(streamtest.Tensors{"x": is(slices.Repeat(floats{3}, 100))})
	require.NoError(t, err)
	require.Equal(t, floats{3, 3}, got["y"].Floats)
}

// withOffset returns a step model that adds two entries of a table to its two steps, and moves on by two.
func withOffset(t *testing.T, cut func(m model, table, offset string) string) (*pulse.Model, error) {
	m := newModel(18)
	x, offset := m.Input("x", 2), m.TypedInput("offset", pulse.Int64)
	m.Output("y", m.op("Add", x, m.op("Reshape", cut(m, m.Const(is(floats{10, 20, 30, 40, 50, 60, 70}, 1, 7)), offset), ints{-1})))
	m.Output("next", m.op("Add", offset, 2))
	return compile(m.file(t), onnx.Options{Axes: map[string]int{"x": 0}, Carry: map[string]string{"next": "offset"}})
}

func TestASliceAtACarriedOffset(t *testing.T) {
	between := func(from, to, step int) func(m model, table, offset string) string {
		return func(m model, table, offset string) string {
			return m.op("Slice", table, m.vector(0, m.op("Add", offset, from)), m.vector(math.MaxInt32, m.op("Sub", m.op("Add", offset, to+5), 5)), ints{0, 1}, ints{1, int64(step)})
		}
	}
	x := streamtest.Tensors{"x": is(floats{1, 2, 3, 4, 5, 6})}
	for _, c := range []struct {
		from, to, step int
		want           floats
	}{{0, 2, 1, floats{11, 22, 33, 44, 55, 66}}, {-7, -5, 1, floats{11, 22, 33, 44, 55, 66}}, {0, 4, 2, floats{11, 32, 33, 54, 55, 76}}} {
		model, err := withOffset(t, between(c.from, c.to, c.step))
		require.NoError(t, err)
		requireStreams(t, model, x, streamtest.Tensors{"y": is(c.want)}, fmt.Sprint(c))
	}
	for _, from := range []int{2, -6} { // ONNX gives a shorter slice there.
		model, err := withOffset(t, between(from, from+2, 1))
		require.NoError(t, err)
		_, err = streamtest.Run(model, x, 1)
		require.ErrorIs(t, err, fault.BadValue)
	}
	_, err := withOffset(t, func(m model, table, offset string) string {
		return m.op("Slice", table, m.vector(offset), m.vector(m.op("Mul", offset, 2)), ints{1})
	})
	require.ErrorIs(t, err, fault.NotConstant)
	require.ErrorContains(t, err, `the carried state "offset"`)
}

// packed is a GRU as PyTorch exports it around a packed sequence that it has to sort.
func packed(m model, x string) string {
	sorted := m.several("TopK", 2, m.TypedInput("lengths", pulse.Int64, "batch"), ints{1})
	steps := m.op("Gather", m.op("Unsqueeze", x, ints{1}), sorted[1], attrs{"axis": 1})
	outputs := m.several("GRU", 2, steps, noise(1, 9, 4), noise(1, 9, 3), "", m.op("Cast", sorted[0], attrs{"to": 6}), attrs{"hidden_size": 3})
	m.Output("last", outputs[1])
	return outputs[0]
}

func TestPackedSequences(t *testing.T) {
	f := body(packed).build(18, "T", 4).file(t)
	for _, c := range []struct {
		set          *pulse.Tensor
		steps, valid int
	}{{nil, 9, 9}, {nil, 1, 1}, {pulse.Ints(ints{1e15}), 9, 9}, {pulse.Ints(ints{9}), 9, 9}, {pulse.Ints(ints{4}), 9, 4}} {
		opts := onnx.Options{}
		if c.set != nil {
			opts.Set = streamtest.Tensors{"lengths": c.set}
		}
		model, err := compile(f, opts)
		require.NoError(t, err)
		want, err := f.Eval(streamtest.Tensors{"x": noise(c.steps, 4), "lengths": pulse.Ints(ints{int64(c.valid)}, 1)})
		require.NoError(t, err)
		requireStreams(t, model, streamtest.Tensors{"x": noise(c.steps, 4)}, want, fmt.Sprint(c))
	}
	mean := then(packed, func(m model, y string) string { return m.op("Div", y, m.float("lengths")) })
	_, err := compile(mean.build(18, "T", 4).file(t), onnx.Options{})
	require.ErrorContains(t, err, "computes with the length")
}

func TestReverseSequence(t *testing.T) {
	requireExample(t, 18, call("ReverseSequence", ints{2, 3}, attrs{"batch_axis": 0, "time_axis": 1}), is(floats{-2, 1, 3, -6, 0.5, 4}, 2, 3))
}

func TestMelWeightMatrix(t *testing.T) {
	// Corners lie at the bins 0, 0, 1, 3 and 5.
	want := pulse.NewTensor(pulse.Float32, 9, 3)
	for place, weight := range map[[2]int]float32{{0, 0}: 1, {1, 1}: 1, {2, 1}: 0.5, {2, 2}: 0.5, {3, 2}: 1, {4, 2}: 0.5} {
		want.Floats[place[0]*3+place[1]] = weight
	}
	weights := func(high float64) body {
		return func(m model, _ string) string { return m.op("MelWeightMatrix", 3, 16, 8000, 0.0, high) }
	}
	requireOutput(t, weights(4000).build(18, 2, 3).file(t), want)
	_, err := weights(5000).build(18, "T").file(t).Graph(onnx.Options{})
	require.ErrorContains(t, err, "half the rate")
	onEdge := body(func(m model, _ string) string { return m.op("MelWeightMatrix", 8, 399, 16000, 80.0, 3000.0) })
	_, err = onEdge.build(18, "T").file(t).Graph(onnx.Options{})
	require.ErrorContains(t, err, "runtimes differ")
}
