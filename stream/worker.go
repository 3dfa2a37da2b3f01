package stream

import (
	"slices"
	"time"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/timeshare"
)

// A worker takes whatever streams are ready, and runs them as one batch.
type worker struct {
	service *loop
	runner  *runner
	task    *timeshare.Task
	picks   []pick
	jobs    []job
	bytes   int64
	started time.Time
}

// A pick is one entry's part of the worker's jobs.
type pick struct {
	entry    *entry
	from, to int
	played   time.Time
	rest     []job // those that it had no time for
}

func (s *loop) newWorker() *worker {
	w := &worker{service: s, runner: s.newRunner(s.publish), task: timeshare.New()}
	w.runner.pause = w.task.Pause
	return w
}

func (w *worker) serve() (err error) {
	defer fault.Recover(&err)
	defer w.task.Close()
	for w.exchange() {
		w.run()
		w.task.Yield()
	}
	return nil
}

// exchange gives back the last batch's entries and waits for the next. It returns false once the
// service has stopped and nothing waits.
func (w *worker) exchange() bool {
	s := w.service
	s.mu.Lock()
	defer s.mu.Unlock()
	w.giveBack()
	for len(w.picks) == 0 {
		for s.waiting() == 0 || s.gathering.on {
			if s.stopping && s.unprepared == 0 {
				return false
			}
			s.work.Wait()
			w.task.Woken()
		}
		w.fill()
		if len(w.picks) == 0 {
			s.returned.Broadcast()
		}
	}
	s.running++
	s.runningBytes += w.bytes
	w.runner.crowded = s.waiting() > 0
	if w.runner.crowded {
		s.work.Signal()
	}
	return true
}

func (w *worker) fill() {
	s := w.service
	w.started = time.Now()
	share, least := s.share(), min(minBatch, (s.waiting()+s.Workers-1)/s.Workers)
	limit := max(batchTime, s.oneWorkersTime())
	room := func() bool {
		return len(w.picks) < fullBatch-1 && (len(w.picks) < least || s.timeFor(w.bytes) < limit)
	}
	for s.fresh.length > 0 && room() {
		w.pick(s.fresh.pop(), share)
	}
	for first := true; s.backlog.length > 0 && (first || len(w.picks) < fullBatch && s.timeFor(w.bytes) < batchTime); first = false {
		w.pick(s.backlog.pop(), share)
	}
}

func (w *worker) pick(e *entry, share int64) {
	if e.preparing > 0 || e.pinned {
		e.scheduled = false
		return
	}
	e.running = true
	from := len(w.jobs)
	w.service.account(e, func() {
		var taken int64
		w.service.shedIfLate(e, w.started)
		w.jobs, taken = e.queue.take(w.jobs, share)
		w.bytes += taken
	})
	w.picks = append(w.picks, pick{entry: e, from: from, to: len(w.jobs), played: e.played})
}

func (w *worker) run() {
	s := w.service
	for i := range w.picks {
		w.prefetchAfter(i)
		p := &w.picks[i]
		if p.entry.session == nil {
			p.entry.session = s.newSession(p.entry.id)
			p.entry.session.urgent = true
		}
		p.entry.session.made = 0
		for k := p.from; k < p.to; k++ {
			if p.entry.session.made > maxShare { // A few bytes can ask for a long gap to be filled.
				p.rest = slices.Clone(w.jobs[k:p.to])
				clear(w.jobs[k:p.to])
				break
			}
			w.task.Pause()
			j := &w.jobs[k]
			if j.endReason != "" {
				w.runner.end(p.entry.session, j.endReason)
				continue
			}
			if j.wake {
				w.runner.expire(p.entry.session, j.arrival, s.Limits.QueueBytes)
				continue
			}
			if p.played.Before(j.arrival) {
				p.played = j.arrival
			}
			seconds := w.runner.receive(p.entry.session, &j.item, s.Limits.QueueBytes)
			if len(j.Data) > 0 {
				p.played = p.played.Add(time.Duration(seconds * float64(time.Second)))
			}
		}
	}
	w.runner.run()
	s.pushResults()
	for i := range w.jobs {
		w.jobs[i].payload.release()
	}
	if s.Hooks.Latency != nil {
		now := time.Now()
		for i := range w.jobs {
			if j := &w.jobs[i]; len(j.Data) > 0 && !j.unfinished {
				s.Hooks.Latency(now.Sub(j.arrival))
			}
		}
	}
}

func (w *worker) giveBack() {
	s := w.service
	if len(w.picks) == 0 {
		return
	}
	s.running--
	s.runningBytes -= w.bytes
	s.learn(w.bytes, time.Since(w.started)-w.task.Waited())
	share := s.share()
	for _, p := range w.picks {
		e := p.entry
		s.account(e, func() {
			e.observeSession()
			e.queue.putBack(p.rest)
		})
		s.setAlarm(e)
		s.noteChange(e.session.urgent)
		e.played, e.running, e.session.urgent = p.played, false, false
		switch {
		case e.queue.bytes > share/2:
			s.backlog.push(e)
			s.gathering.end()
		case !e.queue.empty():
			s.fresh.push(e)
			s.gathering.end()
		default:
			e.scheduled, e.played = false, time.Time{}
			if !e.session.worthKeeping() {
				s.forget(e)
				delete(s.entries, e.id)
			}
		}
	}
	s.returned.Broadcast()
	clear(w.picks)
	clear(w.jobs)
	w.picks, w.jobs, w.bytes = w.picks[:0], w.jobs[:0], 0
}

// observeSession copies what admission needs to know out of the session, which it may not touch.
func (e *entry) observeSession() {
	inlets := e.session.inlets
	e.set = e.session.Settings.Values
	e.alarm.due, e.alarm.holds = e.session.due(), !e.session.messagesDue().IsZero()
	e.held, e.timed, e.slowest = e.session.heldBytes(), inlets[0].keepsPace(&e.session.setup.inputs[0]), 0
	for i := range inlets {
		if len(inlets[i].Held) < len(inlets[e.slowest].Held) {
			e.slowest = i
		}
	}
}
