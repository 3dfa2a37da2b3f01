package dsp

import (
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/sym"
)

// maxOverlap bounds the frames that share a sample, all of which a stream keeps.
const maxOverlap = 256

// OverlapAdd lays frame i of [F, size] or [F, size, channels] at sample i×hop, and adds where frames
// overlap. It gives [(F−1)×hop + size, channels]. Each frame completes one hop, and the rest
// follows when the input ends. The hop must be from size/256 to size.
func OverlapAdd(hop int) pulse.Op {
	return opkit.ComposeOnRows("OverlapAdd", func(x *pulse.Wire, row []int) (*pulse.Wire, error) {
		if len(row) == 0 {
			return nil, opkit.BadShape("it takes frames, [T, size] or [T, size, channels]")
		}
		size, channels := row[0], opkit.Elements(row[1:])
		if shortest := (size + maxOverlap - 1) / maxOverlap; hop < shortest || hop > size {
			return nil, opkit.BadParameter("for frames of %d, the hop must be from %d to %[1]d, and is %[3]d", size, shortest, hop)
		}
		parts := (size + hop - 1) / hop
		hops := sym.Choose(x.Shape[0].Plus(-1), x.Shape[0].Plus(parts-1), zero)
		window := plan.Window{Index: sym.T().Plus(1 - parts), Size: parts, Dilation: 1}
		frames := tensor.FramesOp{Window: window, Length: hops}
		recent := tensor.ReshapeRows(x, size, channels).Then(tensor.OverlapFramesOp{FramesOp: frames, Size: size, Hop: hop})
		excess := parts*hop - size
		if excess > 0 {
			recent = recent.Then(tensor.Pad(2, zero, pulse.Size(excess), tensor.PadConstant))
		}
		part := func(age int) *pulse.Wire {
			return recent.Then(tensor.SliceFrom(1, parts-1-age, 1, 1)).Then(tensor.SliceFrom(2, age*hop, hop, 1))
		}
		sum := part(0)
		for age := 1; age < parts; age++ {
			sum = sum.Then(tensor.Add(), part(age))
		}
		return cutEnds(sum.Then(tensor.Reshape(hops.Times(hop), pulse.Size(channels))), 0, excess), nil
	})
}

// TrimTo cuts its first input to the length of its second, which has the same rate. Both have time
// on their first axis. An input that is shorter already stays as it is.
func TrimTo() pulse.Op {
	return opkit.ComposeMany("TrimTo", 2, 2, 1, func(_ *pulse.Graph, in []*pulse.Wire) ([]*pulse.Wire, error) {
		x, like := in[0], in[1]
		if len(x.Shape) == 0 || len(like.Shape) == 0 || x.TimeAxis() > 0 || like.TimeAxis() > 0 {
			return nil, opkit.BadShape("it takes time on the first axis of both inputs")
		}
		if _, _, together := sym.Settled(x.Shape[0].Sub(like.Shape[0])); !together {
			return nil, opkit.BadShape("its inputs differ in rate, with %v and %v steps", x.Shape[0], like.Shape[0])
		}
		return opkit.Wires(x.Then(tensor.SliceBetween(0, zero, like.Shape[0], 1))), nil
	})
}

// cutEnds drops steps from the start and the end of a time-major wire.
func cutEnds(x *pulse.Wire, front, back int) *pulse.Wire {
	switch {
	case back > 0:
		return x.Then(tensor.Slice(0, front, -back, 1))
	case front > 0:
		return x.Then(tensor.Slice(0, front, tensor.End, 1))
	}
	return x
}
