package quant

import (
	"fmt"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
)

// pointwise is embedded by the ops that take each count by itself.
type pointwise struct{}

func (pointwise) TakesNarrow()                                 {}
func (pointwise) IndependentAlong([]pulse.Fact, int, int) bool { return true }

// converted returns the facts of an op that turns its one input into another type.
func converted(t *pulse.Typing, from, to pulse.DType, formats ...Format) ([]pulse.Fact, error) {
	if len(t.In) != 1 || t.In[0].Type != from {
		return nil, fault.New(fault.BadType, "it takes one input, of the type %v", from)
	}
	for _, f := range formats {
		if err := f.check(); err != nil {
			return nil, err
		}
	}
	return []pulse.Fact{{Type: to, Shape: t.In[0].Shape}}, nil
}

// Quantize turns floats into the nearest counts.
func Quantize(to Format, rules Rules) pulse.Op { return quantize{to: to, rules: rules} }

type quantize struct {
	pointwise
	to    Format
	rules Rules
}

func (quantize) Name() string     { return "Quantize" }
func (q quantize) String() string { return fmt.Sprintf("Quantize{%v, %v}", q.to, q.rules) }

func (q quantize) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	return converted(t, pulse.Float32, q.to.Type, q.to)
}

func (q quantize) Eval(c *pulse.Call) error {
	for i, value := range c.In[0].Floats {
		c.Out[0].SetInt(i, int64(q.to.Count(value, q.rules)))
	}
	return nil
}

// Dequantize turns counts into the floats that they stand for.
func Dequantize(from Format) pulse.Op { return dequantize{from: from} }

type dequantize struct {
	pointwise
	from Format
}

func (dequantize) Name() string     { return "Dequantize" }
func (d dequantize) String() string { return fmt.Sprintf("Dequantize{%v}", d.from) }

func (d dequantize) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	return converted(t, d.from.Type, pulse.Float32, d.from)
}

func (d dequantize) Eval(c *pulse.Call) error {
	for i := range c.Out[0].Floats {
		c.Out[0].Floats[i] = d.from.Real(int32(c.In[0].Int(i)))
	}
	return nil
}

// Requantize turns counts into those of another format.
func Requantize(from, to Format, rules Rules) pulse.Op {
	return requantize{from: from, to: to, rules: rules, multiplier: NewMultiplier(float64(from.Scale) / float64(to.Scale))}
}

type requantize struct {
	pointwise
	from, to   Format
	rules      Rules
	multiplier Multiplier
}

func (requantize) Name() string { return "Requantize" }

func (r requantize) String() string {
	return fmt.Sprintf("Requantize{%v to %v, %v}", r.from, r.to, r.rules)
}

func (r requantize) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	return converted(t, r.from.Type, r.to.Type, r.from, r.to)
}

func (r requantize) convert(count int32) int32 {
	if r.rules == LiteRT {
		return r.to.offset(float64(r.multiplier.Apply(count - r.from.Zero)))
	}
	return r.to.Count(r.from.Real(count), r.rules)
}

func (r requantize) Eval(c *pulse.Call) error {
	for i := range c.In[0].Len() {
		c.Out[0].SetInt(i, int64(r.convert(int32(c.In[0].Int(i)))))
	}
	return nil
}
