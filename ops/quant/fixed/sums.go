package fixed

import (
	"fmt"
	"math/bits"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/quant"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

// A float holds small whole numbers exactly. So the ops here put counts into floats, and leave the
// work to the float ops, with their kernels and their rules for time.

// exactInFloat32 bounds the whole numbers that sums in float32 get right, in any order.
const exactInFloat32 = 1 << 24

// AsFloats gives the counts themselves, in float32.
func AsFloats() pulse.Op {
	return opkit.Compose("AsFloats", func(x *pulse.Wire) (*pulse.Wire, error) { return centred(x, quant.Format{Type: x.Type}, 0), nil })
}

// AsCounts undoes AsFloats. Halves go away from zero.
func AsCounts(t pulse.DType) pulse.Op {
	return quant.Quantize(quant.Format{Type: t, Scale: 1}, quant.LiteRT)
}

// centred returns the distances from the zero point, in floats that hold whole numbers up to a bound.
func centred(x *pulse.Wire, f quant.Format, bound float64) *pulse.Wire {
	x = x.Then(quant.Dequantize(quant.Format{Type: f.Type, Scale: 1, Zero: f.Zero}))
	if bound > exactInFloat32 {
		return x.Then(tensor.Cast(pulse.Float64))
	}
	return x
}

// reach returns the greatest distance of a count from the zero point.
func reach(f quant.Format) float64 {
	least, most := f.Range()
	return max(float64(f.Zero)-float64(least), float64(most)-float64(f.Zero))
}

// Sum adds up some axes, which stay with size 1.
func Sum(from, to quant.Format, axes []int) pulse.Op { return reduction("Sum", from, to, axes) }

// Mean averages some axes, which stay with size 1.
func Mean(from, to quant.Format, axes []int) pulse.Op { return reduction("Mean", from, to, axes) }

func reduction(kind string, from, to quant.Format, axes []int) pulse.Op {
	return opkit.Compose("Reduce"+kind, func(x *pulse.Wire) (*pulse.Wire, error) {
		terms, fixed := termsAlong(x, axes)
		factor := ratio(from.Scale, 1, to.Scale)
		switch {
		case kind == "Mean" && !fixed:
			return nil, fault.New(fault.Unbounded, "it takes the mean of the whole time axis, so its result depends on all of the signal")
		case kind == "Mean" && terms > 0:
			// The division goes into the multiplier, which gains as many bits as it would lose.
			gained := min(bits.Len64(uint64(terms))-1, 32, 31+factor.Shift)
			factor = quant.Multiplier{Value: int32(int64(factor.Value) << gained / terms), Shift: factor.Shift - gained}
		}
		return centred(x, from, float64(terms)*reach(from)).Then(tensor.Reduce("Sum", axes...)).Then(&rescaling{out: to, factor: factor}), nil
	})
}

// termsAlong returns the elements that a reduction combines, or very many if they grow with the signal.
func termsAlong(x *pulse.Wire, axes []int) (terms int64, fixed bool) {
	terms = 1
	for axis, d := range x.Shape {
		for _, reduced := range axes {
			if opkit.FromFront(reduced, len(x.Shape)) != axis {
				continue
			}
			size, fixed := d.Int()
			if !fixed {
				return exactInFloat32, false
			}
			terms *= int64(size)
			break
		}
	}
	return terms, true
}

// MatMul multiplies matrices, of which neither is a constant.
func (f Binary) MatMul() pulse.Op {
	return opkit.ComposeMany("MatMul", 2, 2, 1, func(g *pulse.Graph, in []*pulse.Wire) ([]*pulse.Wire, error) {
		terms, _ := termsAlong(in[0], []int{-1})
		bound := float64(terms) * reach(f.A) * reach(f.B)
		finish := &rescaling{out: f.Out, factor: ratio(f.A.Scale, f.B.Scale, f.Out.Scale)}
		if f.A.Type == pulse.Int16 {
			finish.rounding = wide
		}
		return g.AddAll(finish, g.Add(tensor.MatMul(), centred(in[0], f.A, bound), centred(in[1], f.B, bound))), nil
	})
}

// A rounding is a way to apply a multiplier.
type rounding int

const (
	twice rounding = iota
	wide
	// plain has no multiplier, and takes halves away from zero.
	plain
)

// rescaling turns sums that floats hold into counts.
type rescaling struct {
	out      quant.Format
	factor   quant.Multiplier
	rounding rounding
}

func (*rescaling) Name() string                                 { return "Rescale" }
func (r *rescaling) String() string                             { return fmt.Sprint("Rescale", *r) }
func (*rescaling) IndependentAlong([]pulse.Fact, int, int) bool { return true }

func (r *rescaling) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	if err := opkit.CheckFloats(t, 1, 1); err != nil {
		return nil, err
	}
	return opkit.OneOutput(r.out.Type, t.In[0].Shape...), nil
}

func (r *rescaling) Eval(c *pulse.Call) error {
	least, most := r.out.Range()
	for i := range c.In[0].Len() {
		var result int32
		switch sum := opkit.FloatAt(c.In[0], i); r.rounding {
		case twice:
			result = r.factor.Apply(long.saturated(int64(sum)))
		case wide:
			result = r.factor.ApplyWide(int64(sum))
		case plain:
			result = nearest(sum)
		}
		c.Out[0].SetInt(i, min(max(int64(result)+int64(r.out.Zero), int64(least)), int64(most)))
	}
	return nil
}
