package submodel

import (
	"strconv"

	"github.com/pulsed/pulsed/pulse"
)

// StepModel returns the graph of one step.
func (s *ScanOp) StepModel() *pulse.Graph { return s.model }

// InlinedGraphs returns the graphs that a node of this op holds, if Pulse copies them.
func (s *ScanOp) InlinedGraphs(n *pulse.Node) []*pulse.Graph {
	switch {
	case len(n.Inputs) == 0 || n.Inputs[0].TimeAxis() != 0:
		return nil
	case s.Window != nil:
		return []*pulse.Graph{s.model, s.Window.Model}
	}
	return []*pulse.Graph{s.model}
}

// StepInputs returns an op that takes the same inputs as s. Its outputs are what each of the step
// model's inputs, state included, holds at every step, so that the steps can be examined one by one.
func (s *ScanOp) StepInputs() pulse.Op {
	exposed := *s
	exposed.model, exposed.Results = pulse.NewGraph(), nil
	for _, source := range s.model.Sources() {
		exposed.model.Source(source.Name, source.Fact)
	}
	sources, outputs := exposed.model.Sources(), s.model.Outputs()
	for i, w := range exposed.model.Inline(s.model, sources...) {
		exposed.model.Output(outputs[i].Name, w)
	}
	for i, source := range sources {
		exposed.model.Output("\x00input"+strconv.Itoa(i), source)
		exposed.Results = append(exposed.Results, len(outputs)+i)
	}
	return &exposed
}
