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
// axis. All else is float, and its two products are Dynamic.
func LSTM(backward bool, input, recurrent Weights) pulse.Op {
	return lstm{plain: tensor.LSTM(backward), formats: [2]Weights{input, recurrent}, backward: backward}
}

type lstm struct {
	plain pulse.Op
	// formats are those of inputs 1 and 2.
	formats  [2]Weights
	backward bool
	period   int // of its resets, or 0
}

func (lstm) Name() string                             { return "QuantizedLSTM" }
func (r lstm) String() string                         { return fmt.Sprintf("Quantized%v{%s}", r.plain, digest(r.formats)) }
func (lstm) TakesNarrow()                             {}
func (lstm) Outputs() int                             { return 2 }
func (r lstm) Plain() pulse.Op                        { return r.plain }
func (r lstm) Of(plain pulse.Op) pulse.Op             { return lstm{plain, r.formats, r.backward, 0} }
func (lstm) Padding() *pulse.Tensor                   { return nil }
func (r lstm) Pulse(rule *pulsing.Rule) []*pulse.Wire { return r.plain.(pulsing.Ruled).Pulse(rule) }

func (r lstm) IndependentAlong(in []pulse.Fact, input, axis int) bool {
	plain, has := r.plain.(pulsing.AxisWise)
	return has && plain.IndependentAlong(in, input, axis)
}

// ResetEvery is like that of the plain LSTM.
func (r lstm) ResetEvery(steps int) pulse.Op {
	r.plain, r.period = r.plain.(interface{ ResetEvery(steps int) pulse.Op }).ResetEvery(steps), steps
	return r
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
	return product{Product{In: Float, Out: Float, Scales: w.Scales, Zeros: w.Zeros, Dynamic: true}, tensor.MatMulOp{}}
}

// Eval takes one step at a time, since the state may be rounded before each.
func (r lstm) Eval(c *pulse.Call) error {
	x, all := c.In[0], c.Out[0]
	steps, lanes := x.Shape[0], x.Shape[1]
	step := &pulse.Call{In: slices.Clone(c.In)}
	for i, format := range r.formats {
		step.In[1+i] = format.Real(c.In[1+i])
	}
	var h, cell *pulse.Tensor
	for i := range steps {
		if i == 0 || (r.period > 0 && i%r.period == 0) {
			h, cell = c.In[4], c.In[5]
		}
		if r.backward {
			i = steps - 1 - i
		}
		rowOf := func(x *pulse.Tensor) *pulse.Tensor {
			width := x.Len() / steps
			return pulse.Floats(x.Floats[i*width:][:width], 1, lanes, x.Shape[2])
		}
		step.In[0], step.In[4], step.In[5] = r.rounded(c, 1, rowOf(x)), r.rounded(c, 2, h), cell
		step.Out = []*pulse.Tensor{rowOf(all), pulse.NewTensor(pulse.Float32, c.Out[1].Shape...)}
		if err := tensor.LSTM(false).Eval(step); err != nil {
			return err
		}
		h, cell = pulse.Floats(step.Out[0].Floats, c.Out[1].Shape...), step.Out[1]
	}
	copy(c.Out[1].Floats, cell.Floats)
	return nil
}

// rounded returns x as the product with the weights in one input sees it.
func (r lstm) rounded(c *pulse.Call, weights int, x *pulse.Tensor) *pulse.Tensor {
	out := pulse.NewTensor(pulse.Float32, x.Shape...)
	for i, value := range opkit.Doubles(r.formats[weights-1].product().centred(x, c.In[weights].Shape).Ints) {
		out.Floats[i] = float32(value)
	}
	return out
}
