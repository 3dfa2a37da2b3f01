package stream

import (
	"math"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
)

// This file keeps the inputs of one stream in step: rows that are ahead wait for the others.

var errHeldTooMuch = fault.New(fault.QueueFull, "rows that waited for a slower input filled the queue, and were dropped; send the inputs in step")

// UnitRows returns an input's rows in the shortest stretch that is whole rows of every input.
func UnitRows(ports []pulse.Port, input int) int64 {
	length := int64(1)
	for _, port := range ports {
		length *= port.Per / gcd(length, port.Per)
	}
	return length / ports[input].Per * ports[input].Rows
}

// admit adds the rows that produce appends to the batch, as far as every input has reached.
func (r *runner) admit(s *session, index int, produce func([]float32) ([]float32, error)) (err error) {
	if len(s.inlets) == 1 {
		t := r.stage(s)
		t.rows[0], err = produce(t.rows[0])
		return err
	}
	in := &s.inlets[index]
	before := len(in.Held)
	in.Held, err = produce(in.Held)
	in.Row += int64((len(in.Held) - before) / r.inputs[index].width)
	r.pair(s)
	return err
}

// pair stages the rows that every input has reached.
func (r *runner) pair(s *session) {
	s.tune()
	reached := int64(math.MaxInt64)
	for i := range s.inlets {
		in, port := &s.inlets[i], &r.inputs[i]
		// After a gap in one input, the others skip to the same moment.
		in.dropHeld(int64(port.width) * min(in.heldRows(port), max(s.Unit*port.unit-in.firstHeldRow(port), 0)))
		reached = min(reached, s.reach(i))
	}
	if reached <= s.Unit {
		return
	}
	for i := range s.inlets {
		in, port := &s.inlets[i], &r.inputs[i]
		if port.mayBeAbsent() && in.Ended && (!in.flowing() || in.Row < (reached-1)*port.unit) {
			r.announceAbsence(s, i, 0)
		}
	}
	r.stageUpTo(s, reached)
}

// stageUpTo stages the rows of all inputs up to a unit, each under the settings that it came under.
func (r *runner) stageUpTo(s *session, reached int64) {
	for s.Unit < reached {
		r.passFormer(s)
		t, until := r.stage(s), reached
		if len(s.Former) > 0 {
			until = min(until, s.formerEnd())
		}
		for i := range s.inlets {
			t.rows[i] = s.inlets[i].takeRows(t.rows[i], s.Unit, until, &r.inputs[i])
		}
		s.Unit = until
	}
}

// reach returns the unit up to which an input has rows, or is known to be silent.
func (s *session) reach(index int) int64 {
	in, port := &s.inlets[index], &s.setup.inputs[index]
	switch {
	case !port.mayBeAbsent():
		return s.Unit + in.heldRows(port)/port.unit
	case in.Ended:
		return streamEnd
	case in.flowing():
		return max(in.Row/port.unit, in.Absence.Until)
	}
	return in.Absence.Until
}

// leadsReach is the least reach of the inputs that are never absent.
func (s *session) leadsReach() int64 {
	reached := int64(math.MaxInt64)
	for i := range s.inlets {
		if !s.setup.inputs[i].mayBeAbsent() {
			reached = min(reached, s.reach(i))
		}
	}
	return reached
}

func (in *inlet) heldRows(port *inputPort) int64 { return int64(len(in.Held) / port.width) }

func (in *inlet) firstHeldRow(port *inputPort) int64 { return in.Row - in.heldRows(port) }

// takeRows appends the rows from one unit to another. An absent input is silent where it holds none.
func (in *inlet) takeRows(dst []float32, from, to int64, port *inputPort) []float32 {
	rows, width, before := (to-from)*port.unit, int64(port.width), int64(0)
	if port.mayBeAbsent() {
		before = min(max(in.firstHeldRow(port)-from*port.unit, 0), rows)
	}
	held := min(in.heldRows(port), rows-before)
	dst = append(appendZeros(dst, before*width), in.Held[:held*width]...)
	in.dropHeld(held * width)
	return appendZeros(dst, (rows-before-held)*width)
}

func appendZeros(dst []float32, count int64) []float32 { return append(dst, make([]float32, count)...) }

// limitHeld drops an input's waiting rows if they have grown past the limit. Its next message finds a gap.
func (r *runner) limitHeld(s *session, index int, limit int64) {
	in, port := &s.inlets[index], &r.inputs[index]
	if len(in.Held) > 0 && s.heldBytes() > limit {
		r.fillAllAbsent(s)
	}
	if in.heldRows(port) == 0 || s.heldBytes() <= limit {
		return
	}
	r.announceProblem(s, Refused, errHeldTooMuch)
	in.Missing += in.bytesIn(in.heldRows(port), port)
	in.abandon()
}

func (r *runner) endInput(s *session, index int) {
	in := &s.inlets[index]
	if in.Placed && !in.Ended {
		r.placeRest(s, index, true)
	} else if s.Open && !in.Ended && !in.Stale && in.decoder != nil {
		if err := r.admit(s, index, in.converter.Flush); err != nil {
			r.fail(s, err)
		}
	}
	in.Ended = true
	if r.hasAbsent && s.Open && !s.Interrupted {
		r.pairLast(s)
	}
}

// pairLast follows the end of an input. Once all have ended, the leads' length is the stream's, filled
// up with silence to a whole unit.
func (r *runner) pairLast(s *session) {
	r.pair(s)
	if !s.finished() {
		return
	}
	short := true
	for i := range s.inlets {
		port := &r.inputs[i]
		short = short && (port.mayBeAbsent() || s.inlets[i].heldRows(port) < port.unit)
	}
	if short && s.anyLead(func(in *inlet) bool { return len(in.Held) > 0 }) {
		r.stageUpTo(s, s.Unit+1)
	}
	for i := range s.inlets {
		if r.inputs[i].mayBeAbsent() {
			s.inlets[i].Held = nil
		}
	}
}

// dropHeld reuses a small buffer, so that inputs which keep in step allocate nothing.
func (in *inlet) dropHeld(samples int64) {
	const keptSamples = 4096
	switch rest := in.Held[samples:]; {
	case cap(in.Held) <= keptSamples && samples > 0:
		in.Held = append(in.Held[:0], rest...)
	case len(rest) == 0 && samples > 0:
		in.Held = nil
	default:
		in.Held = rest
	}
}
