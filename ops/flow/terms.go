package flow

import (
	"maps"
	"math"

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

// whole reports whether the term is sure to be a whole number, and so no NaN either.
func (t term) whole() bool {
	for e := range t.unknowns {
		if opkit.IsFloat(e.wire.Type) {
			return false
		}
	}
	return true
}

// unknownAt returns the term of an element of which nothing more is known.
func unknownAt(w *pulse.Wire, at int) term { return term{unknowns: map[element]int64{{w, at}: 1}} }

// slopeOf returns how much a function rises with each step, if that is always the same.
func slopeOf(d pulse.Dim) (int64, bool) {
	slope := d.At(1) - d.At(0)
	return slope, d.Equal(sym.T().Mul(sym.Const(slope)).Add(sym.Const(d.At(0))))
}

const (
	// maxTerms bounds the wires whose elements are followed.
	maxTerms = 1 << 14
	// maxDepth bounds how far back they are followed, since an offset's sum may span every step of an unrolled loop.
	maxDepth = 40
)

// terms remembers the elements of wires. Floats are followed only while they hold whole numbers.
type terms struct {
	lists map[*pulse.Wire][]term
	depth int
}

func newTerms() *terms { return &terms{lists: map[*pulse.Wire][]term{}} }

// of returns a term for each element of a wire, or nil unless it is small and of a fixed shape.
func (known *terms) of(w *pulse.Wire) []term {
	shape, static := w.Static()
	if !static || opkit.Elements(shape) > maxTerms {
		return nil
	}
	if _, seen := known.lists[w]; !seen {
		known.depth++
		list := known.derive(w)
		known.depth--
		for i := len(list); i < opkit.Elements(shape); i++ {
			list = append(list, unknownAt(w, i))
		}
		known.lists[w] = list
	}
	return known.lists[w]
}

// derive returns nil for a wire whose elements are unknowns of their own.
func (known *terms) derive(w *pulse.Wire) (list []term) {
	if w.Value != nil {
		return constantTerms(w.Value)
	} else if w.Node == nil || known.depth > maxDepth {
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
	case tensor.WhereOp:
		return known.chosen(w)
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

func (known *terms) cast(from *pulse.Wire, to pulse.DType) (list []term) {
	for _, t := range known.of(from) {
		length, onlyLength := t.inLength()
		switch {
		case to == pulse.Bool && onlyLength:
			t = term{ofLength: sym.Holds(sym.Abs(length).Plus(-1))}
		case to == pulse.Bool || to.Narrow() || !t.whole():
			return nil
		}
		list = append(list, t)
	}
	return list
}

// moved runs an op that only rearranges its data on numbers that stand for the terms.
func (known *terms) moved(out *pulse.Wire, op pulse.Op, data, others []*pulse.Wire) (list []term) {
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

// Sizes returns the elements of a small wire of integers as functions of the signal's length. Those that
// depend on anything else are not Known.
func Sizes(w *pulse.Wire) (sizes []pulse.Dim) {
	for _, t := range newTerms().of(w) {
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
	known := newTerms()
	if i >= min(len(known.of(start)), len(known.of(end))) {
		return 0, false
	}
	span, fixed := known.of(end)[i].plus(-1, known.of(start)[i]).constant()
	return int(span), fixed && max(span, -span) <= limit.Elements
}
