package pulse

import (
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/internal/memory"
	"github.com/pulsed/pulsed/pulse/sym"
)

// infer sets the facts of n's outputs, and reports whether it folded them to constants.
func (g *Graph) infer(n *Node) (folded bool) {
	count := 1
	if several, ok := n.Op.(interface{ Outputs() int }); ok {
		count = max(several.Outputs(), 1)
	}
	facts := make([]Fact, count)
	if err := g.reload(); err != nil {
		g.Fail(err)
	}
	if g.err == nil && n.typed() {
		inferred, t, err := n.facts()
		if err == nil {
			for _, demand := range t.demands {
				demand.Node = n.Name
				g.demand(demand, n)
			}
			folded, err = g.fold(n, inferred, t.Work)
		}
		if err != nil {
			g.Fail(fault.Wrap(err, fault.BadShape, "%v on %v", n, n.inputFacts()))
		} else {
			facts = inferred
		}
	}
	for i, fact := range facts {
		if i == len(n.Outputs) {
			n.Outputs = append(n.Outputs, &Wire{Node: n, graph: g})
		}
		n.Outputs[i].Fact, n.Outputs[i].Node = fact, n
		if folded {
			n.Outputs[i].Node = nil
		}
	}
	return folded
}

func (n *Node) typed() bool {
	return !slices.ContainsFunc(n.forwardInputs(), func(w *Wire) bool { return !w.Typed() })
}

func (n *Node) inputFacts() []Fact {
	facts := make([]Fact, len(n.Inputs))
	for i, in := range n.Inputs {
		facts[i] = in.Fact
	}
	return facts
}

// narrowTaker marks an op that can read narrow tensors. Any other would look for their elements in Ints.
type narrowTaker interface{ TakesNarrow() }

// facts asks the op for its outputs' facts. Rows pass on their inputs' timing unless the op sets it.
func (n *Node) facts() (facts []Fact, t *Typing, err error) {
	defer fault.Recover(&err)
	t = &Typing{In: n.inputFacts()}
	if _, takes := n.Op.(narrowTaker); !takes && slices.ContainsFunc(t.In, func(f Fact) bool { return f.Type.Narrow() }) {
		return nil, nil, fault.New(fault.BadType, "it takes no integers of one or two bytes; cast them first")
	}
	facts, err = n.Op.Infer(t)
	if err != nil {
		return nil, nil, err
	}
	if len(facts) == 0 {
		return nil, nil, fault.New(fault.BadGraph, "it has no output")
	}
	facts = slices.Clone(facts)
	pulsed := slices.IndexFunc(t.In, func(f Fact) bool { return f.Queue != nil })
	for i := range facts {
		facts[i].Value = nil
		if facts[i].Queue == nil && pulsed >= 0 {
			queue := t.In[pulsed].Queue
			facts[i].Queue = &Queue{Axis: -1, Ready: queue.Ready, Length: queue.Length}
		}
		if !facts[i].Typed() {
			return nil, nil, fault.New(fault.BadShape, "its output's shape %v has no exact form in the signal's length", facts[i])
		}
		if err := checkSize(facts[i]); err != nil {
			return nil, nil, err
		}
	}
	return facts, t, nil
}

func checkRank(axes int) error {
	if axes > limit.Rank {
		return fault.New(fault.TensorTooLarge, "%d axes are past the limit of %d", axes, limit.Rank)
	}
	return nil
}

func checkSize(f Fact) error {
	if err := checkRank(len(f.Shape)); err != nil {
		return err
	}
	elements := 1.0
	for _, d := range f.Shape {
		size, _, _ := sym.Settled(d)
		if sym.Grows(d) {
			rise, per := sym.Rate(d)
			size = rise / per
		} else if size < 0 {
			return fault.New(fault.BadShape, "%v has a negative size; for the time axis use pulse.Time", f)
		}
		elements *= float64(max(size, 1))
	}
	if elements > limit.Elements {
		return fault.New(fault.TensorTooLarge, "%v is past the limit of %d elements", f, limit.Elements)
	}
	return nil
}

// An asked demand is one with its node, or with none if it came with an inlined graph.
type asked struct {
	Demand
	by *Node
}

// demand records a condition. It is checked unless earlier ones imply it.
func (g *Graph) demand(d Demand, by *Node) {
	g.asked = append(g.asked, asked{d, by})
	if allowed := g.allowed.Min(sym.Holds(d.Margin).Plus(-1)); !allowed.Equal(g.allowed) || d.check != nil {
		g.allowed, g.demands = allowed, append(g.demands, d)
	}
}

// withdraw forgets what the given nodes have demanded.
func (g *Graph) withdraw(nodes map[*Node]bool) {
	if !slices.ContainsFunc(g.asked, func(a asked) bool { return nodes[a.by] }) {
		return
	}
	all := g.asked
	g.asked, g.demands, g.allowed = nil, nil, Dim{}
	for _, a := range all {
		if !nodes[a.by] {
			g.demand(a.Demand, a.by)
		}
	}
}

// timed marks an op whose result depends on T even where its inputs and shapes do not.
type timed interface{ ReadsClock() bool }

func (g *Graph) fold(n *Node, facts []Fact, work float64) (_ bool, err error) {
	defer fault.Recover(&err)
	if op, ok := n.Op.(timed); ok && op.ReadsClock() {
		return false, nil
	}
	values := make([]*Tensor, len(n.Inputs))
	for i, in := range n.Inputs {
		values[i] = in.Value
		if in.Value == nil {
			return false, nil
		}
	}
	if op, ok := n.Op.(Stepper); ok && len(op.State(n.inputFacts())) > 0 {
		return false, nil
	}
	var bytes int64
	for _, f := range facts {
		shape, static := f.Static()
		if !static || f.Queue != nil {
			return false, nil
		}
		bytes += int64((&Tensor{Shape: shape}).Len()) * int64(f.Type.Size())
	}
	if _, shares := n.Op.(reshaper); shares {
		bytes = 0
	}
	if bytes >= minUnloaded {
		memory.Reclaim()
	}
	g.foldedBytes, g.foldedWork = g.foldedBytes+bytes, g.foldedWork+work
	if g.foldedBytes > limit.FoldedBytes {
		return false, fault.New(fault.TensorTooLarge, "folding constants needs more than the limit of %d MiB", limit.FoldedBytes>>20)
	}
	if g.foldedWork > limit.FoldedWork {
		return false, fault.New(fault.TensorTooLarge, "folding constants needs more than the limit of %.0g multiply-adds", limit.FoldedWork)
	}
	results, err := evaluate(n.Op, values, facts, 0)
	for i, value := range results {
		facts[i].Value = value
	}
	return err == nil, err
}

// retype infers the given nodes, and all that follow them, anew.
func (g *Graph) retype(from []*Node) {
	var order []*Node
	done := map[*Node]bool{}
	var visit func(n *Node)
	visit = func(n *Node) {
		if finished, seen := done[n]; seen {
			if !finished {
				g.Fail(fault.New(fault.BadGraph, "%v depends on its own output", n))
			}
			return
		}
		done[n] = false
		for _, out := range n.Outputs {
			for _, reader := range out.readers {
				visit(reader)
			}
		}
		done[n], order = true, append(order, n)
	}
	for _, n := range from {
		visit(n)
	}
	g.withdraw(done)
	for _, n := range slices.Backward(order) {
		g.infer(n)
	}
}
