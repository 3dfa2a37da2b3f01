package ops

import (
	"math"

	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/pulsing"
)

// Cast converts to another element type. Floats become integers by rounding toward zero.
func Cast(to pulse.DType) pulse.Op { return cast{to: to} }

type cast struct {
	pointwise
	to pulse.DType
}

func (cast) Name() string { return "Cast" }
func (cast) TakesNarrow() {}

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
	n := len(in.Memory()) / in.Type.Size()
	switch {
	case isReal(in.Type) && isReal(k.to):
		for i := range n {
			setReal(out, i, realAt(in, i))
		}
	case isReal(in.Type):
		for i := range n {
			out.SetInt(i, truncate(realAt(in, i), k.to))
		}
	case k.to == pulse.Float32:
		for i := range n {
			out.Floats[i] = float32(in.Int(i))
		}
	case k.to == pulse.Float64:
		for i := range n {
			setReal(out, i, float64(in.Int(i)))
		}
	default:
		for i := range n {
			out.SetInt(i, narrow(in.Int(i), k.to))
		}
	}
}

// truncate gives the type's least value for a NaN and for what does not fit, as x86 does. Go leaves
// that to the platform.
func truncate(value float64, to pulse.DType) int64 {
	least := int64(math.MinInt64)
	switch to {
	case pulse.Bool:
		return bit[int64](value != 0)
	case pulse.Int32:
		least = math.MinInt32
	}
	if math.Abs(value) < -float64(least) {
		return int64(value)
	}
	return least
}

func (k cast) Lower(l *pulsing.Lowering) []plan.View {
	from := l.Node.Inputs[0].Type
	if from == k.to || (!isReal(from) && k.to == pulse.Int64) {
		return []plan.View{l.In(0)}
	}
	return []plan.View{l.Map("go:Cast", func(words []float32, in [3][]float32) {
		out, x := pulse.Tensor{Type: k.to}, pulse.Tensor{Type: from}
		pulsing.Point(&out, words)
		pulsing.Point(&x, in[0])
		k.convert(&out, &x)
	}, k.to != pulse.Float32, l.In(0))}
}
