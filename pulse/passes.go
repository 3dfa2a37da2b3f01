package pulse

import (
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/memory"
)

// Pass is one stage of compilation. It changes its graph or makes another.
type Pass struct {
	Name string
	Run  func(g *Graph) (*Graph, error)
}

// RunPasses runs the passes on a copy of a typed graph, and verifies the graph after each.
// If watch is not nil, it sees the graph before them, as "typed", and after each.
func RunPasses(g *Graph, passes []Pass, watch func(pass string, g *Graph)) (_ *Graph, err error) {
	defer fault.Recover(&err)
	if err := g.Verify(); err != nil {
		return nil, err
	}
	for _, pass := range slices.Concat([]Pass{{"typed", clone}}, passes) {
		g, err = pass.Run(g)
		if err != nil {
			return nil, err
		}
		if err := g.Verify(); err != nil {
			return nil, fault.Wrap(err, fault.Internal, "after the pass %q", pass.Name)
		}
		if watch != nil {
			watch(pass.Name, g)
		}
		memory.Reclaim()
	}
	return g, nil
}

func clone(g *Graph) (*Graph, error) {
	twin := NewGraph()
	for _, source := range g.sources {
		twin.Source(source.Name, source.Fact)
	}
	for i, w := range twin.Inline(g, twin.sources...) {
		twin.Output(g.outputs[i].Name, w)
	}
	return twin, twin.err
}

// Verify checks that the graph is whole and typed, and that every fact follows from the ops.
func (g *Graph) Verify() error {
	if g.err != nil {
		return g.err
	}
	if err := g.reload(); err != nil {
		return err
	}
	if len(g.outputs) == 0 {
		return fault.New(fault.BadGraph, "the graph has no output")
	}
	defined := map[*Wire]bool{}
	for _, source := range g.sources {
		if !source.Typed() {
			return fault.New(fault.BadGraph, "input %q has the partial fact %v; declare it", source.Name, source.Fact)
		}
		defined[source] = true
	}
	for _, n := range g.Nodes() {
		for slot, in := range n.forwardInputs() {
			if !defined[in] && in.Value == nil {
				return fault.New(fault.BadGraph, "%v: input %d is not connected, or closes a cycle", n, slot)
			}
		}
		facts, _, err := n.facts()
		if err != nil {
			return fault.Wrap(err, fault.BadShape, "%v", n)
		}
		if !slices.EqualFunc(facts, n.Outputs, func(f Fact, w *Wire) bool {
			return f.agrees(w.Fact) && (f.Queue == nil) == (w.Queue == nil)
		}) {
			return fault.New(fault.BadGraph, "%v gives %v, and its wire says %v", n, facts, n.Outputs[0].Fact)
		}
		for _, out := range n.Outputs {
			defined[out] = true
		}
	}
	return nil
}
