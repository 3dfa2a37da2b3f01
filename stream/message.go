package stream

import (
	"context"
	"encoding/json"
	"time"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
)

// Transport carries a service's messages. Package natsio has the one for NATS.
type Transport interface {
	// Receive calls ready once it is subscribed, and then deliver with each message, in order. When ctx
	// ends it delivers what has already arrived, and returns nil. It returns early only on a lasting failure.
	Receive(ctx context.Context, ready func(), deliver func(Message)) error
	// Publish sends a result. It is called concurrently for different streams, and must not keep the data.
	Publish(Result) error
	// Flush returns once all that was published has left.
	Flush() error
}

// Message is a piece of one input of one stream.
type Message struct {
	// Stream is the id: 1 to 64 ASCII letters, digits, '_', '-' or ':', or several words between dots.
	Stream string
	// Input names the model's input. It may be empty if there is only one.
	Input string
	// Format is as in "mulaw;rate=8000;channels=1". An input's first message fixes it.
	Format string
	// Accept asks for results in a form such as "mulaw;rate=8000;rows=160" or "json". A stream's first message fixes it.
	Accept string
	// Offset, if HasOffset, counts this input's bytes before this message. It reveals gaps and duplicates.
	Offset    int64
	HasOffset bool
	// Set changes the stream's settings ahead of Data, as in "alarm.threshold=7, alarm.padding=2". No value
	// takes one back. They last until the stream ends.
	Set string
	// Start ends any open stream with this id first. End says that this input ends after Data.
	Start, End bool
	// Time, if set, is the timestamp of the first frame that starts in Data: RFC 3339, or a Unix time.
	Time string
	// Unknown names a header that the transport does not know. The message is refused, and its stream goes on.
	Unknown string
	// Data is interleaved samples, cut anywhere, or whole JSON readings. The service keeps it until it has run.
	Data []byte
	// Query makes the message a question about the stream's progress, and nothing else. A Service
	// calls Answer, unless that is nil. A Sequencer has no queue, and ignores it.
	Query  bool
	Answer func(Progress)
	// Err says why the transport could not understand the message, which then fails its stream.
	Err error
}

// Progress answers a query, so that a producer can send as fast as the service runs.
type Progress struct {
	// Open is false once the stream's last status has been published. If none came, the stream was lost.
	Open bool `json:"open"`
	// Queued is about the bytes that have yet to run, and is 0 only if there are none.
	Queued int64 `json:"queued"`
	// Room is the bytes that the input can be sent now.
	Room int64 `json:"room"`
	// Out is the prefix under which results are published, if the transport has one.
	Out string `json:"out,omitempty"`
}

// StatusOutput is the Output of a Result that holds a Status.
const StatusOutput = "status"

// Result is a run of rows, an event or a status.
type Result struct {
	// Stream is the id. In the refusal of a bad id it is that id, so a transport must not trust it.
	Stream string
	// Output names the model's output, or is StatusOutput.
	Output string
	// Step is the index of the first row, from 0 in each stream and after each reset.
	Step int64
	// Clock is the time of step 0 in seconds, as events count it. A reset moves it on from 0.
	Clock float64
	// At is the wall-clock time of the first row, if the input has timestamps. Span runs from there to the
	// end of the last, if there are several.
	At   time.Time
	Span time.Duration
	// Rows is 0 for an event or a status.
	Rows int
	// Shape is one row's dimensions, separated by commas.
	Shape string
	// Format is that of the rows, as in "mulaw;rate=8000;channels=1", or empty for the model's own as f32le.
	// With the encoding "json" they are f32le too, and the transport writes them as text.
	Format string
	// Data is rows, time-major, or the JSON of a pulse.Event or a Status.
	Data []byte
	// Total, if HasTotal, counts the rows, events and statuses of the stream before this event or
	// status. A reader that has had fewer has missed some.
	Total    int64
	HasTotal bool
}

// Status tells a stream's readers of an end or a loss. The comments on its fields, on those of Progress and
// on the constants below make docs/reference/messages.md.
type Status struct {
	// Event is the kind of status.
	Event StatusEvent `json:"event"`
	// Reason is one of a few words for an end, and otherwise a sentence.
	Reason string `json:"reason"`
	// At is the time of the reading that it is about, or up to which the stream has run, if the input has timestamps.
	At time.Time `json:"at,omitzero"`
	// Code is the error code of a refusal or an error.
	Code pulse.Code `json:"code,omitempty"`
	// Input names the input that it is about.
	Input string `json:"input,omitempty"`
	// Missing counts the bytes of a gap, if that is known.
	Missing int64 `json:"missing,omitempty"`
	// Offset is where the input goes on after those.
	Offset int64 `json:"offset,omitempty"`
	// Filled says that a gap was filled, so that the stream was not reset.
	Filled bool `json:"filled,omitempty"`
	// Absent says that the gap is in an input that may be absent, and so is no loss.
	Absent bool `json:"absent,omitempty"`
	// InSignal says that a gap or a refusal lies in the times or values of the readings, and that no offset shows a loss.
	InSignal bool `json:"in_signal,omitempty"`
	// Dropped, in an end, counts the bytes of a partial frame with which Input stopped.
	Dropped int `json:"dropped,omitempty"`
	// Matches, in a Capped status, counts the phrases that were left out since the one before.
	Matches int64 `json:"matches,omitempty"`
}

// StatusEvent is the kind of a status.
type StatusEvent string

const (
	// End follows a stream's last output.
	End StatusEvent = "end"
	// Gap says that input or state was lost. Unless it was filled, the stream starts again at step 0.
	Gap StatusEvent = "gap"
	// Refused says that input was not taken. An open stream stays open.
	Refused StatusEvent = "refused"
	// Capped says that matches of phrases had no event, since they were past the cap. The stream goes on.
	Capped StatusEvent = "capped"
	// Failed says that the stream is over, with no End to follow.
	Failed StatusEvent = "error"
)

// The reasons for an End. Only EndRequest says that the producer had finished.
const (
	// EndRequest says that the producer ended the stream, or started another under its id.
	EndRequest = "request"
	// EndIdle says that the stream was silent for too long.
	EndIdle = "idle"
	// EndShutdown says that the service stopped, and that nothing takes the stream over.
	EndShutdown = "shutdown"
	// EndRestart says that the producer counts its offsets anew, as after a reboot. A new stream follows.
	EndRestart = "restart"
	// EndEvicted says that a silent stream gave its place to a new one.
	EndEvicted = "evicted"
)

func problem(event StatusEvent, err error) Status {
	return Status{Event: event, Reason: fault.Text(err), Code: fault.CodeOf(err, fault.BadHeader)}
}

// last reports whether the status is its stream's last.
func (s Status) last() bool { return s.Event == End || s.Event == Failed }

func (s Status) result(id string) Result {
	data, _ := json.Marshal(s) // It holds only text, integers and a time of our era.
	return Result{Stream: id, Output: StatusOutput, Data: data}
}
