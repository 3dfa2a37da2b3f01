package inspect

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/pipeline"
)

// Part describes a stage of a pipeline, or a node of the source model, by its result and its cost.
type Part struct {
	Name string `json:"name"`
	// Ops are what a node computes with.
	Ops []string `json:"ops,omitempty"`
	Signal
	StateBytes   int     `json:"state_bytes"`
	WeightBytes  int     `json:"weight_bytes"`
	MultiplyAdds float64 `json:"multiply_adds"`
	// Kernels has the busiest first. It is empty for a part that is a view, or fused into another.
	Kernels []string `json:"kernels"`
	// OnPath is set on the path that sets the latency.
	OnPath bool `json:"on_latency_path"`
}

// Explain is Describe with the stages, the nodes and the latency, which it reads from the pulsed graph g.
func Explain(p *pipeline.Pipeline, g *pulse.Graph) Report {
	costs := planCosts((*plan.Model)(p.Model), g)
	r, path := Describe(p), latestPath(g)
	e := explainer{clock: clockOf(g, stream.RateOf(p.Inputs[0]).Hertz()), costs: costs, path: path.nodes()}
	r.Latency = path.describe(e.clock, pipeline.Tails(p))
	nodes, leading := innerNodes(g)
	for _, group := range groupBy(nodes, leading, sourceNodes(nodes)) {
		part := e.describe(group.result.Name, group)
		part.Ops = mainOps(group)
		r.Nodes = append(r.Nodes, part)
	}
	if p.File == nil {
		for _, group := range groupBy(nodes, leading, stageOf) {
			r.Stages = append(r.Stages, e.describe(stageOf(group.result), group))
		}
	}
	return r
}

// A cost is a pulsed node's share of the plan.
type cost struct {
	steps      []plan.StepInfo
	stateBytes int
}

// planCosts shares out a plan among the nodes of the graph that it was made from.
func planCosts(model *plan.Model, g *pulse.Graph) map[*pulse.Node]*cost {
	nodes := g.Nodes()
	byNumber, byNode := make([]cost, 1+len(nodes)), map[*pulse.Node]*cost{}
	for i, n := range nodes {
		byNode[n] = &byNumber[1+i]
	}
	for _, step := range model.Steps() {
		byNumber[step.NodeNumber].steps = append(byNumber[step.NodeNumber].steps, step)
	}
	for _, part := range model.State() {
		byNumber[part.NodeNumber].stateBytes += part.Bytes
	}
	return byNode
}

// innerNodes leaves out the node that pulsing puts before each output. The leading ones feed an
// output, and the rest only the state of later rows.
func innerNodes(g *pulse.Graph) (nodes []*pulse.Node, leading int) {
	closing := map[*pulse.Node]bool{}
	for _, out := range g.Outputs() {
		closing[out.Wire.Node] = true
	}
	for _, n := range g.Nodes() {
		if closing[n] {
			leading = len(nodes)
		} else {
			nodes = append(nodes, n)
		}
	}
	return nodes, leading
}

func stageOf(n *pulse.Node) string {
	stage, _, _ := strings.Cut(n.Name, "/")
	return stage
}

// sourceNodes maps the pulsed nodes that came of one source node to one of them. They have its name
// and are wired together; the name alone would not do, since files and stages repeat names.
func sourceNodes(nodes []*pulse.Node) func(*pulse.Node) *pulse.Node {
	joined := map[*pulse.Node]*pulse.Node{}
	root := func(n *pulse.Node) *pulse.Node {
		for joined[n] != nil {
			n = joined[n]
		}
		return n
	}
	for _, n := range nodes {
		for _, in := range n.Inputs {
			if in.Node != nil && in.Node.Name == n.Name && root(in.Node) != root(n) {
				joined[root(n)] = root(in.Node)
			}
		}
	}
	return root
}

// A group is the pulsed nodes of one part.
type group struct {
	members []*pulse.Node
	// result is the last member that feeds an output or, with none, the last of all.
	result *pulse.Node
}

// groupBy gathers the nodes that have the same key, in the order of the groups' results.
func groupBy[K comparable](nodes []*pulse.Node, leading int, key func(*pulse.Node) K) (groups []group) {
	members, result := map[K][]*pulse.Node{}, map[K]int{}
	for i, n := range nodes {
		k := key(n)
		if last, seen := result[k]; !seen || i < leading || last >= leading {
			result[k] = i
		}
		members[k] = append(members[k], n)
	}
	for i, n := range nodes {
		if k := key(n); result[k] == i {
			groups = append(groups, group{members[k], n})
		}
	}
	return groups
}

var layoutOps = []string{"Pass", "Release", "Reshape", "Transpose"}

// mainOps names a group's ops, without the plumbing around them unless that is all there is.
func mainOps(group group) []string {
	var names []string
	for _, n := range group.members {
		if !slices.Contains(names, n.Op.Name()) {
			names = append(names, n.Op.Name())
		}
	}
	for _, plumbing := range slices.Concat(layoutOps, []string{"Carry", "Taps"}) {
		if i := slices.Index(names, plumbing); i >= 0 && len(names) > 1 {
			names = slices.Delete(names, i, i+1)
		}
	}
	return names
}

type explainer struct {
	clock
	costs map[*pulse.Node]*cost
	path  map[*pulse.Node]bool
}

func (e explainer) describe(name string, group group) Part {
	part, work := Part{Name: name, Signal: e.signal(group.result.Outputs[0]), Kernels: []string{}}, map[string]float64{}
	for _, n := range group.members {
		// Two parts that start by laying out one wire alike share those nodes, under the first one's name.
		part.OnPath = part.OnPath || e.path[n] && (n == group.result || !slices.Contains(layoutOps, n.Op.Name()))
		part.StateBytes += e.costs[n].stateBytes
		for _, step := range e.costs[n].steps {
			if _, seen := work[step.Kernel]; !seen {
				part.Kernels = append(part.Kernels, step.Kernel)
			}
			work[step.Kernel] += step.Work
			part.MultiplyAdds += step.Work
			part.WeightBytes += step.WeightBytes
		}
	}
	slices.SortStableFunc(part.Kernels, func(a, b string) int { return cmp.Compare(work[b], work[a]) })
	return part
}
