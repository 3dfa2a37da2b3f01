package plan

import (
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/kernels"
	"github.com/pulsed/pulsed/pulse/sym"
)

// Builder collects the steps of a plan. Each method works on one row, and the plan runs it on many.
type Builder struct {
	model   *Model
	buffers []*buffer
	steps   []*step
	clocks  map[[4]int64][]*clock
	names   map[string]int
	err     error
	// addresses counts the entries of all tables.
	addresses int64
	// fixedRows is the size of a subplan's round, and otherwise 0.
	fixedRows int

	// What earlier steps have made, so that later ones can share it.
	copies   map[copyKey][]earlierCopy
	shuffles map[shuffleKey]*kernels.Shuffle
	spectra  map[int64][]earlierSpectrum
	packing  packing

	// The node that is being lowered.
	node    string
	number  int
	state   string
	doubles bool
	clock   *clock
	length  sym.Dim
}

type bufferKind uint8

const (
	scratch  bufferKind = iota // rows stand side by side in the arena
	constant                   // one row stands for all
	indirect                   // each row has its own address
)

type buffer struct {
	id    int
	kind  bufferKind
	words int
	clock *clock
	// offset is into the arena or, with pitch from row to row, into the worker's addresses.
	offset, pitch int
	data          []float32
	writer        *step
	readers       []*step
	// within is the buffer whose memory this one shares, or that its addresses may point into.
	within *buffer
	slot   *slot // the state that it shows
	// reused is set if all rows lie in one place, since each is read before the next is made.
	reused bool
	// transposed is set if it shows state that is stored in another order.
	transposed *transposedState
	// multiplied is set if a product takes it as its input.
	multiplied bool
}

type step struct {
	node, kernel  string
	number        int // of the node
	action        action
	reads, writes []*buffer
	stores        *buffer // the carried value that it overwrites
	follows       *step   // it runs after this step and all that read its results
	clock         *clock
	length        sym.Dim
	singly        bool    // it has an indirect operand, but takes only evenly spaced rows
	keeps         bool    // it stores rows even in a round in which it makes none
	onEvents      bool    // it is a decision, or carries the events of one
	work          float64 // multiply-adds per row
	weights       int     // bytes
	sharesWeights bool    // with an earlier step
	removed       bool
	order         int
}

func workOf(results, each int) float64 { return float64(results) * float64(each) }

type action interface{ run(w *Worker, rows span) }

// NewBuilder starts a plan.
func NewBuilder() *Builder {
	b := &Builder{
		model: &Model{idle: idleWorkers()}, clocks: map[[4]int64][]*clock{}, names: map[string]int{},
		copies: map[copyKey][]earlierCopy{}, shuffles: map[shuffleKey]*kernels.Shuffle{}, spectra: map[int64][]earlierSpectrum{},
	}
	b.buffers = []*buffer{{kind: constant, words: 2, data: make([]float32, 2)}}
	return b
}

// Err returns the first limit that the plan has passed. The builder's views are then meaningless.
func (b *Builder) Err() error { return b.err }

func (b *Builder) fail(code fault.Code, format string, args ...any) {
	if b.err == nil {
		b.err = fault.Wrap(fault.New(code, format, args...), code, "node %q", b.node)
	}
}

// Enter says which node the next steps belong to, and when its rows come.
func (b *Builder) Enter(node string, timing Timing) {
	b.node, b.clock, b.length = node, b.clockOf(timing), timing.Length
}

// NumberNode tells apart nodes of one name in Steps and State. The number holds until the next, or an output.
func (b *Builder) NumberNode(number int) { b.number = number }

func (b *Builder) clockOf(timing Timing) *clock {
	ready := timing.Ready
	key := [4]int64{ready.At(1), ready.At(61), ready.At(1_000_003), ready.At(1 << 32)}
	index := slices.IndexFunc(b.clocks[key], func(c *clock) bool { return c.ready.Equal(ready) })
	if index < 0 {
		c := &clock{id: len(b.model.clocks), ready: ready}
		index = len(b.clocks[key])
		b.clocks[key], b.model.clocks = append(b.clocks[key], c), append(b.model.clocks, c)
	}
	c := b.clocks[key][index]
	owed, bounded := sym.Most(timing.Length.Sub(ready))
	if !bounded {
		b.fail(fault.Unbounded, "it owes ever more rows as the input grows")
	}
	c.owed = max(c.owed, owed)
	return c
}

