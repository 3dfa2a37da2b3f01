package onnx

import (
	"cmp"
	"math"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/flow"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

func importCast(n *node) *pulse.Wire { return n.cast(n.in(0), n.elementType("to")) }

// elementType returns the type that an attribute asks for.
func (n *node) elementType(attribute string) pulse.DType {
	code := int64(n.int(attribute, 0))
	to, known := storages[code]
	if !known {
		n.fail(fault.Unsupported, "%s", fault.Text(unsupportedType(code)))
	}
	return to.loadsAs
}

func (n *node) tensor(name string) *pulse.Wire {
	t := n.attribute(name).Tensor
	if n.decoded[t] == nil {
		x, err := decode(t)
		if err != nil {
			n.fail(fault.CodeOf(err, fault.Malformed), "%s", fault.Text(err))
		}
		n.decoded[t] = x
	}
	return n.g.Const(n.decoded[t])
}

func importConstant(n *node) *pulse.Wire {
	floats, ints := n.attribute("value_floats").Floats, n.attribute("value_ints").Ints
	switch {
	case n.attribute("value").Tensor != nil:
		return n.tensor("value")
	case n.Attributes["value_float"] != nil:
		return n.g.Scalar(n.float("value_float", 0))
	case n.Attributes["value_int"] != nil:
		return n.g.Const(pulse.Ints([]int64{first(n.attribute("value_int").Ints, 0)}))
	case n.Attributes["value_floats"] != nil:
		return n.g.Const(pulse.Floats(floats, len(floats)))
	case n.Attributes["value_ints"] == nil:
		n.fail(fault.Unsupported, "it has no dense numeric value")
	}
	return n.g.Const(pulse.Ints(ints, len(ints)))
}

func importConstantOfShape(n *node) *pulse.Wire {
	fill := n.g.Scalar(0)
	if n.attribute("value").Tensor != nil {
		fill = n.reshape(n.tensor("value"))
	}
	shape := n.sizes(0, "")
	for i, d := range shape {
		n.add(tensor.Require(d, "a size that is not negative"))
		shape[i] = d.Max(zero)
	}
	return n.add(tensor.Expand(shape...), fill)
}

func importRange(n *node) *pulse.Wire {
	start, delta := n.reshape(n.in(0)), n.reshape(n.in(2))
	var bounds [3]formula
	exact := true
	for i := range bounds {
		n.reshape(n.in(i))
		formulas, known := formulasOf(n.values[i])
		bounds[i], exact = first(formulas, formula{Ratio: inexact}), exact && known
	}
	length := bounds[1].Minus(bounds[0].Ratio).Over(bounds[2].Ratio).Ceil().Max(zero)
	if !exact || !length.Known() || (isReal(start.Type) && n.in(1).Value != nil && start.Value != nil) {
		number := func(i int) float64 { return first(realsOf(n.constant(i)), 0) }
		steps := rangeSteps(number(0), number(1), number(2), start.Type)
		if number(2) == 0 || math.IsNaN(steps) {
			n.fail(fault.Malformed, "its step is 0, or a bound is not a number")
		}
		length = sym.Const(int(min(max(steps, 0), tensor.End)))
	} else if isReal(start.Type) {
		n.requireRangeSteps(length, bounds)
	}
	values := n.cast(n.add(tensor.Range(length)), start.Type)
	differs := func(w *pulse.Wire, from float64) bool { return w.Value == nil || realsOf(w.Value)[0] != from }
	if differs(delta, 1) {
		values = n.apply("Mul", values, delta)
	}
	if differs(start, 0) {
		values = n.apply("Add", values, start)
	}
	return values
}

func importDropout(n *node) []*pulse.Wire {
	if n.has(2) && first(n.numbers(2, ""), 0) != 0 {
		n.fail(fault.Unsupported, "training mode is not supported; export the model in eval mode")
	}
	if !n.hasOutput(1) {
		return []*pulse.Wire{n.in(0)}
	}
	return []*pulse.Wire{n.in(0), n.add(tensor.Expand(n.in(0).Shape...), n.cast(n.g.Scalar(1), pulse.Bool))}
}

func importPow(n *node) *pulse.Wire {
	base, exponent := n.in(0), n.in(1)
	if (!isReal(base.Type) && isReal(exponent.Type)) || exponent.Type == pulse.Float64 {
		return n.cast(n.apply("Pow", n.cast(base, pulse.Float64), exponent), base.Type)
	}
	return n.apply("Pow", base, n.cast(exponent, base.Type))
}

func importMod(n *node) *pulse.Wire {
	if n.flag("fmod") {
		return n.apply("Fmod", n.all()...)
	}
	return n.apply("Mod", n.all()...)
}

func variadic(function string) operator {
	return single(func(n *node) *pulse.Wire {
		result := n.in(0)
		for _, next := range n.all()[1:] {
			result = n.apply(function, result, next)
		}
		return result
	})
}

func importMean(n *node) *pulse.Wire {
	return n.apply("Div", variadic("Add")(n)[0], n.g.Scalar(float32(len(n.values))))
}

func importClip(n *node) *pulse.Wire {
	x := n.in(0)
	for i, side := range [][2]string{{"min", "Max"}, {"max", "Min"}} {
		switch {
		case n.has(1 + i):
			x = n.apply(side[1], x, n.reshape(n.in(1+i)))
		case n.Attributes[side[0]] != nil:
			x = n.apply(side[1], x, n.like(x, n.float(side[0], 0)))
		case x.Type == pulse.Float32 && (x.Value != nil || n.readsSignal(x)):
			// A bound that is left out is the largest finite value. Positions never pass it.
			x = n.by(side[1], x, float32(2*i-1)*cmp.Or(storages[n.values[0].code].largest, math.MaxFloat32))
		}
	}
	return x
}

func (t *target) readsSignal(w *pulse.Wire) bool {
	if w.Node == nil || flow.IsVariable(w) {
		return w.Value == nil
	}
	if t.reading == nil {
		t.reading = map[*pulse.Wire]bool{}
	}
	reads, known := t.reading[w]
	if !known {
		reads = slices.ContainsFunc(w.Node.Inputs, t.readsSignal)
		t.reading[w] = reads
	}
	return reads
}

// by applies a function of x and a number, unless the number changes nothing.
func (n *node) by(function string, x *pulse.Wire, number float32) *pulse.Wire {
	if (number == 1 && (function == "Mul" || function == "PRelu")) || (number == 0 && function == "Add") {
		return x
	}
	return n.apply(function, x, n.like(x, number))
}

// activationDefaults holds alpha and beta, for the activations that have them.
var activationDefaults = map[string][]float32{
	"LeakyRelu": {0.01}, "Elu": {1}, "Celu": {1}, "ThresholdedRelu": {1}, "Swish": {1}, "HardSigmoid": {0.2, 0.5},
	"Selu": {1.67326319217681884765625, 1.05070102214813232421875}, "Affine": {1, 0}, "ScaledTanh": {1, 1},
}

func importActivation(n *node) *pulse.Wire {
	defaults := append(append([]float32{}, activationDefaults[n.Type]...), 0, 0)
	return n.activate(n.Type, n.in(0), n.float("alpha", defaults[0]), n.float("beta", n.float("gamma", defaults[1])))
}

func (n *node) activate(name string, x *pulse.Wire, alpha, beta float32) *pulse.Wire {
	switch name {
	case "LeakyRelu":
		return n.by("PRelu", x, alpha)
	case "Elu":
		return n.by("PRelu", n.apply("Elu", x), alpha)
	case "Celu":
		if alpha == 1 {
			return n.apply("Elu", x)
		}
		curve := "Elu"
		if alpha < 0 {
			curve = "Expm1"
		}
		return n.apply("Add", n.apply("Relu", x), n.by("Mul", n.apply(curve, n.by("Div", n.by("Min", x, 0), alpha)), alpha))
	case "Selu":
		return n.by("Mul", n.activate("Elu", x, alpha, 0), beta)
	case "Affine":
		return n.by("Add", n.by("Mul", x, alpha), beta)
	case "HardSigmoid":
		return n.by("Min", n.by("Max", n.activate("Affine", x, alpha, beta), 0), 1)
	case "HardSwish":
		return n.apply("Mul", x, n.activate("HardSigmoid", x, 1.0/6, 0.5))
	case "Mish":
		return n.apply("Mul", x, n.apply("Tanh", n.apply("Softplus", x)))
	case "Swish":
		return n.apply("Mul", x, n.apply("Sigmoid", n.by("Mul", x, alpha)))
	case "Softsign":
		return n.apply("Div", x, n.by("Add", n.apply("Abs", x), 1))
	case "ScaledTanh":
		return n.by("Mul", n.apply("Tanh", n.by("Mul", x, beta)), alpha)
	case "ThresholdedRelu":
		return n.add(tensor.Where(), n.by("Greater", x, alpha), x, n.g.Scalar(0))
	case "Gelu":
		if n.text("approximate", "none") == "tanh" {
			// (1 + tanh(u)) / 2 is sigmoid(2u).
			const slope = 2 * math.Sqrt2 / math.SqrtPi
			inner := n.apply("Mul", x, n.activate("Affine", n.apply("Mul", x, x), 0.044715*slope, slope))
			return n.apply("Mul", x, n.apply("Sigmoid", inner))
		}
	}
	return n.apply(name, x)
}

func importGemm(n *node) *pulse.Wire {
	a, b := n.in(0), n.in(1)
	if n.flag("transA") && len(a.Shape) > 1 {
		a = n.add(tensor.MoveAxis(-1, -2), a)
	}
	if n.flag("transB") {
		b = n.transpose(b, 1, 0)
	}
	y := n.by("Mul", n.add(tensor.MatMul(), a, b), n.float("alpha", 1))
	if beta := n.float("beta", 1); n.has(2) && beta != 0 {
		y = n.apply("Add", y, n.by("Mul", n.in(2), beta))
	}
	return y
}
