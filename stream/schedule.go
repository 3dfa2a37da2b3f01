package stream

import "time"

const (
	// shareTime is about how long one stream may run before the others have a turn.
	shareTime = 500 * time.Microsecond
	// batchTime is about how long a batch may run, once it has minBatch streams to share the weights.
	batchTime = time.Millisecond
	minBatch  = 16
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
	if e.scheduled || e.preparing > 0 || e.pinned || e.queue.empty() {
		return
	}
	e.scheduled = true
	s.fresh.push(e)
	if s.running == 0 && s.waiting() == 1 || s.timeFor(s.runningBytes+int64(s.waiting())*e.queue.bytes) > wakeTime {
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
