package stream

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pulsed/pulsed/pulse"
)

// Why a stream lost its state, where no offset tells. Each is the start of a gap's reason.
const (
	causeExpired = "input expired or was lost from the log"
	causeCrash   = "the service stopped without saving the stream's latest state"
	causeModel   = "the model changed, and the stream's state does not carry over"
	causeReplay  = "the stream's state could not be rebuilt exactly from the log"
)

// An owedEvent closes a segment or an utterance whose state is gone. Its fields' names are part of the snapshot format.
type owedEvent struct {
	Output string
	Step   int64
	Event  pulse.Event
}

// interrupt makes an open stream announce a gap, and start again, before its next result.
func (s *session) interrupt(cause string) {
	if s.Open && !s.Interrupted {
		s.Interrupted, s.Cause = true, cause
	}
}

// bridgeGap announces missing input or state, and fills the gap or resets the stream.
func (r *runner) bridgeGap(s *session, index int, it *item) {
	in, port := &s.inlets[index], &r.inputs[index]
	if in.timesItsGaps(port, it) && !s.Interrupted {
		in.leaveGapToTime()
		return
	}
	if in.Unsure && (!it.HasOffset || in.Missing > 0) {
		s.interrupt(causeCrash)
	}
	in.Unsure = false
	if in.Missing == 0 && !s.Interrupted && !in.Late {
		return
	}
	r.run()
	gap := Status{Event: Gap, Input: port.name, Missing: in.Missing, Offset: in.Bytes + in.Base}
	frames, late := in.nextFrame()-in.Frame, in.Late
	in.Missing, in.Late = 0, false
	switch {
	case s.Interrupted:
		r.announceInterruption(s, gap)
	case late:
		gap.Reason = fmt.Sprintf("the stream opens at offset %d, without the state that its earlier input left; it starts again", gap.Offset)
		r.emitStatus(s, gap)
		in.abandon()
	case !s.Open || in.Stale || in.Placed || port.FillGaps == 0 || in.rowsIn(frames, port) > int64(port.FillGaps):
		gap.Reason = fmt.Sprintf("%d bytes are missing; the stream starts again", gap.Missing)
		r.reset(s)
		r.emitStatus(s, gap)
		in.abandon()
	default:
		gap.Reason, gap.Filled = fmt.Sprintf("%d bytes are missing; the gap is filled", gap.Missing), true
		r.emitStatus(s, gap)
		_ = in.decoder.SetCarry(nil) // Nothing is always a valid carry.
		if r.convert(s, index, in.converter.Filler(make([]float32, frames*int64(in.format.Channels)))) != nil {
			in.abandon()
		}
	}
}

func (r *runner) announceInterruption(s *session, gap Status) {
	gap.Reason = cmp.Or(s.Cause, causeExpired) + "; the stream starts again"
	r.reset(s)
	r.emitStatus(s, gap)
	for i := range s.inlets {
		s.inlets[i].abandon()
	}
}

// reset closes a stream's open segments, and starts its model afresh. Nothing may be staged.
func (r *runner) reset(s *session) {
	r.drainOutlets(s)
	for _, owed := range s.Owed {
		if owed.Event.At.IsZero() {
			owed.Event.At = s.at(owed.Event.Time)
		}
		r.emitEvent(s, owed.Output, owed.Step, owed.Event)
	}
	t := r.stage(s)
	s.engine.Interrupt()
	r.staged = 0
	r.publish(t)
	s.engine.Reset()
	s.Owed, s.Interrupted, s.Cause, s.Vast = nil, false, "", false
	for i := range s.inlets {
		s.inlets[i].Unsure = false
	}
	r.setClock(s)
}

// setClock gives an engine that has yet to run the time at which its input goes on.
func (r *runner) setClock(s *session) {
	clock := r.seconds(s.Unit * r.inputs[0].unit)
	if err := s.engine.StartAt(clock); err == nil { // One that has run keeps its clock.
		s.Clock = clock
	}
}

// seconds returns how long so many rows of the first input last, or 0 if nothing states a rate.
func (s *setup) seconds(rows int64) float64 {
	seconds := s.model.Seconds(rows)
	if seconds == 0 { // A model without events has no clock of its own.
		return s.inputs[0].rate().Seconds(rows)
	}
	return seconds
}

// closingEvents returns the events with which a saved engine would close its segments and its utterance. They are saved
// with it, since another model could not work them out.
func (s *setup) closingEvents(engine []byte, tuning *pulse.Tuning) (events []owedEvent, err error) {
	if !slices.ContainsFunc(s.outputs, func(port outputPort) bool { return port.events }) {
		return nil, nil
	}
	copied := s.model.Open(func(out pulse.Output) {
		events = append(events, owedEvent{s.outputs[out.Port].name, out.Step, out.Event})
	})
	if err := cmp.Or(copied.Tune(tuning), copied.Restore(engine)); err != nil {
		return nil, err
	}
	pulse.Halt(copied) // Every checkpoint comes here, and cannot afford more.
	return events, nil
}
