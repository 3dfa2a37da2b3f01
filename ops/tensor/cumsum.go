package tensor

import (
	"fmt"
	"math"

	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/pulsing"
)

// CumSum gives running sums along an axis: without the current value if exclusive, and from the end
// if reverse. Floats are summed as float64, so that a long stream does not drift.
func CumSum(axis int, exclusive, reverse bool) pulse.Op { return CumSumOp{axis, exclusive, reverse} }

// CumSumOp is the op of CumSum.
type CumSumOp struct {
	Axis               int
	Exclusive, Reverse bool
}

func (CumSumOp) Name() string { return "CumSum" }

func (s CumSumOp) IndependentAlong(in []pulse.Fact, _, axis int) bool {
	return axis != opkit.FromFront(s.Axis, len(in[0].Shape))
}

func (s CumSumOp) String() string {
	return fmt.Sprintf("CumSum{axis %d%s%s}", s.Axis, textIf(s.Exclusive, ", exclusive"), textIf(s.Reverse, ", reverse"))
}

func (s CumSumOp) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	if _, err := opkit.CheckAxis(t, s.Axis, 1, 1); err != nil {
		return nil, err
	}
	return opkit.OneOutput(t.In[0].Type, t.In[0].Shape...), nil
}

// advance takes element i into a total, which holds an integer or the bits of a float64.
func (s CumSumOp) advance(total int64, in, out *pulse.Tensor, i int) int64 {
	if !opkit.IsFloat(in.Type) {
		out.Ints[i] = wrapTo(total+in.Ints[i], out.Type)
		if s.Exclusive {
			out.Ints[i] = wrapTo(total, out.Type)
		}
		return total + in.Ints[i]
	}
	before := math.Float64frombits(uint64(total))
	after := before + opkit.FloatAt(in, i)
	opkit.SetFloat(out, i, after)
	if s.Exclusive {
		opkit.SetFloat(out, i, before)
	}
	return int64(math.Float64bits(after))
}

func (s CumSumOp) Eval(c *pulse.Call) error {
	outer, size, inner := opkit.SplitAt(c.In[0].Shape, s.Axis)
	for line := range outer * inner {
		var total int64
		for i := range size {
			if s.Reverse {
				i = size - 1 - i
			}
			total = s.advance(total, c.In[0], c.Out[0], (line/inner*size+i)*inner+line%inner)
		}
	}
	return nil
}

func (s CumSumOp) Pulse(r *pulsing.Rule) []*pulse.Wire {
	switch {
	case r.Axis(0) != opkit.FromFront(s.Axis, len(r.In[0].Shape)) || !r.OwnAxis(0):
		return nil
	case s.Reverse:
		return r.Unbounded("it sums from the end of the signal")
	}
	x := r.In[0]
	if s.Exclusive {
		// The sum of a delayed signal does not wait for the row that it leaves out.
		x = r.Select(pulsing.Rows(-1, 1), x.Queue.Length, nil, x)
	}
	return r.Step(runningSum{CumSumOp{Axis: s.Axis}}, x)
}

type runningSum struct{ CumSumOp }

func (runningSum) State(in []pulse.Fact) []*pulse.Tensor {
	shape, _ := in[0].Static()
	return []*pulse.Tensor{pulse.NewTensor(pulse.Int64, shape...)}
}

func (s runningSum) Step(c *pulse.Call) error {
	for i, total := range c.State[0].Ints {
		c.State[0].Ints[i] = s.advance(total, c.In[0], c.Out[0], i)
	}
	return nil
}

func (runningSum) LowerSteps(l *pulsing.Lowering) []plan.View {
	x := l.In(0)
	if l.Node.Inputs[0].Type != pulse.Float32 {
		return nil
	}
	state := pulse.MemoryOf(pulse.NewTensor(pulse.Int64, x.Len()))
	return []plan.View{l.Runs("go:CumSum", x, plan.Result{Elements: x.Len(), Size: x.Size}, state, addUp)}
}

func addUp(r plan.Run) {
	totals := opkit.Doubles(plan.Ints(r.State))
	for i, total := range totals {
		for at := i; at < len(r.In); at += len(totals) {
			total += float64(r.In[at])
			r.Out[at] = float32(total)
		}
		totals[i] = total
	}
}
