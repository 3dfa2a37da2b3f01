package natsdurable

import (
	"time"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/internal/jslog"
)

// A takeover is what an owner must still do to go on from another engine, or from input that was lost.
// The log records neither, so a checkpoint does, before any result depends on it.
type takeover struct {
	otherModel bool
	// audit is set if the other engine stored results past its checkpoint.
	audit *audit
	// damaged says that input was lost, so that state is wrong until the streams are interrupted.
	// It left the log unread, unless the log was rewound.
	damaged, rewound bool
}

// take loads the partition's checkpoint, and fences off its earlier owners.
func (o *owner) take() (err error) {
	input, err := o.store.shared.info(o.ctx)
	if err != nil {
		return err
	}
	if _, _, err := o.store.readSettings(o.ctx); err != nil { // A later release may have changed the format.
		return err
	}
	current, snapshot, err := o.checkpoints.claim(o.ctx)
	if err != nil {
		return err
	}
	o.at, o.saved, o.merge.at = current.position, current.position, current.Other
	o.progress.Store(&progress{at: o.at, shared: current.inShared()})
	if err := o.restore(snapshot); err != nil {
		return err
	}
	if snapshot == nil {
		o.adoptOrphans(input.State.FirstSeq)
	}
	o.former = nil
	o.output, err = openOutput(o.ctx, o.store, o.partition)
	if err != nil {
		return err
	}
	o.helpers.Go(o.confirm)
	lost, err := o.openMerge()
	if err != nil {
		return err
	}
	o.rewind, err = o.findRewind()
	if err != nil {
		return err
	}
	if o.rewind != nil {
		o.failedAt = position{}
	}
	if lost {
		o.noteLoss()
	}
	if current.Engine == o.worker.engine {
		return nil
	}
	if current.Engine == (engine{}) {
		current.Engine = engine{Model: o.store.settings.Model, Signals: signalsOf(o.store.settings.Inputs)}
	}
	o.takeover = &takeover{damaged: lost, otherModel: !o.worker.engine.continues(o.worker.model, current.Engine)}
	if o.at.Sequence < o.output.stored.sequence {
		o.takeover.audit, err = o.output.readAudit(o.ctx, o.at.Sequence, o.takeover.otherModel)
		return err
	}
	return o.finishTakeover()
}

func (o *owner) restore(snapshot []byte) (err error) {
	config := o.worker.config.Stream
	config.Limits, config.Hooks.Status = o.store.settings.Limits, o.reportStatus
	table, _ := o.worker.table.get()
	config.Settings = o.store.splitTable(table)[o.partition]
	o.sequencer, err = stream.NewSequencer(o.worker.model, config, o.emit)
	if err != nil {
		return err
	}
	stream.SetPause(o.sequencer, o.task.Pause)
	if snapshot == nil {
		return nil
	}
	return fault.Wrap(o.sequencer.Restore(snapshot), fault.BadSnapshot, "the checkpoint")
}

// adoptOrphans takes the former owner's streams, if the store has lost both their checkpoint and the
// input that would rebuild it. Each can then close its segments, and announce a gap.
func (o *owner) adoptOrphans(firstEntry uint64) {
	if o.former == nil {
		return
	}
	sameLog := o.former.store.shared.origin == o.store.shared.origin
	if sameLog && firstEntry <= 1 {
		return
	}
	snapshot, err := o.former.sequencer.Snapshot()
	if err != nil || o.sequencer.Restore(snapshot) != nil {
		return // Offsets still show the loss.
	}
	o.sequencer.Interrupt()
	if sameLog {
		o.at, o.merge.at = o.former.at, o.former.merge.at
	}
}

// checkForLoss notices input that left the leading log before it was read.
func (o *owner) checkForLoss(next jslog.Record) error {
	if o.takeover != nil && o.takeover.damaged {
		return nil
	}
	lost, err := o.source.skipped(o.ctx, o.at, next, time.Duration(o.store.retention.Load()))
	if lost {
		o.noteLoss()
	}
	return err
}

// noteLoss makes the open streams announce a gap, before any result that no earlier owner has stored.
func (o *owner) noteLoss() {
	o.sequencer.Run()
	if o.takeover == nil {
		o.takeover = &takeover{}
	}
	o.takeover.damaged = true
}

// finishTakeover ends a takeover, once the replay has reached the last stored result.
func (o *owner) finishTakeover() error {
	o.sequencer.Run()
	s := o.takeover
	terms, err := o.termsAfter(s)
	if err != nil {
		return err
	}
	o.takeover = nil
	o.output.resume()
	switch streams := o.sequencer.Load().Streams; {
	case s.rewound:
		o.log.Warn("the store has lost its latest messages, and open streams announce a gap", "streams", streams)
		o.sequencer.Interrupt()
	case s.damaged:
		o.log.Warn("input expired or was purged before it was read, and open streams announce a gap; set --retention above the longest outage", "streams", streams)
		o.sequencer.Interrupt()
	case s.otherModel && streams > 0:
		o.log.Info("the partition was run by another model, so its open streams start again", "streams", streams)
	}
	if s.audit != nil && !s.damaged {
		for _, id := range s.audit.conclude(o.sequencer) {
			o.endAgain(id)
		}
	}
	if err := o.sequencer.Change(o.at.Sequence, o.at.Time, terms); err != nil {
		return err
	}
	o.saved = position{Sequence: o.at.Sequence + 1} // This checkpoint is due even if the position has not moved.
	return o.checkpointNow()
}

// termsAfter returns the terms in force, unless the log has changes that they do not reflect.
func (o *owner) termsAfter(s *takeover) (stream.Terms, error) {
	terms := o.sequencer.Terms()
	terms.Hole = holeFor(terms.Limits)
	if !s.damaged && !s.otherModel {
		return terms, nil
	}
	latest, err := o.store.latestChange(o.ctx)
	if err != nil || latest == nil {
		return terms, err
	}
	terms.Table, err = o.latestTable(terms.Table)
	return latest.termsFor(o.worker.engine, terms), err
}

// endAgain repeats the end of a stream whose last results cannot be given. Its readers get a gap, and the end.
func (o *owner) endAgain(id string) {
	for _, input := range o.worker.model.Inputs() {
		o.sequencer.Apply(o.at.Sequence, o.at.Time, stream.Message{Stream: id, Input: input.Name, End: true})
	}
}
