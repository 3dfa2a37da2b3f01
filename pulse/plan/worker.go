package plan

import (
	"unsafe"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/kernels"
)

// Worker runs batches of streams in rounds, each of which fits its scratch memory.
type Worker struct {
	model *Model
	queue []request
	pause func() // that of the round's last stream

	// The round: its streams, and each clock's rows, which stand stream after stream.
	round    []member
	ticks    []tick
	flushing bool
	// interrupted is set in a flush that runs only the steps on events.
	interrupted bool
	// alongTime, unless it is 0, is how many rows of each stream a recurrence takes as its steps.
	alongTime int

	arena []float32
	// Addresses are held as integers, so that writing them costs no barrier. They point into
	// the arena, the model and the round's streams, which are all kept alive otherwise.
	addresses  []uintptr // of the rows of indirect buffers
	table      []uintptr // for the kernel call at hand
	bases      []uintptr // that it is filled from
	loneTables []uintptr // that steps keep for a round of one row
	temporary  []float32
	cursors    []cursor
	calls      []RowFunc
	scripts    []*script // per phase

	profile *Profile
	// spreads is set while the round may use the cores of spreading.
	spreads   bool
	spreading *spreading
}

type workerSizes struct{ arena, addresses, table, bases, loneTables, temporary, cursors, calls, streams int }

type request struct {
	stream *Stream
	words  []float32
}

type member struct {
	stream *Stream
	end    int64 // T after this round
}

type tick struct {
	rows   int
	shares []share // per member
	owner  []int32 // per row: its member
}

// A share is one stream's rows of a clock in this round.
type share struct {
	first         int64 // the stream's index of the first
	offset, count int
}

// A span selects count rows of a clock, every stride-th from first on.
type span struct{ first, count, stride int }

// only returns row i of the span.
func (s span) only(i int) span { return span{s.first + i*s.stride, 1, 1} }

// NewWorker allocates all the memory that running will need.
func (m *Model) NewWorker() *Worker {
	n := m.sizes
	w := &Worker{
		model: m, round: make([]member, 0, n.streams), ticks: make([]tick, len(m.clocks)),
		arena: m.newArena(), addresses: make([]uintptr, n.addresses), table: make([]uintptr, n.table),
		temporary: aligned(n.temporary), cursors: make([]cursor, n.cursors), calls: make([]RowFunc, n.calls),
		queue: make([]request, 0, n.streams), loneTables: make([]uintptr, n.loneTables), bases: make([]uintptr, n.bases),
	}
	for i, c := range m.clocks {
		w.ticks[i].shares = make([]share, n.streams)
		if c.owners {
			w.ticks[i].owner = make([]int32, c.capacity)
		}
	}
	for _, p := range m.phases {
		for _, s := range p.steps {
			if call, ok := s.action.(*opaque); ok {
				w.calls[call.index] = call.newFunc(w)
			}
		}
	}
	w.scripts = w.writeScripts()
	return w
}

// Add queues rows for one input of s.
func (w *Worker) Add(s *Stream, input int, words []float32) error {
	switch {
	case s.model != w.model:
		return fault.New(fault.BadOption, "the stream belongs to another model than the batch")
	case s.err != nil:
		return s.err
	case s.ended:
		return fault.New(fault.Ended, "the stream was flushed; reset it before writing again")
	}
	port := &w.model.inputs[input]
	if len(words)%port.words != 0 {
		return fault.New(fault.InputShape, "input %q takes whole rows of shape %v, and the last row lacks values", port.Name, port.Row)
	}
	if s.ahead != nil {
		if waiting := len(s.ahead[input].waiting()); waiting > 0 && 4*int64(waiting+len(words)) > limit.AheadBytes {
			return fault.New(fault.InputAhead, "input %q is more than %d MiB ahead of the others; write them in step", port.Name, limit.AheadBytes>>20)
		}
		s.ahead[input].push(words)
	}
	w.queue = append(w.queue, request{s, words})
	return nil
}

