package convert

import (
	"fmt"
	"time"

	"github.com/pulsed/pulsed/stream/timestamp"
)

// Sink receives what placing readings gives, in order.
type Sink interface {
	// Rows are valid only during the call. They come in pieces of a bounded size.
	Rows(rows []float32)
	// Notice must first run the rows that came before it, and deliver their events: At changes after it.
	Notice(Notice)
}

// Kind says what a notice asks of its sink.
type Kind uint8

// The kinds of notice.
const (
	// Filled says that a short gap or an empty value is held. Announce it.
	Filled Kind = iota + 1
	// Dropped says that a reading is left out. It comes for the first, tenth, hundredth… in a row. Announce it.
	Dropped
	// Restart follows a long gap or a step of the clock. Announce it, reset the model, and start it at Seconds.
	Restart
	// Resume gives the Seconds at which a model that is new, or was reset by the caller, starts.
	Resume
	// Drift says only that At is about to change.
	Drift
)

type cause uint8

const (
	gap cause = iota
	clockStep
	emptyValue
	late
	wild
	wildRow
	sameTime
	overlaps
	newestFirst
)

// Notice tells of something other than rows.
type Notice struct {
	Kind Kind
	// At is the time of the reading that it is about. It is zero if readings have no date.
	At time.Time
	// Seconds is the events' time at which the model starts again.
	Seconds float64
	// Rows counts the rows that are filled in or passed over, or the readings that are dropped.
	Rows int64

	cause  cause
	stamp  timestamp.Time
	length time.Duration
}

// Announced reports whether the user should hear of it.
func (n Notice) Announced() bool { return n.Kind != Resume && n.Kind != Drift }

// String says what happened, and what was done about it.
func (n Notice) String() string {
	switch {
	case n.cause == emptyValue && !n.stamp.Stated:
		return "a value is empty; the channel's nearest one stands in for it"
	case n.cause == emptyValue:
		return fmt.Sprintf("a value is empty at %v; the channel's nearest one stands in for it", n.stamp)
	case n.cause == overlaps:
		return fmt.Sprintf("the block at %v overlaps the one before; the samples that they share are dropped", n.stamp)
	case n.cause == wildRow:
		return fmt.Sprintf("the reading at %v is far from those around it, and is taken to follow the one before", n.stamp)
	case n.cause == newestFirst:
		return fmt.Sprintf("the readings have come newest first; the stream starts again at the oldest, %v", n.stamp)
	case n.cause == clockStep:
		return fmt.Sprintf("the clock steps by %v, to %v; the stream starts again", n.length, n.stamp)
	case n.cause == gap && n.Kind == Restart:
		return fmt.Sprintf("there is no reading for %v before %v; the stream starts again", n.length, n.stamp)
	case n.cause == gap:
		return fmt.Sprintf("there is no reading for %v before %v; the gap is filled", n.length, n.stamp)
	}
	why := map[cause]string{late: "comes too late", wild: "is far from those around it", sameTime: "has the time of another"}[n.cause]
	if n.Rows > 1 {
		return fmt.Sprintf("the reading at %v %s, and is dropped; that makes %d in a row", n.stamp, why, n.Rows)
	}
	return fmt.Sprintf("the reading at %v %s, and is dropped", n.stamp, why)
}
