package ops

import (
	"fmt"
	"math"

	"github.com/pulsed/pulsed/internal/fault"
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
	return slice{axis, sym.Const(start), sym.Const(end), step}
}

// SliceBetween is Slice with bounds that may depend on the signal's length.
func SliceBetween(axis int, start, end pulse.Dim, step int) pulse.Op {
	return slice{axis, start, end, step}
}

type slice struct {
	axis       int
	start, end pulse.Dim
	step       int
}

func (slice) Name() string                          { return "Slice" }
func (slice) TakesNarrow()                          {}
func (slice) Lower(l *pulsing.Lowering) []plan.View { return l.Move(0) }

func (s slice) String() string {
	return fmt.Sprintf("Slice{axis %d, %v:%v:%d}", s.axis, s.start, s.end, s.step)
}

func (s slice) Separates(in []pulse.Fact, _, axis int) bool {
	return axis != fromFront(s.axis, len(in[0].Shape))
}

// resolve returns the first place and the number of places, on an axis of the given size.
func (s slice) resolve(size pulse.Dim) (first, length pulse.Dim) {
	low, high := zero, size
	if s.step < 0 {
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
	first, last := place(s.start), place(s.end)
	if s.step < 0 {
		first = first.Max(zero).Min(high)
		return first, first.Sub(last).Max(zero).CeilDiv(-s.step)
	}
	// A table cut to the signal's length, such as a positional encoding, follows that length. The
	// model ends where the table does.
	if _, table := size.Int(); table && sym.Grows(s.end) {
		last = s.end.Max(zero)
		// A table of relative positions is cut around its middle.
		if sym.Grows(s.start.Times(-1)) && s.start.At(1) >= 0 {
			first = s.start
		}
	}
	return first, last.Sub(first).Max(zero).CeilDiv(s.step)
}

func (s slice) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	axis, err := checkAxis(t, s.axis, 1, 1)
	if err != nil || s.step == 0 {
		return nil, orElse(err, badShape("its step is 0"))
	}
	first, length := s.resolve(t.In[0].Shape[axis])
	if n, settles := sym.Limit(length); settles {
		// A fixed number of rows from either end is no longer a signal.
		err, length = t.Demand(sym.Abs(length.Sub(sym.Const(n))).Times(-1), fmt.Sprintf("all the %d steps that it takes", n)), sym.Const(n)
	} else if n, settles := sym.Limit(first); settles {
		err = t.Demand(sym.Choose(length.Plus(-1), sym.Abs(first.Sub(sym.Const(n))).Times(-1), zero), fmt.Sprintf("to start at step %d", n))
	}
	return fact(t.In[0].Type, with(t.In[0].Shape, axis, length)...), err
}

func orElse(err, otherwise error) error {
	if err != nil {
		return err
	}
	return otherwise
}

func (s slice) Eval(c *pulse.Call) error {
	_, size, _ := around(c.In[0].Shape, s.axis)
	_, n, _ := around(c.Out[0].Shape, s.axis)
	first, length := slice{s.axis, sym.Const(s.start.At(c.T)), sym.Const(s.end.At(c.T)), s.step}.resolve(sym.Const(size))
	if length.At(0) != int64(n) {
		return fault.New(fault.InputLength, "the signal is too long: it needs %d places of a table of %d", n, size)
	}
	start := int(first.At(0))
	pickAlong(c.Out[0], c.In[0], s.axis, n, nil, func(i int) int { return start + i*s.step })
	return nil
}

func (s slice) Pulse(r *pulsing.Rule) []*pulse.Wire {
	in, x := r.Node.Inputs[0], r.In[0]
	axis := fromFront(s.axis, len(in.Shape))
	size, length := in.Shape[axis], r.Node.Outputs[0].Shape[axis]
	first, _ := s.resolve(size)
	start, fromStart := sym.Limit(first)
	n, fixed := length.Int()
	if axis != r.Axis(0) {
		switch {
		case !fromStart:
			return r.Unbounded("where it starts depends on the signal's length")
		case fixed:
			return wires(x.Then(sliceOf(axis, int(start), n, s.step)))
		}
		places := r.Positions(sym.T().Times(s.step).Add(sym.Const(start)), length)
		return wires(r.Apply(Gather(axis), x, places.Then(reshapeTo(1))))
	}
	if !r.OwnAxis(0) {
		return nil
	}
	window := pulsing.Rows(start, s.step)
	switch {
	case fixed && n == 0:
		return wires(x.Then(Slice(axis, 0, 0, 1)))
	case fixed:
		span := (n - 1) * s.step
		window = plan.Window{Index: sym.Const(start).Plus(min(span, 0)), Size: n, Dilation: max(s.step, -s.step)}
		if !fromStart {
			window.Index, window.Shift = zero, first.Plus(min(span, 0))
		}
		rows := tapsAlong(r, x, axis, window, one, nil)
		return wires(rows.Then(sliceOf(axis, int(bit[int64](s.step < 0))*(n-1), n, s.step/window.Dilation)))
	case s.step < 0:
		return r.Unbounded("it reverses time")
	case !fromStart:
		window = pulsing.Rows(0, s.step)
		window.Shift = first
	}
	return wires(r.Select(window, length, nil, x))
}

// sliceOf takes n places from start on.
func sliceOf(axis, start, n, step int) pulse.Op {
	end := start + n*step
	if n == 0 {
		return Slice(axis, 0, 0, 1)
	} else if end < 0 {
		end = -End
	}
	return Slice(axis, start, end, step)
}

// tapsAlong returns rows in which a window's taps lie along the time axis.
func tapsAlong(r *pulsing.Rule, x *pulse.Wire, axis int, window plan.Window, length pulse.Dim, fill *pulse.Tensor) *pulse.Wire {
	if window.Size == 1 {
		return r.Select(window, length, fill, x)
	}
	return r.Taps(window, length, fill, x.Then(Squeeze(axis))).Then(MoveAxis(0, axis))
}

// unpackAlong makes a row of each place along an axis.
func unpackAlong(r *pulsing.Rule, x *pulse.Wire, axis int) *pulse.Wire {
	return r.Unpack(x.Then(MoveAxis(axis, 0))).Then(Unsqueeze(axis))
}

// lastRow returns the last row of a signal, which comes once, at its end.
func lastRow(r *pulsing.Rule, x *pulse.Wire) *pulse.Wire {
	if x.Queue == nil {
		return x
	}
	return r.Select(plan.Window{Shift: x.Queue.Length.Plus(-1), Size: 1, Dilation: 1}, one, nil, x)
}
