package pulse

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
)

// Fail records an error for Err, unless there is one already. It returns a wire of which nothing is
// known, so that code which builds a graph can carry on.
func (g *Graph) Fail(err error) *Wire {
	if g.err == nil {
		g.err = err
	}
	return &Wire{graph: g}
}

// Label names the nodes that are added from now on, for messages and for state in snapshots.
// It returns the label before. With none, nodes are numbered.
func (g *Graph) Label(name string) (before string) {
	before, g.label = g.label, name
	return before
}

// Mark returns a test for whether a wire of g comes from a node that is added after this call.
func Mark(g *Graph) (isNew func(*Wire) bool) {
	before := g.added
	return func(w *Wire) bool { return w.Node != nil && w.Node.serial > before }
}

// Source adds an input. Its fact may be partial or empty, until Declare completes it.
func (g *Graph) Source(name string, fact Fact) *Wire {
	if slices.ContainsFunc(g.sources, func(w *Wire) bool { return w.Name == name }) {
		return g.Fail(fault.New(fault.Duplicate, "there are two inputs named %q", name))
	}
	if err := checkSize(fact); err != nil {
		return g.Fail(fault.Wrap(err, fault.BadShape, "input %q", name))
	}
	g.last, g.Identity = &Wire{Fact: fact, Name: name, graph: g}, ""
	g.sources = append(g.sources, g.last)
	return g.last
}

// Const adds a constant, without copying it.
func (g *Graph) Const(value *Tensor) *Wire {
	if value == nil || !value.wellFormed() {
		return g.Fail(fault.New(fault.BadShape, "a constant's elements do not fill its shape"))
	}
	if err := checkRank(len(value.Shape)); err != nil {
		return g.Fail(fault.Wrap(err, fault.BadShape, "a constant"))
	}
	fact := value.Fact()
	fact.Value = value
	return &Wire{Fact: fact, graph: g}
}

// Scalar adds a float32 constant with no axes.
func (g *Graph) Scalar(value float32) *Wire { return g.Const(Floats([]float32{value})) }

// Add wires op to inputs, and returns its first output.
func (g *Graph) Add(op Op, inputs ...*Wire) *Wire { return g.AddAll(op, inputs...)[0] }

// Chain adds op after the last source or node. More inputs follow that one.
func (g *Graph) Chain(op Op, more ...*Wire) *Wire {
	if g.last == nil {
		return g.Fail(fault.New(fault.BadGraph, "there is nothing to chain %s after", op.Name()))
	}
	return g.last.Then(op, more...)
}

// Then adds op after w. More inputs follow w.
func (w *Wire) Then(op Op, more ...*Wire) *Wire {
	return w.graph.Add(op, append([]*Wire{w}, more...)...)
}

// Graph returns the graph that w belongs to.
func (w *Wire) Graph() *Graph { return w.graph }

// AddAll wires op to inputs, infers the facts of its outputs and returns them. If op has no state
// and its inputs are constants, so are the outputs, and no node is added. A nil input is left open
// for Plug.
func (g *Graph) AddAll(op Op, inputs ...*Wire) []*Wire {
	g.added++
	n := &Node{Name: g.label, Op: op, Inputs: slices.Clone(inputs), serial: g.added}
	if n.Name == "" {
		n.Name = fmt.Sprintf("%s.%d", op.Name(), g.added)
	}
	for slot, in := range n.Inputs {
		if in == nil {
			n.Inputs[slot] = &Wire{graph: g}
		} else if in.graph != g {
			n.Inputs[slot] = g.Fail(fault.New(fault.BadGraph, "%v: input %d is a wire of another graph", n, slot))
		}
	}
	if composite, ok := op.(composite); ok && g.err == nil && n.typed() {
		return g.expand(n, composite)
	}
	if !g.infer(n) {
		for _, in := range n.Inputs {
			in.readers = append(in.readers, n)
		}
	}
	g.last, g.Identity = n.Outputs[0], ""
	return slices.Clone(n.Outputs)
}

// composite marks an op that stands for other ops, which take its place once its inputs are typed.
type composite interface {
	Expand(g *Graph, in []*Wire) ([]*Wire, error)
}

