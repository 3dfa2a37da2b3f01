package tensor

import (
	"math"

	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/pulsing"
)

// Cast converts to another element type. Floats become integers by rounding toward zero.
func Cast(to pulse.DType) pulse.Op { return CastOp{To: to} }

// CastOp is the op of Cast.
type CastOp struct {
	pointwise
	To pulse.DType
}

func (CastOp) Name() string { return "Cast" }
func (CastOp) TakesNarrow() {}

func (k CastOp) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	if err := opkit.CheckArity(t.In, 1, 1); err != nil {
		return nil, err
	}
	return opkit.OneOutput(k.To, t.In[0].Shape...), nil
}

func (k CastOp) Eval(c *pulse.Call) error {
	k.convert(c.Out[0], c.In[0])
	return nil
}

func (k CastOp) convert(out, in *pulse.Tensor) {
	n := len(pulse.MemoryOf(in)) / in.Type.Size()
	switch {
	case opkit.IsFloat(in.Type) && opkit.IsFloat(k.To):
		for i := range n {
			opkit.SetFloat(out, i, opkit.FloatAt(in, i))
		}
	case opkit.IsFloat(in.Type):
		for i := range n {
			out.SetInt(i, truncate(opkit.FloatAt(in, i), k.To))
		}
	case k.To == pulse.Float32:
		for i := range n {
			out.Floats[i] = float32(in.Int(i))
		}
	case k.To == pulse.Float64:
		for i := range n {
			opkit.SetFloat(out, i, float64(in.Int(i)))
		}
	default:
		for i := range n {
			out.SetInt(i, wrapTo(in.Int(i), k.To))
		}
	}
}

// truncate gives the type's least value for a NaN and for what does not fit, as x86 does. Go leaves
// that to the platform.
func truncate(value float64, to pulse.DType) int64 {
	least := int64(math.MinInt64)
	switch to {
	case pulse.Bool:
		return opkit.Bit[int64](value != 0)
	case pulse.Int32:
		least = math.MinInt32
	}
	if math.Abs(value) < -float64(least) {
		return int64(value)
	}
	return least
}

func (k CastOp) Lower(l *pulsing.Lowering) []plan.View {
	from := l.Node.Inputs[0].Type
	if from == k.To || (!opkit.IsFloat(from) && !from.Narrow() && k.To == pulse.Int64) {
		return []plan.View{l.In(0)}
	}
	return []plan.View{l.Map("go:Cast", func(results []byte, in [3][]byte) {
		out, x := pulsing.TensorOver(k.To, results), pulsing.TensorOver(from, in[0])
		k.convert(&out, &x)
	}, k.To.Size(), l.In(0))}
}
