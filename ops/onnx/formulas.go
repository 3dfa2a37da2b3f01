package onnx

import (
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/sym"
	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/pulse"
)

// mostFormulas bounds a tensor of shape arithmetic.
const mostFormulas = 256

// onFormulas does a node's shape arithmetic exactly in T. It returns nil if that does not apply.
func (n *node) onFormulas() []*value {
	if n.Domain != "" {
		return nil
	}
	switch n.Type {
	case "Shape":
		rank := n.rank(0)
		bound := func(at int) int {
			if at < 0 {
				at += rank
			}
			return min(max(at, 0), rank)
		}
		start := bound(n.int("start", 0))
		sizes := n.in(0).Shape[start:max(start, bound(n.int("end", rank)))]
		return n.results(pulse.Int64, []int{len(sizes)}, wholes(sizes...))
	case "Size":
		return n.results(pulse.Int64, nil, wholes(volume(n.in(0).Shape)))
	case "If":
		return n.branch()
	}
	if !slices.ContainsFunc(n.values, func(v *value) bool { return v != nil && v.formulas != nil }) {
		return nil
	}
	if data, moves := movedInputs[n.Type]; moves {
		return n.moveFormulas(data)
	}
	if compute := arithmetic[n.Type]; compute != nil {
		return n.computeFormulas(compute)
	}
	if n.Type == "ReduceProd" && n.rank(0) == 1 && n.values[0].formulas != nil {
		product := ratio{one, 1}
		for _, r := range n.values[0].formulas {
			product = product.times(r)
		}
		return n.results(n.in(0).Type, []int{1}[:min(max(n.int("keepdims", 1), 0), 1)], []ratio{product})
	}
	return nil
}

// branch folds an If. A condition on the length takes the branch for long signals.
func (n *node) branch() []*value {
	condition := n.sizes(0, "")
	if len(condition) != 1 {
		n.fail(fault.Malformed, "its condition is not one value")
	}
	taken, settles := sym.Limit(condition[0])
	if !settles {
		n.fail(fault.NotConstant, "its condition keeps changing with the signal's length")
	}
	n.add(ops.Require(sym.Abs(condition[0].Sub(sym.Const(taken))).Times(-1), "a signal that takes the same branch as a long one"))
	name := "then_branch"
	if taken == 0 {
		name = "else_branch"
	}
	if n.attribute(name).Graph == nil {
		n.fail(fault.Malformed, "it has no %s", name)
	}
	defer n.check()
	return n.run(n.attribute(name).Graph)
}

func wholes(sizes ...pulse.Dim) []ratio {
	list := make([]ratio, len(sizes))
	for i, d := range sizes {
		list[i] = ratio{d, 1}
	}
	return list
}

// results returns formulas as a node's one output, or nil if one of them has no exact form.
func (n *node) results(t pulse.DType, shape []int, formulas []ratio) []*value {
	numerators, fixed := make([]pulse.Dim, len(formulas)), true
	x, denominators := pulse.NewTensor(t, shape...), pulse.NewTensor(pulse.Float32, shape...)
	for i, r := range formulas {
		if !r.top.Known() {
			if n.Type == "Size" {
				n.fail(fault.NotConstant, "the size of %v has no exact form in the signal's length", n.in(0).Fact)
			}
			return nil
		}
		_, _, rise := sym.Tail(r.top)
		fixed = fixed && rise == 0 && r.top.Equal(sym.Const(r.top.At(0)))
		if numerators[i], denominators.Floats[i] = r.top, float32(r.bottom); t == pulse.Float32 {
			x.Floats[i] = float32(float64(r.top.At(0)) / float64(r.bottom))
		} else {
			x.Ints[i] = r.top.At(0)
		}
	}
	if fixed {
		return []*value{{Wire: n.g.Const(x)}}
	}
	// The wire is for whatever uses the numbers as data, and drops out otherwise.
	w := n.cast(n.reshape(n.add(ops.Lengths(numerators...)), pulse.Sizes(shape...)...), t)
	if t == pulse.Float32 {
		w = n.apply("Div", w, n.g.Const(denominators))
	}
	return []*value{{Wire: w, formulas: formulas}}
}

