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
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream/internal/jslog"
)

// deafRounds is how many of our own beats may go unheard before that is a problem.
const deafRounds = 2 * leaseRounds

// A coordinator starts and stops a worker's owners on one store, as its view of the other workers changes.
type coordinator struct {
	*Worker
	store   *store
	keeper  *keeper
	started time.Time
	members members
	ended   chan ending
	running int // owners

	beats     chan *nats.Msg
	listening *nats.Subscription
	unheard   int // our own beats in a row
	alone     int // beats with no other worker

	workers  []member
	assigned []string
	leaving  bool
	failure  error
}

type ending struct {
	partition int
	err       error
}

// coordinate returns jslog.ErrReplaced if the store has to be opened again.
func (w *Worker) coordinate(ctx context.Context, s *store) error {
	c := &coordinator{
		Worker: w, store: s, started: time.Now(), members: members{self: w.self, peers: map[string]*peer{}},
		ended: make(chan ending), beats: make(chan *nats.Msg, 4*maxPartitions),
	}
	if err := c.listen(); err != nil {
		return err
	}
	defer func() { _ = c.listening.Unsubscribe() }() // It fails only if the connection has closed.
	c.keeper = w.startKeeper(s)
	defer c.keeper.stop()
	ticker := time.NewTicker(beatInterval)
	defer ticker.Stop()
	c.send(time.Since(c.started) + 1)
	for stop, replaced := ctx.Done(), c.keeper.replaced; !c.leaving || c.running > 0; c.reconcile() {
		select {
		case <-stop:
			stop = nil
			c.leave(nil)
		case <-replaced:
			replaced = nil
			c.leave(jslog.ErrReplaced)
		case <-ticker.C:
			c.beat()
		case msg := <-c.beats:
			c.hear(msg)
		case end := <-c.ended:
			c.finish(end)
		}
	}
	_ = c.conn.FlushTimeout(beatInterval) // If the last beat is lost, the leases run out.
	return c.failure
}

// listen subscribes afresh. It unsubscribes first, so that the server tells the other servers of it again.
func (c *coordinator) listen() error {
	if c.listening != nil {
		_ = c.listening.Unsubscribe() // The server may have dropped it already.
	}
	sub, err := c.conn.ChanSubscribe(c.store.names.Subject("beat"), c.beats)
	if err != nil {
		return fault.Wrap(err, fault.Disconnected, "cannot listen for other workers")
	}
	c.listening = sub
	return nil
}

func (c *coordinator) beat() {
	// A cluster can lose the route to one subscriber, which then takes all the others for dead.
	c.alone++
	if len(c.members.peers) > 0 {
		c.alone = 0
	} else if c.alone%deafRounds == 0 {
		_ = c.listen() // A later round tries again.
	}
	c.send(time.Since(c.started))
	if c.conn.IsClosed() {
		c.leave(fault.Wrap(cmp.Or(c.conn.LastError(), nats.ErrConnectionClosed), fault.Disconnected, "the connection to NATS was closed"))
	}
	for _, s := range c.shares {
		s.resting = false
	}
	if !c.conn.IsConnected() {
		return
	}
	// A reload can revoke a subscription, and restoring the permission does not bring it back.
	c.unheard++
	if c.unheard%deafRounds == 0 {
		c.health.set(heartbeatPart, c.explain(nats.ErrTimeout, "the worker does not hear its own heartbeat"))
		_ = c.listen() // The next round tries again.
	}
}

func (c *coordinator) hear(msg *nats.Msg) {
	var b beat
	if json.Unmarshal(msg.Data, &b) != nil {
		return
	}
	if b.Worker == c.self.id {
		c.unheard = 0
		c.health.set(heartbeatPart, nil)
	}
	if c.members.hear(b, time.Since(c.started)) {
		c.send(0)
	}
}

func (c *coordinator) send(sent time.Duration) {
	if !c.conn.IsConnected() {
		return
	}
	owns := slices.DeleteFunc(slices.Collect(maps.Keys(c.shares)), func(partition int) bool { return c.shares[partition].owner == nil })
	data, _ := json.Marshal(beat{Worker: c.self.id, Model: c.self.model, Owns: owns, Leaving: c.leaving && !c.reopening(), Sent: sent})
	_ = c.conn.Publish(c.store.names.Subject("beat"), data) // The next beat makes up for it.
}

