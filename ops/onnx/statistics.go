package onnx

import (
	"math"
	"slices"
	"strings"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

func importReduce(n *node) *pulse.Wire {
	if n.Type == "ReduceL2" || strings.HasPrefix(n.Type, "ReduceLog") {
		return n.cast(n.reduced(n.real(n.in(0))), n.in(0).Type)
	}
	return n.reduced(n.in(0))
}

func (n *node) reduced(x *pulse.Wire) *pulse.Wire {
	kind, axes := strings.TrimPrefix(n.Type, "Reduce"), n.numbers(1, "axes")
	if axes == nil && !n.flag("noop_with_empty_axes") {
		axes = upTo(len(x.Shape))
	}
	switch kind {
	case "LogSum":
		return n.keptOrNot(n.apply("Log", n.add(tensor.Reduce("Sum", axes...), x)), axes...)
	case "LogSumExp":
		// An infinite shift would give NaN.
		top := n.by("Min", n.by("Max", n.add(tensor.Reduce("Max", axes...), x), -math.MaxFloat32), math.MaxFloat32)
		sum := n.add(tensor.Reduce("Sum", axes...), n.apply("Exp", n.apply("Sub", x, top)))
		return n.keptOrNot(n.apply("Add", n.apply("Log", sum), top), axes...)
	case "L1":
		x, kind = n.apply("Abs", x), "Sum"
	case "L2", "SumSquare":
		x, kind = n.apply("Mul", x, x), "Sum"
	}
	x = n.add(tensor.Reduce(kind, axes...), x)
	if n.Type == "ReduceL2" {
		x = n.apply("Sqrt", x)
	}
	return n.keptOrNot(x, axes...)
}

func (n *node) keptOrNot(x *pulse.Wire, axes ...int) *pulse.Wire {
	if n.int("keepdims", 1) == 0 {
		return n.squeeze(x, axes)
	}
	return x
}

func arg(op func(axis int, last bool) pulse.Op) operator {
	return single(func(n *node) *pulse.Wire {
		return n.keptOrNot(n.add(op(n.int("axis", 0), n.flag("select_last_index")), n.in(0)), n.int("axis", 0))
	})
}

func importCumSum(n *node) *pulse.Wire {
	return n.add(tensor.CumSum(listing(n, n.numbers(1, ""), 1)[0], n.flag("exclusive"), n.flag("reverse")), n.in(0))
}

func importSoftmax(n *node) *pulse.Wire {
	x, axis := n.in(0), n.int("axis", -1)
	if n.opset < 13 {
		// It used to work on all the axes from this one on.
		at := n.axis(n.int("axis", 1), len(x.Shape))
		x, axis = n.reshape(x, append(slices.Clone(x.Shape[:at]), volume(x.Shape[at:]))...), at
	}
	if n.Type == "Softmax" {
		return n.reshape(n.add(tensor.Softmax(axis), x), n.in(0).Shape...)
	}
	x = n.apply("Sub", x, n.add(tensor.Reduce("Max", axis), x))
	return n.reshape(n.apply("Sub", x, n.apply("Log", n.add(tensor.Reduce("Sum", axis), n.apply("Exp", x)))), n.in(0).Shape...)
}

// perChannel lets a vector broadcast along axis 1 of x.
func (n *node) perChannel(vector, x *pulse.Wire) *pulse.Wire {
	return n.reshape(vector, append([]pulse.Dim{sym.Unknown()}, slices.Repeat([]pulse.Dim{one}, max(len(x.Shape)-2, 0))...)...)
}

func importBatchNorm(n *node) *pulse.Wire {
	x := n.in(0)
	scale := n.apply("Div", n.in(1), n.apply("Sqrt", n.by("Add", n.in(4), n.float("epsilon", 1e-5))))
	centred := n.apply("Sub", x, n.perChannel(n.in(3), x))
	// One multiply and one add would lose digits where the mean dwarfs the deviation.
	if spread := n.apply("Abs", n.apply("Mul", n.in(3), scale)).Value; spread != nil && !slices.ContainsFunc(spread.Floats, func(v float32) bool { return v > 16 }) {
		shift := n.apply("Sub", n.in(2), n.apply("Mul", n.in(3), scale))
		return n.apply("Add", n.apply("Mul", x, n.perChannel(scale, x)), n.perChannel(shift, x))
	}
	return n.apply("Add", n.apply("Mul", centred, n.perChannel(scale, x)), n.perChannel(n.in(2), x))
}

func importGroupNorm(n *node) *pulse.Wire {
	x := n.in(0)
	channels := n.fixed(x.Shape[n.axis(1, len(x.Shape))])
	groups := n.int("num_groups", channels)
	if groups < 1 || channels%groups != 0 {
		n.fail(fault.BadShape, "%d channels do not make %d groups", channels, groups)
	}
	grouped := n.reshape(x, slices.Concat(x.Shape[:1], pulse.Sizes(groups, channels/groups), x.Shape[2:])...)
	y := n.add(tensor.Normalize(2, n.float("epsilon", 1e-5)), grouped)
	// Opset 18 has a scale and a bias per group.
	if volume(n.in(1).Shape) == sym.Const(channels) {
		y = n.reshape(y, x.Shape...)
	}
	return n.reshape(n.apply("Add", n.apply("Mul", y, n.perChannel(n.in(1), y)), n.perChannel(n.in(2), y)), x.Shape...)
}

func (n *node) meanOfLastAxes(x *pulse.Wire) *pulse.Wire {
	return n.add(tensor.Reduce("Mean", upTo(len(x.Shape))[n.axis(n.int("axis", -1), len(x.Shape)):]...), x)
}

func (n *node) rootMeanSquare(x *pulse.Wire) *pulse.Wire {
	return n.apply("Sqrt", n.by("Add", n.meanOfLastAxes(n.apply("Mul", x, x)), n.float("epsilon", 1e-5)))
}

func importLayerNorm(n *node) []*pulse.Wire {
	x := n.in(0)
	y := n.apply("Mul", n.add(tensor.Normalize(n.int("axis", -1), n.float("epsilon", 1e-5)), x), n.in(1))
	if n.has(2) {
		y = n.apply("Add", y, n.in(2))
	}
	if !n.hasOutput(1) {
		return []*pulse.Wire{y}
	}
	mean := n.meanOfLastAxes(x)
	return []*pulse.Wire{y, mean, n.apply("Div", n.g.Scalar(1), n.rootMeanSquare(n.apply("Sub", x, mean)))}
}

func importRMSNorm(n *node) *pulse.Wire {
	return n.apply("Mul", n.apply("Div", n.in(0), n.rootMeanSquare(n.in(0))), n.in(1))
}
