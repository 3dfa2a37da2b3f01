package flow

import (
	"maps"
	"math"
	"slices"

	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// A term is an integer as a sum: a function of the signal's length, a function of a loop's step, and
// multiples of numbers that are known only as the model runs.
type term struct {
	// ofLength holds the constant too, so ofStep is 0 at the first step. In ofStep, T stands for the step.
	ofLength, ofStep pulse.Dim
	unknowns         map[element]int64
}

// An element is one number of a wire.
type element struct {
	wire *pulse.Wire
	at   int
}

// plus returns t + factor×u.
func (t term) plus(factor int64, u term) term {
	sum := term{t.ofLength.Add(u.ofLength.Mul(sym.Const(factor))), t.ofStep.Add(u.ofStep.Mul(sym.Const(factor))), map[element]int64{}}
	maps.Copy(sum.unknowns, t.unknowns)
	for e, count := range u.unknowns {
		sum.unknowns[e] += factor * count
		if sum.unknowns[e] == 0 {
			delete(sum.unknowns, e)
		}
	}
	return sum
}

// inLength returns the term as a function of the length, if it depends on nothing else.
func (t term) inLength() (pulse.Dim, bool) {
	return t.ofLength, len(t.unknowns) == 0 && t.ofStep.Equal(zero) && t.ofLength.Known()
}

// inStep returns the term as a function of the step, if it depends on nothing else.
func (t term) inStep() (pulse.Dim, bool) {
	_, fixed := t.ofLength.Int()
	return t.ofStep.Add(t.ofLength), len(t.unknowns) == 0 && fixed && t.ofStep.Known()
}

func (t term) constant() (int64, bool) {
	d, known := t.inLength()
	return d.At(0), known && d.Equal(sym.Const(d.At(0)))
}

// slopeOf returns how much a function rises with each step, if that is always the same.
func slopeOf(d pulse.Dim) (int64, bool) {
	slope := d.At(1) - d.At(0)
	return slope, d.Equal(sym.T().Mul(sym.Const(slope)).Add(sym.Const(d.At(0))))
}

// maxTerms bounds the wires whose elements are followed.
const maxTerms = 1 << 14

// terms remembers the elements of wires. Floats are followed only while they hold whole numbers.
type terms map[*pulse.Wire][]term

// of returns a term for each element of a wire, or nil unless it is small and of a fixed shape.
func (known terms) of(w *pulse.Wire) []term {
	shape, static := w.Static()
	if !static || opkit.Elements(shape) > maxTerms {
		return nil
	}
	if _, seen := known[w]; !seen {
		list := known.derive(w)
		for i := len(list); i < opkit.Elements(shape); i++ {
			list = append(list, term{unknowns: map[element]int64{{w, i}: 1}})
		}
		known[w] = list
	}
	return known[w]
}

// derive returns nil for a wire whose elements are unknowns of their own.
func (known terms) derive(w *pulse.Wire) (list []term) {
	if w.Value != nil {
		return constantTerms(w.Value)
	} else if w.Node == nil {
		return nil
	}
	switch op := w.Node.Op.(type) {
	case tensor.LengthsOp:
		for _, size := range op.Sizes {
			list = append(list, term{ofLength: size})
		}
		return list
	case tensor.CastOp:
		return known.cast(w.Node.Inputs[0], op.To)
	case *tensor.ElementwiseOp:
		return known.arithmetic(w)
	case tensor.ConcatOp:
		return known.moved(w, op, w.Node.Inputs, nil)
	case tensor.ReshapeOp, tensor.TransposeOp, tensor.ExpandOp, tensor.SliceOp, tensor.GatherOp:
		if !readsLength(op) {
			return known.moved(w, op, w.Node.Inputs[:1], w.Node.Inputs[1:])
		}
	}
	return nil
}

// readsLength reports whether an op's result depends on the length even where no shape does.
func readsLength(op pulse.Op) bool {
	timed, ok := op.(interface{ ReadsClock() bool })
	return ok && timed.ReadsClock()
}

// largestTerm stands for any greater constant, such as a bound that means the end of an axis.
const largestTerm = 1 << 53

func constantTerms(x *pulse.Tensor) []term {
	list := make([]term, x.Len())
	for i := range list {
		var value float64
		if opkit.IsFloat(x.Type) {
			value = opkit.FloatAt(x, i)
		} else {
			value = float64(x.Int(i))
		}
		list[i].ofLength = sym.Unknown()
		if value == math.Trunc(value) {
			list[i].ofLength = sym.Const(int64(min(max(value, -largestTerm), largestTerm)))
		}
	}
	return list
}

func (known terms) cast(from *pulse.Wire, to pulse.DType) (list []term) {
	for _, t := range known.of(from) {
		length, onlyLength := t.inLength()
		switch {
		case to == pulse.Bool && onlyLength:
			t = term{ofLength: sym.Holds(sym.Abs(length).Plus(-1))}
		case to == pulse.Bool || to.Narrow() || len(t.unknowns) > 0 && (opkit.IsFloat(to) || opkit.IsFloat(from.Type)):
			return nil
		}
		list = append(list, t)
	}
	return list
}

// moved runs an op that only rearranges its data on numbers that stand for the terms.
func (known terms) moved(out *pulse.Wire, op pulse.Op, data, others []*pulse.Wire) (list []term) {
	var table []term
	call := &pulse.Call{Out: []*pulse.Tensor{pulse.NewTensor(pulse.Int64, opkit.StaticShape(out)...)}}
	for _, in := range data {
		if known.of(in) == nil {
			return nil
		}
		places := pulse.NewTensor(pulse.Int64, opkit.StaticShape(in)...)
		for i := range places.Ints {
			places.Ints[i] = int64(len(table) + i)
		}
		table, call.In = append(table, known.of(in)...), append(call.In, places)
	}
	for _, in := range others {
		call.In = append(call.In, in.Value)
		if in.Value == nil {
			return nil
		}
	}
	if err := op.Eval(call); err != nil {
		return nil
	}
	for _, place := range call.Out[0].Ints {
		list = append(list, table[place])
	}
	return list
}

func (known terms) arithmetic(w *pulse.Wire) (list []term) {
	name, in := w.Node.Op.Name(), w.Node.Inputs
	if !slices.Contains([]string{"Add", "Sub", "Neg", "Mul", "Div", "Mod", "Min", "Max"}, name) {
		return nil
	}
	a, b := known.moved(w, tensor.Expand(), in[:1], nil), known.moved(w, tensor.Expand(), in[len(in)-1:], nil)
	for i := range min(len(a), len(b)) {
		t, exact := combine(name, a[i], b[i], opkit.IsFloat(w.Type))
		if !exact {
			return nil
		}
		list = append(list, t)
	}
	return list
}

func combine(name string, a, b term, floats bool) (_ term, exact bool) {
	if _, fixed := a.constant(); fixed && name == "Mul" {
		a, b = b, a
	}
	factor, fixed := b.constant()
	switch {
	case floats && len(a.unknowns)+len(b.unknowns) > 0: // They may round, or be no number.
		return term{}, false
	case name == "Add":
		return a.plus(1, b), true
	case name == "Sub":
		return a.plus(-1, b), true
	case name == "Neg":
		return term{}.plus(-1, a), true
	case fixed && (name == "Mul" || name == "Div" && factor == 1):
		return term{}.plus(factor, a), true
	case floats && name == "Div":
		return term{}, false
	}
	x, xKnown := a.inStep()
	y, yKnown := b.inStep()
	if d := combineFunctions(name, x, y); xKnown && yKnown && d.Known() {
		first := sym.Const(d.At(0))
		return term{ofLength: first, ofStep: d.Sub(first)}, true
	}
	x, xKnown = a.inLength()
	y, yKnown = b.inLength()
	return term{ofLength: combineFunctions(name, x, y)}, xKnown && yKnown
}

func combineFunctions(name string, x, y pulse.Dim) pulse.Dim {
	switch divisor, fixed := y.Int(); {
	case name == "Min":
		return x.Min(y)
	case name == "Max":
		return x.Max(y)
	case !fixed || divisor < 1:
	case name == "Mod":
		return x.Mod(divisor)
	case name == "Div": // Integers divide toward zero.
		return sym.Choose(x, x.Div(divisor), x.CeilDiv(divisor))
	}
	return sym.Unknown()
}

// Sizes returns the elements of a small wire of integers as functions of the signal's length. Those that
// depend on anything else are not Known.
func Sizes(w *pulse.Wire) (sizes []pulse.Dim) {
	for _, t := range (terms{}).of(w) {
		size, onlyLength := t.inLength()
		if !onlyLength {
			size = sym.Unknown()
		}
		sizes = append(sizes, size)
	}
	return sizes
}

// Span returns end − start for element i of two wires of integers, if it is the same whenever the model runs.
func Span(start, end *pulse.Wire, i int) (int, bool) {
	known := terms{}
	if i >= min(len(known.of(start)), len(known.of(end))) {
		return 0, false
	}
	span, fixed := known.of(end)[i].plus(-1, known.of(start)[i]).constant()
	return int(span), fixed && max(span, -span) <= limit.Elements
}
