package natsdurable

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/timeshare"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/internal/jslog"
	"github.com/pulsed/pulsed/stream/wire"
)

const (
	// readAhead is the most log entries that are applied before their results are published.
	readAhead = 128
	// askTimeout is how long a question about streams waits for an owner that is blocked.
	askTimeout = 100 * time.Millisecond
	// drainTimeout is how long a hand-over waits to catch up with the log.
	drainTimeout = 500 * time.Millisecond
)

// An owner serves one partition, from taking it until handing it over or the first failure.
type owner struct {
	worker    *Worker
	store     *store
	partition int
	log       *slog.Logger
	release   func() // asks for a hand-over
	released  <-chan struct{}
	questions chan func()
	// former is the last owner here that had streams, if any.
	former *owner
	// failedAt is the entry that the last owner here failed at. Working means getting past it.
	failedAt position
	// rewinds is the store's count when this owner began.
	rewinds uint64

	// Other goroutines read these.
	progress atomic.Pointer[progress]
	working  atomic.Bool
	// These say why the logs cannot be read at present.
	unread, otherUnread atomicError

	ctx         context.Context
	fail        context.CancelCauseFunc
	helpers     sync.WaitGroup
	source      *inputLog // the log that leads
	records     <-chan jslog.Record
	merge       merge
	sequencer   *stream.Sequencer
	output      *output
	takeover    *takeover
	rewind      *rewind
	checkpoints checkpoints
	prompter    prompter
	committing  chan struct{} // holds a token during a commit

	tableSubject string
	// filed is the prefix or pattern of the input that the server has filed under this partition.
	filed      string
	at, saved  position
	savedAt    time.Time
	pastHurdle bool
	gatheredAt time.Time
	task       *timeshare.Task
	arrivals   []time.Time
}

// progress is how far an owner has got.
type progress struct {
	at position
	// shared is the last entry that has come from the shared log.
	shared uint64
	// behind says that more entries were waiting.
	behind  bool
	serving bool
	load    stream.Load
}

type atomicError struct{ latest atomic.Pointer[error] }

func (a *atomicError) store(err error) { a.latest.Store(&err) }

func (a *atomicError) loadOr(otherwise error) error {
	if err := a.latest.Load(); err != nil && *err != nil {
		return *err
	}
	return otherwise
}

func (w *Worker) newOwner(s *store, partition int) *owner {
	released := make(chan struct{})
	o := &owner{
		worker: w, store: s, source: s.shared, task: timeshare.New(), partition: partition, log: w.config.Logger.With("partition", partition),
		release: sync.OnceFunc(func() { close(released) }), released: released, questions: make(chan func()),
		checkpoints: checkpoints{store: s, partition: partition}, committing: make(chan struct{}, 1),
		filed:        wire.CleanIn(s.subject("in", partition, "data") + strings.Repeat(".*", wire.Words(s.settings.In))),
		tableSubject: s.subject("in", partition, "table"), rewinds: s.rewinds.Load(),
	}
	o.ctx, o.fail = context.WithCancelCause(context.Background())
	return o
}

// run returns nil after a hand-over.
func (o *owner) run() (err error) {
	defer o.helpers.Wait()
	defer o.fail(nil)
	defer o.task.Close()
	defer fault.Recover(&err)
	if err := o.take(); err != nil {
		return err
	}
	o.showProgress(false)
	o.followLogs()
	return o.serve()
}

func (o *owner) showProgress(behind bool) {
	o.progress.Store(&progress{at: o.at, shared: o.sharedRead(), behind: behind, serving: true, load: o.sequencer.Load()})
	if o.rewind != nil {
		return
	}
	// A log can lose what came after its last tick or mark, and only these sequences then show it.
	if shared := o.sharedRead(); shared > o.store.seen.Load() {
		o.store.seen.Store(shared)
	}
	o.merge.upkeep.seen.Store(o.at.Sequence)
}

// trouble returns why a log cannot be read or written at present, if so.
func (o *owner) trouble() error {
	upkeep := &o.merge.upkeep
	return cmp.Or(o.unread.loadOr(nil), o.otherUnread.loadOr(nil), upkeep.cramped.loadOr(nil), upkeep.unmarked.loadOr(nil))
}

func (o *owner) confirm() {
	err := o.output.confirm(o.ctx)
	if report := o.worker.config.Stream.Hooks.Unsent; err != nil && report != nil && !fencedOff(err) {
		report(o.worker.explain(err, "a result was not stored"))
	}
	o.fail(err)
}

