package pulse_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/ops/submodel"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

func TestDeclareTypesWhatFollowsASource(t *testing.T) {
	g := pulse.NewGraph()
	x := g.Source("x", pulse.Fact{})
	y := x.Then(tensor.Conv(tensor.Geometry{}, 1), g.Const(pattern(1, 4, 2, 3))).Then(tensor.Relu())
	g.Output("y", y)
	require.False(t, y.Typed())
	_, err := ops.Compile(g)
	requireCode(t, err, "typing.graph", `input "x"`, "declare")

	g.Declare(x, floats(1, 2, pulse.Unknown))
	require.False(t, y.Typed())
	g.Declare(x, floats(1, 2, pulse.Time))
	require.Equal(t, "f32[1,4,T-2]", y.String())
	requireStreams(t, g, streamtest.Tensors{"x": pattern(2, 1, 2, 9)})
}

func TestDeclaringLateEqualsDeclaringFirst(t *testing.T) {
	window := pulse.NewGraph()
	window.Output("y", window.Source("x", floats(1, 2, 4)).Then(tensor.Reduce("Max", 2)))
	for _, op := range []pulse.Op{
		tensor.Frames(2, tensor.Framing{Size: 4, Hop: 2}),
		tensor.AveragePool([]int{4}, tensor.Geometry{Pads: []int{1, 0}}, false),
		tensor.Resize(2, pulse.Size(pulse.Time).Times(2), tensor.Interpolation{Linear: true, Coordinates: "half_pixel"}),
		submodel.Slide(window, 2, tensor.Framing{Size: 4, Hop: 2}),
		tensor.MoveAxis(2, 0),
	} {
		t.Run(op.Name(), func(t *testing.T) {
			first, late := pulse.NewGraph(), pulse.NewGraph()
			first.Output("y", first.Source("x", floats(1, 2, pulse.Time)).Then(op))
			late.Output("y", late.Source("x", pulse.Fact{}).Then(op))
			late.Declare(late.Sources()[0], floats(1, 2, pulse.Time))
			for length := range 8 {
				inputs := streamtest.Tensors{"x": pattern(1, 1, 2, length)}
				if want, refusal := first.Eval(inputs); refusal == nil {
					require.NoError(t, streamtest.Identical(want, requireStreams(t, late, inputs)))
				} else {
					_, err := late.Eval(inputs)
					requireCode(t, err, "input.length")
				}
			}
		})
	}
}

func TestPlugFillsReplacesAndAddsInputs(t *testing.T) {
	g := pulse.NewGraph()
	y := g.Source("x", floats(1, 1, pulse.Time)).Then(tensor.Conv(tensor.Geometry{}, 1), nil)
	g.Output("y", y)
	requireCode(t, g.Verify(), "typing.graph", "input 1 is not connected")

	g.Plug(y.Node, 1, g.Const(pattern(1, 3, 1, 1)))
	require.Equal(t, "f32[1,3,T]", y.String())
	g.Plug(y.Node, 1, g.Const(pulse.Floats([]float32{2}, 1, 1, 1)))
	g.Plug(y.Node, 2, g.Const(pulse.Floats([]float32{10}, 1)))
	got := requireStreams(t, g, streamtest.Tensors{"x": pulse.Floats([]float32{1, 2}, 1, 1, 2)})
	require.Equal(t, []float32{12, 14}, got["y"].Floats)
}

func TestPlugDropsTheDemandsOfWhatItReplaces(t *testing.T) {
	g := pulse.NewGraph()
	y := g.Source("x", floats(1, 1, pulse.Time)).Then(tensor.Conv(tensor.Geometry{}, 1), g.Const(pattern(1, 1, 1, 9)))
	g.Output("y", y.Then(tensor.Conv(tensor.Geometry{}, 1), g.Const(pattern(1, 1, 1, 2))))
	g.Add(tensor.Require(pulse.Size(pulse.Time).Plus(-4), "four steps"))
	g.Plug(y.Node, 1, g.Const(pattern(1, 1, 1, 2)))
	requireStreams(t, g, streamtest.Tensors{"x": pattern(2, 1, 1, 4)})
	_, err := g.Eval(streamtest.Tensors{"x": pattern(2, 1, 1, 3)})
	requireCode(t, err, "input.length", "four steps")
}

func TestPlugFoldsAndUnfolds(t *testing.T) {
	g := pulse.NewGraph()
	x, sum := g.Source("x", floats(pulse.Time)), g.Add(tensor.Add(), g.Scalar(1), nil)
	adder := sum.Node
	g.Output("y", sum.Then(tensor.Mul(), x))
	inputs := streamtest.Tensors{"x": pulse.Floats([]float32{2, 3})}

	g.Plug(adder, 1, g.Scalar(4))
	require.Len(t, g.Nodes(), 1)
	require.Equal(t, []float32{10, 15}, requireStreams(t, g, inputs)["y"].Floats)
	g.Plug(adder, 1, x)
	require.Equal(t, []float32{6, 12}, requireStreams(t, g, inputs)["y"].Floats)
}

