package tensor

import (
	"fmt"
	"slices"

	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/pulsing"
	"github.com/pulsed/pulsed/pulse/strided"
	"github.com/pulsed/pulsed/pulse/sym"
)

// Reshape gives the elements another shape. One size may be Unknown, and is then inferred.
// It may split time into frames, or merge it with other axes.
func Reshape(shape ...pulse.Dim) pulse.Op { return ReshapeOp{slices.Clone(shape)} }

// ReshapeTo is Reshape with plain numbers for sizes.
func ReshapeTo(shape ...int) pulse.Op { return ReshapeOp{pulse.Sizes(shape...)} }

// Unsqueeze inserts an axis of size 1, so that it becomes the given axis.
func Unsqueeze(axis int) pulse.Op {
	return opkit.Compose("Unsqueeze", func(x *pulse.Wire) (*pulse.Wire, error) {
		at, err := opkit.ResolveAxis(axis, len(x.Shape)+1)
		if err != nil {
			return nil, err
		}
		return x.Then(ReshapeOp{slices.Insert(slices.Clone(x.Shape), at, one)}), nil
	})
}

// Squeeze removes an axis of size 1.
func Squeeze(axis int) pulse.Op {
	return opkit.Compose("Squeeze", func(x *pulse.Wire) (*pulse.Wire, error) {
		at, err := opkit.ResolveAxis(axis, len(x.Shape))
		if err != nil {
			return nil, err
		}
		return x.Then(ReshapeOp{opkit.DropAxis(x.Shape, at)}), nil
	})
}

// ReshapeOp is the op of Reshape.
type ReshapeOp struct{ shape []pulse.Dim }

func (ReshapeOp) Name() string                          { return "Reshape" }
func (ReshapeOp) TakesNarrow()                          {}
func (ReshapeOp) Lower(l *pulsing.Lowering) []plan.View { return []plan.View{l.In(0)} }

// KeepsOrder lets a reshaped constant share its memory.
func (ReshapeOp) KeepsOrder() {}

func (ReshapeOp) Eval(c *pulse.Call) error {
	opkit.CopyElements(c.Out[0], 0, c.In[0], 0, c.In[0].Len())
	return nil
}

func (r ReshapeOp) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	if err := opkit.CheckArity(t.In, 1, 1); err != nil {
		return nil, err
	}
	if slices.Contains(r.shape, sym.Const(-1)) {
		return nil, opkit.BadShape("the shape %v has a size of -1; to infer a size use pulse.Unknown", r.shape)
	}
	shape := slices.Clone(r.shape)
	open := slices.IndexFunc(shape, func(d pulse.Dim) bool { return !d.Known() })
	// Sizes that depend on T cancel first, since T×T has no exact form.
	left, have, want := slices.Clone(t.In[0].Shape), one, one
	for i, d := range shape {
		if _, fixed := d.Int(); i != open {
			if twin := slices.IndexFunc(left, d.Equal); twin >= 0 && !fixed {
				left = slices.Delete(left, twin, twin+1)
			} else {
				want = want.Mul(d)
			}
		}
	}
	for _, d := range left {
		have = have.Mul(d)
	}
	if open >= 0 {
		if n, fixed := want.Int(); fixed {
			shape[open] = have.Div(n)
		} else if rise, per := sym.Rate(want); rise > 0 {
			haveRise, havePer := sym.Rate(have)
			shape[open] = sym.Const(haveRise * per / (havePer * rise))
		}
		want = want.Mul(shape[open])
	}
	if !want.Known() || t.Demand(sym.Abs(have.Sub(want)).Times(-1), "a length that fills the shape "+pulse.Fact{Type: t.In[0].Type, Shape: shape}.String()) != nil {
		return nil, opkit.BadShape("the elements do not fill the shape %v", r.shape)
	}
	return opkit.OneOutput(t.In[0].Type, shape...), nil
}

// Pulse sees both shapes as [before, time, after]. What stands before time must stay there, even if
// it shares time's axis; a change in what stands after it is a change of rate.
func (ReshapeOp) Pulse(r *pulsing.Rule) []*pulse.Wire {
	out, x := r.Node.Outputs[0], r.In[0]
	from, to := r.Axis(0), out.TimeAxis()
	if from < 0 && to < 0 {
		return nil
	}
	if from < 0 || to < 0 || x.Queue == nil {
		return r.Unsupported("it fixes the length of the signal")
	}
	row, _ := (pulse.Fact{Type: out.Type, Shape: opkit.ReplaceAxis(out.Shape, to, one)}).Static()
	outer, merged, after := opkit.SplitAt(opkit.StaticShape(x), from)
	before := outer * merged
	outerNow, _, afterNow := opkit.SplitAt(row, to)
	row[to] = before / outerNow
	piece := int(sym.GCD(int64(after), int64(afterNow)))
	length := x.Queue.Length.Times(after / piece).Div(afterNow / piece)
	if before%outerNow != 0 || (row[to] > 1 && !length.Times(row[to]).Equal(out.Shape[to]) && piece != afterNow) {
		return r.Unbounded("it cuts the signal into a fixed number of parts, whose ends depend on its length")
	}
	if piece < after {
		x = r.Unpack(x.Then(ReshapeTo(before, after/piece, piece)).Then(Transpose(1, 0, 2)))
	}
	if n := afterNow / piece; n > 1 {
		x = r.Taps(plan.Window{Index: sym.T().Times(n), Size: n, Dilation: 1}, length, nil, x.Then(ReshapeTo(before, piece)))
		x = x.Then(Transpose(1, 0, 2))
	}
	return opkit.Wires(x.Then(ReshapeTo(row...)))
}