// replaying reports whether an earlier owner has been past this point.
func (o *owner) replaying() bool { return o.output == nil || o.at.Sequence <= o.output.stored.sequence }

func (o *owner) reportStatus(id string, status stream.Status) {
	if report := o.worker.config.Stream.Hooks.Status; report != nil && o.ctx.Err() == nil && !o.replaying() {
		report(id, status)
	}
}

func (o *owner) emit(sequence uint64, result stream.Result) {
	switch s := o.takeover; {
	case o.ctx.Err() != nil || !wire.Publishable(&result):
	case s == nil:
		o.write(sequence, result)
	case s.audit != nil && !s.damaged:
		if rest, unstored := s.audit.replayed(sequence, result); unstored {
			o.output.resume()
			o.write(o.output.stored.sequence, rest)
		}
	}
}

func (o *owner) write(sequence uint64, result stream.Result) {
	if report := stream.ResultHook(o.worker.config.Stream.Hooks); report != nil {
		report(result)
	}
	if err := o.output.write(o.ctx, sequence, result); err != nil {
		o.fail(err)
	}
}

func (o *owner) serve() error {
	checkpoint := time.NewTicker(min(crowdedInterval, o.worker.config.Checkpoint))
	defer checkpoint.Stop()
	o.savedAt = time.Now()
	for {
		select {
		case first := <-o.records:
			o.gather()
			if len(o.records) < readAhead/2 { // It has most likely slept.
				o.task.Woken()
			}
			o.applyWaiting(first)
			o.task.Yield()
			o.moveIfDue()
			o.setPrompter()
		case record := <-o.otherRecords():
			o.takeOther(record)
		case <-o.prompter.rings:
			o.prompt()
		case <-checkpoint.C:
			if o.store.rewinds.Load() != o.rewinds { // Our consumer waits past the log's end.
				return errRewound
			}
			o.markTicks()
			if len(o.committing) == 0 && o.checkpointDue() {
				o.checkpoint()
			}
		case answer := <-o.questions:
			answer()
		case <-o.released:
			o.drain()
			return o.checkpointNow()
		case <-o.ctx.Done():
			return context.Cause(o.ctx)
		}
	}
}

// checkpointDue also keeps the checkpoint within the store's retention, which another worker may have set.
func (o *owner) checkpointDue() bool {
	age, retention := time.Since(o.savedAt), time.Duration(o.store.retention.Load())
	return o.store.crowded.Load() || o.merge.upkeep.crowded.Load() || age >= o.worker.config.Checkpoint || retention > 0 && age >= retention/2
}

// drain reads up to our last tick. If no worker follows for longer than the retention, a checkpoint at
// the log's very end shows that nothing was missed.
func (o *owner) drain() {
	patience := time.After(drainTimeout)
	for end := o.store.lastTick.Load(); o.manifest().inShared() < end; {
		o.markWaiting()
		select {
		case first := <-o.records:
			o.applyWaiting(first)
			o.moveIfDue()
		case record := <-o.otherRecords():
			o.takeOther(record)
		case <-patience:
			return
		case <-o.ctx.Done():
			return
		}
	}
}

// ask has the owner's goroutine look at its sequencer, since no other may touch that. A blocked owner does not.
func (o *owner) ask(look func(*stream.Sequencer)) {
	done := make(chan struct{})
	select {
	case o.questions <- func() { look(o.sequencer); close(done) }:
		<-done
	case <-time.After(askTimeout):
	}
}

// applyWaiting runs the records that have arrived as one batch. It never waits for more.
func (o *owner) applyWaiting(record jslog.Record) {
	err := o.apply(record)
	for waiting := len(o.records); waiting > 0 && err == nil && !o.moveDue(); waiting-- {
		record = <-o.records
		err = o.apply(record)
	}
	o.sequencer.Run()
	if err == nil && o.takeover != nil && o.at.Sequence >= o.output.stored.sequence {
		err = o.finishTakeover()
	}
	if err == nil {
		err = o.output.flush(o.ctx)
	}
	if err != nil {
		o.fail(err)
		return
	}
	o.showProgress(record.Pending > 0 || len(o.records) > 0)
	if !o.pastHurdle && o.at.Sequence >= o.failedAt.Sequence {
		o.markWorking()
	}
	if report := o.worker.config.Stream.Hooks.Latency; report != nil {
		now := time.Now()
		for _, arrival := range o.arrivals {
			report(now.Sub(arrival))
		}
	}
	o.arrivals = o.arrivals[:0]
}

