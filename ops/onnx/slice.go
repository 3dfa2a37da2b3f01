package onnx

import (
	"cmp"
	"math"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/flow"
	"github.com/pulsed/pulsed/ops/importer"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// farBound is the least that converters write for the end of an axis.
const farBound = 999_999_999

// openEnded reads a far bound as the end of the axis, however long the stream.
func openEnded(bound pulse.Dim) pulse.Dim {
	if place, fixed := bound.Int(); fixed && max(place, -place) >= farBound {
		return sym.Const(cmp.Compare(place, 0) * tensor.End)
	}
	return bound
}

// endOn is openEnded for an end that may be far at only some lengths, as tf2onnx writes for a crop of 0.
func (n *node) endOn(size, end pulse.Dim) pulse.Dim {
	_, fixed := end.Int()
	if most, bounded := sym.Most(end); fixed || !bounded || most < farBound {
		return openEnded(end)
	}
	isFar := end.Plus(-farBound)
	if most, _ := sym.Most(sym.Choose(isFar, sym.Const(-1), end)); most >= 0 {
		return end
	}
	n.mayDilate = n.mayDilate || sym.Grows(size)
	return size.Add(sym.Choose(isFar, zero, end)).Max(zero)
}

func importSlice(n *node) *pulse.Wire {
	x, axes, steps := n.in(0), n.numbers(3, "axes"), n.numbers(4, "")
	starts, ends := n.bounds(1, "starts"), n.bounds(2, "ends")
	if axes == nil {
		axes = upTo(len(starts))
	}
	if steps == nil {
		steps = slices.Repeat([]int{1}, len(starts))
	}
	for i, end := range listing(n, ends, len(starts)) {
		axis, step := n.axis(listing(n, axes, len(starts))[i], len(x.Shape)), listing(n, steps, len(starts))[i]
		if step < 0 && n.endsAtLargestInteger(i) {
			end = sym.Const(-tensor.End)
		}
		if !starts[i].Known() && step >= farBound && openEnded(end) == sym.Const(tensor.End) {
			// tf2onnx takes one place by a step that leaves no room for a second.
			x = n.add(tensor.Gather(axis), x, n.part(n.reshape(n.in(1), sym.Unknown()), 0, i, 1))
		} else if !starts[i].Known() || !end.Known() {
			x = n.sliceAtOffset(x, axis, i, step)
		} else if part := n.add(tensor.SliceBetween(axis, openEnded(starts[i]), n.endOn(x.Shape[axis], end), step), x); step != 1 || !part.Shape[axis].Equal(x.Shape[axis]) {
			x = part
		}
	}
	return x
}

// bounds returns a slice's starts or ends. Those that only the running model has are not Known.
func (n *node) bounds(input int, attribute string) []pulse.Dim {
	if !n.has(input) || !n.runsOnSignal(n.values[input]) {
		return n.sizes(input, attribute)
	}
	bounds := flow.Sizes(n.in(input))
	if bounds == nil {
		n.constant(input)
	}
	for i, bound := range bounds {
		if bound.Known() && bound.Equal(sym.Const(bound.At(0))) {
			bounds[i] = sym.Const(clamp(bound.At(0)))
		}
	}
	return bounds
}

// sliceAtOffset takes a fixed number of places from a start that the running model computes.
func (n *node) sliceAtOffset(x *pulse.Wire, axis, bound, step int) *pulse.Wire {
	span, fixed := flow.Span(n.in(1), n.in(2), bound)
	if !fixed || span < 1 || step < 1 {
		unknown := n.in(1)
		if unknown.Value != nil {
			unknown = n.in(2)
		}
		n.fail(fault.NotConstant, "its bounds depend on %s, so it must go forward and end a fixed number of places after its start", importer.WhyUnknown(unknown, n.opts))
	}
	x = n.add(flow.SliceFrom(axis, (span-1)/step*step+1), x, n.pick(n.reshape(n.in(1), sym.Unknown()), 0, bound))
	if step > 1 {
		x = n.add(tensor.Slice(axis, 0, tensor.End, step), x)
	}
	return x
}

// endsAtLargestInteger reports whether a slice's end is the value that onnxruntime reads as
// "all the way", in either direction.
func (n *node) endsAtLargestInteger(i int) bool {
	if !n.has(2) || n.in(2).Value == nil || n.in(2).Type == pulse.Float32 {
		return false
	}
	end := n.in(2).Value.Ints[i]
	return end == math.MaxInt32 || end == math.MaxInt64
}