func (c *coordinator) reopening() bool { return errors.Is(c.failure, jslog.ErrReplaced) }

func (c *coordinator) leave(failure error) {
	if c.leaving {
		c.failure = cmp.Or(c.failure, failure)
		return
	}
	c.leaving, c.failure = true, failure
	c.keeper.stop()
	if failure == nil { // Owners read up to this tick, and their checkpoints then lie at the log's end.
		ctx, cancel := context.WithTimeout(context.Background(), beatInterval)
		defer cancel()
		_ = c.keeper.tick(ctx)
	}
	if c.reopening() {
		c.health.set(startPart, errStarting)
		c.health.set(storePart, fault.New(fault.ResultsLost, "the durable store, or a part of it, is gone; it is made anew, and streams that lost input announce a gap"))
		for _, s := range c.shares {
			if s.owner != nil {
				s.owner.fail(failure)
			}
		}
	}
	c.send(0)
}

func (c *coordinator) finish(end ending) {
	c.running--
	c.mu.Lock()
	if end.err == nil {
		delete(c.shares, end.partition)
	} else {
		c.shares[end.partition].fail(end.err)
	}
	c.mu.Unlock()
	is := func(target error) bool { return errors.Is(end.err, target) }
	switch {
	case end.err == nil:
		c.config.Logger.Info("handed a partition over", "partition", end.partition)
	case is(jslog.ErrReplaced) || is(jetstream.ErrStreamNotFound) || jslog.Refusal(end.err) == jslog.BatchesOff:
		c.leave(jslog.ErrReplaced)
	case slices.ContainsFunc([]error{fault.OtherStore, fault.BadSnapshot, fault.OtherSnapshot, fault.Internal, errOldServer}, is):
		c.leave(fault.Wrap(end.err, fault.Internal, "partition %d", end.partition))
	default:
		c.config.Logger.Debug("lost a partition", "partition", end.partition, "error", end.err)
	}
	c.send(0)
}

func (c *coordinator) reconcile() {
	if workers := c.members.staying(); !slices.Equal(workers, c.workers) {
		c.workers, c.assigned = workers, assign(workers, c.store.settings.Partitions)
	}
	if !c.leaving && !c.members.settled() {
		return
	}
	before := c.running
	c.mu.Lock()
	for partition, worker := range c.assigned {
		c.steer(partition, worker == c.self.id && !c.leaving)
	}
	c.mu.Unlock()
	if c.running > before {
		c.send(0)
	}
	if !c.leaving {
		c.review()
	}
}

// steer moves a partition towards being served here, or not.
func (c *coordinator) steer(partition int, wanted bool) {
	s := c.shares[partition]
	switch {
	case s == nil && wanted:
		c.shares[partition] = &share{since: time.Now()}
		c.steer(partition, wanted)
	case s == nil || c.reopening():
	case !wanted && s.owner != nil:
		s.owner.release()
	case !wanted:
		delete(c.shares, partition)
	case s.owner == nil && !s.resting && !c.members.leased(partition) && c.conn.IsConnected():
		o := c.newOwner(c.store, partition)
		o.failedAt, o.former = s.reached, cmp.Or(s.former, c.formers[partition])
		s.owner = o
		c.running++
		go func() { c.ended <- ending{partition, o.run()} }()
	}
}

// review reports the first problem among the partitions, and that the worker is ready once all are working.
func (c *coordinator) review() {
	var problem error
	allWorking := true
	for _, partition := range slices.Sorted(maps.Keys(c.shares)) {
		s := c.shares[partition]
		if err := s.problem(); problem == nil {
			problem = c.explain(err, "partition %d is not running", partition)
		}
		if s.working() {
			s.former = nil
		}
		allWorking = allWorking && s.working()
	}
	c.health.set(partitionsPart, problem)
	if !allWorking || !c.announced.Load() {
		return
	}
	clear(c.formers)
	c.health.set(startPart, nil)
	if c.Problem() == nil {
		c.ready()
	}
}
