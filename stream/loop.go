package stream

import (
	"cmp"
	"container/list"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/internal/custody"
)

// A loop is the inside of a Service. It is a type of its own so that the fields of Config stay out of the API.
type loop struct {
	*setup
	ran       atomic.Bool
	transport Transport
	compiling sync.Mutex // Resamplers are compiled one at a time, which leaves cores for the streams.

	burst burst

	mu       sync.Mutex
	work     sync.Cond
	returned sync.Cond // Entries have come back from a worker, or have stopped waiting.
	entries  map[string]*entry
	byAge    list.List // of *entry, the longest silent first
	queued   int64     // bytes in all queues, with rows that wait for a slower input
	refusals refusals
	schedule
	idleTime
	checkpoints

	condition custody.Condition
	failure   error
	// standingBy says that another service has the streams.
	receiving, standingBy, stopping bool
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
	running   bool   // a worker has it
	pinned    bool   // no worker may take it, since it is being saved
	next      *entry // in its line
	preparing int    // resamplers that it waits for
	formats   []string
	accept    string
	alarm     alarm

	held    int64     // bytes that wait for a slower input
	slowest int       // the input that they wait for
	timed   bool      // it is dropped when it falls behind
	played  time.Time // when the input taken so far would have finished playing

	set pulse.Settings // by the session's headers
}

func (s *loop) run(ctx context.Context, transport Transport) error {
	unlock, err := s.start(transport)
	if err != nil {
		return err
	}
	defer unlock()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var workers sync.WaitGroup
	for range s.Workers {
		workers.Go(func() {
			if err := s.newWorker().serve(); err != nil {
				s.fail(err)
				stop()
			}
		})
	}
	stopCheckpoints := s.startCheckpoints()
	finish := sync.OnceValue(func() error {
		stopCheckpoints()
		s.beginStop()
		workers.Wait()
		if s.failure != nil {
			return s.failure
		}
		return s.saveOrEnd()
	})
	err = transport.Receive(custody.With(ctx, keeper{s, finish}), s.ready, s.deliver)
	unfinished := finish()
	if s.standingBy {
		return cmp.Or(unfinished, err)
	}
	return cmp.Or(unfinished, err, transport.Flush())
}

func (s *loop) start(transport Transport) (unlock func(), err error) {
	if s.ran.Swap(true) {
		return nil, fault.New(fault.BadOption, "the service has run already; make a new one")
	}
	s.transport = transport
	return s.openStateFile()
}

func (s *loop) ready() {
	s.mu.Lock()
	s.receiving = true
	s.restartIdleTime()
	s.mu.Unlock()
	if s.Hooks.Ready != nil {
		s.Hooks.Ready()
	}
}

// fail records the panic of a worker, whose entries will never come back.
func (s *loop) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failure = cmp.Or(s.failure, err)
	s.returned.Broadcast()
}

func (s *loop) beginStop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopping = true
	s.stopIdleTime()
	s.gathering.end()
	if s.StateFile == "" {
		s.retireAll()
	}
	s.work.Broadcast()
}

func (s *loop) problem() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.stopping:
		return fault.New(fault.Disconnected, "the service is stopping")
	case !s.receiving:
		return fault.New(fault.Disconnected, "the service is starting")
	}
	return s.condition.Problem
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

// retire queues an end behind the entry's data.
func (s *loop) retire(e *entry, reason string) {
	s.forget(e)
	s.account(e, func() { e.queue.push(job{arrival: time.Now(), endReason: reason}) })
	s.offer(e)
}

func (s *loop) retireAll() {
	for s.byAge.Len() > 0 {
		s.retire(s.byAge.Front().Value.(*entry), EndShutdown)
	}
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
	if s.Hooks.result != nil {
		s.Hooks.result(result)
	}
	if err := s.transport.Publish(result); err != nil {
		s.unsent(err)
	}
}

func (s *loop) unsent(err error) {
	if s.Hooks.Unsent != nil {
		s.Hooks.Unsent(err)
	}
}
