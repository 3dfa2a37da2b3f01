package plan

import (
	"math"
	"runtime"
	"slices"

	"github.com/pulsed/pulsed/kernels"
)

// A large model's long steps can be spread over several cores. Each core takes some rows, or some columns of a
// product, and no sum is ever cut. So the results do not depend on how many cores there are.

const (
	// A model is large if it has so many bytes of weights, or so many multiply-adds in a hop.
	largeWeights, largeWork = 8 << 20, 32 << 20
	// leastPart is the work, in multiply-adds, that repays handing it to another core: some microseconds.
	leastPart = 1 << 19
	// Writing a word takes about as long as wordWork multiply-adds, and fetching one of weights as weightWork.
	wordWork, weightWork = 32, 16
	// leastPartRows is how many rows of a product repay a core's own pass over all the weights.
	leastPartRows = 48
)

func (m *Model) isLarge() bool {
	work := 0.0
	for _, s := range m.Steps() {
		work += s.Work
	}
	return m.weightBytes() >= largeWeights || work >= largeWork
}

// SetCores says on how many cores the stream's rounds may run.
func (s *Stream) SetCores(cores int) {
	if asked := int32(min(max(cores, 1), math.MaxInt32)); s.model.large && asked != s.askedCores {
		s.askedCores, s.cores = asked, min(asked, int32(runtime.GOMAXPROCS(0)))
	}
}

// spreading is what a worker needs to use more cores.
type spreading struct {
	*crew
	cores int // in this round
	// A task's arguments are kept here, so that making one allocates nothing.
	step   stepTask
	floats floatTask
	bytes  byteTask
	// These are each core's own.
	intPart kernels.IntPart
	sums    []float32
}

// beginSpreading gives the round as many cores as any of its streams may have.
func (w *Worker) beginSpreading() {
	cores := 1
	for _, m := range w.round {
		cores = max(cores, int(m.stream.cores))
	}
	if cores == 1 || w.profile != nil {
		return
	}
	if w.spreading == nil {
		w.spreading = &spreading{crew: newCrew()}
	}
	s := w.spreading
	for len(s.helpers) < cores-1 {
		s.hire(w.newHelper())
	}
	s.wanted.Store(int32(cores - 1))
	s.cores, w.spreads = cores, true
}

// newHelper returns a worker that sees w's rows, and has its own memory for the call at hand.
func (w *Worker) newHelper() *Worker {
	n := w.model.sizes
	return &Worker{
		model: w.model, arena: w.arena, addresses: w.addresses, spreading: &spreading{},
		table: make([]uintptr, n.table), bases: make([]uintptr, n.bases), temporary: aligned(n.temporary),
	}
}

// partsFor returns how many cores so much work is worth.
func (w *Worker) partsFor(work float64) int {
	if work < 2*leastPart || w.spreading.rests() {
		return 1
	}
	return int(min(work/leastPart, float64(w.spreading.cores)))
}

func (w *Worker) spread(t task, parts int) {
	w.spreads = false // A part is not cut again.
	w.spreading.do(w, t, parts)
	w.spreads = true
}

// partOf returns the bounds of one of so many nearly equal parts. The first is never the shorter, since helpers start later.
func partOf(count, part, parts int) (from, to int) {
	edge := func(part int) int { return int((int64(count)*int64(part) + int64(parts) - 1) / int64(parts)) }
	return edge(part), edge(part + 1)
}

type stepTask struct {
	step *step
	rows span
}

func (t *stepTask) runPart(w *Worker, part, parts int) {
	if t.rows.count == 1 {
		a := t.step.action.(divisible)
		from, to := partOf(a.pieces(), part, parts)
		a.runPieces(w, t.rows, from, to)
		return
	}
	from, to := partOf(t.rows.count, part, parts)
	w.runStep(t.step, span{t.rows.first + from*t.rows.stride, to - from, t.rows.stride})
}

// partsOfStep returns among how many cores to share a step's rows, or the pieces of its one row.
func (w *Worker) partsOfStep(s *step, rows span) int {
	if rows.count == 0 || len(s.writes) == 0 {
		return 1
	}
	parts := w.partsFor(float64(rows.count) * (s.work + wordWork*float64(s.writes[0].words)))
	if parts == 1 || !s.hasIndependentRows() {
		return 1
	} else if rows.count > 1 {
		return min(parts, rows.count)
	} else if a, divides := s.action.(divisible); divides {
		return min(parts, a.pieces())
	}
	return 1
}

func (w *Worker) spreadStep(s *step, rows span) {
	w.spreading.step = stepTask{s, rows}
	w.spread(&w.spreading.step, w.partsOfStep(s, rows))
}

// hasIndependentRows reports whether s needs only the arena and the addresses, and writes nothing but each row's own
// place. A dense product is left out, since it is cut more finely where it multiplies.
func (s *step) hasIndependentRows() bool {
	switch a := s.action.(type) {
	case *product:
		return a.depthwise
	case *byteProduct:
		return a.depthwise
	case *wideFilter, *winograd, *fourier, *pairwise, *unary, *binary, *lined, *softRamp, *lines, *mapping, *gather:
		return !slices.ContainsFunc(s.writes, func(buf *buffer) bool { return buf.kind != scratch })
	}
	return false
}
