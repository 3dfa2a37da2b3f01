package onnx

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/onnx/internal/format"
	"github.com/pulsed/pulsed/ops/quant"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// This file reads fixed scales: QuantizeLinear, DequantizeLinear, and the QLinear operators.

// formatAt returns the scales and zero points that are the given inputs. They differ along an axis of
// a tensor with this shape, if they are several. A scale of -1 is none, and stands for 1.
func (n *node) formatAt(scale, zero int, shape []pulse.Dim, axis int) quant.Weights {
	w := quant.Weights{Scales: []float32{1}, Zeros: n.zeroPoints(zero)}
	if scale >= 0 {
		w.Scales = n.parameter(scale).Floats
	}
	if n.int("block_size", 0) != 0 {
		n.fail(fault.Unsupported, "it has a scale for each block; quantise the model with one for each tensor or channel")
	}
	for _, count := range []int{len(w.Scales), len(w.Zeros)} {
		if count == 1 {
			continue
		}
		w.Axis = n.axis(axis, len(shape))
		if count == 0 || shape[w.Axis] != sym.Const(count) {
			n.fail(fault.BadShape, "it has %d scales or zero points, for an axis of %v", count, shape[w.Axis])
		}
	}
	return w
}

// parameter returns a scale or a zero point.
func (n *node) parameter(i int) *pulse.Tensor {
	if n.value(i).deferred != nil {
		n.values[i] = n.ordinary(n.values[i])
	}
	n.check()
	return n.constant(i)
}

func (n *node) zeroPoints(i int) (zeros []int32) {
	if !n.has(i) {
		return []int32{0}
	}
	x := n.parameter(i)
	if isReal(x.Type) {
		n.fail(fault.BadType, "its zero point must be an integer")
	}
	for j := range x.Len() {
		zeros = append(zeros, int32(x.Int(j)))
	}
	return zeros
}

func isUniform(w quant.Weights) bool { return len(w.Scales) == 1 && len(w.Zeros) == 1 }

func uniform(w quant.Weights, t pulse.DType) quant.Format {
	return quant.Format{Type: t, Scale: w.Scales[0], Zero: w.Zeros[0]}
}

// broadcastable returns the scales and zero points as float wires that suit a tensor of so many axes.
func (n *node) broadcastable(w quant.Weights, rank int) (scales, zeros *pulse.Wire) {
	along := func(values []float32) *pulse.Wire {
		if len(values) == 1 {
			return n.g.Scalar(values[0])
		}
		return n.g.Const(pulse.Floats(values, append([]int{len(values)}, slices.Repeat([]int{1}, rank-w.Axis-1)...)...))
	}
	var points []float32
	for _, point := range w.Zeros {
		points = append(points, float32(point))
	}
	return along(w.Scales), along(points)
}

func importDequantize(n *node) *value { return n.dequantised(0, 1, 2, n.int("axis", 1)) }

// dequantised returns the floats that an input stands for, given the inputs that are its scale and zero point.
func (n *node) dequantised(input, scale, zero, axis int) *value {
	if v, is := n.value(input).deferred.(*unrounded); is && v.hasFormat(n, scale, zero) {
		return v.real
	}
	if v := n.values[input]; v.deferred == nil && v.Value == nil && !n.isSignal(v.Wire) {
		return n.dequantisedInFloats(v.Wire, n.formatAt(scale, zero, v.Shape, axis))
	}
	counts := n.counts(input)
	w := n.formatAt(scale, zero, counts.Shape, axis)
	switch {
	case !counts.Type.Narrow() && counts.Type != pulse.Int32:
		n.fail(fault.BadType, "its input %d is %v, and must be integers of at most 32 bits", input, counts.Type)
	case counts.Value != nil:
		return &value{deferred: &stored{counts: counts.Value, Weights: w}}
	case isUniform(w):
		return &value{Wire: n.fuser.Dequantize(counts, uniform(w, counts.Type))}
	}
	return n.dequantisedInFloats(counts, w)
}

func (n *node) dequantisedInFloats(counts *pulse.Wire, w quant.Weights) *value {
	scales, zeros := n.broadcastable(w, len(counts.Shape))
	return &value{Wire: n.apply("Mul", n.apply("Sub", n.cast(counts, pulse.Float32), zeros), scales)}
}

