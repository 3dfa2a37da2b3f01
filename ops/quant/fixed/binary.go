package fixed

import (
	"math"
	"math/bits"

	"github.com/pulsed/pulsed/kernels"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/quant"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
)

// Binary holds the formats of an op that takes two inputs of one type, which broadcast.
type Binary struct {
	A, B, Out quant.Format
	// Least and Most bound the result, in counts.
	Least, Most int32
}

// op returns the op of a function from two distances to their zero points, to a third.
func (f Binary) op(name string, of func(a, b int32) int32) pulse.Op {
	return f.pairwise(name, of).op()
}

func (f Binary) pairwise(name string, of func(a, b int32) int32) *pairwise {
	zeroA, zeroB, zero, least, most := f.A.Zero, f.B.Zero, f.Out.Zero, f.Least-f.Out.Zero, f.Most-f.Out.Zero
	return &pairwise{name: name, Binary: f, at: func(a, b int32) int32 { return min(max(of(a-zeroA, b-zeroB), least), most) + zero }}
}

// ShiftedSum adds or subtracts 16-bit inputs whose scales are powers of two, and no coarser than the
// result's, by rounding each to that. It returns nil for any others.
func (f Binary) ShiftedSum(subtract bool) pulse.Op {
	a, wholeA := Exponent(f.A.Scale)
	b, wholeB := Exponent(f.B.Scale)
	out, wholeOut := Exponent(f.Out.Scale)
	if f.A.Type != pulse.Int16 || !wholeA || !wholeB || !wholeOut || max(a, b) != out {
		return nil
	}
	name, sign, downA, downB := "ShiftedAdd", int32(1), min(out-a, 31), min(out-b, 31)
	if subtract {
		name, sign = "ShiftedSub", -1
	}
	return f.op(name, func(a, b int32) int32 { return shiftedDown(a, downA) + sign*shiftedDown(b, downB) })
}

// SquaredDifference gives (a − b)².
func (f Binary) SquaredDifference() pulse.Op {
	// Both come to one scale, with fractional bits where their square has room for them.
	fraction, common := map[int]int{1: 7}[f.A.Type.Size()], 2*float64(max(f.A.Scale, f.B.Scale))
	fromA, fromB := quant.NewMultiplier(float64(f.A.Scale)/common), quant.NewMultiplier(float64(f.B.Scale)/common)
	scale := math.Ldexp(common, -fraction)
	toOut := quant.NewMultiplier(scale * scale / float64(f.Out.Scale))
	return f.op("FixedSquaredDifference", func(a, b int32) int32 {
		difference := fromA.Apply(a<<fraction) - fromB.Apply(b<<fraction)
		return toOut.Apply(difference * difference)
	})
}

// Mul multiplies its inputs.
func (f Binary) Mul() pulse.Op {
	scale := float64(f.A.Scale) * float64(f.B.Scale) / float64(f.Out.Scale)
	toOut := quant.NewMultiplier(scale)
	p := f.pairwise("FixedMul", func(a, b int32) int32 { return toOut.Apply(long.saturated(int64(a) * int64(b))) })
	p.kernel = func() plan.MapFunc {
		element := map[pulse.DType]kernels.Element{pulse.Int8: kernels.Int8, pulse.Uint8: kernels.Uint8, pulse.Int16: kernels.Int16}[f.Out.Type]
		m := kernels.NewMultiplication(f.A.Zero, f.B.Zero, kernels.Rescale{Type: element, Scales: []float64{scale}, Zero: f.Out.Zero, Clamp: true, Min: f.Least, Max: f.Most})
		return func(out []byte, in [3][]byte) { m.Apply(out, in[0], in[1], len(out)/element.Size()) }
	}
	return p.op()
}

// Div divides the first input by the second. Where that is 0, at which LiteRT stops, it saturates.
func (f Binary) Div() pulse.Op {
	toOut := quant.NewMultiplier(float64(f.A.Scale) / (float64(f.B.Scale) * float64(f.Out.Scale)))
	return f.op("FixedDiv", func(a, b int32) int32 {
		if b < 0 {
			a, b = -a, -b
		}
		if b == 0 {
			return min(max(a, -1), 1) << 30
		}
		inverse, excess := reciprocal(b, 31)
		spare := bits.LeadingZeros32(uint32(a^a>>31)) - 1
		quotient, shift := long.times(long.times(a<<spare, inverse), toOut.Value), toOut.Shift-excess-spare
		if shift < -31 {
			// LiteRT shifts past its word here, and processors take such a count modulo 32.
			return quotient>>(-shift&31) + 1 + quotient>>31
		}
		return shiftedDown(long.shiftedUp(quotient, max(shift, 0)), max(-shift, 0))
	})
}

// PRelu multiplies the negative values of the first input by the second.
func (f Binary) PRelu() pulse.Op {
	rising, leaking := ratio(f.A.Scale, 1, f.Out.Scale), ratio(f.A.Scale, f.B.Scale, f.Out.Scale)
	return f.op("FixedPRelu", func(x, slope int32) int32 {
		if x < 0 {
			return leaking.Apply(x * slope)
		}
		return rising.Apply(x)
	})
}

// An Order is a set of the ways in which one number can compare with another.
type Order uint8

// The ways.
const (
	Less Order = 1 << iota
	Equal
	Greater
)

// Compare tells whether the first input stands to the second in one of the given ways. It compares
// reals with 8 fractional bits, but orders 16-bit inputs by their counts.
func Compare(a, b quant.Format, ways Order) pulse.Op {
	fromA, fromB, fraction := quant.NewMultiplier(float64(a.Scale)), quant.NewMultiplier(float64(b.Scale)), 8
	if a.Type.Size() == 2 && ways != Equal && ways != Less|Greater {
		fromA, fromB, fraction = quant.NewMultiplier(1), quant.NewMultiplier(1), 0
	}
	name := [...]string{"Never", "Less", "Equal", "LessOrEqual", "Greater", "NotEqual", "GreaterOrEqual", "Always"}[ways]
	return Binary{A: a, B: b, Out: quant.Format{Type: pulse.Bool}, Most: 1}.op("Fixed"+name, func(a, b int32) int32 {
		x, y := fromA.Apply(a<<fraction), fromB.Apply(b<<fraction)
		return int32(ways >> (opkit.Bit[int64](x >= y) + opkit.Bit[int64](x > y)) & 1)
	})
}
