package tensor

import (
	"cmp"
	"fmt"
	"math"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/pulsing"
	"github.com/pulsed/pulsed/pulse/sym"
)

// End, or any greater bound, is the end of an axis for Slice, however long. −End is before its start.
const End = math.MaxInt32

// Slice takes every step-th place along an axis, from start up to but not including end.
// Negative bounds count from the end, and bounds are clamped to the axis.
func Slice(axis, start, end, step int) pulse.Op {
	return SliceOp{axis, sym.Const(start), sym.Const(end), step}
}

// SliceBetween is Slice with bounds that may depend on the signal's length.
func SliceBetween(axis int, start, end pulse.Dim, step int) pulse.Op {
	return SliceOp{axis, start, end, step}
}

// SliceOp is the op of Slice.
type SliceOp struct {
	Axis       int
	Start, End pulse.Dim
	Step       int
}

func (SliceOp) Name() string                            { return "Slice" }
func (SliceOp) TakesNarrow()                            {}
func (s SliceOp) Lower(l *pulsing.Lowering) []plan.View { return l.MoveAlong(s.Axis) }

// ReadsClock keeps a slice of a constant from being folded if the signal's length says where it starts.
func (s SliceOp) ReadsClock() bool { return s.Start != sym.Const(s.Start.At(0)) }

func (s SliceOp) String() string {
	return fmt.Sprintf("Slice{axis %d, %v:%v:%d}", s.Axis, s.Start, s.End, s.Step)
}

func (s SliceOp) IndependentAlong(in []pulse.Fact, _, axis int) bool {
	return axis != opkit.FromFront(s.Axis, len(in[0].Shape))
}

// Resolve returns the first place and the number of places, on an axis of the given size.
func (s SliceOp) Resolve(size pulse.Dim) (first, length pulse.Dim) {
	low, high := zero, size
	if s.Step < 0 {
		low, high = sym.Const(-1), size.Plus(-1)
	}
	place := func(bound pulse.Dim) pulse.Dim {
		if n, fixed := sym.Limit(bound); fixed && n >= End {
			return high
		} else if fixed && n <= -End {
			return low
		}
		return sym.Choose(bound, bound, bound.Add(size)).Max(low).Min(high)
	}
	first, last := place(s.Start), place(s.End)
	if s.Step < 0 {
		first = first.Max(zero).Min(high)
		return first, first.Sub(last).Max(zero).CeilDiv(-s.Step)
	}
	// A table cut to the signal's length, such as a positional encoding, follows that length. The
	// model ends where the table does.
	if _, table := size.Int(); table && sym.Grows(s.End) {
		last = s.End.Max(zero)
		// A table of relative positions is cut around its middle.
		if sym.Grows(s.Start.Times(-1)) && s.Start.At(1) >= 0 {
			first = s.Start
		}
	}
	return first, last.Sub(first).Max(zero).CeilDiv(s.Step)
}

func (s SliceOp) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	axis, err := opkit.CheckAxis(t, s.Axis, 1, 1)
	if err != nil || s.Step == 0 {
		return nil, cmp.Or(err, opkit.BadShape("its step is 0"))
	}
	first, length := s.Resolve(t.In[0].Shape[axis])
	if n, settles := sym.Limit(length); settles {
		// A fixed number of rows from either end is no longer a signal.
		err, length = t.Demand(sym.Abs(length.Sub(sym.Const(n))).Times(-1), fmt.Sprintf("all the %d steps that it takes", n)), sym.Const(n)
	} else if n, settles := sym.Limit(first); settles {
		err = t.Demand(sym.Choose(length.Plus(-1), sym.Abs(first.Sub(sym.Const(n))).Times(-1), zero), fmt.Sprintf("to start at step %d", n))
	}
	return opkit.OneOutput(t.In[0].Type, opkit.ReplaceAxis(t.In[0].Shape, axis, length)...), err
}

func (s SliceOp) Eval(c *pulse.Call) error {
	outer, size, inner := opkit.SplitAt(c.In[0].Shape, s.Axis)
	_, n, _ := opkit.SplitAt(c.Out[0].Shape, s.Axis)
	first, length := SliceOp{s.Axis, sym.Const(s.Start.At(c.T)), sym.Const(s.End.At(c.T)), s.Step}.Resolve(sym.Const(size))
	if length.At(0) != int64(n) {
		return fault.New(fault.InputLength, "the signal is too long: it needs %d places of a table of %d", n, size)
	}
	start := int(first.At(0))
	if s.Step != 1 {
		pickAlong(c.Out[0], c.In[0], s.Axis, n, nil, func(i int) int { return start + i*s.Step })
		return nil
	}
	for o := 0; o < outer && n > 0; o++ {
		opkit.CopyElements(c.Out[0], o*n*inner, c.In[0], (o*size+start)*inner, n*inner)
	}
	return nil
}

func (s SliceOp) Pulse(r *pulsing.Rule) []*pulse.Wire {
	in, x := r.Node.Inputs[0], r.In[0]
	axis := opkit.FromFront(s.Axis, len(in.Shape))
	size, length := in.Shape[axis], r.Node.Outputs[0].Shape[axis]
	first, _ := s.Resolve(size)
	start, fromStart := sym.Limit(first)
	n, fixed := length.Int()
	if axis != r.Axis(0) {
		switch {
		case !fromStart:
			return r.Unbounded("where it starts depends on the signal's length")
		case fixed:
			return opkit.Wires(x.Then(SliceFrom(axis, int(start), n, s.Step)))
		}
		places := r.Positions(sym.T().Times(s.Step).Add(sym.Const(start)), length)
		return opkit.Wires(r.Apply(Gather(axis), x, places.Then(ReshapeTo(1))))
	}
	if !r.OwnAxis(0) {
		return nil
	}
	window := pulsing.Rows(start, s.Step)
	switch {
	case fixed && n == 0:
		return opkit.Wires(x.Then(Slice(axis, 0, 0, 1)))
	case fixed:
		span := (n - 1) * s.Step
		window = plan.Window{Index: sym.Const(start).Plus(min(span, 0)), Size: n, Dilation: max(s.Step, -s.Step)}
		if !fromStart {
			window.Index, window.Shift = zero, first.Plus(min(span, 0))
		}
		rows := tapsAlong(r, x, axis, window, one, nil)
		return opkit.Wires(rows.Then(SliceFrom(axis, int(opkit.Bit[int64](s.Step < 0))*(n-1), n, s.Step/window.Dilation)))
	case s.Step < 0:
		return r.Unbounded("it reverses time")
	case !fromStart:
		window = pulsing.Rows(0, s.Step)
		window.Shift = first
	}
	return opkit.Wires(r.Select(window, length, nil, x))
}

// SliceFrom takes n places from start on.
func SliceFrom(axis, start, n, step int) pulse.Op {
	end := start + n*step
	if n == 0 {
		return Slice(axis, 0, 0, 1)
	} else if end < 0 {
		end = -End
	}
	return Slice(axis, start, end, step)
}
