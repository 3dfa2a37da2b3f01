package stream

import (
	"cmp"
	"container/list"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/pulsed/pulsed/internal/fault"
)

// A loop is the inside of a Service. It is a type of its own so that the fields of Config stay out of the API.
type loop struct {
	*setup
	transport Transport
	compiling sync.Mutex // Resamplers are compiled one at a time, which leaves cores for the streams.

	mu       sync.Mutex
	work     sync.Cond
	entries  map[string]*entry
	byAge    list.List // of *entry, the longest silent first
	expiry   *time.Timer
	queued   int64 // bytes in all queues, with rows that wait for a slower input
	refusals refusals
	schedule
	stopping bool
}

// An entry is a stream's place in the service. The service's lock guards it, but for the session,
// which belongs to the worker that is running the entry.
type entry struct {
	id      string
	session *session
	queue   queue
	heard   time.Time
	age     *list.Element // nil once the entry is due to end

	scheduled bool   // it is in a line, or running
	next      *entry // in its line
	preparing int    // resamplers that it waits for
	formats   []string

	held    int64     // bytes that wait for a slower input
	slowest int       // the input that they wait for
	timed   bool      // its rate is known
	played  time.Time // when the input taken so far would have finished playing
}

func (s *loop) run(ctx context.Context, transport Transport) error {
	if err := s.start(transport); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var workers sync.WaitGroup
	failures := make([]error, s.Workers)
	for i := range failures {
		workers.Go(func() {
			if failures[i] = s.newWorker().serve(); failures[i] != nil {
				stop()
			}
		})
	}
	err := transport.Receive(ctx, s.ready, s.deliver)
	s.beginStop()
	workers.Wait()
	if failure := cmp.Or(failures...); failure != nil {
		return failure
	}
	unsaved := s.saveState()
	if unsaved != nil {
		s.endUnsaved()
	}
	return cmp.Or(unsaved, err, transport.Flush())
}

func (s *loop) start(transport Transport) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.transport != nil {
		return fault.New(fault.BadOption, "the service has run already; make a new one")
	}
	s.transport = transport
	if err := s.loadState(); err != nil {
		return err
	}
	s.expiry = time.AfterFunc(s.Limits.Idle, s.expire)
	return nil
}

func (s *loop) ready() {
	if s.Hooks.Ready != nil {
		s.Hooks.Ready()
	}
}

func (s *loop) beginStop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopping = true
	s.expiry.Stop()
	for s.StateFile == "" && s.byAge.Len() > 0 {
		s.retire(s.byAge.Front().Value.(*entry), endShutdown)
	}
	s.work.Broadcast()
}

func (s *loop) load() Load {
	s.mu.Lock()
	defer s.mu.Unlock()
	load := Load{Streams: len(s.entries), QueuedBytes: s.queued}
	for _, e := range []*entry{s.fresh.first, s.backlog.first} {
		if e != nil {
			load.Lag = max(load.Lag, time.Since(e.queue.front().arrival))
		}
	}
	return load
}

func (s *loop) ids() []string {
	ids := make([]string, 0, s.load().Streams) // Allocated outside the lock, which the workers need.
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.AppendSeq(ids, maps.Keys(s.entries))
}

// touch restarts an entry's idle time. The timer runs only while there are entries, so that an idle
// service never wakes.
func (s *loop) touch(e *entry, now time.Time) {
	if e.heard = now; e.age != nil {
		s.byAge.MoveToBack(e.age)
		return
	}
	if e.age = s.byAge.PushBack(e); s.byAge.Len() == 1 && s.expiry != nil {
		s.expiry.Reset(s.Limits.Idle)
	}
}

func (s *loop) expire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for !s.stopping && s.byAge.Len() > 0 {
		e := s.byAge.Front().Value.(*entry)
		if left := s.Limits.Idle - time.Since(e.heard); left > 0 {
			s.expiry.Reset(left)
			return
		}
		s.retire(e, endIdle)
	}
}

// retire queues an end behind the entry's data.
func (s *loop) retire(e *entry, reason string) {
	s.forget(e)
	s.account(e, func() { e.queue.push(job{arrival: time.Now(), endReason: reason}) })
	s.offer(e)
}

func (s *loop) forget(e *entry) {
	if e.age != nil {
		s.byAge.Remove(e.age)
		e.age = nil
	}
}

// account keeps the total of queued bytes across a change to one entry.
func (s *loop) account(e *entry, change func()) {
	s.queued -= e.queue.bytes + e.held
	change()
	s.queued += e.queue.bytes + e.held
}

func (s *loop) publish(_ uint64, result Result) {
	if err := s.transport.Publish(result); err != nil && s.Hooks.Unsent != nil {
		s.Hooks.Unsent(err)
	}
}
