package natsdurable

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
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
	for _, load := range w.loads() {
		total = stream.Load{Streams: total.Streams + load.Streams, QueuedBytes: total.QueuedBytes + load.QueuedBytes, Lag: max(total.Lag, load.Lag)}
	}
	return total
}

// Partitions returns how many partitions this worker is serving.
func (w *Worker) Partitions() int { return len(w.loads()) }

func (w *Worker) loads() (loads []*stream.Load) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, o := range w.owners {
		if load := o.load.Load(); load != nil {
			loads = append(loads, load)
		}
	}
	return loads
}

// A coordinator starts and stops a worker's owners, as its view of the other workers changes.
type coordinator struct {
	*Worker
	store   *store
	started time.Time
	members members
	ended   chan ending
	resting map[int]bool // partitions that failed since the last beat

	workers, assigned []string
	ready, leaving    bool
	failure           error
}

type ending struct {
	partition int
	err       error
}

func (c *coordinator) run(ctx context.Context) error {
	beats := make(chan *nats.Msg, 4*maxPartitions)
	sub, err := c.conn.ChanSubscribe(c.store.names.Subject("beat"), beats)
	if err != nil {
		return fault.Wrap(err, fault.Disconnected, "cannot listen for other workers")
	}
	defer sub.Unsubscribe() //nolint:errcheck // It fails only if the connection has closed.
	ticker := time.NewTicker(beatInterval)
	defer ticker.Stop()
	c.send(time.Since(c.started) + 1)
	for stop := ctx.Done(); !c.leaving || len(c.owners) > 0; c.reconcile() {
		select {
		case <-stop:
			stop = nil
			c.leave(nil)
		case <-ticker.C:
			clear(c.resting)
			if c.send(time.Since(c.started)); c.conn.IsClosed() {
				c.leave(fault.Wrap(cmp.Or(c.conn.LastError(), nats.ErrConnectionClosed), fault.Disconnected, "the connection to NATS was closed"))
			}
		case msg := <-beats:
			var b beat
			if json.Unmarshal(msg.Data, &b) == nil && c.members.hear(b, time.Since(c.started)) {
				c.send(0)
			}
		case end := <-c.ended:
			c.finish(end)
		}
	}
	_ = c.conn.FlushTimeout(beatInterval) // If the last beat is lost, the leases run out.
	return c.failure
}

func (c *coordinator) send(sent time.Duration) {
	if !c.conn.IsConnected() {
		return
	}
	data, _ := json.Marshal(beat{Worker: c.members.self, Owns: slices.Collect(maps.Keys(c.owners)), Leaving: c.leaving, Sent: sent})
	_ = c.conn.Publish(c.store.names.Subject("beat"), data) // The next beat makes up for it.
}

func (c *coordinator) leave(failure error) {
	c.leaving, c.failure = true, cmp.Or(c.failure, failure)
	c.send(0)
}

func (c *coordinator) finish(end ending) {
	c.mu.Lock()
	delete(c.owners, end.partition)
	c.mu.Unlock()
	switch {
	case end.err == nil:
		c.config.Logger.Info("handed a partition over", "partition", end.partition)
	case slices.ContainsFunc([]error{fault.OtherStore, fault.BadSnapshot, fault.OtherSnapshot, fault.NoJetStream, fault.Internal},
		func(code error) bool { return errors.Is(end.err, code) }):
		c.leave(fault.Wrap(end.err, fault.Internal, "partition %d", end.partition))
	default:
		c.resting[end.partition] = true
		c.config.Logger.Warn("lost a partition", "partition", end.partition, "error", end.err)
	}
	c.send(0)
}

func (c *coordinator) reconcile() {
	if workers := c.members.staying(); !slices.Equal(workers, c.workers) {
		c.workers, c.assigned = workers, assign(workers, c.store.settings.Partitions)
	}
	before := len(c.owners)
	for partition, worker := range c.assigned {
		o, wanted := c.owners[partition], worker == c.members.self && !c.leaving
		if o != nil && !wanted {
			o.release()
		}
		if o == nil && wanted && c.members.settled() && !c.members.leased(partition) && !c.resting[partition] && c.conn.IsConnected() {
			c.start(partition)
		}
	}
	if len(c.owners) > before {
		c.send(0)
	}
	if ready := c.config.Stream.Hooks.Ready; !c.ready && c.members.settled() && ready != nil {
		c.ready = true
		ready()
	}
}

func (c *coordinator) start(partition int) {
	o := c.newOwner(c.store, partition)
	c.mu.Lock()
	c.owners[partition] = o
	c.mu.Unlock()
	go func() { c.ended <- ending{partition, o.run()} }()
}
