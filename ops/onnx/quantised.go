package onnx

import (
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/onnx/internal/format"
	"github.com/pulsed/pulsed/ops/quant"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

// Every spelling of a quantised model is read as floats between a Dequantize and a Quantize, and
// quant.Fuser turns that into integer ops. Ordinary operators see counts as the int32 wires that they
// know. Those are casts of narrow wires, which a quantised operator looks through.

// A deferred value has no wire yet, since its reader decides what to make of it.
type deferred interface {
	// plain returns it as an ordinary operator needs it.
	plain(t *target) *value
}

// A quantisedOperator sees deferred values and narrow constants. One that is also an ordinary operator
// returns nil to leave the node to that.
type quantisedOperator func(n *node) []*value

func oneValue(f func(n *node) *value) quantisedOperator {
	return func(n *node) []*value {
		if v := f(n); v != nil {
			return []*value{v}
		}
		return nil
	}
}

const microsoft = "com.microsoft::"

var quantisedOnly, onDeferred map[string]quantisedOperator

// The tables refer to the registry, through the ordinary operators, so they cannot be part of its initial value.
func init() {
	quantisedOnly, onDeferred = quantisedOperators(), deferredReaders()
	for name := range quantisedOnly {
		registry.operators[name] = nil
	}
}

// quantisedOperators lists the operators that only quantised models have.
func quantisedOperators() map[string]quantisedOperator {
	all := map[string]quantisedOperator{
		"QuantizeLinear": oneValue(importQuantize), microsoft + "QuantizeLinear": oneValue(importQuantize),
		"DequantizeLinear": oneValue(importDequantize), microsoft + "DequantizeLinear": oneValue(importDequantize),

		"QLinearConv": oneValue(importQLinearConv), "QLinearMatMul": qLinearBinary("MatMul"), microsoft + "QGemm": oneValue(importQGemm),
		microsoft + "QLinearAdd": qLinearBinary("Add"), microsoft + "QLinearMul": qLinearBinary("Mul"),
		microsoft + "QLinearConcat": oneValue(importQLinearConcat), microsoft + "QLinearWhere": oneValue(importQLinearWhere),

		"DynamicQuantizeLinear": importDynamicQuantize, "MatMulInteger": integerProduct("MatMul"), "ConvInteger": integerProduct("Conv"),
		microsoft + "DynamicQuantizeMatMul": oneValue(importDynamicMatMul), microsoft + "MatMulIntegerToFloat": oneValue(importMatMulToFloat),
		microsoft + "DynamicQuantizeLSTM": importDynamicLSTM,
	}
	for _, name := range []string{"Sigmoid", "LeakyRelu", "Softmax", "AveragePool", "GlobalAveragePool", "ReduceMean"} {
		all[microsoft+"QLinear"+name] = qLinearUnary(name)
	}
	return all
}

// deferredReaders lists the ordinary operators that can do better than ask for a deferred value's wire.
func deferredReaders() map[string]quantisedOperator {
	all := map[string]quantisedOperator{"Cast": oneValue(castSums), "Mul": oneValue(scaleSums), "Gather": oneValue(gatherCounts)}
	for _, name := range []string{"Conv", "ConvTranspose", "MatMul", "Gemm"} {
		all[name] = oneValue(func(n *node) *value { return n.product(false) })
	}
	for _, name := range []string{"Identity", "Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Slice", "Split", "Shape", "Pad", "GatherElements"} {
		all[name] = moveDeferred
	}
	all["MaxPool"], all["Resize"] = oneValue(onCountsAsFloats), oneValue(onCountsAsFloats)
	return all
}

// importQuantised reports whether the node is a quantised model's, and imports it if so.
func (s *scope) importQuantised(proto *format.Node) bool {
	operator := quantisedOnly[qualified(proto)]
	if operator != nil && operatorFor(proto) != nil {
		return false // The user has registered one of that name.
	}
	if operator == nil && slices.ContainsFunc(proto.Inputs, s.mayBeQuantised) {
		operator = onDeferred[qualified(proto)]
	}
	if operator == nil {
		return false
	}
	n := &node{Node: proto, scope: s, values: make([]*value, len(proto.Inputs))}
	for i, name := range proto.Inputs {
		if name != "" {
			n.values[i] = s.findQuantised(name)
		}
	}
	s.g.Label(nameOf(proto))
	n.check()
	n.value(0)
	results := operator(n)
	for i, name := range proto.Outputs {
		if results != nil && name != "" && i >= len(results) {
			n.fail(fault.Unsupported, "its output %d is not supported", i)
		} else if results != nil && name != "" {
			s.values[name] = results[i]
		}
	}
	return results != nil
}

// definitionOf returns the value of a name, or its initializer. Both are set once that has been decoded.
func (s *scope) definitionOf(name string) (*value, *format.Tensor) {
	for at := s; at != nil; at = at.outer {
		if at.values[name] != nil || at.weights[name] != nil {
			return at.values[name], at.weights[name]
		}
	}
	return nil, nil
}

func (s *scope) mayBeQuantised(name string) bool {
	v, initializer := s.definitionOf(name)
	if initializer != nil {
		return narrowTypes[initializer.Type] != 0
	}
	return v != nil && (v.deferred != nil || narrowTypes[v.code] != 0)
}

// findQuantised is find for an operator that takes deferred values and narrow constants as they are.
func (s *scope) findQuantised(name string) *value {
	v, initializer := s.definitionOf(name)
	if v != nil && v.deferred != nil {
		return v
	}
	if initializer == nil || narrowTypes[initializer.Type] == 0 {
		return s.find(name)
	}
	x, err := decodeNarrow(initializer)
	if err != nil {
		return &value{Wire: s.g.Fail(fault.Wrap(err, fault.Malformed, "tensor %q", name))}
	}
	return &value{Wire: s.g.Const(x), element: elementOf(initializer.Type)}
}

// ordinary returns a value as an ordinary operator needs it.
func (t *target) ordinary(v *value) *value {
	switch {
	case v == nil:
	case v.deferred != nil:
		return v.deferred.plain(t)
	case v.Wire != nil && v.Type.Narrow():
		return widened(v.Wire)
	}
	return v
}

// widened returns the value of a wire of counts.
func widened(counts *pulse.Wire) *value {
	v := &value{Wire: counts.Then(tensor.Cast(pulse.Int32))}
	for code, narrow := range narrowTypes {
		if narrow == counts.Type {
			v.code = code
		}
	}
	return v
}

// value returns an input that must be there, and may be deferred.
func (n *node) value(i int) *value {
	if !n.has(i) || n.values[i].deferred == nil {
		n.in(i)
	}
	return n.values[i]
}

// valueOrNil returns an input, or nil.
func (n *node) valueOrNil(i int) *value {
	if !n.has(i) {
		return nil
	}
	return n.values[i]
}

// wire returns the wire of a value, which may be deferred.
func (n *node) wire(v *value) *pulse.Wire {
	w := n.ordinary(v).Wire
	n.check()
	if w == nil {
		n.fail(fault.Unsupported, "it takes no sequence")
	}
	return w
}

// counts returns an input of one or two bytes as a narrow wire, and any other as it is.
func (n *node) counts(i int) *pulse.Wire {
	v := n.value(i)
	if v.deferred != nil {
		v = n.ordinary(v)
	}
	n.check()
	narrow := narrowTypes[v.code]
	if narrow == 0 || v.Type == narrow {
		return v.Wire
	}
	if counts := quant.Uncast(v.Wire, narrow); counts != nil {
		return counts
	}
	return n.cast(v.Wire, narrow)
}

// as returns the node as another type of the default domain, with other inputs.
func (n *node) as(kind string, inputs ...*value) *node {
	proto := *n.Node
	proto.Name, proto.Type, proto.Domain = nameOf(n.Node), kind, ""
	return &node{Node: &proto, scope: n.scope, values: slices.Clone(inputs)}
}

// inFloats imports the node as an ordinary one.
func (n *node) inFloats() []*value {
	plain := n.as(n.Type, n.values...)
	for i, v := range plain.values {
		plain.values[i] = n.ordinary(v)
	}
	n.check()
	return plain.inOwnTypes()
}

// isSignal reports whether a wire holds steps of the signal. Positions and T×T scores do not: the passes
// must see their arithmetic in order to stream them, so they stay floats, as in the float model.
func (t *target) isSignal(w *pulse.Wire) bool {
	_, atMostOneTimeAxis := pulse.Fact{Type: w.Type, Shape: w.Shape[w.TimeAxis()+1:]}.Static()
	return atMostOneTimeAxis && t.readsSignal(w)
}

// moveDeferred rearranges a value that is to stay deferred.
func moveDeferred(n *node) []*value {
	switch v := n.values[0].deferred.(type) {
	case *unrounded:
		if n.Type != "Pad" || (v.dynamic == nil && n.opset >= 11) {
			return v.moved(n)
		}
	case *stored:
		switch n.Type {
		case "Transpose":
			return []*value{{deferred: v.transposed(n, n.ints("perm"))}}
		case "Identity":
			return n.values[:1]
		}
	}
	return nil
}

// gatherCounts keeps a table of embeddings as bytes.
func gatherCounts(n *node) *value {
	if v, is := n.values[0].deferred.(*unrounded); is {
		return v.moved(n)[0]
	}
	indices, gather := n.wire(n.value(1)), tensor.Gather(n.int("axis", 0))
	table, isStored := n.values[0].deferred.(*stored)
	switch {
	case !n.isSignal(indices):
	case isStored && table.isUniform():
		return &value{Wire: n.fuser.Dequantize(n.add(gather, n.g.Const(table.counts), indices), table.format())}
	case n.values[0].Wire != nil && n.in(0).Type.Narrow():
		return widened(n.add(gather, n.in(0), indices))
	}
	return nil
}

// onCountsAsFloats imports an operator that has kernels only for floats, and rounds its result.
func onCountsAsFloats(n *node) *value {
	if v, is := n.values[0].deferred.(*unrounded); is {
		return v.moved(n)[0]
	}
	narrow := narrowTypes[n.values[0].code]
	if narrow == 0 || n.in(0).Value != nil {
		return nil
	}
	counts, whole := quant.Uncast(n.in(0), narrow), quant.Format{Type: narrow, Scale: 1}
	if counts == nil {
		return nil
	}
	n.values[0] = &value{Wire: n.fuser.Dequantize(counts, whole)}
	return widened(n.fuser.Quantize(n.inFloats()[0].Wire, whole))
}
