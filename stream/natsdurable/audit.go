package natsdurable

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/internal/jslog"
	"github.com/pulsed/pulsed/stream/wire"
)

// An audit compares a replay with the results that another engine stored before it died. Values may
// differ in their last bits, and events with them. A stream goes on if its readers have had the same
// number of rows and the same statuses, and see the same segments open.
type audit struct {
	// from is the first entry whose results are all still stored. Those of last may be stored in part.
	from, last uint64
	// otherModel says that no result can be the same.
	otherModel bool
	tallies    map[string]*tally
}

// A tally follows one id through the replay.
type tally struct {
	stored []stream.Result // without the data of rows
	// lastEnd is the entry that caused the last stored end or error, and ends counts those that it
	// caused and the replay has not. What comes before them is over, and is not compared.
	lastEnd uint64
	ends    int
	// unmatched has what was stored after that, by output, and the replay has not given yet.
	unmatched map[string][]stream.Result
	lastInput uint64

	// differs is about rows and statuses, and otherEvents about events.
	differs, otherEvents bool
	disputed             map[[2]string]bool // by output and label
	// flowing says that a stream followed lastEnd, and not only refusals.
	flowing bool
	// lastStatus is the replay's last result, if that is a status, and held says that the id's state outlasts it.
	lastStatus stream.Status
	held       bool
}

