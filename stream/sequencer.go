package stream

import (
	"container/list"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/naming"
)

// sequencerBatchBytes bounds the input that a sequencer stages before it runs by itself.
const sequencerBatchBytes = 256 << 10

// Sequencer serves streams from an ordered log. Its results, with their order and their boundaries,
// follow from the log alone: not from the wall clock, from when Run is called, or from a snapshot and
// restore in between. Replay thus repeats them exactly, which is what exactly-once delivery is built on.
// Use it from one goroutine at a time.
type Sequencer struct {
	runner  *runner
	entries map[string]*list.Element
	byAge   list.List // of *logged, the longest silent first
	held    int64     // bytes that wait for a slower input
	staged  int
	waits   waitList

	// logTime is that of the latest entry. The clock is behind it by what holes in the log did not count for.
	logTime, clock time.Time

	terms, configured checkedTerms
	termsLogged       bool
	// restoredEnds closes the segments that were open at Restore, by id.
	restoredEnds map[string][]owedEvent
}

type logged struct {
	*session
	heard time.Time
	// listedDue is the zero time unless the stream has a place among the waits.
	listedDue time.Time
	place     int
}

// NewSequencer returns a sequencer that calls emit with each result, and with the place in the log of
// the entry that caused it. Places never fall. The result's data is valid only during the call.
func NewSequencer(model *pulse.Model, config Config, emit func(place uint64, result Result)) (*Sequencer, error) {
	shared, err := newSetup(model, config)
	if err != nil {
		return nil, err
	}
	terms, err := shared.checkTerms(Terms{Table: config.Settings, Limits: config.Limits, Format: config.Format, Accept: config.Accept})
	if err != nil {
		return nil, err
	}
	q := &Sequencer{runner: shared.newRunner(emit), entries: map[string]*list.Element{}, terms: terms, configured: terms}
	q.enforce(terms)
	return q, nil
}

// SetPause has a new sequencer call pause between the model's steps, so that others can take turns on the core.
// It is for this module's packages, and may change in any release.
func SetPause(q *Sequencer, pause func()) { q.runner.pause = pause }

// Apply takes the log's next entry, a message that was logged at the given time. Its results may wait for Run.
func (q *Sequencer) Apply(place uint64, at time.Time, m Message) {
	q.Tick(place, at)
	if m.Query {
		return
	}
	r, it := q.runner, newItem(m, q.clock, &q.runner.Limits)
	element, err := q.find(&it)
	if err != nil {
		q.Run()
		r.emit(place, r.report(m.Stream, problem(Refused, err)))
	}
	if element == nil {
		return
	}
	element.Value.(*logged).heard = q.clock
	q.byAge.MoveToBack(element)
	q.work(element, func(s *session, heldLimit int64) {
		q.staged += len(m.Data)
		r.receive(s, &it, heldLimit)
	})
}

// work gives a stream a turn of its own, in which its waiting input may grow to heldLimit bytes.
func (q *Sequencer) work(element *list.Element, turn func(s *session, heldLimit int64)) {
	r, e := q.runner, element.Value.(*logged)
	if e.turn != nil || r.staged == batchStreams || q.staged > sequencerBatchBytes {
		q.Run()
	}
	q.held -= e.heldBytes()
	turn(e.session, min(r.Limits.QueueBytes, r.Limits.TotalQueueBytes-q.held))
	q.held += e.heldBytes()
	q.waits.list(element, e.due())
	if !e.worthKeeping() {
		q.remove(element)
	}
}

func (q *Sequencer) find(it *item) (*list.Element, error) {
	if element := q.entries[it.Stream]; element != nil {
		return element, nil
	}
	if err := naming.CheckID(it.Stream); err != nil {
		return nil, err
	}
	if it.needsNoStream() {
		return nil, nil
	}
	if limit := q.runner.Limits.Streams; len(q.entries) >= limit {
		if q.idleAt().After(q.clock) {
			return nil, tooManyStreams(limit)
		}
		q.endLongestSilent(EndEvicted)
	}
	return q.add(q.runner.newSession(strings.Clone(it.Stream)), q.clock), nil
}

func (q *Sequencer) add(s *session, heard time.Time) *list.Element {
	q.entries[s.ID] = q.byAge.PushBack(&logged{session: s, heard: heard})
	q.waits.list(q.entries[s.ID], s.due())
	q.held += s.heldBytes()
	return q.entries[s.ID]
}

func (q *Sequencer) remove(element *list.Element) {
	q.waits.list(element, time.Time{})
	delete(q.entries, q.byAge.Remove(element).(*logged).ID)
}

