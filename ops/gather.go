package ops

import (
	"fmt"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/pulsing"
	"github.com/pulsed/pulsed/pulse/sym"
)

// Gather takes the places along an axis of its first input that its second input lists.
func Gather(axis int) pulse.Op { return gather{axis} }

type gather struct{ axis int }

func (gather) Name() string                          { return "Gather" }
func (gather) TakesNarrow()                          {}
func (g gather) String() string                      { return fmt.Sprintf("Gather{axis %d}", g.axis) }
func (gather) Lower(l *pulsing.Lowering) []plan.View { return l.Move(0) }

func (g gather) Separates(in []pulse.Fact, input, axis int) bool {
	return input == 1 || axis != fromFront(g.axis, len(in[0].Shape))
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
	return fromFront(int(index), size), nil
}

// reach returns how many first places, and how many last, constant indices need.
func reach(indices *pulse.Tensor) (head, tail int64) {
	for _, i := range indices.Ints {
		head, tail = max(head, min(i, End)+1), max(tail, -max(i, -End))
	}
	return head, tail
}

func (g gather) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	axis, err := checkAxis(t, g.axis, 2, 2)
	if err != nil {
		return nil, err
	}
	data, indices := t.In[0], t.In[1]
	if err = checkIndices(indices); err == nil && indices.Value != nil {
		needed := max(reach(indices.Value))
		err = t.Demand(data.Shape[axis].Sub(sym.Const(needed)), fmt.Sprintf("at least %d places for its indices", needed))
	}
	return fact(data.Type, with(data.Shape, axis, indices.Shape...)...), err
}

func (g gather) Eval(c *pulse.Call) error {
	_, size, _ := around(c.In[0].Shape, g.axis)
	indices := c.In[1].Ints
	for _, i := range indices {
		if _, err := placeOf(i, size); err != nil {
			return err
		}
	}
	pickAlong(c.Out[0], c.In[0], g.axis, len(indices), nil, func(i int) int { return fromFront(int(indices[i]), size) })
	return nil
}

// Pulse takes fixed rows from the ends of the signal. A pass has dealt with indices that follow time.
func (g gather) Pulse(r *pulsing.Rule) []*pulse.Wire {
	axis, x, indices := r.Axis(0), r.In[0], r.In[1].Value
	switch {
	case axis != fromFront(g.axis, len(x.Shape)):
		return nil
	case indices == nil:
		return r.Unbounded("it picks time steps by indices that do not stay near the current step")
	case indices.Len() == 0 || !r.OwnAxis(0):
		return nil
	}
	var ends []*pulse.Wire
	head, tail := reach(indices)
	if head > 0 {
		ends = append(ends, tapsAlong(r, x, axis, plan.Window{Size: int(head), Dilation: 1}, one, nil))
	}
	if tail > 0 {
		ends = append(ends, tapsAlong(r, x, axis, plan.Window{Shift: x.Queue.Length.Sub(sym.Const(tail)), Size: int(tail), Dilation: 1}, one, nil))
	}
	return wires(r.Apply(Concat(axis), ends...).Then(g, r.In[1]))
}

// GatherElements takes, for each element of its second input, that place along an axis of its first.
func GatherElements(axis int) pulse.Op { return gatherElements{axis} }

type gatherElements struct{ axis int }

func (gatherElements) Name() string                          { return "GatherElements" }
func (gatherElements) TakesNarrow()                          {}
func (gatherElements) Lower(l *pulsing.Lowering) []plan.View { return l.Move(0) }

func (g gatherElements) Separates(in []pulse.Fact, input, axis int) bool {
	if axis == fromFront(g.axis, len(in[0].Shape)) {
		return input == 1
	}
	return in[0].Shape[axis].Equal(in[1].Shape[axis])
}

func (g gatherElements) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	axis, err := checkAxis(t, g.axis, 2, 2)
	if err != nil || len(t.In[0].Shape) != len(t.In[1].Shape) {
		return nil, orElse(err, badShape("its inputs differ in their number of axes"))
	}
	for i, d := range t.In[1].Shape {
		if i != axis && err == nil {
			err = t.Demand(t.In[0].Shape[i].Sub(d), "indices that are no larger than its data")
		}
	}
	return fact(t.In[0].Type, t.In[1].Shape...), orElse(err, checkIndices(t.In[1]))
}

func (g gatherElements) Eval(c *pulse.Call) (err error) {
	data, out := c.In[0], c.Out[0]
	axis := fromFront(g.axis, len(data.Shape))
	var place index
	for i, picked := range c.In[1].Ints {
		source := place
		if source[axis], err = placeOf(picked, data.Shape[axis]); err != nil {
			return err
		}
		transfer(out, i, data, source.within(data.Shape, len(data.Shape)), 1)
		place.next(out.Shape)
	}
	return nil
}

// GatherND takes the slices of its first input whose coordinates lie along its second input's last
// axis. The first batch axes are shared by both.
func GatherND(batch int) pulse.Op { return gatherND{batch} }

type gatherND struct{ batch int }

func (gatherND) Name() string                          { return "GatherND" }
func (gatherND) TakesNarrow()                          {}
func (gatherND) Lower(l *pulsing.Lowering) []plan.View { return l.Move(0) }

// depthOf returns how many axes the indices address.
func depthOf(indices pulse.Fact) (int, bool) {
	if len(indices.Shape) == 0 {
		return 0, false
	}
	return indices.Shape[len(indices.Shape)-1].Int()
}

func (g gatherND) Separates(in []pulse.Fact, input, axis int) bool {
	depth, _ := depthOf(in[1])
	return input == 1 || axis < g.batch || axis >= g.batch+depth
}

func (g gatherND) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	if err := arity(t.In, 2, 2); err != nil {
		return nil, err
	}
	data, indices := t.In[0], t.In[1]
	depth, fixed := depthOf(indices)
	if !fixed || depth < 1 || g.batch < 0 || g.batch >= len(indices.Shape) || g.batch+depth > len(data.Shape) {
		return nil, badShape("its indices do not address its data")
	}
	for i := range g.batch {
		if err := t.Same(data.Shape[i], indices.Shape[i]); err != nil {
			return nil, err
		}
	}
	return fact(data.Type, slices.Concat(indices.Shape[:len(indices.Shape)-1], data.Shape[g.batch+depth:])...), checkIndices(indices)
}

// eachSlice calls visit with the offset in data, and the size, of each slice that indices address.
func eachSlice(data, indices *pulse.Tensor, batch int, visit func(i, offset, size int)) error {
	depth := indices.Shape[len(indices.Shape)-1]
	size, slices := count(data.Shape[batch+depth:]), count(indices.Shape[:len(indices.Shape)-1])
	for i := range slices {
		offset := i / count(indices.Shape[batch:len(indices.Shape)-1])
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

func (g gatherND) Eval(c *pulse.Call) error {
	return eachSlice(c.In[0], c.In[1], g.batch, func(i, offset, size int) { transfer(c.Out[0], i*size, c.In[0], offset, size) })
}
