package tensor

import (
	"fmt"
	"slices"

	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/pulsing"
	"github.com/pulsed/pulsed/pulse/sym"
)

// Range gives the int64 values 0, 1, … up to but not including length. It takes no input.
func Range(length pulse.Dim) pulse.Op { return RangeOp{sym.T(), length} }

// RangeOp gives Value(i) for each i below its length.
type RangeOp struct{ Value, length pulse.Dim }

func (RangeOp) Name() string { return "Range" }

func (p RangeOp) String() string { return fmt.Sprintf("Range{%v}", p.Value) }

func (p RangeOp) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	return opkit.OneOutput(pulse.Int64, p.length), opkit.CheckArity(t.In, 0, 0)
}

func (p RangeOp) Eval(c *pulse.Call) error {
	for i := range c.Out[0].Ints {
		c.Out[0].Ints[i] = p.Value.At(int64(i))
	}
	return nil
}

func (p RangeOp) Pulse(r *pulsing.Rule) []*pulse.Wire {
	return opkit.Wires(r.Positions(p.Value, p.length).Then(ReshapeTo(1)))
}

// Periodic returns a wire of the given length whose rows come from the first axis of a table: all of
// them in turn, and then the last period of them again and again.
func Periodic(g *pulse.Graph, table *pulse.Tensor, period int, length pulse.Dim) *pulse.Wire {
	if table.Shape[0] == 1 {
		return g.Const(table).Then(Expand(opkit.ReplaceAxis(pulse.Sizes(table.Shape...), 0, length)...))
	}
	places := make([]int64, table.Shape[0])
	for i := range places {
		places[i] = int64(i)
	}
	return g.Const(table).Then(Gather(0), g.Add(RangeOp{sym.Table(places, period, 0), length}))
}

// Lengths gives sizes that depend on the signal's length as an int64 vector. It takes no input.
// Only the end of the signal settles them, so a model that computes with them cannot stream.
func Lengths(sizes ...pulse.Dim) pulse.Op { return LengthsOp{slices.Clone(sizes)} }

// LengthsOp is the op of Lengths.
type LengthsOp struct{ Sizes []pulse.Dim }

func (LengthsOp) Name() string     { return "Shape" }
func (LengthsOp) ReadsClock() bool { return true }

func (l LengthsOp) String() string { return fmt.Sprintf("Shape%v", l.Sizes) }

func (l LengthsOp) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	return opkit.OneOutput(pulse.Int64, sym.Const(len(l.Sizes))), opkit.CheckArity(t.In, 0, 0)
}

func (l LengthsOp) Eval(c *pulse.Call) error {
	for i, size := range l.Sizes {
		c.Out[0].Ints[i] = size.At(c.T)
	}
	return nil
}

func (LengthsOp) Pulse(r *pulsing.Rule) []*pulse.Wire {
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
	return opkit.OneOutput(pulse.Bool, zero), t.Demand(r.margin, r.reason)
}