func (g *Graph) expand(n *Node, op composite) (outs []*Wire) {
	defer g.Label(g.Label(n.Name))
	err := func() (err error) {
		defer func() {
			// Once the graph has failed, its wires have no facts to build on.
			if value := recover(); value != nil && g.err == nil {
				err = fault.FromPanic(value)
			}
		}()
		outs, err = op.Expand(g, n.Inputs)
		return err
	}()
	if err != nil {
		g.Fail(fault.Wrap(err, fault.BadShape, "%v on %v", n, n.inputFacts()))
	}
	if g.err != nil {
		g.infer(n)
		return n.Outputs
	}
	g.last = outs[0]
	return outs
}

// Output names w as an output of the graph.
func (g *Graph) Output(name string, w *Wire) {
	switch {
	case w == nil || w.graph != g:
		g.Fail(fault.New(fault.BadGraph, "output %q is not a wire of this graph", name))
	case g.named[name]:
		g.Fail(fault.New(fault.Duplicate, "there are two outputs named %q", name))
	default:
		if g.named == nil {
			g.named = map[string]bool{}
		}
		g.named[name], w.exposed = true, w.exposed+1
		g.outputs, g.Identity = append(g.outputs, Terminal{name, w}), ""
	}
}

// Plug connects w, often a constant, to an input of n in place of what was there. The slot after
// the last adds an input.
func (g *Graph) Plug(n *Node, slot int, w *Wire) {
	if n == nil || w == nil || w.graph != g || slot < 0 || slot > len(n.Inputs) {
		g.Fail(fault.New(fault.BadGraph, "cannot plug input %d of %v", slot, n))
		return
	}
	if slot == len(n.Inputs) {
		n.Inputs = append(n.Inputs, w)
	} else {
		n.Inputs[slot].forget(n)
		n.Inputs[slot] = w
	}
	w.readers, g.Identity = append(w.readers, n), ""
	if _, loops := n.Op.(feedback); !loops {
		g.retype([]*Node{n})
	}
}

// Declare gives a source its fact, and infers everything after it anew.
func (g *Graph) Declare(source *Wire, fact Fact) {
	if !slices.Contains(g.sources, source) {
		g.Fail(fault.New(fault.BadGraph, "only a source of the graph can be declared"))
		return
	}
	if err := checkSize(fact); err != nil {
		g.Fail(fault.Wrap(err, fault.BadShape, "input %q", source.Name))
		return
	}
	source.Fact, g.Identity = fact, ""
	g.retype(source.readers)
}

// Inline copies another graph into g, with the given wires in place of its sources, and returns its
// outputs. Its T is g's T. The copies' names start with the current label.
func (g *Graph) Inline(other *Graph, inputs ...*Wire) []*Wire {
	if err := cmp.Or(other.err, other.reload()); err != nil {
		g.Fail(err)
	} else if len(inputs) != len(other.sources) {
		g.Fail(fault.New(fault.BadGraph, "the graph has %d inputs, and is given %d", len(other.sources), len(inputs)))
	}
	copies := map[*Wire]*Wire{}
	for i, source := range other.sources[:min(len(inputs), len(other.sources))] {
		copies[source] = inputs[i]
	}
	copyOf := func(w *Wire) *Wire {
		if copies[w] == nil {
			copies[w] = &Wire{Fact: w.Fact, graph: g}
		}
		return copies[w]
	}
	prefix := g.label
	defer g.Label(prefix)
	if prefix != "" {
		prefix += "/"
	}
	for _, demand := range other.demands {
		demand.Node = prefix + demand.Node
		g.demand(demand, nil)
	}
	for _, n := range other.Nodes() {
		ins := make([]*Wire, len(n.Inputs))
		for i, in := range n.Inputs {
			ins[i] = copyOf(in)
		}
		g.Label(prefix + n.Name)
		for i, out := range g.AddAll(n.Op, ins...) {
			if i < len(n.Outputs) {
				copies[n.Outputs[i]] = out
			}
		}
	}
	outs := make([]*Wire, len(other.outputs))
	for i, out := range other.outputs {
		outs[i] = copyOf(out.Wire)
	}
	return outs
}

func (w *Wire) forget(reader *Node) {
	// From the end, where a patch's own nodes stand.
	for i := len(w.readers) - 1; i >= 0; i-- {
		if w.readers[i] == reader {
			w.readers[i] = w.readers[len(w.readers)-1]
			w.readers = w.readers[:len(w.readers)-1]
			return
		}
	}
}
