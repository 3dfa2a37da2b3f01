package natsdurable

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/wire"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
)

// Worker serves its share of a durable service's partitions.
type Worker struct {
	conn   *nats.Conn
	model  *pulse.Model
	config Config

	mu     sync.Mutex // guards changes to owners against other goroutines' reads
	owners map[int]*owner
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
	if _, err := stream.NewSequencer(model, config.Stream, nil); err != nil {
		return nil, err
	}
	return &Worker{conn: conn, model: model, config: config, owners: map[int]*owner{}}, nil
}

// Run creates the store if need be, and serves until ctx ends. It then hands its partitions over: open
// streams are saved, not ended. It rides out failures of servers, and returns early only if it is
// refused, a checkpoint is unusable, or the connection is closed.
func (w *Worker) Run(ctx context.Context) error {
	ours := settingsFor(w.model, w.config, w.conn.MaxPayload())
	if err := wire.CheckRows(w.model, ours.Payload); err != nil {
		return err
	}
	s, err := openStore(ctx, w.conn, w.config, ours)
	if err != nil {
		return err
	}
	c := &coordinator{
		Worker: w, store: s, started: time.Now(), members: members{self: rand.Text(), peers: map[string]*peer{}},
		ended: make(chan ending), resting: map[int]bool{},
	}
	return c.run(ctx)
}

// Load reports the streams of this worker's partitions, and the greatest lag among them.
func (w *Worker) Load() (total stream.Load) {
	for _, o := range w.serving() {
		load := o.load.Load()
		total = stream.Load{Streams: total.Streams + load.Streams, QueuedBytes: total.QueuedBytes + load.QueuedBytes, Lag: max(total.Lag, load.Lag)}
	}
	return total
}

// IDs returns the ids of this worker's open streams, in no order. It leaves out a partition that is
// waiting for the servers.
func (w *Worker) IDs() (ids []string) {
	for _, o := range w.serving() {
		ids = append(ids, o.ids()...)
	}
	return ids
}

// Partitions returns how many partitions this worker is serving.
func (w *Worker) Partitions() int { return len(w.serving()) }

func (w *Worker) serving() []*owner {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(w.owners)), func(o *owner) bool { return o.load.Load() == nil })
}

// Problem returns nil while the worker serves its share, and otherwise what keeps it from that.
func (w *Worker) Problem() error {
	if !w.conn.IsConnected() {
		return fault.New(fault.Disconnected, "the connection to NATS is down")
	}
	return nil
}
