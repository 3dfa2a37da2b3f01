// Package custody lets a transport move a service's streams to another service, and say how it fares.
// The link travels in the context of Transport.Receive, so it reaches a transport that a program has
// wrapped, and one that has no use for it needs no method for it.
package custody

import (
	"context"
	"log/slog"
)

// Streams is what a transport may do with the streams of its service. The first five methods can take
// long. The transport calls them one at a time, and delivers nothing meanwhile.
type Streams interface {
	// Adopt makes a service that stood by serve again, with the saved streams unless that is nil.
	Adopt(saved []byte) error
	// Settle works off all input, and returns the streams as they then are.
	Settle() ([]byte, error)
	// End ends every stream, as at a shutdown.
	End()
	// Forget drops every stream with no result, and stands by. With erase it removes their file too.
	Forget(erase bool)
	// Finish stops the service, which ends its streams or saves them.
	Finish()

	// Any reports whether a stream is open.
	Any() bool
	// SeveralInputs reports whether the model has more than one input, so that messages name theirs.
	SeveralInputs() bool
	// Room is how many bytes of input the service can queue.
	Room() int64
	// Share has checkpoints passed to the function, the first at once. Nil stops that.
	Share(func(saved []byte))
	// Report is called when the condition changes.
	Report(Condition)
	// Unsent is called for each result that was lost after Publish had accepted it.
	Unsent(error)
	Logger() *slog.Logger
}

// Bursts is what the Streams of a service offer a transport that moves many messages at a time.
type Bursts interface {
	// Burst calls deliver, which delivers messages that arrived together. With lent, the service copies their data.
	Burst(lent bool, deliver func())
	// PushWith has push called after each batch of results, so that Publish need not send them one by one.
	PushWith(push func() error)
}

// Condition is how a transport fares. The zero value is that of one that works.
type Condition struct {
	// Problem says why it cannot work.
	Problem error
	// Deaf says that no input can arrive, so that a stream's silence means nothing.
	Deaf bool
}

type key struct{}

// With returns a context from which From gives the streams.
func With(ctx context.Context, streams Streams) context.Context {
	return context.WithValue(ctx, key{}, streams)
}

// From returns the streams of the service that made ctx. Without a service there are none to move.
func From(ctx context.Context) Streams {
	if streams, ok := ctx.Value(key{}).(Streams); ok {
		return streams
	}
	return none{}
}

type none struct{}

func (none) Adopt([]byte) error      { return nil }
func (none) Settle() ([]byte, error) { return nil, nil }
func (none) End()                    {}
func (none) Forget(bool)             {}
func (none) Finish()                 {}
func (none) Any() bool               { return false }
func (none) SeveralInputs() bool     { return true }
func (none) Room() int64             { return 0 }
func (none) Share(func([]byte))      {}
func (none) Report(Condition)        {}
func (none) Unsent(error)            {}
func (none) Logger() *slog.Logger    { return slog.New(slog.DiscardHandler) }
