package quant

import (
	"fmt"
	"math"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/pulse"
)

// Sum is the op that adds two wires of counts, which broadcast and are of its output's narrow type.
type Sum struct {
	A, B, Out Format
	Subtract  bool
	// Clamp limits the output's counts to [Min, Max].
	Clamp    bool
	Min, Max int32
	Rules    Rules
}

// Op returns the operator.
func (s Sum) Op() pulse.Op { return sum{Sum: s} }

type sum struct {
	pointwise
	Sum
}

func (s sum) Name() string {
	if s.Subtract {
		return "QuantizedSub"
	}
	return "QuantizedAdd"
}

func (s sum) String() string { return fmt.Sprintf("%s{to %v, %s}", s.Name(), s.Out, digest(s.Sum)) }

func (s sum) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	if err := opkit.CheckArity(t.In, 2, 2); err != nil {
		return nil, err
	}
	for _, f := range []Format{s.A, s.B, s.Out} {
		if f.Type != t.In[0].Type || f.Type != t.In[1].Type || !f.Type.Narrow() {
			return nil, fault.New(fault.BadType, "its inputs and its output must have one type, of one or two bytes")
		}
		if err := f.check(); err != nil {
			return nil, err
		}
	}
	shape, err := opkit.Broadcast(t, t.In[0].Shape, t.In[1].Shape)
	return opkit.OneOutput(s.Out.Type, shape...), err
}

func (s sum) Eval(c *pulse.Call) error {
	a, b, out, add := c.In[0], c.In[1], c.Out[0], s.adder()
	var place opkit.Index
	for i := range out.Len() {
		left, right := a.Int(place.Offset(a.Shape, len(out.Shape))), b.Int(place.Offset(b.Shape, len(out.Shape)))
		count := s.Out.offset(add(int32(left)-s.A.Zero, int32(right)-s.B.Zero))
		if s.Clamp {
			count = min(max(count, s.Min), s.Max)
		}
		out.SetInt(i, int64(count))
		place.Next(out.Shape)
	}
	return nil
}

// adder returns the sum, in the output's units, of two counts that are rid of their zero points.
func (s sum) adder() func(a, b int32) float64 {
	sign := int32(1)
	if s.Subtract {
		sign = -1
	}
	if s.Rules == ONNX {
		return func(a, b int32) float64 {
			// The conversions forbid a fused multiply-add, which only some CPUs would use.
			left, right := float32(float32(a)*(s.A.Scale/s.Out.Scale)), float32(float32(sign*b)*(s.B.Scale/s.Out.Scale))
			return math.RoundToEven(float64(left + right))
		}
	}
	// LiteRT shifts both sides left, and brings them to twice the larger scale.
	shift, common := 20, 2*float64(max(s.A.Scale, s.B.Scale))
	if s.Out.Type.Size() == 2 {
		shift = 15
	}
	left, right := NewMultiplier(float64(s.A.Scale)/common), NewMultiplier(float64(s.B.Scale)/common)
	total := NewMultiplier(common / math.Ldexp(float64(s.Out.Scale), shift))
	return func(a, b int32) float64 {
		return float64(total.Apply(left.Apply(a<<shift) + sign*right.Apply(b<<shift)))
	}
}