// formulasOf returns the elements of a value, if they are formulas or few exact constants.
func formulasOf(v *value) ([]ratio, bool) {
	if v.formulas != nil || v.Wire == nil || v.Value == nil || v.Value.Len() > mostFormulas {
		return v.formulas, v.formulas != nil
	}
	var list []ratio
	for _, i := range v.Value.Ints {
		list = append(list, ratio{sym.Const(i), 1})
	}
	for _, f := range v.Value.Floats {
		r, exact := ratioOf(f)
		if list = append(list, r); !exact {
			return nil, false
		}
	}
	return list, true
}

// movedInputs lists the operators that only rearrange elements, and of which inputs; nil means all.
var movedInputs = map[string][]int{
	"Concat": nil, "ScatterND": {0, 2}, "Identity": {0}, "Gather": {0}, "Slice": {0}, "Split": {0}, "Reshape": {0},
	"Flatten": {0}, "Squeeze": {0}, "Unsqueeze": {0}, "Transpose": {0}, "Expand": {0}, "Tile": {0}, "GatherElements": {0},
}

// moveFormulas runs the operator on numbers that stand for the formulas.
func (n *node) moveFormulas(data []int) (results []*value) {
	var table []ratio
	stand := &node{Node: n.Node, scope: n.scope, values: slices.Clone(n.values)}
	for i, v := range n.values {
		if v == nil || (data != nil && !slices.Contains(data, i)) {
			if v != nil && n.in(i).Value == nil {
				return nil
			}
			continue
		}
		formulas, known := formulasOf(v)
		if !known || n.text("reduction", "none") != "none" {
			return nil
		}
		shape, _ := v.Static()
		places := pulse.NewTensor(pulse.Int64, shape...)
		for j := range places.Ints {
			places.Ints[j] = int64(len(table) + j)
		}
		table, stand.values[i] = append(table, formulas...), &value{Wire: n.g.Const(places)}
	}
	for _, moved := range stand.onWires() {
		if moved.Value == nil || moved.Value.Len() > mostFormulas {
			return nil
		}
		formulas := make([]ratio, moved.Value.Len())
		for i, place := range moved.Value.Ints {
			formulas[i] = table[place]
		}
		results = append(results, n.results(n.in(0).Type, moved.Value.Shape, formulas)...)
	}
	return results
}

// computeFormulas applies an element-wise operator. The node on wires gives the type and shape.
func (n *node) computeFormulas(compute func(n *node, in []ratio) ratio) []*value {
	var inputs [][]ratio
	for _, v := range n.values {
		if v == nil && n.Type == "Clip" {
			inputs = append(inputs, []ratio{inexact})
			continue
		} else if v == nil {
			return nil
		}
		formulas, known := formulasOf(v)
		if inputs = append(inputs, formulas); !known {
			return nil
		}
	}
	plain := n.onWires()
	shape, _ := plain[0].Static()
	formulas := make([]ratio, (&pulse.Tensor{Shape: shape}).Len())
	for i := range formulas {
		arguments := make([]ratio, len(inputs))
		for j, in := range inputs {
			if len(in) != 1 && len(in) != len(formulas) {
				return plain
			}
			arguments[j] = in[i%len(in)]
		}
		switch formulas[i] = compute(n, arguments); plain[0].Type {
		case pulse.Bool:
			formulas[i] = ratio{sym.Holds(sym.Abs(formulas[i].top).Plus(-1)), 1}
		case pulse.Int64, pulse.Int32:
			formulas[i] = ratio{formulas[i].truncated(), 1}
		}
	}
	if results := n.results(plain[0].Type, shape, formulas); results != nil {
		return results
	}
	return plain
}
