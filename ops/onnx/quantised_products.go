package onnx

import (
	"math"
	"slices"

	"github.com/pulsed/pulsed/ops/quant"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// A stored value is a dequantised constant. It stays counts for a product, and becomes floats for any other reader.
type stored struct {
	counts *pulse.Tensor
	quant.Weights
	floats *value
}

func (s *stored) isUniform() bool      { return isUniform(s.Weights) }
func (s *stored) format() quant.Format { return uniform(s.Weights, s.counts.Type) }

func (s *stored) plain(t *target) *value {
	switch {
	case s.floats != nil && s.floats.Graph() == t.g:
	case s.isUniform() && s.Scales[0] > 0:
		s.floats = &value{Wire: t.fuser.Dequantize(t.g.Const(s.counts), s.format())}
	default:
		s.floats = &value{Wire: t.g.Const(s.Real(s.counts))}
	}
	return s.floats
}

// transposed reverses the axes if there is no order.
func (s *stored) transposed(n *node, order []int) *stored {
	rank := len(s.counts.Shape)
	if order == nil {
		order = upTo(rank)
		slices.Reverse(order)
	}
	moved := &stored{counts: n.transpose(n.g.Const(s.counts), order...).Value, Weights: s.Weights}
	moved.Axis = slices.IndexFunc(order, func(axis int) bool { return n.axis(axis, rank) == s.Axis })
	return moved
}

// product imports a Conv, ConvTranspose, MatMul or Gemm whose weights are stored as bytes, with floats
// as its result. It returns nil for any other node. With dynamic, it may round the rows of a float input.
func (n *node) product(dynamic bool) *value {
	weightAxis, isProduct := map[string]int{"Conv": 0, "ConvTranspose": 1, "MatMul": 1, "Gemm": 1 - n.int("transB", 0)&1}[n.Type]
	if !isProduct {
		return nil
	}
	weights, isStored := n.value(1).deferred.(*stored)
	x, isMatrix := n.wire(n.value(0)), n.Type == "MatMul" || n.Type == "Gemm"
	switch {
	case !isStored || weights.counts.Type.Size() != 1 || weights.counts.Len() == 0 || slices.Min(weights.Scales) < 0:
	case x.Type != pulse.Float32 || !n.isSignal(x):
	case !weights.isUniform() && weights.Axis != weightAxis:
	case isMatrix && len(weights.counts.Shape) == 2:
		return &value{Wire: n.matrixProduct(x, weights, dynamic)}
	case !isMatrix && (!n.has(2) || n.wire(n.values[2]).Value != nil):
		return &value{Wire: n.convolution(x, weights, dynamic)}
	}
	return nil
}

func (n *node) convolution(x *pulse.Wire, weights *stored, dynamic bool) *pulse.Wire {
	shapes := n.as(n.Type, &value{Wire: x}, &value{Wire: n.g.Const(weights.counts)})
	format, plain := weights.Weights, pulse.Op(nil)
	if n.Type == "Conv" {
		plain = shapes.convOp()
	} else {
		// Its weights have an axis for the outputs of one group.
		plain = shapes.convTransposeOp()
		format.Scales, format.Zeros = forEachGroup(format.Scales, n.int("group", 1)), forEachGroup(format.Zeros, n.int("group", 1))
	}
	var bias *pulse.Tensor
	if n.has(2) {
		bias = n.cast(n.wire(n.values[2]), pulse.Float32).Value
	}
	p, in := n.arithmetic(x, weights.counts, format, bias)
	p.Dynamic = dynamic
	return n.add(p.Of(plain), in...)
}

func forEachGroup[T any](values []T, groups int) []T {
	if len(values) == 1 {
		return values
	}
	return slices.Repeat(values, groups)
}

func (n *node) matrixProduct(x *pulse.Wire, weights *stored, dynamic bool) *pulse.Wire {
	n.multipliesBytes = true
	if n.flag("transA") {
		x = n.moveCounts(x, tensor.MoveAxis(-1, -2))
	}
	if n.flag("transB") {
		weights = weights.transposed(n, nil)
	}
	var added *pulse.Wire
	if beta := n.float("beta", 1); n.has(2) && beta != 0 {
		added = n.by("Mul", n.wire(n.values[2]), beta)
	}
	alpha, cols := n.float("alpha", 1), sym.Const(weights.counts.Shape[1])
	var bias *pulse.Tensor
	if added != nil && alpha == 1 && added.Value != nil && volume(added.Shape) == cols && len(added.Shape) > 0 && added.Shape[len(added.Shape)-1] == cols {
		bias, added = n.reshape(added, cols).Value, nil
	}
	p, in := n.arithmetic(x, weights.counts, weights.Weights, bias)
	p.Dynamic = dynamic
	y := n.by("Mul", n.add(p.MatMul(), in...), alpha)
	if added != nil {
		return n.apply("Add", y, added)
	}
	return y
}

// moveCounts rearranges floats, and their counts first if they have any.
func (n *node) moveCounts(x *pulse.Wire, move pulse.Op) *pulse.Wire {
	if counts, format := n.fuser.Counts(x); counts != nil {
		return n.fuser.Dequantize(n.add(move, counts), format)
	}
	return n.add(move, x)
}

// arithmetic returns a product that gives floats, and its inputs. It multiplies integers if x was
// dequantised from bytes. bias may be nil.
func (n *node) arithmetic(x *pulse.Wire, weights *pulse.Tensor, format quant.Weights, bias *pulse.Tensor) (quant.Product, []*pulse.Wire) {
	p := quant.Product{In: quant.Float, Out: quant.Float, Scales: format.Scales, Zeros: format.Zeros}
	if counts, from := n.fuser.Counts(x); counts != nil && counts.Type.Size() == 1 {
		if sums, fits := inSums(bias, from.Scale, format.Scales); fits {
			x, p.In, bias = counts, from, sums
		}
	}
	in := []*pulse.Wire{x, n.g.Const(weights)}
	if bias != nil {
		in = append(in, n.g.Const(bias))
	}
	return p, in
}

// inSums returns a bias in the units of a product's sums, if it leaves them room in 32 bits.
func inSums(bias *pulse.Tensor, inputScale float32, weightScales []float32) (_ *pulse.Tensor, fits bool) {
	if bias == nil {
		return nil, true
	}
	sums := pulse.NewTensor(pulse.Int32, bias.Shape...)
	for i, value := range bias.Floats {
		count := math.Round(float64(value) / float64(inputScale*weightScales[i%len(weightScales)]))
		if !(math.Abs(count) <= 1<<30) {
			return nil, false
		}
		sums.Ints[i] = int64(count)
	}
	return sums, true
}

// floatProduct is product for any node, whatever its weights.
func (n *node) floatProduct(dynamic bool) *value {
	if result := n.product(dynamic); result != nil {
		return result
	}
	return n.inFloats()[0]
}
