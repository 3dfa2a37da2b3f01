package natsdurable

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/pulsed/pulsed/internal/fault"
)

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
