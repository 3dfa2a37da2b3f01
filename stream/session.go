package stream

import (
	"strings"
	"time"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/tuning"
)

// A session is all that is known of one stream id.
type session struct {
	sessionState
	setup  *setup
	engine *pulse.Stream
	tuned  tuned
	inlets []inlet
	turn   *turn // its place in the batch that is being put together
	// urgent says that a segment has opened or closed, or the stream has ended. Whoever saves it clears this.
	urgent bool
	// made counts the values that readings have turned into, filled gaps included. Whoever bounds that clears it.
	made int64
}

// sessionState is saved as it stands, so its fields' names are part of the snapshot format.
type sessionState struct {
	ID string
	// Open says that an end is owed. A session that has begun but is not open has failed.
	Open bool
	// Interrupted says that input or state was lost, for a Cause that no gap has announced yet.
	Interrupted bool
	Cause       string
	// Owed closes the segments of a state that is gone.
	Owed []owedEvent
	// Complaint is the last problem announced. It is not repeated until input has been taken again.
	Complaint fault.Code
	// Unit is where the model's next rows start, in each input's units.
	Unit int64
	// Clock is the time at which the engine started, in seconds.
	Clock float64
	// LateUnit is where an input that opened past its origin made the stream start.
	LateUnit int64
	// OwnOrigins says that Pulse-Start came with an offset past 0, so each input starts at its first one.
	OwnOrigins bool
	// Total counts the rows, events and statuses since the last end or error.
	Total int64
	// Vast says that the model has had a sample large enough to make it overflow.
	Vast bool
	// Notices spaces out the statuses that a faulty device causes.
	Notices notices
	// Accepted is the form of its results, and Early holds the messages that wait for one that they overtook.
	Accepted acceptState
	Early    []earlyMessage
	// Settings outlast a wipe; endSettings drops them.
	Settings headerSettings
	// Former holds for readings that came before a change of settings, the oldest first.
	Former []formerSettings
}

func (s *setup) newSession(id string) *session {
	created := &session{sessionState: sessionState{ID: id}, setup: s, inlets: make([]inlet, len(s.inputs))}
	created.engine = s.model.Open(func(out pulse.Output) { created.turn.collect(out) })
	return created
}

// begun reports whether the session has had input.
func (s *session) begun() bool {
	return s.Open || len(s.Early) > 0 || s.anyInlet(func(in *inlet) bool { return in.Begun })
}

// finished reports whether every input has ended.
func (s *session) finished() bool {
	return !s.anyInlet(func(in *inlet) bool { return !in.Ended })
}

func (s *session) lacksOffsets() bool {
	return s.anyInlet(func(in *inlet) bool { return in.Begun && !in.Anchored })
}

func (s *session) anyInlet(holds func(*inlet) bool) bool {
	for i := range s.inlets {
		if holds(&s.inlets[i]) {
			return true
		}
	}
	return false
}

func (s *session) wipe() {
	if len(s.Former) > 0 {
		defer s.tuneEngine()
	}
	s.sessionState = sessionState{ID: s.ID, Settings: s.Settings}
	s.engine.Reset()
	clear(s.inlets)
}

func (s *session) heldBytes() (total int64) {
	for i := range s.inlets {
		total += 4 * int64(len(s.inlets[i].Held))
	}
	return total + s.earlyBytes()
}

// keptFormat is far longer than any valid format.
const keptFormat = 512

// An item is a message on its way to a session, or what is left of it.
type item struct {
	Message
	heard time.Time
	// whole is the payload as it came, of which a queue may leave only a piece in Data.
	whole []byte
	// endsAt is the offset at which the whole message ends its input, or 0.
	endsAt int64
	// dropped counts the bytes that were in Data, and dropReason says why they are not.
	dropped    int64
	dropReason error
	// continued marks the rest of a message whose start has been fed.
	continued bool
}

func newItem(m Message, heard time.Time, limits *Limits) item {
	it := item{Message: m, heard: heard, whole: m.Data}
	if m.HasOffset && (m.Offset < 0 || m.Offset > maxOffset) {
		it.HasOffset, it.Err = false, fault.New(fault.BadHeader, "the offset is %d; use 0 to %d", m.Offset, int64(maxOffset))
	}
	if it.HasOffset && m.End {
		it.endsAt = m.Offset + int64(len(m.Data))
	}
	if len(m.Format) > keptFormat { // A refused message keeps its headers, outside the limits on queues.
		it.Format = m.Format[:64] + "..."
	}
	if m.Unknown != "" {
		it.Unknown, it.Set = strings.Clone(m.Unknown[:min(len(m.Unknown), 64)]), ""
		it.dropReason = fault.New(fault.BadHeader, "the header %q is unknown, so the message was dropped; correct it, or leave it out", it.Unknown)
		it.drop(it.dropReason)
	}
	if len(m.Time) > keptFormat {
		it.Time = m.Time[:64] + "..."
	}
	if len(m.Accept) > keptFormat {
		it.Accept = m.Accept[:64] + "..."
	}
	if len(m.Set) > tuning.MaxHeader {
		it.Set = strings.Clone(m.Set[:tuning.MaxHeader+1])
	}
	if it.size() > limits.MessageBytes {
		it.drop(fault.New(fault.MessageTooLong, "the message has %d bytes, and the limit is %d; send smaller ones", it.size(), limits.MessageBytes))
	}
	return it
}

func (it *item) size() int64 { return int64(len(it.Data)) + it.dropped }

func (it *item) drop(reason error) {
	if it.Data != nil {
		it.dropped, it.dropReason, it.Data, it.whole = it.size(), reason, nil, nil
	}
}

// opensNothing reports whether the message is a bare end.
func (it *item) opensNothing() bool {
	return it.End && it.size() == 0 && it.Err == nil && it.Unknown == ""
}
