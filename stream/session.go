package stream

import (
	"slices"
	"time"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
)

// A session is all that is known of one stream id.
type session struct {
	sessionState
	engine *pulse.Stream
	inlets []inlet
	turn   *turn // its place in the batch that is being put together
	// urgent says that a segment has opened or closed, or the stream has ended. Whoever saves it clears this.
	urgent bool
}

// sessionState is saved as it stands, so its fields' names are part of the snapshot format.
type sessionState struct {
	ID string
	// Open says that an end is owed. A session that has begun but is not open has failed.
	Open bool
	// Interrupted says that an unknown amount of input was lost.
	Interrupted bool
	// Complaint is the last problem announced. It is not repeated until input has been taken again.
	Complaint fault.Code
	// Unit is where the model's next rows start, in each input's units.
	Unit int64
}

func (s *setup) newSession(id string) *session {
	created := &session{sessionState: sessionState{ID: id}, inlets: make([]inlet, len(s.inputs))}
	created.engine = s.model.Open(func(out pulse.Output) { created.turn.collect(out) })
	return created
}

// begun reports whether the session holds anything that a new one would not.
func (s *session) begun() bool {
	return slices.ContainsFunc(s.inlets, func(in inlet) bool { return in.Begun })
}

func (s *session) wipe() {
	s.sessionState = sessionState{ID: s.ID}
	s.engine.Reset()
	clear(s.inlets)
}

func (s *session) heldBytes() (total int64) {
	for i := range s.inlets {
		total += 4 * int64(len(s.inlets[i].Held))
	}
	return total
}

// keptFormat is far longer than any valid format.
const keptFormat = 512

// An item is a message on its way to a session, or what is left of it.
type item struct {
	Message
	heard time.Time
	// dropped counts the bytes that were in Data, and dropReason says why they are not.
	dropped    int64
	dropReason error
	// continued marks the rest of a message whose start has been fed.
	continued bool
}

func newItem(m Message, heard time.Time, limits *Limits) item {
	it := item{Message: m, heard: heard}
	if m.HasOffset && (m.Offset < 0 || m.Offset > maxOffset) {
		it.HasOffset, it.Err = false, fault.New(fault.BadHeader, "the offset is %d; use 0 to %d", m.Offset, int64(maxOffset))
	}
	if len(m.Format) > keptFormat { // A refused message keeps its headers, outside the limits on queues.
		it.Format = m.Format[:64] + "..."
	}
	if it.size() > limits.MessageBytes {
		it.drop(fault.New(fault.MessageTooLong, "the message has %d bytes, and the limit is %d; send smaller ones", it.size(), limits.MessageBytes))
	}
	return it
}

func (it *item) size() int64 { return int64(len(it.Data)) + it.dropped }

func (it *item) drop(reason error) {
	if it.Data != nil {
		it.dropped, it.dropReason, it.Data = it.size(), reason, nil
	}
}

// opensNothing reports whether the message is a bare end.
func (it *item) opensNothing() bool { return it.End && it.size() == 0 && it.Err == nil }
