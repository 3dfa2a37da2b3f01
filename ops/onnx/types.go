package onnx

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/importer"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

// Half floats travel in float32 wires, and bytes and shorts in int32 wires. This file follows their
// ONNX types through the graph, and rounds or wraps them where that shows. It also converts float64,
// which has wires of its own, at the model's ports.

// An element says what a value's wire does not show of its ONNX type.
type element struct {
	// code is the type, if it is narrower than the wire's, and otherwise 0.
	code int64
	// unrounded is set while a half float may hold more digits than its type has. As in onnxruntime,
	// it keeps them through arithmetic, after which it is computed.
	unrounded, computed bool
	// fromPort marks a float64 input of the model, which has only the digits of a float32.
	fromPort bool
}

func elementOf(code int64) element {
	if kind := storages[code]; kind.bytes < 4 && kind.loadsAs != pulse.Bool {
		return element{code: code}
	}
	return element{}
}

// portType returns the type in which a model takes or gives an ONNX type.
func portType(code int64) pulse.DType {
	if t := storages[code].loadsAs; t != pulse.Float64 {
		return t
	}
	return pulse.Float32
}

// WidenState gives float64 to the state inputs that are declared so. State passes no port.
func (f *onnxFile) WidenState(facts map[string]pulse.Fact, opts Options) {
	for _, in := range f.model.Graph.Inputs {
		if fact := facts[in.Name]; importer.IsState(opts, in.Name) && storages[in.Type].loadsAs == pulse.Float64 {
			fact.Type = pulse.Float64
			if fact.Value != nil {
				fact.Value = pulse.NewGraph().Const(fact.Value).Then(tensor.Cast(pulse.Float64)).Value
			}
			facts[in.Name] = fact
		}
	}
}

// fromPort returns the value of a model's input that is declared with this type.
func fromPort(w *pulse.Wire, code int64) *value {
	if storages[code].loadsAs == pulse.Float64 && w.Type == pulse.Float32 {
		return &value{Wire: w.Then(tensor.Cast(pulse.Float64)), element: element{fromPort: true}}
	}
	return &value{Wire: w, element: elementOf(code)}
}

// toPort returns the wire of a model's output, which is to return as state of this type or else of none.
func (v *value) toPort(state pulse.DType) *pulse.Wire {
	if v.Type == pulse.Float64 && state != pulse.Float64 {
		return v.Then(tensor.Cast(pulse.Float32))
	}
	return v.rounded()
}

func (v *value) rounded() *pulse.Wire {
	if !v.unrounded {
		return v.Wire
	}
	return v.Then(tensor.Elementwise(storages[v.code].rounding))
}

var (
	// selecting lists the operators whose results are among their inputs' elements, besides movedInputs.
	selecting = strings.Fields(`Dropout ReverseSequence Where Trilu GatherND DepthToSpace SpaceToDepth OneHot
		SequenceConstruct SplitToSequence SequenceAt SequenceInsert SequenceErase ConcatFromSequence`)
	// onlyFloat32 lists the operators that round their float64 inputs, as custom ones do too.
	onlyFloat32 = strings.Fields("RNN GRU LSTM Attention")
)

func (n *node) onlyMoves() bool {
	_, moves := movedInputs[n.Type]
	return (moves || slices.Contains(selecting, n.Type)) && n.combination() == ""
}

// inOwnTypes imports a node, and gives its results their ONNX types.
func (n *node) inOwnTypes() []*value {
	if results := n.onControlFlow(); results != nil {
		return results
	}
	n.checkOffset()
	isDouble := func(v *value) bool { return v != nil && v.Wire != nil && v.Type == pulse.Float64 }
	_, known := builtInOperators[qualified(n.Node)]
	narrowed := (!known || slices.Contains(onlyFloat32, n.Type)) && slices.ContainsFunc(n.values, isDouble)
	for i, v := range n.values {
		if narrowed && isDouble(v) {
			n.values[i] = &value{Wire: n.cast(v.Wire, pulse.Float32)}
		}
	}
	results := n.imported()
	for _, result := range results {
		if narrowed && result.Wire != nil && result.Type == pulse.Float32 {
			result.Wire = n.cast(result.Wire, pulse.Float64)
		}
		n.typeResult(result)
	}
	n.check()
	return results
}

// statedType returns the ONNX type that a node gives its result, or 0 if that follows from its data.
func (n *node) statedType() int64 {
	if t := n.attribute("value").Tensor; t != nil {
		return t.Type
	}
	return int64(n.int("to", n.int("dtype", n.int("output_datatype", 0))))
}

