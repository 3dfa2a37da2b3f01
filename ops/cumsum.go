package ops

import (
	"math"

	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/pulsing"
)

// CumSum gives running sums along an axis: without the current value if exclusive, and from the end
// if reverse. Floats are summed as float64, so that a long stream does not drift.
func CumSum(axis int, exclusive, reverse bool) pulse.Op { return cumSum{axis, exclusive, reverse} }

type cumSum struct {
	axis               int
	exclusive, reverse bool
}

func (cumSum) Name() string { return "CumSum" }

func (s cumSum) Separates(in []pulse.Fact, _, axis int) bool {
	return axis != fromFront(s.axis, len(in[0].Shape))
}

func (s cumSum) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	if _, err := checkAxis(t, s.axis, 1, 1); err != nil {
		return nil, err
	}
	return fact(t.In[0].Type, t.In[0].Shape...), nil
}

// advance takes element i into a total, which holds an integer or the bits of a float64.
func (s cumSum) advance(total int64, in, out *pulse.Tensor, i int) int64 {
	if !isReal(in.Type) {
		if out.Ints[i] = narrow(total+in.Ints[i], out.Type); s.exclusive {
			out.Ints[i] = narrow(total, out.Type)
		}
		return total + in.Ints[i]
	}
	before := math.Float64frombits(uint64(total))
	after := before + realAt(in, i)
	if setReal(out, i, after); s.exclusive {
		setReal(out, i, before)
	}
	return int64(math.Float64bits(after))
}

func (s cumSum) Eval(c *pulse.Call) error {
	outer, size, inner := around(c.In[0].Shape, s.axis)
	for line := range outer * inner {
		var total int64
		for i := range size {
			if s.reverse {
				i = size - 1 - i
			}
			total = s.advance(total, c.In[0], c.Out[0], (line/inner*size+i)*inner+line%inner)
		}
	}
	return nil
}

func (s cumSum) Pulse(r *pulsing.Rule) []*pulse.Wire {
	switch {
	case r.Axis(0) != fromFront(s.axis, len(r.In[0].Shape)) || !r.OwnAxis(0):
		return nil
	case s.reverse:
		return r.Unbounded("it sums from the end of the signal")
	}
	x := r.In[0]
	if s.exclusive {
		// The sum of a delayed signal does not wait for the row that it leaves out.
		x = r.Select(pulsing.Rows(-1, 1), x.Queue.Length, nil, x)
	}
	return r.Step(runningSum{cumSum{axis: s.axis}}, x)
}

type runningSum struct{ cumSum }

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
