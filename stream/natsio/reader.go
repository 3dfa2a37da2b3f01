package natsio

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/jslog"
	"github.com/pulsed/pulsed/internal/token"
	"github.com/pulsed/pulsed/internal/wire"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
)

// ReaderConfig says which results to read.
type ReaderConfig struct {
	// Prefix is the service's output prefix, by default "result".
	Prefix string
	// Stream is one id, or empty for all.
	Stream string
	// Durable reads a durable service's stored results, and so misses none while they are retained.
	Durable bool
	// Replay, with Durable, starts at the oldest stored result in place of the next new one.
	Replay bool
}

// Reading is one result: rows, an event or a status.
type Reading struct {
	Stream, Output string
	// Step is the index of the first row.
	Step int64
	// Shape is one row's dimensions, and Values holds the rows, time-major.
	Shape  []int
	Values []float32
	// Event or Status is set in place of rows.
	Event  *pulse.Event
	Status *stream.Status
	// Missed says that these rows do not follow the last ones read: results were lost on the way
	// here, or the service lost the stream and began it again.
	Missed bool
}

// Reader receives results, each stream's in order. Use it from one goroutine at a time.
type Reader struct {
	conn    *nats.Conn
	records chan jslog.Record
	done    context.Context
	stop    context.CancelFunc
	sources sync.WaitGroup
	next    map[string]map[string]int64 // by stream and output: the step that is due
}

// NewReader returns once it will receive every later result. Close it after use.
func NewReader(ctx context.Context, conn *nats.Conn, config ReaderConfig) (*Reader, error) {
	prefix, filter := cmp.Or(config.Prefix, wire.DefaultOut), "."+cmp.Or(config.Stream, "*")+".*"
	err := wire.CheckPrefixes(prefix)
	if err == nil && config.Stream != "" {
		err = token.CheckID(config.Stream)
	}
	if err == nil && config.Replay && !config.Durable {
		err = fault.New(fault.BadOption, "only a durable service's results can be replayed")
	}
	if err != nil {
		return nil, err
	}
	r := &Reader{conn: conn, records: make(chan jslog.Record, 256), next: map[string]map[string]int64{}}
	r.done, r.stop = context.WithCancel(context.WithoutCancel(ctx))
	if config.Durable {
		err = r.follow(ctx, wire.StoreFor(prefix), filter, config.Replay)
	} else {
		err = r.subscribe(prefix + filter)
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Reader) subscribe(subject string) error {
	sub, err := subscribe(r.conn, subject, func(msg *nats.Msg) {
		select {
		case r.records <- jslog.Record{Msg: msg}:
		case <-r.done.Done():
		}
	}, r.stop)
	if err == nil {
		r.sources.Go(func() {
			<-r.done.Done()
			_ = sub.Unsubscribe() // It fails only if the connection has closed.
		})
	}
	return err
}

func (r *Reader) follow(ctx context.Context, store wire.Store, filter string, replay bool) error {
	js, err := jetstream.New(r.conn)
	for partition, partitions := 0, 1; err == nil && partition < partitions; partition++ {
		var stored jetstream.Stream
		if stored, err = js.Stream(ctx, store.OutputStream(partition)); err != nil {
			break
		}
		info := stored.CachedInfo()
		follower := jslog.Follower{JetStream: js, Stream: info.Config.Name, Filter: store.Results(partition) + filter}
		if !replay {
			follower.After = info.State.LastSeq
		}
		r.sources.Go(func() {
			follower.Run(r.done, r.records)
			r.stop()
		})
		partitions, err = strconv.Atoi(info.Config.Metadata[wire.PartitionsKey])
	}
	return fault.Wrap(err, fault.NoJetStream, "cannot read the stored results; check the prefix, and that `pulse serve --durable` has run")
}

// Next waits for a result. It returns the error of ctx if that ends first. A message that is no result
// gives an error with the code "input.header", after which the reader can go on.
func (r *Reader) Next(ctx context.Context) (Reading, error) {
	select {
	case record := <-r.records:
		return r.decode(record.Msg)
	case <-ctx.Done():
		return Reading{}, ctx.Err()
	case <-r.done.Done():
		if len(r.records) > 0 {
			return r.decode((<-r.records).Msg)
		}
		return Reading{}, connectionClosed(r.conn)
	}
}

// Close stops receiving. It leaves the connection open.
func (r *Reader) Close() {
	r.stop()
	r.sources.Wait()
}

func (r *Reader) decode(msg *nats.Msg) (Reading, error) {
	// The filter leaves two tokens after the prefix, which differs from partition to partition.
	prefix := msg.Subject[:strings.LastIndexByte(msg.Subject, '.')]
	result, shape, err := wire.DecodeResult(prefix[:strings.LastIndexByte(prefix, '.')], msg)
	reading := Reading{Stream: result.Stream, Output: result.Output, Step: result.Step, Shape: shape}
	switch {
	case err != nil:
	case result.Output == stream.StatusOutput:
		reading.Status = &stream.Status{}
		if err = json.Unmarshal(result.Data, reading.Status); err == nil {
			r.note(result.Stream, reading.Status)
		}
	case result.Rows == 0:
		reading.Event = &pulse.Event{}
		err = json.Unmarshal(result.Data, reading.Event)
	default:
		reading.Values, reading.Missed = floats(result.Data), r.skips(result)
	}
	return reading, fault.Wrap(err, fault.BadHeader, "the message on %q is not a result", msg.Subject)
}

// note follows what a status does to a stream's steps.
func (r *Reader) note(id string, status *stream.Status) {
	switch {
	case status.Event == stream.End || status.Event == stream.Failed:
		delete(r.next, id)
	case status.Event == stream.Gap && !status.Filled:
		for output := range r.next[id] {
			r.next[id][output] = 0
		}
	}
}

func (r *Reader) skips(result stream.Result) bool {
	due := r.next[result.Stream]
	if due == nil {
		due = map[string]int64{}
		r.next[strings.Clone(result.Stream)] = due
	}
	step, known := due[result.Output]
	due[result.Output] = result.Step + int64(result.Rows)
	return known && step != result.Step
}

func floats(data []byte) []float32 {
	values := make([]float32, len(data)/4)
	for i := range values {
		values[i] = math.Float32frombits(binary.LittleEndian.Uint32(data[4*i:]))
	}
	return values
}
