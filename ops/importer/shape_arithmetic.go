package importer

import (
	"math"
	"slices"

	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

const (
	// maxFormulas bounds a tensor of shape arithmetic.
	maxFormulas = 256
	// maxRounded bounds the operations on floats that go into one size.
	maxRounded = 1000
	// countable is the whole number up to which float32 has them all. Past it the fractions stand
	// alone, so that a long stream can end anywhere.
	countable = 1 << 24
)

// ShapeArithmetic adds ops to a graph, and follows exactly the small tensors that are computed from
// sizes alone, so that they can serve as shapes and bounds again.
type ShapeArithmetic map[*pulse.Wire]*formulas

// formulas are the elements of one such tensor.
type formulas struct {
	exact []sym.Ratio
	// at computes the tensor as the model does, whose floats round. It gives nil past what they can count.
	at func(length int64) *pulse.Tensor
	// cost counts the operations on floats that this takes.
	cost int
}

// Whole returns a tensor of integers or bools that holds these sizes.
func (s ShapeArithmetic) Whole(g *pulse.Graph, t pulse.DType, shape []int, sizes []pulse.Dim) *pulse.Wire {
	at := func(length int64) *pulse.Tensor {
		x := pulse.NewTensor(t, shape...)
		for i, d := range sizes {
			x.Ints[i] = d.At(length)
			if !isFixed(d) && max(x.Ints[i], -x.Ints[i]) > countable {
				return nil
			}
		}
		return x
	}
	if !slices.ContainsFunc(sizes, func(d pulse.Dim) bool { return !isFixed(d) }) {
		return g.Const(at(0))
	}
	w := g.Add(tensor.Lengths(sizes...)).Then(tensor.ReshapeTo(shape...)).Then(tensor.Cast(t))
	s[w] = &formulas{at: at}
	for _, d := range sizes {
		s[w].exact = append(s[w].exact, sym.Whole(d))
	}
	return w
}

func isFixed(d pulse.Dim) bool { return d.Equal(sym.Const(d.At(0))) }

// Sizes returns the elements of a tensor of integers, if they depend on nothing but the signal's length.
func (s ShapeArithmetic) Sizes(w *pulse.Wire) (sizes []pulse.Dim, known bool) {
	switch {
	case opkit.IsFloat(w.Type):
		return nil, false
	case w.Value != nil:
		for i := range w.Value.Len() {
			sizes = append(sizes, sym.Const(min(max(w.Value.Int(i), -tensor.End), tensor.End)))
		}
	case s[w] != nil:
		for _, r := range s[w].exact {
			sizes = append(sizes, r.Truncated())
		}
	}
	return sizes, w.Value != nil || s[w] != nil
}

// of returns the formulas of a wire, or nil.
func (s ShapeArithmetic) of(w *pulse.Wire) *formulas {
	x := w.Value
	if x == nil || x.Len() > maxFormulas || x.Type == pulse.Float64 {
		return s[w]
	}
	f := &formulas{at: func(int64) *pulse.Tensor { return x }}
	for i := range x.Len() {
		if x.Type == pulse.Float32 {
			f.exact = append(f.exact, sym.RatioOf(x.Floats[i]))
		} else {
			f.exact = append(f.exact, sym.Whole(sym.Const(x.Int(i))))
		}
	}
	return f
}

// Add is Graph.Add.
func (s ShapeArithmetic) Add(g *pulse.Graph, op pulse.Op, inputs ...*pulse.Wire) *pulse.Wire {
	plain := g.Add(op, inputs...)
	shape, static := plain.Static()
	follows := slices.ContainsFunc(inputs, func(w *pulse.Wire) bool { return s[w] != nil })
	if !follows || !static || opkit.Elements(shape) > maxFormulas || plain.Type.Narrow() || plain.Type == pulse.Float64 {
		return plain
	}
	result, parts := &formulas{cost: 1}, make([]*formulas, len(inputs))
	for i, w := range inputs {
		parts[i] = s.of(w)
		if parts[i] == nil {
			return plain
		}
		result.cost += parts[i].cost
	}
	result.exact, result.at = exactly(op, inputs, parts, shape), computation(op, parts)
	if result.exact == nil || result.cost > maxRounded || slices.ContainsFunc(result.exact, func(r sym.Ratio) bool { return !r.Known() }) {
		return plain
	}
	if plain.Type == pulse.Float32 {
		s[plain] = result
		return plain
	}
	sizes := make([]pulse.Dim, len(result.exact))
	for i, r := range result.exact {
		sizes[i] = r.Truncated()
		if plain.Type == pulse.Bool {
			sizes[i] = r.NonZero()
		}
		if !sizes[i].Known() {
			return plain
		}
	}
	if slices.ContainsFunc(inputs, func(w *pulse.Wire) bool { return w.Type == pulse.Float32 }) {
		g.Add(agreement(result.at, sizes))
	}
	return s.Whole(g, plain.Type, shape, sizes)
}

// computation returns how the model computes an op at one length.
func computation(op pulse.Op, parts []*formulas) func(length int64) *pulse.Tensor {
	return func(length int64) *pulse.Tensor {
		g, inputs := pulse.NewGraph(), make([]*pulse.Wire, len(parts))
		for i, part := range parts {
			x := part.at(length)
			if x == nil {
				return nil
			}
			inputs[i] = g.Const(x)
		}
		return g.Add(op, inputs...).Value
	}
}

// agreement refuses the lengths at which sizes that are computed in floats are not the exact ones.
func agreement(computed func(length int64) *pulse.Tensor, exact []pulse.Dim) pulse.Op {
	return tensor.RequireThat(func(length int64) bool {
		x := computed(length)
		return x == nil || slices.EqualFunc(x.Ints, exact, func(value int64, d pulse.Dim) bool {
			return value == d.At(length) || math.Abs(float64(value)) >= countable
		})
	}, "a length at which its floats round to the exact size; computing that size in integers suits every length")
}

// exactly applies an op to formulas, or returns nil.
func exactly(op pulse.Op, inputs []*pulse.Wire, parts []*formulas, shape []int) []sym.Ratio {
	switch name := op.Name(); name {
	case "Concat":
		return moved(op, inputs, parts)
	case "Reshape", "Transpose", "Expand", "Slice", "Gather", "Squeeze", "Unsqueeze", "MoveAxis":
		return moved(op, inputs, parts[:1])
	case "ReduceProd", "ReduceSum":
		if opkit.Elements(shape) != 1 || len(parts[0].exact) == 0 {
			return nil
		}
		return []sym.Ratio{Arithmetic[map[string]string{"ReduceProd": "Mul", "ReduceSum": "Add"}[name]](parts[0].exact)}
	}
	rule := Arithmetic[op.Name()]
	if rule == nil {
		return nil
	}
	spread := make([][]sym.Ratio, len(inputs))
	for i := range inputs {
		spread[i] = moved(tensor.Expand(pulse.Sizes(shape...)...), inputs[i:][:1], parts[i:][:1])
		if spread[i] == nil {
			return nil
		}
	}
	results := make([]sym.Ratio, opkit.Elements(shape))
	for i := range results {
		arguments := make([]sym.Ratio, len(spread))
		for j := range spread {
			arguments[j] = spread[j][i]
		}
		results[i] = rule(arguments)
	}
	return results
}

// moved runs an op that only rearranges its first inputs, on numbers that stand for their formulas.
func moved(op pulse.Op, inputs []*pulse.Wire, data []*formulas) (results []sym.Ratio) {
	var table []sym.Ratio
	g, standIns := pulse.NewGraph(), make([]*pulse.Wire, len(inputs))
	for i, w := range inputs {
		x := w.Value
		if i < len(data) {
			x = pulse.NewTensor(pulse.Int64, opkit.StaticShape(w)...)
			for j := range x.Ints {
				x.Ints[j] = int64(len(table) + j)
			}
			table = append(table, data[i].exact...)
		}
		standIns[i] = g.Const(x)
	}
	places := g.Add(op, standIns...).Value
	for i := 0; places != nil && i < places.Len(); i++ {
		results = append(results, table[places.Ints[i]])
	}
	return results
}

// A Rule computes one element of an element-wise function exactly.
type Rule = func(in []sym.Ratio) sym.Ratio

func unary(f func(a sym.Ratio) pulse.Dim) Rule {
	return func(in []sym.Ratio) sym.Ratio { return sym.Whole(f(in[0])) }
}

func folding(f func(a, b sym.Ratio) sym.Ratio) Rule {
	return func(in []sym.Ratio) sym.Ratio {
		result := in[0]
		for _, next := range in[1:] {
			result = f(result, next)
		}
		return result
	}
}

// comparing returns the rule that holds where margin(a − b) ≥ 0.
func comparing(margin func(difference pulse.Dim) pulse.Dim) Rule {
	return folding(func(a, b sym.Ratio) sym.Ratio { return sym.Whole(sym.Holds(margin(a.Minus(b).Top))) })
}

// Arithmetic holds the rules of the functions that have one, by the names of tensor.Elementwise. A result
// that is to be an integer or a bool is still to be made one.
var Arithmetic = map[string]Rule{
	"Add": folding(sym.Ratio.Plus), "Sub": folding(sym.Ratio.Minus), "Mul": folding(sym.Ratio.Times), "Div": folding(sym.Ratio.Over),
	"Min": folding(sym.Ratio.Min), "Max": folding(sym.Ratio.Max), "Mod": folding(sym.Ratio.Mod), "Fmod": folding(sym.Ratio.Fmod),
	"And": folding(sym.Ratio.Min), "Or": folding(sym.Ratio.Max), "Xor": folding(sym.Ratio.Minus),
	"Floor": unary(sym.Ratio.Floor), "Ceil": unary(sym.Ratio.Ceil),
	"Not":            unary(func(a sym.Ratio) pulse.Dim { return one.Sub(a.Top) }),
	"Equal":          comparing(func(d pulse.Dim) pulse.Dim { return sym.Abs(d).Times(-1) }),
	"Less":           comparing(func(d pulse.Dim) pulse.Dim { return d.Times(-1).Plus(-1) }),
	"LessOrEqual":    comparing(func(d pulse.Dim) pulse.Dim { return d.Times(-1) }),
	"Greater":        comparing(func(d pulse.Dim) pulse.Dim { return d.Plus(-1) }),
	"GreaterOrEqual": comparing(func(d pulse.Dim) pulse.Dim { return d }),
	"Cast":           func(in []sym.Ratio) sym.Ratio { return in[0] },
	"Neg":            func(in []sym.Ratio) sym.Ratio { return in[0].Negated() },
	"Abs":            func(in []sym.Ratio) sym.Ratio { return in[0].Max(in[0].Negated()) },
	"Relu":           func(in []sym.Ratio) sym.Ratio { return in[0].Max(sym.Whole(pulse.Dim{})) },
	"Where":          func(in []sym.Ratio) sym.Ratio { return sym.ChooseRatio(in[0].Top.Plus(-1), in[1], in[2]) },
}
