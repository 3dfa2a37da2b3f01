package pulsing

import (
	"slices"

	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/sym"
)

var zero, one = sym.Const(0), sym.Const(1)

// Apply adds an op on rows, after aligning its inputs, and returns its first output.
func (r *Rule) Apply(op pulse.Op, in ...*pulse.Wire) *pulse.Wire { return r.ApplyAll(op, in...)[0] }

// ApplyAll is Apply with all outputs.
func (r *Rule) ApplyAll(op pulse.Op, in ...*pulse.Wire) []*pulse.Wire {
	return r.AddAll(op, r.Align(in...)...)
}

// Step is ApplyAll for an op that runs with state.
func (r *Rule) Step(op pulse.Stepper, in ...*pulse.Wire) []*pulse.Wire {
	return r.ApplyAll(stepping{Stepper: op}, in...)
}

// Align holds back the rows of each wire until all the wires have them. A wire with a single row
// is repeated for the others.
func (r *Rule) Align(wires ...*pulse.Wire) []*pulse.Wire {
	length := one
	for _, w := range wires {
		if w.Queue != nil && length == one {
			length = w.Queue.Length
		}
	}
	wires = slices.Clone(wires)
	var ready *sym.Dim
	for i, w := range wires {
		if w.Queue == nil || r.Err() != nil {
			continue
		}
		if w.Queue.Length == one {
			w = r.Spread(w, length)
		} else if w.Queue.Length != length && !sym.Recurs(sym.Abs(w.Queue.Length.Sub(length)).Times(-1)) {
			r.Unsupported("its inputs lay time out differently, with %v and %v rows", length, w.Queue.Length)
		}
		wires[i] = w
		if r.Err() != nil {
			return wires
		}
		least := w.Queue.Ready
		if ready != nil {
			least = ready.Min(least)
		}
		ready = &least
	}
	delayed := map[*pulse.Wire]*pulse.Wire{}
	for i, w := range wires {
		if w.Queue != nil && r.Err() == nil && !w.Queue.Ready.Equal(*ready) {
			if delayed[w] == nil {
				delayed[w] = r.taps(taps{Window: Rows(0, 1), ready: *ready, length: length}, w)
			}
			wires[i] = delayed[w]
		}
	}
	return wires
}

// Spread repeats a constant, or a wire with a single row, for length rows. Any other wire stays as it is.
func (r *Rule) Spread(w *pulse.Wire, length sym.Dim) *pulse.Wire {
	switch {
	case w.Queue == nil:
		return r.Add(hold{whileRunning(sure(length)), length}, w)
	case w.Queue.Length == one && length != one:
		return r.Select(plan.Window{Size: 1, Dilation: 1}, length, nil, w)
	}
	return w
}

// Positions returns length rows, each the int64 scalar value(i) for row i.
func (r *Rule) Positions(value, length sym.Dim) *pulse.Wire {
	return r.PositionsOf(r.Spread(r.Scalar(0), length), value)
}

// PositionsOf is Positions for the rows of another wire.
func (r *Rule) PositionsOf(w *pulse.Wire, value sym.Dim) *pulse.Wire {
	return r.Step(position{value}, w)[0]
}

// Rows returns the window in which row i is row first + i×step.
func Rows(first int64, step int) plan.Window {
	return plan.Window{Index: sym.T().Times(step).Add(sym.Const(first)), Size: 1, Dilation: 1}
}

// Select returns length rows that a window of size 1 picks from the sources, laid end to end.
// Beyond them lies fill, or 0 if that is nil.
func (r *Rule) Select(window plan.Window, length sym.Dim, fill *pulse.Tensor, sources ...*pulse.Wire) *pulse.Wire {
	return r.windowed(taps{Window: window, length: length, fill: fill}, sources)
}

// Taps is Select for a window of any size. The taps are stacked along a new first axis.
func (r *Rule) Taps(window plan.Window, length sym.Dim, fill *pulse.Tensor, source *pulse.Wire) *pulse.Wire {
	return r.windowed(taps{Window: window, length: length, fill: fill, stacked: true}, []*pulse.Wire{source})
}

func (r *Rule) windowed(t taps, sources []*pulse.Wire) *pulse.Wire {
	if r.Err() != nil {
		return sources[0]
	}
	// Row i is ready when the last row that it needs is, and it exists however the input ends.
	available, need := readyOf(sources), t.Index.Plus((t.Size-1)*t.Dilation)
	switch t.Before {
	case plan.Reflect:
		need = need.Max(t.Index.Times(-1))
	case plan.Repeat:
		need = need.Max(zero)
	}
	if most, bounded := sym.Most(need); t.Shift != zero {
		t.ready = zero
	} else if bounded {
		t.ready = sym.Choose(available.Sub(sym.Const(most+1)), sure(t.length), zero)
	} else {
		t.ready = sym.Compose(sym.CountBelow(sym.RunningMax(need)), available).Min(sure(t.length))
	}
	t.ready = whileRunning(t.ready)
	return r.taps(t, sources...)
}