// Tick takes an entry that only tells the time, and ends the waits and the idle streams that are due by then.
func (q *Sequencer) Tick(place uint64, at time.Time) {
	q.runner.cause = place
	if at.After(q.logTime) {
		if hole := q.terms.Hole; hole > 0 && !q.logTime.IsZero() && at.Sub(q.logTime) > hole {
			q.clock = q.clock.Add(hole)
		} else {
			q.clock = at.Add(q.clock.Sub(q.logTime))
		}
		q.logTime = at
	}
	q.endWaits()
	q.endIdle()
}

func (q *Sequencer) endIdle() {
	for !q.runner.keepsSilent && q.byAge.Len() > 0 && !q.idleAt().After(q.clock) {
		q.endLongestSilent(EndIdle)
	}
}

// idleAt returns when, by the clock, the longest silent stream has been so for the idle time.
func (q *Sequencer) idleAt() time.Time {
	return q.byAge.Front().Value.(*logged).heard.Add(q.runner.Limits.Idle)
}

func (q *Sequencer) endLongestSilent(reason string) {
	e := q.byAge.Front().Value.(*logged)
	if e.turn != nil { // Its last rows would otherwise join those of an earlier entry.
		q.Run()
	}
	q.held -= e.heldBytes()
	q.runner.end(e.session, reason)
	q.remove(q.byAge.Front())
}

// Deadline returns when to log a tick, if a stream waits for a message or is open to be ended by silence.
// That is when the next one is due, or soon enough to leave no hole in the log.
func (q *Sequencer) Deadline() (at time.Time, open bool) {
	at, open = WaitsUntil(q)
	if q.byAge.Len() == 0 || q.runner.keepsSilent {
		return at, open
	}
	wait := q.idleAt().Sub(q.clock)
	if q.terms.Hole > 0 {
		wait = min(wait, q.terms.Hole/2)
	}
	return earlier(at, q.logTime.Add(wait)), true
}

// Run emits all the results of the entries taken so far.
func (q *Sequencer) Run() {
	q.runner.run()
	q.staged = 0
}

// Load reports the open streams, and the bytes that wait for a slower input.
func (q *Sequencer) Load() Load { return Load{Streams: len(q.entries), QueuedBytes: q.held} }

// IDs returns the ids of the open streams, in no order.
func (q *Sequencer) IDs() []string { return slices.Collect(maps.Keys(q.entries)) }

// Interrupt says that part of the log was lost, so that each open stream announces a gap before its
// next result. The log does not record this: take a snapshot before the next entry.
func (q *Sequencer) Interrupt() {
	q.Run()
	for _, element := range q.entries {
		element.Value.(*logged).interrupt(causeExpired)
	}
}

// Snapshot calls Run, and returns the state of all streams in a versioned format.
func (q *Sequencer) Snapshot() ([]byte, error) {
	q.Run()
	saved := savedStreams{Clock: q.clock, Uncounted: q.logTime.Sub(q.clock)}
	if q.termsLogged {
		saved.Terms = &q.terms.Terms
	}
	for at := q.byAge.Front(); at != nil; at = at.Next() {
		e := at.Value.(*logged)
		one, err := e.save(e.heard)
		if err != nil {
			return nil, err
		}
		saved.Sessions = append(saved.Sessions, one)
	}
	return q.runner.encodeSnapshot(saved)
}

// Restore replaces all streams with those of a snapshot, and brings back the terms of its last Change.
// If it is from another model, each stream closes its segments and announces a gap before its next
// result. A snapshot that is refused changes nothing.
func (q *Sequencer) Restore(snapshot []byte) error {
	r := q.runner
	saved, err := parseSnapshot(snapshot)
	if err != nil {
		return err
	}
	terms, err := q.termsOf(&saved)
	if err != nil {
		return fault.Wrap(err, fault.BadSnapshot, "the saved streams have terms that cannot be used")
	}
	q.Run()
	sessions, err := r.restoreSessions(&saved)
	if err != nil {
		return err
	}
	clear(q.entries)
	q.byAge.Init()
	q.waits = nil
	q.clock, q.logTime, q.held = saved.Clock, saved.Clock.Add(saved.Uncounted), 0
	q.termsLogged, q.restoredEnds = saved.Terms != nil, map[string][]owedEvent{}
	for i, restored := range sessions {
		one := &saved.Sessions[i]
		q.add(restored, one.Heard)
		if ends := slices.Concat(one.State.Owed, one.Closing); len(ends) > 0 {
			q.restoredEnds[restored.ID] = ends
		}
	}
	q.enforce(terms)
	return nil
}

// termsOf leaves out what was logged for another model.
func (q *Sequencer) termsOf(saved *savedStreams) (checkedTerms, error) {
	switch {
	case saved.Terms == nil:
		return q.configured, nil
	case q.runner.carriesOver(saved):
		return q.runner.checkTerms(*saved.Terms)
	}
	return q.runner.checkTerms(Terms{Table: q.configured.Table, Limits: saved.Terms.Limits, Hole: saved.Terms.Hole, Format: saved.Terms.Format, Accept: saved.Terms.Accept})
}
