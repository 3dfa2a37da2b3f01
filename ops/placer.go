package ops

import (
	"slices"

	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// A placer finds the placements of a typed graph's wires.
type placer map[*pulse.Wire]*placement

// of returns nil for a wire that is no signal, or that does not depend on one.
func (known placer) of(w *pulse.Wire) *placement {
	p, found := known[w]
	if axis := w.TimeAxis(); !found && axis >= 0 && sym.Grows(w.Shape[axis]) {
		p = known.derive(w, w.Shape[axis])
		known[w] = p
	}
	return p
}

func (known placer) derive(w *pulse.Wire, length pulse.Dim) *placement {
	n := w.Node
	if n == nil {
		return evenlyPlaced(length)
	}
	if model, scans := n.Op.(*scan); scans {
		return known.afterScan(w, model)
	}
	slot := known.firstSignal(n)
	if slot < 0 {
		return nil
	}
	x := n.Inputs[slot]
	in := known.of(x)
	switch op := n.Op.(type) {
	case cutting:
		if op.axis == x.TimeAxis() {
			return in.framed(op.Framing, length)
		}
	case overlapping:
		return in.overlapped(op, length)
	case resampling:
		out := in.pinned(length, in.mark()).asGrid()
		out.before = nil
		return out
	case *dft:
		in = in.transformed()
	case reshape:
		return in.reshaped(x.Shape[x.TimeAxis()+1:], length)
	case *scatterND, scatterElements:
		in = known.beforeFlattening(x, length)
	}
	return in.through(footprintOf(n, slot), length)
}

// firstSignal returns the place among a node's inputs of the first that has a placement, or -1.
func (known placer) firstSignal(n *pulse.Node) int {
	if n == nil {
		return -1
	}
	return slices.IndexFunc(n.Inputs, func(x *pulse.Wire) bool { return known.of(x) != nil })
}

// beforeFlattening returns the placement of the frames that a scatter adds up to the given length.
// Its updates are those frames end to end, which come faster than the result if they overlap.
func (known placer) beforeFlattening(updates *pulse.Wire, length pulse.Dim) *placement {
	x := updates
	for rowsPer(known.of(x).length, length) > 1 {
		slot := known.firstSignal(x.Node)
		if slot < 0 {
			return known.of(updates) // There were no frames: the scatter pools the signal's own rows.
		}
		x = x.Node.Inputs[slot]
	}
	return known.of(x)
}

func footprintOf(n *pulse.Node, slot int) footprint {
	x := n.Inputs[slot]
	axis := x.TimeAxis()
	alongTime := func(opAxis int) bool { return fromFront(opAxis, len(x.Shape)) == axis }
	if slides := slidesOf(n); slides != nil && slot == 0 && axis >= 2 {
		s := slides[axis-2]
		_, before, _ := sym.Settled(s.before)
		_, after, _ := sym.Settled(s.after)
		return windowFootprint(s.span(), before, after)
	}
	switch op := n.Op.(type) {
	case pad:
		if alongTime(op.axis) {
			return shiftedBy(op.before.Times(-1), true)
		}
	case slice:
		if alongTime(op.axis) {
			first, _ := op.resolve(x.Shape[axis])
			return shiftedBy(first, false)
		}
	case concat:
		if alongTime(op.axis) {
			first := zero
			for _, before := range n.Inputs[:slot] {
				first = first.Sub(before.Shape[axis])
			}
			return shiftedBy(first, true)
		}
	}
	return unknownFootprint
}

func shiftedBy(first pulse.Dim, pads bool) footprint {
	rows, fixed := sym.Limit(first)
	if !fixed {
		return unknownFootprint
	}
	return footprint{float64(rows), float64(rows), float64(rows), pads}
}

// slidesOf returns how a convolution or a pool moves, and nil for any other node.
func slidesOf(n *pulse.Node) (slides []slide) {
	switch op := n.Op.(type) {
	case conv:
		slides, _ = op.over(&pulse.Typing{}, n.Inputs[0].Shape, staticShape(n.Inputs[1])[2:])
	case pool:
		slides, _ = op.over(&pulse.Typing{}, n.Inputs[0].Shape, op.kernel)
	}
	return slides
}
