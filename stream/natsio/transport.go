// Package natsio carries streams over NATS: a [Transport] for a service, a [Producer] that feeds one,
// and a [Reader] for its results. docs/protocol.md describes the protocol.
package natsio

import (
	"cmp"
	"context"
	"encoding/json"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/natstap"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/internal/natscore"
	"github.com/pulsed/pulsed/stream/wire"
)

const (
	flushTimeout = natscore.FlushTimeout
	// smallPayload fits any server, so most results need not ask the connection, which takes its lock.
	smallPayload = 256
)

// Transport is a stream.Transport on core NATS.
type Transport struct {
	conn     *nats.Conn
	in, out  string
	gate     *natscore.Gate
	messages sync.Pool
	raw      sync.Pool
}

// NewTransport returns a transport that takes input under the prefix in, and publishes under out.
// They default to "signal" and "result". In may be a pattern such as "plant.*.*.vibration", whose wildcards
// are the words of a stream's id. Give conn nats.MaxReconnects(-1), or it will give up in time.
func NewTransport(conn *nats.Conn, in, out string) (*Transport, error) {
	t := &Transport{conn: conn, in: wire.CleanIn(in), out: cmp.Or(out, wire.DefaultOut), gate: natscore.NewGate(conn)}
	t.messages.New = func() any { return nats.NewMsg("") }
	t.raw.New = func() any { return new(wire.RawResult) }
	if err := wire.CheckSubjects([]string{t.in}, []string{t.out}); err != nil {
		return nil, err
	}
	return t, nil
}

// Receive implements stream.Transport. While another service has the same prefixes it stands by, and
// delivers nothing. It puts an error handler on the connection, ahead of the one that is there.
func (t *Transport) Receive(ctx context.Context, ready func(), deliver func(stream.Message)) error {
	return natscore.Serve(ctx, natscore.Config{
		Gate: t.gate, In: t.in, Out: t.out, Ready: ready,
		Deliver: func(msg *nats.Msg) {
			m := wire.DecodeInput(t.in, msg)
			if m.Query {
				m.Answer = t.answerer(m.Stream, msg.Reply)
			}
			deliver(m)
		},
		DeliverRaw: func(msg *natstap.Message) {
			m := wire.DecodeRawInput(t.in, msg.Subject, msg.Header, msg.Data)
			if m.Query {
				m.Answer = t.answerer(m.Stream, string(msg.Reply))
			}
			deliver(m)
		},
	})
}

// answerer returns nil for a query that may not be answered.
func (t *Transport) answerer(id, reply string) func(stream.Progress) {
	if !wire.Answerable(t.out, id, reply) {
		return nil
	}
	return func(progress stream.Progress) { t.answer(reply, progress) }
}

func (t *Transport) answer(subject string, progress stream.Progress) {
	progress.Out = t.out
	data, _ := json.Marshal(progress)                           // It holds only text and integers.
	_ = t.gate.Publish(&nats.Msg{Subject: subject, Data: data}) // A producer that gets no answer asks again.
}

// Publish implements stream.Transport. It cuts rows into messages that the server takes.
func (t *Transport) Publish(result stream.Result) error {
	if !wire.Publishable(&result) {
		return fault.New(fault.BadStreamID, "the id %.80q cannot be part of a subject, so its refusal is not published", result.Stream)
	}
	payload := smallPayload
	if len(result.Data) > payload || result.Format != "" {
		payload = maxPayload(t.conn) // It may change with each reconnect.
	}
	for piece := range wire.Split(result, payload) {
		queued, err := t.queue(&piece)
		if !queued {
			err = t.send(&piece)
		}
		if err != nil {
			return fault.Wrap(err, fault.Disconnected, "cannot publish on %s.%s.%s", t.out, piece.Stream, piece.Output)
		}
	}
	return nil
}

// queue takes a result past the client, where the connection has a tap.
func (t *Transport) queue(result *stream.Result) (queued bool, err error) {
	socket := t.gate.Socket()
	if socket == nil {
		return false, nil
	}
	raw := t.raw.Get().(*wire.RawResult)
	raw.Encode(t.out, result)
	// A server hangs up on a message that is too long, so the client must refuse that.
	if size := int64(len(raw.Header) + len(raw.Data)); size <= smallPayload || size <= t.conn.MaxPayload() {
		queued, err = socket.Queue(raw.Subject, raw.Header, raw.Data)
	}
	raw.Data = nil
	t.raw.Put(raw)
	return queued, err
}

func (t *Transport) send(result *stream.Result) error {
	msg := t.messages.Get().(*nats.Msg)
	wire.EncodeResult(msg, t.out, result)
	err := t.gate.Publish(msg)
	msg.Data = nil
	t.messages.Put(msg)
	return err
}

// Flush implements stream.Transport.
func (t *Transport) Flush() error {
	return fault.Wrap(t.conn.FlushTimeout(flushTimeout), fault.Disconnected, "the last results may not have reached the server")
}

func maxPayload(conn *nats.Conn) int {
	limit := int(conn.MaxPayload())
	return max(limit-wire.HeaderRoom, limit/2, 1)
}

func connectionClosed(conn *nats.Conn) error {
	return fault.Wrap(cmp.Or(conn.LastError(), nats.ErrConnectionClosed), fault.Disconnected, "the connection to NATS was closed")
}
