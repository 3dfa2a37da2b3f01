package pulsing

import (
	"cmp"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/internal/memory"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
)

// Lowerer is an op that runs on the kernels, or with no step at all.
type Lowerer interface {
	// Lower returns a view of each output, or nil to have Eval called on each row.
	Lower(l *Lowering) []plan.View
}

// Lowering is a pulsed node that is being planned.
type Lowering struct {
	*plan.Builder
	Node *pulse.Node
	// Graph is all that is being planned. Sensitive is for ops to note the wires whose rounding shows.
	Graph     *pulse.Graph
	Sensitive map[*pulse.Wire]bool

	views     map[*pulse.Wire]plan.View
	decisions map[*pulse.Node]int
	carried   []*plan.Carried
	carries   []*pulse.Node
	delays    map[*pulse.Node]*plan.Delays
	pushes    []push
	pieces    int // of all views
	err       error
}

// Lower plans a pulsed graph. hadHash, unless it is nil, recognises the hashes that earlier versions gave it.
// It calls release once it has no more need of the graph, and before it packs the weights.
func Lower(g *pulse.Graph, hash [32]byte, hadHash func([32]byte) bool, demands []pulse.Demand, release func()) (_ *pulse.Model, err error) {
	defer fault.Recover(&err)
	builder, err := addSteps(g, plan.NewBuilder(), nil)
	if err != nil {
		return nil, err
	}
	release()
	// Nothing here holds the graph any longer, so that its weights are freed as they are packed.
	model, err := builder.Finish(hash, hadHash, pulse.PlanDemands(demands))
	return (*pulse.Model)(model), err
}

// A push is a carry that is stored as delay lines.
type push struct {
	node    *pulse.Node
	delayed *plan.Delayed
}

// addSteps starts again, once, if it finds that some carried values are delay lines.
func addSteps(g *pulse.Graph, b *plan.Builder, delays map[*pulse.Node]*plan.Delays) (*plan.Builder, error) {
	nodes := g.Nodes()
	if err := cmp.Or(checkPorts(g), checkRows(g, nodes), checkQueues(nodes)); err != nil {
		return nil, err
	}
	l := &Lowering{Builder: b, Graph: g, views: map[*pulse.Wire]plan.View{}, decisions: map[*pulse.Node]int{}, delays: delays}
	for _, source := range g.Sources() {
		l.views[source] = l.Input(portOf(source.Name, source), elements(source.Fact), source.Type.Size())
	}
	unread := countReads(g, nodes)
	for i, n := range nodes {
		l.NumberNode(i + 1)
		if err := l.addNode(n); err != nil {
			return nil, err
		}
		for _, in := range n.Inputs {
			unread[in]--
			if unread[in] == 0 {
				delete(l.views, in)
			}
		}
		memory.Reclaim()
	}
	for _, out := range g.Outputs() {
		port := portOf(out.Name, out.Wire)
		port.Decision = l.decisionOf(out.Wire)
		l.Output(port, l.viewOf(out.Wire))
	}
	next := make([]plan.View, len(l.carries))
	showsTiny := tinyValuesShow(nodes)
	for i, n := range l.carries {
		next[i], l.carried[i].KeepsTiny = l.viewOf(n.Inputs[1]), showsTiny[n.Outputs[0]]
	}
	found := map[*pulse.Node]*plan.Delays{}
	for i, n := range l.carries {
		if lines := l.DelaysOf(l.carried[i], next[i]); lines != nil {
			found[n] = lines
		}
	}
	if delays == nil && len(found) > 0 {
		return addSteps(g, b.Again(), found)
	}
	l.Keep(l.carried, next)
	for _, p := range l.pushes {
		l.Push(p.delayed, l.viewOf(p.node.Inputs[1]))
	}
	return l.Builder, nil
}

// countReads counts each wire's readers, so that its view can go after the last. What is read once
// all nodes are lowered, as an output or as the next value of state, has one more.
func countReads(g *pulse.Graph, nodes []*pulse.Node) map[*pulse.Wire]int {
	reads := map[*pulse.Wire]int{}
	for _, n := range nodes {
		for _, in := range n.Inputs {
			reads[in]++
		}
		if _, carries := n.Op.(carry); carries {
			reads[n.Inputs[1]]++
		}
	}
	for _, out := range g.Outputs() {
		reads[out.Wire]++
	}
	return reads
}

