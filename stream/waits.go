package stream

import (
	"cmp"
	"container/heap"
	"container/list"
	"time"
)

// This file ends the bounded waits of a stream: a Service by a timer, and a Sequencer by the log's time.

// due returns when the session's first wait runs out, or the zero time if it waits for nothing.
func (s *session) due() time.Time {
	due := earlier(s.messagesDue(), s.Notices.due())
	for i := range s.inlets {
		due = earlier(due, s.placingDue(i))
	}
	return due
}

// messagesDue is due for the waits that hold up whole messages.
func (s *session) messagesDue() (due time.Time) {
	if len(s.Early) == 0 && !s.setup.hasAbsent {
		return due
	}
	for i := range s.inlets {
		due = earlier(due, earlier(s.reorderDue(i), s.absenceDue(i)))
	}
	return due
}

// expire ends the waits that have run out by now.
func (r *runner) expire(s *session, now time.Time, heldLimit int64) {
	for due := s.due(); !due.IsZero() && !due.After(now); due = s.due() {
		r.countNotices(s, due)
		for i := range s.inlets {
			if s.placingDue(i).Equal(due) {
				r.placeRest(s, i, false)
			} else if s.reorderDue(i).Equal(due) {
				r.giveUp(s, i, heldLimit)
			} else if s.absenceDue(i).Equal(due) {
				r.endWait(s, i, heldLimit)
			}
		}
	}
}

// earlier takes the zero time as never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// An alarm queues a job for an entry when its session's wait runs out.
type alarm struct {
	due, setFor time.Time
	timer       *time.Timer
	holds       bool // messages wait for it, and have yet to run
}

// setAlarm follows a change of the entry's due time. An alarm that rings too soon costs an empty turn.
func (s *loop) setAlarm(e *entry) {
	if a := &e.alarm; !a.due.IsZero() && (a.setFor.IsZero() || a.due.Before(a.setFor)) {
		s.ringAt(e, a.due)
	}
}

func (s *loop) ringAt(e *entry, at time.Time) {
	a := &e.alarm
	a.setFor = at
	if a.timer == nil {
		a.timer = time.AfterFunc(time.Until(at), func() { s.ring(e) })
	} else {
		a.timer.Reset(time.Until(at))
	}
}

func (s *loop) ring(e *entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	e.alarm.setFor = time.Time{}
	switch {
	case s.stopping || s.entries[e.id] != e || e.age == nil || e.alarm.due.IsZero():
	case !s.receiving || s.condition.Deaf: // What the stream waits for could not have arrived.
		s.ringAt(e, now.Add(reorderWait))
	default:
		s.account(e, func() { e.queue.push(job{arrival: now, wake: true}) })
		s.offer(e)
	}
}

// A waitList is a heap of a Sequencer's streams that wait, the first due on top.
type waitList []*list.Element

func (w waitList) at(i int) *logged { return w[i].Value.(*logged) }

func (w waitList) Len() int { return len(w) }

func (w waitList) Less(i, k int) bool {
	a, b := w.at(i), w.at(k)
	return cmp.Or(a.listedDue.Compare(b.listedDue), cmp.Compare(a.ID, b.ID)) < 0
}

func (w waitList) Swap(i, k int) {
	w[i], w[k] = w[k], w[i]
	w.at(i).place, w.at(k).place = i, k
}

func (w *waitList) Push(element any) {
	*w = append(*w, element.(*list.Element))
	w.at(len(*w) - 1).place = len(*w) - 1
}

func (w *waitList) Pop() any {
	last := (*w)[len(*w)-1]
	(*w)[len(*w)-1], *w = nil, (*w)[:len(*w)-1]
	return last
}

// list moves a stream to its place for a due time, or off the list for the zero time.
func (w *waitList) list(element *list.Element, due time.Time) {
	e := element.Value.(*logged)
	if due.Equal(e.listedDue) {
		return
	}
	if !e.listedDue.IsZero() {
		heap.Remove(w, e.place)
	}
	e.listedDue = due
	if !due.IsZero() {
		heap.Push(w, element)
	}
}

// endWaits runs before each entry of the log is applied.
func (q *Sequencer) endWaits() {
	for len(q.waits) > 0 && !q.waits.at(0).listedDue.After(q.clock) {
		q.work(q.waits[0], func(s *session, heldLimit int64) { q.runner.expire(s, q.clock, heldLimit) })
	}
}

// WaitsUntil returns the time in the log at which a stream stops waiting for a message, if any does. Its
// results are held up until an entry of that time, so log a tick then.
func WaitsUntil(q *Sequencer) (until time.Time, waiting bool) {
	if len(q.waits) == 0 {
		return until, false
	}
	return q.logTime.Add(q.waits.at(0).listedDue.Sub(q.clock)), true
}
