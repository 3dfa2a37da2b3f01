package pulsing

import (
	"github.com/pulsed/pulsed/internal/plan"
	"github.com/pulsed/pulsed/pulse"
)

// Decider is a Stepper that emits one wire of events, under settings that each stream may choose.
type Decider interface {
	// Settings returns the op's own values, by key.
	Settings() map[string]string
	// Tune returns the labels and the step for a value of every key or, given nil, for the op's own.
	// read holds the labels of each input.
	Tune(values map[string]string, read [][]string) (labels []string, step Decide, err error)
}

// Decide is a Decider's step. If blind is set, the input has broken off, and c.In must not be read.
type Decide func(c *pulse.Call, blind bool)

// decision describes the current node to the plan.
func (l *Lowering) decision(op Decider) plan.Decision {
	labels, makers := make([][]string, len(l.Node.Inputs)), make([]int, len(l.Node.Inputs))
	for i, in := range l.Node.Inputs {
		labels[i], makers[i] = in.Labels, l.decisionOf(in)
	}
	return plan.Decision{Settings: op.Settings(), Tune: func(values map[string]string, earlier []plan.Rule) (plan.Rule, error) {
		read := make([][]string, len(makers))
		for i, maker := range makers {
			if read[i] = labels[i]; maker != plan.NoDecision {
				read[i] = earlier[maker].Labels
			}
		}
		named, step, err := op.Tune(values, read)
		return plan.Rule{Labels: named, Decide: step}, err
	}}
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

// decide runs one row of a decision, at whose outputs and state c points.
func decide(c *pulse.Call, r plan.Row) {
	length, ended := r.Length()
	if r.Blind() && !ended {
		clear(c.Out[0].Ints) // What is open stays so, until the stream is interrupted.
		return
	}
	c.T = length
	r.Rule().Decide.(Decide)(c, r.Blind())
}
