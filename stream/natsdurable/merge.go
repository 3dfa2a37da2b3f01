package natsdurable

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pulsed/pulsed/stream/internal/jslog"
)

// maxWaiting bounds the entries of the shared log that an owner holds for a mark.
const maxWaiting = 4 * readAhead

// A merge lets a partition that has a log of its own take input from both logs, in an order that replays exactly.
//
// One log leads, and gives the places. At first that is the shared log, and the owner only watches the
// other. When input comes there, it commits a checkpoint from which the partition's log leads for good.
// From then on an entry of the shared log takes effect where a mark in the partition's log names it.
type merge struct {
	log    *inputLog // nil if the partition has none
	suffix string    // of the subjects of its input

	// These concern the log that does not lead. If at has no sequence, only its time tells what has been run.
	at      position
	records <-chan jslog.Record
	waiting []jslog.Record
	// sharedEnd is a sequence that the shared log is known to have reached.
	sharedEnd uint64

	// lastInput is the log's time of the last input, or else of the checkpoint.
	lastInput time.Time
	// Before the move: when it was first due, and the last entry that the partition's log held at the start.
	dueSince time.Time
	backlog  uint64
	// After it.
	upkeep   upkeep
	markedAt time.Time
	unmapped bool // input has come by the shared log
}

// moved reports whether the partition's log leads.
func (o *owner) moved() bool { return o.source != o.store.shared }

// sharedRead returns the last sequence of the shared log that the owner has received.
func (o *owner) sharedRead() uint64 {
	switch m := &o.merge; {
	case !o.moved():
		return o.at.Sequence
	case len(m.waiting) > 0:
		return m.waiting[len(m.waiting)-1].Sequence
	default:
		return m.at.Sequence
	}
}