// Transpose reorders the axes: axis i of the output is axis order[i] of the input.
func Transpose(order ...int) pulse.Op { return TransposeOp{Order: slices.Clone(order)} }

// MoveAxis moves one axis to another place, and keeps the order of the rest.
func MoveAxis(from, to int) pulse.Op {
	return opkit.Compose("MoveAxis", func(x *pulse.Wire) (*pulse.Wire, error) {
		rank := len(x.Shape)
		for _, axis := range []int{from, to} {
			if _, err := opkit.ResolveAxis(axis, rank); err != nil {
				return nil, err
			}
		}
		return x.Then(moveAxis(rank, opkit.FromFront(from, rank), opkit.FromFront(to, rank))), nil
	})
}

func moveAxis(rank, from, to int) TransposeOp {
	return TransposeOp{Order: slices.Insert(opkit.DropAxis(opkit.Iota(rank), from), to, from)}
}

// TransposeOp is the op of Transpose.
type TransposeOp struct {
	pointwise
	Order []int
}

func (TransposeOp) Name() string { return "Transpose" }
func (TransposeOp) TakesNarrow() {}

func (p TransposeOp) String() string { return fmt.Sprintf("Transpose%v", p.Order) }

func (p TransposeOp) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	if err := opkit.CheckArity(t.In, 1, 1); err != nil {
		return nil, err
	}
	if !slices.Equal(slices.Sorted(slices.Values(p.Order)), opkit.Iota(len(t.In[0].Shape))) {
		return nil, opkit.BadShape("%v is no order of the axes", p.Order)
	}
	return opkit.OneOutput(t.In[0].Type, permuted(t.In[0].Shape, p.Order)...), nil
}

func permuted[T any](shape []T, order []int) []T {
	out := make([]T, len(order))
	for i, axis := range order {
		out[i] = shape[axis]
	}
	return out
}

// minTiled is the size from which a transpose, as of weights, goes by the plan's tiles. Smaller ones
// go element by element, and so check the plan.
const minTiled = 1 << 12

func gatherTiled(out, in *pulse.Tensor, places strided.Seq) {
	for block := range places.Blocks() {
		switch in.Type.Size() {
		case 1:
			strided.Gather(out.Bytes, in.Bytes, block)
		case 2:
			strided.Gather(pulse.Elements[uint16](out), pulse.Elements[uint16](in), block)
		case 4:
			strided.Gather(out.Floats, in.Floats, block)
		default:
			strided.Gather(out.Ints, in.Ints, block)
		}
	}
}

func (p TransposeOp) Eval(c *pulse.Call) error {
	in, out := c.In[0], c.Out[0]
	if out.Len() >= minTiled {
		gatherTiled(out, in, strided.Transposed(in.Shape, p.Order))
		return nil
	}
	var place, source opkit.Index
	for i := range out.Len() {
		for axis, from := range p.Order {
			source[from] = place[axis]
		}
		opkit.CopyElements(out, i, in, source.Offset(in.Shape, len(in.Shape)), 1)
		place.Next(out.Shape)
	}
	return nil
}

func (p TransposeOp) Lower(l *pulsing.Lowering) []plan.View {
	return []plan.View{l.In(0).Transpose(l.Shape(0), p.Order...)}
}

// Expand broadcasts its input against a shape.
func Expand(shape ...pulse.Dim) pulse.Op { return ExpandOp{shape: slices.Clone(shape)} }

// ExpandOp is the op of Expand.
type ExpandOp struct {
	pointwise
	shape []pulse.Dim
}

func (ExpandOp) Name() string                          { return "Expand" }
func (ExpandOp) TakesNarrow()                          {}
func (ExpandOp) Lower(l *pulsing.Lowering) []plan.View { return []plan.View{broadcastInput(l, 0)} }

func (e ExpandOp) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	if err := opkit.CheckArity(t.In, 1, 1); err != nil {
		return nil, err
	}
	shape, err := opkit.Broadcast(t, t.In[0].Shape, e.shape)
	return opkit.OneOutput(t.In[0].Type, shape...), err
}

func (ExpandOp) Eval(c *pulse.Call) error {
	in, out := c.In[0], c.Out[0]
	eachBroadcastRun(out, c.In, func(r broadcastRun) {
		if r.step[0] != 0 || r.size == 0 {
			opkit.CopyElements(out, r.at, in, r.start[0], r.size)
			return
		}
		opkit.CopyElements(out, r.at, in, r.start[0], 1)
		for filled := 1; filled < r.size; filled *= 2 {
			opkit.CopyElements(out, r.at+filled, out, r.at, min(filled, r.size-filled))
		}
	})
	return nil
}

func (ExpandOp) Pulse(r *pulsing.Rule) []*pulse.Wire {
	out := r.Node.Outputs[0]
	axis := out.TimeAxis()
	if axis < 0 {
		return nil
	}
	row := r.In[0].Then(ExpandOp{shape: opkit.ReplaceAxis(out.Shape, axis, one)})
	return opkit.Wires(r.Spread(row, out.Shape[axis]))
}

// ReshapeRows gives each step of a time-major wire another shape.
func ReshapeRows(x *pulse.Wire, row ...int) *pulse.Wire {
	return x.Then(ReshapeOp{append([]pulse.Dim{x.Shape[0]}, pulse.Sizes(row...)...)})
}
