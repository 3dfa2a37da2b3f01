package search

import (
	"slices"

	"github.com/pulsed/pulsed/internal/memory"
	"github.com/pulsed/pulsed/pulse/event"
)

// The inputs of the networks.
const (
	contextInput, recurrentInput = 0, 1
	frameInput, predictionInput  = 0, 1
)

// guessedRows is about how many rows of the joiner cost little more than one, which waits for the weights.
const guessedRows = 6

// runTransducer works in turns. In each, the joiner runs once for all lanes that are at work, and then
// the decoder once for those that took a token. A lane that runs out of frames gives its place to the next.
func (s *Searcher) runTransducer(waiting []Lane) {
	for {
		s.active = slices.DeleteFunc(s.active, (*Lane).isDone)
		for ; len(waiting) > 0 && len(s.active) < cap(s.active); waiting = waiting[1:] {
			if l := &waiting[0]; !l.isDone() {
				s.active = append(s.active, l)
			}
		}
		if len(s.active) == 0 {
			return
		}
		if err := s.turn(); err != nil {
			for _, l := range s.active {
				l.Err = err
			}
		}
	}
}

func (l *Lane) isDone() bool { return l.Err != nil || l.frame == l.frames }

func (s *Searcher) turn() error {
	rows := 0
	for _, l := range s.active {
		l.firstRow, l.rows = rows, 0
		switch {
		case l.beam.count == 0:
		case s.Beam == 1:
			s.joinAhead(l, max(guessedRows/len(s.active), 1))
		default:
			s.joinHypotheses(l)
		}
		rows += l.rows
	}
	if rows > 0 {
		if err := s.joiner.Run(rows); err != nil {
			return err
		}
	}
	for _, l := range s.active {
		switch {
		case l.beam.count == 0:
			s.begin(l)
		case s.Beam == 1:
			s.takeLikeliest(l)
		default:
			s.extendHypotheses(l)
		}
	}
	return s.runDecoder()
}

// begin gives a new stream's decoder a blank, with no token before it.
func (s *Searcher) begin(l *Lane) {
	l.start()
	for i := range l.beam.contexts {
		l.beam.contexts[i] = None
		if (i+1)%s.Context == 0 {
			l.beam.contexts[i] = int64(s.Blank)
		}
	}
	s.decode(l, 0, 0)
}

func (s *Searcher) output(l *Lane, i int32) []float32 {
	size := s.Prediction + s.Recurrent
	return l.Outputs[int(i)*size:][:size]
}

func (s *Searcher) context(contexts []int64, i int32) []int64 {
	return contexts[int(i)*s.Context:][:s.Context]
}

// shift makes a context of an older one and a token. The two may be the same memory.
func shift(context, older []int64, token int32) {
	context[copy(context, older[1:])] = int64(token)
}

// join adds a row to the joiner's input.
func (s *Searcher) join(l *Lane, frame int, output int32) {
	copy(s.joiner.Input(frameInput, l.firstRow+l.rows), s.frameOf(l, frame))
	copy(s.joiner.Input(predictionInput, l.firstRow+l.rows), s.output(l, output)[:s.Prediction])
	l.rows++
}

// decode adds a row to the decoder's input. It makes one output from that output's context and another's state.
func (s *Searcher) decode(l *Lane, output, from int32) {
	row := len(s.decoded)
	copy(memory.As[int64](s.decoder.Input(contextInput, row)), s.context(l.beam.contexts, output))
	if s.Recurrent > 0 {
		copy(s.decoder.Input(recurrentInput, row), s.output(l, from)[s.Prediction:])
	}
	s.decoded = append(s.decoded, s.output(l, output))
}

func (s *Searcher) runDecoder() (err error) {
	if len(s.decoded) > 0 {
		err = s.decoder.Run(len(s.decoded))
	}
	for row := 0; row < len(s.decoded) && err == nil; row++ {
		copy(s.decoded[row], s.decoder.Result(row))
	}
	clear(s.decoded)
	s.decoded = s.decoded[:0]
	return err
}

// joinAhead guesses that the next frames are blank, as most are, so that they share one reading of the weights.
func (s *Searcher) joinAhead(l *Lane, frames int) {
	for frame := l.frame; frame < min(l.frame+frames, l.frames); frame++ {
		s.join(l, frame, 0)
	}
}

// takeLikeliest is the greedy search. It stops at a token, which spoils the rows that follow.
func (s *Searcher) takeLikeliest(l *Lane) {
	for row := range l.rows {
		scores, id := s.joiner.Result(l.firstRow+row), s.Blank
		top, finite := s.highestJoined(l, scores)
		if finite {
			id = slices.Index(scores, top)
		}
		if id == s.Blank || id == s.secondBlank() {
			l.nextFrame()
			continue
		}
		s.emit(l, event.Token, token{l.step(), int32(id), float32(float64(top) - s.logSum(scores, top))})
		l.taken++
		if l.taken == s.PerFrame {
			l.nextFrame()
		}
		shift(l.beam.contexts, l.beam.contexts, int32(id))
		s.decode(l, 0, 0)
		return
	}
}
