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
func (q *Sequencer) Overrule(id string, stored []Result) {
	q.Run()
	element := q.entries[id]
	if element == nil {
		element = q.add(q.runner.newSession(id), q.clock)
	}
	s := element.Value.(*logged).session
	now := q.runner.seconds(s.inlets[0].rowsTaken(&q.runner.inputs[0]))
	s.engine.Reset()
	s.Open, s.Owed = true, slices.Clone(q.restoredEnds[id])
	s.interrupt(causeReplay)
	for _, result := range stored {
		s.witness(result)
	}
	for i := range s.Owed {
		s.Owed[i].Event.Time = max(s.Owed[i].Event.Time, now)
	}
}

// Forget drops a stream without a status. As after Overrule, take a snapshot before the next entry.
func (q *Sequencer) Forget(id string) {
	q.Run()
	if element := q.entries[id]; element != nil {
		q.held -= element.Value.(*logged).heldBytes()
		q.remove(element)
	}
}

// witness follows a result as a reader would, to learn which ends it is owed and what it has counted.
func (s *session) witness(result Result) {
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
	s.Owed = slices.DeleteFunc(s.Owed, func(owed owedEvent) bool { return owed.Output == result.Output && owed.Event.Label == event.Label })
	if event.Kind == segmentStart {
		event.Kind = segmentEnd
		s.Owed = append(s.Owed, owedEvent{result.Output, result.Step, event})
	}
}
