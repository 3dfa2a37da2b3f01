// Package jslog reads a JetStream stream in order, through any failure of servers or connections, and
// names the causes of JetStream's errors.
//
// The client library's ordered consumer does not serve here. It takes an empty stored message with a
// Status header for one of the server's own, and would never get past it; and it backs off for many
// seconds when a consumer is placed on a dead server.
package jslog

import (
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	heartbeat     = time.Second
	silence       = 2*heartbeat + heartbeat/2
	createTimeout = time.Second
	retryWait     = 100 * time.Millisecond
	// missingTimeout outlasts a server that has just started, and does not know its streams yet.
	missingTimeout = 3 * time.Second

	// OriginKey is where a stream's metadata tells it from earlier streams of the same name.
	OriginKey = "pulse_origin"
)

// ErrReplaced says that the stream which was being followed is gone.
var ErrReplaced = errors.New("the store was deleted or made anew")

var errSkipped = errors.New("the consumer lost a message on the way")

// Origin returns a text that changes when a stream is made anew, and is never empty.
func Origin(info *jetstream.StreamInfo) string { return "#" + info.Config.Metadata[OriginKey] }

// Record is one stored message.
type Record struct {
	*nats.Msg
	Sequence uint64
	Time     time.Time
	// Pending counts the matching records that were stored after it when it was sent.
	Pending uint64
	// Resumed marks the first record of a new consumer. Those before it may have been removed.
	Resumed bool
}

// Follower reads the records of a stream that match a filter.
type Follower struct {
	JetStream      jetstream.JetStream
	Stream, Filter string
	// Also has further filters. None may overlap another.
	Also []string
	// Origin, if set, is that of the stream to which After refers.
	Origin string
	// After is the sequence to start after.
	After uint64
	// Retrying, if set, is told why a new consumer is needed.
	Retrying func(error)
	// Tidy deletes the consumer when ctx ends. Otherwise it counts against the account's limit for a few seconds more.
	Tidy bool
	// Following, if set, is called when a new consumer is ready.
	Following func()
}

// Run sends each record once and in order. It returns nil when ctx ends or the connection is closed,
// and ErrReplaced if the stream of the Origin is gone.
func (f Follower) Run(ctx context.Context, records chan<- Record) error {
	lastSeen := time.Now()
	// A slow server needs a longer wait, and a dead one a shorter, so the waits take turns.
	for attempt := 0; ; attempt++ {
		err := f.consume(ctx, records, createTimeout<<(attempt%3))
		if ctx.Err() != nil || f.JetStream.Conn().IsClosed() {
			return nil
		}
		if !errors.Is(err, jetstream.ErrStreamNotFound) {
			lastSeen = time.Now()
		}
		if errors.Is(err, ErrReplaced) || f.Origin != "" && time.Since(lastSeen) > missingTimeout {
			return ErrReplaced
		}
		if f.Retrying != nil {
			f.Retrying(err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(retryWait):
		}
	}
}

func (f *Follower) consume(ctx context.Context, records chan<- Record, timeout time.Duration) error {
	conn := f.JetStream.Conn()
	sub, err := conn.SubscribeSync(conn.NewInbox())
	if err != nil {
		return err
	}
	leave := func() { _ = sub.Unsubscribe() } // The server then drops the consumer.
	defer leave()
	defer context.AfterFunc(ctx, leave)()
	name := rand.Text()
	defer f.tidy(ctx, name)
	if err := f.create(ctx, name, sub.Subject, timeout); err != nil {
		return err
	}
	if f.Following != nil {
		f.Following()
	}
	for delivered := uint64(0); ; {
		msg, err := sub.NextMsg(silence)
		if err != nil {
			return err
		}
		if !strings.HasPrefix(msg.Reply, "$JS.ACK.") {
			if err := answer(conn, msg, delivered); err != nil {
				return err
			}
			continue
		}
		meta, err := msg.Metadata()
		delivered++
		if err != nil || meta.Sequence.Consumer != delivered || meta.Sequence.Stream <= f.After {
			return errSkipped
		}
		select {
		case records <- Record{msg, meta.Sequence.Stream, meta.Timestamp, meta.NumPending, delivered == 1}:
			f.After = meta.Sequence.Stream
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (f *Follower) tidy(ctx context.Context, consumer string) {
	if f.Tidy && ctx.Err() != nil && f.JetStream.Conn().IsConnected() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), createTimeout/2)
		defer cancel()
		_ = f.JetStream.DeleteConsumer(ctx, f.Stream, consumer) // Failing that, it expires.
	}
}

func (f *Follower) create(ctx context.Context, name, inbox string, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	config := jetstream.ConsumerConfig{
		Name: name, DeliverSubject: inbox, FilterSubject: f.Filter, DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: f.After + 1,
		AckPolicy: jetstream.AckNonePolicy, FlowControl: true, IdleHeartbeat: heartbeat,
		Replicas: 1, MemoryStorage: true, InactiveThreshold: 2 * silence,
	}
	if len(f.Also) > 0 {
		config.FilterSubject, config.FilterSubjects = "", append([]string{f.Filter}, f.Also...)
	}
	_, err := f.JetStream.CreatePushConsumer(ctx, f.Stream, config)
	if err != nil || f.Origin == "" {
		return err
	}
	// A consumer ends with its stream, so one that was made before this check reads the right one.
	found, err := f.JetStream.Stream(ctx, f.Stream)
	if err == nil && Origin(found.CachedInfo()) != f.Origin {
		return ErrReplaced
	}
	return err
}

// answer deals with a heartbeat or a flow control request.
func answer(conn *nats.Conn, msg *nats.Msg, delivered uint64) error {
	if last := msg.Header.Get("Nats-Last-Consumer"); last != "" && last != strconv.FormatUint(delivered, 10) {
		return errSkipped
	}
	if stalled := msg.Header.Get("Nats-Consumer-Stalled"); stalled != "" {
		return conn.Publish(stalled, nil)
	}
	if msg.Reply != "" {
		return conn.Publish(msg.Reply, nil)
	}
	return nil
}
