package tensor

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/pulsing"
	"github.com/pulsed/pulsed/pulse/strided"
	"github.com/pulsed/pulsed/pulse/sym"
)

// Gather takes the places along an axis of its first input that its second input lists.
func Gather(axis int) pulse.Op { return GatherOp{axis} }

// GatherOp is the op of Gather.
type GatherOp struct{ Axis int }

func (GatherOp) Name() string     { return "Gather" }
func (GatherOp) TakesNarrow()     {}
func (g GatherOp) String() string { return fmt.Sprintf("Gather{axis %d}", g.Axis) }

// largeGather is the size past which unevenly picked elements are copied at once. Left as a view, they would
// cost every later step time at load for each element.
const largeGather = 1 << 19

func (g GatherOp) Lower(l *pulsing.Lowering) []plan.View {
	if l.Value(1) == nil {
		return nil
	}
	outer, size, inner := opkit.SplitAt(l.Shape(0), g.Axis)
	var places strided.Builder
	for _, i := range l.Value(1).Ints {
		places.Append(int64(opkit.FromFront(int(i), size)))
	}
	picked := places.Seq()
	if picked.Pieces() == 1 || outer*picked.Len()*inner <= largeGather {
		return []plan.View{l.In(0).Pick(strided.Along(outer, size, inner, picked))}
	}
	// With the axis first, each index is one block of the copy.
	slabs := l.In(0).Pick(strided.Nest(picked.Times(inner), strided.Along(outer, size, inner, strided.Range(1))))
	return []plan.View{l.Copy(slabs).Transpose([]int{picked.Len(), outer, inner}, 1, 0, 2)}
}

func (g GatherOp) IndependentAlong(in []pulse.Fact, input, axis int) bool {
	return input == 1 || axis != opkit.FromFront(g.Axis, len(in[0].Shape))
}

func checkIndices(f pulse.Fact) error {
	if f.Type != pulse.Int64 && f.Type != pulse.Int32 {
		return fault.New(fault.BadType, "its indices must be integers")
	}
	return nil
}

// placeOf checks an index, which may count from the end.
func placeOf(index int64, size int) (int, error) {
	if index < -int64(size) || index >= int64(size) {
		return 0, fault.New(fault.BadValue, "index %d is out of range for an axis of size %d", index, size)
	}
	return opkit.FromFront(int(index), size), nil
}

// IndexExtent returns how far constant indices reach into an axis from its start and, if negative, from its end.
func IndexExtent(indices *pulse.Tensor) (head, tail int64) {
	for _, i := range indices.Ints {
		head, tail = max(head, min(i, End)+1), max(tail, -max(i, -End))
	}
	return head, tail
}

func (g GatherOp) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	axis, err := opkit.CheckAxis(t, g.Axis, 2, 2)
	if err != nil {
		return nil, err
	}
	data, indices := t.In[0], t.In[1]
	err = checkIndices(indices)
	if err == nil && indices.Value != nil {
		needed := max(IndexExtent(indices.Value))
		err = t.Demand(data.Shape[axis].Sub(sym.Const(needed)), fmt.Sprintf("at least %d places for its indices", needed))
	}
	return opkit.OneOutput(data.Type, opkit.ReplaceAxis(data.Shape, axis, indices.Shape...)...), err
}

func (g GatherOp) Eval(c *pulse.Call) error {
	_, size, _ := opkit.SplitAt(c.In[0].Shape, g.Axis)
	indices := c.In[1].Ints
	for _, i := range indices {
		if _, err := placeOf(i, size); err != nil {
			return err
		}
	}
	pickAlong(c.Out[0], c.In[0], g.Axis, len(indices), nil, func(i int) int { return opkit.FromFront(int(indices[i]), size) })
	return nil
}

// Pulse takes fixed rows from the ends of the signal. A pass has dealt with indices that follow time.
func (g GatherOp) Pulse(r *pulsing.Rule) []*pulse.Wire {
	axis, x, indices := r.Axis(0), r.In[0], r.In[1].Value
	switch {
	case axis != opkit.FromFront(g.Axis, len(x.Shape)):
		return nil
	case indices == nil:
		return r.Unbounded("it picks time steps by indices that do not stay near the current step")
	case indices.Len() == 0 || !r.OwnAxis(0):
		return nil
	}
	var ends []*pulse.Wire
	head, tail := IndexExtent(indices)
	if head > 0 {
		ends = append(ends, tapsAlong(r, x, axis, plan.Window{Size: int(head), Dilation: 1}, one, nil))
	}
	if tail > 0 {
		ends = append(ends, tapsAlong(r, x, axis, plan.Window{Shift: x.Queue.Length.Sub(sym.Const(tail)), Size: int(tail), Dilation: 1}, one, nil))
	}
	return opkit.Wires(r.Apply(Concat(axis), ends...).Then(g, r.In[1]))
}

// GatherElements takes, for each element of its second input, that place along an axis of its first.
func GatherElements(axis int) pulse.Op { return GatherElementsOp{axis} }

// GatherElementsOp is the op of GatherElements.
type GatherElementsOp struct{ Axis int }

func (GatherElementsOp) Name() string                          { return "GatherElements" }
func (GatherElementsOp) TakesNarrow()                          {}
func (GatherElementsOp) Lower(l *pulsing.Lowering) []plan.View { return l.Move(0) }

