package plan

import (
	"slices"
	"unsafe"

	"github.com/pulsed/pulsed/internal/memory"
)

// A script is a worker's way through some phases when they have a single row. That row always lies in
// the same place, so each step finds its operands once, when the worker is made. A small integer model
// otherwise spends as long on finding them as on its sums.
type script struct {
	phases int
	clock  int
	calls  []func()
}

// loneRow is the span of a script.
var loneRow = span{0, 1, 1}

// writeScripts returns, for each phase, the script that starts there or nil.
func (w *Worker) writeScripts() []*script {
	phases := w.model.phases
	scripts := make([]*script, len(phases))
	for first := 0; first < len(phases); {
		var steps []*step
		end, clock := first, phases[first].steps[0].clock
		for ; end < len(phases) && phases[end].steps[0].clock == clock; end++ {
			steps = append(steps, phases[end].steps...)
		}
		if slices.ContainsFunc(steps, isSmallByteProduct) {
			scripts[first] = &script{phases: end - first, clock: clock.id}
			for _, s := range steps {
				scripts[first].calls = append(scripts[first].calls, w.bind(s.action))
			}
		}
		first = end
	}
	return scripts
}

func isSmallByteProduct(s *step) bool {
	a, ok := s.action.(*byteProduct)
	return ok && a.pixels == 1
}

// runScript returns how many phases it has run, which is none unless the script suits the round.
func (w *Worker) runScript(s *script) (phases int) {
	if s == nil || w.ticks[s.clock].rows != 1 || w.flushing || w.profile != nil || w.spreads {
		return 0
	}
	for _, call := range s.calls {
		call()
	}
	return s.phases
}

func (w *Worker) bind(a action) (call func()) {
	switch a := a.(type) {
	case *byteProduct:
		call = a.bind(w)
	case *mapping:
		call = a.bind(w)
	case *gather:
		call = a.bind(w)
	}
	if call == nil {
		return func() { a.run(w, loneRow) }
	}
	return call
}

// location returns where the address of a buffer's first row is kept.
func (w *Worker) location(b *buffer) *uintptr {
	if b.kind == indirect {
		return &w.addresses[b.offset]
	}
	return new(w.address(b, 0))
}

func (a *byteProduct) bind(w *Worker) func() {
	if a.pixels > 1 || a.residual.buffer != nil {
		return nil
	}
	// A source in a stream's state moves with the stream, or along a ring.
	type movingSource struct {
		entries  []addressEntry
		location *uintptr
		address  uintptr
	}
	var moving []movingSource
	table := make([]uintptr, a.inputs.count)
	point := func(entries []addressEntry, address uintptr) {
		for _, e := range entries {
			table[e.place] = address + uintptr(e.bytes)
		}
	}
	for _, source := range a.inputs.sources {
		if source.kind == indirect {
			moving = append(moving, movingSource{entries: source.entries, location: w.location(source.buffer)})
		} else {
			point(source.entries, w.address(source.buffer, 0))
		}
	}
	multiply := a.packed.Bind(inBytes(w.rows(a.out, loneRow)), bytePointers(pointers(table)), memory.As[byte](w.temporary))
	if moving == nil {
		return multiply
	}
	return func() {
		for i := range moving {
			if source := &moving[i]; source.address != *source.location {
				source.address = *source.location
				point(source.entries, source.address)
			}
		}
		multiply()
	}
}

func (m *mapping) bind(w *Worker) func() {
	if m.lines > 1 || slices.ContainsFunc(m.in, func(o mapOperand) bool { return o.kind == indirect }) {
		return nil
	}
	var in [3][]byte
	for i := range m.in {
		in[i] = m.in[i].line(w, loneRow, 0)
	}
	f, out := m.f, m.out.line(w, loneRow, 0)
	return func() { f(out, in) }
}

func (g *gather) bind(w *Worker) func() {
	type boundRun struct {
		byteRun
		source *uintptr
	}
	var runs []boundRun
	for _, m := range g.moves {
		if m.runs == nil {
			return nil
		}
		source := w.location(m.from)
		for _, run := range m.runs {
			runs = append(runs, boundRun{run, source})
		}
	}
	into := w.location(g.into)
	return func() {
		for _, run := range runs {
			copy(bytesAt(into, run.to, run.size), bytesAt(run.source, run.from, run.size))
		}
	}
}

func bytesAt(location *uintptr, offset, size int32) []byte {
	return unsafe.Slice((*byte)(unsafe.Add(*(*unsafe.Pointer)(unsafe.Pointer(location)), offset)), size)
}
