package pulsing

import (
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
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
	err       error
}

// Lower plans a pulsed graph. hadHash, unless it is nil, recognises the hashes that earlier versions gave it.
func Lower(g *pulse.Graph, hash [32]byte, hadHash func([32]byte) bool, demands []pulse.Demand) (_ *pulse.Model, err error) {
	defer fault.Recover(&err)
	nodes := g.Nodes()
	if err := checkRows(g, nodes); err != nil {
		return nil, err
	}
	if err := checkQueues(nodes); err != nil {
		return nil, err
	}
	l := &Lowering{Builder: plan.NewBuilder(), Graph: g, views: map[*pulse.Wire]plan.View{}, decisions: map[*pulse.Node]int{}}
	for _, source := range g.Sources() {
		l.views[source] = l.Input(portOf(source.Name, source), elements(source.Fact), source.Type != pulse.Float32)
	}
	for _, n := range nodes {
		l.Node = n
		l.Enter(n.Name, timingOf(n.Outputs[0]))
		l.NameState(n.Name)
		l.HoldDoubles(n.Outputs[0].Type == pulse.Float64)
		for i, view := range l.lowerNode() {
			l.views[n.Outputs[i]] = view
		}
		if l.err != nil {
			return nil, fault.Wrap(l.err, fault.BadValue, "%v", n)
		} else if l.Err() != nil {
			return nil, l.Err()
		}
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
	l.Keep(l.carried, next)
	checks := make([]plan.Demand, len(demands))
	for i, d := range demands {
		checks[i] = plan.Demand(d)
	}
	model, err := l.Finish(hash, hadHash, checks)
	return (*pulse.Model)(model), err
}

func checkRows(g *pulse.Graph, nodes []*pulse.Node) error {
	wires, total := g.Sources(), 0
	for _, n := range nodes {
		wires = append(wires, n.Outputs...)
	}
	for _, w := range wires {
		if total += elements(w.Fact); elements(w.Fact) > limit.RowElements || total > limit.PlannedElements {
			return fault.New(fault.PlanTooLarge, "with rows of %v from %v, the model is past the limit of %d elements in one row, or %d in one row of every wire",
				w.Fact, w.Node, limit.RowElements, limit.PlannedElements)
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
			if bytes += 4 * float64(rows) * float64(elements(n.Inputs[i].Fact)); bytes > limit.StateBytes {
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
		return []plan.View{{Wide: l.Node.Outputs[0].Type != pulse.Float32}}
	}
	if op, ok := l.Node.Op.(Lowerer); ok && !slices.ContainsFunc(l.Node.Inputs, empty) {
		if views := op.Lower(l); views != nil {
			return views
		}
	}
	return l.opaque()
}

func wordsOf(x *pulse.Tensor) []float32 {
	if x.Type == pulse.Float32 {
		return x.Floats
	}
	return plan.Words(x.Ints)
}

func (l *Lowering) viewOf(w *pulse.Wire) plan.View {
	if w.Value != nil {
		return l.Constant(wordsOf(w.Value), w.Type != pulse.Float32)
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

// Move lowers an op that only rearranges the elements of the given inputs, by evaluating it on their
// references. It returns nil if some other input is not a constant.
func (l *Lowering) Move(data ...int) []plan.View {
	in := make([]*pulse.Tensor, len(l.Node.Inputs))
	for i := range in {
		if in[i] = l.Value(i); slices.Contains(data, i) {
			in[i] = &pulse.Tensor{Type: pulse.Int64, Shape: l.Shape(i), Ints: l.In(i).Refs}
		} else if in[i] == nil {
			return nil
		}
	}
	out := pulse.NewTensor(pulse.Int64, l.OutShape()...)
	l.err = l.Node.Op.Eval(&pulse.Call{In: in, Out: []*pulse.Tensor{out}})
	return []plan.View{{Refs: out.Ints, Wide: l.Node.Outputs[0].Type != pulse.Float32}}
}
