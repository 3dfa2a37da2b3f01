package pulse

import (
	"maps"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/sym"
)

// Eval computes a typed graph on whole inputs, given by name, with plain code that is independent
// of the kernels. It is the definition of what a stream must give. The results may share memory
// with the inputs and the graph's constants.
func (g *Graph) Eval(inputs map[string]*Tensor) (map[string]*Tensor, error) {
	if g.err != nil {
		return nil, g.err
	}
	if err := g.reload(); err != nil {
		return nil, err
	}
	t, err := g.lengthOf(inputs)
	if err != nil {
		return nil, err
	}
	nodes := g.Nodes()
	if slices.ContainsFunc(nodes, func(n *Node) bool { _, whole := n.Op.(composite); return whole && n.typed() }) {
		// They were wired before their inputs were typed. Only their parts know what they demand.
		twin, _ := clone(g)
		return twin.Eval(inputs)
	}
	if t == 0 && slices.ContainsFunc(g.sources, func(w *Wire) bool { return w.TimeAxis() >= 0 }) {
		return g.emptyOutputs(), nil
	}
	if err := plan.CheckLength(PlanDemands(g.demands), t); err != nil {
		return nil, err
	}
	values, waiting := map[*Wire]*Tensor{}, map[*Wire]int{}
	for _, source := range g.sources {
		values[source] = inputs[source.Name]
	}
	valueOf := func(w *Wire) *Tensor {
		if w.Value != nil {
			return w.Value
		}
		return values[w]
	}
	for _, n := range nodes {
		for _, in := range n.Inputs {
			waiting[in]++
		}
	}
	for _, n := range nodes {
		in, facts := make([]*Tensor, len(n.Inputs)), make([]Fact, len(n.Outputs))
		for i, w := range n.Inputs {
			in[i] = valueOf(w)
			if in[i] == nil {
				return nil, fault.New(fault.BadGraph, "%v: input %d is not connected", n, i)
			}
			waiting[w]--
			if waiting[w] == 0 && w.exposed == 0 {
				delete(values, w)
			}
		}
		for i, w := range n.Outputs {
			facts[i] = w.Fact
		}
		out, err := evaluate(n.Op, in, facts, t)
		if err != nil {
			return nil, fault.Wrap(err, fault.BadValue, "%v", n)
		}
		for i, w := range n.Outputs {
			values[w] = out[i]
		}
	}
	results := map[string]*Tensor{}
	for _, out := range g.outputs {
		results[out.Name] = valueOf(out.Wire)
	}
	return results, nil
}

func (g *Graph) emptyOutputs() map[string]*Tensor {
	results := map[string]*Tensor{}
	for _, out := range g.outputs {
		shape, _ := out.Wire.at(0).Static()
		if axis := out.Wire.TimeAxis(); axis >= 0 {
			shape[axis] = 0
		} else {
			shape = slices.Insert(shape, 0, 0)
		}
		results[out.Name] = NewTensor(out.Wire.Type, shape...)
	}
	return results
}

// reshaper marks an op whose output has its input's elements in the same order, and so may share them.
type reshaper interface{ KeepsOrder() }

func evaluate(op Op, in []*Tensor, facts []Fact, t int64) (out []*Tensor, err error) {
	defer fault.Recover(&err)
	for _, f := range facts {
		sized := f.at(t)
		if err := checkSize(sized); err != nil {
			return nil, err
		}
		shape, _ := sized.Static()
		if _, reshapes := op.(reshaper); reshapes {
			same := *in[0]
			same.Shape = shape
			if same.wellFormed() {
				return []*Tensor{&same}, nil
			}
		}
		out = append(out, NewTensor(f.Type, shape...))
	}
	if err := op.Eval(&Call{In: in, Out: out, T: t}); err != nil {
		return nil, err
	}
	return out, nil
}

func (f Fact) at(t int64) Fact {
	f.Shape = slices.Clone(f.Shape)
	for i, d := range f.Shape {
		f.Shape[i] = sym.Const(d.At(t))
	}
	return f
}

// lengthOf finds T, and checks the inputs against the sources.
func (g *Graph) lengthOf(inputs map[string]*Tensor) (int64, error) {
	var t int64
	for _, source := range g.sources {
		x := inputs[source.Name]
		switch axis := source.TimeAxis(); {
		case !source.Typed():
			return 0, fault.New(fault.BadGraph, "input %q has the partial fact %v", source.Name, source.Fact)
		case x == nil:
			return 0, fault.New(fault.InputShape, "input %q is missing; given are: %s",
				source.Name, fault.Alternatives(source.Name, slices.Collect(maps.Keys(inputs))))
		case axis >= 0 && axis < len(x.Shape):
			least, _ := sym.Next(source.Shape[axis].Plus(-x.Shape[axis]), 0)
			t = max(t, least)
		}
	}
	for _, source := range g.sources {
		x := inputs[source.Name]
		if !x.wellFormed() || !x.Fact().agrees(source.at(t)) {
			return 0, fault.New(fault.InputShape, "input %q is %v, and the model takes %v", source.Name, x.Fact(), source.Fact)
		}
	}
	return t, nil
}