// readAudit reads the results that follow a checkpoint.
func (o *output) readAudit(ctx context.Context, checkpoint uint64, otherModel bool) (*audit, error) {
	after, err := o.lastBefore(ctx, checkpoint)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	records := make(chan jslog.Record, readAhead)
	var trouble atomicError
	follower := jslog.Follower{JetStream: o.store.js, Stream: o.store.names.OutputStream(o.partition), After: after, Retrying: trouble.store}
	go follower.Run(ctx, records) //nolint:errcheck // With no origin it returns no error.

	a := &audit{last: o.stored.sequence, otherModel: otherModel, tallies: map[string]*tally{}}
	for expired := o.stream.CachedInfo().State.FirstSeq > max(after, 1); after < o.fenced; {
		var record jslog.Record
		select {
		case record = <-records:
		case <-time.After(2 * requestTimeout):
			return nil, trouble.loadOr(context.DeadlineExceeded)
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		after = record.Sequence
		if !strings.HasPrefix(record.Subject, o.prefix) {
			continue
		}
		at, err := placeOf(record.Header)
		if err != nil {
			return nil, err
		}
		if expired {
			a.from, expired = at.sequence+min(at.index-1, 1), false
		}
		result, _, err := wire.DecodeResult(o.prefix, record.Msg)
		if err != nil {
			return nil, err
		}
		a.noteStored(at.sequence, result)
	}
	return a, nil
}

func (a *audit) tally(id string) *tally {
	if a.tallies[id] == nil {
		a.tallies[strings.Clone(id)] = &tally{unmatched: map[string][]stream.Result{}, disputed: map[[2]string]bool{}}
	}
	return a.tallies[id]
}

func (a *audit) noteStored(entry uint64, result stream.Result) {
	if result.Rows > 0 {
		result.Data = nil
	}
	t := a.tally(result.Stream)
	t.stored = append(t.stored, result)
	if entry < a.from {
		return
	}
	status := statusOf(result)
	if !isLast(status) {
		t.unmatched[result.Output] = append(t.unmatched[result.Output], result)
		t.toggleSegment(result)
		t.flowing = t.flowing || status.Event != stream.Refused
		return
	}
	if entry != t.lastEnd {
		t.lastEnd, t.ends = entry, 0
	}
	t.ends, t.flowing = t.ends+1, false
	clear(t.unmatched)
	clear(t.disputed)
}

// replayed takes a result of the replay. It returns what of it goes beyond all that was stored of its
// stream, if anything, since an owner can die amid the results of one entry.
func (a *audit) replayed(entry uint64, result stream.Result) (rest stream.Result, unstored bool) {
	t := a.tally(result.Stream)
	t.lastStatus = statusOf(result)
	switch {
	case entry < max(a.from, t.lastEnd):
		return rest, false
	case entry == t.lastEnd && t.ends > 0:
		if isLast(t.lastStatus) {
			t.ends--
		}
		return rest, false
	case t.ends > 0 || a.otherModel:
		t.differs = true
	}
	t.flowing = t.flowing || t.ends == 0 && t.lastStatus.Event != stream.Refused
	t.toggleSegment(result)
	if t.differs || t.match(&result) {
		return rest, false
	}
	if entry < a.last || len(t.unmatched) > 0 || t.otherEvents && isEvent(result) {
		t.disagree(result)
		return rest, false
	}
	t.toggleSegment(result)
	t.stored = append(t.stored, result)
	t.stored[len(t.stored)-1].Data = slices.Clone(result.Data)
	return result, true
}

// match takes off a result what was stored, and reports whether nothing is left of it. Rows may be cut differently.
func (t *tally) match(result *stream.Result) bool {
	for len(t.unmatched[result.Output]) > 0 {
		queue := t.unmatched[result.Output]
		first := &queue[0]
		if comparablePart(*first) != comparablePart(*result) {
			t.disagree(*result)
			return true
		}
		rows := min(first.Rows, result.Rows)
		if rows > 0 {
			result.Data = result.Data[len(result.Data)/result.Rows*rows:]
		}
		first.Step, first.Rows = first.Step+int64(rows), first.Rows-rows
		result.Step, result.Rows = result.Step+int64(rows), result.Rows-rows
		if first.Rows == 0 {
			t.unmatched[result.Output] = queue[1:]
		}
		if len(t.unmatched[result.Output]) == 0 {
			delete(t.unmatched, result.Output)
		}
		if result.Rows == 0 {
			return true
		}
	}
	return false
}

// disagree notes a result of the replay that is not the one stored.
func (t *tally) disagree(result stream.Result) {
	if isEvent(result) {
		t.otherEvents = true
		delete(t.unmatched, result.Output)
	} else {
		t.differs = true
	}
}

// toggleSegment counts a start or an end, stored or replayed. The two sides agree on whether a segment
// is open if together they have an even number. So too for an utterance, by its final, however that is worded.
func (t *tally) toggleSegment(result stream.Result) {
	event, segment := eventOf(result), [2]string{result.Output}
	switch event.Kind {
	case "start", "end":
		segment[1] = event.Label
	case "final":
	default:
		return
	}
	t.disputed[segment] = !t.disputed[segment]
}

// matchesReaders reports whether the replay has left the stream where its readers are.
func (t *tally) matchesReaders() bool {
	for _, queue := range t.unmatched {
		if !isEvent(queue[0]) {
			return false
		}
	}
	return !t.differs && t.ends == 0 && !slices.Contains(slices.Collect(maps.Values(t.disputed)), true)
}

// comparablePart leaves out of a result what another engine may round, time or word differently.
func comparablePart(result stream.Result) string {
	if result.Rows > 0 {
		return fmt.Sprint(result.Step, " ", result.Shape, " ", result.Format)
	}
	event, status := eventOf(result), statusOf(result)
	return fmt.Sprintln(event.Kind, event.Label, status.Event, status.Code, status.Filled)
}

func isEvent(result stream.Result) bool {
	return result.Rows == 0 && result.Output != stream.StatusOutput
}

// eventOf returns the zero event for rows and statuses.
func eventOf(result stream.Result) (event pulse.Event) {
	if isEvent(result) {
		_ = json.Unmarshal(result.Data, &event) // What is no event matches none.
	}
	return event
}

// statusOf returns the zero status for rows and events.
func statusOf(result stream.Result) (status stream.Status) {
	if result.Output == stream.StatusOutput {
		_ = json.Unmarshal(result.Data, &status) // What is no status matches none.
	}
	return status
}

func isLast(status stream.Status) bool {
	return status.Event == stream.End || status.Event == stream.Failed
}

// conclude makes the sequencer's streams follow from what their readers have had. It returns the ids
// that it opened again to announce a gap, although their input has ended.
func (a *audit) conclude(sequencer *stream.Sequencer) (ended []string) {
	for _, id := range sequencer.IDs() {
		a.tally(id).held = true
	}
	for _, id := range slices.Sorted(maps.Keys(a.tallies)) {
		t := a.tallies[id]
		switch {
		case t.ends > 0 && t.lastInput <= t.lastEnd && !t.flowing:
			stream.Forget(sequencer, id)
		case !t.matchesReaders() && (t.flowing || t.held), a.otherModel && t.held && !isLast(t.lastStatus):
			stream.Overrule(sequencer, id, t.stored)
			if !t.held && t.lastStatus.Reason == stream.EndRequest {
				ended = append(ended, id)
			}
		}
	}
	return ended
}
