package tensor

import (
	"math"
	"slices"
	"strings"

	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/pulsing"
)

// A sum's rounding error is small beside its largest result, and may be large beside a result in
// which the terms cancel, such as a quiet bin of a spectrum. That is harmless unless what follows
// magnifies small values, as a logarithm does, or jumps, as a floor does. This file finds those sums.

// toleranceDepth is how far below the largest value the tolerance lies, as a natural logarithm.
const toleranceDepth = 4 * math.Ln10

// A sensitivity says how small a value of a wire can be and still affect the outputs. Its zero value
// is that of a wire which nothing reads.
type sensitivity struct {
	// depth is the natural logarithm of the wire's largest value over the smallest that matters.
	depth float64
	// span is the same range as a difference, in the wire's own units. It is finite for decibels that
	// are clamped to a fixed distance below their maximum.
	span float64
}

var (
	ordinary  = sensitivity{toleranceDepth, math.Inf(1)}
	magnified = sensitivity{math.Inf(1), math.Inf(1)}
)

// roundingShows reports whether the rounding of the node that is being lowered could pass the tolerance.
func roundingShows(l *pulsing.Lowering) bool {
	if l.Sensitive == nil {
		l.Sensitive = sensitiveWires(l.Graph, sensitivityOfInput)
	}
	return l.Sensitive[l.Node.Outputs[0]]
}

// quietBinsShow is roundingShows for a spectrum. Its bins lie so far apart that a normalisation or a
// large gain, which is harmless after a layer of a network, can raise one that is mostly rounding.
func quietBinsShow(l *pulsing.Lowering) bool {
	return sensitiveWires(l.Graph, func(n *pulse.Node, input int, after sensitivity) sensitivity {
		s := sensitivityOfInput(n, input, after)
		if amplifies(n, input) {
			s.depth = magnified.depth
		}
		return s
	})[l.Node.Outputs[0]]
}

// largeGain brings the rounding of a spectrum whose peak is 60, as a loud tone's is, up to the tolerance.
const largeGain = 16

// amplifies reports whether a node normalises an input, or may multiply it by a large gain.
func amplifies(n *pulse.Node, input int) bool {
	switch name := n.Op.Name(); name {
	case "Mul":
		factor := n.Inputs[1-input].Value
		return factor != nil && slices.ContainsFunc(factor.Floats, func(v float32) bool { return max(v, -v) >= largeGain })
	case "Div":
		divisor := n.Inputs[1].Value
		return divisor == nil || slices.ContainsFunc(divisor.Floats, func(v float32) bool { return max(v, -v)*largeGain <= 1 })
	default:
		return strings.HasSuffix(name, "Normalize")
	}
}

// sensitiveWires returns the wires of a pulsed graph whose rounding errors could pass the tolerance.
func sensitiveWires(g *pulse.Graph, ofInput func(n *pulse.Node, input int, after sensitivity) sensitivity) map[*pulse.Wire]bool {
	found, sensitive := map[*pulse.Wire]sensitivity{}, map[*pulse.Wire]bool{}
	for _, out := range g.Outputs() {
		found[out.Wire] = ordinary
	}
	// The second round follows state into the next step.
	for _, n := range slices.Backward(slices.Repeat(g.Nodes(), 2)) {
		after := found[n.Outputs[0]]
		sensitive[n.Outputs[0]] = after.depth > 1.01*toleranceDepth
		for i, in := range n.Inputs {
			s := ofInput(n, i, after)
			found[in] = sensitivity{max(found[in].depth, s.depth), max(found[in].span, s.span)}
		}
	}
	return sensitive
}

