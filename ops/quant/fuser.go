package quant

import (
	"slices"

	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

// A Fuser wires Dequantize and Quantize by ONNX's rules, and has the float ops between them work on
// counts where they can. The float nodes stay in the graph for any other reader. The zero value is
// ready to use.
type Fuser struct {
	// constants remembers what the graph has folded.
	constants map[*pulse.Wire]counted
}

type counted struct {
	counts *pulse.Wire
	Format
}

// Dequantize returns the floats that x stands for.
func (f *Fuser) Dequantize(x *pulse.Wire, from Format) *pulse.Wire {
	w := x.Then(Dequantize(from))
	if w.Value != nil {
		if f.constants == nil {
			f.constants = map[*pulse.Wire]counted{}
		}
		f.constants[w] = counted{x, from}
	}
	return w
}

// Counts returns what w was dequantised from, or nil.
func (f *Fuser) Counts(w *pulse.Wire) (*pulse.Wire, Format) {
	if w.Node != nil {
		if op, ok := w.Node.Op.(dequantize); ok {
			return w.Node.Inputs[0], op.from
		}
	}
	return f.constants[w].counts, f.constants[w].Format
}

// Quantize returns the counts of w.
func (f *Fuser) Quantize(w *pulse.Wire, to Format) *pulse.Wire {
	if to.check() == nil && w.Type == pulse.Float32 {
		least, most := to.Range()
		if counts := beforeMoves(w, func(w *pulse.Wire) *pulse.Wire { return f.fused(w, to, least, most) }); counts != nil {
			return counts
		}
	}
	return w.Then(Quantize(to, ONNX))
}

// fused returns the counts of w within [least, most], or nil if they cannot be had without floats.
func (f *Fuser) fused(w *pulse.Wire, to Format, least, most int32) *pulse.Wire {
	low, high := to.Range()
	clamps := least > low || most < high
	if counts, from := f.Counts(w); counts != nil && from == to && !clamps {
		return counts
	}
	if w.Node == nil {
		if w.Value == nil || clamps {
			return nil
		}
		return w.Then(Quantize(to, ONNX))
	}
	if source, values := tabulate(w); source != nil {
		return inPlaceOf(w, Table(source.Type, to.Type, func(count int32) int32 {
			return min(max(to.Count(values.Floats[uint8(count)], ONNX), least), most)
		}), source)
	}
	in := w.Node.Inputs
	switch op := w.Node.Op.(type) {
	case product:
		if !op.takesFloats() {
			op.Out, op.Clamp, op.Min, op.Max = to, clamps, least, most
			return inPlaceOf(w, op, in...)
		}
	case *tensor.ElementwiseOp:
		if name := op.Name(); name != "Add" && name != "Sub" {
			return f.clamped(w, to, least, most)
		}
		a, formatA := f.Counts(in[0])
		b, formatB := f.Counts(in[1])
		if formatA.Type == to.Type && formatB.Type == to.Type {
			return inPlaceOf(w, Sum{formatA, formatB, to, op.Name() == "Sub", clamps, least, most, ONNX}.Op(), a, b)
		}
	}
	return nil
}

// clamped is fused for Relu, and for Min and Max with a number. Rounding keeps the order of values,
// so these can follow it.
func (f *Fuser) clamped(w *pulse.Wire, to Format, least, most int32) *pulse.Wire {
	name, in := w.Node.Op.Name(), w.Node.Inputs
	bound, bounded := opkit.ScalarOf(in[len(in)-1], in[0])
	if name == "Relu" {
		name, bound, bounded = "Max", 0, true
	}
	count := min(max(to.Count(bound, ONNX), least), most)
	switch {
	case !bounded || bound != bound:
	case name == "Max":
		return f.fused(in[0], to, count, most)
	case name == "Min":
		return f.fused(in[0], to, least, count)
	}
	return nil
}

// inPlaceOf adds an op under the name of the node that makes w, by which its state is then known.
func inPlaceOf(w *pulse.Wire, op pulse.Op, in ...*pulse.Wire) *pulse.Wire {
	g := w.Graph()
	defer g.Label(g.Label(w.Node.Name))
	return g.Add(op, in...)
}

// Uncast returns the narrow wire of which w is a cast, even if it has been moved about since, or nil.
func Uncast(w *pulse.Wire, narrow pulse.DType) *pulse.Wire {
	return beforeMoves(w, func(w *pulse.Wire) *pulse.Wire {
		if w.Value != nil {
			return w.Then(tensor.Cast(narrow))
		}
		if w.Node != nil && w.Node.Op.Name() == "Cast" && w.Node.Inputs[0].Type == narrow {
			return w.Node.Inputs[0]
		}
		return nil
	})
}

// beforeMoves converts the wires whose elements are moved into w, and moves the results in the same way.
// It returns nil if convert does so for any of them.
func beforeMoves(w *pulse.Wire, convert func(*pulse.Wire) *pulse.Wire) *pulse.Wire {
	done := map[*pulse.Wire]*pulse.Wire{}
	var visit func(w *pulse.Wire) *pulse.Wire
	move := func(w *pulse.Wire) *pulse.Wire {
		in, first, end := movedInputs(w)
		if in == nil {
			return convert(w)
		}
		for i := first; i < end; i++ {
			in[i] = visit(in[i])
			if in[i] == nil {
				return nil
			}
		}
		return inPlaceOf(w, w.Node.Op, in...)
	}
	visit = func(w *pulse.Wire) *pulse.Wire {
		if done[w] == nil {
			done[w] = move(w)
		}
		return done[w]
	}
	return visit(w)
}

// movedInputs returns a copy of the inputs of the node that makes w, if it only moves the elements of
// those from first to end.
func movedInputs(w *pulse.Wire) (in []*pulse.Wire, first, end int) {
	if w.Node == nil {
		return nil, 0, 0
	}
	in = slices.Clone(w.Node.Inputs)
	switch w.Node.Op.(type) {
	case tensor.PadOp:
		// A constant that is left out is 0, whose count need not be.
		return append(in, w.Graph().Const(pulse.NewTensor(w.Type)))[:2], 0, 2
	case tensor.ConcatOp:
		return in, 0, len(in)
	case tensor.SliceOp, tensor.ReshapeOp, tensor.TransposeOp, tensor.ExpandOp, tensor.GatherOp, tensor.GatherElementsOp:
		return in, 0, 1
	}
	return nil, 0, 0
}

// tabulate returns the one wire of bytes of which w is a function, element by element, and w's value
// for each of their bit patterns. Otherwise it returns nil.
func tabulate(w *pulse.Wire) (source *pulse.Wire, values *pulse.Tensor) {
	const patterns, maxNodes = 256, 64
	known := map[*pulse.Wire]*pulse.Tensor{}
	var valuesOf func(w *pulse.Wire) *pulse.Tensor
	valuesOf = func(w *pulse.Wire) *pulse.Tensor {
		if w.Value != nil && w.Value.Len() == 1 {
			scalar := *w.Value
			scalar.Shape = nil
			return &scalar
		}
		if x, seen := known[w]; seen || w.Value != nil || len(known) > maxNodes {
			return x
		}
		known[w] = nil
		out := pulse.NewTensor(w.Type, patterns)
		if !isPointwise(w.Node) {
			if source != nil || w.Type.Size() != 1 {
				return nil
			}
			for i := range out.Bytes {
				out.Bytes[i] = byte(i)
			}
			source, known[w] = w, out
			return out
		}
		call := &pulse.Call{Out: []*pulse.Tensor{out}}
		for _, in := range w.Node.Inputs {
			call.In = append(call.In, valuesOf(in))
		}
		if !slices.Contains(call.In, nil) && w.Node.Op.Eval(call) == nil {
			known[w] = out
		}
		return known[w]
	}
	values = valuesOf(w)
	if values == nil || source == nil || !slices.Equal(source.Shape, w.Shape) {
		return nil, nil
	}
	return source, values
}

func isPointwise(n *pulse.Node) bool {
	if n == nil {
		return false
	}
	switch op := n.Op.(type) {
	case *tensor.ElementwiseOp, tensor.WhereOp, dequantize:
		return true
	case table:
		return op.from.Size() == 1
	}
	return false
}

// Unscaled returns the int32 sums of the integer product that makes the floats in w, or nil if none does.
// Its scales must be 1.
func Unscaled(w *pulse.Wire) *pulse.Wire {
	op, is := w.Node.Op.(product)
	if !is || op.takesFloats() {
		return nil
	}
	op.Out = Format{Type: pulse.Int32, Scale: 1}
	return inPlaceOf(w, op, w.Node.Inputs...)
}
