package natsio

import (
	"strings"

	"github.com/pulsed/pulsed/stream"
)

// A ledger holds what a reader has had of each open stream, by id.
type ledger map[string]*tally

type tally struct {
	due map[string]int64 // the next step of each output
	// total counts rows, events and statuses, as the service does. It is complete unless the reader began midway.
	total    int64
	complete bool
	running  bool // there were rows or events
}

// enter counts a result, and reports whether others were missed before it.
func (l ledger) enter(result *stream.Result, status *stream.Status, owedTheStart func() bool) (missed bool) {
	t := l[result.Stream]
	if t == nil {
		if status != nil && status.Event == stream.Refused && !result.HasTotal {
			return false // No stream stands behind it.
		}
		t = &tally{due: map[string]int64{}, complete: result.Rows > 0 && result.Step == 0}
		missed = (result.Rows > 0 && result.Step > 0 || result.Total > 0) && owedTheStart()
		l[strings.Clone(result.Stream)] = t
	}
	if result.Rows > 0 {
		return t.enterRows(result) || missed
	}
	if result.HasTotal {
		begunAgain := status == nil && t.running && result.Total == 0
		missed = missed || begunAgain || t.complete && result.Total > t.total
		t.total, t.complete = result.Total, true
	}
	t.total++
	switch {
	case status == nil:
		t.running = true
	case status.Event == stream.End || status.Event == stream.Failed:
		delete(l, result.Stream)
	case status.Event == stream.Gap && !status.Filled:
		for output := range t.due {
			t.due[output] = 0
		}
	}
	return missed
}

func (t *tally) enterRows(result *stream.Result) (missed bool) {
	due, known := t.due[result.Output]
	missed = known && due != result.Step
	t.due[result.Output], t.total = result.Step+int64(result.Rows), t.total+int64(result.Rows)
	t.running, t.complete = true, t.complete && !missed // One loss is told once.
	return missed
}
