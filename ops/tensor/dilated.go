package tensor

import (
	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/pulse"
)

// Dilatable is an op that slides a kernel over its first input, whose first axis is a batch.
type Dilatable interface {
	// Dilated returns the op whose taps and padding along an axis are so many times as far apart as
	// those of node n, or nil if it does not slide along that axis one place at a time.
	Dilated(n *pulse.Node, axis, times int) pulse.Op
}

// Dilated is for Dilatable.
func (c ConvOp) Dilated(n *pulse.Node, axis, times int) pulse.Op {
	geometry, ok := c.stretched(n.Inputs[0].Shape, opkit.StaticShape(n.Inputs[1])[2:], axis, times)
	if !ok {
		return nil
	}
	return ConvOp{geometry, c.Groups}
}

// Dilated is for Dilatable.
func (p PoolOp) Dilated(n *pulse.Node, axis, times int) pulse.Op {
	geometry, ok := p.stretched(n.Inputs[0].Shape, p.Kernel, axis, times)
	if !ok {
		return nil
	}
	return PoolOp{geometry, p.Kernel, p.Max}
}

// stretched returns the geometry of a dilated op, for a kernel over [batch, channels, …].
func (w Geometry) stretched(shape []pulse.Dim, kernel []int, axis, times int) (Geometry, bool) {
	axes, err := w.resolve(&pulse.Typing{}, shape, kernel)
	if err != nil || axis < 2 || axes[axis-2].Stride != 1 || axes[axis-2].Span() > limit.Elements/times {
		return w, false
	}
	s := &axes[axis-2]
	s.dilation, s.Before, s.After = s.dilation*times, s.Before.Times(times), s.After.Times(times)
	return GeometryOf(axes, w.Ceil), true
}
