package natsio

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/internal/jslog"
	"github.com/pulsed/pulsed/stream/naming"
	"github.com/pulsed/pulsed/stream/signal"
	"github.com/pulsed/pulsed/stream/wire"
)

// ProducerConfig says where a producer sends, and what.
type ProducerConfig struct {
	// Prefix is the service's input prefix or pattern, by default "signal". Out is its output prefix, by default
	// "result", under which it tells its progress in an account that has no inboxes.
	Prefix, Out string
	// Stream is the id. Input names the model's input, if it has several.
	Stream, Input string
	// Format describes the bytes. The zero value leaves that to the service.
	Format signal.Format
	// Accept asks for the results in a form such as "mulaw;rate=8000;rows=160" or "json".
	Accept string
	// Start ends any open stream with this id. Of a stream's producers, only the first to send may set it.
	Start bool
	// Durable makes each call wait until JetStream has stored its bytes, and try again until its context ends.
	Durable bool
	// Domain is the JetStream domain, if the store lies behind a leaf node.
	Domain string
	// Wait is how long a call waits for a service that has stopped answering, or for room in a full store.
	// Zero means 5 seconds for the first, and no limit for the second.
	Wait time.Duration
	// Logger hears why a call is held up. The default is slog.Default().
	Logger *slog.Logger
}

// Producer sends one input of one stream. Each message carries the format and an offset, so the
// service sees any loss, and can pick the stream up at any point. Use it from one goroutine at a time.
type Producer struct {
	conn    *nats.Conn
	prefix  string
	wait    time.Duration
	log     *slog.Logger
	next    stream.Message
	frame   int64 // its bytes, or 0 if the format leaves that to the service
	whole   bool  // a message cannot be cut
	denials denialWatch

	asker *asker
	pacer pacer

	durable  bool
	js       jetstream.JetStream
	sequence uint64 // of the stream's last stored message
	storedIn string // the log that has it
	warned   fault.Code
	warnedAt time.Time
}

// NewProducer checks the config. It sends nothing yet.
func NewProducer(conn *nats.Conn, config ProducerConfig) (*Producer, error) {
	p := &Producer{
		conn: conn, prefix: wire.CleanIn(config.Prefix), wait: config.Wait, log: cmp.Or(config.Logger, slog.Default()),
		denials: watchDenials(conn), pacer: newPacer(config.Format), durable: config.Durable,
	}
	p.asker = newAsker(conn, p.prefix, cmp.Or(config.Out, wire.DefaultOut), config.Stream, config.Input)
	p.next = stream.Message{Stream: config.Stream, Input: config.Input, Accept: config.Accept, HasOffset: true, Start: config.Start}
	p.whole = config.Format.Encoding == signal.JSON
	p.frame = int64(config.Format.Encoding.Size() * config.Format.Channels)
	err := cmp.Or(wire.CheckIn(p.prefix), wire.CheckPrefixes(p.asker.out), wire.CheckID(p.prefix, config.Stream))
	if err == nil && config.Input != "" && !naming.Literal(config.Input) {
		err = fault.New(fault.BadPortName, "the input %q cannot be part of a subject", config.Input)
	}
	if err == nil && config.Format != (signal.Format{}) {
		p.next.Format = config.Format.String()
		_, err = signal.ParseFormat(p.next.Format)
	}
	if err == nil && config.Accept != "" {
		_, err = signal.ParseAccept(config.Accept)
	}
	if err == nil {
		p.js, err = jslog.Connect(conn, config.Domain)
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}

// Send publishes samples, which may be cut anywhere. Samples that come in real time leave at once.
// Others wait for the service's progress, so a recording of any length can be sent as it is read.
// After an error they count as sent, so that the service announces a gap if they did not arrive.
// With the encoding [signal.JSON], data is whole readings, and goes as one message.
func (p *Producer) Send(ctx context.Context, data []byte) error {
	return p.send(ctx, "", data)
}

// SendAt is Send with the time of the first frame that starts in data. The service places samples by
// their times, and gives results theirs.
func (p *Producer) SendAt(ctx context.Context, at time.Time, data []byte) error {
	if at.IsZero() {
		return p.Send(ctx, data)
	}
	return p.send(ctx, at.UTC().Format(time.RFC3339Nano), data)
}

// SendAfter is SendAt for a clock with no date, such as the time since a device started.
func (p *Producer) SendAfter(ctx context.Context, elapsed time.Duration, data []byte) error {
	return p.send(ctx, strconv.FormatFloat(elapsed.Seconds(), 'f', -1, 64)+"s", data)
}

func (p *Producer) send(ctx context.Context, stamp string, data []byte) (err error) {
	payload := maxPayload(p.conn)
	if p.whole && len(data) > payload {
		return fault.New(fault.MessageTooLong, "the JSON has %d bytes, and a message holds %d; send fewer readings at a time", len(data), payload)
	}
	defer func() { p.next.Time = "" }()
	for p.next.Time = stamp; len(data) > 0; p.next.Time = "" {
		size := min(len(data), payload)
		if err == nil && !p.durable {
			size, err = p.admit(ctx, size)
		}
		if p.whole {
			size = len(data)
		}
		if err == nil {
			err = p.publish(ctx, data[:size], false)
		}
		data, p.next.Offset = data[size:], p.next.Offset+int64(size)
	}
	return err
}

// Progress asks the service how far it has got with the stream. In place of an answer it may return
// [ErrDurable], [ErrUnanswered], or the code "transport.no_service" if nothing subscribes to the input.
func (p *Producer) Progress(ctx context.Context) (stream.Progress, error) {
	if p.durable {
		return stream.Progress{}, ErrDurable
	}
	progress, err := p.asker.ask(ctx)
	p.durable = errors.Is(err, ErrDurable)
	return progress, err
}

// End ends the input, and waits until the server has all of it. A later Send begins a new stream.
// Whether the service ran it all shows in its statuses: see [Reader.UntilEnd].
func (p *Producer) End(ctx context.Context) error {
	if err := p.publish(ctx, nil, true); err != nil {
		return err
	}
	// Should this end be lost, the next stream must not pass for a repeat or a sequel of this one.
	p.next.Start = p.next.Input == ""
	if p.frame > 0 {
		p.next.Offset += (p.frame - p.next.Offset%p.frame) % p.frame
	} else {
		p.next.Offset = 0
	}
	p.sequence = 0
	if p.durable {
		return nil
	}
	err := p.denials.settled(ctx, wire.EncodeInput(p.prefix, p.next).Subject)
	return fault.Wrap(err, fault.Disconnected, "cannot send stream %q", p.next.Stream)
}

func (p *Producer) publish(ctx context.Context, data []byte, end bool) error {
	m := p.next
	m.Data, m.End = data, end
	msg, err := wire.EncodeInput(p.prefix, m), ctx.Err()
	switch {
	case err != nil:
	case !p.durable:
		err = cmp.Or(p.conn.PublishMsg(msg), p.denials.latest(msg.Subject))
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
