package stream

import (
	"time"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/signal"
	"github.com/pulsed/pulsed/stream/timestamp"
)

// This file takes the timestamps of binary messages, and gives results their wall-clock time.

// readStamp takes the Pulse-Time of a binary message, of which the last fresh bytes are new.
func (r *runner) readStamp(s *session, index int, it *item, fresh int64) error {
	in := &s.inlets[index]
	if it.Time == "" || in.readsJSON() {
		return nil
	}
	r.stamp = append(r.stamp[:0], it.Time...)
	at, err := in.converter.ParseTime(r.stamp)
	if err != nil {
		return fault.Wrap(err, fault.BadTime, "Pulse-Time")
	}
	in.Placed, in.Clock.Stamp, in.Clock.StampFrame = true, at, ceilDiv(in.Bytes+fresh-it.size(), frameBytes(in.format))
	return nil
}

// takeStamped places the frames of a binary input that has had a Pulse-Time.
func (r *runner) takeStamped(s *session, index int, it *item, data []byte) error {
	in, p := &s.inlets[index], r.startPlacing(s, index, it.heard, len(data))
	first := in.nextFrame()
	if len(in.decoder.Carry()) > 0 {
		first--
	}
	r.frames = in.decode(r.frames[:0], data)
	in.Frame = first + int64(len(r.frames)/in.format.Channels)
	if len(r.frames) > 0 {
		p.Place(in.timeOf(first), r.frames)
	}
	return p.finish()
}

// timesItsGaps reports whether a message's timestamps will show what was lost before it, in a crash too.
func (in *inlet) timesItsGaps(port *inputPort, it *item) bool {
	return in.timed() && !in.Stale && port.Rate != 0 && (in.readsJSON() || it.Time != "" || it.HasOffset || !in.Unsure)
}

// leaveGapToTime keeps the count of missing bytes for the gap that the timestamps show.
func (in *inlet) leaveGapToTime() {
	if in.Missing > 0 {
		_ = in.decoder.SetCarry(nil) // Nothing is always a valid carry.
		in.Clock.Missing, in.Clock.Offset, in.Missing = in.Clock.Missing+in.Missing, in.Bytes+in.Base, 0
	}
}

// timeOf counts on from the latest Pulse-Time, over lost bytes too. Without a rate it knows only that frame's.
func (in *inlet) timeOf(frame int64) timestamp.Time {
	const latest = 1 << 62
	at, frames := in.Clock.Stamp, frame-in.Clock.StampFrame
	switch rate := signal.RateOf(in.format); {
	case frames == 0 || !at.Stated:
	case rate.Known():
		at.Nanos += int64(min(float64(frames)*1e9/rate.Hertz(), latest-float64(max(at.Nanos, 0))))
	default:
		return timestamp.Time{}
	}
	return at
}

// timed reports whether timestamps say where the input's readings lie, so that its offsets need not.
func (in *inlet) timed() bool { return in.Placed && in.decoder != nil && in.converter.Timed() }

// datedInlet returns the first input with a wall clock, apart from one, or nil.
func (s *session) datedInlet(except *inlet) *inlet {
	for i := range s.inlets {
		if in := &s.inlets[i]; in != except && in.timed() && in.converter.Stamp(0).Dated {
			return in
		}
	}
	return nil
}

// at returns the wall-clock time of an event's time, or the zero time if no input has dates.
func (s *session) at(seconds float64) time.Time {
	in := s.datedInlet(nil)
	if in == nil {
		return time.Time{}
	}
	return in.converter.At(seconds/s.setup.tick - in.Clock.Shift)
}

// timed gives one of the model's events the times that its readings state.
func (s *session) timed(event pulse.Event) pulse.Event {
	event.At = s.at(event.Time)
	if in := &s.inlets[0]; in.timed() {
		if seconds, ok := in.converter.Elapsed(event.Time/s.setup.tick - in.Clock.Shift); ok {
			event.Time = seconds
		}
	}
	return event
}

// reached returns the wall-clock time up to which the stream has run.
func (s *session) reached() time.Time {
	in := s.datedInlet(nil)
	if in == nil {
		return time.Time{}
	}
	return in.converter.At(in.converter.Now())
}

// dateRows gives a result of rows its wall-clock time.
func (s *session) dateRows(result *Result, output int) {
	if s.datedInlet(nil) == nil {
		return
	}
	period := s.setup.outputs[output].period
	if encoder := s.encoder(output); encoder != nil && encoder.Form().Rate > 0 {
		period = 1 / float64(encoder.Form().Rate)
	}
	start := s.Clock
	if declared := s.setup.Outputs; len(declared) > 0 {
		start += declared[output].Start * s.setup.tick * s.setup.inputs[0].secondsAt(1)
	}
	result.At = s.at(start + float64(result.Step)*period)
	if result.Rows > 1 {
		result.Span = s.at(start + float64(result.Step+int64(result.Rows))*period).Sub(result.At)
	}
}
