package opkit

import (
	"strconv"

	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/pulsing"
)

// A composite is an op made of others, which the graph puts in its place once its inputs are typed.
// Infer and Eval serve only a node that was wired before that.
type composite struct {
	name        string
	least, most int // inputs
	outputs     int
	build       func(g *pulse.Graph, in []*pulse.Wire) ([]*pulse.Wire, error)
}

// ComposeMany returns a composite of least to most inputs, and so many outputs.
func ComposeMany(name string, least, most, outputs int, build func(g *pulse.Graph, in []*pulse.Wire) ([]*pulse.Wire, error)) pulse.Op {
	return &composite{name, least, most, outputs, build}
}

// Compose returns a composite of one input and one output.
func Compose(name string, build func(x *pulse.Wire) (*pulse.Wire, error)) pulse.Op {
	return &composite{name, 1, 1, 1, func(_ *pulse.Graph, in []*pulse.Wire) ([]*pulse.Wire, error) {
		out, err := build(in[0])
		return Wires(out), err
	}}
}

func (c *composite) Name() string { return c.name }
func (c *composite) Outputs() int { return c.outputs }

func (c *composite) Expand(g *pulse.Graph, in []*pulse.Wire) ([]*pulse.Wire, error) {
	if err := CheckArity(in, c.least, c.most); err != nil {
		return nil, err
	}
	return c.build(g, in)
}

func (c *composite) alone(in []pulse.Fact) (*pulse.Graph, []*pulse.Wire) {
	g := pulse.NewGraph()
	inputs := make([]*pulse.Wire, len(in))
	for i, f := range in {
		if f.Value != nil {
			inputs[i] = g.Const(f.Value)
		} else {
			inputs[i] = g.Source(strconv.Itoa(i), f)
		}
	}
	return g, g.AddAll(c, inputs...)
}

func (c *composite) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	g, outs := c.alone(t.In)
	return pulsing.Facts(outs), g.Err()
}

func (c *composite) Eval(call *pulse.Call) error {
	facts := make([]pulse.Fact, len(call.In))
	for i, x := range call.In {
		facts[i].Value = x
	}
	g, outs := c.alone(facts)
	for i, out := range outs {
		g.Output(strconv.Itoa(i), out)
	}
	results, err := g.Eval(nil)
	for i, out := range call.Out {
		if err == nil {
			CopyElements(out, 0, results[strconv.Itoa(i)], 0, out.Len())
		}
	}
	return err
}

// ComposeOnRows is compose for a time-major float32 input, whose steps have the shape row.
func ComposeOnRows(name string, build func(x *pulse.Wire, row []int) (*pulse.Wire, error)) pulse.Op {
	return Compose(name, func(x *pulse.Wire) (*pulse.Wire, error) {
		row, err := RowShape(x)
		if err != nil {
			return nil, err
		}
		return build(x, row)
	})
}