func sensitivityOfInput(n *pulse.Node, input int, after sensitivity) sensitivity {
	if movesRows(n.Op) {
		return after
	}
	passed := sensitivity{after.depth, math.Inf(1)}
	switch op := n.Op.(type) {
	case *ElementwiseOp:
		return sensitivity{op.depthOfInput(n, input, after), op.spanOfInput(n, input, after.span)}
	case CastOp:
		if opkit.IsFloat(op.To) {
			return after
		}
		return magnified
	case WhereOp, PoolOp, PadOp, ConcatOp, GatherOp, GatherElementsOp, GatherNDOp:
		return passed
	case *ReduceOp:
		if op.Kind == "Max" {
			return sensitivity{depth: after.depth}
		} else if !takesNorm(n) {
			return passed
		}
	case MatMulOp, ConvOp:
		// A bank of filters such as the mel scale's leaves quiet bands quiet.
		if slices.ContainsFunc(n.Inputs[:2], isNonNegativeConstant) {
			return passed
		}
	}
	return ordinary
}

func movesRows(op pulse.Op) bool {
	switch op.(type) {
	case ReshapeOp, TransposeOp, ExpandOp, SliceOp:
		return true
	}
	return pulsing.MovesRows(op)
}

func isNonNegativeConstant(w *pulse.Wire) bool {
	return w.Value != nil && w.Type == pulse.Float32 && !slices.ContainsFunc(w.Value.Floats, func(v float32) bool { return v < 0 })
}

// takesNorm reports whether a reduction sums the squares of more than one complex number. The
// largest values decide such a sum.
func takesNorm(n *pulse.Node) bool {
	factors := OperandsOf(n.Inputs[0], "Mul")
	return factors != nil && factors[0] == factors[1] && opkit.Elements(opkit.StaticShape(n.Inputs[0])) > 2*opkit.Elements(opkit.StaticShape(n.Outputs[0]))
}

func (e *ElementwiseOp) depthOfInput(n *pulse.Node, input int, after sensitivity) float64 {
	switch e.name {
	case "Log":
		return after.span
	case "Sqrt", "PowHalf":
		return 2 * after.depth
	case "Mul":
		if n.Inputs[0] == n.Inputs[1] {
			return after.depth / 2
		}
		return after.depth
	case "Pow":
		if exponent, ok := opkit.ScalarOf(n.Inputs[1], n.Inputs[0]); ok && exponent > 0 {
			return after.depth / float64(exponent)
		}
	case "Div":
		if input == 0 {
			return after.depth
		}
	case "Abs", "Neg", "Relu", "PRelu", "Add", "Sub", "Min", "Max":
		return after.depth
	case "Log1p", "Asinh", "Sign", "Ceil", "Floor", "Round", "Mod", "Fmod", "RoundToFloat16", "RoundToBFloat16":
	case "IsNaN":
		return 0
	default:
		if !e.Predicate {
			return ordinary.depth
		}
	}
	return magnified.depth
}

func (e *ElementwiseOp) spanOfInput(n *pulse.Node, input int, after float64) float64 {
	if e.Arity < 2 {
		return ordinary.span
	}
	x, other := n.Inputs[input], n.Inputs[1-input]
	number, constant := opkit.ScalarOf(other, x)
	switch {
	case e.name == "Max":
		return min(after, dropBelowMaximum(other, x))
	case !constant:
	case e.name == "Add", e.name == "Min", e.name == "Sub" && input == 0:
		return after
	case e.name == "Mul" && number > 0:
		return after / float64(number)
	case e.name == "Div" && number > 0 && input == 0:
		return after * float64(number)
	}
	return ordinary.span
}

// dropBelowMaximum returns d if floor is the maximum of x less a constant d, and otherwise +Inf.
func dropBelowMaximum(floor, x *pulse.Wire) float64 {
	if terms := OperandsOf(beforeMoves(floor), "Sub"); terms != nil {
		drop, constant := opkit.ScalarOf(terms[1], terms[0])
		if top := beforeMoves(terms[0]).Node; constant && top != nil && top.Op.Name() == "ReduceMax" && top.Inputs[0] == x {
			return float64(drop)
		}
	}
	return math.Inf(1)
}

func beforeMoves(w *pulse.Wire) *pulse.Wire {
	for w.Node != nil && len(w.Node.Inputs) == 1 && movesRows(w.Node.Op) {
		w = w.Node.Inputs[0]
	}
	return w
}
