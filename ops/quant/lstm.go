package quant

import (
	"fmt"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/pulsing"
)

// LSTM is tensor.LSTM with weights that are constant bytes, whose formats may differ along their first
// axis. All else is float.
func LSTM(backward bool, input, recurrent Weights) pulse.Op {
	return lstm{tensor.LSTM(backward), [2]Weights{input, recurrent}}
}

type lstm struct {
	plain pulse.Op
	// formats are those of inputs 1 and 2.
	formats [2]Weights
}

func (lstm) Name() string                             { return "QuantizedLSTM" }
func (r lstm) String() string                         { return fmt.Sprintf("Quantized%v{%s}", r.plain, digest(r.formats)) }
func (lstm) TakesNarrow()                             {}
func (lstm) Outputs() int                             { return 2 }
func (r lstm) Plain() pulse.Op                        { return r.plain }
func (r lstm) Of(plain pulse.Op) pulse.Op             { return lstm{plain, r.formats} }
func (lstm) Padding() *pulse.Tensor                   { return nil }
func (r lstm) Pulse(rule *pulsing.Rule) []*pulse.Wire { return r.plain.(pulsing.Ruled).Pulse(rule) }

func (r lstm) IndependentAlong(in []pulse.Fact, input, axis int) bool {
	plain, has := r.plain.(pulsing.AxisWise)
	return has && plain.IndependentAlong(in, input, axis)
}

// ResetEvery is like that of the plain LSTM.
func (r lstm) ResetEvery(steps int) pulse.Op {
	return r.Of(r.plain.(interface{ ResetEvery(steps int) pulse.Op }).ResetEvery(steps))
}

func (r lstm) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	in := t.In
	if err := opkit.CheckArity(in, 6, 6); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(in[1:4], func(f pulse.Fact) bool { return f.Value == nil }) {
		return nil, fault.New(fault.NotConstant, "its weights and bias must be constants")
	}
	t.In = slices.Clone(in)
	defer func() { t.In = in }()
	for i, format := range r.formats {
		weights := in[1+i].Value
		if weights.Type.Size() != 1 || len(weights.Shape) != 2 || format.Axis != 0 {
			return nil, fault.New(fault.BadType, "its weights must be matrices of bytes, with scales for their rows")
		}
		if err := format.product().checkScales(weights.Type, weights.Shape[0]); err != nil {
			return nil, err
		}
		t.In[1+i] = pulse.Fact{Type: pulse.Float32, Shape: in[1+i].Shape}
	}
	return r.plain.Infer(t)
}

func (w Weights) product() product {
	return product{Product{In: Float, Out: Float, Scales: w.Scales, Zeros: w.Zeros}, tensor.MatMulOp{}}
}

func (r lstm) Eval(c *pulse.Call) error {
	floats := *c
	floats.In = slices.Clone(c.In)
	for i, format := range r.formats {
		floats.In[1+i] = format.Real(c.In[1+i])
	}
	return r.plain.Eval(&floats)
}
