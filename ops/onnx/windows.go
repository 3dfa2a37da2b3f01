package onnx

import (
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

func (n *node) window() tensor.Geometry {
	w := tensor.Geometry{Strides: n.ints("strides"), Dilations: n.ints("dilations"), Ceil: n.flag("ceil_mode")}
	switch padding := n.text("auto_pad", "NOTSET"); padding {
	case "NOTSET", "":
		w.Pads = n.ints("pads")
	case "SAME_UPPER":
		w.Same, w.Ceil = "upper", false
	case "SAME_LOWER":
		w.Same, w.Ceil = "lower", false
	case "VALID":
	default:
		n.fail(fault.Malformed, "there is no auto_pad %q", padding)
	}
	return w
}

func (n *node) filterInputs() []*pulse.Wire {
	if n.has(2) {
		return []*pulse.Wire{n.in(0), n.in(1), n.in(2)}
	}
	return []*pulse.Wire{n.in(0), n.in(1)}
}

func importConv(n *node) *pulse.Wire { return n.add(n.convOp(), n.filterInputs()...) }

func (n *node) convOp() pulse.Op {
	if weights, static := n.in(1).Static(); static && len(weights) > 2 {
		n.requireFirstWindowAtStart(weights[2:], 2)
	}
	return tensor.Conv(n.window(), n.int("group", 1))
}

func importConvTranspose(n *node) *pulse.Wire { return n.add(n.convTransposeOp(), n.filterInputs()...) }

func (n *node) convTransposeOp() pulse.Op {
	w, groups := n.window(), n.int("group", 1)
	uncut, err := tensor.ConvTranspose(tensor.Geometry{Strides: w.Strides, Dilations: w.Dilations}, groups).Infer(&pulse.Typing{In: []pulse.Fact{n.in(0).Fact, {Type: n.in(0).Type, Shape: n.in(1).Shape}}})
	if err != nil {
		n.fail(fault.CodeOf(err, fault.BadShape), "%s", fault.Text(err))
	}
	full, axes := uncut[0], n.rank(0)-2
	pads, extra, shape := make([]int, 2*axes), n.listOr("output_padding", axes, 0), n.ints("output_shape")
	if w.Pads != nil {
		pads = listing(n, w.Pads, 2*axes)
	}
	for i := range axes {
		if shape != nil || w.Same != "" {
			want := n.in(0).Shape[2+i].Times(n.listOr("strides", axes, 1)[i])
			if shape != nil {
				want = sym.Const(listing(n, shape[max(len(shape)-axes, 0):], axes)[i])
			}
			excess, _ := sym.Limit(full.Shape[2+i].Plus(extra[i]).Sub(want))
			// A result that is too short is extended at its end, but only to a stated shape.
			if shape == nil {
				excess = max(excess, 0)
			}
			pads[i] = max(int(excess), 0) / 2
			if w.Same != "upper" {
				pads[i] = max(int(excess), 0) - pads[i]
			}
			pads[axes+i] = int(excess) - pads[i]
		}
		pads[axes+i] -= extra[i]
	}
	w.Pads, w.Same = pads, ""
	return tensor.ConvTranspose(w, groups)
}

func averagePoolOp(n *node) pulse.Op {
	n.requireFirstWindowAtStart(n.ints("kernel_shape"), 1)
	return tensor.AveragePool(n.ints("kernel_shape"), n.window(), n.flag("count_include_pad"))
}

// requireFirstWindowAtStart refuses the sizes at which SAME padding leaves more than so many steps
// after the last window. onnxruntime then starts later, and other runtimes do not.
func (n *node) requireFirstWindowAtStart(kernel []int, spare int) {
	w := n.window()
	if w.Same == "" || len(kernel) != n.rank(0)-2 {
		return
	} else if w.Same == "lower" {
		spare++
	}
	for i, size := range n.in(0).Shape[2:] {
		stride := max(n.listOr("strides", len(kernel), 1)[i], 1)
		span := sym.Const(kernel[i] - 1).Times(n.listOr("dilations", len(kernel), 1)[i]).Plus(1)
		covered := size.CeilDiv(stride).Plus(-1).Times(stride).Add(span)
		n.add(tensor.Require(covered.Plus(spare).Sub(size), "explicit pads at this size, since runtimes differ on where SAME starts a kernel shorter than its stride"))
	}
}

func globalPool(kind string) operator {
	return direct(func(n *node) pulse.Op { return tensor.Reduce(kind, upTo(n.rank(0))[min(2, n.rank(0)):]...) })
}

func importDFT(n *node) *pulse.Wire {
	x, axis := n.in(0), n.int("axis", 1)
	if n.opset >= 20 {
		axis = first(n.numbers(2, ""), -2)
	}
	axis = n.axis(axis, len(x.Shape))
	inverse, onesided := n.flag("inverse"), n.flag("onesided")
	size, fixed := x.Shape[axis].Int()
	if !fixed {
		n.fail(fault.Unbounded, "it transforms the whole time axis; run the model on fixed windows instead, with --window N --hop H")
	}
	length := size
	if inverse && onesided {
		length = 2 * (size - 1)
	}
	length = first(n.numbers(1, ""), length)
	takes := length
	if inverse && onesided {
		takes = length/2 + 1
	}
	if takes != size {
		x = n.add(tensor.Pad(axis, zero, sym.Const(takes-size), tensor.PadConstant), x)
	}
	return n.add(tensor.MoveAxis(-2, axis), n.add(tensor.DFT(length, inverse, onesided), n.add(tensor.MoveAxis(axis, -2), x)))
}

func importSTFT(n *node) *pulse.Wire {
	x, size := n.in(0), 0
	if len(x.Shape) == 2 {
		x = n.add(tensor.Unsqueeze(2), x)
	}
	if n.has(2) {
		size = n.fixed(volume(n.in(2).Shape))
	}
	size = first(n.numbers(3, ""), size)
	frames := n.add(tensor.Frames(1, tensor.Framing{Size: size, Hop: first(n.numbers(1, ""), 0)}), x)
	if n.has(2) {
		frames = n.apply("Mul", frames, n.reshape(n.in(2), sym.Const(size), one))
	}
	return n.add(tensor.DFT(size, false, n.int("onesided", 1) != 0), frames)
}
