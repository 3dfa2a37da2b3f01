package ops

import (
	"slices"

	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/pulsing"
	"github.com/pulsed/pulsed/pulse/sym"
)

// Range gives the int64 values 0, 1, … up to but not including length. It takes no input.
func Range(length pulse.Dim) pulse.Op { return positions{sym.T(), length} }

// positions gives value(i) for each i below length.
type positions struct{ value, length pulse.Dim }

func (positions) Name() string { return "Range" }

func (p positions) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	return fact(pulse.Int64, p.length), arity(t.In, 0, 0)
}

func (p positions) Eval(c *pulse.Call) error {
	for i := range c.Out[0].Ints {
		c.Out[0].Ints[i] = p.value.At(int64(i))
	}
	return nil
}

func (p positions) Pulse(r *pulsing.Rule) []*pulse.Wire {
	return wires(r.Positions(p.value, p.length).Then(reshapeTo(1)))
}

// pattern returns length entries along the first axis of a table: its first ones in turn, and then
// the last period of them again and again.
func pattern(g *pulse.Graph, table *pulse.Tensor, period int, length pulse.Dim) *pulse.Wire {
	if table.Shape[0] == 1 {
		return g.Const(table).Then(Expand(with(pulse.Sizes(table.Shape...), 0, length)...))
	}
	places := make([]int64, table.Shape[0])
	for i := range places {
		places[i] = int64(i)
	}
	return g.Const(table).Then(Gather(0), g.Add(positions{sym.Table(places, period, 0), length}))
}

// Lengths gives sizes that depend on the signal's length as an int64 vector. It takes no input.
// Only the end of the signal settles them, so a model that computes with them cannot stream.
func Lengths(sizes ...pulse.Dim) pulse.Op { return lengths{slices.Clone(sizes)} }

type lengths struct{ sizes []pulse.Dim }

func (lengths) Name() string     { return "Shape" }
func (lengths) ReadsClock() bool { return true }

func (l lengths) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	return fact(pulse.Int64, sym.Const(len(l.sizes))), arity(t.In, 0, 0)
}

func (l lengths) Eval(c *pulse.Call) error {
	for i, size := range l.sizes {
		c.Out[0].Ints[i] = size.At(c.T)
	}
	return nil
}

func (lengths) Pulse(r *pulsing.Rule) []*pulse.Wire {
	return r.Unbounded("it computes with the length of the whole signal")
}

// Require refuses the signal lengths at which margin is negative. It takes no input, and holds even
// if nothing reads its output. The reason completes the words "it needs".
func Require(margin pulse.Dim, reason string) pulse.Op { return requirement{margin, reason} }

type requirement struct {
	margin pulse.Dim
	reason string
}

func (requirement) Name() string           { return "Require" }
func (requirement) Eval(*pulse.Call) error { return nil }

func (r requirement) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	return fact(pulse.Bool, zero), t.Demand(r.margin, r.reason)
}
