package natsdurable

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/jslog"
	"github.com/pulsed/pulsed/internal/wire"
	"github.com/pulsed/pulsed/stream"
)

const (
	// readAhead is the most log entries that are applied before their results are published.
	readAhead = 128
	// tickRetry is how soon a tick that has not come back through the log is sent again.
	tickRetry = 500 * time.Millisecond
	// idsPatience is how long a listing of streams waits for an owner that is blocked.
	idsPatience = 100 * time.Millisecond
)

// An owner serves one partition, from taking it until handing it over or the first failure.
type owner struct {
	worker    *Worker
	store     *store
	partition int
	log       *slog.Logger
	load      atomic.Pointer[stream.Load]
	release   func() // asks for a hand-over
	released  <-chan struct{}
	idsAsked  chan chan []string

	ctx         context.Context
	fail        context.CancelCauseFunc
	helpers     sync.WaitGroup
	sequencer   *stream.Sequencer
	output      *output
	checkpoints checkpoints
	committing  chan struct{} // holds a token during a commit

	dataPrefix, tickSubject string

	at, saved position
	// damaged says that input expired unread, so that state is wrong until the streams are interrupted.
	damaged  bool
	arrivals []time.Time
}

func (w *Worker) newOwner(s *store, partition int) *owner {
	released := make(chan struct{})
	o := &owner{
		worker: w, store: s, partition: partition, log: w.config.Logger.With("partition", partition),
		release: sync.OnceFunc(func() { close(released) }), released: released, idsAsked: make(chan chan []string),
		checkpoints: checkpoints{store: s, partition: partition}, committing: make(chan struct{}, 1),
		dataPrefix: s.subject("in", partition, "data"), tickSubject: s.subject("in", partition, "tick"),
	}
	o.ctx, o.fail = context.WithCancelCause(context.Background())
	return o
}

// run returns nil after a hand-over.
func (o *owner) run() (err error) {
	defer o.helpers.Wait()
	defer o.fail(nil)
	defer fault.Recover(&err)
	if err := o.take(); err != nil {
		return err
	}
	o.log.Info("took a partition", "streams", o.sequencer.Load().Streams)
	o.load.Store(new(o.sequencer.Load()))

	records := make(chan jslog.Record, readAhead)
	follower := jslog.Follower{
		JetStream: o.store.js, Stream: o.store.names.Stream("in"), Filter: o.store.subject("in", o.partition, ">"), After: o.at.Sequence,
		Retrying: func(err error) { o.log.Debug("reading the input again", "error", err) },
	}
	o.helpers.Go(func() { follower.Run(o.ctx, records) })
	o.helpers.Go(func() { o.fail(o.output.confirm(o.ctx)) })
	return o.serve(records)
}

func (o *owner) take() (err error) {
	if _, err := o.store.agree(o.ctx, o.store.settings); err != nil {
		return err
	}
	at, snapshot, err := o.checkpoints.claim(o.ctx)
	if err != nil {
		return err
	}
	config := o.worker.config.Stream
	if report := config.Hooks.Status; report != nil {
		config.Hooks.Status = func(id string, status stream.Status) {
			if !o.replaying() {
				report(id, status)
			}
		}
	}
	if o.sequencer, err = stream.NewSequencer(o.worker.model, config, o.emit); err != nil {
		return err
	}
	if o.at, o.saved = at, at; snapshot != nil {
		if err := o.sequencer.Restore(snapshot); err != nil {
			return fault.Wrap(err, fault.BadSnapshot, "the checkpoint")
		}
	}
	o.output, err = openOutput(o.ctx, o.store, o.partition)
	return err
}

// replaying reports whether an earlier owner has been past this point.
func (o *owner) replaying() bool { return o.at.Sequence <= o.output.stored.sequence }

func (o *owner) emit(sequence uint64, result stream.Result) {
	if o.damaged || o.ctx.Err() != nil {
		return
	}
	if err := o.output.write(o.ctx, sequence, result); err != nil {
		o.fail(err)
	}
}

func (o *owner) serve(records <-chan jslog.Record) error {
	checkpoint, tick := time.NewTicker(o.worker.config.Checkpoint), time.NewTimer(tickRetry)
	defer checkpoint.Stop()
	defer tick.Stop()
	for {
		select {
		case first := <-records:
			o.applyWaiting(first, records)
		case <-tick.C:
			tick.Reset(o.tick())
		case <-checkpoint.C:
			if len(o.committing) == 0 {
				o.checkpoint()
			}
		case reply := <-o.idsAsked:
			reply <- o.sequencer.IDs()
		case <-o.released:
			return o.checkpointNow()
		case <-o.ctx.Done():
			return context.Cause(o.ctx)
		}
	}
}

