package natsio

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/pulsed/pulsed/internal/fault"
)

// jetStreamAPI starts the subjects on which a durable client talks to JetStream.
const jetStreamAPI = "$JS."

// A denialWatch finds the subjects that the server denies. No call fails for that: the server drops the
// message, and its complaint becomes the connection's last error.
type denialWatch struct {
	conn *nats.Conn
	seen error
}

func watchDenials(conn *nats.Conn) denialWatch { return denialWatch{conn, conn.LastError()} }

// latest returns a new denial of one of the subjects. One that ends in a dot stands for all below it.
func (w *denialWatch) latest(subjects ...string) error {
	err := w.conn.LastError()
	if !errors.Is(err, nats.ErrPermissionViolation) || errors.Is(err, w.seen) {
		return nil
	}
	named := func(subject string) bool {
		if !strings.HasSuffix(subject, ".") {
			subject += `"`
		}
		return strings.Contains(err.Error(), `"`+subject)
	}
	if !slices.ContainsFunc(subjects, named) {
		return nil
	}
	w.seen = err
	return fault.Wrap(err, fault.Unauthorized, "the server denies it")
}

// settled is latest, once the server has seen all that was sent.
func (w *denialWatch) settled(ctx context.Context, subjects ...string) error {
	ctx, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	if err := w.conn.FlushWithContext(ctx); err != nil {
		return err
	}
	return w.latest(subjects...)
}

// untilDenied returns a context that ends, with that cause, when one of the subjects is denied.
func untilDenied(ctx context.Context, conn *nats.Conn, subjects ...string) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	denials := watchDenials(conn)
	go func() {
		for pause(ctx, 20*time.Millisecond) == nil {
			if err := denials.latest(subjects...); err != nil {
				cancel(err)
			}
		}
	}()
	return ctx, cancel
}

// deniedInbox returns an error if the connection may not receive replies.
func deniedInbox(ctx context.Context, conn *nats.Conn) error {
	denials, inbox := watchDenials(conn), conn.NewInbox()
	sub, err := conn.ChanSubscribe(inbox, make(chan *nats.Msg))
	if err != nil {
		return nil //nolint:nilerr // Any other trouble shows in the request itself.
	}
	defer sub.Unsubscribe() //nolint:errcheck // It fails only if the connection has closed.
	if err := denials.settled(ctx, inbox); errors.Is(err, fault.Unauthorized) {
		return err
	}
	return nil
}

// pause sleeps, unless ctx ends first.
func pause(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(duration):
		return nil
	}
}
