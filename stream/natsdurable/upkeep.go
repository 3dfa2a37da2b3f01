package natsdurable

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pulsed/pulsed/stream/internal/jslog"
)

// An upkeep is an owner's care of its partition's log, once that leads. It writes the marks, and does
// for this log what a keeper does for the shared one.
type upkeep struct {
	wanted atomic.Uint64 // the entry of the shared log that the next mark names
	asked  chan struct{}

	// These are the sequences of the last entry that was run, and of the latest checkpoint.
	seen, committed atomic.Uint64
	crowded, full   atomic.Bool
	// These say why marks are not stored, and what is wrong with the log's room.
	unmarked, cramped atomicError
}

func (o *owner) startUpkeep() {
	o.merge.upkeep.asked = make(chan struct{}, 1)
	if o.rewind == nil { // A log that is full of what has run gives no cause for another checkpoint.
		o.merge.upkeep.committed.Store(o.saved.Sequence)
	}
	log := o.merge.log
	o.helpers.Go(o.writeMarks)
	o.helpers.Go(func() { o.keepRoom(log) })
}

func (u *upkeep) askForMark(upTo uint64) {
	if u.wanted.Swap(upTo) != upTo {
		u.wake()
	}
}

func (u *upkeep) wake() {
	select {
	case u.asked <- struct{}{}:
	default:
	}
}

// writeMarks has one mark under way at a time, which stands for all that came meanwhile.
func (o *owner) writeMarks() {
	for u := &o.merge.upkeep; ; {
		select {
		case <-u.asked:
		case <-o.ctx.Done():
			return
		}
		seen := u.seen.Load()
		sequence, err := o.store.appendMark(o.ctx, o.partition, u.wanted.Load())
		u.unmarked.store(err)
		switch {
		case err != nil:
			pause(o.ctx, crowdedInterval)
			u.wake()
		case sequence <= seen:
			o.fail(errRewound)
		}
	}
}

func (o *owner) keepRoom(log *inputLog) {
	for u := &o.merge.upkeep; o.ctx.Err() == nil; pause(o.ctx, inspectionWait(u.crowded.Load())) {
		err := u.inspect(o.ctx, log, o.store.accountFull.Load())
		if errors.Is(err, jslog.ErrReplaced) {
			o.fail(err)
		}
		u.cramped.store(err)
	}
}

// inspect trims the log if need be, and returns an error if it is full.
func (u *upkeep) inspect(ctx context.Context, log *inputLog, accountFull bool) error {
	found, err := log.open(ctx)
	if err != nil {
		return err
	}
	state, limit := found.CachedInfo().State, found.CachedInfo().Config.MaxBytes
	u.full.Store(nearlyFull(state.Bytes, limit))
	before, committed := surplus(found.CachedInfo(), accountFull), u.committed.Load()
	u.crowded.Store(committed < before)
	if done := min(before, committed); done > state.FirstSeq && committed <= state.LastSeq {
		err = found.Purge(ctx, jetstream.WithPurgeSequence(done))
	}
	if u.full.Load() {
		return errLogFull
	}
	return err
}
