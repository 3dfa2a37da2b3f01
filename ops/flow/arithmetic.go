package flow

import (
	"slices"

	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// noLimit is about the least that converters write for a bound when they mean none.
const noLimit = 999_999_000

// operands returns the terms of a node's inputs, each broadcast to its output, or nil if one has none.
func (known *terms) operands(w *pulse.Wire) (all [][]term) {
	for _, in := range w.Node.Inputs {
		list := known.moved(w, tensor.Expand(), opkit.Wires(in), nil)
		if list == nil {
			return nil
		}
		all = append(all, list)
	}
	return all
}

// chosen follows a Where, as far as its condition is constant.
func (known *terms) chosen(w *pulse.Wire) (list []term) {
	in := known.operands(w)
	for i := 0; in != nil && i < len(in[0]); i++ {
		switch holds, fixed := in[0][i].constant(); {
		case !fixed:
			list = append(list, unknownAt(w, i))
		case holds != 0:
			list = append(list, in[1][i])
		default:
			list = append(list, in[2][i])
		}
	}
	return list
}

func (known *terms) arithmetic(w *pulse.Wire) (list []term) {
	name := w.Node.Op.Name()
	if !slices.Contains([]string{"Add", "Sub", "Neg", "Mul", "Div", "Mod", "Min", "Max", "And"}, name) {
		return nil
	}
	in := known.operands(w)
	for i := 0; in != nil && i < len(in[0]); i++ {
		t, exact := combine(name, in[0][i], in[len(in)-1][i], opkit.IsFloat(w.Type))
		if !exact {
			t = unknownAt(w, i)
		}
		list = append(list, t)
	}
	return list
}

func combine(name string, a, b term, floats bool) (_ term, exact bool) {
	if _, fixed := a.constant(); fixed && slices.Contains([]string{"Mul", "Min", "Max", "And"}, name) {
		a, b = b, a
	}
	number, fixed := b.constant()
	_, bothFixed := a.constant()
	switch {
	case !a.whole() || !b.whole():
		return term{}, false
	case name == "Add":
		return a.plus(1, b), true
	case name == "Sub":
		return a.plus(-1, b), true
	case name == "Neg":
		return term{}.plus(-1, a), true
	case fixed && (name == "Mul" || name == "And" || name == "Div" && number == 1):
		return term{}.plus(number, a), true
	case fixed && !bothFixed && (name == "Max" && number <= -noLimit || name == "Min" && number >= noLimit):
		return a, true
	case fixed && !bothFixed && name == "Max" && number >= noLimit:
		return b, true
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
