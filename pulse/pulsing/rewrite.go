// Package pulsing rewrites a typed graph into a pulsed one, and lowers that into a plan.
//
// In a pulsed graph every wire is a queue of rows, and ordinary ops work on one row, in which the
// time axis has size 1. Only the few primitives of this package relate one row to another.
// It knows no other operator: each brings its own rule and lowering.
//
// It is an inner package: its names may change in any release.
package pulsing

import (
	"fmt"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// Ruled is an op with a rule of its own for time.
type Ruled interface {
	// Pulse returns the pulsed outputs, or nil to leave the node to the rule for AxisWise ops.
	Pulse(r *Rule) []*pulse.Wire
}

// AxisWise is an op that treats the places along some axes independently.
type AxisWise interface {
	// IndependentAlong reports whether it does so along an axis of an input, as along a batch axis.
	IndependentAlong(in []pulse.Fact, input, axis int) bool
}

// Rule is a typed node that is being rewritten.
type Rule struct {
	// Graph is the pulsed graph.
	*pulse.Graph
	Node *pulse.Node
	// In holds the node's inputs in the pulsed graph. One with no time axis is a constant, or has a
	// single row that comes once.
	In []*pulse.Wire
}

const windowAdvice = "run the model on fixed windows instead, with --window N --hop H"

// Rewrite is the pass that pulses a typed graph.
func Rewrite(typed *pulse.Graph) (*pulse.Graph, error) {
	g := pulse.NewGraph()
	pulsed := map[*pulse.Wire]*pulse.Wire{}
	counterpart := func(w *pulse.Wire) *pulse.Wire {
		if w.Value != nil {
			return g.Const(w.Value)
		}
		return pulsed[w]
	}
	if len(typed.Sources()) == 0 {
		return nil, fault.New(fault.NeedsAxis, "the model has no input to stream")
	}
	for _, source := range typed.Sources() {
		fact, err := sourceRow(source)
		if err != nil {
			return nil, err
		}
		pulsed[source] = g.Source(source.Name, fact)
	}
	for _, n := range typed.Nodes() {
		r := &Rule{Graph: g, Node: n}
		for _, in := range n.Inputs {
			r.In = append(r.In, counterpart(in))
		}
		g.Label(n.Name)
		for i, w := range r.apply() {
			pulsed[n.Outputs[i]] = r.adopt(w, n.Outputs[i].Fact)
		}
		if g.Err() != nil {
			return nil, g.Err()
		}
	}
	for _, out := range typed.Outputs() {
		w := counterpart(out.Wire)
		g.Label(out.Name)
		if axis := out.Wire.TimeAxis(); elements(w.Fact) == 0 || (axis >= 0 && w.Shape[axis] != sym.Const(1)) {
			return nil, fault.New(fault.NoRule, "output %q is empty, or has time merged into the back of another axis; give time an axis of its own", out.Name)
		}
		if w.Value != nil {
			w = (&Rule{Graph: g}).Spread(w, sym.Const(1))
		}
		if w.Type == pulse.Events {
			g.Label("output:" + out.Name) // Under a stage's name, its state would renumber that stage's.
			w = (&Rule{Graph: g}).awaitTimes(out.Wire, w)
			g.Label(out.Name)
		}
		g.Output(out.Name, g.Add(retime{w.Queue.Length, out.Wire.TimeAxis()}, w))
	}
	nameState(g)
	return g, g.Err()
}

// nameState fixes the names under which snapshots hold state. Later passes may drop and reorder
// nodes, and must not rename the state of those that stay.
func nameState(g *pulse.Graph) {
	uses := map[string]int{}
	next := func(name string) string {
		uses[name]++
		if uses[name] > 1 {
			return fmt.Sprintf("%s:%d", name, uses[name])
		}
		return name
	}
	for _, n := range g.Nodes() {
		switch op := n.Op.(type) {
		case taps:
			op.state = next(n.Name)
			n.Op = op
		case carry:
			op.state = next(n.Name)
			n.Op = op
		case stepping:
			op.state = next(n.Name)
			n.Op = op
		}
	}
}

func sourceRow(source *pulse.Wire) (pulse.Fact, error) {
	axis := source.TimeAxis()
	if axis < 0 {
		return pulse.Fact{}, fault.New(fault.NeedsAxis,
			"input %q is %v, with no time axis; name one with --axis, fix the input with --set, or make it state with --carry", source.Name, source.Fact)
	}
	length := source.Shape[axis]
	row := pulse.Fact{Type: source.Type, Shape: slices.Clone(source.Shape), Queue: &pulse.Queue{Axis: axis, Ready: length, Length: length}}
	row.Shape[axis] = sym.Const(1)
	if rate := length.At(1); rate < 1 || !length.Equal(sym.T().Mul(sym.Const(rate))) || elements(row) == 0 {
		return row, fault.New(fault.NeedsAxis, "input %q is %v; it must have one time axis, whose size is a multiple of T, and no empty axis", source.Name, source.Fact)
	}
	return row, nil
}

// elements returns the size of a static fact, and 0 for any other.
func elements(f pulse.Fact) int {
	shape, static := f.Static()
	if !static {
		return 0
	}
	return (&pulse.Tensor{Shape: shape}).Len()
}

func timeAxes(f pulse.Fact) (count int) {
	for _, d := range f.Shape {
		if _, fixed := d.Int(); !fixed {
			count++
		}
	}
	return count
}

// Facts returns the facts of a node's inputs.
func Facts(wires []*pulse.Wire) []pulse.Fact {
	facts := make([]pulse.Fact, len(wires))
	for i, w := range wires {
		facts[i] = w.Fact
	}
	return facts
}

func (r *Rule) apply() []*pulse.Wire {
	n, timed := r.Node, false
	for _, w := range slices.Concat(n.Inputs, n.Outputs) {
		if timeAxes(w.Fact) > 1 {
			return r.Unbounded("it relates every time step to every other, as attention does without a mask that bounds both past and future")
		}
		timed = timed || timeAxes(w.Fact) == 1
	}
	if ruled, ok := n.Op.(Ruled); ok {
		if outs := ruled.Pulse(r); outs != nil || r.Err() != nil {
			return outs
		}
	}
	if !timed {
		return r.ApplyAll(n.Op, r.In...)
	}
	if stepper, ok := n.Op.(pulse.Stepper); ok {
		return r.Step(stepper, r.In...)
	}
	axisWise, ok := n.Op.(AxisWise)
	if !ok {
		return r.Unsupported("it has no rule for streaming; a custom op needs the methods of pulse.Stepper")
	}
	for i := range n.Inputs {
		if axis := r.Axis(i); axis >= 0 && !axisWise.IndependentAlong(Facts(n.Inputs), i, axis) {
			return r.Unbounded("it works across the whole time axis (axis %d of input %d), so each result depends on all of the signal", axis, i)
		}
	}
	return r.ApplyAll(n.Op, r.In...)
}

// adopt checks a rule's result against the typed fact, and notes where time lies in its rows.
func (r *Rule) adopt(w *pulse.Wire, typed pulse.Fact) *pulse.Wire {
	if r.Err() != nil {
		return w
	}
	axis := typed.TimeAxis()
	fits := len(w.Shape) == len(typed.Shape) && w.Type == typed.Type
	for i := 0; fits && i < len(w.Shape); i++ {
		if i != axis {
			fits = w.Shape[i] == typed.Shape[i]
		} else if w.Queue != nil {
			fits = sym.Recurs(sym.Abs(w.Shape[i].Mul(w.Queue.Length).Sub(typed.Shape[i])).Times(-1))
		}
	}
	switch shape, _ := w.Static(); {
	case !fits:
		r.Unsupported("its rows, %v, do not make up its output, %v", w.Fact, typed)
	case elements(w.Fact) == 0:
		return r.Const(pulse.NewTensor(w.Type, shape...))
	case w.Queue != nil && w.Node != nil:
		w.Queue = &pulse.Queue{Axis: axis, Ready: w.Queue.Ready, Length: w.Queue.Length}
	}
	return w
}

// Axis returns the time axis of an input, or -1.
func (r *Rule) Axis(input int) int { return r.Node.Inputs[input].TimeAxis() }

// OwnAxis reports whether time has its axis of an input to itself, and refuses the node otherwise.
func (r *Rule) OwnAxis(input int) bool {
	if r.In[input].Queue == nil || r.In[input].Shape[r.Axis(input)] != sym.Const(1) {
		r.Unsupported("it works along an axis that is empty, or in which time is merged behind another axis")
	}
	return r.Err() == nil
}

// Unbounded refuses the node, as one that no engine could stream.
func (r *Rule) Unbounded(format string, args ...any) []*pulse.Wire {
	r.Fail(Refusal(fault.Unbounded, r.Node, format, args...))
	return nil
}

// Unsupported refuses the node, as one for which there is no rule.
func (r *Rule) Unsupported(format string, args ...any) []*pulse.Wire {
	r.Fail(Refusal(fault.NoRule, r.Node, format, args...))
	return nil
}

// Refusal says that a node cannot stream, why, and what to do.
func Refusal(code fault.Code, n *pulse.Node, format string, args ...any) error {
	return fault.New(code, "%v cannot stream: "+format+"; "+windowAdvice, append([]any{n}, args...)...)
}
