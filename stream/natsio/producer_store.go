package natsio

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream/internal/jslog"
)

const (
	ackTimeout = 2 * time.Second
	retryWait  = 100 * time.Millisecond
	// warningInterval keeps a store that hovers at full from causing a warning for each message.
	warningInterval = time.Minute
)

// store publishes a message until JetStream acknowledges it, and says why if that takes long.
func (p *Producer) store(ctx context.Context, msg *nats.Msg) error {
	var (
		start     = time.Now()
		cause     error
		fullSince time.Time
	)
	for ctx.Err() == nil {
		attempt, cancel := context.WithTimeout(ctx, ackTimeout)
		ack, err := p.js.PublishMsg(attempt, msg, jetstream.WithRetryAttempts(0))
		cancel()
		if err == nil {
			return p.stored(ack)
		}
		if ctx.Err() != nil {
			break
		}
		if lasting := p.permanentFailure(ctx, msg.Subject, err); lasting != nil {
			return lasting
		}
		if errors.Is(err, jetstream.ErrNoStreamResponse) {
			err = fmt.Errorf("it may be electing a leader, or the servers' mapping is not the one that the workers log: %w", err)
		}
		cause = fault.Wrap(explainRefusal(p.conn, err), fault.NoJetStream, "JetStream has not stored it")
		code := fault.CodeOf(cause, "")
		if code != fault.StoreFull || fullSince.IsZero() {
			fullSince = time.Now()
		}
		if p.wait > 0 && time.Since(fullSince) > p.wait {
			return cause
		}
		news := code != p.warned || time.Since(p.warnedAt) > warningInterval
		if news && (code == fault.StoreFull || time.Since(start) >= ackTimeout) {
			p.log.Warn("waiting to send", "stream", p.next.Stream, "error", cause)
			p.warned, p.warnedAt = code, time.Now()
		}
		_ = pause(ctx, retryWait) // The loop checks ctx.
	}
	if cause == nil {
		return fault.Wrap(ctx.Err(), fault.NoJetStream, "JetStream has not stored it")
	}
	return fault.Wrap(ctx.Err(), fault.CodeOf(cause, ""), "%s", fault.Text(cause))
}

// stored notices a store whose sequence has gone back. It has lost what it had acknowledged.
// A store has several logs, each with sequences of its own.
func (p *Producer) stored(ack *jetstream.PubAck) error {
	wentBack := ack.Stream == p.storedIn && ack.Sequence < p.sequence
	p.storedIn, p.sequence = ack.Stream, ack.Sequence
	if wentBack {
		return fault.New(fault.ResultsLost, "the store was made anew, and has lost the stream's earlier input")
	}
	return nil
}

// permanentFailure returns an error if trying again is pointless.
func (p *Producer) permanentFailure(ctx context.Context, subject string, err error) error {
	refusal, refused := errors.AsType[*jetstream.APIError](err)
	switch {
	case p.conn.IsClosed() || errors.Is(err, nats.ErrMaxPayload):
		return err
	case errors.Is(err, jetstream.ErrNoStreamResponse) && p.uncaptured(ctx, subject):
		if p.sequence > 0 {
			return fault.New(fault.ResultsLost, "the store is gone, with the stream's earlier input; a worker that runs makes it anew")
		}
		return fault.New(fault.NoJetStream, "no durable service stores this subject; start `pulse serve --durable`, and check the prefix and the input's name")
	case refused && refusal.Code == http.StatusBadRequest && !errors.Is(explainRefusal(p.conn, err), fault.StoreFull):
		return fault.Wrap(err, fault.NoJetStream, "JetStream refuses it")
	case errors.Is(err, context.DeadlineExceeded) && p.conn.IsConnected():
		if denied := p.denials.latest(subject, subject+"."); denied != nil { // A mapping lengthens the subject.
			return denied
		}
		return deniedInbox(ctx, p.conn)
	}
	return nil
}

// uncaptured tells a stream that does not exist from one that is electing a leader.
func (p *Producer) uncaptured(ctx context.Context, subject string) bool {
	ctx, cancel := context.WithTimeout(ctx, ackTimeout)
	defer cancel()
	_, err := p.js.StreamNameBySubject(ctx, subject)
	return errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, nats.ErrNoResponders) && p.conn.ConnectedClusterName() == ""
}

// explainRefusal names the cause of what the server refused. It blames no timeout on a denial, since
// a client's connection may have met one that has nothing to do with it.
func explainRefusal(conn *nats.Conn, err error) error {
	if jslog.Refusal(err) == 0 {
		return err
	}
	return jslog.Explain(conn, err)
}
