package verify

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/pulsed/pulsed/ops/submodel"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/feed"
)

// A stepModel is the op that runs a step model, or the part of a window model that windows do not share.
type stepModel interface {
	StepModel() *pulse.Graph
	StepInputs() pulse.Op
}

// locateWithin describes the node that differs inside the step model that n runs. Through the state, an
// error would reach every node, so each step is given the state that the whole sequence has there.
func (s *search) locateWithin(ctx context.Context, n *pulse.Node, op stepModel) (string, error) {
	model, g := op.StepModel(), pulse.NewGraph()
	for i, w := range g.AddAll(op.StepInputs(), s.copyInto(g, n.Inputs...)...) {
		g.Output(strconv.Itoa(i), w)
	}
	rows, err := feed.Whole(g, s.rows)
	if err != nil {
		return "", err
	}
	inner, err := newSearch(model, rows, s.sizes, stepByStep)
	if err != nil {
		return "", err
	}
	for _, out := range inner.graph.Outputs()[:len(model.Outputs())] {
		if out.Wire.Node != nil && inner.try(ctx, out.Wire.Node) == differs {
			culprit, err := inner.bisect(ctx, out.Wire.Node)
			return fmt.Sprintf("the first node that differs is %v, within %v", culprit, n), err
		}
	}
	return fmt.Sprintf("the first node that differs is %v; each of its steps agrees when it starts from the right state, so small errors add up in the state", n), ctx.Err()
}

// stepByStep returns a graph that runs a model of fixed shapes on each row of its inputs.
func stepByStep(model *pulse.Graph) *pulse.Graph {
	g := pulse.NewGraph()
	for _, source := range model.Sources() {
		g.Source(source.Name, pulse.Fact{Type: source.Type, Shape: slices.Concat(pulse.Sizes(pulse.Time), source.Shape)})
	}
	g.Output("part", g.Add(submodel.Scan(model, submodel.Carry{}), g.Sources()...))
	return g
}
