package pulse

import "github.com/pulsed/pulsed/pulse/plan"

// Batch runs many streams of one model together, so that they share each pass over the weights.
// Each stream's output is bit-identical to what Write gives. A batch owns scratch memory: keep one
// per goroutine, and reuse it.
type Batch struct{ worker *plan.Worker }

// NewBatch returns an empty batch.
func (m *Model) NewBatch() *Batch { return &Batch{m.plan().NewWorker()} }

// Add queues whole rows for a Float32 input of s, any number of them. They must stay unchanged
// until Run returns. An error refuses these rows alone.
func (b *Batch) Add(s *Stream, input int, rows []float32) error {
	if err := s.check(input, true); err != nil {
		return err
	}
	return b.worker.Add(&s.state, input, rows)
}

// Run computes all that was added, delivers the outputs, and empties the batch. A stream that fails
// does so alone, and its Err says why.
func (b *Batch) Run() { b.worker.Run() }