func (l *Lowering) addNode(n *pulse.Node) error {
	l.Node = n
	l.Enter(n.Name, timingOf(n.Outputs[0]))
	l.NameState(n.Name)
	l.HoldDoubles(n.Outputs[0].Type == pulse.Float64)
	for i, view := range l.lowerNode() {
		l.views[n.Outputs[i]] = view
		l.pieces += view.Pieces()
	}
	switch {
	case l.err != nil:
		return fault.Wrap(l.err, fault.BadValue, "%v", n)
	case l.pieces > limit.GatheredElements:
		return fault.New(fault.PlanTooLarge, "with %v, the model is past the limit of %d elements that it gathers one by one", n, limit.GatheredElements)
	}
	return l.Err()
}

func checkPorts(g *pulse.Graph) error {
	ports := g.Outputs()
	for _, source := range g.Sources() {
		ports = append(ports, pulse.Terminal{Name: source.Name, Wire: source})
	}
	for _, port := range ports {
		if port.Wire.Type.Narrow() {
			return fault.New(fault.BadType, "%q is %v; an input or output cannot have so narrow a type, so cast it from or to i32", port.Name, port.Wire.Type)
		}
	}
	return nil
}

func checkRows(g *pulse.Graph, nodes []*pulse.Node) error {
	wires, total := g.Sources(), int64(0)
	for _, n := range nodes {
		wires = append(wires, n.Outputs...)
	}
	for _, w := range wires {
		total += int64(elements(w.Fact))
		if elements(w.Fact) > limit.WireElements || total > limit.PlannedElements {
			return fault.New(fault.PlanTooLarge, "with rows of %v from %v, the model is past the limit of %d elements in one row, or %d in one row of every wire",
				w.Fact, w.Node, limit.WireElements, int64(limit.PlannedElements))
		}
	}
	return nil
}

// checkQueues refuses too much history before the plan has allocated any of it.
func checkQueues(nodes []*pulse.Node) error {
	var bytes float64
	for _, n := range nodes {
		queue, _ := n.Op.(taps)
		for i, rows := range queue.history {
			bytes += float64(n.Inputs[i].Type.Size()) * float64(rows) * float64(elements(n.Inputs[i].Fact))
			if bytes > limit.StateBytes {
				return fault.New(fault.PlanTooLarge, "with the %d rows of %v that %v keeps, a stream's state is past the limit of %d MiB",
					rows, n.Inputs[i].Fact, n, limit.StateBytes>>20)
			}
		}
	}
	return nil
}

func portOf(name string, w *pulse.Wire) plan.Port {
	row, _ := w.Static()
	if axis := w.Queue.Axis; axis >= 0 {
		row = slices.Delete(row, axis, axis+1)
	}
	return plan.Port{Timing: timingOf(w), Name: name, Type: uint8(w.Type), Row: row, Axis: w.Queue.Axis, Labels: w.Labels}
}

func (l *Lowering) lowerNode() []plan.View {
	empty := func(w *pulse.Wire) bool { return elements(w.Fact) == 0 }
	if len(l.Node.Outputs) == 1 && empty(l.Node.Outputs[0]) {
		return []plan.View{{Size: l.Node.Outputs[0].Type.Size()}}
	}
	if op, ok := l.Node.Op.(Lowerer); ok && !slices.ContainsFunc(l.Node.Inputs, empty) {
		if views := op.Lower(l); views != nil {
			return views
		}
	}
	return l.opaque()
}

func (l *Lowering) viewOf(w *pulse.Wire) plan.View {
	if w.Value != nil {
		return l.Constant(pulse.MemoryOf(w.Value), w.Type.Size())
	}
	return l.views[w]
}

// In returns the view of an input.
func (l *Lowering) In(i int) plan.View { return l.viewOf(l.Node.Inputs[i]) }

// Value returns an input's value, or nil if it is not a constant.
func (l *Lowering) Value(i int) *pulse.Tensor { return l.Node.Inputs[i].Value }

// Shape returns the shape of an input.
func (l *Lowering) Shape(i int) []int {
	shape, _ := l.Node.Inputs[i].Static()
	return shape
}

// OutShape returns the shape of the first output.
func (l *Lowering) OutShape() []int {
	shape, _ := l.Node.Outputs[0].Static()
	return shape
}
