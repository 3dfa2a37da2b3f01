package tflite

import (
	"math"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/ops/tflite/internal/schema"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// The fused activations, in the order of their codes.
const (
	noActivation = iota
	relu
	reluWithinOne
	relu6
	tanh
)

// activationBounds holds the fused activations that only clip.
var activationBounds = map[int][2]float32{
	noActivation: {-math.MaxFloat32, math.MaxFloat32}, relu: {0, math.MaxFloat32}, reluWithinOne: {-1, 1}, relu6: {0, 6},
}

// activated applies the node's fused activation to numbers.
func (n *node) activated(x *pulse.Wire) *pulse.Wire {
	switch n.int("fused_activation_function") {
	case noActivation:
		return x
	case relu:
		return n.apply("Relu", x)
	case tanh:
		return n.apply("Tanh", x)
	}
	bounds := n.activationBounds()
	return n.clipped(x, bounds[0], bounds[1])
}

func (n *node) activationBounds() [2]float32 {
	bounds, known := activationBounds[n.int("fused_activation_function")]
	if !known {
		n.fail(fault.Unsupported, "its fused activation %d is not supported", n.int("fused_activation_function"))
	}
	return bounds
}

// activationRange returns the counts to which the fused activation limits a quantised output.
func (n *node) activationRange() (least, most int32) {
	out, bounds := n.outFormat(0), n.activationBounds()
	least, most = out.Range()
	count := func(bound float32) int32 {
		return int32(min(max(float64(out.Zero)+math.Round(float64(bound/out.Scale)), float64(least)), float64(most)))
	}
	return count(bounds[0]), count(bounds[1])
}

func (n *node) clipped(x *pulse.Wire, least, most float32) *pulse.Wire {
	if least == 0 {
		return n.by("Min", n.apply("Relu", x), most)
	}
	return n.by("Min", n.by("Max", x, least), most)
}

func (n *node) squared(x *pulse.Wire) *pulse.Wire { return n.apply("Mul", x, x) }

func importCast(n *node) *pulse.Wire {
	to := n.outTensor(0).Type
	if wireTypes[to] == 0 {
		n.fail(fault.Unsupported, "it casts to %v, which is not supported", to)
	}
	x := n.cast(n.in(0), wireTypes[to])
	if rounding := map[schema.Type]string{schema.Float16: "RoundToFloat16", schema.BFloat16: "RoundToBFloat16"}[to]; rounding != "" {
		return n.apply(rounding, x)
	}
	return x
}

func importAddN(n *node) *pulse.Wire {
	sum := n.in(0)
	for _, next := range n.all()[1:] {
		sum = n.apply("Add", sum, next)
	}
	return sum
}

func importAtan2(n *node) *pulse.Wire {
	y, x := n.in(0), n.in(1)
	// The reciprocal tells the two zeros apart.
	negative := func(w *pulse.Wire) *pulse.Wire {
		return n.by("Less", n.apply("Add", w, n.apply("Div", n.g.Scalar(1), w)), 0)
	}
	halfTurn := n.add(tensor.Where(), negative(y), n.g.Scalar(-math.Pi), n.g.Scalar(math.Pi))
	angle := n.add(tensor.Where(), n.by("Equal", y, 0), y, n.apply("Atan", n.apply("Div", y, x)))
	return n.add(tensor.Where(), negative(x), n.apply("Add", angle, halfTurn), angle)
}

func importFloorDiv(n *node) *pulse.Wire {
	a, b := n.in(0), n.in(1)
	if opkit.IsFloat(a.Type) {
		return n.apply("Floor", n.apply("Div", a, b))
	}
	return n.apply("Div", n.apply("Sub", a, n.apply("Mod", a, b)), b)
}

func importGelu(n *node) *pulse.Wire {
	x := n.in(0)
	if !n.flag("approximate") {
		return n.apply("Gelu", x)
	}
	// (1 + tanh(u)) / 2 is sigmoid(2u).
	const slope = 2 * math.Sqrt2 / math.SqrtPi
	inner := n.apply("Mul", x, n.by("Add", n.by("Mul", n.squared(x), 0.044715*slope), slope))
	return n.apply("Mul", x, n.apply("Sigmoid", inner))
}

func importHardSwish(n *node) *pulse.Wire {
	return n.apply("Mul", n.in(0), n.clipped(n.by("Add", n.by("Mul", n.in(0), 1.0/6), 0.5), 0, 1))
}

// importFakeQuant rounds to a grid, which is shifted so that it holds 0.
func importFakeQuant(n *node) *pulse.Wire {
	least, most, bits := n.float("min"), n.float("max"), n.int("num_bits")
	if bits < 2 || bits > 16 || !(least < most) || n.flag("narrow_range") {
		n.fail(fault.Unsupported, "it takes a full range of 2 to 16 bits, from a lesser bound to a greater")
	}
	steps := float32(int(1)<<bits - 1)
	scale := (most - least) / steps
	zeroPoint := float32(math.Round(float64(min(max(-least/scale, 0), steps))))
	least, most = -zeroPoint*scale, (steps-zeroPoint)*scale
	counts := n.by("Mul", n.by("Sub", n.clipped(n.in(0), least, most), least), 1/scale)
	return n.by("Add", n.by("Mul", n.apply("Floor", n.by("Add", counts, 0.5)), scale), least)
}

func importRange(n *node) *pulse.Wire {
	start, delta := n.reshape(n.in(0)), n.reshape(n.in(2))
	var length pulse.Dim
	if start.Type == pulse.Float32 {
		number := func(i int) float32 { return listing(n, n.constant(i).Floats, 1)[0] }
		steps := math.Ceil(float64((number(1) - number(0)) / number(2)))
		if math.IsNaN(steps) || number(2) == 0 {
			n.fail(fault.Malformed, "its step is 0, or a bound is not a number")
		}
		length = sym.Const(int(min(max(steps, 0), tensor.End)))
	} else if span, step := listing(n, n.sizes(1), 1)[0].Sub(listing(n, n.sizes(0), 1)[0]), n.number(2); step == 0 {
		n.fail(fault.Malformed, "its step is 0")
	} else {
		length = sym.Whole(span).Over(sym.Whole(sym.Const(step))).Ceil().Max(zero)
	}
	return n.apply("Add", n.apply("Mul", n.cast(n.add(tensor.Range(length)), start.Type), delta), start)
}

func importOneHot(n *node) *pulse.Wire {
	indices := n.in(0)
	rank := len(indices.Shape) + 1
	axis := n.axis(n.int("axis"), rank)
	depth := sym.Const(max(n.number(1), 0))
	places := n.reshape(n.cast(n.add(tensor.Range(depth)), indices.Type), opkit.ReplaceAxis(slices.Repeat([]pulse.Dim{one}, rank), axis, depth)...)
	hot := n.apply("Equal", n.add(tensor.Unsqueeze(axis), indices), places)
	return n.add(tensor.Where(), hot, n.reshape(n.in(2)), n.reshape(n.in(3)))
}

func importScatterND(n *node) *pulse.Wire {
	zeros := n.filled(n.cast(n.integer(0), n.in(1).Type), n.sizes(2))
	return n.add(tensor.ScatterND("Add"), zeros, n.in(0), n.in(1))
}

// reducedAxes returns the distinct axes that a reduction's second input lists, in rising order.
func (n *node) reducedAxes() []int {
	axes := n.ints(1)
	for i, axis := range axes {
		axes[i] = n.axis(axis, n.rank(0))
	}
	slices.Sort(axes)
	return slices.Compact(axes)
}

// dropReduced removes the axes that a reduction has left with size 1, unless the node keeps them.
func (n *node) dropReduced(x *pulse.Wire, axes []int) *pulse.Wire {
	if n.flag("keep_dims") {
		return x
	}
	shape := x.Shape
	for _, axis := range slices.Backward(axes) {
		shape = opkit.DropAxis(shape, axis)
	}
	return n.reshape(x, shape...)
}

func reduction(kind string) operator {
	return single(func(n *node) *pulse.Wire {
		axes := n.reducedAxes()
		if axes == nil {
			return n.in(0)
		}
		return n.dropReduced(n.add(tensor.Reduce(kind, axes...), n.in(0)), axes)
	})
}

func extremePlace(op func(axis int, last bool) pulse.Op) operator {
	return single(func(n *node) *pulse.Wire {
		axis := n.axis(n.number(1), n.rank(0))
		return n.add(tensor.Squeeze(axis), n.add(op(axis, false), n.in(0)))
	})
}

func importCumSum(n *node) *pulse.Wire {
	return n.add(tensor.CumSum(n.number(1), n.flag("exclusive"), n.flag("reverse")), n.in(0))
}

func importTopK(n *node) []*pulse.Wire {
	places := n.add(tensor.TopK(-1, n.number(1), true), n.in(0))
	return []*pulse.Wire{n.add(tensor.GatherElements(-1), n.in(0), places), places}
}

func importSoftmax(n *node) *pulse.Wire {
	x := n.in(0)
	if beta := n.float("beta"); beta != 1 {
		x = n.by("Mul", x, beta)
	}
	return n.add(tensor.Softmax(-1), x)
}

func importLogSoftmax(n *node) *pulse.Wire {
	shifted := n.apply("Sub", n.in(0), n.add(tensor.Reduce("Max", -1), n.in(0)))
	return n.apply("Sub", shifted, n.apply("Log", n.add(tensor.Reduce("Sum", -1), n.apply("Exp", shifted))))
}

func importL2Normalization(n *node) *pulse.Wire {
	const minNorm = 1e-6
	norm := n.apply("Sqrt", n.add(tensor.Reduce("Sum", -1), n.squared(n.in(0))))
	return n.apply("Div", n.in(0), n.by("Max", norm, minNorm))
}

func importLocalResponse(n *node) *pulse.Wire {
	x := n.shaped(0, 4)
	radius := min(max(n.int("radius"), 0), n.fixed(x.Shape[3]))
	padded := n.add(tensor.Pad(3, sym.Const(radius), sym.Const(radius), tensor.PadConstant), n.squared(x))
	neighbours := n.add(tensor.Frames(3, tensor.Framing{Size: 2*radius + 1, Hop: 1}), padded)
	sums := n.add(tensor.Squeeze(4), n.add(tensor.Reduce("Sum", 4), neighbours))
	return n.apply("Mul", x, n.by("Pow", n.by("Add", n.by("Mul", sums, n.float("alpha")), n.float("bias")), -n.float("beta")))
}
