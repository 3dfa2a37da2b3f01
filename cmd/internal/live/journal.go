package live

import (
	"cmp"
	"container/list"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
)

const (
	// Streams in trouble have places of their own, so that a busy fleet does not push them out.
	recentStreams, troubledStreams = 200, 100
	// A stream's log is bounded in entries, and in the bytes of their text.
	loggedEntries, loggedBytes = 100, 16 << 10
	longestText                = 2000
	longestID                  = 600
)

// What is last known of a stream.
const (
	stateOpen    = "open"
	stateEnded   = "ended"
	stateRefused = "refused"
	stateFailed  = "failed"
)

// A result is a point of a plot, an event or a status.
type result struct {
	Output string         `json:"output"`
	Point  *point         `json:"point,omitempty"`
	Event  *pulse.Event   `json:"event,omitempty"`
	Status *stream.Status `json:"status,omitempty"`
	// Heard is when it came, in Unix microseconds, and rises with each result that a journal keeps. A point may have none.
	Heard int64 `json:"heard,omitempty"`
	// Begins is the time of a caption's first word.
	Begins *float64 `json:"begins,omitempty"`
}

// entryOf returns the event or status that a result holds, or nil.
func entryOf(r *stream.Result) *result {
	if r.Rows > 0 {
		return nil
	}
	entry := &result{Output: r.Output, Heard: time.Now().UnixMicro()}
	if r.Output == stream.StatusOutput {
		var status stream.Status
		if json.Unmarshal(r.Data, &status) != nil {
			return nil
		}
		entry.Status = &stream.Status{Event: clip(status.Event), Reason: clip(status.Reason), Code: clip(status.Code), At: status.At}
		return entry
	}
	var event pulse.Event
	if json.Unmarshal(r.Data, &event) != nil {
		return nil
	}
	for first := range event.Words.All() {
		entry.Begins = &first.Start
		break
	}
	event.Kind, event.Label, event.Words = clip(event.Kind), clip(event.Label), pulse.Words{}
	entry.Event = &event
	return entry
}

func clip[Text ~string](text Text) Text {
	if len(text) <= longestText {
		return text
	}
	return Text(strings.ToValidUTF8(string(text[:longestText]), "") + "…")
}

func (r *result) textBytes() int {
	if r.Status != nil {
		return len(r.Status.Reason)
	}
	return len(r.Event.Label)
}

// A standing is a stream's state, with the status that caused it. The zero value is an unknown stream's.
type standing struct {
	State string         `json:"state"`
	Cause *stream.Status `json:"cause,omitempty"`
}

// after returns the standing after an entry or, given nil, after rows.
func (s standing) after(entry *result) standing {
	if entry == nil || entry.Status == nil {
		return standing{State: stateOpen}
	}
	switch status := entry.Status; {
	case status.Event == stream.Failed:
		return standing{stateFailed, status}
	case status.Event == stream.Refused:
		return standing{stateRefused, status}
	case status.Event == stream.End && s.State == stateRefused: // An end must not hide why nothing came.
		return s
	case status.Event == stream.End:
		return standing{stateEnded, status}
	}
	return standing{State: stateOpen}
}

func (s standing) troubled() bool { return s.State == stateFailed || s.State == stateRefused }

// A summary is what the list of streams needs of a record.
type summary struct {
	standing
	id    string
	heard int64
}

// A record is what a journal keeps of one stream.
type record struct {
	summary
	log   []result
	bytes int
	place *list.Element
}

func (r *record) append(entry *result) {
	if event := entry.Event; event != nil && (event.Kind == "partial" || event.Kind == "final") {
		superseded := func(e result) bool { return e.Output == entry.Output && e.Event != nil && e.Event.Kind == "partial" }
		if i := slices.IndexFunc(r.log, superseded); i >= 0 {
			r.drop(i)
		}
	}
	r.log, r.bytes, r.heard = append(r.log, *entry), r.bytes+entry.textBytes(), entry.Heard
	for len(r.log) > loggedEntries || r.bytes > loggedBytes {
		// A recogniser's many tokens give way first, so that its captions stay.
		r.drop(max(slices.IndexFunc(r.log, func(e result) bool { return e.Event != nil && e.Event.Kind == "token" }), 0))
	}
}

func (r *record) drop(i int) {
	r.bytes -= r.log[i].textBytes()
	r.log = slices.Delete(r.log, i, i+1)
}

// Journal keeps the last events and statuses of a pipeline's recent streams, and the plots of a few. It hands
// each result to those who watch its stream. The zero value is ready to use.
type Journal struct {
	mutex            sync.Mutex
	records          map[string]*record
	recent, troubled list.List // of *record, the least recent first
	view             *view     // nil until the page has the pipeline
	traces           traces
	heard            int64
	watches          []*watch // replaced and never changed, so that it is used outside the lock
}

// Note is a service's Result hook.
func (j *Journal) Note(r stream.Result) {
	entry := entryOf(&r)
	if entry == nil && r.Rows == 0 || len(r.Stream) > longestID {
		return
	}
	watches, heard := j.keep(&r, entry)
	for _, w := range watches {
		if w.id == r.Stream {
			w.takeOwn(r, entry, heard)
		}
	}
}

// beginTraces makes the journal keep plots.
func (j *Journal) beginTraces(v *view) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.view, j.traces = v, traces{}
}

// keep returns the watches whose history lacks the result, and its Heard if anything of it was kept.
func (j *Journal) keep(r *stream.Result, entry *result) (watches []*watch, heard int64) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	var t *trace
	if j.view != nil {
		t = j.traces.of(r, j.view)
	}
	if t != nil || entry != nil {
		j.heard = max(time.Now().UnixMicro(), j.heard+1)
		heard = j.heard
	}
	if t != nil {
		t.heard = heard
		t.plot(r)
	}
	j.record(r.Stream, entry)
	return j.watches, heard
}

func (j *Journal) record(id string, entry *result) {
	r := j.records[id]
	switch {
	case entry == nil && (r == nil || r.State == stateOpen):
		return
	case r == nil:
		r = &record{summary: summary{id: strings.Clone(id)}}
		if j.records == nil {
			j.records = map[string]*record{}
		}
		j.records[r.id] = r
	default:
		j.lineOf(r).Remove(r.place)
	}
	if entry != nil {
		entry.Heard = j.heard
		r.append(entry)
	}
	r.standing = r.after(entry)
	line := j.lineOf(r)
	r.place = line.PushBack(r)
	if j.recent.Len() > recentStreams || j.troubled.Len() > troubledStreams {
		delete(j.records, line.Remove(line.Front()).(*record).id)
	}
}

func (j *Journal) lineOf(r *record) *list.List {
	if r.troubled() {
		return &j.troubled
	}
	return &j.recent
}

// attach returns a stream's history, and hands the watch all that follows it.
func (j *Journal) attach(w *watch) (history []result) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	if t := j.traces[w.id]; t != nil {
		history = t.results()
	}
	if r := j.records[w.id]; r != nil {
		history, w.standing = append(history, r.log...), r.standing
	}
	slices.SortStableFunc(history, func(a, b result) int { return cmp.Compare(a.Heard, b.Heard) })
	j.watches = append(slices.Clip(j.watches), w)
	return history
}

func (j *Journal) detach(w *watch) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.watches = slices.DeleteFunc(slices.Clone(j.watches), func(other *watch) bool { return other == w })
}

func (j *Journal) summaries() map[string]summary {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	all := make(map[string]summary, len(j.records))
	for id, r := range j.records {
		all[id] = r.summary
	}
	return all
}
