package stream

import (
	"encoding/json"
	"slices"

	"github.com/pulsed/pulsed/pulse"
)

// Overrule says that readers were given other results for a stream than this sequencer has emitted
// since Restore, as when the log is replayed on another kernel tier. Stored holds all those results,
// in order. Before its next result, the stream closes the segments that readers know as open, and
// announces a gap. The log does not record this: take a snapshot before the next entry.
func Overrule(q *Sequencer, id string, stored []Result) {
	q.Run()
	element := q.entries[id]
	if element == nil {
		element = q.add(q.runner.newSession(id), q.clock)
	}
	s := element.Value.(*logged).session
	replayed, _ := s.save(q.clock) // Without it, segments end where they were last known to be open.
	s.engine.Reset()
	s.Open, s.Owed = true, slices.Clone(q.restoredEnds[id])
	s.interrupt(causeReplay)
	for _, result := range stored {
		s.observeResult(result)
	}
	for i, owed := range s.Owed {
		if k := slices.IndexFunc(replayed.Closing, owed.sameSegment); k >= 0 && replayed.Closing[k].Event.Time > owed.Event.Time {
			s.Owed[i] = replayed.Closing[k]
		}
	}
}

// Forget drops a stream without a status. As after Overrule, take a snapshot before the next entry.
func Forget(q *Sequencer, id string) {
	q.Run()
	if element := q.entries[id]; element != nil {
		q.held -= element.Value.(*logged).heldBytes()
		q.remove(element)
	}
}

// observeResult follows a result as a reader would, to learn which ends it is owed and what it has counted.
func (s *session) observeResult(result Result) {
	if result.HasTotal {
		s.Total = result.Total + 1
	}
	if result.Rows > 0 {
		return
	}
	if result.Output == StatusOutput {
		var status Status
		_ = json.Unmarshal(result.Data, &status) // What is no status changes nothing.
		if status.last() {
			s.Total = 0
		}
		if status.last() || status.Event == Gap && !status.Filled {
			s.Owed = nil
		}
		return
	}
	var event pulse.Event
	if json.Unmarshal(result.Data, &event) != nil {
		return
	}
	seen := owedEvent{result.Output, result.Step, event}
	s.Owed = slices.DeleteFunc(s.Owed, seen.sameSegment)
	if event.Kind == captionPartial || event.Kind == captionFinal {
		s.Owed = slices.DeleteFunc(s.Owed, func(owed owedEvent) bool { return owed.Output == seen.Output })
	}
	switch {
	case event.Kind == segmentStart:
		seen.Event.Kind = segmentEnd
		s.Owed = append(s.Owed, seen)
	case event.Kind == captionPartial && event.Label != "":
		seen.Event.Kind = captionFinal
		s.Owed = append(s.Owed, seen)
	}
}

func (e owedEvent) sameSegment(other owedEvent) bool {
	return e.Output == other.Output && e.Event.Label == other.Event.Label
}
