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
	"ABS": onCounts(fixed.Abs), "LOG": onCounts(fixed.Log), "RSQRT": onCounts(fixed.InverseRoot), "NEG": onCounts(fixed.Neg), "SQRT": onCounts(fixed.Root),
	"LOGISTIC": giving(shortFractions, onCounts(fixed.Logistic)), "TANH": giving(shortFractions, onCounts(fixed.Tanh)),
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

	"SOFTMAX": giving(probabilities, single(importFixedSoftmax)), "LOG_SOFTMAX": giving(logProbabilities, onCounts(fixed.LogSoftmax)),
	"L2_NORMALIZATION": giving(byteFractions, onCounts(fixed.L2Normalize)),
	"MEAN":             fixedReduction(fixed.Mean), "SUM": fixedReduction(fixed.Sum), "REDUCE_PROD": fixedReduction(fixed.Prod),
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
	if !f.Type.Narrow() || f.Type == pulse.Uint16 {
		n.fail(fault.Unsupported, "it takes quantised int8, uint8 or int16, and has %v", f.Type)
	}
	return f
}

// A tableKey holds all that an operator's table depends on.
type tableKey struct {
	operator string
	from, to quant.Format
	option   float64
}

// opsPerTable is about how many operators load in the time and the memory of a table for 16 bits.
const opsPerTable = 64

// onCounts is an operator that keeps its one input's type, and may compute its result for every count.
func onCounts(op func(from, to quant.Format) pulse.Op) operator {
	return single(func(n *node) *pulse.Wire { return n.tabulated(0, op) })
}

// tabulated makes each table once, since the steps of a loop that is written out all have the same.
func (n *node) tabulated(option float64, op func(from, to quant.Format) pulse.Op) *pulse.Wire {
	key := tableKey{n.op.Name, n.counts(0), n.countsOut(), option}
	if key.from.Type != key.to.Type {
		n.fail(fault.BadType, "it cannot give %v from %v", key.to.Type, key.from.Type)
	}
	if n.tables[key] == nil {
		n.spend(opsPerTable * (key.from.Type.Size() - 1))
		n.tables[key] = op(key.from, key.to)
	}
	return n.add(n.tables[key], n.in(0))
}

// giving is for an operator whose kernel has one format of results for some types.
func giving(formats []quant.Format, convert operator) operator {
	return func(n *node) []*pulse.Wire {
		in, out := n.counts(0), n.countsOut()
		for _, f := range formats {
			if f.Type == in.Type && f.Type == out.Type && (f.Zero != out.Zero || math.Abs(float64(out.Scale/f.Scale)-1) > 1e-3) {
				n.fail(fault.Malformed, "its output is %v, and must be %v", out, f)
			}
		}
		if in.Type == pulse.Int16 && in.Zero != 0 {
			n.fail(fault.Malformed, "its input is %v, and must have a zero point of 0", in)
		}
		return convert(n)
	}
}

// The formats of results that lie between −1 and 1, of probabilities, and of their logarithms.
var (
	shortFractions   = []quant.Format{{Type: pulse.Int16, Scale: 0x1p-15}}
	byteFractions    = []quant.Format{{Type: pulse.Int8, Scale: 0x1p-7}, {Type: pulse.Uint8, Scale: 0x1p-7, Zero: 128}}
	probabilities    = []quant.Format{{Type: pulse.Int8, Scale: 0x1p-8, Zero: -128}, shortFractions[0]}
	logProbabilities = []quant.Format{{Type: pulse.Int8, Scale: 0x1p-4, Zero: 127}, {Type: pulse.Uint8, Scale: 0x1p-4, Zero: 255}}
)

func fixedRelu(low, high float32) operator {
	return onCounts(func(from, to quant.Format) pulse.Op { return fixed.Relu(from, to, low, high) })
}

func importFixedGelu(n *node) *pulse.Wire {
	return n.tabulated(float64(n.int("approximate")), func(from, to quant.Format) pulse.Op { return fixed.Gelu(from, to, n.flag("approximate")) })
}

func importFixedLeakyRelu(n *node) *pulse.Wire {
	return n.tabulated(float64(n.float("alpha")), func(from, to quant.Format) pulse.Op { return fixed.LeakyRelu(from, to, n.float("alpha")) })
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
