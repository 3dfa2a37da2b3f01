package natsio

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/token"
	"github.com/pulsed/pulsed/internal/wire"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/signal"
)

const (
	ackTimeout = 2 * time.Second
	retryWait  = 100 * time.Millisecond
)

// ProducerConfig says where a producer sends, and what.
type ProducerConfig struct {
	// Prefix is the service's input prefix, by default "signal".
	Prefix string
	// Stream is the id. Input names the model's input, if it has several.
	Stream, Input string
	// Format describes the bytes. The zero value leaves that to the service.
	Format signal.Format
	// Start ends any open stream with this id. Of a stream's producers, only the first to send may set it.
	Start bool
	// Durable makes each call wait until JetStream has stored its bytes, and try again until its context ends.
	Durable bool
}

// Producer sends one input of one stream. Each message carries the format and an offset, so the
// service sees any loss, and can pick the stream up at any point. Use it from one goroutine at a time.
type Producer struct {
	conn   *nats.Conn
	js     jetstream.JetStream // nil unless durable
	prefix string
	next   stream.Message
	frame  int64 // its bytes, or 0 if the format leaves that to the service
	before error // the connection's last error when the producer was made
}

// NewProducer checks the config. It sends nothing yet.
func NewProducer(conn *nats.Conn, config ProducerConfig) (*Producer, error) {
	p := &Producer{conn: conn, prefix: cmp.Or(config.Prefix, wire.DefaultIn), before: conn.LastError()}
	p.next = stream.Message{Stream: config.Stream, Input: config.Input, HasOffset: true, Start: config.Start}
	p.frame = int64(config.Format.Encoding.Size() * config.Format.Channels)
	err := cmp.Or(wire.CheckPrefixes(p.prefix), token.CheckID(config.Stream))
	if err == nil && config.Input != "" && !token.Literal(config.Input) {
		err = fault.New(fault.BadPortName, "the input %q cannot be part of a subject", config.Input)
	}
	if err == nil && config.Format != (signal.Format{}) {
		p.next.Format = config.Format.String()
		_, err = signal.ParseFormat(p.next.Format)
	}
	if err == nil && config.Durable {
		p.js, err = jetstream.New(conn)
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}

// Send publishes samples, which may be cut anywhere. After an error they count as sent, so that the
// service announces a gap if they did not arrive.
func (p *Producer) Send(ctx context.Context, data []byte) (err error) {
	for payload := maxPayload(p.conn); len(data) > 0; {
		piece := data[:min(len(data), payload)]
		if err == nil {
			err = p.publish(ctx, piece, false)
		}
		data, p.next.Offset = data[len(piece):], p.next.Offset+int64(len(piece))
	}
	return err
}

// End ends the input, and waits until the server has all of it. A later Send begins a new stream.
func (p *Producer) End(ctx context.Context) error {
	if err := p.publish(ctx, nil, true); err != nil {
		return err
	}
	// Should this end be lost, the next stream must not pass for a repeat or a sequel of this one.
	if p.next.Start = p.next.Input == ""; p.frame > 0 {
		p.next.Offset += (p.frame - p.next.Offset%p.frame) % p.frame
	} else {
		p.next.Offset = 0
	}
	if p.js != nil {
		return nil
	}
	return fault.Wrap(confirm(p.conn, p.before), fault.Disconnected, "cannot send stream %q", p.next.Stream)
}

func (p *Producer) publish(ctx context.Context, data []byte, end bool) error {
	m := p.next
	m.Data, m.End = data, end
	msg, err := wire.EncodeInput(p.prefix, m), ctx.Err()
	switch {
	case err != nil:
	case p.js == nil:
		err = p.conn.PublishMsg(msg)
	default:
		if m.Start || m.End { // Offsets make every other message safe to repeat.
			msg.Header.Set(jetstream.MsgIDHeader, rand.Text())
		}
		err = p.store(ctx, msg)
	}
	if err == nil {
		p.next.Start = false
	}
	return fault.Wrap(err, fault.Disconnected, "cannot publish on %s", msg.Subject)
}

func (p *Producer) store(ctx context.Context, msg *nats.Msg) error {
	for {
		attempt, cancel := context.WithTimeout(ctx, ackTimeout)
		_, err := p.js.PublishMsg(attempt, msg, jetstream.WithRetryAttempts(0))
		cancel()
		if err == nil || p.conn.IsClosed() {
			return err
		}
		if errors.Is(err, jetstream.ErrNoStreamResponse) && p.uncaptured(ctx, msg.Subject) {
			return fault.New(fault.NoJetStream, "no durable service stores this subject; start `pulse serve --durable`, and check the prefix and the input's name")
		}
		select {
		case <-ctx.Done():
			return fault.Wrap(err, fault.NoJetStream, "JetStream has not stored it")
		case <-time.After(retryWait):
		}
	}
}

// uncaptured tells a stream that does not exist from one that is electing a leader.
func (p *Producer) uncaptured(ctx context.Context, subject string) bool {
	ctx, cancel := context.WithTimeout(ctx, ackTimeout)
	defer cancel()
	_, err := p.js.StreamNameBySubject(ctx, subject)
	return errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, nats.ErrNoResponders) && p.conn.ConnectedClusterName() == ""
}
