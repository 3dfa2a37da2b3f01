package verify

import (
	"context"
	"errors"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/feed"
	"github.com/pulsed/pulsed/pulse/sym"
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

// Long is what CheckLong found.
type Long struct {
	// Steps is the length that was compared, or 0 if the model takes none that was tried.
	Steps int
	// Error is the worst element's, over all outputs.
	Error float64
	// Limit says why the model itself has no result for a longer input, if that was seen.
	Limit string
}

// CheckLong is Check for the rows repeated to so many steps. A model may itself fail far into a signal,
// as when its table of positions ends. That is no mismatch, and half the length is tried.
func CheckLong(ctx context.Context, g *pulse.Graph, model *pulse.Model, rows []*pulse.Tensor, steps int) (found Long, _ error) {
	// Check has tried the ways to cut a signal. What is tried here is its length.
	sizes := []int{model.Hop(), 37*model.Hop() + 1}
	for ; steps > rows[0].Shape[0]; steps /= 2 {
		long, err := repeat(g, model, rows, steps)
		if err != nil {
			return found, err
		}
		agreements, err := Check(ctx, g, model, long, sizes)
		if limit := ownLimit(g, long, err); limit != nil {
			found.Limit = fault.Text(limit)
			continue
		}
		found.Steps = long[0].Shape[0]
		for _, a := range agreements {
			found.Error = max(found.Error, a.Error)
		}
		return found, fault.Wrap(err, fault.Mismatch, "on a long input, of %d steps", found.Steps)
	}
	return found, nil
}

// ownLimit returns the model's own refusal of the rows, if that is why a check has failed.
func ownLimit(g *pulse.Graph, rows []*pulse.Tensor, failure error) error {
	if !errors.Is(failure, fault.BadValue) && !errors.Is(failure, fault.InputLength) {
		return nil
	}
	_, err := feed.Whole(g, rows)
	return err
}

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

// repeat returns the rows of each input, over and over, until the first input has at least so many steps
// and as many more as the model demands.
func repeat(g *pulse.Graph, model *pulse.Model, rows []*pulse.Tensor, steps int) ([]*pulse.Tensor, error) {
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
