package plan

import "slices"

// Interrupt ends the input where it stands. It is a flush in which only the decisions run, and the
// steps that carry their events to the outputs.
func (s *Stream) Interrupt() {
	if s.ended {
		return
	}
	s.ended = true
	s.runEnd(true)
}

func (s *Stream) runEnd(interrupted bool) {
	if s.t > 0 {
		w := s.model.borrow()
		w.interrupted = interrupted
		w.flush(s)
		s.model.giveBack(w)
	}
}

// markEventSteps finds the steps whose results are sound when nothing before the decisions has run.
func (b *Builder) markEventSteps() {
	unsound := func(buf *buffer) bool { return buf.kind != constant && (buf.writer == nil || !buf.writer.onEvents) }
	for _, s := range b.steps {
		s.onEvents = len(s.reads) > 0 && !slices.ContainsFunc(s.reads, unsound)
		switch a := s.action.(type) {
		case *opaque:
			s.onEvents, a.fed = a.decision != NoDecision, s.onEvents
		case *outlet:
			a.onEvents = s.onEvents
		case *taps:
			for _, from := range a.sources {
				if from.ring != nil {
					from.ring.ofEvents = s.onEvents
				}
			}
		}
	}
}