// ids asks the owner's goroutine, since no other may touch its sequencer.
func (o *owner) ids() []string {
	reply := make(chan []string, 1)
	select {
	case o.idsAsked <- reply:
		return <-reply
	case <-time.After(idsPatience):
		return nil
	}
}

// applyWaiting runs the records that have arrived as one batch. It never waits for more.
func (o *owner) applyWaiting(record jslog.Record, records <-chan jslog.Record) {
	o.apply(record)
	for range len(records) {
		record = <-records
		o.apply(record)
	}
	o.sequencer.Run()
	now, load := time.Now(), o.sequencer.Load()
	if record.Pending > 0 || len(records) > 0 {
		load.Lag = now.Sub(record.Time)
	}
	o.load.Store(&load)
	if report := o.worker.config.Stream.Hooks.Latency; report != nil {
		for _, arrival := range o.arrivals {
			report(now.Sub(arrival))
		}
	}
	o.arrivals = o.arrivals[:0]
}

func (o *owner) apply(record jslog.Record) {
	if o.ctx.Err() != nil {
		return
	}
	if err := o.checkForLoss(record); err != nil {
		o.fail(err)
		return
	}
	if o.at = (position{record.Sequence, record.Time}); record.Subject == o.tickSubject {
		o.sequencer.Tick(record.Sequence, record.Time)
		return
	}
	o.sequencer.Apply(record.Sequence, record.Time, wire.DecodeInput(o.dataPrefix, record.Msg))
	if !o.replaying() {
		o.arrivals = append(o.arrivals, record.Time)
	}
}

// checkForLoss notices input that left the log before it was read, which a consumer skips in silence.
// The log cannot record that, so a checkpoint does, before any result depends on it.
func (o *owner) checkForLoss(next jslog.Record) error {
	nearExpiry := o.store.retention > 0 && time.Since(o.at.Time) > o.store.retention*9/10
	if next.Sequence > o.at.Sequence+1 && (next.Resumed || nearExpiry) && !o.damaged {
		o.sequencer.Run()
		var err error
		if o.damaged, err = o.store.expiredAfter(o.ctx, o.at.Sequence); err != nil {
			return err
		}
	}
	if !o.damaged || next.Sequence <= o.output.stored.sequence {
		return nil
	}
	o.log.Warn("the log no longer reaches back to the last input read; open streams will announce a gap", "streams", o.sequencer.Load().Streams)
	o.sequencer.Interrupt()
	o.at, o.damaged = position{next.Sequence - 1, next.Time}, false
	return o.checkpointNow()
}

// tick logs the time when a stream is due to expire, and returns how long it need not be called for.
// It also keeps a quiet partition's position fresh, or that would look like expired input.
func (o *owner) tick() time.Duration {
	wait := o.store.settings.Limits.IdleTime()
	if o.store.retention > 0 {
		wait = min(wait, time.Until(o.at.Time.Add(o.store.retention/4)))
	}
	if deadline, open := o.sequencer.Deadline(); open {
		wait = min(wait, time.Until(deadline))
	}
	if wait > 0 {
		return wait
	}
	_ = o.store.js.Conn().Publish(o.tickSubject, nil) // A lost tick is sent again.
	return min(tickRetry, o.store.settings.Limits.IdleTime())
}

// checkpoint takes a snapshot, and commits it in the background once its results are stored.
func (o *owner) checkpoint() {
	if o.at.Sequence == o.saved.Sequence || o.damaged {
		return
	}
	snapshot, err := o.sequencer.Snapshot()
	if err != nil || o.ctx.Err() != nil {
		o.fail(err)
		return
	}
	at, stored := o.at, o.output.mark()
	o.saved = at
	o.committing <- struct{}{}
	o.helpers.Go(func() {
		defer func() { <-o.committing }()
		select {
		case <-stored:
			if err := o.checkpoints.commit(o.ctx, at, snapshot); err != nil {
				o.fail(err)
			}
		case <-o.ctx.Done():
		}
	})
}

func (o *owner) checkpointNow() error {
	o.checkpoint()
	o.committing <- struct{}{}
	<-o.committing
	return context.Cause(o.ctx)
}