func importQuantize(n *node) *value {
	return n.quantisedAs(n.value(0), 1, 2, int64(cmp.Or(n.int("output_dtype", 0), 2)))
}

// quantisedAs returns the counts of x, given the inputs that are their scale and zero point. With no
// zero point, they have the given ONNX type.
func (n *node) quantisedAs(x *value, scale, zero int, code int64) *value {
	if n.has(zero) {
		n.parameter(zero)
		code = n.values[zero].code
	}
	narrow := narrowTypes[code]
	if narrow == 0 {
		n.fail(fault.Unsupported, "it can only quantise to integers of 8 or 16 bits")
	}
	x = n.ordinary(x)
	if n.wire(x).Type != pulse.Float32 {
		x = &value{Wire: n.cast(x.Wire, pulse.Float32)}
	}
	floats := x.Wire
	w := n.formatAt(scale, zero, floats.Shape, n.int("axis", 1))
	switch {
	case !isUniform(w):
		scales, zeros := n.broadcastable(w, len(floats.Shape))
		least, most := quant.Format{Type: narrow}.Range()
		counts := n.apply("Add", n.apply("Round", n.apply("Div", floats, scales)), zeros)
		return widened(n.cast(n.by("Min", n.by("Max", counts, float32(least)), float32(most)), narrow))
	case (floats.Value == nil && !n.isSignal(floats)) || losesNothing(floats.Value, uniform(w, narrow)):
		return &value{deferred: n.leaveUnrounded(x, uniform(w, narrow)), element: element{code: code}}
	}
	defer n.check()
	return widened(n.fuser.Quantize(floats, uniform(w, narrow)))
}

// An unrounded value is counts that are kept as the floats which they were to be made of.
type unrounded struct {
	real *value
	// It has a fixed format, or is made by a DynamicQuantizeLinear.
	format  quant.Format
	dynamic *format.Node
}

// leaveUnrounded is for a wire that is no signal. The quantiser drops a Relu that saturation does the
// work of, so that much of the rounding stays.
func (n *node) leaveUnrounded(x *value, to quant.Format) *unrounded {
	least, _ := to.Range()
	if to.Zero == least && !hasNoRange(to) && x.formulas == nil && !neverNegative(x.Wire) {
		x = &value{Wire: n.apply("Relu", x.Wire)}
	}
	return &unrounded{real: x, format: to}
}

// hasNoRange reports whether a format was calibrated on infinities, such as those of a mask.
func hasNoRange(f quant.Format) bool { return math.IsInf(float64(f.Scale), 0) }

// losesNothing reports whether x is a constant that is best left unrounded: a mask, or one number that a count
// stands for all but exactly. Arithmetic on lengths needs the exact one.
func losesNothing(x *pulse.Tensor, f quant.Format) bool {
	if x == nil || hasNoRange(f) || x.Len() != 1 {
		return x != nil && hasNoRange(f)
	}
	number := x.Floats[0]
	return math.Abs(float64(f.Real(f.Count(number, quant.ONNX))-number)) <= 1e-6*math.Abs(float64(number))
}

func neverNegative(w *pulse.Wire) bool {
	if w.Node == nil {
		return w.Value != nil && slices.Min(append(realsOf(w.Value), 0)) == 0
	}
	switch in := w.Node.Inputs; w.Node.Op.Name() {
	case "Softmax", "Exp", "Sigmoid", "Abs", "Relu":
		return true
	case "Reshape", "Transpose", "Slice", "Expand":
		return neverNegative(in[0])
	case "Where":
		return neverNegative(in[1]) && neverNegative(in[2])
	}
	return false
}

func (u *unrounded) plain(t *target) *value {
	if u.dynamic != nil {
		return refuseDynamic(t, u.dynamic)
	}
	return widened(t.fuser.Quantize(u.real.Wire, u.format))
}

