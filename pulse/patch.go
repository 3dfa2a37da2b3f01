package pulse

import (
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
)

// Patch proposes that whatever reads Old reads New instead. New must not depend on Old.
type Patch struct{ Old, New *Wire }

// Apply is the one way to change a finished graph. Nodes that nothing reads any more drop out.
func (g *Graph) Apply(p Patch) {
	if g.err != nil || p.Old == p.New {
		return
	}
	if p.Old == nil || p.New == nil || p.Old.graph != g || p.New.graph != g {
		g.Fail(fault.New(fault.BadGraph, "a patch needs two wires of the graph"))
		return
	}
	if !p.Old.agrees(p.New.Fact) {
		g.Fail(fault.New(fault.BadGraph, "a patch puts %v in place of %v", p.New.Fact, p.Old.Fact))
		return
	}
	for _, reader := range p.Old.readers {
		reader.Inputs[slices.Index(reader.Inputs, p.Old)] = p.New
	}
	for i := range g.outputs {
		if g.outputs[i].Wire == p.Old {
			g.outputs[i].Wire = p.New
		}
	}
	p.New.readers, p.New.exposed = append(p.New.readers, p.Old.readers...), p.New.exposed+p.Old.exposed
	p.Old.readers, p.Old.exposed, g.Identity = nil, 0, ""
	p.Old.Node.release()
}

func (n *Node) unread() bool {
	return !slices.ContainsFunc(n.Outputs, func(w *Wire) bool { return len(w.readers)+w.exposed > 0 })
}

func (n *Node) release() {
	if n == nil || !n.unread() {
		return
	}
	inputs := n.Inputs
	n.Inputs = nil
	for _, in := range inputs {
		in.forget(n)
		in.Node.release()
	}
}

// Rewrite offers each node to rule, from the inputs on, and applies the patches that it returns.
// Nodes that rule adds take the name of the node on offer.
func (g *Graph) Rewrite(rule func(n *Node) []Patch) {
	nodes := g.Nodes()
	for _, n := range nodes {
		for _, in := range n.Inputs {
			in.readers = in.readers[:0]
		}
	}
	for _, n := range nodes {
		for _, in := range n.Inputs {
			in.readers = append(in.readers, n)
		}
	}
	defer g.Label(g.label)
	for _, n := range nodes {
		if g.err == nil && !n.unread() {
			g.Label(n.Name)
			for _, patch := range rule(n) {
				g.Apply(patch)
			}
		}
	}
}
