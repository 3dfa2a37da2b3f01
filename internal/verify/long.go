package verify

import (
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/internal/sym"
	"github.com/pulsed/pulsed/pulse"
)

// The bounds on a long input's default length, which keep its plain evaluation to a few seconds. They
// are counts and not times, so that every machine tries the same input.
const (
	longestHops = 1 << 17
	longestWire = 1 << 24 // elements
	longBudget  = 2e9     // multiply-adds
	// What plain evaluation spends on an element that it writes, on a node that it calls, and on a term
	// of a Fourier sum, in multiply-adds.
	elementCost = 10
	callCost    = 1000
	sineCost    = 4
)

// LongLength returns the most steps of the first input that the model takes, and that plain evaluation
// can check in a few seconds. Faults of positions, and errors that add up, show only far into a signal.
func LongLength(g *pulse.Graph, model *pulse.Model) int {
	unit, hop := unitOf(g), int64(model.Hop())
	for steps := min(hop*longestHops, longestWire); steps >= unit; steps -= steps/8 + 1 {
		t := suitableLength(g.Demands(), steps/unit)
		if work, widest := estimate(g, t); work <= longBudget && widest <= longestWire {
			return int(t * unit)
		}
	}
	return 0
}

// estimate returns the multiply-adds of g.Eval at a length, and the size of its largest tensor.
func estimate(g *pulse.Graph, t int64) (work, widest float64) {
	for _, source := range g.Sources() {
		widest = max(widest, elements(source, t))
	}
	for _, n := range g.Nodes() {
		work += callCost + arithmetic(n, t)
		for _, w := range n.Outputs {
			work, widest = work+elementCost*elements(w, t), max(widest, elements(w, t))
		}
	}
	return work, widest
}

func elements(w *pulse.Wire, t int64) float64 {
	count := 1.0
	for _, size := range w.Shape {
		count *= float64(size.At(t))
	}
	return count
}

// arithmetic asks a node's op for its multiply-adds, which it states for inputs of fixed sizes.
func arithmetic(n *pulse.Node, t int64) float64 {
	if op, steps := n.Op.(stepModel); steps {
		each, _ := estimate(op.StepModel(), 0)
		return each * float64(n.Inputs[0].Shape[0].At(t))
	}
	var typing pulse.Typing
	for _, w := range n.Inputs {
		fact := w.Fact
		fact.Shape = nil
		for _, size := range w.Shape {
			fact.Shape = append(fact.Shape, sym.Const(size.At(t)))
		}
		typing.In = append(typing.In, fact)
	}
	_, _ = n.Op.Infer(&typing) // An op that needs a symbolic length only moves data.
	if n.Op.Name() == "DFT" {
		return typing.Work * sineCost
	}
	return typing.Work
}

// Repeat returns the rows of each input, over and over, until the first input has at least so many steps
// and as many more as the model demands.
func Repeat(g *pulse.Graph, model *pulse.Model, rows []*pulse.Tensor, steps int) ([]*pulse.Tensor, error) {
	inputs, err := emptyInputs(g, model, int64(steps))
	for i, x := range inputs {
		repeatInto(x.Floats, rows[i].Floats)
		repeatInto(x.Ints, rows[i].Ints)
	}
	return inputs, err
}

func repeatInto[T any](dst, values []T) {
	for len(dst) > 0 && len(values) > 0 {
		dst = dst[copy(dst, values):]
	}
}

// emptyInputs returns time-major zeros for each input, at the first length from steps on that the model takes.
func emptyInputs(g *pulse.Graph, model *pulse.Model, steps int64) (inputs []*pulse.Tensor, _ error) {
	unit := unitOf(g)
	length := unit * suitableLength(g.Demands(), (steps+unit-1)/unit)
	for _, port := range model.Inputs() {
		rows := float64(length) * float64(port.Rows) / float64(port.Per)
		if rows*float64(port.Width()) > limit.Elements {
			return nil, fault.New(fault.BadOption, "%.0f steps of input %q are past the limit of %d values; give a smaller --length or --long", rows, port.Name, limit.Elements)
		}
		inputs = append(inputs, pulse.NewTensor(port.Type, slices.Concat([]int{int(rows)}, port.Row)...))
	}
	return inputs, nil
}
