package stream

import (
	"cmp"
	"time"
)

const (
	// shareTime is about how long one stream may run before the others have a turn.
	shareTime = 500 * time.Microsecond
	// batchTime is about how long a batch may run, once it has minBatch streams to share the weights.
	batchTime           = time.Millisecond
	minBatch, fullBatch = 16, 128
	// wakeTime is the work that is worth a second worker. Less runs cheaper as one batch.
	wakeTime = 400 * time.Microsecond

	minShareHops       = 4
	minShare, maxShare = 1 << 10, 256 << 10
)

// A schedule holds the streams that have input waiting. Those that kept up go first, so that neither a
// flood nor an overload costs them their latency; each batch takes at least one of the others.
type schedule struct {
	fresh, backlog line
	running        int     // workers with a batch
	runningBytes   int64   // in their batches
	unprepared     int     // resamplers that entries wait for
	nsPerByte      float64 // what input has cost lately
	gathering      gathering
}

// A line is a first-in, first-out list of entries.
type line struct {
	first, last *entry
	length      int
}

func (l *line) push(e *entry) {
	if l.last == nil {
		l.first = e
	} else {
		l.last.next = e
	}
	l.last = e
	l.length++
}

func (l *line) pop() *entry {
	e := l.first
	l.first, e.next = e.next, nil
	if l.first == nil {
		l.last = nil
	}
	l.length--
	return e
}

func (s *schedule) waiting() int { return s.fresh.length + s.backlog.length }

// waitingBytes is a guess, which takes all streams in line to be like the last.
func (s *schedule) waitingBytes() int64 {
	last := cmp.Or(s.fresh.last, s.backlog.last)
	if last == nil {
		return 0
	}
	return int64(s.waiting()) * last.queue.bytes
}

func (s *schedule) timeFor(bytes int64) time.Duration {
	return time.Duration(float64(bytes) * s.nsPerByte)
}

// learn follows the cost of input. One slow batch, as when the thread was descheduled, moves it little.
func (s *schedule) learn(bytes int64, elapsed time.Duration) {
	cost := float64(elapsed+1) / float64(bytes)
	if s.nsPerByte == 0 {
		s.nsPerByte = cost
	}
	s.nsPerByte += (min(cost, 2*s.nsPerByte) - s.nsPerByte) / 8
}

// share returns the bytes that one stream may put in a batch.
func (s *loop) share() int64 {
	if s.Pulse > 0 {
		return int64(s.Pulse) * s.rowBytes
	}
	least := max(minShareHops*s.hop*s.rowBytes, minShare)
	if s.nsPerByte == 0 {
		return least
	}
	return max(int64(min(float64(shareTime)/s.nsPerByte, maxShare)), least)
}

// offer puts an entry in line if it can run, and wakes a worker if that is worth it.
func (s *loop) offer(e *entry) {
	before := s.waiting()
	s.putInLine(e, time.Time{})
	if s.waiting() > 0 {
		s.wake(before == 0)
	}
}

// putInLine is offer for an entry that may wait for others until it is due. It wakes no worker.
func (s *loop) putInLine(e *entry, due time.Time) {
	if g := &s.gathering; s.waiting() == 0 || due.Before(g.due) {
		g.due = due
	}
	if !e.scheduled && e.preparing == 0 && !e.pinned && !e.queue.empty() {
		e.scheduled = true
		s.fresh.push(e)
	}
}

// oneWorkersTime is the work that is left to a single worker. A busy service would otherwise split what it has gathered.
func (s *loop) oneWorkersTime() time.Duration {
	if len(s.entries) >= gatheringStreams {
		return longestGathering
	}
	return wakeTime
}

// wake ends any gathering, and calls a worker if the line needs one. With first, it was empty, so none has been called.
func (s *loop) wake(first bool) {
	gathered := s.gathering.end()
	if s.running == 0 && (first || gathered) || s.timeFor(s.runningBytes+s.waitingBytes()) > s.oneWorkersTime() {
		s.work.Signal()
	}
}

// shedIfLate drops the waiting input of a live stream that is too far behind real time. Input that came
// all at once is a recording, with no latency to win back.
func (s *loop) shedIfLate(e *entry, now time.Time) {
	if lag := s.Limits.Lag; lag > 0 && e.timed && now.Sub(e.queue.front().arrival) > lag && now.Sub(e.played) > lag && e.queue.span() > lag/2 {
		e.queue.shed(errLagging)
	}
}