func (b *Builder) newBuffer(kind bufferKind, words int) *buffer {
	buf := &buffer{id: len(b.buffers), kind: kind, words: words, clock: b.clock}
	b.buffers = append(b.buffers, buf)
	return buf
}

func (b *Builder) addStep(kernel string, a action, reads []*buffer, writes ...*buffer) *step {
	s := &step{node: b.node, number: b.number, kernel: kernel, action: a, writes: writes, clock: b.clock, length: b.length}
	for _, buf := range reads {
		s.read(buf)
	}
	for _, buf := range writes {
		buf.writer = s
	}
	b.steps = append(b.steps, s)
	return s
}

// addStrided adds a step whose kernel takes evenly spaced rows.
func (b *Builder) addStrided(kernel string, a action, reads []*buffer, writes ...*buffer) *step {
	s := b.addStep(kernel, a, reads, writes...)
	s.singly = slices.ContainsFunc(reads, func(buf *buffer) bool { return buf.kind == indirect })
	return s
}

func (s *step) read(buf *buffer) {
	if n := len(buf.readers); n == 0 || buf.readers[n-1] != s {
		s.reads, buf.readers = append(s.reads, buf), append(buf.readers, s)
	}
}

// Input adds an input port, and returns its row.
func (b *Builder) Input(port Port, elements, size int) View {
	b.Enter(port.Name, port.Timing)
	inlet := b.newBuffer(scratch, wordsFor(elements, size))
	port.words = inlet.words
	b.model.inputs, b.model.inlets = append(b.model.inputs, port), append(b.model.inlets, inlet)
	return viewOf(inlet, elements, size)
}

// Output adds an output port that carries x.
func (b *Builder) Output(port Port, x View) {
	b.Enter(port.Name, port.Timing)
	b.NumberNode(0)
	from := b.packed(x)
	b.addStep("output", &outlet{port: len(b.model.outputs), from: from, clock: b.clock}, []*buffer{from})
	b.model.outputs = append(b.model.outputs, port)
}

type outlet struct {
	port  int
	from  *buffer
	clock *clock
	// onEvents is set if its rows are sound even in a stream that has failed.
	onEvents bool
}

func (o *outlet) run(w *Worker, _ span) {
	for place, rows := range w.ticks[o.clock.id].shares[:len(w.round)] {
		if s := w.round[place].stream; rows.count > 0 && (s.err == nil || o.onEvents) {
			start, size := o.from.offset+rows.offset*o.from.words, rows.count*o.from.words
			s.sink.Emit(o.port, rows.first, rows.count, w.arena[start:start+size:start+size])
		}
	}
}

// Finish fuses, orders and places the steps, and returns the plan.
func (b *Builder) Finish(hash [32]byte, hadHash func([32]byte) bool, demands []Demand) (*Model, error) {
	if b.err != nil {
		return nil, b.err
	}
	m := b.model
	m.hash, m.hadHash, m.demands = hash, hadHash, demands
	tuning, err := m.Tune(nil)
	if err != nil {
		return nil, err
	}
	m.tuning = tuning
	b.markEventSteps()
	b.dropUnread()
	b.fuse()
	b.stagger()
	b.findWideFilters()
	b.takePixelsInPairs()
	m.phases = b.schedule()
	b.pack()
	m.isolateBulkySteps()
	if err := b.size(); err != nil {
		return nil, err
	}
	m.skipZeros()
	m.gatherWeights()
	m.prefetchWeights()
	m.large = m.isLarge()
	for _, buf := range b.buffers {
		buf.writer, buf.readers, buf.transposed = nil, nil, nil
	}
	return m, nil
}

// Fits reports whether a step that reads so many values for one row is within the limit.
func (b *Builder) Fits(elements int64) bool {
	if elements > limit.WireElements {
		b.fail(fault.PlanTooLarge, "one row reads %d values, past the limit of %d", elements, limit.WireElements)
	}
	return b.err == nil
}