// dataElement joins the elements of the inputs from which a result of this type comes.
func (n *node) dataElement(result *value) (joined element) {
	data := n.values
	if only, has := map[string]int{"Pow": 0, "OneHot": 2}[n.Type]; has {
		data = data[only : only+1]
	}
	for _, v := range data {
		if v != nil && (v.Wire == nil || result.Wire == nil || v.Type == result.Type) {
			joined = element{cmp.Or(joined.code, v.code), joined.unrounded || v.unrounded, joined.computed || v.computed, joined.fromPort || v.fromPort}
		}
	}
	return joined
}

func (n *node) typeResult(result *value) {
	stated := n.statedType()
	switch {
	case n.Domain != "":
		return
	case n.Type == "Cast":
		n.typeCast(result, elementOf(stated).code)
	case n.Type == "CastLike":
		n.typeCast(result, n.values[1].code)
	case stated != 0:
		result.element = elementOf(stated)
		return
	case n.onlyMoves():
		result.element = n.dataElement(result)
		return
	default:
		result.element = element{code: n.dataElement(result).code}
		result.computed = storages[result.code].rounding != ""
		result.unrounded = result.computed
	}
	if result.code == 0 {
		return
	}
	result.formulas = nil
	if kind := storages[result.code]; kind.rounding == "" && n.in(0).Type != pulse.Bool {
		result.Wire = n.wrapped(result.Wire, kind)
	} else if result.Value != nil {
		result.Wire, result.unrounded = result.rounded(), false
	}
}

func (n *node) typeCast(result *value, to int64) {
	from := n.values[0]
	if to != 0 && to == from.code {
		result.element = from.element
		return
	}
	keepsDigits := from.computed && to == 0 && result.Type == pulse.Float32
	if from.unrounded && !keepsDigits {
		result.Wire = n.cast(from.rounded(), result.Type)
	}
	result.element = element{code: to, unrounded: storages[to].rounding != "" && from.Type != pulse.Bool}
}

// wrapped brings int32 values into the range of a narrower integer, as overflow does.
func (n *node) wrapped(w *pulse.Wire, kind storage) *pulse.Wire {
	count := float32(int32(1) << (8 * kind.bytes))
	if !kind.signed {
		return n.by("Mod", w, count)
	}
	return n.by("Sub", n.by("Mod", n.by("Add", w, count/2), count), count/2)
}

// largestOffset is the magnitude up to which rounding to float32 stays within the tolerance.
const largestOffset = 1024

// checkOffset refuses a model that takes float64 because its input lies far from zero, as a time
// stamp does. Once the offset is gone, little but the rounding of the input would be left.
func (n *node) checkOffset() {
	if (n.Type != "Sub" && n.Type != "Add") || len(n.values) != 2 {
		return
	}
	for i, v := range n.values {
		if v == nil || !v.fromPort || n.in(1-i).Value == nil {
			continue
		}
		for _, offset := range realsOf(n.in(1 - i).Value) {
			if n.Type == "Add" {
				offset = -offset
			}
			if offset > largestOffset {
				n.fail(fault.Unsupported, "it takes %g from a float64 input, and signals come as float32, which is off by up to %.2g there; "+
					"subtract that from the signal beforehand, and export the model without it", offset, math.Ldexp(offset, -24))
			}
		}
	}
}

// promoted converts to float64 the float32 numbers that an importer has set beside float64 wires.
func (n *node) promoted(in []*pulse.Wire) []*pulse.Wire {
	if !slices.ContainsFunc(in, func(w *pulse.Wire) bool { return w.Type == pulse.Float64 }) {
		return in
	}
	in = slices.Clone(in)
	for i, w := range in {
		if w.Type == pulse.Float32 {
			in[i] = n.cast(w, pulse.Float64)
		}
	}
	return in
}

func isReal(t pulse.DType) bool { return t == pulse.Float32 || t == pulse.Float64 }

// real returns floats as they are, and integers as float64.
func (n *node) real(w *pulse.Wire) *pulse.Wire {
	if isReal(w.Type) {
		return w
	}
	return n.cast(w, pulse.Float64)
}

// realsOf returns the elements of a tensor of any type.
func realsOf(x *pulse.Tensor) (list []float64) {
	for _, value := range x.Floats {
		list = append(list, float64(value))
	}
	for _, value := range x.Ints {
		if x.Type == pulse.Float64 {
			list = append(list, math.Float64frombits(uint64(value)))
		} else {
			list = append(list, float64(value))
		}
	}
	return list
}