func (g GatherElementsOp) IndependentAlong(in []pulse.Fact, input, axis int) bool {
	if axis == opkit.FromFront(g.Axis, len(in[0].Shape)) {
		return input == 1
	}
	return in[0].Shape[axis].Equal(in[1].Shape[axis])
}

func (g GatherElementsOp) String() string { return fmt.Sprintf("GatherElements{axis %d}", g.Axis) }

func (g GatherElementsOp) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	axis, err := opkit.CheckAxis(t, g.Axis, 2, 2)
	if err != nil || len(t.In[0].Shape) != len(t.In[1].Shape) {
		return nil, cmp.Or(err, opkit.BadShape("its inputs differ in their number of axes"))
	}
	for i, d := range t.In[1].Shape {
		if i != axis && err == nil {
			err = t.Demand(t.In[0].Shape[i].Sub(d), "indices that are no larger than its data")
		}
	}
	return opkit.OneOutput(t.In[0].Type, t.In[1].Shape...), cmp.Or(err, checkIndices(t.In[1]))
}

func (g GatherElementsOp) Eval(c *pulse.Call) (err error) {
	data, out := c.In[0], c.Out[0]
	axis := opkit.FromFront(g.Axis, len(data.Shape))
	var place opkit.Index
	for i, picked := range c.In[1].Ints {
		source := place
		source[axis], err = placeOf(picked, data.Shape[axis])
		if err != nil {
			return err
		}
		opkit.CopyElements(out, i, data, source.Offset(data.Shape, len(data.Shape)), 1)
		place.Next(out.Shape)
	}
	return nil
}

// GatherND takes the slices of its first input whose coordinates lie along its second input's last
// axis. The first batch axes are shared by both.
func GatherND(batch int) pulse.Op { return GatherNDOp{batch} }

// GatherNDOp is the op of GatherND.
type GatherNDOp struct{ Batch int }

func (GatherNDOp) Name() string                          { return "GatherND" }
func (GatherNDOp) TakesNarrow()                          {}
func (GatherNDOp) Lower(l *pulsing.Lowering) []plan.View { return l.Move(0) }

// IndexDepth returns how many axes the indices address.
func IndexDepth(indices pulse.Fact) (int, bool) {
	if len(indices.Shape) == 0 {
		return 0, false
	}
	return indices.Shape[len(indices.Shape)-1].Int()
}

func (g GatherNDOp) IndependentAlong(in []pulse.Fact, input, axis int) bool {
	depth, _ := IndexDepth(in[1])
	return input == 1 || axis < g.Batch || axis >= g.Batch+depth
}

func (g GatherNDOp) String() string { return fmt.Sprintf("GatherND{batch %d}", g.Batch) }

func (g GatherNDOp) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	if err := opkit.CheckArity(t.In, 2, 2); err != nil {
		return nil, err
	}
	data, indices := t.In[0], t.In[1]
	depth, fixed := IndexDepth(indices)
	if !fixed || depth < 1 || g.Batch < 0 || g.Batch >= len(indices.Shape) || g.Batch+depth > len(data.Shape) {
		return nil, opkit.BadShape("its indices do not address its data")
	}
	for i := range g.Batch {
		if err := t.Same(data.Shape[i], indices.Shape[i]); err != nil {
			return nil, err
		}
	}
	return opkit.OneOutput(data.Type, slices.Concat(indices.Shape[:len(indices.Shape)-1], data.Shape[g.Batch+depth:])...), checkIndices(indices)
}

// eachSlice calls visit with the offset in data, and the size, of each slice that indices address.
func eachSlice(data, indices *pulse.Tensor, batch int, visit func(i, offset, size int)) error {
	depth := indices.Shape[len(indices.Shape)-1]
	size, slices := opkit.Elements(data.Shape[batch+depth:]), opkit.Elements(indices.Shape[:len(indices.Shape)-1])
	for i := range slices {
		offset := i / opkit.Elements(indices.Shape[batch:len(indices.Shape)-1])
		for axis, picked := range indices.Ints[i*depth:][:depth] {
			place, err := placeOf(picked, data.Shape[batch+axis])
			if err != nil {
				return err
			}
			offset = offset*data.Shape[batch+axis] + place
		}
		visit(i, offset*size, size)
	}
	return nil
}

func (g GatherNDOp) Eval(c *pulse.Call) error {
	return eachSlice(c.In[0], c.In[1], g.Batch, func(i, offset, size int) { opkit.CopyElements(c.Out[0], i*size, c.In[0], offset, size) })
}

// pickAlong fills out with the slices of in, along an axis, that source names for each of n places.
// Where it names -1, they are the scalar fill, or 0 if that is nil.
func pickAlong(out, in *pulse.Tensor, axis, n int, fill *pulse.Tensor, source func(i int) int) {
	outer, size, inner := opkit.SplitAt(in.Shape, axis)
	for i := range n {
		from := source(i)
		for o := range outer {
			at := (o*n + i) * inner
			switch {
			case from >= 0:
				opkit.CopyElements(out, at, in, (o*size+from)*inner, inner)
			case fill != nil:
				for j := range inner {
					opkit.CopyElements(out, at+j, fill, 0, 1)
				}
			default:
				clear(pulse.MemoryOf(out)[at*out.Type.Size():][:inner*out.Type.Size()])
			}
		}
	}
}
