package decision

import (
	"fmt"
	"slices"

	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/event"
	"github.com/pulsed/pulsed/pulse/sym"
)

// Snapshots from Pulsed's first version bear a hash that covers the decisions' settings. This file
// spells a graph as that version did, so that they are recognised. Its texts are a stored format.

// A version1Decision is how a decision printed.
type version1Decision struct {
	parameters string
	// slots returns the most events in a step, given the sum of those of its inputs.
	slots func(read int) int
	// state is the number of values that it kept, if that was fewer.
	state int
}

func version1Scores(slots int, format string, args ...any) version1Decision {
	return version1Decision{parameters: fmt.Sprintf(format, args...), slots: func(int) int { return slots }}
}

func version1Timeline(t timeline) string {
	return fmt.Sprintf("{TimeBase:{Rate:%v Offset:%v} Steps:%d Samples:%d Origin:%d}", t.Rate, t.Offset, t.Steps, t.Samples, t.version1First)
}

// version1First returns the sample at which step 0 stood: the one that brings it into being.
func version1First(length pulse.Dim) int64 {
	steps, samples := sym.Rate(length)
	// Past its head, the length is free of the effects of the start.
	head, _, _ := sym.Tail(length)
	turns := length.At(head)/steps + 1
	needed, _ := sym.Next(length.Sub(sym.Const(turns*steps+1)), head)
	return needed - 1 - turns*samples
}

func version1Segments(rule SegmentRule, t timeline, labels int) version1Decision {
	t.uneven = nil // Its durations counted steps at their mean rate.
	old := version1Scores(labels, "{SegmentRule:{On:%v Off:%v MinDuration:%v MinSilence:%v Padding:%v} timeline:%s leastSteps:%d leastGap:%d}",
		rule.On, rule.Off, rule.MinDuration, rule.MinSilence, rule.Padding,
		version1Timeline(t), t.stepsFor(rule.MinDuration), t.stepsFor(max(rule.MinSilence, rule.Padding)))
	old.state = runStateLen * labels
	return old
}

func version1Triggers(rule TriggerRule, t timeline, labels int) version1Decision {
	return version1Scores(labels, "[{Threshold:%v Refractory:%v} %s]", rule.Threshold, rule.Refractory, version1Timeline(t))
}

func version1Classify(rule ClassRule, t timeline) version1Decision {
	return version1Scores(2, "[{Smoothing:%v Threshold:%v} %s]", rule.Smoothing, rule.Threshold, version1Timeline(t))
}

func version1Tokens(blank int, t timeline) version1Decision {
	return version1Scores(1, "[{Blank:%d} %s]", blank, version1Timeline(t))
}

// Renumber moves the steps that the state refers to, for a stream that was stored before its
// pipeline put so many more steps in front of the decision.
func (d *decision) Renumber(state []int64, steps int64) {
	for label := range d.Row.Labels {
		switch d.OpName {
		case "Triggers":
			if until := &state[2*label+quietUntil]; *until != 0 {
				*until += steps
			}
		case "Segments":
			state[label*runStateLen+runFirst] += steps
			state[label*runStateLen+runAfter] += steps
		}
	}
}

// Version1Graph returns a copy of g that prints as it did, or nil if it has no decisions, or one of a
// later kind. The copy cannot run.
func Version1Graph(g *pulse.Graph) *pulse.Graph {
	nodes := g.Nodes()
	if !slices.ContainsFunc(nodes, func(n *pulse.Node) bool { _, decides := n.Op.(*decision); return decides }) {
		return nil
	}
	old, copies := pulse.NewGraph(), map[*pulse.Wire]*pulse.Wire{}
	copyOf := func(w *pulse.Wire) *pulse.Wire {
		if w.Value != nil {
			return old.Const(w.Value)
		}
		return copies[w]
	}
	for _, source := range g.Sources() {
		copies[source] = old.Source(source.Name, source.Fact)
	}
	for _, n := range nodes {
		op, inputs := n.Op, make([]*pulse.Wire, len(n.Inputs))
		for i, in := range n.Inputs {
			inputs[i] = copyOf(in)
		}
		if d, decides := op.(*decision); decides {
			if d.version1.slots == nil {
				return nil
			}
			op = d.asVersion1(inputs)
		}
		old.Label(n.Name)
		outputs := old.AddAll(op, inputs...)
		if old.Err() != nil {
			return nil
		}
		for i, out := range n.Outputs {
			copies[out] = outputs[i]
		}
	}
	for _, out := range g.Outputs() {
		old.Output(out.Name, copyOf(out.Wire))
	}
	return old
}

func (d *decision) asVersion1(inputs []*pulse.Wire) pulse.Op {
	read := 0
	for _, in := range inputs {
		if in.Type == pulse.Events {
			read += int(in.Shape[1].At(0)) / event.Width
		}
	}
	old := d.Stepwise
	old.Parameters = fmt.Sprintf("{%s, labels %s}", d.version1.parameters, digest(d.Row.Labels))
	old.Row.Shape = pulse.Sizes(d.version1.slots(read) * event.Width)
	return &old
}
