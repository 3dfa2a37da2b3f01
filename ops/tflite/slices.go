package tflite

import (
	"math/bits"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/flow"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// A bound is one element of a list of places. It is known at load, or else only on its wire.
type bound struct {
	pulse.Dim
	wire *pulse.Wire
}

// bound returns one element of an input.
func (n *node) bound(input, element int) bound {
	list := n.shaped(input, 1)
	if element >= n.fixed(list.Shape[0]) {
		n.fail(fault.BadShape, "its input %d has too few values", input)
	}
	// A list that is put together may be known in part.
	w := n.elementOf(list, element)
	if sizes, known := n.shapes.Sizes(w); known {
		return bound{sizes[0], w}
	}
	return bound{sym.Unknown(), w}
}

func (n *node) elementOf(list *pulse.Wire, element int) *pulse.Wire {
	if _, known := n.shapes.Sizes(list); !known && list.Node != nil && list.Node.Op.Name() == "Concat" {
		for _, part := range list.Node.Inputs {
			if element < n.fixed(part.Shape[0]) {
				return n.elementOf(part, element)
			}
			element -= n.fixed(part.Shape[0])
		}
	}
	return n.pick(list, 0, element)
}

// between cuts an axis, unless that would leave it whole.
func (n *node) between(x *pulse.Wire, axis int, start, end pulse.Dim, step int) *pulse.Wire {
	part := n.add(tensor.SliceBetween(axis, start, end, step), x)
	if step == 1 && part.Shape[axis].Equal(x.Shape[axis]) {
		return x
	}
	return part
}

func (n *node) needsFixedSize(axis int) {
	n.fail(fault.NotConstant, "how much it takes of axis %d must be known at load, and depends on values", axis)
}

func importSlice(n *node) *pulse.Wire {
	x := n.in(0)
	for axis := range x.Shape {
		start, size := n.bound(1, axis), n.bound(2, axis)
		switch toEnd := size.Dim == sym.Const(-1); {
		case !size.Known() || toEnd && !start.Known():
			n.needsFixedSize(axis)
		case !start.Known():
			x = n.add(flow.SliceFrom(axis, n.fixed(size.Dim)), x, start.wire)
		case toEnd:
			x = n.between(x, axis, start.Dim, sym.Const(tensor.End), 1)
		default:
			x = n.between(x, axis, start.Dim, start.Add(size.Dim), 1)
			n.requireEqual(x.Shape[axis], size.Dim, "all the steps that it takes")
		}
	}
	return x
}

func importStridedSlice(n *node) *pulse.Wire {
	x, steps := n.in(0), n.ints(3)
	if len(steps) > 31 {
		n.fail(fault.BadShape, "it has %d strides", len(steps))
	}
	masked := func(mask string, i int) bool { return n.int(mask)>>i&1 != 0 }
	var shape []pulse.Dim
	axis := 0
	for i, step := range steps {
		switch {
		case masked("ellipsis_mask", i):
			later := len(steps) - 1 - i - bits.OnesCount32(uint32(n.int("new_axis_mask"))&(1<<len(steps)-1)>>(i+1))
			end := max(len(x.Shape)-later, axis)
			shape, axis = append(shape, x.Shape[axis:end]...), end
		case masked("new_axis_mask", i):
			shape = append(shape, one)
		case masked("shrink_axis_mask", i):
			x = n.onePlace(x, n.axis(axis, len(x.Shape)), n.bound(1, i), masked("begin_mask", i))
			axis++
		default:
			x = n.strided(x, n.axis(axis, len(x.Shape)), i, step)
			shape, axis = append(shape, x.Shape[axis]), axis+1
		}
	}
	return n.reshape(x, append(shape, x.Shape[axis:]...)...)
}

func (n *node) onePlace(x *pulse.Wire, axis int, place bound, isFirst bool) *pulse.Wire {
	switch {
	case isFirst:
		return n.between(x, axis, zero, one, 1)
	case !place.Known():
		return n.add(tensor.Gather(axis), x, n.reshape(place.wire, one))
	case place.Dim == sym.Const(-1):
		return n.between(x, axis, place.Dim, sym.Const(tensor.End), 1)
	}
	return n.between(x, axis, place.Dim, place.Plus(1), 1)
}

// strided cuts an axis by entry i of a strided slice's lists.
func (n *node) strided(x *pulse.Wire, axis, i, step int) *pulse.Wire {
	start, end := n.bound(1, i), n.bound(2, i)
	from, to := zero, sym.Const(tensor.End)
	if step < 0 {
		from, to = sym.Const(-1), sym.Const(-tensor.End)
	}
	openStart, openEnd := n.int("begin_mask")>>i&1 != 0, n.int("end_mask")>>i&1 != 0
	if !openStart {
		from = start.Dim
	}
	if !openEnd {
		to = end.Dim
		if n.flag("offset") {
			to = to.Add(start.Dim)
		}
	}
	if from.Known() && to.Known() {
		return n.between(x, axis, from, to, step)
	}
	size, fixed := end.Int()
	if !n.flag("offset") {
		size, fixed = flow.Span(n.in(1), n.in(2), i)
	}
	if !fixed || openStart || openEnd || step < 1 {
		n.needsFixedSize(axis)
	}
	return n.between(n.add(flow.SliceFrom(axis, size), x, start.wire), axis, zero, sym.Const(size), step)
}

// importUpdateSlice writes a part over a tensor. A start is moved as far as is needed for the part to fit.
func importUpdateSlice(n *node) *pulse.Wire {
	var write func(whole *pulse.Wire, axis int) *pulse.Wire
	part := n.shaped(1, n.rank(0))
	write = func(whole *pulse.Wire, axis int) *pulse.Wire {
		if axis == len(part.Shape) {
			return part
		} else if whole.Shape[axis].Equal(part.Shape[axis]) {
			return write(whole, axis+1)
		}
		start, size := n.bound(2, axis).wire, n.fixed(part.Shape[axis])
		if room, fixed := whole.Shape[axis].Plus(-size).Int(); fixed {
			start = n.apply("Max", n.apply("Min", start, n.cast(n.integer(room), start.Type)), n.cast(n.integer(0), start.Type))
		}
		rows := part
		if !slices.EqualFunc(whole.Shape[axis+1:], part.Shape[axis+1:], pulse.Dim.Equal) {
			rows = write(n.add(flow.SliceFrom(axis, size), whole, start), axis+1)
		}
		return n.add(flow.Put(axis), whole, start, rows)
	}
	return write(n.in(0), 0)
}

// listWrite names the operator that stands for a recognised write to a list. Its inputs are the list, the place and the item.
const listWrite = "TensorListSetItem"

func importListWrite(n *node) *pulse.Wire {
	return n.add(flow.Put(0), n.in(0), n.reshape(n.in(1)), n.in(2))
}
