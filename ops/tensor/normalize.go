package tensor

import (
	"fmt"
	"math"

	"github.com/pulsed/pulsed/kernels"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/pulsing"
)

// Softmax turns the values along an axis into probabilities.
func Softmax(axis int) pulse.Op { return SoftmaxOp{axis} }

// SoftmaxOp is the op of Softmax.
type SoftmaxOp struct{ Axis int }

func (SoftmaxOp) Name() string { return "Softmax" }

func (s SoftmaxOp) IndependentAlong(in []pulse.Fact, _, axis int) bool {
	return axis != opkit.FromFront(s.Axis, len(in[0].Shape))
}

func (s SoftmaxOp) String() string { return fmt.Sprintf("Softmax{axis %d}", s.Axis) }

func (s SoftmaxOp) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	if _, err := opkit.CheckAxis(t, s.Axis, 1, 1); err != nil {
		return nil, err
	}
	return opkit.OneOutput(t.In[0].Type, t.In[0].Shape...), opkit.CheckFloats(t, 1, 1)
}

func (s SoftmaxOp) Eval(c *pulse.Call) error {
	outer, size, inner := opkit.SplitAt(c.In[0].Shape, s.Axis)
	for line := 0; size > 0 && line < outer*inner; line++ {
		first := line/inner*size*inner + line%inner
		in := func(i int) float64 { return opkit.FloatAt(c.In[0], first+i*inner) }
		top, total := math.Inf(-1), 0.0
		for i := range size {
			top = max(top, in(i))
		}
		for i := range size {
			total += math.Exp(in(i) - top)
		}
		for i := range size {
			opkit.SetFloat(c.Out[0], first+i*inner, math.Exp(in(i)-top)/total)
		}
	}
	return nil
}

func (s SoftmaxOp) Lower(l *pulsing.Lowering) []plan.View {
	if l.Node.Inputs[0].Type != pulse.Float32 {
		return nil
	}
	shape := l.Shape(0)
	axis, last := opkit.FromFront(s.Axis, len(shape)), len(shape)-1
	lines := l.In(0).Transpose(shape, moveAxis(len(shape), axis, last).Order...)
	if roundingShows(l) {
		lines = softmaxToDenormals(l, lines, shape[axis])
	} else {
		lines = l.Lines("Softmax", lines, shape[axis], false, kernels.Softmax)
	}
	return []plan.View{lines.Transpose(append(opkit.DropAxis(shape, axis), shape[axis]), moveAxis(len(shape), last, axis).Order...)}
}

// softmaxToDenormals is for a logarithm to follow. The softmax kernel gives 0 below 1e-38, for speed.
func softmaxToDenormals(l *pulsing.Lowering, x plan.View, n int) plan.View {
	lines := x.Len() / n
	ofLine := func(name string, op kernels.Op, v plan.View) plan.View {
		return reduceLines(l, name, op, v, n).Broadcast([]int{lines, 1}, []int{lines, n})
	}
	powers := l.Unary("Exp", kernels.Exp, l.Binary("Sub", kernels.Sub, x, ofLine("ReduceMax", kernels.Max, x)))
	return l.Binary("Div", kernels.Div, powers, ofLine("ReduceSum", kernels.Add, powers))
}

// Normalize subtracts the mean and divides by the standard deviation, both taken over an axis and
// all those after it. Epsilon is added to the variance.
func Normalize(axis int, epsilon float32) pulse.Op { return normalize{axis, epsilon} }

type normalize struct {
	axis    int
	epsilon float32
}

func (normalize) Name() string { return "Normalize" }

func (n normalize) IndependentAlong(in []pulse.Fact, _, axis int) bool {
	return axis < opkit.FromFront(n.axis, len(in[0].Shape))
}

func (n normalize) String() string {
	return fmt.Sprintf("Normalize{axis %d, epsilon %g}", n.axis, n.epsilon)
}

func (n normalize) Infer(t *pulse.Typing) ([]pulse.Fact, error) { return SoftmaxOp{n.axis}.Infer(t) }

func (n normalize) Eval(c *pulse.Call) error {
	outer, size, inner := opkit.SplitAt(c.In[0].Shape, n.axis)
	size *= inner
	for line := range outer {
		in := func(i int) float64 { return opkit.FloatAt(c.In[0], line*size+i) }
		var mean, variance float64
		for i := range size {
			mean += in(i)
		}
		mean /= float64(size)
		for i := range size {
			variance += (in(i) - mean) * (in(i) - mean) / float64(size)
		}
		for i := range size {
			opkit.SetFloat(c.Out[0], line*size+i, (in(i)-mean)/math.Sqrt(variance+float64(n.epsilon)))
		}
	}
	return nil
}

func (n normalize) Lower(l *pulsing.Lowering) []plan.View {
	if l.Node.Inputs[0].Type != pulse.Float32 {
		return nil
	}
	_, size, inner := opkit.SplitAt(l.Shape(0), n.axis)
	return []plan.View{l.Lines("Normalize", l.In(0), size*inner, false, func(dst, src kernels.Rows, lines, cols int) {
		kernels.Normalize(dst, src, n.epsilon, lines, cols)
	})}
}
