package pipeline

import (
	"math"
	"slices"

	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/convert"
	"github.com/pulsed/pulsed/stream/signal"
	"github.com/pulsed/pulsed/stream/timestamp"
)

// This file lets silence stand in for an input that may be absent. A Stream has no clock, so the wait for
// one is measured in the signal of the others, its leads.

func (in *streamInput) mayBeAbsent() bool { return in.declared.SilentAfter > 0 }

// leadsReach returns the row of this input that all leads have reached.
func (in *streamInput) leadsReach() int64 {
	units := int64(math.MaxInt64)
	for _, lead := range in.stream.inputs {
		if !lead.mayBeAbsent() {
			units = min(units, lead.Row/lead.unit)
		}
	}
	return units * in.unit
}

// fillAbsent brings each input up to its leads, if it is absent, or behind by more than so many of its waits.
func (s *Stream) fillAbsent(waits float64) {
	for _, in := range s.inputs {
		if !in.mayBeAbsent() {
			continue
		}
		frames, rows := convert.Ratio(signal.RateOf(in.format), stream.RateOf(in.declared))
		if skipped := s.unit*in.unit - in.Row; skipped > 0 { // The leads have had a long gap.
			in.Held, in.Row, in.Frames = in.Held[:0], in.Row+skipped, in.Frames+skipped*frames/rows
		}
		owed := in.leadsReach()*frames/rows - in.Frames
		if !in.Absent && float64(owed*rows/frames) > waits*in.declared.SilentAfter.Seconds()*in.hertz() {
			in.Absent = true
			s.run()
			s.announce(stream.Status{Event: stream.Gap, Reason: "the input is absent; silence stands in for it", Input: in.name, Filled: true, Absent: true})
		}
		if in.Absent {
			in.placeSilence(owed)
		}
	}
}

// placeSilence goes through the resampler, so that the rows around it are those of an unbroken signal.
func (in *streamInput) placeSilence(frames int64) {
	const atOnce = 1024
	for ; frames > 0; frames -= atOnce {
		samples := int(min(frames, atOnce)) * in.channels
		in.frames = slices.Grow(in.frames[:0], samples)[:samples]
		clear(in.frames)
		_ = in.place(timestamp.Time{}, in.frames) // Silence is never refused.
	}
}

// padAbsent makes up the last rows, which the leads' resamplers held back until their end.
func (s *Stream) padAbsent() {
	for _, in := range s.inputs {
		if in.mayBeAbsent() {
			in.Rows(make([]float32, int(max(in.leadsReach()-in.Row, 0))*in.width))
		}
	}
}
