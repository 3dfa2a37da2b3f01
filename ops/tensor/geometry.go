package tensor

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/pulsing"
	"github.com/pulsed/pulsed/pulse/sym"
)

// Geometry says how a convolution or a pool moves over the axes after batch and channel.
// A nil list means 1 for every axis, or no padding.
type Geometry struct {
	Strides, Dilations []int
	// Pads lists the padding before each axis, and then that after each.
	Pads []int
	// Same is "upper" or "lower" to pad so that the output is the input divided by the stride,
	// with an odd remainder after or before.
	Same string
	// Ceil keeps a pool's last, partial window.
	Ceil bool
}

// An AxisGeometry is a Geometry along one axis, with its padding and the size of its output worked out.
type AxisGeometry struct {
	kernel, Stride, dilation int
	Before, After, out       pulse.Dim
}

// Span returns the distance from the first tap to the last, both included.
func (s AxisGeometry) Span() int { return (s.kernel-1)*s.dilation + 1 }

func valueOr(list []int, i, otherwise int) int {
	if len(list) == 0 {
		return otherwise
	}
	return list[i]
}

// statedAxes returns each axis's kernel, stride, dilation and stated padding.
func (w Geometry) statedAxes(kernel []int) ([]AxisGeometry, error) {
	n := len(kernel)
	for i, list := range [][]int{w.Strides, w.Dilations, w.Pads} {
		if len(list) != 0 && len(list) != n*(1+i/2) {
			return nil, opkit.BadShape("its strides, dilations or pads do not suit a kernel of %d axes", n)
		}
	}
	if w.Same != "" && w.Same != "upper" && w.Same != "lower" {
		return nil, fault.New(fault.Unsupported, "there is no padding %q; there are: lower, upper", w.Same)
	}
	axes := make([]AxisGeometry, n)
	for i := range axes {
		before, after := valueOr(w.Pads, i, 0), valueOr(w.Pads, n+i, 0)
		s := AxisGeometry{kernel[i], valueOr(w.Strides, i, 1), valueOr(w.Dilations, i, 1), sym.Const(before), sym.Const(after), zero}
		if min(s.kernel, s.Stride, s.dilation) < 1 || max(s.Stride, before, -before, after, -after) > limit.Elements || s.dilation > limit.Elements/s.kernel {
			return nil, opkit.BadShape("its kernel, strides, dilations or pads are out of range")
		}
		axes[i] = s
	}
	return axes, nil
}

// splitPadding divides padding between the two ends.
func (w Geometry) splitPadding(total pulse.Dim) (before, after pulse.Dim) {
	before = total.Div(2)
	if w.Same != "upper" {
		before = total.Sub(before)
	}
	return before, total.Sub(before)
}

// resolve works out each axis's padding and output size, for an input of [batch, channel, …].
func (w Geometry) resolve(t *pulse.Typing, shape []pulse.Dim, kernel []int) ([]AxisGeometry, error) {
	if len(shape) != len(kernel)+2 || len(kernel) == 0 {
		return nil, opkit.BadShape("its input needs a batch axis, a channel axis and the kernel's %d", len(kernel))
	}
	axes, err := w.statedAxes(kernel)
	for i := range axes {
		s, size := &axes[i], shape[2+i]
		if w.Same != "" {
			s.Before, s.After = w.splitPadding(size.CeilDiv(s.Stride).Plus(-1).Times(s.Stride).Plus(s.Span()).Sub(size).Max(zero))
		}
		room := size.Add(s.Before).Add(s.After).Plus(-s.Span())
		s.out = room.Div(s.Stride).Plus(1)
		if w.Ceil {
			s.out = room.CeilDiv(s.Stride).Plus(1).Min(size.Add(s.Before).CeilDiv(s.Stride))
		}
		err = cmp.Or(err, t.Demand(s.out.Plus(-1), fmt.Sprintf("enough steps for one window of %d", s.Span())))
		s.out = s.out.Max(zero)
	}
	return axes, err
}

