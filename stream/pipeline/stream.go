package pipeline

import (
	"cmp"
	"log/slog"
	"slices"
	"time"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/convert"
	"github.com/pulsed/pulsed/stream/signal"
	"github.com/pulsed/pulsed/stream/timestamp"
)

// Stream takes signals in their own formats, and converts them as the commands and the service do: it
// decodes samples or JSON, places readings by their times, screens for non-finite samples, mixes down and
// resamples. It needs no closing. Use it from one goroutine at a time.
type Stream struct {
	pipeline *Pipeline
	model    *pulse.Stream
	inputs   []*streamInput
	receive  func(pulse.Output)
	announce func(stream.Status)
	encoding encoding
	// unit is where the model's next rows start, in each input's units.
	unit  int64
	ended bool
	// batch, if set, runs the rows at its next Run.
	batch *Batch
	// tuning is the one that the model runs under, and retunings wait for the readings that came before them.
	tuning    *pulse.Tuning
	retunings []retuning
}

// Open returns a new stream of a pipeline whose inputs are floats, all in one format. What that leaves out
// is each input's own: its rate, its channels, and s16le for audio or else f32le, unless the first write is
// JSON. Receive is as for pulse.Model.Open.
func (p *Pipeline) Open(format signal.Format, receive func(pulse.Output)) (*Stream, error) {
	return p.OpenInputs(slices.Repeat([]signal.Format{format}, len(p.Inputs)), receive)
}

// OpenInputs is Open with a format for each input.
func (p *Pipeline) OpenInputs(formats []signal.Format, receive func(pulse.Output)) (_ *Stream, err error) {
	s := &Stream{pipeline: p, receive: receive, announce: logStatus}
	s.inputs, err = s.openInputs(formats)
	if err != nil {
		return nil, err
	}
	s.model = p.Model.Open(s.deliver)
	return s, nil
}

func logStatus(status stream.Status) { slog.Warn(status.Reason, "input", status.Input) }

// OnStatus has gaps and dropped readings announced to a function, in their place among the outputs. The
// default is to log them. The function must not call back into the stream.
func (s *Stream) OnStatus(announce func(stream.Status)) { s.announce = announce }

// Write takes samples, cut anywhere, or whole JSON values, and delivers every output that they determine.
// What is refused is dropped, and the stream can go on.
func (s *Stream) Write(data []byte) (int, error) {
	if err := s.WriteInput(0, data); err != nil {
		return 0, err
	}
	return len(data), nil
}

// WriteInput is Write for any input. Rows that are ahead of another input wait in the stream.
func (s *Stream) WriteInput(input int, data []byte) error {
	in, err := s.beginWrite(input)
	if err != nil {
		return err
	}
	return s.endWrite(in.write(data))
}

// WriteFrames is Write for whole frames that are decoded already, as a signal.Reader gives them.
func (s *Stream) WriteFrames(frames []float32) error { return s.WriteAt(0, time.Time{}, frames) }

// WriteAt is WriteFrames for any input, with the time of the first frame. At the zero time they follow those before.
func (s *Stream) WriteAt(input int, at time.Time, frames []float32) error {
	in, err := s.beginWrite(input)
	if err != nil {
		return err
	}
	in.frames = append(in.frames[:0], frames...) // The converter overwrites them.
	return s.endWrite(in.place(timestamp.Of(at), in.frames))
}

func (s *Stream) beginWrite(input int) (*streamInput, error) {
	switch {
	case input < 0 || input >= len(s.inputs):
		return nil, fault.New(fault.InputShape, "there is no input %d; the pipeline has %d", input, len(s.inputs))
	case s.ended:
		return nil, fault.New(fault.Ended, "the stream was flushed; reset it before writing again")
	}
	return s.inputs[input], cmp.Or(s.model.Err(), s.prepareFor(s.inputs[input]))
}

func (s *Stream) endWrite(refusal error) error {
	if s.batch == nil {
		s.run()
	}
	return cmp.Or(s.model.Err(), refusal)
}

// Release places the readings that wait for a late one, or for others to confirm their time. Call it when
// a live source has been silent for a moment.
func (s *Stream) Release() (err error) {
	for _, in := range s.inputs {
		err = cmp.Or(err, in.converter.Release(in))
	}
	return s.endWrite(err)
}

// Flush ends the input, and delivers the outputs that are still owed. It then reports input that
// ended within a frame, or went on past the others.
func (s *Stream) Flush() (err error) {
	if s.ended {
		return s.model.Err()
	}
	s.ended = true
	s.fillAbsent(0)
	for _, in := range s.inputs {
		err = cmp.Or(err, in.converter.Finish(in))
	}
	s.padAbsent()
	s.run()
	err = cmp.Or(err, s.model.Flush())
	s.encoding.flush()
	for _, in := range s.inputs {
		err = cmp.Or(err, in.checkEnd())
	}
	return err
}

// Err is as for pulse.Stream. After a batch has run, it tells whether this stream has failed.
func (s *Stream) Err() error { return s.model.Err() }

// SetCores is as for pulse.Stream.
func (s *Stream) SetCores(cores int) { s.model.SetCores(cores) }

// Reset makes the stream equal to a new one, but keeps what Tune, SetCores, OnStatus and Encode have set.
func (s *Stream) Reset() {
	for _, in := range s.inputs {
		in.reset()
	}
	s.retuneNow()
	s.encoding.reset()
	s.model.Reset()
	s.unit, s.ended = 0, false
}

func (s *Stream) deliver(out pulse.Output) {
	if out.Event.Kind != "" {
		in := s.inputs[0]
		out.Event.At = s.at(out.Event.Time)
		if seconds, ok := in.converter.Elapsed(out.Event.Time/s.tick() - in.Shift); ok {
			out.Event.Time = seconds
		}
	} else if encoded := s.encoding.write(out); encoded {
		return
	}
	s.receive(out)
}

// at returns the wall-clock time of an event's time, or the zero time if no input has dates.
func (s *Stream) at(seconds float64) time.Time {
	if in := s.datedInput(nil); in != nil {
		return in.converter.At(seconds/s.tick() - in.Shift)
	}
	return time.Time{}
}

// tick is the events' time that passes in one second of a converter, which without a rate is a row.
func (s *Stream) tick() float64 {
	if s.pipeline.Inputs[0].Rate > 0 {
		return 1
	}
	return cmp.Or(s.pipeline.Model.Seconds(1), 1)
}

// Rows implements convert.Sink.
func (in *streamInput) Rows(rows []float32) {
	for _, later := range in.stream.retunings {
		later.divides[in.index].BeforeRows(in.converter, in.Row)
	}
	in.Held, in.Row = append(in.Held, rows...), in.Row+int64(len(rows)/in.width)
	if len(in.Held) > stagedSamples {
		in.stream.run()
	}
}

// Notice implements convert.Sink.
func (in *streamInput) Notice(n convert.Notice) {
	s := in.stream
	s.run()
	status := stream.Status{Event: stream.Gap, Reason: n.String(), Input: in.name, At: n.At, Filled: n.Kind == convert.Filled}
	switch n.Kind {
	case convert.Dropped:
		status.Event, status.Code = stream.Refused, fault.BadTime
	case convert.Restart:
		s.model.Interrupt()
		s.encoding.flush()
		if s.model.Err() == nil { // A failure lasts until the caller resets the stream.
			s.model.Reset()
		}
		s.goOnAt(in, n)
	case convert.Resume:
		s.goOnAt(in, n)
	case convert.Filled, convert.Drift:
	}
	if n.Announced() {
		s.announce(status)
	}
}
