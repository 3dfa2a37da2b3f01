package flow

import (
	"fmt"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/pulsing"
	"github.com/pulsed/pulsed/pulse/sym"
)

// SliceFrom takes size places along an axis of its first input, from the one that its second input
// names. A negative start counts from the end. It fails if the axis does not hold them all.
func SliceFrom(axis, size int) pulse.Op { return sliceFrom{axis, size} }

type sliceFrom struct{ axis, size int }

func (sliceFrom) Name() string                          { return "SliceFrom" }
func (sliceFrom) TakesNarrow()                          {}
func (s sliceFrom) String() string                      { return fmt.Sprintf("SliceFrom{axis %d, %d}", s.axis, s.size) }
func (sliceFrom) Lower(l *pulsing.Lowering) []plan.View { return l.Move(0) }

func (s sliceFrom) IndependentAlong(in []pulse.Fact, _, axis int) bool {
	return axis != opkit.FromFront(s.axis, len(in[0].Shape))
}

func (s sliceFrom) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	axis, err := checkOffset(t, s.axis, 2)
	if err != nil {
		return nil, err
	}
	in := t.In[0]
	err = t.Demand(in.Shape[axis].Plus(-s.size), fmt.Sprintf("all the %d steps that it takes", s.size))
	return opkit.OneOutput(in.Type, opkit.ReplaceAxis(in.Shape, axis, sym.Const(s.size))...), err
}

func (s sliceFrom) Eval(c *pulse.Call) error {
	outer, size, inner := opkit.SplitAt(c.In[0].Shape, s.axis)
	// A slice that starts before the end and stops at 0 is empty, not the axis's last places.
	if start := c.In[1].Ints[0]; start < 0 && start+int64(s.size) >= 0 {
		return fault.New(fault.BadValue, "a slice from %d to %d does not hold %d places", start, start+int64(s.size), s.size)
	}
	start, err := placeOf(c.In[1].Ints[0], s.size, size)
	for o := 0; err == nil && o < outer; o++ {
		opkit.CopyElements(c.Out[0], o*s.size*inner, c.In[0], (o*size+start)*inner, s.size*inner)
	}
	return err
}

// Put writes its third input over a copy of its first, from the place along an axis that its second
// input names. A negative place counts from the end. It fails if the axis does not hold all of it.
func Put(axis int) pulse.Op { return put{axis} }

type put struct{ axis int }

func (put) Name() string                          { return "Put" }
func (put) TakesNarrow()                          {}
func (p put) String() string                      { return fmt.Sprintf("Put{axis %d}", p.axis) }
func (put) Lower(l *pulsing.Lowering) []plan.View { return l.Move(0, 2) }

func (p put) IndependentAlong(in []pulse.Fact, _, axis int) bool {
	return axis != opkit.FromFront(p.axis, len(in[0].Shape))
}

func (p put) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	axis, err := checkOffset(t, p.axis, 3)
	if err != nil {
		return nil, err
	}
	buffer, rows := t.In[0], t.In[2]
	if rows.Type != buffer.Type || len(rows.Shape) != len(buffer.Shape) || rows.TimeAxis() == axis ||
		!slices.EqualFunc(opkit.DropAxis(rows.Shape, axis), opkit.DropAxis(buffer.Shape, axis), pulse.Dim.Equal) {
		return nil, opkit.BadShape("what it writes does not fit its buffer")
	}
	return opkit.OneOutput(buffer.Type, buffer.Shape...), t.Demand(buffer.Shape[axis].Sub(rows.Shape[axis]), "room for what it writes")
}

func (p put) Eval(c *pulse.Call) error {
	out, rows := c.Out[0], c.In[2]
	outer, size, inner := opkit.SplitAt(out.Shape, p.axis)
	_, count, _ := opkit.SplitAt(rows.Shape, p.axis)
	opkit.CopyElements(out, 0, c.In[0], 0, out.Len())
	start, err := placeOf(c.In[1].Ints[0], count, size)
	for o := 0; err == nil && o < outer; o++ {
		opkit.CopyElements(out, (o*size+start)*inner, rows, o*count*inner, count*inner)
	}
	return err
}

// checkOffset checks the inputs of an op whose second one is a place along an axis, and returns that axis.
func checkOffset(t *pulse.Typing, axis, inputs int) (int, error) {
	axis, err := opkit.CheckAxis(t, axis, inputs, inputs)
	if err == nil && !isOneInteger(t.In[1]) {
		return 0, fault.New(fault.BadType, "its offset must be one integer")
	}
	return axis, err
}

func isOneInteger(f pulse.Fact) bool {
	shape, static := f.Static()
	return static && opkit.Elements(shape) == 1 && (f.Type == pulse.Int64 || f.Type == pulse.Int32)
}

// placeOf returns where count places start, counted from the front of an axis of this size.
func placeOf(offset int64, count, size int) (int, error) {
	start := offset
	if start < 0 {
		start += int64(size)
	}
	if start < 0 || start > int64(size-count) {
		return 0, fault.New(fault.BadValue, "%d places from offset %d are out of range for an axis of size %d", count, offset, size)
	}
	return int(start), nil
}
