package stream

import (
	"unsafe"

	"github.com/pulsed/pulsed/internal/memory"
	"github.com/pulsed/pulsed/kernels"
)

// Among thousands of streams, each has left the cache since its last message, and the misses cost more than the work.

// prefetchAfter asks for the memory of the streams that follow a pick, in the order in which its pointers lead there.
func (w *worker) prefetchAfter(i int) {
	const longestPayload = 4 << 10
	if s := w.sessionAt(i + 3); s != nil {
		prefetch(s)
	}
	if s := w.sessionAt(i + 2); s != nil {
		prefetch(&s.inlets[0])
		prefetch(s.engine)
	}
	if s := w.sessionAt(i + 1); s != nil {
		prefetch(s.inlets[0].decoder)
		prefetch(s.inlets[0].converter)
		if next := &w.picks[i+1]; next.from < next.to && w.jobs[next.from].payload != nil {
			data := w.jobs[next.from].Data
			kernels.Prefetch(memory.As[float32](data[:min(len(data), longestPayload)]))
		}
	}
}

// prefetchEntries does the same for a burst. Look-ups in a loop of their own wait for memory together.
func (s *loop) prefetchEntries(jobs []job) {
	var entries [fullBatch]*entry
	for i := range jobs {
		entries[i] = s.entries[jobs[i].Stream]
	}
	for _, e := range entries[:len(jobs)] {
		prefetch(e)
	}
	for _, e := range entries[:len(jobs)] {
		if e != nil && len(e.queue.jobs) < cap(e.queue.jobs) {
			prefetch(&e.queue.jobs[:cap(e.queue.jobs)][len(e.queue.jobs)])
			prefetch(e.age)
			prefetch(&e.formats[0])
		}
	}
}

func (w *worker) sessionAt(pick int) *session {
	if pick >= len(w.picks) {
		return nil
	}
	return w.picks[pick].entry.session
}

func prefetch[T any](value *T) {
	if value != nil {
		kernels.Prefetch(unsafe.Slice((*float32)(unsafe.Pointer(value)), unsafe.Sizeof(*value)/4))
	}
}
