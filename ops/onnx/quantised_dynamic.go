package onnx

import (
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/onnx/internal/format"
	"github.com/pulsed/pulsed/ops/quant"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

// DynamicQuantizeLinear takes one scale from a whole tensor, which would depend on the future and on the
// batch. But that scale only divides a product's input, and multiplies its sums again. So the node's
// results are followed by name until the two meet, and the product is then wired on the floats.

// A dynamicScale is the scales of DynamicQuantizeLinear nodes, times a constant unless that is nil.
type dynamicScale struct {
	of     []*format.Node
	factor *pulse.Wire
}

type dynamicZero struct{ of *format.Node }

// dynamicSums is the result of a product, divided by the scales that its operands were quantised with.
type dynamicSums struct {
	owes []*format.Node
	// product takes floats, or stored weights whose scale is 1.
	product *node
	isFloat bool
}

func (s *dynamicScale) plain(t *target) *value { return refuseDynamic(t, s.of[0]) }
func (z dynamicZero) plain(t *target) *value   { return refuseDynamic(t, z.of) }
func (s dynamicSums) plain(t *target) *value   { return refuseDynamic(t, s.owes[0]) }

func refuseDynamic(t *target, n *format.Node) *value {
	return &value{Wire: t.g.Fail(fault.New(fault.Unsupported,
		"node %q (%s): its scale depends on the whole signal, and does not cancel as it does around MatMulInteger and ConvInteger; "+
			"quantise the model with onnxruntime's quantize_dynamic, or with fixed scales", nameOf(n), n.Type))}
}

func importDynamicQuantize(n *node) []*value {
	return []*value{
		{deferred: &unrounded{real: &value{Wire: n.wire(n.values[0])}, dynamic: n.Node}},
		{deferred: &dynamicScale{of: []*format.Node{n.Node}}},
		{deferred: dynamicZero{n.Node}},
	}
}

func (u *unrounded) hasZeroPoint(v *value) bool {
	return v != nil && u.dynamic != nil && v.deferred == dynamicZero{u.dynamic}
}

func integerProduct(kind string) quantisedOperator {
	return oneValue(func(n *node) *value { return n.sumsOf(kind, 2, 3) })
}

// sumsOf multiplies the first two inputs, less the zero points that are the given ones.
func (n *node) sumsOf(kind string, zeros ...int) *value {
	sums, axes := dynamicSums{product: n.as(kind)}, map[string][]int{"MatMul": {-2, -1}, "Conv": {1, 0}}[kind]
	for i, zero := range zeros {
		var operand *value
		if u, is := n.value(i).deferred.(*unrounded); is && u.hasZeroPoint(n.valueOrNil(zero)) {
			operand, sums.owes = u.real, append(sums.owes, u.dynamic)
		} else {
			operand = n.dequantised(i, -1, zero, axes[i])
		}
		sums.product.values = append(sums.product.values, operand)
	}
	if sums.owes != nil {
		return &value{deferred: sums}
	}
	return &value{Wire: sums.product.wholeSums()}
}

// wholeSums imports a product of whole numbers, and returns its exact result as int32.
func (n *node) wholeSums() *pulse.Wire {
	if result := n.product(false); result != nil && result.Node != nil {
		if sums := quant.Unscaled(result.Wire); sums != nil {
			return sums
		}
	}
	for i, v := range n.values {
		n.values[i] = &value{Wire: n.cast(n.wire(v), pulse.Float64)}
	}
	return n.cast(n.inOwnTypes()[0].Wire, pulse.Int32)
}

func castSums(n *node) *value {
	sums, is := n.values[0].deferred.(dynamicSums)
	sums.isFloat = true
	if !is || storages[int64(n.int("to", 0))].loadsAs != pulse.Float32 {
		return nil
	}
	return &value{deferred: sums}
}

func scaleSums(n *node) *value { return n.scaled(n.value(0), n.value(1)) }

// scaled multiplies a dynamic scale by another, by a constant, or by the sums that it cancels in.
// It returns nil for any other factors.
func (n *node) scaled(a, b *value) *value {
	if _, isScale := a.deferred.(*dynamicScale); !isScale {
		a, b = b, a
	}
	scale, isScale := a.deferred.(*dynamicScale)
	if !isScale {
		return nil
	}
	switch other := b.deferred.(type) {
	case nil:
		if b.Wire != nil && b.Value != nil && b.Type == pulse.Float32 {
			return &value{deferred: &dynamicScale{scale.of, n.times(scale.factor, b.Wire)}}
		}
	case *dynamicScale:
		return &value{deferred: &dynamicScale{slices.Concat(scale.of, other.of), n.times(scale.factor, other.factor)}}
	case dynamicSums:
		reversed := slices.Clone(scale.of)
		slices.Reverse(reversed)
		if other.isFloat && (slices.Equal(other.owes, scale.of) || slices.Equal(other.owes, reversed)) {
			return &value{Wire: other.product.timesFactor(scale.factor)}
		}
	}
	return nil
}

// times multiplies two wires, of which nil stands for 1.
func (n *node) times(a, b *pulse.Wire) *pulse.Wire {
	if a == nil {
		return b
	} else if b == nil {
		return a
	}
	return n.apply("Mul", a, b)
}

// timesFactor imports the product of some dynamicSums, with a constant factor that is its weights'
// scale if it can be.
func (n *node) timesFactor(factor *pulse.Wire) *pulse.Wire {
	defer n.g.Label(n.g.Label(n.Name))
	n = n.as(n.Type, n.values...)
	if weights, is := n.values[1].deferred.(*stored); is && factor != nil && len(factor.Shape) <= 1 {
		scaled, rank := &stored{counts: weights.counts, Weights: weights.Weights}, len(weights.counts.Shape)
		scaled.Scales = factor.Value.Floats
		if len(scaled.Scales) == 1 {
			n.values[1], factor = &value{deferred: scaled}, nil
		} else if n.Type == "MatMul" && rank > 1 && len(scaled.Scales) == weights.counts.Shape[rank-1] {
			n.values[1], factor, scaled.Axis = &value{deferred: scaled}, nil, rank-1
		}
	}
	return n.times(n.floatProduct(true).Wire, factor)
}

func (n *node) plusBias(y *value, i int) *value {
	if !n.has(i) {
		return y
	}
	return &value{Wire: n.apply("Add", n.wire(y), n.wire(n.values[i]))}
}

func importDynamicMatMul(n *node) *value {
	return n.plusBias(n.as("MatMul", n.values[0], n.dequantised(1, 2, 3, -1)).floatProduct(true), 4)
}

func importMatMulToFloat(n *node) *value {
	isDynamic := func(v *value) bool { u, is := v.deferred.(*unrounded); return is && u.dynamic != nil }
	if !isDynamic(n.values[0]) && !isDynamic(n.value(1)) {
		return n.plusBias(n.as("MatMul", n.dequantised(0, 2, 4, -2), n.dequantised(1, 3, 5, -1)).floatProduct(false), 6)
	}
	sums := n.sumsOf("MatMul", 4, 5).deferred.(dynamicSums)
	sums.isFloat = true
	if scale := n.scaled(n.value(2), n.value(3)); scale != nil {
		if y := n.scaled(scale, &value{deferred: sums}); y != nil {
			return n.plusBias(y, 6)
		}
	}
	defer n.check()
	return sums.plain(n.target)
}

// importDynamicLSTM reads an LSTM whose weights are [directions, inputs, gates], and whose last four
// inputs are their scales and zero points.
func importDynamicLSTM(n *node) []*value {
	float := n.as("LSTM", n.values[:min(len(n.values), 8)]...)
	for i := 1; i <= 2; i++ {
		counts := n.counts(i)
		if counts.Value == nil || len(counts.Shape) != 3 || counts.Type.Size() != 1 {
			n.fail(fault.BadShape, "its weights must be constant bytes, with three axes")
		}
		weights := &stored{counts: n.transpose(counts, 0, 2, 1).Value}
		directions, gates := weights.counts.Shape[0], weights.counts.Shape[1]
		weights.Axis = 1
		weights.Scales = forEachGate(n, n.parameter(6+2*i).Floats, directions, gates)
		weights.Zeros = forEachGate(n, n.zeroPoints(7+2*i), directions, gates)
		float.values[i] = &value{Wire: weights.plain(n.target).Wire, stored: weights}
	}
	return float.inFloats()
}

// forEachGate spreads values that are given for each direction, or for each of their gates.
func forEachGate[T any](n *node, values []T, directions, gates int) (all []T) {
	if len(values) != 1 && len(values) != directions && len(values) != directions*gates {
		n.fail(fault.BadShape, "it has %d scales or zero points, for %d directions of %d gates", len(values), directions, gates)
	}
	for _, each := range values {
		all = append(all, slices.Repeat([]T{each}, directions*gates/len(values))...)
	}
	return all
}

// lstm runs one direction of a usual LSTM, on the bytes of its weights if it has any.
func (n *node) lstm(d direction, x *pulse.Wire, states []*pulse.Wire) []*pulse.Wire {
	op, in := tensor.LSTM(d.backward), []*pulse.Wire{x, d.w, d.r, d.bias, states[0], states[1]}
	if n.values[1].stored != nil && d.bias.Value != nil {
		var formats [2]quant.Weights
		for i := range formats {
			weights, direction := n.values[1+i].stored, 0
			if d.backward {
				direction = weights.counts.Shape[0] - 1
			}
			gates := weights.counts.Shape[1]
			formats[i] = quant.Weights{Scales: weights.Scales[direction*gates:][:gates], Zeros: weights.Zeros[direction*gates:][:gates]}
			in[1+i] = n.pick(n.g.Const(weights.counts), 0, direction)
		}
		op = quant.LSTM(d.backward, formats[0], formats[1])
	}
	return n.g.AddAll(op, in...)
}
