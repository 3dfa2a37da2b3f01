package onnx

import (
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/flow"
	"github.com/pulsed/pulsed/ops/importer"
	"github.com/pulsed/pulsed/ops/onnx/internal/format"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// onControlFlow imports the operators that have subgraphs. It returns nil for any other.
func (n *node) onControlFlow() []*value {
	var results []*value
	switch qualified(n.Node) {
	case "If":
		results = n.branch()
	case "Loop":
		results = n.loop()
	case "Scan":
		results = n.scan()
	default:
		return nil
	}
	n.check()
	return append([]*value{}, results...)
}

func (n *node) subgraph(name string) *format.Graph {
	if n.attribute(name).Graph == nil {
		n.fail(fault.Malformed, "it has no %s", name)
	}
	return n.attribute(name).Graph
}

// call imports a subgraph on these inputs.
func (n *node) call(graph *format.Graph, inputs ...*value) []*value {
	if len(inputs) != len(graph.Inputs) {
		n.fail(fault.Malformed, "its subgraph takes %d inputs, and is given %d", len(graph.Inputs), len(inputs))
	}
	bound := &scope{target: n.target, outer: n.scope, values: map[string]*value{}}
	for i, in := range graph.Inputs {
		bound.values[in.Name] = inputs[i]
	}
	defer n.g.Label(nameOf(n.Node))
	defer n.check()
	return bound.run(graph)
}

// runsOnSignal reports whether a value is known only as the model runs, and no option could fix it instead.
func (n *node) runsOnSignal(v *value) bool {
	return v != nil && v.Wire != nil && v.Value == nil && v.formulas == nil && !n.followsSettings(v.Wire)
}

// branch imports an If. A condition on the length takes the branch for long signals.
func (n *node) branch() []*value {
	if n.has(0) && n.runsOnSignal(n.values[0]) {
		return n.bothBranches()
	}
	condition := n.sizes(0, "")
	if len(condition) != 1 {
		n.fail(fault.Malformed, "its condition is not one value")
	}
	taken, settles := sym.Limit(condition[0])
	if !settles {
		n.fail(fault.NotConstant, "its condition keeps changing with the signal's length")
	}
	n.add(tensor.Require(sym.Abs(condition[0].Sub(sym.Const(taken))).Times(-1), "a signal that takes the same branch as a long one"))
	if taken == 0 {
		return n.call(n.subgraph("else_branch"))
	}
	return n.call(n.subgraph("then_branch"))
}

func (n *node) bothBranches() (results []*value) {
	var sides [][]*value
	side := func(name string) func() []*pulse.Wire {
		return func() (wires []*pulse.Wire) {
			sides = append(sides, n.call(n.subgraph(name)))
			for _, v := range sides[len(sides)-1] {
				if v.Wire == nil {
					n.fail(fault.NotConstant, "its condition depends on the signal, so its results must be tensors and not sequences")
				}
				wires = append(wires, v.Wire)
			}
			return wires
		}
	}
	chosen, err := flow.If(n.in(0), side("then_branch"), side("else_branch"))
	n.failOn(err)
	for i, w := range chosen {
		yes, no := sides[0][i], sides[1][i]
		results = append(results, yes)
		if w != yes.Wire {
			results[i] = &value{Wire: w, element: (&node{Node: n.Node, values: []*value{yes, no}}).dataElement(yes)}
		}
	}
	return results
}

// outerWire returns the wire of this name in the graphs around a node's subgraphs, or nil.
func (n *node) outerWire(name string) *pulse.Wire {
	for at := n.scope; at != nil; at = at.outer {
		if v := at.values[name]; v != nil {
			return v.Wire
		}
	}
	return nil
}

// eachName visits every use of a value in a graph and its subgraphs. The user is nil for an output.
func eachName(g *format.Graph, visit func(name string, user *format.Node)) {
	for _, n := range g.Nodes {
		for _, name := range n.Inputs {
			visit(name, n)
		}
		for _, key := range subgraphNames {
			if a := n.Attributes[key]; a != nil && a.Graph != nil {
				eachName(a.Graph, visit)
			}
		}
	}
	for _, out := range g.Outputs {
		visit(out.Name, nil)
	}
}

// subgraphNames lists the attributes that hold subgraphs.
var subgraphNames = []string{"then_branch", "else_branch", "body"}

// followsSettings reports whether a wire is computed, in a few steps, from nothing but further inputs of one
// integer each, such as a sample rate. Those are meant to be fixed.
func (n *node) followsSettings(w *pulse.Wire) (found bool) {
	const maxSteps = 64
	lead := slices.IndexFunc(n.g.Sources(), func(source *pulse.Wire) bool { return !importer.IsState(n.opts, source.Name) })
	behind := []*pulse.Wire{w}
	for i := 0; i < len(behind); i++ {
		switch w := behind[i]; {
		case w.Value != nil:
		case i > maxSteps || flow.IsVariable(w):
			return false
		case w.Node != nil:
			behind = append(behind, w.Node.Inputs...)
		case importer.IsState(n.opts, w.Name) || w == n.g.Sources()[lead] || isReal(w.Type) || volume(w.Shape) != one:
			return false
		default:
			found = true
		}
	}
	return found
}