// taps adds t, whose timing is known, with the history that it needs.
func (r *Rule) taps(t taps, sources ...*pulse.Wire) *pulse.Wire {
	first := sources[0]
	if !t.ready.Known() {
		r.Unsupported("the pattern of its rows in time is too long to follow")
		return first
	}
	if _, bounded := sym.Most(t.length.Sub(t.ready)); !bounded {
		r.Unbounded("it needs a value that is known only at the end of the signal, so it would hold back every step")
		return first
	}
	if longer, ok := sym.Least(first.Queue.Length.Sub(t.length)); ok && longer >= 0 && len(sources) == 1 && !t.stacked &&
		t.Shift == zero && t.Index.Equal(sym.T()) && t.ready.Equal(first.Queue.Ready) {
		return r.Add(retime{t.length, -1}, first)
	}
	start := zero
	for _, source := range sources {
		history, bounded := t.historyOf(source.Queue, start)
		if !bounded {
			r.Unbounded("it needs ever more of the signal's past")
			return first
		}
		t.history, start = append(t.history, history), start.Add(source.Queue.Length)
	}
	return r.Add(t, sources...)
}

// historyOf returns how many of a source's latest rows later output rows may still read.
func (t *taps) historyOf(source *pulse.Queue, start sym.Dim) (int64, bool) {
	span := int64((t.Size - 1) * t.Dilation)
	if _, fixed := start.Int(); !fixed {
		return sym.Most(source.Ready)
	}
	if _, stays := sym.Most(t.Index); stays && t.Shift == zero {
		// The same rows serve throughout: either the source has no others, or they are read once.
		if all, few := sym.Most(source.Ready); few {
			return all, true
		}
		return span, t.length == one
	}
	oldest := sym.Compose(t.Index, t.ready).Add(t.Shift)
	if sym.Grows(t.Index) {
		oldest = oldest.Sub(sym.Const(sym.Setback(t.Index)))
	}
	history, bounded := sym.Most(source.Ready.Sub(oldest.Sub(start).Max(zero)))
	if t.After != plan.Fill {
		last := sym.Compose(t.Index, t.length.Plus(-1).Max(zero)).Add(t.Shift).Add(sym.Const(span))
		over, _ := sym.Most(last.Sub(source.Length))
		if t.After == plan.Repeat {
			over = min(over, 0) - 1
		}
		if over >= -1 {
			history = max(history, over+2)
		}
	}
	return max(history, 0), bounded
}

// readyOf returns how many rows of sources laid end to end are ready.
func readyOf(sources []*pulse.Wire) sym.Dim {
	first := sources[0].Queue
	if _, fixed := first.Length.Int(); !fixed || len(sources) == 1 {
		return first.Ready
	}
	return sym.Choose(first.Ready.Sub(first.Length), first.Length.Add(readyOf(sources[1:])), first.Ready)
}

// sure returns the number of rows that exist however the input goes on.
func sure(length sym.Dim) sym.Dim {
	if !sym.Grows(length) && !sym.NeverFalls(length) {
		return zero
	}
	return sym.LeastToCome(length).Max(zero)
}

// whileRunning holds rows back until there is input, since an empty input gives no output.
func whileRunning(ready sym.Dim) sym.Dim {
	if ready.At(0) == 0 {
		return ready
	}
	return sym.Choose(sym.T().Plus(-1), ready, zero)
}

// Unpack turns each place along the first axis of a row into a row of its own.
func (r *Rule) Unpack(w *pulse.Wire) *pulse.Wire { return r.Add(unpack{}, w) }

// Carry returns, for each row of like, what Keep was given for the row before, and initial at first.
func (r *Rule) Carry(initial *pulse.Tensor, like *pulse.Wire) *pulse.Wire {
	return r.Add(carry{initial: initial}, like)
}

// Keep closes the loop of a Carry.
func (r *Rule) Keep(carried, next *pulse.Wire) {
	if r.Err() == nil {
		r.Plug(carried.Node, 1, next)
	}
}

// Release must stand between all that reads a Carry and the rest of the graph. Without it, a view or
// a fused step could draw later queues into the loop, which runs one row at a time.
func (r *Rule) Release(w *pulse.Wire) *pulse.Wire { return r.Add(release{}, w) }
