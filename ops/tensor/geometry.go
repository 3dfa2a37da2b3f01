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

// An AxisGeometry is a Geometry along one axis.
type AxisGeometry struct {
	kernel, Stride, dilation int
	Before, After, out       pulse.Dim
}

func (s AxisGeometry) Span() int { return (s.kernel-1)*s.dilation + 1 }

func listed(list []int, i, otherwise int) int {
	if len(list) == 0 {
		return otherwise
	}
	return list[i]
}

// slides returns each axis's kernel, stride, dilation and stated padding.
func (w Geometry) slides(kernel []int) ([]AxisGeometry, error) {
	n := len(kernel)
	for i, list := range [][]int{w.Strides, w.Dilations, w.Pads} {
		if len(list) != 0 && len(list) != n*(1+i/2) {
			return nil, opkit.BadShape("its strides, dilations or pads do not suit a kernel of %d axes", n)
		}
	}
	if w.Same != "" && w.Same != "upper" && w.Same != "lower" {
		return nil, fault.New(fault.Unsupported, "there is no padding %q; there are: lower, upper", w.Same)
	}
	slides := make([]AxisGeometry, n)
	for i := range slides {
		before, after := listed(w.Pads, i, 0), listed(w.Pads, n+i, 0)
		s := AxisGeometry{kernel[i], listed(w.Strides, i, 1), listed(w.Dilations, i, 1), sym.Const(before), sym.Const(after), zero}
		if min(s.kernel, s.Stride, s.dilation) < 1 || max(s.Stride, before, -before, after, -after) > limit.Elements || s.dilation > limit.Elements/s.kernel {
			return nil, opkit.BadShape("its kernel, strides, dilations or pads are out of range")
		}
		slides[i] = s
	}
	return slides, nil
}

// share divides padding between the two ends.
func (w Geometry) share(total pulse.Dim) (before, after pulse.Dim) {
	before = total.Div(2)
	if w.Same != "upper" {
		before = total.Sub(before)
	}
	return before, total.Sub(before)
}

// over completes the slides for a shape [batch, channel, …].
func (w Geometry) over(t *pulse.Typing, shape []pulse.Dim, kernel []int) ([]AxisGeometry, error) {
	if len(shape) != len(kernel)+2 || len(kernel) == 0 {
		return nil, opkit.BadShape("its input needs a batch axis, a channel axis and the kernel's %d", len(kernel))
	}
	slides, err := w.slides(kernel)
	for i := range slides {
		s, size := &slides[i], shape[2+i]
		if w.Same != "" {
			s.Before, s.After = w.share(size.CeilDiv(s.Stride).Plus(-1).Times(s.Stride).Plus(s.Span()).Sub(size).Max(zero))
		}
		room := size.Add(s.Before).Add(s.After).Plus(-s.Span())
		if s.out = room.Div(s.Stride).Plus(1); w.Ceil {
			s.out = room.CeilDiv(s.Stride).Plus(1).Min(size.Add(s.Before).CeilDiv(s.Stride))
		}
		err = cmp.Or(err, t.Demand(s.out.Plus(-1), fmt.Sprintf("enough steps for one window of %d", s.Span())))
		s.out = s.out.Max(zero)
	}
	return slides, err
}

func (w Geometry) overStatic(shape, kernel []int) []AxisGeometry {
	slides, _ := w.over(&pulse.Typing{}, pulse.Sizes(shape...), kernel)
	return slides
}

func outputShape(batch, channels pulse.Dim, slides []AxisGeometry) []pulse.Dim {
	shape := []pulse.Dim{batch, channels}
	for _, s := range slides {
		shape = append(shape, s.out)
	}
	return shape
}

// GeometryOf returns the Geometry with these slides, whose padding is constant.
func GeometryOf(slides []AxisGeometry, ceil bool) Geometry {
	w := Geometry{Pads: make([]int, 2*len(slides)), Ceil: ceil}
	for i, s := range slides {
		w.Strides, w.Dilations = append(w.Strides, s.Stride), append(w.Dilations, s.dilation)
		w.Pads[i], w.Pads[len(slides)+i] = int(s.Before.At(1<<32)), int(s.After.At(1<<32))
	}
	return w
}

func kernelOf(slides []AxisGeometry) []int {
	kernel := make([]int, len(slides))
	for i, s := range slides {
		kernel[i] = s.kernel
	}
	return kernel
}

// eachTap calls visit for each output pixel and tap, with the input pixel or -1. The slides say
// how pixels of outShape read pixels of inShape.
func eachTap(slides []AxisGeometry, inShape, outShape []int, visit func(pixel, tap, source int)) {
	kernel := kernelOf(slides)
	var at, before opkit.Index
	for axis, s := range slides {
		before[axis], _ = s.Before.Int()
	}
	for pixel, taps := 0, opkit.Elements(kernel); pixel < opkit.Elements(outShape); pixel++ {
		var k opkit.Index
		for tap := range taps {
			source := 0
			for axis := range slides {
				i := at[axis]*slides[axis].Stride + k[axis]*slides[axis].dilation - before[axis]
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

// slideInTime turns the window along time into a queue. It returns rows that hold one window's
// taps, and the Geometry that reduces them to one step.
func slideInTime(r *pulsing.Rule, w Geometry, kernel []int, fill *pulse.Tensor) (*pulse.Wire, Geometry, bool) {
	axis := r.Axis(0)
	slides, _ := w.over(&pulse.Typing{}, r.Node.Inputs[0].Shape, kernel)
	s := slides[axis-2]
	// At T = 0 nothing runs, so the padding there does not matter.
	before, fixed := sym.Compose(s.Before, sym.T().Plus(1)).Int()
	if !fixed {
		r.Unbounded("its padding before the signal depends on the signal's length; export it with explicit pads")
	}
	if !r.OwnAxis(0) {
		return nil, w, false
	}
	window := plan.Window{Index: sym.T().Times(s.Stride).Plus(-before), Size: s.kernel, Dilation: s.dilation}
	slides = slices.Replace(slides, axis-2, axis-1, AxisGeometry{kernel: s.kernel, Stride: 1, dilation: 1})
	return tapsAlong(r, r.In[0], axis, window, s.out, fill), GeometryOf(slides, w.Ceil), true
}

// AxisGeometries returns how a convolution or a pool moves, and nil for any other node.
func AxisGeometries(n *pulse.Node) (slides []AxisGeometry) {
	switch op := PlainOf(n).(type) {
	case ConvOp:
		slides, _ = op.over(&pulse.Typing{}, n.Inputs[0].Shape, opkit.StaticShape(n.Inputs[1])[2:])
	case PoolOp:
		slides, _ = op.over(&pulse.Typing{}, n.Inputs[0].Shape, op.Kernel)
	}
	return slides
}

func (w Geometry) text() string {
	return fmt.Sprintf("strides %v, dilations %v, pads %v%s%s", w.Strides, w.Dilations, w.Pads, w.Same, flag(w.Ceil, ", ceil"))
}

func flag(set bool, text string) string {
	if set {
		return text
	}
	return ""
}
