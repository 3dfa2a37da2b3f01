package ops

import (
	"math"

	"github.com/pulsed/pulsed/internal/plan"
	"github.com/pulsed/pulsed/internal/pulsing"
	"github.com/pulsed/pulsed/kernels"
	"github.com/pulsed/pulsed/pulse"
)

// Softmax turns the values along an axis into probabilities.
func Softmax(axis int) pulse.Op { return softmax{axis} }

type softmax struct{ axis int }

func (softmax) Name() string { return "Softmax" }

func (s softmax) Separates(in []pulse.Fact, _, axis int) bool {
	return axis != fromFront(s.axis, len(in[0].Shape))
}

func (s softmax) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	if _, err := checkAxis(t, s.axis, 1, 1); err != nil {
		return nil, err
	}
	return fact(pulse.Float32, t.In[0].Shape...), floatInputs(t, 1, 1)
}

func (s softmax) Eval(c *pulse.Call) error {
	outer, size, inner := around(c.In[0].Shape, s.axis)
	for line := 0; size > 0 && line < outer*inner; line++ {
		first := line/inner*size*inner + line%inner
		in, out := c.In[0].Floats[first:], c.Out[0].Floats[first:]
		top, total := math.Inf(-1), 0.0
		for i := range size {
			top = max(top, float64(in[i*inner]))
		}
		for i := range size {
			total += math.Exp(float64(in[i*inner]) - top)
		}
		for i := range size {
			out[i*inner] = float32(math.Exp(float64(in[i*inner])-top) / total)
		}
	}
	return nil
}

func (s softmax) Lower(l *pulsing.Lowering) []plan.View {
	shape := l.Shape(0)
	axis, last := fromFront(s.axis, len(shape)), len(shape)-1
	lines := l.Lines("Softmax", moveAxis(len(shape), axis, last).view(l.In(0), shape), shape[axis], false, kernels.Softmax)
	return []plan.View{moveAxis(len(shape), last, axis).view(lines, append(with(shape, axis), shape[axis]))}
}

// Normalize subtracts the mean and divides by the standard deviation, both taken over an axis and
// all those after it. Epsilon is added to the variance.
func Normalize(axis int, epsilon float32) pulse.Op { return normalize{axis, epsilon} }

type normalize struct {
	axis    int
	epsilon float32
}

func (normalize) Name() string { return "Normalize" }

func (n normalize) Separates(in []pulse.Fact, _, axis int) bool {
	return axis < fromFront(n.axis, len(in[0].Shape))
}

func (n normalize) Infer(t *pulse.Typing) ([]pulse.Fact, error) { return softmax{n.axis}.Infer(t) }

func (n normalize) Eval(c *pulse.Call) error {
	outer, size, inner := around(c.In[0].Shape, n.axis)
	size *= inner
	for line := range outer {
		in := c.In[0].Floats[line*size:][:size]
		var mean, variance float64
		for _, value := range in {
			mean += float64(value)
		}
		mean /= float64(size)
		for _, value := range in {
			variance += (float64(value) - mean) * (float64(value) - mean) / float64(size)
		}
		for i, value := range in {
			c.Out[0].Floats[line*size+i] = float32((float64(value) - mean) / math.Sqrt(variance+float64(n.epsilon)))
		}
	}
	return nil
}

func (n normalize) Lower(l *pulsing.Lowering) []plan.View {
	_, size, inner := around(l.Shape(0), n.axis)
	return []plan.View{l.Lines("Normalize", l.In(0), size*inner, false, func(dst, src kernels.Rows, lines, cols int) {
		kernels.Normalize(dst, src, n.epsilon, lines, cols)
	})}
}
