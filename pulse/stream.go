package pulse

import (
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse/event"
	"github.com/pulsed/pulsed/pulse/plan"
)

// Stream is one signal's way through a model. It holds only that signal's state, and needs no
// closing. Use it from one goroutine at a time.
type Stream struct {
	state   plan.Stream
	receive func(Output)
	texts   event.Texts
	// eventsOnly is set while rows would stand for input that never came.
	eventsOnly bool
}

// Output is a run of rows of one output, or one event. Its slices are valid only during the call
// that delivers it.
type Output struct {
	// Port indexes Model.Outputs.
	Port int
	// Step is the index of the first row, from 0 in each stream and after each reset.
	Step int64
	Rows int
	// Floats or Ints holds the rows, time-major, as the port's type has it.
	Floats []float32
	Ints   []int64
	// Event is set in their place by a port of type Events. With rows, its Kind is "".
	Event Event
}

// Open returns a new stream. It calls receive with each output, from within Write, Flush or
// Batch.Run; receive must not call back into the stream or its batch.
func (m *Model) Open(receive func(Output)) *Stream {
	s := &Stream{receive: receive}
	s.state.Init(m.plan(), (*sink)(s))
	return s
}

// Write runs whole rows of the first input, time-major, and delivers every output step that they
// determine. It allocates nothing once the model has run.
func (s *Stream) Write(rows []float32) error { return s.WriteInput(0, rows) }

// WriteInput is Write for any Float32 input. The inputs advance together: rows that are ahead of
// another input wait in the stream.
func (s *Stream) WriteInput(input int, rows []float32) error {
	if err := s.check(input, true); err != nil {
		return err
	}
	return s.state.Write(input, rows)
}

// WriteInts is WriteInput for an input of any other type.
func (s *Stream) WriteInts(input int, rows []int64) error {
	if err := s.check(input, false); err != nil {
		return err
	}
	return s.state.Write(input, plan.Words(rows))
}

func (s *Stream) check(input int, floats bool) error {
	ports := s.state.Model().Inputs()
	if input < 0 || input >= len(ports) {
		return fault.New(fault.InputShape, "there is no input %d; the model has %d", input, len(ports))
	}
	if t := DType(ports[input].Type); (t == Float32) != floats {
		return fault.New(fault.InputShape, "input %q takes %v", ports[input].Name, t)
	}
	return nil
}

// Flush ends the input, and delivers the outputs that are still owed. It fails if the whole model
// would refuse an input of this length, though an empty input just gives no output.
func (s *Stream) Flush() error { return s.state.Flush() }

// Interrupt ends an input that has broken off. It delivers an end for each start that has none, a final
// for an open utterance, and the events that were decided but still waited for others. It delivers no rows,
// and computes nothing more unless the model recognises speech: that runs on to its last words.
// It works on a stream that has failed, too. After Flush, even one that fails, it has nothing to do.
func (s *Stream) Interrupt() {
	if s.state.Model().RecognisesSpeech() {
		s.eventsOnly = true
		_ = s.state.Flush() // Err keeps the reason.
		s.eventsOnly = false
	}
	Halt(s)
}

// Halt is Interrupt without a recogniser's last words, which cost about a second of input to compute.
func Halt(s *Stream) { s.state.Interrupt() }

// StartAt gives the time of a new stream's first input, in seconds, so that its events keep the
// clock of a stream that broke off. Steps still count from 0. A snapshot holds the time, and Reset clears it.
func (s *Stream) StartAt(seconds float64) error { return s.state.StartAt(seconds) }

// SetCores lets the stream use up to so many cores, in Write, Flush and a Batch. The default is 1. Only a large model takes
// more, and only while they are free. The output stays bit-identical, and the setting outlasts Reset and Restore.
// The helping goroutines end by themselves, a second after their last work.
func (s *Stream) SetCores(cores int) { s.state.SetCores(cores) }

// Reset makes the stream equal to a new one, whatever has happened to it, but keeps its tuning.
func (s *Stream) Reset() { s.state.Reset() }

// Err returns the error that an operator met while running the stream. It lasts until Reset or Restore.
func (s *Stream) Err() error { return s.state.Err() }

// Unsound reports whether a decision has read a score that is NaN or +Inf, which its events would
// not show. It lasts until Reset or Restore.
func (s *Stream) Unsound() bool { return s.state.Unsound() }

// Capped returns how many matches of phrases have had no event, since they were past the cap on
// matches. A snapshot holds the count, and Reset clears it.
func (s *Stream) Capped() int64 { return s.state.Capped() }

// Snapshot appends the stream's state to dst, in a versioned format that does not depend on the
// kernel tier.
func (s *Stream) Snapshot(dst []byte) ([]byte, error) { return s.state.Snapshot(dst) }

// Restore continues from a snapshot. One that is damaged, or from a model that differs in more than
// its settings, is refused, and leaves the stream as it was.
func (s *Stream) Restore(snapshot []byte) error { return s.state.Restore(snapshot) }

// sink receives a stream's rows from the plan, without adding to the stream's methods.
type sink Stream

func (s *sink) Emit(port int, step int64, rows int, words []float32) {
	kind, uncounted := DType(s.state.Model().Outputs()[port].Type), s.state.Uncounted(port)
	if s.eventsOnly && kind != Events {
		return
	}
	step -= uncounted
	if step < 0 && kind != Events {
		left := rows + int(step)
		if left <= 0 {
			return
		}
		step, rows, words = 0, left, words[len(words)/rows*(rows-left):]
	}
	out := Output{Port: port, Step: step, Rows: rows}
	switch kind {
	case Float32:
		out.Floats = words
	case Events:
		s.emitEvents(port, step, rows, plan.Ints(words))
		return
	default:
		out.Ints = plan.Ints(words)
	}
	s.receive(out)
}

func (s *sink) emitEvents(port int, step int64, rows int, values []int64) {
	labels, latest := s.state.Events(port)
	clock, uncounted := event.Clock{Start: s.state.Start(), Latest: latest}, s.state.Uncounted(port)
	for i, width := 0, len(values)/rows; i < rows; i++ {
		row := values[i*width:][:width]
		for slot := range event.Delivered(row) {
			label, words := s.texts.Read(row, slot, labels, clock)
			s.receive(Output{Port: port, Step: max(step+int64(i), 0), Event: Event{
				Kind: slot.Kind.String(), Label: label, Step: max(slot.Step-uncounted, 0), Time: clock.At(slot.Time), Score: slot.Score, Words: Words(words),
			}})
		}
	}
}
