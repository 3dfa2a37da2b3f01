package ops

import (
	"fmt"
	"math"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/pulsing"
)

// Concat joins its inputs along an axis. Along time, it puts fixed rows before or after a signal.
func Concat(axis int) pulse.Op { return concat{axis} }

type concat struct{ axis int }

func (concat) Name() string                          { return "Concat" }
func (concat) TakesNarrow()                          {}
func (k concat) String() string                      { return fmt.Sprintf("Concat{axis %d}", k.axis) }
func (concat) Lower(l *pulsing.Lowering) []plan.View { return l.Move(upTo(len(l.Node.Inputs))...) }

func (k concat) Separates(in []pulse.Fact, _, axis int) bool {
	return axis != fromFront(k.axis, len(in[0].Shape))
}

func (k concat) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	axis, err := checkAxis(t, k.axis, 1, math.MaxInt)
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
	return fact(t.In[0].Type, shape...), nil
}

func (k concat) Eval(c *pulse.Call) error {
	outer, total, inner := around(c.Out[0].Shape, k.axis)
	at := 0
	for _, in := range c.In {
		_, size, _ := around(in.Shape, k.axis)
		for o := range outer {
			transfer(c.Out[0], (o*total+at)*inner, in, o*size*inner, size*inner)
		}
		at += size
	}
	return nil
}

func (k concat) Pulse(r *pulsing.Rule) []*pulse.Wire {
	out := r.Node.Outputs[0]
	axis := fromFront(k.axis, len(out.Shape))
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
	return wires(r.Select(pulsing.Rows(0, 1), out.Shape[axis], nil, parts...))
}
