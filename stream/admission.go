package stream

import (
	"strings"
	"time"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream/convert"
	"github.com/pulsed/pulsed/stream/naming"
)

// modestQueue is how little a stream must hold to use the last quarter of the total, which floods cannot fill.
const modestQueue = 64 << 10

var (
	errStreamQueue = fault.New(fault.QueueFull, "the stream's queue is full, and input was dropped; send more slowly")
	errTotalQueue  = fault.New(fault.QueueFull, "the service's queues are full, and input was dropped; send less, or add workers")
	errLagging     = fault.New(fault.Lagging, "the stream fell too far behind real time, and its waiting input was dropped; send less, or add workers")
)

func tooManyStreams(limit int) error {
	return fault.New(fault.TooManyStreams, "the limit of %d open streams is reached; try again later, or raise it", limit)
}

// progress offers a small part of what all queues have free, since other producers are asking too.
func (s *loop) progress(id, inputName string) Progress {
	const sharers = 8
	s.mu.Lock()
	defer s.mu.Unlock()
	progress := Progress{Room: s.Limits.QueueBytes}
	if e := s.entries[id]; e != nil {
		progress.Open, progress.Queued = true, e.queue.bytes
		progress.Room -= e.queue.bytes
		if e.scheduled || e.alarm.holds {
			progress.Queued++
		}
		if input, _ := s.inputIndex(inputName); input != e.slowest {
			progress.Room -= e.held
		}
	}
	free := s.Limits.TotalQueueBytes - s.Limits.TotalQueueBytes/4 - s.queued
	progress.Room = max(min(progress.Room, free/sharers), 0)
	return progress
}

// makeRoom ends the longest silent stream, if it has been silent for the idle time.
func (s *loop) makeRoom(now time.Time) bool {
	if s.byAge.Len() == 0 {
		return false
	}
	e := s.byAge.Front().Value.(*entry)
	if s.silence(e, now) < s.Limits.Idle {
		return false
	}
	s.retire(e, EndEvicted)
	return true
}

// enqueue returns an error to announce if the message has no stream to go to. It wakes no worker.
func (s *loop) enqueue(j *job) error {
	e := s.entries[j.Stream]
	if e == nil {
		if err := naming.CheckID(j.Stream); err != nil {
			return s.refusals.once(j, err)
		}
		if j.needsNoStream() {
			return nil
		}
		if len(s.entries) >= s.Limits.Streams {
			if freed := s.makeRoom(j.arrival); !freed {
				return s.refusals.once(j, tooManyStreams(s.Limits.Streams))
			}
		}
		e = s.newEntry(strings.Clone(j.Stream))
	}
	due := dueAt(j, e.heard)
	s.touch(e, j.arrival)
	input, err := s.inputIndex(j.Input)
	if err == nil {
		s.prepare(e, input, j.Format)
		s.prepareOutlets(e, j.Accept)
	}
	reason := s.overflow(e, input, j.cost())
	s.account(e, func() {
		if reason != nil {
			e.queue.pushLoss(*j, reason)
		} else {
			e.queue.push(*j)
		}
	})
	s.putInLine(e, due)
	return nil
}

func (s *loop) newEntry(id string) *entry {
	e := &entry{id: id, formats: make([]string, len(s.inputs))}
	s.entries[id] = e
	return e
}

// overflow says why a message does not fit, or returns nil.
func (s *loop) overflow(e *entry, input int, cost int64) error {
	used := e.queue.bytes + cost
	if input != e.slowest { // The slowest input frees what is held, so it must get through.
		used += e.held
	}
	total := s.Limits.TotalQueueBytes
	if used > modestQueue {
		total -= total / 4
	}
	switch {
	case used > s.Limits.QueueBytes:
		return errStreamQueue
	case s.queued+cost > total:
		return errTotalQueue
	}
	return nil
}

// prepare holds an entry back while a resampler that it needs is compiled, so that no batch waits for that.
func (s *loop) prepare(e *entry, input int, text string) {
	if text == e.formats[input] || e.preparing >= len(s.inputs) {
		return
	}
	port := &s.inputs[input]
	format, err := port.format(text, &s.Limits)
	if err != nil {
		return
	}
	e.formats[input] = strings.Clone(text)
	if convert.Prepared(source(format), port.target()) {
		return
	}
	s.compileAside(e, func() { _, _ = convert.New(source(format), port.target()) }) // The stream meets any error again, and announces it.
}

func (s *loop) compileAside(e *entry, compile func()) {
	e.preparing++
	s.unprepared++
	go func() {
		s.compiling.Lock()
		compile()
		s.compiling.Unlock()

		s.mu.Lock()
		defer s.mu.Unlock()
		e.preparing--
		s.unprepared--
		s.offer(e)
		s.work.Broadcast()
		s.returned.Broadcast()
	}()
}

// refusals spaces out the refusals of ids that have no stream, in bounded memory.
type refusals struct {
	since time.Time
	told  map[string]struct{}
}

// once returns err, unless the job's id was refused within about a second.
func (r *refusals) once(j *job, err error) error {
	const remembered, idBytes = 1 << 16, 80
	if j.arrival.Sub(r.since) > time.Second {
		r.since, r.told = j.arrival, map[string]struct{}{}
	}
	id := j.Stream[:min(len(j.Stream), idBytes)]
	if _, told := r.told[id]; told {
		return nil
	}
	if len(r.told) < remembered {
		r.told[strings.Clone(id)] = struct{}{}
	}
	return err
}
