package stream

import (
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream/convert"
	"github.com/pulsed/pulsed/stream/signal"
)

// This file puts the frames of an input that may be absent at their moment. A hole in it resets nothing.

const (
	// silentFrames is how much silence is converted at once.
	silentFrames = 1024
	// leadInRows is more than a resampler looks ahead, in samples of the lower rate.
	leadInRows = 64
)

// takeAfterAbsence is the rest of take, for an input that may be absent.
func (r *runner) takeAfterAbsence(s *session, index int, it *item, fresh int64) error {
	in, port := &s.inlets[index], &r.inputs[index]
	missing := in.Missing
	r.announceLostState(s, missing > 0 || !it.HasOffset)
	if !in.Absence.Placed {
		r.shareOrigin(s, index)
	}
	if missing > 0 || in.Stale {
		_ = in.decoder.SetCarry(nil) // Nothing is always a valid carry.
	}
	in.Missing, in.Late, in.Unsure = 0, false, false
	r.frames = in.decode(r.frames[:0], it.Data[int64(len(it.Data))-fresh:])
	frames, channels := r.frames, int64(in.format.Channels)
	if err := port.checkWhole(frames); err != nil {
		return err
	}
	s.Open = true

	count := int64(len(frames)) / channels
	first := (in.Bytes+fresh)/frameBytes(in.format) - count
	taken := in.FirstFrame + in.framesIn(s.Unit*port.unit, port)
	if in.flowing() {
		taken = max(taken, in.Frame)
	}
	if !it.HasOffset && first < taken {
		first = r.skipToPresent(s, index, first, taken, count)
	}
	if first > taken {
		r.announceAbsence(s, index, missing)
	}
	r.noteLateness(s, index, min(taken-first, count), count)

	r.skipTo(s, index, first)
	if err := r.convert(s, index, frames[min(max(in.Frame-first, 0), count)*channels:]); err != nil {
		return err
	}
	s.Complaint, s.Vast = "", s.Vast || in.converter.Vast()
	return nil
}

// shareOrigin counts an input's offsets from the same moment as the leads', unless its last stream left it an origin.
func (r *runner) shareOrigin(s *session, index int) {
	in, port := &s.inlets[index], &r.inputs[index]
	switch origin, known := r.leadOrigin(s); {
	case !in.Anchored:
		in.FirstFrame = 0
	case known && (s.OwnOrigins || in.Origin == 0):
		in.FirstFrame = in.framesIn(origin*port.unit, port)
	}
	in.Absence.Placed = true
	in.abandon()
}

// leadOrigin returns the units from offset 0 to the stream's origin, once a lead has told.
func (r *runner) leadOrigin(s *session) (units int64, known bool) {
	lead, port := &s.inlets[r.firstLead()], &r.inputs[r.firstLead()]
	if lead.decoder == nil || !lead.Anchored || lead.readsJSON() {
		return 0, false
	}
	return lead.rowsIn(lead.Origin/frameBytes(lead.format), port) / port.unit, true
}

// unitOf returns the unit in which a message that waits would start, or 0 if its format is at fault.
func (r *runner) unitOf(s *session, index int, m *Message) int64 {
	in, port := &s.inlets[index], &r.inputs[index]
	if in.decoder != nil && in.Absence.Placed {
		return in.rowsIn((m.Offset-in.Base)/frameBytes(in.format)-in.FirstFrame, port) / port.unit
	}
	format, err := port.format(m.Format, &r.Limits)
	if err != nil {
		return 0
	}
	origin, _ := r.leadOrigin(s)
	return (&inlet{format: format}).rowsIn(m.Offset/frameBytes(format), port)/port.unit - origin
}

// skipToPresent places frames that cannot say where they lie, so that they end with the leads' newest rows.
// That is too early if anything, which for the reference of an echo is only a longer delay.
func (r *runner) skipToPresent(s *session, index int, first, taken, count int64) int64 {
	in, port := &s.inlets[index], &r.inputs[index]
	present := max(in.FirstFrame+in.framesIn(s.leadsReach()*port.unit, port)-count, taken)
	skipped := (present - first) * frameBytes(in.format)
	in.Bytes, in.Base = in.Bytes+skipped, in.Base-skipped
	return present
}

// noteLateness tells once of frames for which silence has stood in already.
func (r *runner) noteLateness(s *session, index int, late, count int64) {
	in, port := &s.inlets[index], &r.inputs[index]
	switch a := &in.Absence; {
	case count == 0:
	case late <= 0:
		a.Silent, a.Late = false, false
	case a.Silent && !a.Late:
		a.Late = true
		r.run()
		status := problem(Refused, fault.New(fault.InputLate, "input %q came more than %v after the others, and is dropped until it catches up; "+
			"count its pauses in its offsets, or raise its max_wait", port.name, port.SilentAfter))
		status.Input = port.name
		r.emitStatus(s, status)
	}
}

// skipTo makes an input silent up to a frame.
func (r *runner) skipTo(s *session, index int, frame int64) {
	in, port := &s.inlets[index], &r.inputs[index]
	if in.flowing() && frame > in.Frame {
		tooFar := in.rowsIn(frame-in.Frame, port) > r.Limits.QueueBytes/int64(4*port.width)
		if tooFar && len(in.Held) > 0 {
			r.announceProblem(s, Refused, errHeldTooMuch)
		}
		if tooFar || in.Row < s.Unit*port.unit {
			in.abandon()
		}
	}
	if in.Stale {
		in.restartBefore(frame, port)
	}
	r.convertSilence(s, index, frame-in.Frame)
}

// restartBefore starts the converter afresh, shortly before a frame, where a frame and a row coincide.
// Given silence up to that frame, it is then as if it had had silence all along.
func (in *inlet) restartBefore(frame int64, port *inputPort) {
	frames, rows := convert.Ratio(signal.RateOf(in.format), port.rate())
	periods := max(frame-in.FirstFrame-leadInRows*ceilDiv(frames, rows), 0) / frames
	in.converter.Reset()
	in.Frame, in.Row, in.Stale = in.FirstFrame+periods*frames, periods*rows, false
}

func (r *runner) convertSilence(s *session, index int, frames int64) {
	in := &s.inlets[index]
	for ; frames > 0 && in.flowing(); frames -= silentFrames {
		samples := int(min(frames, silentFrames)) * in.format.Channels
		r.silence = slices.Grow(r.silence[:0], samples)[:samples]
		clear(r.silence)
		if r.convert(s, index, r.silence) != nil {
			in.abandon()
		}
	}
}

// framesIn returns how many frames make so many of the model's rows.
func (in *inlet) framesIn(rows int64, port *inputPort) int64 {
	frames, made := convert.Ratio(signal.RateOf(in.format), port.rate())
	return rows/made*frames + ceilDiv(rows%made*frames, made)
}
