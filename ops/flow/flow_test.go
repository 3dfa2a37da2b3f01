package flow_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/ops/flow"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

func integer(g *pulse.Graph, value int64) *pulse.Wire { return g.Const(pulse.Ints([]int64{value})) }

// runningSums returns a graph of [length, 16] that puts the sums so far of pairs of rows into a buffer of
// sevens, from its second row on. Each step makes its own copy of the weights, which are the identity.
func runningSums(t *testing.T, length pulse.Dim) *pulse.Graph {
	g := pulse.NewGraph()
	x := g.Source("x", pulse.Fact{Type: pulse.Float32, Shape: []pulse.Dim{length, sym.Const(16)}})
	identity := pulse.NewTensor(pulse.Float32, 16, 16)
	for i := range 16 {
		identity.Floats[i*17] = 1
	}
	last := integer(g, length.At(0)-2)
	if sym.Grows(length) {
		last = g.Add(tensor.Lengths(length.Plus(-2))).Then(tensor.Reshape())
	}
	fits := func(i *pulse.Wire) *pulse.Wire { return i.Then(tensor.Elementwise("LessOrEqual"), last) }
	loop := flow.Loop{
		Initial: []*pulse.Wire{integer(g, 1), g.Const(pulse.NewTensor(pulse.Float32, 2, 16)), g.Scalar(7).Then(tensor.Expand(x.Shape...))},
		Most:    sym.Unknown(), Starts: fits(integer(g, 1)),
		Step: func(v []*pulse.Wire) flow.Step {
			weights := g.Const(identity).Then(tensor.Transpose(1, 0))
			sum := x.Then(flow.SliceFrom(0, 2), v[0]).Then(tensor.MatMul(), weights).Then(tensor.Add(), v[1])
			next := v[0].Then(tensor.Add(), integer(g, 2))
			return flow.Step{Next: []*pulse.Wire{next, sum, v[2].Then(flow.Put(0), v[0], sum)}, GoesOn: fits(next)}
		},
	}
	final, _, err := loop.Build(g)
	require.NoError(t, err)
	g.Output("y", final[2])
	return g
}

// rows returns a tensor in which each value fills a row of 16.
func rows(values ...float32) *pulse.Tensor {
	var all []float32
	for _, value := range values {
		all = append(all, slices.Repeat([]float32{value}, 16)...)
	}
	return pulse.Floats(all, len(values), 16)
}

func TestALoopFillsItsBufferAlikeAlongTimeAndUnrolled(t *testing.T) {
	model, err := ops.Compile(runningSums(t, sym.T()))
	require.NoError(t, err)
	for length, sums := range map[int][]float32{2: {7, 7}, 3: {7, 2, 3}, 7: {7, 2, 3, 6, 8, 12, 15}, 8: {7, 2, 3, 6, 8, 12, 15, 7}} {
		x, want := streamtest.Tensors{"x": rows([]float32{1, 2, 3, 4, 5, 6, 7, 8}[:length]...)}, streamtest.Tensors{"y": rows(sums...)}
		streamed, err := streamtest.Run(model, x, 1)
		require.NoError(t, err)
		require.NoError(t, streamtest.Identical(want, streamed))
		unrolled, err := runningSums(t, sym.Const(length)).Eval(x)
		require.NoError(t, err)
		require.NoError(t, streamtest.Identical(want, unrolled))
	}
}

func TestUnrolledStepsShareTheirWeightsAndTheirBuffer(t *testing.T) {
	weights, buffers := map[*pulse.Tensor]int{}, 0
	for _, n := range runningSums(t, sym.Const(41)).Nodes() {
		if n.Op.Name() == "MatMul" {
			weights[n.Inputs[1].Value]++
		} else if n.Outputs[0].Shape[0] == sym.Const(41) {
			buffers++
		}
	}
	require.Equal(t, []int{20}, slices.Collect(maps.Values(weights)))
	require.Equal(t, 1, buffers)
}

func TestStepsThatMayBeSkippedShareWhatComesBeforeTheLoop(t *testing.T) {
	g := pulse.NewGraph()
	place := g.Source("place", pulse.Fact{Type: pulse.Int64, Shape: []pulse.Dim{}})
	increment := g.Const(pulse.Floats([]float32{1, 4}, 2)).Then(tensor.Gather(0), place)
	below := func(w *pulse.Wire) *pulse.Wire { return w.Then(tensor.Elementwise("Less"), g.Scalar(10)) }
	loop := flow.Loop{
		Initial: []*pulse.Wire{increment}, Most: sym.Const(20), Starts: below(increment),
		Step: func(v []*pulse.Wire) flow.Step {
			sum := v[0].Then(tensor.Add(), increment)
			return flow.Step{Next: []*pulse.Wire{sum}, GoesOn: below(sum)}
		},
	}
	final, _, err := loop.Build(g)
	require.NoError(t, err)
	g.Output("y", final[0])
	gathers := slices.DeleteFunc(g.Nodes(), func(n *pulse.Node) bool { return n.Op.Name() != "Gather" })
	require.Equal(t, 1, len(gathers))
	got, err := g.Eval(streamtest.Tensors{"place": pulse.Ints([]int64{1})})
	require.NoError(t, err)
	require.Equal(t, []float32{12}, got["y"].Floats)
}
