package natsdurable

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream/internal/jslog"
	"github.com/pulsed/pulsed/stream/wire"
)

const (
	// lastingAttempts is how often a refusal must come in a row, since another worker's start can cause one.
	lastingAttempts = 3
	// serversTimeout allows for a cluster that is still electing its leaders, or a leaf node that is still connecting.
	serversTimeout = time.Minute
)

var errFormat1Workers = fault.New(fault.OtherStore, "workers of the first release still serve the store; stop them all, and this one takes over")

// openStore tries until the store is open, or returns nil when ctx ends. On the first occasion it gives
// up on a refusal. Later, it waits for whoever can lift it.
func (w *Worker) openStore(ctx context.Context, first bool) (*store, error) {
	for refusals, start := 0, time.Now(); ; {
		b := &builder{store: &store{js: w.js, names: wire.StoreFor(w.config.Out)}, worker: w, config: w.config, shape: w.shape}
		err := b.build(ctx)
		if ctx.Err() != nil {
			return nil, nil
		}
		if err == nil {
			w.shape = b.shape // If the store is lost, it is made again as it was.
			return b.store, nil
		}
		err = w.explain(err, "cannot open the durable store")
		raced := time.Since(start) < serversTimeout && (fencedOff(err) || errors.Is(err, jetstream.ErrStreamNameAlreadyInUse))
		refusals++
		if !w.isPermanent(err, time.Since(start)) {
			refusals = 0
		}
		if first && refusals == lastingAttempts || w.conn.IsClosed() {
			return nil, err
		}
		if !first || refusals == 0 && !raced {
			w.health.set(storePart, err)
		}
		pause(ctx, beatInterval/2)
	}
}

// isPermanent reports whether trying again is pointless, until someone changes the server or the worker.
func (w *Worker) isPermanent(err error, waited time.Duration) bool {
	switch jslog.Refusal(err) {
	case jetstream.JSErrCodeJetStreamNotEnabled:
		return waited > serversTimeout || w.conn.ConnectedClusterName() == "" && w.config.Domain == ""
	case jetstream.JSErrCodeJetStreamNotEnabledForAccount, jslog.NotClustered, jslog.NoRoom, jslog.InvalidStream:
		return true
	case jslog.NoPeers:
		return waited > serversTimeout || jslog.NoRoomFor(err)
	case jetstream.JSErrCodeStreamWrongLastSequence, jslog.WrongSequence, jetstream.JSErrCodeStreamNameInUse, jslog.AccountFull:
		return false
	}
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		return refusal.Code == http.StatusBadRequest
	}
	for cause := errors.Unwrap(err); cause != nil; cause = errors.Unwrap(cause) {
		if fault.CodeOf(cause, "") != "" { // It is a verdict of our own.
			return !errors.Is(err, errFormat1Workers) && !errors.Is(err, fault.Disconnected)
		}
	}
	return false
}

// awaitFormat1Workers returns an error while workers that know only format 1 run. They neither read
// all of the log nor share partitions as we do. Their heartbeats name no model.
func (w *Worker) awaitFormat1Workers(ctx context.Context, names wire.Store) error {
	beats, err := w.conn.SubscribeSync(names.Subject("beat"))
	if err != nil {
		return err
	}
	defer beats.Unsubscribe() //nolint:errcheck // It fails only if the connection has closed.
	listening, cancel := context.WithTimeout(ctx, 3*beatInterval)
	defer cancel()
	for {
		var msg *nats.Msg
		msg, err = beats.NextMsgWithContext(listening)
		if err != nil {
			return ctx.Err()
		}
		var b beat
		if json.Unmarshal(msg.Data, &b) == nil && b.Model == "" {
			return errFormat1Workers
		}
	}
}
