package ops

import (
	"github.com/pulsed/pulsed/internal/plan"
	"github.com/pulsed/pulsed/internal/pulsing"
	"github.com/pulsed/pulsed/pulse"
)

// Cast converts to another element type. Floats become integers by rounding toward zero.
func Cast(to pulse.DType) pulse.Op { return cast{to: to} }

type cast struct {
	pointwise
	to pulse.DType
}

func (cast) Name() string { return "Cast" }

func (k cast) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	if err := arity(t.In, 1, 1); err != nil {
		return nil, err
	}
	return fact(k.to, t.In[0].Shape...), nil
}

func (k cast) Eval(c *pulse.Call) error {
	k.convert(c.Out[0], c.In[0])
	return nil
}

func (k cast) convert(out, in *pulse.Tensor) {
	if k.to == pulse.Float32 {
		copy(out.Floats, in.Floats)
		for i, value := range in.Ints {
			out.Floats[i] = float32(value)
		}
		return
	}
	for i, value := range in.Ints {
		out.Ints[i] = narrow(value, k.to)
	}
	for i, value := range in.Floats {
		if out.Ints[i] = narrow(int64(value), k.to); k.to == pulse.Bool {
			out.Ints[i] = bit[int64](value != 0)
		}
	}
}

func (k cast) Lower(l *pulsing.Lowering) []plan.View {
	from := l.Node.Inputs[0].Type
	if from == k.to || (from != pulse.Float32 && k.to == pulse.Int64) {
		return []plan.View{l.In(0)}
	}
	return []plan.View{l.Map("go:Cast", func(words []float32, in [3][]float32) {
		out, x := pulse.Tensor{Type: k.to}, pulse.Tensor{Type: from}
		pulsing.Point(&out, words)
		pulsing.Point(&x, in[0])
		k.convert(&out, &x)
	}, k.to != pulse.Float32, l.In(0))}
}
