package flow

import (
	"cmp"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

func checkCondition(w *pulse.Wire) error {
	if shape, static := w.Static(); !static || opkit.Elements(shape) != 1 || w.Type != pulse.Bool {
		return fault.New(fault.Malformed, "its condition is %v, and must be one bool", w.Fact)
	}
	return nil
}

// margins returns terms that are all at least 0 exactly when a condition holds.
func (known *terms) margins(condition *pulse.Wire) (list []term) {
	seen := map[*pulse.Wire]bool{}
	for waiting := []*pulse.Wire{condition}; len(waiting) > 0; waiting = waiting[1:] {
		switch w := waiting[0]; {
		case seen[w]:
		case w.Node != nil && (w.Node.Op.Name() == "And" || w.Node.Op.Name() == "Reshape"):
			seen[w], waiting = true, append(waiting, w.Node.Inputs...)
		default:
			seen[w], list = true, append(list, known.margin(w))
		}
	}
	return list
}

// margin returns a term that is at least 0 exactly when a comparison, or any other bool, is true.
func (known *terms) margin(w *pulse.Wire) term {
	unit := term{ofLength: one}
	mayBeNaN := func(in *pulse.Wire) bool {
		return slices.ContainsFunc(known.of(in), func(t term) bool { return !t.whole() })
	}
	if w.Node == nil || slices.ContainsFunc(w.Node.Inputs, mayBeNaN) {
		return known.of(w)[0].plus(-1, unit)
	}
	in := w.Node.Inputs
	excess := func(a, b *pulse.Wire) term { return known.of(a)[0].plus(-1, known.of(b)[0]) }
	switch w.Node.Op.Name() {
	case "Not":
		return term{}.plus(-1, known.margin(in[0])).plus(-1, unit)
	case "Less":
		return excess(in[1], in[0]).plus(-1, unit)
	case "LessOrEqual":
		return excess(in[1], in[0])
	case "Greater":
		return excess(in[0], in[1]).plus(-1, unit)
	case "GreaterOrEqual":
		return excess(in[0], in[1])
	}
	return known.of(w)[0].plus(-1, unit)
}

// judge reports whether a condition is sure to fail, and otherwise whether the signal's length has a say in it.
func judge(condition *pulse.Wire) (fails, followsLength bool) {
	for _, margin := range newTerms().margins(condition) {
		value, fixed := margin.constant()
		if fixed && value < 0 {
			return true, false
		}
		_, onlyLength := margin.inLength()
		followsLength = followsLength || onlyLength && !fixed
	}
	return false, followsLength
}

// stepsOf returns how many steps a loop takes, as a function of the signal's length.
func (known *terms) stepsOf(l Loop, goesOn *pulse.Wire) (pulse.Dim, error) {
	if err := cmp.Or(checkCondition(l.Starts), checkCondition(goesOn)); err != nil {
		return zero, err
	}
	undecided := fault.New(fault.Unbounded, "its condition is no comparison of a counter with the signal's length, so its number of steps cannot be known")
	steps := l.Most
	var steady []pulse.Dim
	for _, margin := range known.margins(goesOn) {
		slope, even := slopeOf(margin.ofStep)
		switch {
		case len(margin.unknowns) > 0 || !even || !margin.ofLength.Known():
			return zero, undecided
		case slope < 0 && margin.ofLength.At(0) >= noLimit:
		case slope >= 0: // If it holds after the first step, it always does.
			steady = append(steady, margin.ofLength)
		default:
			// The first step, and one more for each after which it holds.
			allowed := sym.Quotient(margin.ofLength, -slope).Plus(2).Max(one)
			if steps.Known() {
				allowed = allowed.Min(steps)
			}
			steps = allowed
		}
	}
	for _, margin := range steady {
		steps = sym.Choose(margin, steps, steps.Min(one))
	}
	for _, margin := range known.margins(l.Starts) {
		d, onlyLength := margin.inLength()
		steps = sym.Choose(d, steps, zero)
		if !onlyLength {
			return zero, undecided
		}
	}
	steps = steps.Max(zero)
	if !steps.Known() {
		return zero, undecided
	} else if !sym.Grows(steps) {
		return zero, fault.New(fault.Unbounded, "its number of steps, %v, neither is fixed nor keeps pace with the signal", steps)
	}
	return steps, nil
}
