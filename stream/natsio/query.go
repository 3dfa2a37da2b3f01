package natsio

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/wire"
)

const (
	queryTimeout = time.Second
	// defaultWait is how long a client waits for a service that does not answer. A hand-over is far shorter.
	defaultWait = 5 * time.Second
)

// What [Producer.Progress] returns in place of an answer.
var (
	// ErrDurable says that the service stores its input, so that it has no queue to ask about.
	ErrDurable = errors.New("the service is durable")
	// ErrUnanswered says that no answer came: the service is busy or frozen, or may not answer.
	ErrUnanswered = errors.New("the service does not answer")
)

// An asker asks a core service about the progress of one stream.
type asker struct {
	conn    *nats.Conn
	in, out string
	query   stream.Message
	denials denialWatch
	// answered says that a service has answered, and viaOutput that it did so under the output prefix.
	answered, viaOutput bool
	durable             bool // a store has acknowledged a query
}

func newAsker(conn *nats.Conn, in, out, id, input string) *asker {
	return &asker{conn: conn, in: in, out: out, query: stream.Message{Stream: id, Input: input, Query: true}, denials: watchDenials(conn)}
}

// ask returns an error with the code "transport.no_service" if nothing subscribes to the input.
func (a *asker) ask(ctx context.Context) (stream.Progress, error) {
	progress, err := a.askOn(ctx, a.viaOutput)
	// An account that allows only the two prefixes has no inboxes. Others keep the output prefix for results.
	if !a.answered && errors.Is(err, ErrUnanswered) {
		progress, err = a.askOn(ctx, true)
		a.viaOutput = err == nil
	}
	a.answered, a.durable = a.answered || err == nil, errors.Is(err, ErrDurable)
	return progress, err
}

func (a *asker) askOn(ctx context.Context, viaOutput bool) (progress stream.Progress, err error) {
	if a.conn.IsClosed() {
		return progress, connectionClosed(a.conn)
	}
	if wire.CheckID(a.in, a.query.Stream) != nil { // A reader may hear streams that do not come from its In.
		return progress, ErrUnanswered
	}
	msg, replies := wire.EncodeInput(a.in, a.query), make(chan *nats.Msg, 4)
	msg.Reply = a.conn.NewInbox()
	if viaOutput {
		msg.Reply = wire.AnswerSubject(a.out, a.query.Stream)
	}
	if !a.conn.IsConnected() || !wire.Answerable(a.out, a.query.Stream, msg.Reply) {
		return progress, ErrUnanswered
	}
	sub, err := a.conn.ChanSubscribe(msg.Reply, replies)
	if err != nil {
		return progress, ErrUnanswered
	}
	defer sub.Unsubscribe() //nolint:errcheck // It fails only if the connection has closed.
	if a.conn.PublishMsg(msg) != nil {
		return progress, ErrUnanswered
	}
	// The time runs from when the server has the query, which may be queued behind much input.
	denied := a.denials.settled(ctx, msg.Subject, msg.Reply)
	if errors.Is(denied, fault.Unauthorized) && strings.Contains(denied.Error(), "for Publish") {
		return progress, denied
	}
	if denied != nil && ctx.Err() == nil {
		return progress, ErrUnanswered
	}
	for timeout := time.After(queryTimeout); ; {
		select {
		case reply := <-replies:
			progress, err = decodeAnswer(msg.Subject, reply)
			if !errors.Is(err, ErrUnanswered) {
				return progress, err
			}
		case <-timeout:
			return progress, ErrUnanswered
		case <-ctx.Done():
			return progress, ctx.Err()
		}
	}
}

// decodeAnswer returns ErrUnanswered for a stranger's reply, such as that of a JetStream stream which archives the input.
func decodeAnswer(subject string, reply *nats.Msg) (stream.Progress, error) {
	const noResponders = "503"
	if reply.Header.Get("Status") == noResponders {
		return stream.Progress{}, fault.New(fault.NoService, "no service takes input on %s; it has stopped, or has another prefix", subject)
	}
	var answer struct {
		stream.Progress
		Open   *bool  `json:"open"`
		Stream string `json:"stream"` // that JetStream stored the query in
	}
	switch err := json.Unmarshal(reply.Data, &answer); {
	case err == nil && strings.HasPrefix(answer.Stream, "pulse_") && strings.HasSuffix(strings.TrimRight(answer.Stream, "_0123456789"), "_in"):
		return stream.Progress{}, ErrDurable
	case err != nil || answer.Open == nil:
		return stream.Progress{}, ErrUnanswered
	}
	answer.Progress.Open = *answer.Open
	return answer.Progress, nil
}
