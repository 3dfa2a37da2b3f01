package pipeline

import (
	"cmp"
	"math"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/convert"
)

// This file keeps a Stream's inputs in step, and runs their rows, alone or in a batch.

// stagedSamples is how much of one input gathers before it runs, even within a write.
const stagedSamples = 1 << 16

// Batch runs many streams of one pipeline together, so that they share each pass over the weights. Each
// stream's outputs are bit-identical to those that it gives alone. Keep one per goroutine, and reuse it.
type Batch struct {
	pipeline *Pipeline
	model    *pulse.Batch
	streams  []*Stream
}

// NewBatch returns an empty batch.
func (p *Pipeline) NewBatch() *Batch { return &Batch{pipeline: p, model: p.Model.NewBatch()} }

// Add makes what is written to s wait for the next Run. A gap, a flush or a very long write still runs at once.
func (b *Batch) Add(s *Stream) error {
	switch {
	case s.pipeline != b.pipeline:
		return fault.New(fault.BadOption, "the stream belongs to another pipeline than the batch")
	case s.batch == nil:
		s.batch, b.streams = b, append(b.streams, s)
	case s.batch != b:
		return fault.New(fault.BadOption, "the stream waits in another batch; run that first")
	}
	return nil
}

// Run delivers the outputs of all that was written, and empties the batch. A stream that fails does so alone,
// and its Err says why.
func (b *Batch) Run() {
	defer b.empty() // even if a receiver panics, or its rows would run again
	for _, s := range b.streams {
		if len(s.retunings) > 0 {
			s.run()
		}
		units := s.ready()
		for i, in := range s.inputs {
			_ = b.model.Add(s.model, i, in.Held[:in.samplesIn(units)]) // The rows are whole, so the error is the stream's Err.
		}
	}
	b.model.Run()
}

func (b *Batch) empty() {
	for _, s := range b.streams {
		s.advance(s.ready())
		s.batch = nil
	}
	clear(b.streams)
	b.streams = b.streams[:0]
}

// run runs the rows that every input has reached.
func (s *Stream) run() {
	for units := s.ready(); units > 0; units = s.ready() {
		s.runUnits(min(units, s.retune()))
	}
}

func (s *Stream) runUnits(units int64) {
	defer s.advance(units)
	for i, in := range s.inputs {
		_ = s.model.WriteInput(i, in.Held[:in.samplesIn(units)]) // As in Batch.Run.
	}
}

// ready returns how many units can run. After a gap in one input, the others skip to the same moment.
func (s *Stream) ready() int64 {
	units := int64(math.MaxInt64)
	for _, in := range s.inputs {
		held := int64(len(in.Held) / in.width)
		if early := min(held, s.unit*in.unit-(in.Row-held)); early > 0 {
			in.drop(int(early) * in.width)
		}
		units = min(units, int64(len(in.Held)/in.samplesIn(1)))
	}
	return units
}

func (s *Stream) advance(units int64) {
	s.unit += units
	for _, in := range s.inputs {
		in.drop(in.samplesIn(units))
	}
}

func (in *streamInput) samplesIn(units int64) int { return int(units*in.unit) * in.width }

// drop reuses the buffer, unless so much is left that moving it would cost more than the rows that ran.
func (in *streamInput) drop(samples int) {
	if rest := in.Held[samples:]; len(rest) <= max(samples, stagedSamples/16) {
		in.Held = in.Held[:copy(in.Held, rest)]
	} else {
		in.Held = rest
	}
}

// goOnAt tells a model that has yet to run when its input goes on. Several inputs meet by their dates.
func (s *Stream) goOnAt(in *streamInput, n convert.Notice) {
	for _, later := range s.retunings {
		later.divides[in.index].AtStart(n, in.Row)
	}
	seconds := n.Seconds
	if len(s.inputs) > 1 {
		if other := s.datedInput(in); other != nil && !n.At.IsZero() && in.declared.Rate != 0 {
			now := other.converter.Now()
			in.Shift = now + other.Shift + n.At.Sub(other.converter.At(now)).Seconds() - n.Seconds
		}
		in.Held, in.Row = in.Held[:0], int64(math.Round((n.Seconds+in.Shift)*in.hertz()))
		s.unit = max(s.unit, (in.Row+in.unit-1)/in.unit)
		seconds = float64(s.unit*in.unit) / in.hertz()
	}
	_ = s.model.StartAt(seconds * s.tick()) // One that has run keeps its clock.
}

// hertz counts a row as a second where there is no rate, as the converter does.
func (in *streamInput) hertz() float64 { return cmp.Or(stream.RateOf(in.declared).Hertz(), 1) }

// datedInput returns the first input with a wall clock, apart from one, or nil.
func (s *Stream) datedInput(except *streamInput) *streamInput {
	for _, in := range s.inputs {
		if in != except && in.converter.Stamp(0).Dated {
			return in
		}
	}
	return nil
}

// prepareFor comes before each write to one of several inputs.
func (s *Stream) prepareFor(in *streamInput) error {
	if len(s.inputs) == 1 {
		return nil
	}
	in.Absent = false
	if !in.mayBeAbsent() {
		s.fillAbsent(1)
	}
	if 4*int64(len(in.Held)) > limit.AheadBytes {
		return fault.New(fault.InputAhead, "input %q is more than %d MiB ahead of the others; write them in step", in.name, limit.AheadBytes>>20)
	}
	return nil
}
