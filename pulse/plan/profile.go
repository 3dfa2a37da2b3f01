package plan

import (
	"time"

	"github.com/pulsed/pulsed/pulse/sym"
)

// StepInfo describes one step of a plan.
type StepInfo struct {
	Node, Kernel string
	// NodeNumber counts the pulsed graph's nodes from 1. It is 0 for a port's step.
	NodeNumber int
	// Loop is set if the step lies on a cycle through state, and so takes one row per stream at a time.
	Loop bool
	// Work is the multiply-adds per hop of one stream.
	Work float64
	// WeightBytes leaves out the weights that an earlier step holds.
	WeightBytes int
	// Integer is set if that work is on integers.
	Integer bool
}

// Steps describes the plan, in the order it runs.
func (m *Model) Steps() (infos []StepInfo) {
	for _, p := range m.phases {
		for _, s := range p.steps {
			rise, per := sym.Rate(s.clock.ready)
			product, ofBytes := s.action.(interface{ multipliesIntegers() bool })
			integer := ofBytes && product.multipliesIntegers()
			info := StepInfo{s.node, s.kernel, s.number, p.loop, s.work * float64(rise*m.hop) / float64(per), s.weights, integer}
			if s.sharesWeights {
				info.WeightBytes = 0
			}
			infos = append(infos, info)
		}
	}
	return infos
}

func (m *byteMatrix) multipliesIntegers() bool {
	return m.packed != nil && m.packed.MultipliesIntegers()
}

func (a *recurrence) multipliesIntegers() bool { return a.bytes.multipliesIntegers() }

// StateInfo describes one named part of a stream's state.
type StateInfo struct {
	Name, Node string
	NodeNumber int
	Bytes      int
}

// State describes a stream's state.
func (m *Model) State() (infos []StateInfo) {
	for _, s := range m.slots {
		infos = append(infos, StateInfo{s.name, s.node, s.number, 4 * s.rows * s.words})
	}
	return infos
}

// Profile adds up the time that a worker spends in each step.
type Profile struct {
	// Spent is indexed like Steps. It includes one reading of the clock per call.
	Spent []time.Duration
	Calls []int

	places map[*step]int
	start  time.Time
}

// StartProfile makes the worker time its steps from now on.
func (w *Worker) StartProfile() *Profile {
	p := &Profile{places: map[*step]int{}, start: time.Now()}
	for _, phase := range w.model.phases {
		for _, s := range phase.steps {
			p.places[s] = len(p.places)
		}
	}
	p.Spent, p.Calls = make([]time.Duration, len(p.places)), make([]int, len(p.places))
	w.profile = p
	return p
}

func (p *Profile) time(w *Worker, s *step, rows span) {
	place := p.places[s]
	w.profile = nil
	before := time.Since(p.start)
	w.runStep(s, rows)
	p.Spent[place] += time.Since(p.start) - before
	p.Calls[place]++
	w.profile = p
}
