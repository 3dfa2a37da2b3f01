package onnx

import (
	"math"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/importer"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// maxFormulas bounds a tensor of shape arithmetic.
const maxFormulas = 256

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
	}
	if !slices.ContainsFunc(n.values, func(v *value) bool { return v != nil && v.formulas != nil }) {
		return nil
	}
	if data, moves := movedInputs[n.Type]; moves {
		results := n.moveFormulas(data)
		n.mayDilate = n.mayDilate || results != nil && n.Type == "Pad"
		return results
	}
	if compute := n.exactRule(); compute != nil {
		return n.computeFormulas(compute)
	}
	if n.Type == "TopK" {
		return n.sortEqualLengths()
	}
	if n.Type == "ReduceProd" && n.rank(0) == 1 && n.values[0].formulas != nil && !isReal(n.in(0).Type) {
		product := sym.Whole(one)
		for _, r := range n.values[0].formulas {
			product = product.Times(r.Ratio)
		}
		return n.results(n.in(0).Type, []int{1}[:min(max(n.int("keepdims", 1), 0), 1)], []formula{{Ratio: product}})
	}
	return nil
}

func wholes(sizes ...pulse.Dim) []formula {
	list := make([]formula, len(sizes))
	for i, d := range sizes {
		list[i].Ratio = sym.Whole(d)
	}
	return list
}

// results returns formulas as a node's one output, or nil if one of them has no exact form.
func (n *node) results(t pulse.DType, shape []int, formulas []formula) []*value {
	numerators, fixed := make([]pulse.Dim, len(formulas)), true
	denominators := pulse.NewTensor(pulse.Int64, shape...)
	for i, r := range formulas {
		if !r.Top.Known() {
			if n.Type == "Size" {
				n.fail(fault.NotConstant, "the size of %v has no exact form in the signal's length", n.in(0).Fact)
			}
			return nil
		}
		_, _, rise := sym.Tail(r.Top)
		fixed = fixed && rise == 0 && r.Top.Equal(sym.Const(r.Top.At(0)))
		numerators[i], denominators.Ints[i] = r.Top, r.Bottom
	}
	if fixed {
		return []*value{{Wire: n.g.Const(constantOf(t, shape, formulas))}}
	}
	// The wire is for whatever uses the numbers as data, and drops out otherwise.
	w := n.cast(n.reshape(n.add(tensor.Lengths(numerators...)), pulse.Sizes(shape...)...), t)
	if isReal(t) {
		w = n.apply("Div", w, n.cast(n.g.Const(denominators), t))
	}
	return []*value{{Wire: w, formulas: formulas}}
}

// constantOf returns the values of formulas that do not depend on T.
func constantOf(t pulse.DType, shape []int, formulas []formula) *pulse.Tensor {
	x := pulse.NewTensor(t, shape...)
	for i, f := range formulas {
		value := float64(f.Top.At(0)) / float64(f.Bottom)
		if f.rounded != nil && f.rounded.fixed {
			value = realsOf(f.rounded.at(0))[0]
		}
		switch t {
		case pulse.Float32:
			x.Floats[i] = float32(value)
		case pulse.Float64:
			x.Ints[i] = int64(math.Float64bits(value))
		default:
			x.Ints[i] = f.Top.At(0)
		}
	}
	return x
}

// formulasOf returns the elements of a value, if they are formulas or few exact constants.
func formulasOf(v *value) ([]formula, bool) {
	if v.formulas != nil || v.Wire == nil || v.Value == nil || v.Value.Len() > maxFormulas {
		return v.formulas, v.formulas != nil
	}
	var list []formula
	for i, number := range realsOf(v.Value) {
		if !isReal(v.Type) {
			list = append(list, formula{Ratio: sym.Whole(sym.Const(v.Value.Ints[i]))})
			continue
		}
		scalar := pulse.Floats([]float32{float32(number)})
		if v.Type == pulse.Float64 {
			scalar = &pulse.Tensor{Type: v.Type, Ints: v.Value.Ints[i : i+1]}
		}
		r := sym.RatioOf(float32(number))
		list = append(list, formula{r, fixedRounding(scalar)})
		if !r.Known() {
			return nil, false
		}
	}
	return list, true
}

// movedInputs lists the operators that only rearrange elements, and of which inputs; nil means all.
var movedInputs = map[string][]int{
	"Concat": nil, "ScatterND": {0, 2}, "Pad": {0, 2}, "Identity": {0}, "Gather": {0}, "Slice": {0}, "Split": {0}, "Reshape": {0},
	"Flatten": {0}, "Squeeze": {0}, "Unsqueeze": {0}, "Transpose": {0}, "Expand": {0}, "Tile": {0}, "GatherElements": {0},
}

// moveFormulas runs the operator on numbers that stand for the formulas.
func (n *node) moveFormulas(data []int) (results []*value) {
	table := wholes(zero) // A pad fills with place 0.
	stand := &node{Node: n.Node, scope: n.scope, values: slices.Clone(n.values)}
	for i, v := range n.values {
		if v == nil || (data != nil && !slices.Contains(data, i)) {
			if v != nil && n.in(i).Value == nil {
				return nil
			}
			continue
		}
		formulas, known := formulasOf(v)
		if !known || n.text("reduction", "none") != "none" || n.float("value", 0) != 0 {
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
		if moved.Value == nil || moved.Value.Len() > maxFormulas {
			return nil
		}
		formulas := make([]formula, moved.Value.Len())
		for i, place := range moved.Value.Ints {
			formulas[i] = table[place]
		}
		results = append(results, n.results(n.in(0).Type, moved.Value.Shape, formulas)...)
	}
	return results
}

var inexact = sym.Whole(sym.Unknown())

// exactRule returns that of an element-wise node, or nil.
func (n *node) exactRule() importer.Rule {
	switch {
	case n.Type == "Sum":
		return importer.Arithmetic["Add"]
	case n.Type == "CastLike":
		return importer.Arithmetic["Cast"]
	case n.Type == "Mod" && n.flag("fmod"):
		return importer.Arithmetic["Fmod"]
	case n.Type == "Clip":
		return n.clipExactly
	}
	return importer.Arithmetic[n.Type]
}

func (n *node) clipExactly(in []sym.Ratio) sym.Ratio {
	if len(n.Attributes) > 0 {
		return inexact
	}
	for i, limit := range []func(a, b sym.Ratio) sym.Ratio{sym.Ratio.Max, sym.Ratio.Min} {
		if n.has(1 + i) {
			in[0] = limit(in[0], in[1+i])
		}
	}
	return in[0]
}

// computeFormulas applies an element-wise operator. The node on wires gives the type and shape.
func (n *node) computeFormulas(compute importer.Rule) []*value {
	var inputs [][]formula
	for _, v := range n.values {
		if v == nil && n.Type == "Clip" {
			inputs = append(inputs, []formula{{Ratio: inexact}})
			continue
		} else if v == nil {
			return nil
		}
		formulas, known := formulasOf(v)
		inputs = append(inputs, formulas)
		if !known {
			return nil
		}
	}
	plain := n.onWires()
	shape, _ := plain[0].Static()
	formulas := make([]formula, (&pulse.Tensor{Shape: shape}).Len())
	for i := range formulas {
		arguments, ratios := make([]formula, len(inputs)), make([]sym.Ratio, len(inputs))
		for j, in := range inputs {
			if len(in) != 1 && len(in) != len(formulas) {
				return plain
			}
			arguments[j], ratios[j] = in[i%len(in)], in[i%len(in)].Ratio
		}
		exact, t := compute(ratios), plain[0].Type
		switch t {
		case pulse.Bool:
			exact = sym.Whole(exact.NonZero())
		case pulse.Int64, pulse.Int32:
			exact = sym.Whole(exact.Truncated())
		}
		formulas[i].Ratio = exact
		if isReal(t) || slices.ContainsFunc(arguments, func(f formula) bool { return f.rounded != nil }) {
			formulas[i] = n.withRounding(exact, arguments, t)
		}
	}
	if results := n.results(plain[0].Type, shape, formulas); results != nil {
		return results
	}
	return plain
}
