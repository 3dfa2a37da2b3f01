package natsdurable

import (
	"slices"
	"time"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream/internal/jslog"
)

var errRewound = fault.New(fault.ResultsLost, "the durable store has lost its latest messages, as after a power cut or a restore; open streams announce a gap")

// A rewind is an input log that has lost its end, and gives new entries the sequences of lost ones.
// The owner reads such a log from its start, and tells old entries from new ones by their time.
type rewind struct {
	checkpoint uint64
	// lastSeen is the latest time known from before the loss, and tick is an entry from after it.
	lastSeen time.Time
	tick     uint64
}

// findRewind returns nil unless the log ends before an entry that the partition has run.
func (o *owner) findRewind() (*rewind, error) {
	run := max(o.failedAt.Sequence, o.at.Sequence, o.output.stored.sequence)
	tick, lost, err := o.source.end(o.ctx, run)
	if !lost {
		return nil, err
	}
	times := []time.Time{o.failedAt.Time, o.at.Time, o.output.stream.CachedInfo().State.LastTime}
	return &rewind{checkpoint: o.at.Sequence, lastSeen: slices.MaxFunc(times, time.Time.Compare), tick: tick}, nil
}

func (r *rewind) isOld(record jslog.Record) bool {
	return record.Sequence < r.tick && !record.Time.After(r.lastSeen)
}

// applyRewound replays the old entries that follow the checkpoint, and interrupts all streams at the first new one.
func (o *owner) applyRewound(record jslog.Record) error {
	if o.rewind.isOld(record) {
		if record.Sequence <= o.rewind.checkpoint {
			return nil
		}
		record.Resumed = record.Resumed || o.at.Sequence == o.rewind.checkpoint
		return o.applyEntry(record)
	}
	o.sequencer.Run()
	o.rewind, o.at = nil, position{record.Sequence - 1, record.Time}
	if err := o.output.rewind(o.ctx, o.at.Sequence); err != nil {
		return err
	}
	o.takeover = &takeover{damaged: true, rewound: true}
	if err := o.finishTakeover(); err != nil {
		return err
	}
	return o.applyEntry(record)
}