func TestConstantsFoldAtOnce(t *testing.T) {
	g := pulse.NewGraph()
	folded := g.Const(pulse.Floats([]float32{1, -2})).Then(tensor.Mul(), g.Scalar(3)).Then(tensor.Relu())
	require.Nil(t, folded.Node)
	require.Equal(t, []float32{3, 0}, folded.Value.Floats)

	require.Nil(t, g.Add(tensor.Lengths(pulse.Size(pulse.Time))).Value, "it reads the clock")
	require.Nil(t, g.Scalar(1).Then(tensor.Expand(pulse.Size(pulse.Time))).Value, "it has a time axis")
	require.Nil(t, g.Const(pattern(1, 3, 2)).Then(smoother{0.5}).Value, "it has state")
	require.NoError(t, g.Err())
}

func TestChainFollowsTheLastNodeAndThenAnyWire(t *testing.T) {
	g := pulse.NewGraph()
	x := g.Source("x", floats(pulse.Time))
	g.Chain(tensor.Relu())
	g.Output("chained", g.Chain(tensor.Sub(), g.Scalar(1)))
	x.Then(tensor.Elementwise("Neg"))
	g.Output("branched", g.Chain(tensor.Unsqueeze(1)))
	got := requireStreams(t, g, streamtest.Tensors{"x": pulse.Floats([]float32{-3, 5})})
	require.Equal(t, []float32{-1, 4}, got["chained"].Floats)
	require.Equal(t, pulse.Floats([]float32{3, -5}, 2, 1), got["branched"])
}

func TestLoneNeighbours(t *testing.T) {
	g := pulse.NewGraph()
	a := g.Source("x", floats(pulse.Time)).Then(tensor.Relu())
	b := a.Then(tensor.Add(), g.Scalar(1))
	c := b.Then(tensor.Mul(), b)
	d := c.Then(tensor.Tanh())
	e := d.Then(tensor.Add(), c)
	f := e.Then(tensor.Relu())
	g.Output("e", e)

	require.Same(t, b.Node, a.Node.Successor(1))
	require.Same(t, c.Node, a.Node.Successor(2), "one reader may read twice")
	require.Nil(t, a.Node.Successor(3), "c has two readers")
	require.Nil(t, e.Node.Successor(1), "e is an output too")
	require.Nil(t, f.Node.Successor(1))

	require.Same(t, d.Node, d.Node.Predecessor(0))
	require.Same(t, a.Node, d.Node.Predecessor(3), "constants do not count")
	require.Nil(t, d.Node.Predecessor(4), "a source is no node")
	require.Nil(t, f.Node.Predecessor(2), "e has two inputs")
}

func TestRewriteAppliesPatchesAndDropsWhatIsUnread(t *testing.T) {
	g := pulse.NewGraph()
	x := g.Source("x", floats(pulse.Time)).Then(tensor.Tanh())
	twice := x.Then(tensor.Elementwise("Neg")).Then(tensor.Elementwise("Neg"))
	g.Output("same", twice)
	g.Output("square", twice.Then(tensor.Mul(), twice))
	inputs := streamtest.Tensors{"x": pattern(1, 5)}
	want := requireStreams(t, g, inputs)

	g.Identity = "before"
	g.Rewrite(func(n *pulse.Node) []pulse.Patch {
		if before := n.Predecessor(1); n.Op.Name() == "Neg" && before.Op.Name() == "Neg" {
			return []pulse.Patch{{Old: n.Outputs[0], New: before.Inputs[0]}}
		}
		return nil
	})
	require.Len(t, g.Nodes(), 2)
	require.Empty(t, g.Identity)
	require.NoError(t, streamtest.Identical(want, requireStreams(t, g, inputs)))
}

func TestInlineCopiesAGraphUnderALabel(t *testing.T) {
	inner := pulse.NewGraph()
	inner.Label("double")
	inner.Output("y", inner.Source("x", floats(pulse.Time)).Then(tensor.Mul(), inner.Scalar(2)))

	g := pulse.NewGraph()
	g.Label("block")
	y := g.Inline(inner, g.Inline(inner, g.Source("x", floats(pulse.Time)))...)[0]
	g.Output("y", y)
	require.Equal(t, "block/double", y.Node.Name)
	require.Equal(t, []float32{4, 8}, requireStreams(t, g, streamtest.Tensors{"x": pulse.Floats([]float32{1, 2})})["y"].Floats)
}