// hasFormat reports whether the given inputs of a node are the scale and zero point of these counts.
func (u *unrounded) hasFormat(n *node, scale, zero int) bool {
	if u.dynamic == nil {
		w := n.formatAt(scale, zero, u.real.Shape, n.int("axis", 1))
		return isUniform(w) && uniform(w, u.format.Type) == u.format
	}
	if scale < 0 {
		return false
	}
	s, isScale := n.value(scale).deferred.(*dynamicScale)
	return isScale && s.factor == nil && slices.Equal(s.of, []*format.Node{u.dynamic}) && u.hasZeroPoint(n.valueOrNil(zero))
}

// moved applies an operator that moves elements to the floats.
func (u *unrounded) moved(n *node) []*value {
	float := n.as(n.Type, n.values...)
	float.values[0] = u.real
	if n.Type == "Pad" {
		fill := []float32{u.format.Real(n.zeroPoints(2)[0])}
		float.values = append(float.values, nil, nil)[:max(len(n.values), 3)]
		float.values[2] = &value{Wire: n.g.Const(pulse.Floats(fill))}
	}
	results := float.inFloats()
	for i, result := range results {
		if n.Type != "Shape" {
			results[i] = &value{deferred: &unrounded{result, u.format, u.dynamic}, element: n.values[0].element}
		}
	}
	return results
}

// operand returns the floats of an input that is followed by its scale and its zero point.
func (n *node) operand(i, axis int) *value { return n.dequantised(i, i+1, i+2, axis) }

// requantised imports another type of node on floats, and returns counts whose scale is an input, with
// the zero point after it.
func (n *node) requantised(scale int, float *node) *value {
	return n.quantisedAs(float.floatProduct(false), scale, scale+1, n.value(0).code)
}

func qLinearBinary(kind string) quantisedOperator {
	return oneValue(func(n *node) *value { return n.requantised(6, n.as(kind, n.operand(0, -2), n.operand(3, -1))) })
}

func qLinearUnary(kind string) quantisedOperator {
	return oneValue(func(n *node) *value {
		float := n.as(kind, n.operand(0, 1))
		if kind == "Softmax" && (n.int("opset", 13) < 13) != (n.opset < 13) {
			n.fail(fault.Unsupported, "it follows opset %d, and the model has %d", n.int("opset", 13), n.opset)
		}
		if !strings.HasSuffix(kind, "Pool") || !n.flag("channels_last") {
			return n.requantised(3, float)
		}
		float.values[0] = &value{Wire: n.add(tensor.MoveAxis(-1, 1), n.wire(float.values[0]))}
		return n.quantisedAs(&value{Wire: n.add(tensor.MoveAxis(1, -1), float.inFloats()[0].Wire)}, 3, 4, n.values[0].code)
	})
}

func importQLinearConcat(n *node) *value {
	var parts []*value
	for i := 2; i < len(n.values); i += 3 {
		parts = append(parts, n.operand(i, 1))
	}
	return n.requantised(0, n.as("Concat", parts...))
}

func importQLinearWhere(n *node) *value {
	return n.requantised(7, n.as("Where", n.value(0), n.operand(1, 1), n.operand(4, 1)))
}

// biasAt returns an input that is in the units of a product's sums, or nil. The product's operands are
// inputs 0 and 3.
func (n *node) biasAt(i int) *value {
	if !n.has(i) {
		return nil
	}
	unit := n.apply("Mul", n.reshape(n.g.Const(n.parameter(1))), n.g.Const(n.parameter(4)))
	return &value{Wire: n.apply("Mul", n.cast(n.wire(n.values[i]), pulse.Float32), unit)}
}

func importQLinearConv(n *node) *value {
	return n.requantised(6, n.as("Conv", n.operand(0, 1), n.operand(3, 0), n.biasAt(8)))
}

func importQGemm(n *node) *value {
	float := n.as("Gemm", n.operand(0, 1), n.operand(3, 1-n.int("transB", 0)&1), n.biasAt(6))
	// Its bias is part of the sums, which alpha scales.
	float.Attributes = maps.Clone(n.Attributes)
	if alpha := n.Attributes["alpha"]; alpha != nil {
		float.Attributes["beta"] = alpha
	}
	if n.has(7) {
		return n.requantised(7, float)
	}
	return float.floatProduct(false)
}