// markWorking reports the owner as working once its results are stored. After a failure it must store
// a checkpoint too, since that may be what failed.
func (o *owner) markWorking() {
	o.pastHurdle, o.output.askEach = true, false
	if o.failedAt.Sequence > 0 && o.checkpointNow() != nil {
		return
	}
	streams := o.sequencer.Load().Streams
	err := o.output.whenStored(o.ctx, func() {
		o.log.Info("took a partition", "streams", streams)
		o.working.Store(true)
	})
	if err != nil {
		o.fail(err)
	}
}

func (o *owner) apply(record jslog.Record) error {
	switch {
	case o.ctx.Err() != nil:
		return context.Cause(o.ctx)
	case o.rewind != nil:
		return o.applyRewound(record)
	}
	return o.applyEntry(record)
}

func (o *owner) applyEntry(record jslog.Record) error {
	if err := o.checkForLoss(record); err != nil {
		return err
	}
	marked, err := o.readMark(record)
	if err != nil {
		return err
	}
	if o.takeover != nil && record.Sequence > o.output.stored.sequence {
		if o.takeover.damaged {
			o.at = position{record.Sequence - 1, record.Time}
		}
		if err := o.finishTakeover(); err != nil {
			return err
		}
	}
	o.at = position{record.Sequence, record.Time}
	o.applyRecord(record)
	return o.applyMarked(marked)
}

// applyRecord applies a record of either log at the owner's position, and reports whether it was input.
func (o *owner) applyRecord(record jslog.Record) bool {
	m, ours := o.input(record)
	switch {
	case ours:
		o.applyInput(m)
	case record.Subject == o.store.changeSubject():
		o.applyChange(record.Data)
		o.lookForLog()
	case record.Subject == o.tableSubject:
		o.applyTablePiece(record.Data)
	default:
		o.sequencer.Tick(o.at.Sequence, o.at.Time)
	}
	return ours
}

// input decodes a record, if it is a message to a stream of this partition.
func (o *owner) input(record jslog.Record) (m stream.Message, ours bool) {
	if wire.Under(o.filed, record.Subject) {
		return wire.DecodeInput(o.filed, record.Msg), true
	}
	if !wire.Under(o.store.settings.In, record.Subject) {
		return m, false
	}
	record.Subject = strings.TrimSuffix(record.Subject, o.merge.suffix)
	m = wire.DecodeInput(o.store.settings.In, record.Msg)
	return m, inPartitionLog(record.Sequence) || o.store.partitionOf(m.Stream) == o.partition
}

func (o *owner) applyInput(m stream.Message) {
	if o.takeover != nil && o.takeover.audit != nil {
		o.takeover.audit.tally(m.Stream).lastInput = o.at.Sequence
	}
	o.sequencer.Apply(o.at.Sequence, o.at.Time, m)
	o.merge.lastInput = o.at.Time
	if !o.replaying() {
		o.arrivals = append(o.arrivals, o.at.Time)
	}
}

func (o *owner) applyChange(data []byte) {
	var c change
	err := json.Unmarshal(data, &c)
	if err == nil {
		err = o.sequencer.Change(o.at.Sequence, o.at.Time, c.termsFor(o.worker.engine, o.sequencer.Terms()))
	}
	if err != nil {
		o.log.Warn("a change of limits and settings in the log cannot be applied", "error", err)
	}
}

func (o *owner) manifest() manifest {
	return manifest{position: o.at, Other: o.merge.at, Engine: o.worker.engine}
}

// checkpoint takes a snapshot, and commits it in the background once its results are stored.
func (o *owner) checkpoint() {
	if o.at.Sequence == o.saved.Sequence || o.takeover != nil {
		return
	}
	snapshot, err := o.sequencer.Snapshot()
	if err != nil || o.ctx.Err() != nil {
		o.fail(err)
		return
	}
	next, stored := o.manifest(), make(chan struct{})
	if err := o.output.whenStored(o.ctx, func() { close(stored) }); err != nil {
		o.fail(err)
		return
	}
	o.saved, o.savedAt = o.at, time.Now()
	o.committing <- struct{}{}
	o.helpers.Go(func() {
		defer func() { <-o.committing }()
		select {
		case <-stored:
			if err := o.checkpoints.commit(o.ctx, next, snapshot); err != nil {
				o.fail(err)
				return
			}
			o.merge.upkeep.committed.Store(next.Sequence)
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
