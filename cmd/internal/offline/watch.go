package offline

import (
	"cmp"
	"slices"

	"github.com/pulsed/pulsed/pulse"
)

// A Watcher sees a run's inputs, as the model gets them, and its outputs. The rows that it is given
// are valid only during the call.
type Watcher interface {
	Begin(run Run)
	Input(rows pulse.Output)
	Output(out pulse.Output)
}

// Run describes the signals that a Watcher is about to see, in the order of the model's ports.
type Run struct {
	// Seconds is set if times are in seconds. Otherwise they count steps of the first input.
	Seconds         bool
	Inputs, Outputs []Signal
}

// Signal places the rows or events of one port in time.
type Signal struct {
	pulse.Port
	// Row i is at the time Start + i×Interval. An event's Time is to be multiplied by EventScale.
	Start, Interval, EventScale float64
	// Labels names the elements of a row, or the events. It is nil if they have no names.
	Labels []string
	// Unwanted is set for an output that Destination.Ports leaves out.
	Unwanted bool
}

func (s *session) beginWatching(to Destination, outputs []track, rate float64) error {
	if _, err := choose(outputs, to, nil); err != nil {
		return err
	}
	run := Run{Seconds: rate > 0}
	place := func(t track, labels []string) Signal {
		signal := Signal{Port: t.Port, Labels: labels, EventScale: 1}
		t.inputRate = cmp.Or(rate, 1)
		if s.Inputs[0].Rate == 0 {
			signal.EventScale = 1 / t.inputRate // Its events count rows, though the file may have a rate.
		}
		if t.Rows > 0 {
			signal.Start, signal.Interval = t.time(0), 1/t.rate()
		}
		return signal
	}
	for i, port := range s.in {
		columns := s.Columns[i]
		if len(s.in) == 1 && s.Read.Columns != nil {
			columns = s.Read.Columns
		}
		if len(columns) != port.Width() {
			columns = nil
		}
		run.Inputs = append(run.Inputs, place(track{Port: port}, columns))
	}
	for i, t := range outputs {
		signal := place(t, labelsOf(s.Graph, s.Graph.Outputs()[i].Wire, t.Width()))
		signal.Unwanted = to.Ports != nil && !slices.Contains(to.Ports, t.Name)
		run.Outputs = append(run.Outputs, signal)
	}
	to.Watcher.Begin(run)
	return nil
}

// labelsOf returns the labels of an output's events or, for scores, those that a decision gives them.
func labelsOf(g *pulse.Graph, output *pulse.Wire, width int) []string {
	if output.Type == pulse.Events {
		return output.Labels
	}
	for _, n := range g.Nodes() {
		if events := n.Outputs[0]; events.Type == pulse.Events && len(events.Labels) == width && stageInput(n) == output {
			return events.Labels
		}
	}
	return nil
}

// stageInput returns the wire that the stage of n reads, or nil if it reads several.
func stageInput(n *pulse.Node) *pulse.Wire {
	for before := n.Predecessor(1); before != nil && before.Name == n.Name; before = n.Predecessor(1) {
		n = before
	}
	if slices.ContainsFunc(n.Inputs[1:], func(w *pulse.Wire) bool { return w.Value == nil }) {
		return nil
	}
	return n.Inputs[0]
}

func (d Destination) showInput(rows []*pulse.Tensor) {
	for i := 0; d.Watcher != nil && i < len(rows); i++ {
		d.Watcher.Input(asOutput(i, rows[i]))
	}
}
