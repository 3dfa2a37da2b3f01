package verify

import (
	"context"
	"fmt"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/pulse"
)

type verdict int

const (
	untried verdict = iota
	// presumed is said of a node before one that agrees, which may yet have hidden its error.
	presumed
	agrees
	differs
	// hidden is said of a node whose result cannot be an output, such as attention's T×T scores.
	hidden
)

// A search bisects a graph. Each trial compiles only what leads to one node, and makes that the
// output, so that everything before it is fused as it is in the model.
type search struct {
	graph   *pulse.Graph // a copy, with an output for every wire
	outputs map[*pulse.Wire]int
	rows    []*pulse.Tensor
	sizes   []int
	// streaming turns a part of the graph into one that takes the rows.
	streaming func(part *pulse.Graph) *pulse.Graph
	verdicts  map[*pulse.Node]verdict
}

func newSearch(g *pulse.Graph, rows []*pulse.Tensor, sizes []int, streaming func(*pulse.Graph) *pulse.Graph) (*search, error) {
	twin, err := pulse.RunPasses(g, nil, nil)
	if err != nil {
		return nil, err
	}
	s := &search{twin, map[*pulse.Wire]int{}, rows, sizes, streaming, map[*pulse.Node]verdict{}}
	wires, count := slices.Clone(twin.Sources()), len(twin.Outputs())
	for _, n := range twin.Nodes() {
		wires = append(wires, n.Outputs...)
	}
	for i, w := range wires {
		twin.Output(fmt.Sprintf("\x00%d", count+i), w)
		s.outputs[w] = count + i
	}
	return s, nil
}

// locate describes a node that differs although the nodes that it reads agree.
func locate(ctx context.Context, g *pulse.Graph, rows []*pulse.Tensor, found *difference) (string, error) {
	s, err := newSearch(g, rows, found.sizes, func(part *pulse.Graph) *pulse.Graph { return part })
	if err != nil {
		return "", err
	}
	last := s.graph.Outputs()[found.output].Wire.Node
	if last == nil {
		return "no node makes it", nil
	}
	culprit, err := s.bisect(ctx, last)
	if err != nil {
		return "", err
	}
	if op, steps := culprit.Op.(stepModel); steps {
		return s.locateWithin(ctx, culprit, op)
	}
	return fmt.Sprintf("the first node that differs is %v", culprit), nil
}

// bisect goes back from a node that differs to the first one that does.
func (s *search) bisect(ctx context.Context, culprit *pulse.Node) (*pulse.Node, error) {
	nodes := s.graph.Nodes()
	for ctx.Err() == nil {
		before := ancestors(culprit)
		suspects := slices.DeleteFunc(slices.Clone(nodes), func(n *pulse.Node) bool { return !before[n] || s.verdicts[n] != untried })
		if len(suspects) == 0 {
			suspects = s.presumedInputs(culprit)
		}
		if len(suspects) == 0 {
			return culprit, nil
		}
		n := suspects[len(suspects)/2]
		s.verdicts[n] = s.try(ctx, n)
		switch s.verdicts[n] {
		case differs:
			culprit = n
		case agrees:
			for earlier := range ancestors(n) {
				s.verdicts[earlier] = max(s.verdicts[earlier], presumed)
			}
		}
	}
	return nil, ctx.Err()
}

func ancestors(n *pulse.Node) map[*pulse.Node]bool {
	return reach(n, func(*pulse.Node) bool { return true })
}

// reach returns the nodes that n reads, and goes on from those that it may pass.
func reach(n *pulse.Node, pass func(*pulse.Node) bool) map[*pulse.Node]bool {
	seen := map[*pulse.Node]bool{}
	for queue := []*pulse.Node{n}; len(queue) > 0; queue = queue[1:] {
		for _, in := range queue[0].Inputs {
			if in.Node != nil && !seen[in.Node] {
				seen[in.Node] = true
				if pass(in.Node) {
					queue = append(queue, in.Node)
				}
			}
		}
	}
	return seen
}

// presumedInputs returns the nearest nodes before n that could be tried, and have not been.
func (s *search) presumedInputs(n *pulse.Node) []*pulse.Node {
	nearest := reach(n, func(n *pulse.Node) bool { return s.verdicts[n] == hidden })
	return slices.DeleteFunc(s.graph.Nodes(), func(n *pulse.Node) bool { return !nearest[n] || s.verdicts[n] != presumed })
}

func (s *search) try(ctx context.Context, n *pulse.Node) verdict {
	result := hidden
	for _, w := range n.Outputs {
		switch found, err := s.compareWire(ctx, w); {
		case found != nil:
			return differs
		case err == nil:
			result = agrees
		}
	}
	return result
}

func (s *search) compareWire(ctx context.Context, w *pulse.Wire) (found *difference, err error) {
	defer fault.Recover(&err)
	part := pulse.NewGraph()
	part.Output("part", s.copyInto(part, w)[0])
	part = s.streaming(part)
	model, err := ops.Compile(part)
	if err != nil {
		return nil, err
	}
	_, found, err = compare(ctx, part, model, s.rows, s.sizes)
	return found, err
}

// copyInto gives an empty graph the same sources, and returns its copies of the wires.
func (s *search) copyInto(part *pulse.Graph, wires ...*pulse.Wire) (copies []*pulse.Wire) {
	for _, source := range s.graph.Sources() {
		part.Source(source.Name, source.Fact)
	}
	all := part.Inline(s.graph, part.Sources()...)
	for _, w := range wires {
		if w.Value != nil {
			copies = append(copies, part.Const(w.Value))
		} else {
			copies = append(copies, all[s.outputs[w]])
		}
	}
	return copies
}
