package tensor_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

// requireStreamsAsEvaluated feeds f steps rows of a shape, with time first.
func requireStreamsAsEvaluated(t *testing.T, steps int, row []int, f func(x *pulse.Wire, r *rand.Rand) *pulse.Wire) {
	g, r := pulse.NewGraph(), rand.New(rand.NewPCG(1, 2))
	g.Output("y", f(g.Source("x", pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(append([]int{pulse.Time}, row...)...)}), r))
	inputs := streamtest.Tensors{"x": streamtest.Random(r, 20, append([]int{steps}, row...)...)}
	want, err := g.Eval(inputs)
	require.NoError(t, err)
	model, err := ops.Compile(g)
	require.NoError(t, err)
	for _, pulseSize := range []int{1, steps} {
		got, err := streamtest.Run(model, inputs, pulseSize)
		require.NoError(t, err)
		require.NoError(t, streamtest.Close(want, got))
	}
}

func TestNarrowIntegersMoveLikeAnyOthers(t *testing.T) {
	for _, narrow := range []pulse.DType{pulse.Int8, pulse.Uint8, pulse.Int16, pulse.Uint16} {
		t.Run(narrow.String(), func(t *testing.T) {
			requireStreamsAsEvaluated(t, 9, []int{3, 5}, func(x *pulse.Wire, _ *rand.Rand) *pulse.Wire {
				g, two := x.Graph(), pulse.Size(2)
				fill, y := g.Scalar(7).Then(tensor.Cast(narrow)), x.Then(tensor.Cast(narrow))
				y = x.Then(tensor.Elementwise("Less"), g.Scalar(3)).Then(tensor.Where(), y, fill).Then(tensor.Transpose(0, 2, 1))
				y = y.Then(tensor.Pad(0, two, two, tensor.PadConstant), fill).Then(tensor.Pad(2, two, two, tensor.PadConstant), fill)
				y = y.Then(tensor.Concat(1), y.Then(tensor.Slice(1, 3, 0, -2))).Then(tensor.Gather(2), g.Const(pulse.Ints([]int64{-1, 3, 3})))
				y = y.Then(tensor.Frames(0, tensor.Framing{Size: 3, Hop: 2})).Then(tensor.Reshape(pulse.Sizes(pulse.Unknown, 7)...))
				return y.Then(tensor.Cast(pulse.Float32))
			})
		})
	}
}

func TestOtherOperatorsRefuseNarrowIntegers(t *testing.T) {
	g := pulse.NewGraph()
	g.Scalar(1).Then(tensor.Cast(pulse.Int8)).Then(tensor.Elementwise("Abs"))
	require.ErrorContains(t, g.Err(), "cast them first")
}

// These are large enough to have their padding written out.
func TestConvolutionsOverManyTaps(t *testing.T) {
	for i, c := range []struct {
		row, weights []int
		geometry     tensor.Geometry
		groups       int
	}{
		{[]int{2, 90, 110}, []int{3, 2, 3, 9}, tensor.Geometry{Pads: []int{1, 4, 1, 4}}, 1},
		{[]int{2, 150, 120}, []int{2, 1, 7, 7}, tensor.Geometry{Pads: []int{0, 5, 3, 0}, Strides: []int{1, 3}, Dilations: []int{2, 1}}, 2},
		{[]int{1, 9000}, []int{1, 1, 64}, tensor.Geometry{Pads: []int{-3, 40}, Strides: []int{2}}, 1},
		{[]int{4, 5000}, []int{2, 2, 60}, tensor.Geometry{}, 2},
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			requireStreamsAsEvaluated(t, 2, c.row, func(x *pulse.Wire, r *rand.Rand) *pulse.Wire {
				return x.Then(tensor.Conv(c.geometry, c.groups), x.Graph().Const(streamtest.Random(r, 1, c.weights...)))
			})
		})
	}
}

// These are large enough to be taken one axis at a time.
func TestPoolsOverManyTaps(t *testing.T) {
	for i, c := range []struct {
		row, kernel []int
		geometry    tensor.Geometry
	}{
		{[]int{6, 70, 310}, []int{3, 3}, tensor.Geometry{Pads: []int{1, 1, 1, 1}}},
		{[]int{3, 101, 400}, []int{5, 12}, tensor.Geometry{Pads: []int{0, 5, 3, 0}, Strides: []int{2, 3}, Dilations: []int{2, 1}, Ceil: true}},
		{[]int{2, 30000}, []int{40}, tensor.Geometry{Pads: []int{-3, 25}, Strides: []int{2}}},
	} {
		for _, pool := range []pulse.Op{tensor.MaxPool(c.kernel, c.geometry), tensor.AveragePool(c.kernel, c.geometry, false)} {
			t.Run(fmt.Sprint(pool.Name(), i), func(t *testing.T) {
				requireStreamsAsEvaluated(t, 2, c.row, func(x *pulse.Wire, _ *rand.Rand) *pulse.Wire { return x.Then(pool) })
			})
		}
	}
}

func TestLargeGathersAlongEachAxis(t *testing.T) {
	for axis := 1; axis <= 3; axis++ {
		requireStreamsAsEvaluated(t, 2, []int{70, 80, 90}, func(x *pulse.Wire, r *rand.Rand) *pulse.Wire {
			indices := pulse.NewTensor(pulse.Int64, 2, 50)
			for i := range indices.Ints {
				indices.Ints[i] = r.Int64N(140) - 70
			}
			return x.Then(tensor.Gather(axis), x.Graph().Const(indices))
		})
	}
}

func TestALargeConstantMaskIsAppliedAsTheStreamRuns(t *testing.T) {
	requireStreamsAsEvaluated(t, 1, []int{1100, 1000}, func(x *pulse.Wire, r *rand.Rand) *pulse.Wire {
		g := x.Graph()
		return g.Const(streamtest.Random(r, 1, 1000)).Then(tensor.Elementwise("Less"), g.Scalar(0)).Then(tensor.Where(), x, g.Scalar(-5))
	})
}
