package tflite

import (
	"math"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/quant"
	"github.com/pulsed/pulsed/ops/quant/fixed"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

// fixedPoint holds the operators whose first input is quantised. One that returns nil leaves the node to anyType.
var fixedPoint = map[string]operator{
	"ABS": onCounts(fixed.Abs), "LOG": onCounts(fixed.Log), "RSQRT": onCounts(fixed.InverseRoot),
	"LOGISTIC": onCounts(fixed.Logistic), "TANH": onCounts(fixed.Tanh), "NEG": onCounts(fixed.Neg), "SQRT": onCounts(fixed.Root),
	"RELU": fixedRelu(0, math.MaxFloat32), "RELU6": fixedRelu(0, 6), "RELU_0_TO_1": fixedRelu(0, 1), "RELU_N1_TO_1": fixedRelu(-1, 1),
	"ELU": onCounts(fixed.Elu), "EXP": onCounts(fixed.Exp), "HARD_SWISH": onCounts(fixed.HardSwish),
	"GELU":       single(importFixedGelu),
	"LEAKY_RELU": single(importFixedLeakyRelu),

	"ADD": single(importFixedSum), "SUB": single(importFixedSum),
	"MUL": onPairs(fixed.Binary.Mul), "DIV": onPairs(fixed.Binary.Div), "PRELU": single(importFixedPRelu),
	"SQUARED_DIFFERENCE": onPairs(fixed.Binary.SquaredDifference),
	"MAXIMUM":            fixedExtreme("Max"), "MINIMUM": fixedExtreme("Min"),
	"EQUAL": fixedComparison(fixed.Equal), "NOT_EQUAL": fixedComparison(fixed.Less | fixed.Greater),
	"LESS": fixedComparison(fixed.Less), "LESS_EQUAL": fixedComparison(fixed.Less | fixed.Equal),
	"GREATER": fixedComparison(fixed.Greater), "GREATER_EQUAL": fixedComparison(fixed.Greater | fixed.Equal),

	"SOFTMAX": single(importFixedSoftmax), "LOG_SOFTMAX": onCounts(fixed.LogSoftmax), "L2_NORMALIZATION": onCounts(fixed.L2Normalize),
	"MEAN": fixedReduction(fixed.Mean), "SUM": fixedReduction(fixed.Sum), "REDUCE_PROD": fixedReduction(fixed.Prod),
	"REDUCE_MAX": choosing(reduction("Max")), "REDUCE_MIN": choosing(reduction("Min")), "TOPK_V2": choosing(importTopK),
	"ARG_MAX": choosing(extremePlace(tensor.ArgMax)), "ARG_MIN": choosing(extremePlace(tensor.ArgMin)),
	"AVERAGE_POOL_2D": single(importFixedPool), "MAX_POOL_2D": single(importFixedPool),
	"RESIZE_BILINEAR": single(importFixedResize),
	"CONCATENATION":   importRescaledConcatenation,
	"BATCH_MATMUL":    importFixedMatMul,

	"LSTM": single(importFixedLSTM), "UNIDIRECTIONAL_SEQUENCE_LSTM": single(importFixedLSTM), "SVDF": single(importFixedSVDF),
}

// counts returns the format of an input, and countsOut that of the output, which must be quantised.
func (n *node) counts(i int) quant.Format { return n.quantised(n.format(i)) }
func (n *node) countsOut() quant.Format   { return n.quantised(n.outFormat(0)) }

func (n *node) quantised(f quant.Format) quant.Format {
	if !f.Type.Narrow() {
		n.fail(fault.Unsupported, "it mixes quantised tensors with %v", f.Type)
	}
	return f
}

func onCounts(op func(from, to quant.Format) pulse.Op) operator {
	return single(func(n *node) *pulse.Wire { return n.tabulated(op(n.counts(0), n.countsOut())) })
}

// opsPerTable is about how many operators load in the time and the memory of a table for 16 bits.
const opsPerTable = 256

// tabulated applies an op that may have computed its result for every count.
func (n *node) tabulated(op pulse.Op) *pulse.Wire {
	if n.in(0).Type.Size() > 1 {
		n.spend(opsPerTable)
	}
	return n.add(op, n.in(0))
}

func fixedRelu(low, high float32) operator {
	return onCounts(func(from, to quant.Format) pulse.Op { return fixed.Relu(from, to, low, high) })
}

func importFixedGelu(n *node) *pulse.Wire {
	return n.tabulated(fixed.Gelu(n.counts(0), n.countsOut(), n.flag("approximate")))
}

func importFixedLeakyRelu(n *node) *pulse.Wire {
	return n.tabulated(fixed.LeakyRelu(n.counts(0), n.countsOut(), n.float("alpha")))
}

func importFixedSoftmax(n *node) *pulse.Wire {
	if beta := n.float("beta"); !(beta >= 0 && beta <= math.MaxFloat32) {
		n.fail(fault.Unsupported, "its beta is %g, and must be 0 or more", beta)
	}
	return n.add(fixed.Softmax(n.counts(0), n.countsOut(), n.float("beta")), n.in(0))
}

func (n *node) binary() fixed.Binary {
	f := fixed.Binary{A: n.counts(0), B: n.counts(1), Out: n.countsOut()}
	f.Least, f.Most = n.activationRange()
	return f
}

func onPairs(op func(fixed.Binary) pulse.Op) operator {
	return single(func(n *node) *pulse.Wire { return n.add(op(n.binary()), n.in(0), n.in(1)) })
}

// importFixedPRelu widens the slopes, which stay bytes in a 16-bit model.
func importFixedPRelu(n *node) *pulse.Wire {
	return n.add(n.binary().PRelu(), n.in(0), n.cast(n.in(1), n.in(0).Type))
}

func importFixedSum(n *node) *pulse.Wire {
	f, subtract := n.binary(), n.op.Name == "SUB"
	op := f.ShiftedSum(subtract)
	if op == nil || !n.flag("pot_scale_int16") {
		op = quant.Sum{A: f.A, B: f.B, Out: f.Out, Subtract: subtract, Clamp: true, Min: f.Least, Max: f.Most, Rules: quant.LiteRT}.Op()
	}
	return n.add(op, n.in(0), n.in(1))
}

func fixedComparison(ways fixed.Order) operator {
	return single(func(n *node) *pulse.Wire {
		return n.add(fixed.Compare(n.counts(0), n.counts(1), ways), n.in(0), n.in(1))
	})
}

// fixedExtreme compares counts, whatever their scales.
func fixedExtreme(function string) operator {
	return single(func(n *node) *pulse.Wire {
		return n.add(fixed.AsCounts(n.countsOut().Type), n.apply(function, n.add(fixed.AsFloats(), n.in(0)), n.add(fixed.AsFloats(), n.in(1))))
	})
}

// choosing runs an operator that only picks among its first input's values, or gives their places, on floats.
func choosing(convert operator) operator {
	return func(n *node) []*pulse.Wire {
		onFloats := *n
		onFloats.values = slices.Concat([]*value{{Wire: n.add(fixed.AsFloats(), n.in(0))}}, n.values[1:])
		results := convert(&onFloats)
		if results[0].Type == pulse.Float32 {
			results[0] = n.add(fixed.AsCounts(n.in(0).Type), results[0])
		}
		return results
	}
}

func fixedReduction(op func(from, to quant.Format, axes []int) pulse.Op) operator {
	return single(func(n *node) *pulse.Wire {
		axes := n.reducedAxes()
		return n.dropReduced(n.add(op(n.counts(0), n.countsOut(), axes), n.in(0)), axes)
	})
}

func importFixedPool(n *node) *pulse.Wire {
	x := n.channelsFirst(n.shaped(0, 4))
	if kernel, geometry := n.pool(); n.op.Name == "MAX_POOL_2D" {
		x = n.add(fixed.AsCounts(x.Type), n.add(tensor.MaxPool(kernel, geometry), n.add(fixed.AsFloats(), x)))
	} else {
		x = n.add(fixed.AveragePool(kernel, geometry), x)
	}
	return n.clamped(n.channelsLast(x))
}

// clamped applies the node's fused activation to counts.
func (n *node) clamped(x *pulse.Wire) *pulse.Wire {
	if !n.flag("fused_activation_function") {
		return x
	}
	least, most := n.activationRange()
	return n.add(quant.Table(x.Type, x.Type, func(count int32) int32 { return min(max(count, least), most) }), x)
}

func importFixedResize(n *node) *pulse.Wire {
	how := fixed.Bilinear{Sizes: [2]pulse.Dim(listing(n, n.sizes(1), 2)), AlignCorners: n.flag("align_corners"), HalfPixel: n.flag("half_pixel_centers")}
	return n.add(how.Resize(), n.in(0))
}

// importRescaledConcatenation is for uint8, the one type whose parts may differ in format.
func importRescaledConcatenation(n *node) []*pulse.Wire {
	if n.in(0).Type != pulse.Uint8 {
		return nil
	}
	parts := n.all()
	for i, part := range parts {
		if n.counts(i) != n.countsOut() {
			parts[i] = n.add(fixed.Rescale(n.counts(i), n.countsOut()), part)
		}
	}
	return []*pulse.Wire{n.clamped(n.joined(parts, n.axis(n.int("axis"), n.rank(0))))}
}

// importFixedMatMul leaves a matrix of constant weights to the products.
func importFixedMatMul(n *node) []*pulse.Wire {
	if w := n.in(1); w.Value != nil && len(w.Shape) == 2 && w.Type.Size() == 1 {
		return nil
	}
	operands := n.all()
	for i, flag := range listing(n, []string{"adj_x", "adj_y"}, len(operands)) {
		if n.flag(flag) {
			operands[i] = n.add(tensor.MoveAxis(-1, -2), operands[i])
		}
	}
	return []*pulse.Wire{n.add(n.binary().MatMul(), operands...)}
}
