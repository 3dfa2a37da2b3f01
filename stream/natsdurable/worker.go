package natsdurable

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/internal/jslog"
	"github.com/pulsed/pulsed/stream/wire"
)

var errDisconnected = fault.New(fault.Disconnected, "the connection to NATS is down")

// Worker serves its share of a durable service's partitions.
type Worker struct {
	conn   *nats.Conn
	js     jetstream.JetStream
	model  *pulse.Model
	config Config
	engine engine
	self   member
	health *health
	ready  func()

	// change has this worker's terms, and announced says that the log has had them.
	change    change
	announced atomic.Bool
	table     ownTable
	// due is the sequence of our tick before last, which every partition should have read.
	due atomic.Uint64

	// leadersFixed says that the servers deny us the moving of leaders.
	leadersFixed atomic.Bool

	shape   shape
	formers map[int]*owner // by partition, those of a store that is gone

	mu     sync.Mutex // guards changes to shares against other goroutines' reads
	shares map[int]*share
}

// NewWorker checks the config. Give conn nats.MaxReconnects(-1), and do not set nats.NoEcho on it.
func NewWorker(conn *nats.Conn, model *pulse.Model, config Config) (*Worker, error) {
	config, err := config.resolve()
	if err != nil {
		return nil, err
	}
	if conn.Opts.NoEcho {
		return nil, fault.New(fault.BadOption, "a worker must hear its own heartbeat, so its connection cannot have NoEcho")
	}
	sequencer, err := stream.NewSequencer(model, config.Stream, nil)
	if err != nil {
		return nil, err
	}
	js, err := jslog.Connect(conn, config.Domain, jetstream.WithDefaultTimeout(requestTimeout),
		jetstream.WithPublishAsyncTimeout(2*requestTimeout), jetstream.WithPublishAsyncMaxPending(maxPartitions*maxWindow))
	if err != nil {
		return nil, err
	}
	terms := sequencer.Terms()
	table := terms.Table
	terms.Hole, terms.Limits.Lag, terms.Table = holeFor(terms.Limits), 0, nil
	w := &Worker{
		conn: conn, js: js, model: model, config: config, engine: engineOf(model, terms.Inputs), health: newHealth(config.Logger),
		shape: shape{defaultPartitions, 1, defaultRetention}, formers: map[int]*owner{}, shares: map[int]*share{}, ready: func() {},
	}
	w.table.rows = table
	w.self, w.change = member{w.engine.family(), rand.Text()}, change{w.engine.family(), terms}
	if ready := config.Stream.Hooks.Ready; ready != nil {
		w.ready = sync.OnceFunc(ready)
	}
	return w, nil
}

// Run creates the store if need be, and serves until ctx ends. It then hands its partitions over: open
// streams are saved, not ended. It rides out failures of servers, and returns early only if it is
// refused at the start, a checkpoint is unusable, or the connection is closed.
func (w *Worker) Run(ctx context.Context) error {
	if err := wire.CheckRows(w.model, payloadFor(w.conn.MaxPayload())); err != nil {
		return err
	}
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer w.health.set(startPart, fault.New(fault.Disconnected, "the worker has stopped"))
	helpers.Go(func() { w.restoreInbox(ctx) })
	for first := true; ; first = false {
		s, err := w.openStore(ctx, first)
		if s == nil {
			return err
		}
		if err := w.coordinate(ctx, s); !errors.Is(err, jslog.ErrReplaced) {
			return err
		}
		w.keepOrphans()
	}
}

// keepOrphans remembers the streams of a store that is gone, so that each can announce its loss in the next.
func (w *Worker) keepOrphans() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for partition, s := range w.shares {
		if s.former != nil {
			w.formers[partition] = s.former
		}
	}
	clear(w.shares)
	w.due.Store(0)
}

// Problem returns nil while the worker serves its share, and otherwise what keeps it from that.
func (w *Worker) Problem() error {
	if !w.conn.IsConnected() {
		return errDisconnected
	}
	return w.health.problem()
}

// Load reports the streams of this worker's partitions, and the greatest lag among them. A partition
// that should run here and does not counts towards the lag.
func (w *Worker) Load() (total stream.Load) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, s := range w.shares {
		total.Lag = max(total.Lag, s.lag(w.due.Load()))
		if p := s.progress(); p != nil {
			total.Streams, total.QueuedBytes = total.Streams+p.load.Streams, total.QueuedBytes+p.load.QueuedBytes
		}
	}
	return total
}

// IDs returns the ids of this worker's open streams, in no order. It leaves out a partition that is
// waiting for the servers.
func (w *Worker) IDs() (ids []string) {
	for _, o := range w.serving() {
		o.ask(func(q *stream.Sequencer) { ids = append(ids, q.IDs()...) })
	}
	return ids
}

// Settings returns all the settings that are in force for an id, or nil if this worker is not serving its partition.
// They are empty while that is too busy to answer.
func (w *Worker) Settings(id string) (settings pulse.Settings) {
	for _, o := range w.serving() {
		if o.store.partitionOf(id) == o.partition {
			settings = pulse.Settings{}
			o.ask(func(q *stream.Sequencer) { settings = q.Settings(id) })
		}
	}
	return settings
}

// Partitions returns how many partitions this worker is serving.
func (w *Worker) Partitions() int { return len(w.serving()) }

func (w *Worker) serving() (owners []*owner) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, s := range w.shares {
		if s.working() && s.problem() == nil {
			owners = append(owners, s.owner)
		}
	}
	return owners
}