func (w Geometry) resolveStatic(shape, kernel []int) []AxisGeometry {
	axes, _ := w.resolve(&pulse.Typing{}, pulse.Sizes(shape...), kernel)
	return axes
}

func outputShape(batch, channels pulse.Dim, axes []AxisGeometry) []pulse.Dim {
	shape := []pulse.Dim{batch, channels}
	for _, s := range axes {
		shape = append(shape, s.out)
	}
	return shape
}

// GeometryOf is the inverse of AxisGeometries. The padding must be constant.
func GeometryOf(axes []AxisGeometry, ceil bool) Geometry {
	w := Geometry{Pads: make([]int, 2*len(axes)), Ceil: ceil}
	for i, s := range axes {
		w.Strides, w.Dilations = append(w.Strides, s.Stride), append(w.Dilations, s.dilation)
		w.Pads[i], w.Pads[len(axes)+i] = int(s.Before.At(1<<32)), int(s.After.At(1<<32))
	}
	return w
}

func kernelOf(axes []AxisGeometry) []int {
	kernel := make([]int, len(axes))
	for i, s := range axes {
		kernel[i] = s.kernel
	}
	return kernel
}

// eachTap calls visit for each output pixel and each tap of the kernel, with the input pixel that it
// reads, or -1 in the padding.
func eachTap(axes []AxisGeometry, inShape, outShape []int, visit func(pixel, tap, source int)) {
	kernel := kernelOf(axes)
	var at, before opkit.Index
	for axis, s := range axes {
		before[axis], _ = s.Before.Int()
	}
	for pixel, taps := 0, opkit.Elements(kernel); pixel < opkit.Elements(outShape); pixel++ {
		var k opkit.Index
		for tap := range taps {
			source := 0
			for axis := range axes {
				i := at[axis]*axes[axis].Stride + k[axis]*axes[axis].dilation - before[axis]
				if i < 0 || i >= inShape[axis] {
					source = -1
					break
				}
				source = source*inShape[axis] + i
			}
			visit(pixel, tap, source)
			k.Next(kernel)
		}
		at.Next(outShape)
	}
}

// windowInTime turns the window along time into a queue. It returns rows that hold one window's
// taps, and the Geometry that reduces them to one step.
func windowInTime(r *pulsing.Rule, w Geometry, kernel []int, fill *pulse.Tensor) (*pulse.Wire, Geometry, bool) {
	axis := r.Axis(0)
	axes, _ := w.resolve(&pulse.Typing{}, r.Node.Inputs[0].Shape, kernel)
	s := axes[axis-2]
	// At T = 0 nothing runs, so the padding there does not matter.
	before, fixed := sym.Compose(s.Before, sym.T().Plus(1)).Int()
	if !fixed {
		r.Unbounded("its padding before the signal depends on the signal's length; export it with explicit pads")
	}
	if !r.OwnAxis(0) {
		return nil, w, false
	}
	window := plan.Window{Index: sym.T().Times(s.Stride).Plus(-before), Size: s.kernel, Dilation: s.dilation}
	axes = slices.Replace(axes, axis-2, axis-1, AxisGeometry{kernel: s.kernel, Stride: 1, dilation: 1})
	return tapsAlong(r, r.In[0], axis, window, s.out, fill), GeometryOf(axes, w.Ceil), true
}

// AxisGeometries returns how a convolution or a pool moves, and nil for any other node.
func AxisGeometries(n *pulse.Node) (axes []AxisGeometry) {
	switch op := PlainOf(n).(type) {
	case ConvOp:
		axes, _ = op.resolve(&pulse.Typing{}, n.Inputs[0].Shape, opkit.StaticShape(n.Inputs[1])[2:])
	case PoolOp:
		axes, _ = op.resolve(&pulse.Typing{}, n.Inputs[0].Shape, op.Kernel)
	}
	return axes
}

func (w Geometry) text() string {
	return fmt.Sprintf("strides %v, dilations %v, pads %v%s%s", w.Strides, w.Dilations, w.Pads, w.Same, textIf(w.Ceil, ", ceil"))
}

func textIf(set bool, text string) string {
	if set {
		return text
	}
	return ""
}