func TestMistakesGiveTheFirstErrorAndNoPanic(t *testing.T) {
	foreign := pulse.NewGraph().Scalar(1)
	for name, c := range map[string]struct {
		code    pulse.Code
		mistake func(g *pulse.Graph, x *pulse.Wire)
	}{
		"two inputs of one name":  {"config.duplicate", func(g *pulse.Graph, _ *pulse.Wire) { g.Source("x", floats(1)) }},
		"two outputs of one name": {"config.duplicate", func(g *pulse.Graph, x *pulse.Wire) { g.Output("y", x); g.Output("y", x) }},
		"nil output":              {"typing.graph", func(g *pulse.Graph, _ *pulse.Wire) { g.Output("y", nil) }},
		"foreign input":           {"typing.graph", func(_ *pulse.Graph, x *pulse.Wire) { x.Then(tensor.Add(), foreign) }},
		"nil constant":            {"typing.shape", func(g *pulse.Graph, _ *pulse.Wire) { g.Const(nil) }},
		"short constant":          {"typing.shape", func(g *pulse.Graph, _ *pulse.Wire) { g.Const(pulse.Floats([]float32{1}, 2)) }},
		"negative sizes":          {"typing.shape", func(g *pulse.Graph, _ *pulse.Wire) { g.Const(pulse.Floats([]float32{1}, -1, -1)) }},
		"negative declared size":  {"typing.shape", func(g *pulse.Graph, x *pulse.Wire) { g.Declare(x, floats(-7)) }},
		"clashing shapes":         {"typing.shape", func(g *pulse.Graph, x *pulse.Wire) { x.Then(tensor.Add(), g.Const(pattern(1, 3))) }},
		"clashing types":          {"typing.type", func(_ *pulse.Graph, x *pulse.Wire) { x.Then(tensor.Add(), x.Then(tensor.Cast(pulse.Int64))) }},
		"too few inputs":          {"typing.graph", func(_ *pulse.Graph, x *pulse.Wire) { x.Then(tensor.Add()) }},
		"unknown function":        {"config.unknown_name", func(_ *pulse.Graph, x *pulse.Wire) { x.Then(tensor.Elementwise("Rulu")) }},
		"declaring no source":     {"typing.graph", func(g *pulse.Graph, x *pulse.Wire) { g.Declare(x.Then(tensor.Relu()), floats(1)) }},
		"plugging no slot":        {"typing.graph", func(g *pulse.Graph, x *pulse.Wire) { g.Plug(x.Then(tensor.Relu()).Node, 2, x) }},
		"inlining with no input":  {"typing.graph", func(g *pulse.Graph, _ *pulse.Wire) { g.Inline(stateful()) }},
		"patch of another shape":  {"typing.graph", func(g *pulse.Graph, x *pulse.Wire) { g.Apply(pulse.Patch{Old: x, New: g.Scalar(1)}) }},
		"patch with no wire":      {"typing.graph", func(g *pulse.Graph, x *pulse.Wire) { g.Apply(pulse.Patch{Old: x}) }},
		"cycle": {"typing.graph", func(g *pulse.Graph, x *pulse.Wire) {
			sum := x.Then(tensor.Add(), nil)
			g.Plug(sum.Node, 1, sum.Then(tensor.Relu()))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			g := pulse.NewGraph()
			x := g.Source("x", floats(pulse.Time, 2))
			c.mistake(g, x)
			first := g.Err()
			requireCode(t, first, c.code)

			g.Output("later", x.Then(tensor.Squeeze(9)).Then(tensor.MatMul(), x))
			_, err := ops.Compile(g)
			require.Same(t, first, err)
			_, err = g.Eval(nil)
			require.Same(t, first, err)
		})
	}
	empty := pulse.NewGraph()
	empty.Chain(tensor.Relu())
	requireCode(t, empty.Err(), "typing.graph", "nothing to chain")
}

func TestEvalChecksItsInputs(t *testing.T) {
	g := stateful()
	_, err := g.Eval(streamtest.Tensors{"x": pattern(1, 1, 2, 8), "other": nil, "gian": nil})
	requireCode(t, err, "input.shape", `"gain" is missing`, "gian, x, other")
	for _, x := range []*pulse.Tensor{pattern(1, 1, 3, 8), pattern(1, 1, 2, 9), pattern(1, 8), pulse.NewTensor(pulse.Int64, 1, 2, 8), pulse.Floats(nil, 1, 2, 8)} {
		_, err = g.Eval(streamtest.Tensors{"x": x, "gain": pattern(1, 8)})
		requireCode(t, err, "input.shape")
	}
}

func TestMinusOneIsOnlyANumber(t *testing.T) {
	g := pulse.NewGraph()
	x := g.Source("x", floats(pulse.Time))
	cut := x.Then(tensor.Pad(0, pulse.Size(-1), pulse.Size(-2), tensor.PadConstant))
	require.NoError(t, g.Err())
	require.EqualValues(t, 7, cut.Shape[0].At(10))
	x.Then(tensor.Reshape(pulse.Sizes(-1, 2)...))
	require.ErrorContains(t, g.Err(), "pulse.Unknown")

	g = pulse.NewGraph()
	g.Source("x", floats(-1))
	require.ErrorContains(t, g.Err(), "pulse.Time")
}