// Run works off the queue.
func (w *Worker) Run() {
	defer w.emptyQueue() // even if a receiver panics, or its rows would run again
	for _, r := range w.queue {
		s := r.stream
		for units := w.units(r); units > 0 && s.err == nil && !s.ended; {
			n := min(units, w.model.block)
			if s.busy || !w.admit(s, n) {
				w.runRound()
				continue
			}
			r.words, units = w.load(s, r.words, int(n)), units-n
		}
	}
	w.runRound()
}

func (w *Worker) emptyQueue() {
	clear(w.queue)
	w.queue = w.queue[:0]
}

// units returns by how much a request lets T advance.
func (w *Worker) units(r request) int64 {
	if r.stream.ahead == nil {
		return int64(len(r.words) / w.model.inputs[0].words)
	}
	units := len(r.stream.ahead[0].waiting())
	for i := range r.stream.ahead {
		units = min(units, len(r.stream.ahead[i].waiting())/w.model.inputs[i].unitWords())
	}
	return int64(units)
}

// admit adds n units of s to the round, if there is room. An empty round always has room.
func (w *Worker) admit(s *Stream, n int64) bool {
	place := len(w.round)
	if place == cap(w.round) {
		return false
	}
	for i, c := range w.model.clocks {
		t := &w.ticks[i]
		first := c.ready.At(s.t)
		count := int(c.ready.At(s.t+n) - first)
		offset := 0
		if place > 0 {
			offset = t.shares[place-1].offset + t.shares[place-1].count
			if offset+count > c.capacity {
				return false
			}
		}
		t.shares[place] = share{first, offset, count}
	}
	w.round, s.busy = append(w.round, member{s, s.t + n}), true
	w.pause = s.pause
	return true
}

// load copies n units of input to the newest member's rows, and returns what is left of words.
func (w *Worker) load(s *Stream, words []float32, n int) []float32 {
	for i, inlet := range w.model.inlets {
		rows := w.ticks[inlet.clock.id].shares[len(w.round)-1]
		into := w.arena[inlet.offset+rows.offset*inlet.words:][:rows.count*inlet.words]
		if s.ahead == nil {
			return words[copy(into, words):]
		}
		s.ahead[i].taken += copy(into, s.ahead[i].waiting()[:n*w.model.inputs[i].unitWords()])
	}
	return nil
}

func (w *Worker) runRound() {
	if len(w.round) == 0 {
		return
	}
	for i := range w.ticks {
		t := &w.ticks[i]
		last := t.shares[len(w.round)-1]
		t.rows = last.offset + last.count
		if t.owner != nil {
			for place, rows := range t.shares[:len(w.round)] {
				for r := range rows.count {
					t.owner[rows.offset+r] = int32(place)
				}
			}
		}
	}
	w.runPhases()
}

// flush runs the rows that the end of the input releases. Steps that share a clock may differ in
// how many those are; with one stream in the round, they still agree on where each row is.
func (w *Worker) flush(s *Stream) {
	w.round, w.flushing = append(w.round, member{s, s.t}), true
	w.pause = s.pause
	for i, c := range w.model.clocks {
		w.ticks[i].shares[0] = share{first: c.ready.At(s.t)}
		clear(w.ticks[i].owner)
	}
	w.runPhases()
}

func (w *Worker) runPhases() {
	defer w.endRound()
	if w.model.large {
		w.beginSpreading()
	}
	for i := 0; i < len(w.model.phases); i++ {
		if phases := w.runScript(w.scripts[i]); phases > 0 {
			i += phases - 1
			continue
		}
		p := &w.model.phases[i]
		if p.byRow && !w.interrupted {
			w.runByRow(p.steps)
			continue
		}
		if p.loop && !w.interrupted {
			w.runLoop(p)
			continue
		}
		for _, s := range p.steps {
			if w.interrupted && !s.onEvents {
				continue
			}
			if t := w.tickOf(s); t.rows > 0 || s.keeps {
				w.runStep(s, span{0, t.rows, 1})
			}
		}
	}
}

func (w *Worker) endRound() {
	for _, m := range w.round {
		m.stream.t, m.stream.busy = m.end, false
	}
	clear(w.round)
	w.round, w.flushing, w.interrupted, w.spreads = w.round[:0], false, false, false
}