// openMerge finds the partition's log, and which log leads. It reports whether their order is lost.
func (o *owner) openMerge() (lost bool, err error) {
	m := &o.merge
	if !inPartitionLog(o.at.Sequence) && inPartitionLog(o.output.stored.sequence) { // The checkpoint is gone.
		o.at, m.at, lost = position{Sequence: partitionLogBase}, position{Time: o.output.stream.CachedInfo().State.LastTime}, true
	}
	m.lastInput = o.at.Time
	moved := inPartitionLog(o.at.Sequence)
	if moved != inPartitionLog(o.failedAt.Sequence) {
		o.failedAt = position{}
	}
	found, err := o.store.js.Stream(o.ctx, o.store.logName(o.partition))
	if errors.Is(err, jetstream.ErrStreamNotFound) && !moved {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	m.log, m.suffix = newInputLog(o.store.js, found, o.store.markSubject(o.partition)), o.store.mappedSuffix(strconv.Itoa(o.partition))
	if !moved {
		info := found.CachedInfo()
		if info.State.Msgs > 0 {
			m.backlog = info.State.LastSeq
		}
		// The first is for a log that is new to us, and the second for one that has lost marks.
		if m.at.Sequence == 0 || m.at.Sequence > info.State.LastSeq {
			m.at = position{Sequence: info.Config.FirstSeq - 1}
		}
		return false, nil
	}
	o.source = m.log
	var rewound bool
	m.sharedEnd, rewound, err = o.store.shared.end(o.ctx, m.at.Sequence)
	if rewound {
		m.at.Sequence = 0
	}
	return lost || rewound, err
}

// followLogs starts to read after the checkpoint.
func (o *owner) followLogs() {
	m, after := &o.merge, o.at.Sequence
	if o.rewind != nil {
		after = 0
	}
	if o.moved() {
		o.records, m.records = o.follow(m.log.follower(after), &o.unread), o.follow(o.store.follower(o.partition, m.at.Sequence), &o.otherUnread)
		o.startUpkeep()
		return
	}
	o.records = o.follow(o.store.follower(o.partition, after), &o.unread)
	if m.log != nil {
		m.records = o.follow(m.log.follower(m.at.Sequence), &o.otherUnread)
		o.lookForMappedInput()
	}
}

// lookForMappedInput comes before the shared log is run, which must stop short if input waits in the other.
func (o *owner) lookForMappedInput() {
	patience := time.After(requestTimeout) // The entries may have expired since.
	for m := &o.merge; len(m.waiting) == 0 && m.at.Sequence < m.backlog; {
		select {
		case record := <-m.records:
			o.takeOther(record)
		case <-patience:
			return
		case <-o.ctx.Done():
			return
		}
	}
}

func (o *owner) follow(follower jslog.Follower, unread *atomicError) <-chan jslog.Record {
	records := make(chan jslog.Record, readAhead)
	follower.Retrying, follower.Following = unread.store, func() { unread.store(nil) }
	o.helpers.Go(func() { o.fail(follower.Run(o.ctx, records)) })
	return records
}

// lookForLog has the partition taken anew, if a worker that has just started gave it a log.
func (o *owner) lookForLog() {
	if o.merge.log != nil || !o.store.clustered() {
		return
	}
	_, err := o.store.js.Stream(o.ctx, o.store.logName(o.partition))
	switch {
	case err == nil:
		o.release()
	case !errors.Is(err, jetstream.ErrStreamNotFound):
		o.fail(err)
	}
}

// otherRecords returns those of the log that does not lead, or nil while there is no room for more.
func (o *owner) otherRecords() <-chan jslog.Record {
	if waiting := len(o.merge.waiting); waiting >= maxWaiting || waiting > 0 && !o.moved() {
		return nil
	}
	return o.merge.records
}

// takeOther receives a record of the log that does not lead.
func (o *owner) takeOther(record jslog.Record) {
	m := &o.merge
	switch {
	case o.moved():
		o.holdShared(record)
	case record.Subject == m.log.tickSubject:
		if record.Sequence != m.at.Sequence+1 {
			o.noteLoss()
		}
		m.at = position{record.Sequence, record.Time}
	default:
		var err error
		m.sharedEnd, _, err = o.store.shared.end(o.ctx, 0)
		if err != nil {
			o.fail(err)
		}
		m.waiting, m.dueSince = append(m.waiting, record), time.Now()
		o.prompt()
	}
}

// moveDue reports whether the shared log has been run past the input that came before the mapped input.
// Servers take up a mapping one by one, so it waits a little for the shared log to fall quiet.
func (o *owner) moveDue() bool {
	m := &o.merge
	if o.moved() || len(m.waiting) == 0 || o.replaying() || o.takeover != nil || o.rewind != nil {
		return false
	}
	limits, quiet := o.worker.change.Terms.Limits, o.at.Time.Sub(m.lastInput)
	if o.at.Sequence <= m.sharedEnd {
		// An owner that is behind has many ticks ahead, which would end the streams whose input is in the other log.
		return min(quiet, o.at.Time.Sub(m.waiting[0].Time)) >= limits.IdleTime()/4
	}
	patience := holeFor(limits)
	return quiet >= patience/6 || time.Since(m.dueSince) >= patience
}

// moveIfDue lets the partition's log lead.
func (o *owner) moveIfDue() {
	if o.ctx.Err() != nil || !o.moveDue() {
		return
	}
	m := &o.merge
	first := m.waiting[0]
	first.Resumed = true
	o.source, m.waiting = m.log, nil
	o.at, m.at = position{m.at.Sequence, o.at.Time}, o.at
	o.records, m.records = m.records, o.records
	if o.checkpointNow() != nil {
		return
	}
	o.log.Info("the partition takes its input from a log of its own")
	o.startUpkeep()
	o.applyWaiting(first)
}

// holdShared keeps an entry of the shared log until a mark names it.
func (o *owner) holdShared(record jslog.Record) {
	m := &o.merge
	if m.at.Sequence == 0 && !record.Time.After(m.at.Time) {
		return
	}
	m.waiting, m.sharedEnd = append(m.waiting, record), max(m.sharedEnd, record.Sequence)
	if record.Subject == o.store.shared.tickSubject {
		o.markTicks()
	} else {
		o.markWaiting()
	}
}

// markTicks lets one mark stand for the ticks of many workers. Marks would still fit a full log, and make
// streams whose input is refused pass for idle.
func (o *owner) markTicks() {
	if m := &o.merge; o.moved() && !m.upkeep.full.Load() && time.Since(m.markedAt) >= tickInterval(o.worker.change.Terms.Limits)/2 {
		o.markWaiting()
	}
}

func (o *owner) markWaiting() {
	if m := &o.merge; o.moved() && len(m.waiting) > 0 {
		m.upkeep.askForMark(o.sharedRead())
		m.markedAt = time.Now()
	}
}

// nextShared returns the first entry of the shared log that has not been applied.
func (o *owner) nextShared() (jslog.Record, error) {
	for m := &o.merge; len(m.waiting) == 0; {
		select {
		case record := <-m.records:
			o.holdShared(record)
		case <-time.After(2 * requestTimeout):
			return jslog.Record{}, o.otherUnread.loadOr(context.DeadlineExceeded)
		case <-o.ctx.Done():
			return jslog.Record{}, context.Cause(o.ctx)
		}
	}
	return o.merge.waiting[0], nil
}

// readMark returns the last entry of the shared log that a record stands for, or zero for none.
// It notes a loss in that log now, since a checkpoint must announce it before the mark has any result.
func (o *owner) readMark(record jslog.Record) (upTo uint64, err error) {
	m := &o.merge
	if !o.moved() || record.Subject != m.log.tickSubject {
		return 0, nil
	}
	upTo, _ = strconv.ParseUint(string(record.Data), 10, 64) // An empty mark only tells the time.
	if upTo <= m.at.Sequence {
		return 0, nil
	}
	lost := false
	if upTo > m.sharedEnd {
		m.sharedEnd, lost, err = o.store.shared.end(o.ctx, upTo)
	}
	if lost {
		o.noteLoss()
	}
	if lost || err != nil {
		return 0, err
	}
	next, err := o.nextShared()
	if err != nil {
		return 0, err
	}
	lost, err = o.sharedSkipped(next)
	if lost {
		o.noteLoss()
		m.at = position{next.Sequence - 1, next.Time}
	}
	return upTo, err
}

func (o *owner) sharedSkipped(next jslog.Record) (bool, error) {
	if o.merge.at.Sequence == 0 { // The loss has been noted.
		return false, nil
	}
	return o.store.shared.skipped(o.ctx, o.merge.at, next, time.Duration(o.store.retention.Load()))
}

var errLostAmidMark = errors.New("entries left the shared log while they were read")

// applyMarked applies entries of the shared log, all with the place and the time of their mark.
func (o *owner) applyMarked(upTo uint64) error {
	for m, first := &o.merge, true; m.at.Sequence < upTo; first = false {
		next, err := o.nextShared()
		if err != nil {
			return err
		}
		if !first {
			lost, err := o.sharedSkipped(next)
			if lost {
				err = errLostAmidMark // The next owner meets it at the start of a mark.
			}
			if err != nil {
				return err
			}
		}
		if next.Sequence > upTo {
			return nil
		}
		m.at, m.waiting[0] = position{next.Sequence, next.Time}, jslog.Record{}
		m.waiting = m.waiting[1:]
		isInput := o.applyRecord(next)
		if isInput && !m.unmapped && !o.replaying() {
			m.unmapped = true
			o.log.Warn("some input still passes the shared log; give every server the mapping")
		}
	}
	return nil
}
