package onnx

import (
	"slices"

	"github.com/pulsed/pulsed/ops/importer"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// An input that is set to one value, such as a mask of ones, may have a time axis. It is then as long
// as the signal, since a sum along it or its shape must see that. Where it is only broadcast, one step
// of it gives the same result, and no stream has to keep its rows.

// broadcasting lists operators that give the same result for one step of a value as for its repeats.
var broadcasting = []string{
	"Add", "And", "Cast", "Div", "Equal", "Expand", "Greater", "GreaterOrEqual", "Identity", "Less", "LessOrEqual", "Log",
	"Max", "Min", "Mul", "Neg", "Not", "Or", "Pow", "Sub", "Transpose", "Unsqueeze", "Where", "Xor",
}

// input adds one of the model's inputs to the graph.
func (t *target) input(name string, fact pulse.Fact, elementType int64) *value {
	if fact.Value == nil || importer.IsState(t.opts, name) {
		fact.Value = nil
		return fromPort(t.g.Source(name, fact), elementType)
	}
	w, axis := t.g.Const(fact.Value), fact.TimeAxis()
	if axis < 0 {
		return fromPort(w, elementType)
	}
	shape := slices.Clone(fact.Shape)
	shape[axis] = sym.Const(1)
	whole := fromPort(w.Then(tensor.Expand(fact.Shape...)), elementType)
	whole.oneStep = fromPort(w.Then(tensor.Expand(shape...)), elementType)
	return whole
}

// withOneStep takes a node's results, and computes them from one step of its inputs where it can.
func (n *node) withOneStep(results []*value) []*value {
	repeats := func(v *value) bool { return v != nil && v.oneStep != nil }
	if !slices.ContainsFunc(n.values, repeats) || !slices.Contains(broadcasting, qualified(n.Node)) {
		return results
	}
	short := &node{Node: n.Node, scope: n.scope, values: slices.Clone(n.values)}
	for i, v := range n.values {
		if repeats(v) {
			short.values[i] = v.oneStep
		}
	}
	switch result := short.inOwnTypes()[0]; {
	case slices.Equal(result.Shape, results[0].Shape):
		results[0] = result
	case result.Value != nil:
		whole := *results[0]
		whole.oneStep = result
		results[0] = &whole
	}
	return results
}