func (w *Worker) tickOf(s *step) *tick {
	t := &w.ticks[s.clock.id]
	if w.flushing {
		t.rows = int(s.length.At(w.round[0].end) - t.shares[0].first)
		t.shares[0].count = t.rows
	}
	return t
}

// runLoop takes the j-th rows of neighbouring streams together, where their counts are equal.
func (w *Worker) runLoop(p *phase) {
	shares := w.tickOf(p.steps[0]).shares[:len(w.round)]
	for len(shares) > 0 {
		alike, count := 1, shares[0].count
		for alike < len(shares) && shares[alike].count == count {
			alike++
		}
		if p.recurrence > 0 && count > 1 {
			w.runRecurrence(p, span{shares[0].offset, alike, count}, count)
		} else {
			for j := range count {
				for _, s := range p.steps {
					w.runStep(s, span{shares[0].offset + j, alike, count})
				}
			}
		}
		shares = shares[alike:]
	}
}

func (w *Worker) runStep(s *step, rows span) {
	if w.pause != nil {
		w.pause()
	}
	switch {
	case w.profile != nil:
		w.profile.time(w, s, rows)
	case w.spreads && w.partsOfStep(s, rows) > 1:
		w.spreadStep(s, rows)
	case s.singly && rows.count > 1:
		s.runSingly(w, rows)
	default:
		s.action.run(w, rows)
	}
}

func (s *step) runSingly(w *Worker, rows span) {
	for done := 0; done < rows.count; {
		part := span{rows.first + done*rows.stride, rows.count - done, rows.stride}
		for _, buf := range s.reads {
			part.count = w.evenRows(buf, part)
		}
		s.action.run(w, part)
		done += part.count
	}
}

// evenRows returns how many of the first rows of b a kernel can take at once. Those of an indirect buffer must
// rise evenly through the arena, as the taps of a long write do.
func (w *Worker) evenRows(b *buffer, rows span) int {
	if b.kind != indirect || rows.count == 1 {
		return rows.count
	}
	addresses, pitch, arena := w.addresses[b.offset+rows.first*b.pitch:], rows.stride*b.pitch, addressOf(w.arena)
	inArena := func(row int) bool { return addresses[row*pitch]-arena < uintptr(wordBytes*len(w.arena)) }
	if !inArena(0) || addresses[pitch] < addresses[0] {
		return 1
	}
	count, step := 1, addresses[pitch]-addresses[0]
	for count < rows.count && addresses[count*pitch]-addresses[(count-1)*pitch] == step && inArena(count) {
		count++
	}
	return count
}

// An operand is a place within each row of a buffer.
type operand struct {
	*buffer
	at int
}

// rows locates an operand for a kernel. An indirect one gives no more rows than evenRows allows.
func (w *Worker) rows(o operand, s span) kernels.Rows {
	switch o.kind {
	case scratch:
		return kernels.Rows{Data: w.arena[o.first(s.first)+o.at:], Stride: s.stride * o.words}
	case constant:
		return kernels.Rows{Data: o.data[o.at:]}
	}
	at, stride := o.offset+s.first*o.pitch, 0
	if s.count > 1 {
		stride = int(w.addresses[at+s.stride*o.pitch]-w.addresses[at]) / wordBytes
	}
	return kernels.Rows{Data: unsafe.Slice(pointers(w.addresses)[at], max(s.count-1, 0)*stride+o.words)[o.at:], Stride: stride}
}

func (w *Worker) address(b *buffer, row int) uintptr {
	switch b.kind {
	case scratch:
		return addressOf(w.arena) + uintptr(4*b.first(row))
	case constant:
		return addressOf(b.data)
	}
	return w.addresses[b.offset+row*b.pitch]
}

func addressOf(words []float32) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(words))) }

func pointers(addresses []uintptr) []*float32 {
	return unsafe.Slice((**float32)(unsafe.Pointer(unsafe.SliceData(addresses))), len(addresses))
}
