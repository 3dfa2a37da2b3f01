package ops

import (
	"math"

	"github.com/pulsed/pulsed/internal/sym"
	"github.com/pulsed/pulsed/pulse"
)

// farthest is the greatest float that could be a distance in time, and not a mask's score.
const farthest = 9000

// scaleOf returns the greatest distance that positional wires spell, in steps of an axis of the given
// size. A pattern may change that far out, so probes must go further.
func scaleOf(size pulse.Dim, from ...*pulse.Wire) int64 {
	largest, known := 0.0, map[*pulse.Wire]measure{}
	eachBehind(from, func(w *pulse.Wire) {
		if largest = max(largest, distanceIn(w)); w.Node != nil && jumps(w) {
			largest = max(largest, measureOf(w, size, known).distance)
		}
	})
	return int64(min(largest, End))
}

// distanceIn returns the largest value of a small constant that could be a distance.
func distanceIn(w *pulse.Wire) (largest float64) {
	if w.Value == nil || w.Value.Len() > 16 {
		return 0
	}
	for _, value := range w.Value.Ints {
		if value > -End && value < End {
			largest = max(largest, math.Abs(float64(value)))
		}
	}
	for _, value := range w.Value.Floats {
		if value > -farthest && value < farthest {
			largest = max(largest, math.Abs(float64(value)))
		}
	}
	return largest
}

// jumps reports whether a wire can stay level for long and then change, which a short probe misses.
func jumps(w *pulse.Wire) bool {
	switch w.Node.Op.Name() {
	case "Floor", "Ceil", "Round", "Mod", "Fmod":
		return true
	}
	return w.Type != pulse.Float32
}

// A measure relates a wire's values to steps. They may count chunks or seconds, so that small constants
// make a long distance, as in position/16/32.
type measure struct {
	unit     float64 // the steps in a value of 1
	distance float64 // the most steps that a unit or a constant has stood for so far
	// curved says that a position went through a function such as a root, after which no constant
	// tells how late the next jump may come.
	curved bool
}

func measureOf(w *pulse.Wire, size pulse.Dim, known map[*pulse.Wire]measure) measure {
	m, seen := known[w]
	if seen || w.Node == nil {
		return m
	}
	for _, in := range w.Node.Inputs {
		each := measureOf(in, size, known)
		m = measure{max(m.unit, each.unit), max(m.distance, each.distance), m.curved || each.curved}
	}
	switch op := w.Node.Op.(type) {
	case positions:
		rise, per := sym.Rate(size)
		ownRise, ownPer := sym.Rate(op.length)
		m.unit = max(1, float64(rise*ownPer)/float64(max(per*ownRise, 1)))
	case *elementwise:
		m = m.after(op.name, w.Node.Inputs)
		// A function of the distance between two positions is the same for every step.
		m.curved = m.curved || m.unit > 0 && curves(op.name, w.Node.Inputs) && !square(w)
	}
	if m.curved && jumps(w) {
		m.distance = End
	}
	if w.Type == pulse.Bool {
		m.unit = 1
	} else if jumps(w) {
		m.distance = max(m.distance, m.unit)
	}
	known[w] = m
	return m
}

// after returns the measure of an element-wise function's result.
func (m measure) after(function string, inputs []*pulse.Wire) measure {
	for i, in := range inputs {
		switch factor := magnitudeOf(in); {
		case function != "Mul" && function != "Div":
			m.distance = max(m.distance, m.unit*distanceIn(in))
		case factor > 0 && function == "Mul":
			m.unit /= factor
		case factor > 0 && i == 1:
			m.unit *= factor
		}
	}
	return m
}

func curves(function string, inputs []*pulse.Wire) bool {
	switch function {
	case "Add", "Sub", "Mul", "Neg", "Abs", "Sign", "Relu", "Min", "Max", "Floor", "Ceil", "Round", "Mod", "Fmod",
		"Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal", "Not", "And", "Or", "Xor":
		return false
	case "Div":
		return inputs[1].TimeAxis() >= 0
	}
	return true
}

// magnitudeOf returns the magnitude of a finite scalar constant, and 0 for any other wire.
func magnitudeOf(w *pulse.Wire) float64 {
	switch {
	case w.Value == nil || w.Value.Len() != 1:
		return 0
	case w.Type != pulse.Float32:
		return math.Abs(float64(w.Value.Ints[0]))
	case isFinite(float64(w.Value.Floats[0])):
		return math.Abs(float64(w.Value.Floats[0]))
	}
	return 0
}
