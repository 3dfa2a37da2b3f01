package pulse_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

func TestEachStagePrintsAsStableText(t *testing.T) {
	g := pulse.NewGraph()
	x := g.Source("x", pulse.Fact{})
	g.Label("conv")
	y := x.Then(tensor.Conv(tensor.Geometry{Pads: []int{1, 1}}, 1), g.Const(pattern(1, 2, 2, 3)))
	g.Label("gate")
	y = y.Then(tensor.Mul(), y.Then(tensor.Sigmoid())).Then(tensor.Add(), x.Then(tensor.Tanh())).Then(tensor.Sub(), x.Then(tensor.Tanh()))
	g.Label("repeat")
	places := g.Add(tensor.Range(pulse.Size(pulse.Time).Times(2))).Then(tensor.Div(), g.Const(pulse.Ints([]int64{2})))
	g.Output("y", y.Then(tensor.Gather(2), places))

	var text strings.Builder
	last := g.String()
	fmt.Fprintf(&text, "== partial\n%s", last)
	g.Declare(x, floats(1, 2, pulse.Time))
	typed := g.String()
	_, err := pulse.RunPasses(g, ops.Passes(), func(pass string, stage *pulse.Graph) {
		if stage.String() != last {
			last = stage.String()
			fmt.Fprintf(&text, "\n== %s\n%s", pass, last)
		}
	})
	require.NoError(t, err)
	requireGolden(t, "stages.txt", text.String())
	require.Equal(t, typed, g.String(), "the passes work on a copy")
}

func TestVerifierNamesThePassThatBreaksAGraph(t *testing.T) {
	for mention, damage := range map[string]func(g *pulse.Graph, first, second *pulse.Node){
		"its wire says":    func(_ *pulse.Graph, _, second *pulse.Node) { second.Outputs[0].Shape = pulse.Sizes(3) },
		"closes a cycle":   func(_ *pulse.Graph, first, second *pulse.Node) { first.Inputs[0] = second.Outputs[0] },
		"is not connected": func(_ *pulse.Graph, first, _ *pulse.Node) { first.Inputs[0] = &pulse.Wire{Fact: first.Inputs[0].Fact} },
		"takes 2 inputs":   func(_ *pulse.Graph, first, _ *pulse.Node) { first.Op = tensor.Add() },
		"partial fact":     func(g *pulse.Graph, _, _ *pulse.Node) { g.Sources()[0].Type = 0 },
		"has no output":    func(g *pulse.Graph, _, _ *pulse.Node) { *g = *pulse.NewGraph() },
	} {
		g := pulse.NewGraph()
		g.Output("y", g.Source("x", floats(pulse.Time)).Then(tensor.Relu()).Then(tensor.Tanh()))
		_, err := pulse.RunPasses(g, []pulse.Pass{{Name: "careless", Run: func(g *pulse.Graph) (*pulse.Graph, error) {
			damage(g, g.Nodes()[0], g.Nodes()[1])
			return g, nil
		}}}, nil)
		requireCode(t, err, "typing.graph", `after the pass "careless"`, mention)
		require.NoError(t, g.Verify())
	}
}

func TestAPassThatPanicsGivesAnError(t *testing.T) {
	_, err := pulse.RunPasses(stateful(), []pulse.Pass{{Name: "p", Run: func(*pulse.Graph) (*pulse.Graph, error) { panic("lost") }}}, nil)
	requireCode(t, err, "running.internal", "lost")
}

func TestWhatCannotStreamIsRefusedByName(t *testing.T) {
	length := pulse.Size(pulse.Time)
	for name, build := range map[string]func(g *pulse.Graph, x *pulse.Wire) *pulse.Wire{
		"mean": func(_ *pulse.Graph, x *pulse.Wire) *pulse.Wire {
			return x.Then(tensor.Sub(), x.Then(tensor.Reduce("Mean", 0)))
		},
		"softmax":  func(_ *pulse.Graph, x *pulse.Wire) *pulse.Wire { return x.Then(tensor.Softmax(0)) },
		"reversal": func(_ *pulse.Graph, x *pulse.Wire) *pulse.Wire { return x.Then(tensor.Slice(0, -1, -tensor.End, -1)) },
		"last row": func(_ *pulse.Graph, x *pulse.Wire) *pulse.Wire {
			return x.Then(tensor.Sub(), x.Then(tensor.Slice(0, -1, tensor.End, 1)))
		},
		"twice":    func(_ *pulse.Graph, x *pulse.Wire) *pulse.Wire { return x.Then(tensor.Concat(0), x) },
		"from end": func(_ *pulse.Graph, x *pulse.Wire) *pulse.Wire { return x.Then(tensor.CumSum(0, false, true)) },
		"wrap": func(_ *pulse.Graph, x *pulse.Wire) *pulse.Wire {
			return x.Then(tensor.Pad(0, pulse.Size(1), pulse.Size(0), tensor.PadWrap))
		},
		"pad first": func(_ *pulse.Graph, x *pulse.Wire) *pulse.Wire {
			return x.Then(tensor.Pad(0, length.Mod(4), pulse.Size(0), tensor.PadEdge))
		},
		"halves": func(_ *pulse.Graph, x *pulse.Wire) *pulse.Wire {
			return x.Then(tensor.Reshape(pulse.Sizes(2, pulse.Unknown, 2)...))
		},
		"backward": func(g *pulse.Graph, x *pulse.Wire) *pulse.Wire {
			return x.Then(tensor.GRU(true), g.Const(pattern(1, 3, 2)), g.Const(pattern(2, 3, 1)), g.Const(pattern(3, 6)), g.Const(pattern(4, 1, 1)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := pulse.NewGraph()
			x := g.Source("x", floats(pulse.Time, 1, 2)).Then(tensor.Relu())
			g.Label(name)
			y := build(g, x)
			g.Label("after")
			g.Output("y", y.Then(tensor.Tanh()))
			require.NoError(t, g.Verify())
			_, err := ops.Compile(g)
			requireCode(t, err, "pulsing.unbounded", fmt.Sprintf("node %q", name), "--window")
		})
	}
}
