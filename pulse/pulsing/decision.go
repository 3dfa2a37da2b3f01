package pulsing

import (
	"math"
	"slices"

	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/sym"
)

// Decider is a Stepper that emits one wire of events, under settings that each stream may choose.
type Decider interface {
	// Settings returns the op's own values, by key.
	Settings() map[string]string
	// Tune returns its rule for a value of every key or, given nil, for the op's own. read holds the
	// labels of each input. The rule's Decide is a Decide, and its Latest is nil if it passes times on.
	Tune(values map[string]string, read [][]string) (plan.Rule, error)
	// Heard returns how many of its rows are timed within an input of length T, if it times them itself.
	Heard() (rows sym.Dim, times bool)
	// EarlierState returns how many values its state had in Pulsed's first version.
	EarlierState() int
	// Capped returns what reads from its state the count of events past its cap, or nil if it has none.
	Capped() func(state []int64) int64
}

// Decide is a Decider's step. If blind is set, the input has broken off, and c.In must not be read.
type Decide func(c *pulse.Call, blind bool)

// awaitTimes holds back the rows of an output until the input has reached their times. Only then is
// it sure that no event lies past the end: a model may give rows for input that has yet to come.
func (r *Rule) awaitTimes(typed, pulsed *pulse.Wire) *pulse.Wire {
	ready := pulsed.Queue.Ready.Min(heardOf(typed, pulsed.Queue.Ready))
	if ready.Equal(pulsed.Queue.Ready) {
		return pulsed
	}
	return r.taps(taps{Window: Rows(0, 1), ready: ready, length: pulsed.Queue.Length}, pulsed)
}

// heardOf lowers a count of rows to those that are timed within the input, for every decision behind w.
func heardOf(w *pulse.Wire, rows sym.Dim) sym.Dim {
	if w.Type != pulse.Events || w.Node == nil {
		return rows
	}
	if op, decides := w.Node.Op.(Decider); decides {
		if heard, times := op.Heard(); times {
			return rows.Min(heard)
		}
	}
	for _, in := range w.Node.Inputs {
		rows = heardOf(in, rows)
	}
	return rows
}

// decision describes the current node to the plan.
func (l *Lowering) decision(op Decider) plan.Decision {
	labels, makers := make([][]string, len(l.Node.Inputs)), make([]int, len(l.Node.Inputs))
	for i, in := range l.Node.Inputs {
		labels[i], makers[i] = in.Labels, l.decisionOf(in)
	}
	tune := func(values map[string]string, earlier []plan.Rule) (plan.Rule, error) {
		read, sources := slices.Clone(labels), []plan.Rule{}
		for i, maker := range makers {
			if maker != plan.NoDecision {
				read[i], sources = earlier[maker].Labels, append(sources, earlier[maker])
			}
		}
		rule, err := op.Tune(values, read)
		if rule.Latest == nil {
			rule.Latest = latestOf(sources, len(makers))
		}
		return rule, err
	}
	return plan.Decision{Settings: op.Settings(), Tune: tune, EarlierWords: 2 * op.EarlierState(), Capped: op.Capped()}
}

// latestOf bounds the times of events from several inputs. There is no bound unless each input has a rule.
func latestOf(rules []plan.Rule, inputs int) func(t int64) float64 {
	return func(t int64) (latest float64) {
		if len(rules) < inputs {
			return math.Inf(1)
		}
		for _, rule := range rules {
			latest = max(latest, rule.Latest(t))
		}
		return latest
	}
}

// decisionOf returns the index of the decision whose events w carries, through any queues.
func (l *Lowering) decisionOf(w *pulse.Wire) int {
	if index, decides := l.decisions[w.Node]; decides {
		return index
	}
	if w.Type == pulse.Events && w.Node != nil && len(w.Node.Inputs) == 1 {
		switch w.Node.Op.(type) {
		case taps, retime:
			return l.decisionOf(w.Node.Inputs[0])
		}
	}
	return plan.NoDecision
}

// decide runs one row of a decision. The inputs that vary are those of the row, in order.
func decide(c *pulse.Call, varying []int, r *plan.Row) {
	bind(c.Out[0], r.Out(0))
	length, ended := r.Length()
	blind := r.Blind()
	if blind && !ended {
		clear(c.Out[0].Ints) // What is open stays so, until the stream is interrupted.
		return
	}
	if !blind {
		for i, slot := range varying {
			bind(c.In[slot], r.In(i))
		}
		if slices.ContainsFunc(c.In[0].Floats, isUnsound) {
			r.MarkUnsound()
		}
	}
	for i, x := range c.State {
		bind(x, r.State(i))
	}
	c.Row, c.T = r.Index, length
	r.Rule().Decide.(Decide)(c, blind)
}

// isUnsound is false for -Inf, which is the logarithm of a score of 0.
func isUnsound(score float32) bool { return !(score <= math.MaxFloat32) }
