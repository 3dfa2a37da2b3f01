package plan

import (
	"fmt"
	"runtime"
	"sync/atomic"
	"unsafe"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/memory"
	"github.com/pulsed/pulsed/pulse/sym"
)

// Model is a finished plan.
type Model struct {
	inputs, outputs []Port
	demands         []Demand
	hash            [32]byte
	hadHash         func([32]byte) bool // in an earlier version; it may be nil
	prefill         Prefill
	decisions       []Decision
	tuning          *Tuning // its own settings

	clocks  []*clock
	inlets  []*buffer
	phases  []phase
	slots   []*slot
	initial []float32 // a new stream's state

	hop, block int64 // in units of T: the outputs' period, and the most of one stream in a round
	sizes      workerSizes
	large      bool // enough to be spread over cores
	idle       []atomic.Pointer[Worker]
	// slab is what is left behind the weights, until the first worker takes it.
	slab atomic.Pointer[memory.Slab]
}

// Timing says how many rows a wire has had, as functions of the input's length T.
type Timing struct {
	// Ready holds while the input goes on, and Length once it has ended.
	Ready, Length sym.Dim
}

// Port is an input or output.
type Port struct {
	Timing
	Name   string
	Type   uint8
	Row    []int
	Axis   int
	Labels []string
	// Decision is the index of the decision whose events an output carries, or NoDecision.
	Decision int

	words int
}

// Demand is a condition on the length at which a signal ends.
type Demand struct {
	Node, Reason string
	Margin       sym.Dim
	Check        interface{ Holds(length int64) bool }
}

func (d Demand) failsCheck(t int64) bool { return d.Check != nil && !d.Check.Holds(t) }

// CheckLength returns an error if a signal of length t breaks one of the demands.
func CheckLength(demands []Demand, t int64) error {
	d, broken := firstBroken(demands, t)
	if !broken {
		return nil
	}
	problem, advice := "too short", ""
	if least, _, settles := sym.Settled(d.Margin); settles && least < 0 || d.Check != nil {
		problem = "not one that the model takes"
	}
	if fits, found := nextLength(demands, t); found {
		advice = fmt.Sprintf("; the next length that suits the model is %d", fits)
	}
	return fault.New(fault.InputLength, "the input's length of %d steps is %s: node %q needs %s%s", t, problem, d.Node, d.Reason, advice)
}

func firstBroken(demands []Demand, t int64) (Demand, bool) {
	for _, d := range demands {
		if d.Margin.At(t) < 0 || d.failsCheck(t) {
			return d, true
		}
	}
	return Demand{}, false
}

// nextLength returns the first length from t on that meets all the demands. It gives up after some
// rounds, since demands may contradict each other.
func nextLength(demands []Demand, t int64) (int64, bool) {
	const rounds = 64
	for range rounds {
		before := t
		for _, d := range demands {
			if d.failsCheck(t) {
				t++
			}
			if d.Margin.At(t) >= 0 {
				continue
			}
			next, found := sym.Next(d.Margin, t)
			if !found {
				return 0, false
			}
			t = next
		}
		if t == before {
			return t, true
		}
	}
	return 0, false
}

// A clock is a count of rows that several buffers and steps share.
type clock struct {
	id       int
	ready    sym.Dim
	owed     int64 // the most rows in a flush
	capacity int   // the most rows in a round
	owners   bool  // some step asks which stream a row belongs to
}

// A phase is a run of steps on one clock. Those of a loop feed state back, so they take one row of each stream at a time.
type phase struct {
	steps []*step
	loop  bool
	// byRow is set if each row goes through all the steps before the next.
	byRow bool
	// recurrence is the place of the one step that computes in such a loop, or 0.
	recurrence int
}

// Inputs returns the input ports.
func (m *Model) Inputs() []Port { return m.inputs }

// Outputs returns the output ports.
func (m *Model) Outputs() []Port { return m.outputs }

// Hop returns the period of the outputs, in units of T.
func (m *Model) Hop() int64 { return m.hop }

// Block returns the most units of T that a round takes of one stream.
func (m *Model) Block() int64 { return m.block }

// StateBytes returns the size of one stream's state.
func (m *Model) StateBytes() int { return 4 * len(m.initial) }

// Hash identifies the structure of the model.
func (m *Model) Hash() [32]byte { return m.hash }

// Accepts reports whether state that was stored under a hash suits the model.
func (m *Model) Accepts(hash [32]byte) bool {
	return hash == m.hash || (m.hadHash != nil && m.hadHash(hash))
}

// borrow takes an idle worker without a lock. A sync.Pool would drop them at each collection.
func (m *Model) borrow() *Worker {
	for i := range m.idle {
		if w := m.idle[i].Swap(nil); w != nil {
			return w
		}
	}
	return m.NewWorker()
}

func (m *Model) giveBack(w *Worker) {
	for i := range m.idle {
		if m.idle[i].CompareAndSwap(nil, w) {
			return
		}
	}
}

func idleWorkers() []atomic.Pointer[Worker] {
	return make([]atomic.Pointer[Worker], 2*runtime.GOMAXPROCS(0))
}

// Words views int64 values as words.
func Words(ints []int64) []float32 { return memory.As[float32](ints) }

// Ints is the inverse of Words.
func Ints(words []float32) []int64 { return memory.As[int64](words) }

// aligned returns zeroed words that start on a cache line.
func aligned(n int) []float32 {
	words := make([]float32, n+lineWords)
	skip := int(-uintptr(unsafe.Pointer(&words[0])) % (4 * lineWords) / 4)
	return words[skip : skip+n]
}

const lineWords = 16

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }
