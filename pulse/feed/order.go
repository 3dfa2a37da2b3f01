package feed

import (
	"math"
	"slices"
	"sort"

	"github.com/pulsed/pulsed/pulse"
)

// A stream delivers a long pulse's outputs port by port. An order puts them back as pulses of one row would give
// them: by the row of input that determines each, and then by port.
type order struct {
	receive func(pulse.Output)
	ports   []pulse.Port
	// held has an entry for each port, which is nil unless its outputs are put in order.
	held []*heldOutputs
	// holding is set during a pulse. The end of a stream is always one round, so it needs no order.
	holding bool
	// reached is a row of the first input that determines none of what is held.
	reached int64
}

// heldOutputs are one port's events, or its rows as one run.
type heldOutputs struct {
	events []pulse.Output
	rows   pulse.Output
	// given counts the events or rows that have been delivered.
	given int
}

// Interleave makes the order among the outputs of some ports the same for any pulse. Call it before Write.
func (f *Feeder) Interleave(ports []int) {
	if len(ports) < 2 {
		return
	}
	f.order.held = make([]*heldOutputs, len(f.order.ports))
	for _, port := range ports {
		f.order.held[port] = &heldOutputs{}
	}
}

func (o *order) take(out pulse.Output) {
	if !o.holding || o.held == nil || o.held[out.Port] == nil {
		o.receive(out)
		return
	}
	h := o.held[out.Port]
	if out.Event.Kind != "" {
		h.events = append(h.events, out)
		return
	}
	if h.rows.Rows == 0 {
		h.rows.Port, h.rows.Step = out.Port, out.Step
	}
	h.rows.Rows += out.Rows
	h.rows.Floats, h.rows.Ints = append(h.rows.Floats, out.Floats...), append(h.rows.Ints, out.Ints...)
}

// release delivers all that is held, once the first input has had so many rows.
func (o *order) release(written int64) {
	o.holding = false
	o.reached = max(o.reached, written-math.MaxInt32) // The rows between must fit any int.
	for slices.ContainsFunc(o.held, (*heldOutputs).waits) {
		o.reached += int64(sort.Search(int(written-o.reached), func(rows int) bool { return o.anyDue(o.reached + int64(rows)) }))
		for port, h := range o.held {
			if h.waits() && o.reached == written {
				h.give(math.MaxInt64, o.receive)
			} else if h.waits() {
				h.give(o.ports[port].Ready(o.reached), o.receive)
			}
		}
	}
}

func (o *order) anyDue(inputRows int64) bool {
	for port, h := range o.held {
		if h.waits() && h.nextStep() < o.ports[port].Ready(inputRows) {
			return true
		}
	}
	return false
}

func (h *heldOutputs) waits() bool { return h != nil && h.given < len(h.events)+h.rows.Rows }

func (h *heldOutputs) nextStep() int64 {
	if len(h.events) > 0 {
		return h.events[h.given].Step
	}
	return h.rows.Step + int64(h.given)
}

// give delivers the outputs before a step.
func (h *heldOutputs) give(end int64, receive func(pulse.Output)) {
	for ; h.given < len(h.events) && h.nextStep() < end; h.given++ {
		receive(h.events[h.given])
	}
	if all := h.rows; all.Rows > 0 && h.nextStep() < end {
		from, to := h.given, int(min(end-all.Step, int64(all.Rows)))
		run := pulse.Output{Port: all.Port, Step: h.nextStep(), Rows: to - from}
		run.Floats, run.Ints, h.given = rowsOf(all.Floats, all.Rows, from, to), rowsOf(all.Ints, all.Rows, from, to), to
		receive(run)
	}
	if !h.waits() {
		*h = heldOutputs{events: h.events[:0], rows: pulse.Output{Floats: h.rows.Floats[:0], Ints: h.rows.Ints[:0]}}
	}
}

func rowsOf[T any](values []T, rows, from, to int) []T {
	width := len(values) / rows
	return values[from*width : to*width]
}
