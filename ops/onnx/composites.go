package onnx

import (
	"math"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// The operators here are short formulas over others.

func importIsInf(n *node) *pulse.Wire {
	result := n.by("Greater", n.in(0), -never)
	for i, side := range []string{"detect_negative", "detect_positive"} {
		if n.int(side, 1) != 0 {
			result = n.apply("Or", result, n.by("Equal", n.in(0), float32(math.Inf(2*i-1))))
		}
	}
	return result
}

func importShrink(n *node) *pulse.Wire {
	x, bias, limit := n.real(n.in(0)), n.float("bias", 0), n.float("lambd", 0.5)
	above := n.add(tensor.Where(), n.by("Greater", x, limit), n.by("Add", x, -bias), n.like(x, 0))
	return n.cast(n.add(tensor.Where(), n.by("Less", x, -limit), n.by("Add", x, bias), above), n.in(0).Type)
}

// norm returns the p-norm that an op which sums gives.
func (n *node) norm(sum func(powers *pulse.Wire) *pulse.Wire) *pulse.Wire {
	p := float32(n.int("p", 2))
	return n.by("Pow", sum(n.by("Pow", n.apply("Abs", n.in(0)), p)), 1/p)
}

func importLpNormalization(n *node) *pulse.Wire {
	norm := n.norm(func(w *pulse.Wire) *pulse.Wire { return n.add(tensor.Reduce("Sum", n.int("axis", -1)), w) })
	// A norm of 0 gives zeros.
	return n.apply("Div", n.in(0), n.add(tensor.Where(), n.by("Equal", norm, 0), n.like(norm, -never), norm))
}

func importTopK(n *node) []*pulse.Wire {
	axis := n.int("axis", -1)
	places := n.add(tensor.TopK(axis, listing(n, n.numbers(1, "k"), 1)[0], n.int("largest", 1) != 0), n.in(0))
	return []*pulse.Wire{n.add(tensor.GatherElements(axis), n.in(0), places), places}
}

func importOneHot(n *node) *pulse.Wire {
	depth, places := listing(n, n.numbers(1, ""), 1)[0], n.add(tensor.Unsqueeze(-1), n.cast(n.in(0), pulse.Int64))
	classes := n.add(tensor.Range(sym.Const(depth)))
	hot := n.apply("Or", n.apply("Equal", places, classes), n.apply("Equal", places, n.apply("Sub", classes, n.integer(depth))))
	return n.add(tensor.MoveAxis(-1, n.int("axis", -1)), n.add(tensor.Where(), hot, n.pick(n.in(2), 0, 1), n.pick(n.in(2), 0, 0)))
}

func importEyeLike(n *node) *pulse.Wire {
	shape, to := listing(n, n.in(0).Shape, 2), n.in(0).Type
	if n.Attributes["dtype"] != nil {
		to = n.elementType("dtype")
	}
	rows := n.apply("Add", n.add(tensor.Unsqueeze(1), n.add(tensor.Range(shape[0]))), n.integer(n.int("k", 0)))
	return n.cast(n.apply("Equal", rows, n.add(tensor.Range(shape[1]))), to)
}

// cosineWindow returns the operator for the window a − b×cos(x) + c×cos(2x).
func cosineWindow(a, b, c float32) operator {
	return single(func(n *node) *pulse.Wire {
		size := listing(n, n.numbers(0, ""), 1)[0]
		turn := 2 * math.Pi / float32(size-1+n.int("periodic", 1))
		wave := func(harmonic, weight float32) *pulse.Wire {
			return n.by("Mul", n.apply("Cos", n.by("Mul", n.cast(n.add(tensor.Range(sym.Const(size))), pulse.Float32), harmonic*turn)), weight)
		}
		window := n.by("Add", n.apply("Add", wave(1, -n.float("beta", b)), wave(2, c)), n.float("alpha", a))
		if n.Attributes["output_datatype"] == nil {
			return window
		}
		return n.cast(window, n.elementType("output_datatype"))
	})
}

func importHamming(n *node) []*pulse.Wire {
	if n.opset < 29 {
		return cosineWindow(25.0/46, 21.0/46, 0)(n)
	}
	return cosineWindow(0.54, 0.46, 0)(n)
}

// importNonZero takes only a vector of one repeated number, which is how a range is written before opset 11.
func importNonZero(n *node) *pulse.Wire {
	x := n.in(0)
	for x.Node != nil && slices.Contains([]string{"Expand", "Cast"}, x.Node.Op.Name()) {
		x = x.Node.Inputs[0]
	}
	if x.Value == nil || n.rank(0) != 1 || slices.Contains(n.cast(n.cast(x, n.in(0).Type), pulse.Bool).Value.Ints, 0) {
		n.fail(fault.Unsupported, "it is supported only on a vector of ones; otherwise the size of its result depends on the values")
	}
	return n.add(tensor.Unsqueeze(0), n.add(tensor.Range(n.in(0).Shape[0])))
}

// importCol2Im adds up overlapping blocks by a transposed convolution with one tap for each place in a block.
func importCol2Im(n *node) *pulse.Wire {
	in, image, block := listing(n, n.in(0).Shape, 3), n.sizes(1, ""), n.numbers(2, "")
	axes, taps := len(listing(n, image, len(block))), volume(pulse.Sizes(block...))
	w := tensor.Geometry{Strides: n.listOr("strides", axes, 1), Dilations: n.listOr("dilations", axes, 1)}
	pads, shape := n.listOr("pads", 2*axes, 0), slices.Clone(in[:2])
	for i, size := range image {
		span := sym.Const(block[i] - 1).Times(w.Dilations[i])
		shape = append(shape, size.Plus(pads[i]).Plus(pads[axes+i]).Sub(span).Plus(-1).Div(w.Strides[i]).Plus(1).Max(zero))
	}
	if slices.ContainsFunc(block, func(size int) bool { return size < 1 }) || !volume(shape).Known() {
		n.fail(fault.BadShape, "its blocks or strides are not positive")
	}
	channels, places := in[1].Div(n.fixed(taps)), n.add(tensor.Range(taps))
	weights := n.add(tensor.Expand(channels, taps, taps), n.cast(n.apply("Equal", n.add(tensor.Unsqueeze(1), places), places), pulse.Float32))
	weights = n.reshape(weights, append([]pulse.Dim{in[1], one}, pulse.Sizes(block...)...)...)
	y := n.add(tensor.ConvTranspose(w, n.fixed(channels)), n.reshape(n.in(0), shape...), weights)
	for i, size := range image {
		y = n.add(tensor.Pad(2+i, sym.Const(-pads[i]), size.Plus(pads[i]).Sub(y.Shape[2+i]), tensor.PadConstant), y)
	}
	return y
}
