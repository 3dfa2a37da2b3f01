package stream

import (
	"bytes"
	"sync"
	"sync/atomic"
	"time"
)

// This file takes messages from a transport, and hands results to it, several at a time. custody.Bursts has the terms.

// A burst collects messages that arrived together, so that they share a turn at the service's lock, and then a batch.
type burst struct {
	mu sync.Mutex
	// open says that more is about to be delivered, and lent that the transport will reuse the payloads.
	open, lent bool
	arrival    time.Time
	jobs       []job

	push atomic.Pointer[func() error]
}

type refusal struct {
	id  string
	err error
}

func (k keeper) Burst(lent bool, deliver func()) {
	b := &k.loop.burst
	b.mu.Lock()
	b.open, b.lent = true, lent
	b.mu.Unlock()
	deliver()
	b.mu.Lock()
	b.open, b.lent = false, false
	refused := k.loop.admit()
	b.mu.Unlock()
	k.loop.announce(refused)
}

func (k keeper) PushWith(push func() error) { k.loop.burst.push.Store(&push) }

// deliver holds no lock while it calls the transport, which may block, or deliver more from within the call.
func (s *loop) deliver(m Message) {
	s.announce(s.collect(&m))
	if m.Query && m.Answer != nil {
		m.Answer(s.progress(m.Stream, m.Input))
	}
}

// collect adds a message to the burst, and admits that unless it can wait for more.
func (s *loop) collect(m *Message) []refusal {
	b := &s.burst
	b.mu.Lock()
	defer b.mu.Unlock()
	if m.Query {
		return s.admit()
	}
	if len(b.jobs) == 0 {
		b.arrival = time.Now()
	}
	b.jobs = append(b.jobs, job{item: newItem(*m, b.arrival, &s.Limits), arrival: b.arrival})
	if j := &b.jobs[len(b.jobs)-1]; b.lent && j.Data != nil {
		j.Data, j.payload = copyPayload(j.Data)
		j.whole = j.Data
	}
	if b.open && len(b.jobs) < fullBatch {
		return nil
	}
	return s.admit()
}

// admit moves the burst's messages to their streams' queues.
func (s *loop) admit() (refused []refusal) {
	b := &s.burst
	if len(b.jobs) == 0 {
		return nil
	}
	s.mu.Lock()
	s.prefetchEntries(b.jobs)
	before := s.waiting()
	for i := range b.jobs {
		if err := s.enqueue(&b.jobs[i]); err != nil {
			refused = append(refused, refusal{b.jobs[i].Stream, err})
		}
	}
	s.gatherOrWake(b.arrival, before)
	s.mu.Unlock()
	clear(b.jobs)
	b.jobs = b.jobs[:0]
	return refused
}

func (s *loop) announce(refused []refusal) {
	for _, r := range refused {
		s.publish(0, s.report(r.id, problem(Refused, r.err)))
	}
	if len(refused) > 0 {
		s.pushResults()
	}
}

// pushResults follows the last result of a batch.
func (s *loop) pushResults() {
	if push := s.burst.push.Load(); push != nil {
		if err := (*push)(); err != nil {
			s.unsent(err)
		}
	}
}

// A payload is memory for the data of one message after another. New memory would be cold, and would keep the collector busy.
type payload struct{ data []byte }

// payloads has a pool for each multiple of itemBytes, so that a queue holds about what it counts.
var payloads [128]sync.Pool

// copyPayload also returns the payload that holds the copy, unless the data is too long to have one.
func copyPayload(data []byte) ([]byte, *payload) {
	class := (len(data) - 1) / itemBytes
	switch {
	case len(data) == 0:
		return []byte{}, nil
	case class >= len(payloads):
		return bytes.Clone(data), nil
	}
	p, _ := payloads[class].Get().(*payload)
	if p == nil {
		p = &payload{make([]byte, (class+1)*itemBytes)}
	}
	return p.data[:copy(p.data, data):len(data)], p
}

// release is called once nothing reads the data. It does nothing for nil.
func (p *payload) release() {
	if p != nil {
		payloads[len(p.data)/itemBytes-1].Put(p)
	}
}
