package plan

import (
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/kernels"
)

// Sink receives a stream's output rows.
type Sink interface {
	Emit(port int, step int64, rows int, words []float32)
}

// Stream is the state of one signal. Every count of rows follows from t.
type Stream struct {
	model    *Model
	sink     Sink
	pause    func()
	tuning   *Tuning
	t        int64
	start    float64 // the time of its first input, in seconds
	state    []float32
	ahead    []backlog // per input, if the model has several
	unfilled bool      // it began without the model's prefill
	ended    bool
	err      error
	unsound  bool // a decision has read a score that is NaN or +Inf
	busy     bool // it is in the round that is being put together
	// cores is as many of askedCores as the process has.
	cores, askedCores int32
}

// A backlog holds rows that wait for a slower input.
type backlog struct {
	words []float32
	taken int
}

func (b *backlog) waiting() []float32 { return b.words[b.taken:] }

func (b *backlog) push(words []float32) {
	if b.taken >= len(b.words)/2 {
		b.words, b.taken = b.words[:copy(b.words, b.waiting())], 0
	}
	b.words = append(b.words, words...)
}

// Init makes s a new stream of m.
func (s *Stream) Init(m *Model, sink Sink) {
	*s = Stream{model: m, sink: sink, tuning: m.tuning, state: slices.Clone(m.initial)}
	if m.buffersInput() {
		s.ahead = make([]backlog, len(m.inputs))
	}
}

func (m *Model) buffersInput() bool { return len(m.inputs) > 1 || m.inputs[0].Ready.At(1) != 1 }

// unitWords returns the words of an input per unit of T.
func (p *Port) unitWords() int { return int(p.Ready.At(1)) * p.words }

// Model returns the stream's model.
func (s *Stream) Model() *Model { return s.model }

// Err returns the error that stopped the stream.
func (s *Stream) Err() error { return s.err }

// Unsound reports whether a decision has read a score that is NaN or +Inf.
func (s *Stream) Unsound() bool { return s.unsound }

// Reset makes the stream new.
func (s *Stream) Reset() {
	copy(s.state, s.model.initial)
	for i := range s.ahead {
		s.ahead[i] = backlog{words: s.ahead[i].words[:0]}
	}
	s.t, s.start, s.unfilled, s.ended, s.unsound, s.err = 0, 0, false, false, false, nil
}

// SetPause has a function called before each step of the stream's rounds, or with nil none.
func (s *Stream) SetPause(pause func()) { s.pause = pause }

// Start returns the time of the stream's first input, in seconds.
func (s *Stream) Start() float64 { return s.start }

// StartAt sets the time of a new stream's first input.
func (s *Stream) StartAt(seconds float64) error {
	if !isTime(seconds) {
		return fault.New(fault.BadOption, "a stream starts at 0 to 2^63 seconds, not at %g", seconds)
	}
	if s.t > 0 || s.ended {
		return fault.New(fault.BadOption, "the stream has begun; reset it before setting its start")
	}
	s.start = seconds
	return nil
}

func isTime(seconds float64) bool { return seconds >= 0 && seconds <= 1<<63 }

// Write runs rows of one input as a batch of one.
func (s *Stream) Write(input int, words []float32) error {
	w := s.model.borrow()
	err := w.Add(s, input, words)
	w.Run()
	s.model.giveBack(w)
	if err != nil {
		return err
	}
	return s.err
}

// Flush emits the rows that were waiting for the end. At a length that the model refuses, it is Interrupt.
func (s *Stream) Flush() error {
	if s.err != nil || s.ended {
		return s.err
	}
	s.ended = true
	if s.t > 0 {
		s.err = CheckLength(s.model.demands, s.t)
	}
	s.runEnd(s.err != nil)
	for i := range s.ahead {
		if left, port := len(s.ahead[i].waiting()), &s.model.inputs[i]; left > 0 && s.err == nil {
			s.err = fault.New(fault.InputLength, "input %q ended with %d rows left over after %d; the inputs' lengths must follow their rates",
				port.Name, left/port.words, port.Ready.At(s.t))
		}
	}
	return s.err
}

// prefetch asks for a short part of a stream's state. That of a large batch has left the cache since the last
// round, and a kernel that comes upon it would wait for one line after another.
func prefetch(state []float32) {
	const longest = 4096
	if len(state) <= longest {
		kernels.Prefetch(state)
	}
}
