package tensor

import (
	"fmt"
	"math"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/pulsing"
)

// Concat joins its inputs along an axis. Along time, it puts fixed rows before or after a signal.
func Concat(axis int) pulse.Op { return ConcatOp{axis} }

// ConcatOp is the op of Concat.
type ConcatOp struct{ Axis int }

func (ConcatOp) Name() string     { return "Concat" }
func (ConcatOp) TakesNarrow()     {}
func (k ConcatOp) String() string { return fmt.Sprintf("Concat{axis %d}", k.Axis) }
func (k ConcatOp) Lower(l *pulsing.Lowering) []plan.View {
	parts := make([]plan.View, len(l.Node.Inputs))
	for i := range parts {
		parts[i] = l.In(i)
	}
	outer, _, _ := opkit.SplitAt(l.OutShape(), k.Axis)
	return []plan.View{plan.Interleave(outer, parts...)}
}

func (k ConcatOp) IndependentAlong(in []pulse.Fact, _, axis int) bool {
	return axis != opkit.FromFront(k.Axis, len(in[0].Shape))
}

func (k ConcatOp) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	axis, err := opkit.CheckAxis(t, k.Axis, 1, math.MaxInt)
	if err != nil {
		return nil, err
	}
	shape := slices.Clone(t.In[0].Shape)
	for _, in := range t.In[1:] {
		if in.Type != t.In[0].Type || len(in.Shape) != len(shape) {
			return nil, fault.New(fault.BadShape, "its inputs differ in type or in their number of axes")
		}
		for i, d := range in.Shape {
			if i == axis {
				shape[i] = shape[i].Add(d)
			} else if err := t.Same(shape[i], d); err != nil {
				return nil, err
			}
		}
	}
	return opkit.OneOutput(t.In[0].Type, shape...), nil
}

func (k ConcatOp) Eval(c *pulse.Call) error {
	outer, total, inner := opkit.SplitAt(c.Out[0].Shape, k.Axis)
	at := 0
	for _, in := range c.In {
		_, size, _ := opkit.SplitAt(in.Shape, k.Axis)
		for o := range outer {
			opkit.CopyElements(c.Out[0], (o*total+at)*inner, in, o*size*inner, size*inner)
		}
		at += size
	}
	return nil
}

func (k ConcatOp) Pulse(r *pulsing.Rule) []*pulse.Wire {
	out := r.Node.Outputs[0]
	axis := opkit.FromFront(k.Axis, len(out.Shape))
	if axis != out.TimeAxis() {
		return nil
	}
	var parts []*pulse.Wire
	for i, x := range r.In {
		switch {
		case x.Shape[axis] == zero:
			continue
		case r.Axis(i) < 0:
			x = unpackAlong(r, r.Spread(x, one), axis)
		case !r.OwnAxis(i):
			return nil
		}
		parts = append(parts, x)
	}
	return opkit.Wires(r.Select(pulsing.Rows(0, 1), out.Shape[axis], nil, parts...))
}
