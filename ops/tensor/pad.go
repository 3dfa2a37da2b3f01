package tensor

import (
	"fmt"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/pulsing"
	"github.com/pulsed/pulsed/pulse/sym"
)

// PadMode says what lies beyond the ends of an axis.
type PadMode string

// The modes of Pad.
const (
	PadConstant PadMode = "constant"
	PadEdge     PadMode = "edge"
	PadReflect  PadMode = "reflect"
	PadWrap     PadMode = "wrap"
)

var edges = map[PadMode]plan.Edge{PadConstant: plan.Fill, PadEdge: plan.Repeat, PadReflect: plan.Reflect}

// Pad extends an axis at both ends; a negative amount cuts it. The constant is 0, or a second input.
func Pad(axis int, before, after pulse.Dim, mode PadMode) pulse.Op {
	return PadOp{axis, before, after, mode}
}

// PadOp is the op of Pad.
type PadOp struct {
	Axis          int
	Before, after pulse.Dim
	Mode          PadMode
}

func (PadOp) Name() string                            { return "Pad" }
func (PadOp) TakesNarrow()                            {}
func (p PadOp) Lower(l *pulsing.Lowering) []plan.View { return l.MoveAlong(p.Axis) }

// ReadsClock is as for a slice.
func (p PadOp) ReadsClock() bool { return p.Before != sym.Const(p.Before.At(0)) }

func (p PadOp) String() string {
	return fmt.Sprintf("Pad{axis %d, %v, %v, %s}", p.Axis, p.Before, p.after, p.Mode)
}

func (p PadOp) IndependentAlong(in []pulse.Fact, _, axis int) bool {
	return axis != opkit.FromFront(p.Axis, len(in[0].Shape))
}

func (p PadOp) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	axis, err := opkit.CheckAxis(t, p.Axis, 1, 2)
	if err != nil {
		return nil, err
	}
	in, size := t.In[0], t.In[0].Shape[axis]
	if _, known := edges[p.Mode]; !known && p.Mode != PadWrap {
		return nil, fault.New(fault.Unsupported, "there is no mode %q; there are: %s", p.Mode, fault.Alternatives(string(p.Mode), []string{"constant", "edge", "reflect", "wrap"}))
	}
	if shape, static := t.In[len(t.In)-1].Static(); len(t.In) == 2 && (!static || opkit.Elements(shape) != 1 || t.In[1].Type != in.Type) {
		return nil, opkit.BadShape("its constant must be one value of the input's type")
	}
	length := size.Add(p.Before).Add(p.after)
	err = t.Demand(length, "more steps than it cuts off")
	if n, settles := sym.Limit(p.Before); settles && err == nil {
		err = t.Same(p.Before, sym.Const(n))
	}
	if _, fixed := size.Int(); p.Mode == PadReflect && !fixed && err == nil {
		// What is cut from one end is not there to be mirrored at the other.
		kept := size.Add(p.Before.Min(zero)).Add(p.after.Min(zero))
		err = t.Demand(kept.Sub(p.Before.Max(p.after)).Plus(-1), "more steps than it mirrors")
	} else if p.Mode != PadConstant && err == nil {
		err = t.Demand(size.Plus(-1), "a step to repeat")
	}
	return opkit.OneOutput(in.Type, opkit.ReplaceAxis(in.Shape, axis, length)...), err
}

func (p PadOp) Eval(c *pulse.Call) error {
	_, size, _ := opkit.SplitAt(c.In[0].Shape, p.Axis)
	_, n, _ := opkit.SplitAt(c.Out[0].Shape, p.Axis)
	var fill *pulse.Tensor
	if len(c.In) > 1 {
		fill = c.In[1]
	}
	before := int(p.Before.At(c.T))
	pickAlong(c.Out[0], c.In[0], p.Axis, n, fill, func(i int) int {
		i -= before
		switch {
		case i >= 0 && i < size:
			return i
		case p.Mode == PadConstant:
			return -1
		case p.Mode == PadEdge || size == 1:
			return min(max(i, 0), size-1)
		case p.Mode == PadWrap:
			return (i%size + size) % size
		}
		i = max(i, -i) % (2*size - 2)
		return min(i, 2*size-2-i)
	})
	return nil
}

func (p PadOp) Pulse(r *pulsing.Rule) []*pulse.Wire {
	out := r.Node.Outputs[0]
	axis := opkit.FromFront(p.Axis, len(out.Shape))
	before, settles := sym.Limit(p.Before)
	_, fixed := out.Shape[axis].Int()
	var fill *pulse.Tensor
	if len(r.In) > 1 {
		fill = r.In[1].Value
	}
	switch {
	case !settles:
		return r.Unbounded("how much it puts before the signal depends on the signal's length")
	case axis != r.Axis(0) && fixed:
		return nil
	case fixed:
		return r.Unsupported("it makes the signal %v steps long whatever its length; if the model does not mean to, the exporter has fixed "+
			"the example's length in the graph, as tracing does with int() and math.ceil", out.Shape[axis])
	case axis != r.Axis(0):
		return r.Unsupported("it pads a fixed number of steps to the signal's length")
	case p.Mode == PadWrap && before > 0:
		return r.Unbounded("it puts the end of the signal before its start")
	case p.Mode == PadWrap || (len(r.In) > 1 && fill == nil):
		return r.Unsupported("along time it can only mirror, repeat the edge, or add a constant")
	case !r.OwnAxis(0):
		return nil
	}
	window := pulsing.Rows(-before, 1)
	window.Before, window.After = edges[p.Mode], edges[p.Mode]
	if before <= 0 {
		window.Before = plan.Fill
	}
	return opkit.Wires(r.Select(window, out.Shape[axis], fill, r.In[0]))
}
