package plan

import (
	"math"
	"runtime"
	"slices"

	"github.com/pulsed/pulsed/internal/memory"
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
	step    stepTask
	floats  floatTask
	bytes   byteTask
	intPart kernels.IntPart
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
	s.cores, w.spreads = cores, s.now() >= s.restUntil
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
	return int(min(work/leastPart, float64(w.spreading.cores)))
}

func (w *Worker) spread(t task, parts int) {
	w.spreads = false // A part is not cut again.
	w.spreading.do(w, t, parts)
	w.spreads = w.spreading.now() >= w.spreading.restUntil
}

// cut returns one of so many nearly equal parts of a span.
func (s span) cut(part, parts int) span {
	from, to := s.count*part/parts, s.count*(part+1)/parts
	return span{s.first + from*s.stride, to - from, s.stride}
}

type stepTask struct {
	step *step
	rows span
}

func (t *stepTask) runPart(w *Worker, part, parts int) { w.runStep(t.step, t.rows.cut(part, parts)) }

// partsOfStep returns among how many cores to share a step's rows.
func (w *Worker) partsOfStep(s *step, rows span) int {
	if rows.count < 2 || !s.hasIndependentRows() {
		return 1
	}
	return min(w.partsFor(float64(rows.count)*(s.work+wordWork*float64(s.writes[0].words))), rows.count)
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
		return len(s.writes) > 0 && !slices.ContainsFunc(s.writes, func(buf *buffer) bool { return buf.kind != scratch })
	}
	return false
}

// A productCut says how a product is shared out.
type productCut struct {
	rows      int
	byColumns bool
}

// cutProduct prefers rows if there are many. Otherwise each core should read only its own columns' weights.
func (w *Worker) cutProduct(rows, bytes, panels int) (_ productCut, parts int) {
	parts = w.partsFor(float64(max(rows, weightWork)) * float64(bytes/wordBytes))
	if rows >= parts*leastPartRows || panels < 2 {
		return productCut{rows, false}, min(parts, rows)
	}
	return productCut{rows, true}, min(parts, panels)
}

// rowsOf returns a part's first row and its count of rows, which is whole tiles where there are enough.
func (c productCut) rowsOf(part, parts int) (first, count int) {
	edge := func(part int) int {
		row := c.rows * part / parts
		if part < parts && c.rows >= parts*leastPartRows {
			row = (row + tileRows/2) / tileRows * tileRows
		}
		return row
	}
	return edge(part), edge(part+1) - edge(part)
}

func rowsFrom(r kernels.Rows, first int) kernels.Rows {
	if r.Data != nil {
		r.Data = r.Data[first*r.Stride:]
	}
	return r
}

type floatTask struct {
	productCut
	matrix        *kernels.Matrix
	dst, residual kernels.Rows
	table         []*float32
	turn          int
}

// multiply is Matrix.ApplyInTurn, for a table that has just the rows' addresses.
func (w *Worker) multiply(m *kernels.Matrix, dst kernels.Rows, table []*float32, residual kernels.Rows, rows, turn int) {
	cut, parts := w.cutProduct(rows, m.Bytes(), m.Panels())
	if parts < 2 {
		m.ApplyInTurn(dst, table, residual, rows, turn)
		return
	}
	w.spreading.floats = floatTask{cut, m, dst, residual, table, turn}
	w.spread(&w.spreading.floats, parts)
}

func (t *floatTask) runPart(_ *Worker, part, parts int) {
	if t.byColumns {
		t.matrix.ApplyPart(t.dst, t.table, t.residual, t.rows, t.turn, part, parts)
		return
	}
	first, count := t.rowsOf(part, parts)
	t.matrix.Apply(rowsFrom(t.dst, first), t.table[len(t.table)/t.rows*first:], rowsFrom(t.residual, first), count)
}

type byteTask struct {
	productCut
	matrix   *kernels.IntMatrix
	dst      kernels.ByteRows
	residual kernels.Rows
	table    []*byte
}

// multiplyBytes is multiply for weights that are bytes.
func (w *Worker) multiplyBytes(m *kernels.IntMatrix, dst kernels.ByteRows, table []*byte, residual kernels.Rows, rows int) {
	cut, parts := w.cutProduct(rows, m.Bytes(), m.Panels())
	if parts < 2 {
		m.Apply(dst, table, residual, rows, memory.As[byte](w.temporary))
		return
	}
	w.spreading.bytes = byteTask{cut, m, dst, residual, table}
	w.spread(&w.spreading.bytes, parts)
}

func (t *byteTask) runPart(w *Worker, part, parts int) {
	scratch := memory.As[byte](w.temporary)
	if t.byColumns {
		t.matrix.ApplyPart(t.dst, t.table, t.residual, t.rows, scratch, &w.spreading.intPart, part, parts)
		return
	}
	first, count := t.rowsOf(part, parts)
	dst := kernels.ByteRows{Data: t.dst.Data[first*t.dst.Stride:], Stride: t.dst.Stride}
	t.matrix.Apply(dst, t.table[len(t.table)/t.rows*first:], rowsFrom(t.residual, first), count, scratch)
}
