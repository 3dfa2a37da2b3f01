package ops

import (
	"slices"

	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/pulsing"
	"github.com/pulsed/pulsed/pulse/sym"
)

// Reshape gives the elements another shape. One size may be Unknown, and is then inferred.
// It may split time into frames, or merge it with other axes.
func Reshape(shape ...pulse.Dim) pulse.Op { return reshape{slices.Clone(shape)} }

func reshapeTo(shape ...int) pulse.Op { return reshape{pulse.Sizes(shape...)} }

// Unsqueeze inserts an axis of size 1, so that it becomes the given axis.
func Unsqueeze(axis int) pulse.Op {
	return compose("Unsqueeze", func(x *pulse.Wire) (*pulse.Wire, error) {
		at, err := axisIn(axis, len(x.Shape)+1)
		if err != nil {
			return nil, err
		}
		return x.Then(reshape{slices.Insert(slices.Clone(x.Shape), at, one)}), nil
	})
}

// Squeeze removes an axis of size 1.
func Squeeze(axis int) pulse.Op {
	return compose("Squeeze", func(x *pulse.Wire) (*pulse.Wire, error) {
		at, err := axisIn(axis, len(x.Shape))
		if err != nil {
			return nil, err
		}
		return x.Then(reshape{with(x.Shape, at)}), nil
	})
}

type reshape struct{ shape []pulse.Dim }

func (reshape) Name() string                          { return "Reshape" }
func (reshape) TakesNarrow()                          {}
func (reshape) Lower(l *pulsing.Lowering) []plan.View { return []plan.View{l.In(0)} }

func (reshape) Eval(c *pulse.Call) error {
	transfer(c.Out[0], 0, c.In[0], 0, c.In[0].Len())
	return nil
}

func (r reshape) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	if err := arity(t.In, 1, 1); err != nil {
		return nil, err
	}
	if slices.Contains(r.shape, sym.Const(-1)) {
		return nil, badShape("the shape %v has a size of -1; to infer a size use pulse.Unknown", r.shape)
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
		return nil, badShape("the elements do not fill the shape %v", r.shape)
	}
	return fact(t.In[0].Type, shape...), nil
}

// Pulse sees both shapes as [before, time, after]. What stands before time must stay there, even if
// it shares time's axis; a change in what stands after it is a change of rate.
func (reshape) Pulse(r *pulsing.Rule) []*pulse.Wire {
	out, x := r.Node.Outputs[0], r.In[0]
	from, to := r.Axis(0), out.TimeAxis()
	if from < 0 && to < 0 {
		return nil
	}
	if from < 0 || to < 0 || x.Queue == nil {
		return r.Unsupported("it fixes the length of the signal")
	}
	row, _ := (pulse.Fact{Type: out.Type, Shape: with(out.Shape, to, one)}).Static()
	outer, merged, after := around(staticShape(x), from)
	before := outer * merged
	outerNow, _, afterNow := around(row, to)
	row[to] = before / outerNow
	piece := int(sym.GCD(int64(after), int64(afterNow)))
	length := x.Queue.Length.Times(after / piece).Div(afterNow / piece)
	if before%outerNow != 0 || (row[to] > 1 && !length.Times(row[to]).Equal(out.Shape[to]) && piece != afterNow) {
		return r.Unbounded("it cuts the signal into a fixed number of parts, whose ends depend on its length")
	}
	if piece < after {
		x = r.Unpack(x.Then(reshapeTo(before, after/piece, piece)).Then(Transpose(1, 0, 2)))
	}
	if n := afterNow / piece; n > 1 {
		x = r.Taps(plan.Window{Index: sym.T().Times(n), Size: n, Dilation: 1}, length, nil, x.Then(reshapeTo(before, piece)))
		x = x.Then(Transpose(1, 0, 2))
	}
	return wires(x.Then(reshapeTo(row...)))
}

// Transpose reorders the axes: axis i of the output is axis order[i] of the input.
func Transpose(order ...int) pulse.Op { return transpose{order: slices.Clone(order)} }

// MoveAxis moves one axis to another place, and keeps the order of the rest.
func MoveAxis(from, to int) pulse.Op {
	return compose("MoveAxis", func(x *pulse.Wire) (*pulse.Wire, error) {
		rank := len(x.Shape)
		for _, axis := range []int{from, to} {
			if _, err := axisIn(axis, rank); err != nil {
				return nil, err
			}
		}
		return x.Then(moveAxis(rank, fromFront(from, rank), fromFront(to, rank))), nil
	})
}

func moveAxis(rank, from, to int) transpose {
	return transpose{order: slices.Insert(with(upTo(rank), from), to, from)}
}

type transpose struct {
	pointwise
	order []int
}

func (transpose) Name() string                          { return "Transpose" }
func (transpose) TakesNarrow()                          {}
func (transpose) Lower(l *pulsing.Lowering) []plan.View { return l.Move(0) }

func (p transpose) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	if err := arity(t.In, 1, 1); err != nil {
		return nil, err
	}
	if !slices.Equal(slices.Sorted(slices.Values(p.order)), upTo(len(t.In[0].Shape))) {
		return nil, badShape("%v is no order of the axes", p.order)
	}
	return fact(t.In[0].Type, permuted(t.In[0].Shape, p.order)...), nil
}

func permuted[T any](shape []T, order []int) []T {
	out := make([]T, len(order))
	for i, axis := range order {
		out[i] = shape[axis]
	}
	return out
}

func (p transpose) Eval(c *pulse.Call) error {
	in, out := c.In[0], c.Out[0]
	var place, source index
	for i := range out.Len() {
		for axis, from := range p.order {
			source[from] = place[axis]
		}
		transfer(out, i, in, source.within(in.Shape, len(in.Shape)), 1)
		place.next(out.Shape)
	}
	return nil
}

func (p transpose) view(v plan.View, shape []int) plan.View {
	return rearranged(v, shape, permuted(shape, p.order), p)
}

// Expand broadcasts its input against a shape.
func Expand(shape ...pulse.Dim) pulse.Op { return expand{shape: slices.Clone(shape)} }

type expand struct {
	pointwise
	shape []pulse.Dim
}

func (expand) Name() string                          { return "Expand" }
func (expand) TakesNarrow()                          {}
func (expand) Lower(l *pulsing.Lowering) []plan.View { return l.Move(0) }

func (e expand) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	if err := arity(t.In, 1, 1); err != nil {
		return nil, err
	}
	shape, err := broadcast(t, t.In[0].Shape, e.shape)
	return fact(t.In[0].Type, shape...), err
}

func (expand) Eval(c *pulse.Call) error {
	in, out := c.In[0], c.Out[0]
	var place index
	for i := range out.Len() {
		transfer(out, i, in, place.within(in.Shape, len(out.Shape)), 1)
		place.next(out.Shape)
	}
	return nil
}

func (expand) Pulse(r *pulsing.Rule) []*pulse.Wire {
	out := r.Node.Outputs[0]
	axis := out.TimeAxis()
	if axis < 0 {
		return nil
	}
	row := r.In[0].Then(expand{shape: with(out.Shape, axis, one)})
	return wires(r.Spread(row, out.Shape[axis]))
}
