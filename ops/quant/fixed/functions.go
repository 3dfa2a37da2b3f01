package fixed

import (
	"math"

	"github.com/pulsed/pulsed/ops/quant"
	"github.com/pulsed/pulsed/pulse"
)

// tabulated looks up a function of reals: for each count of a byte, and as a curve for 16 bits.
func tabulated(from, to quant.Format, f func(x float32) float32) pulse.Op {
	if from.Type.Size() == 2 {
		return quant.Table(from.Type, to.Type, newCurve(from.Scale, from.Zero, to.Scale, to.Zero, f).at)
	}
	return quant.Table(from.Type, to.Type, func(count int32) int32 {
		return nearest(f(from.Real(count))*(1/to.Scale)) + to.Zero
	})
}

// nearest rounds halves away from zero. It saturates far enough from the ends of int32 to leave room
// for a zero point, and takes NaN for the least number.
func nearest[F float32 | float64](x F) int32 {
	if x != x {
		return -1 << 30
	}
	return int32(math.Round(min(max(float64(x), -1<<30), 1<<30)))
}

// A curve is a function of 16-bit counts, made of 512 straight pieces.
type curve [513]int16

// newCurve moves the start of each piece by half the error at its middle. It works in the precision F.
//
//nolint:unconvert // The conversions keep a compiler from fusing products with sums.
func newCurve[F float32 | float64](inScale F, inZero int32, outScale F, outZero int32, f func(F) F) *curve {
	ends := func(scale F, zero int32) (F, F) {
		return F(scale * F(math.MinInt16-zero)), F(scale * F(math.MaxInt16-zero))
	}
	first, last := ends(inScale, inZero)
	lowest, highest := ends(outScale, outZero)
	step, gain, c := (last-first)/512, 1<<16/(highest-lowest), new(curve)
	scaled := func(x F) F { return F(f(x) * gain) }
	round := func(x F) F { return F(math.Round(float64(x))) }
	for i := range 512 {
		start := first + F(F(i)*step)
		value := round(scaled(start))
		excess := round((scaled(first+F(F(i+1)*step))+value)/2) - round(scaled(start+step/2))
		if correction := round(excess / 2); math.Abs(float64(correction)) <= math.MaxFloat32 {
			value -= correction
		}
		c[i] = int16(short.saturated(int64(nearest(value))))
	}
	c[512] = int16(short.saturated(int64(nearest(scaled(last)))))
	return c
}

func (c *curve) at(count int32) int32 {
	piece := 256 + count>>7
	return int32(c[piece] + int16((int32(c[piece+1]-c[piece])*(count&127)+64)>>7))
}

// Relu rescales, and keeps the result from low to high.
func Relu(from, to quant.Format, low, high float32) pulse.Op {
	factor, least, most := ratio(from.Scale, 1, to.Scale), to.Count(low, quant.LiteRT), to.Count(high, quant.LiteRT)
	return quant.Table(from.Type, to.Type, func(count int32) int32 {
		return min(max(factor.Apply(count-from.Zero)+to.Zero, least), most)
	})
}

// LeakyRelu multiplies negative values by a slope.
func LeakyRelu(from, to quant.Format, slope float32) pulse.Op {
	rising, leaking := ratio(from.Scale, 1, to.Scale), ratio(from.Scale, slope, to.Scale)
	return quant.Table(from.Type, to.Type, func(count int32) int32 {
		if count < from.Zero {
			return leaking.Apply(count-from.Zero) + to.Zero
		}
		return rising.Apply(count-from.Zero) + to.Zero
	})
}

// Abs gives the magnitude.
func Abs(from, to quant.Format) pulse.Op { return LeakyRelu(from, to, -1) }

// Neg changes the sign of a signed count, whatever the formats. The least count stays.
func Neg(from, to quant.Format) pulse.Op {
	if from.Type == pulse.Uint8 {
		return tabulated(from, to, func(x float32) float32 { return -x })
	}
	bits := word(8*to.Type.Size() - 1)
	return quant.Table(from.Type, to.Type, func(count int32) int32 { return bits.wrapped(-count) })
}

// Root gives the square root, rounded down, and 0 where x is negative.
func Root(from, to quant.Format) pulse.Op {
	return quant.Table(from.Type, to.Type, func(count int32) int32 {
		return nearest(math.Floor(float64(root(max(from.Real(count), 0))/to.Scale))) + to.Zero
	})
}

func root(x float32) float32 { return float32(math.Sqrt(float64(x))) }

// Exp gives e^x.
func Exp(from, to quant.Format) pulse.Op {
	return tabulated(from, to, func(x float32) float32 { return float32(math.Exp(float64(x))) })
}

// Elu gives e^x − 1 where x is negative, and otherwise x.
func Elu(from, to quant.Format) pulse.Op {
	return tabulated(from, to, func(x float32) float32 { return max(x, float32(math.Expm1(float64(min(x, 0))))) })
}

// Gelu gives x times the normal distribution function, or its approximation by tanh.
func Gelu(from, to quant.Format, approximate bool) pulse.Op {
	return tabulated(from, to, func(x float32) float32 {
		if approximate {
			inner := float32(math.Sqrt2/math.SqrtPi) * (x + float32(0.044715*x*x*x))
			return 0.5 * x * (1 + float32(math.Tanh(float64(inner))))
		}
		return 0.5 * x * float32(math.Erfc(float64(x*float32(-math.Sqrt2/2))))
	})
}

// HardSwish gives x × min(max(x + 3, 0), 6) / 6. For bytes it works in 16-bit arithmetic.
func HardSwish(from, to quant.Format) pulse.Op {
	if from.Type.Size() == 2 {
		return tabulated(from, to, func(x float32) float32 { return x * min(max(x+3, 0), 6) / 6 })
	}
	const spare = 7 // The bits that a difference of bytes leaves free.
	fine := from.Scale / (1 << spare)
	toOutput, toGate := quant.NewMultiplier(float64(fine/to.Scale)), quant.NewMultiplier(float64(fine/(3.0/(1<<short))))
	shortened := func(m quant.Multiplier) int32 { return short.saturated((int64(m.Value) + 1<<15) >> 16) }
	return quant.Table(from.Type, to.Type, func(count int32) int32 {
		x := (count - from.Zero) << spare
		gate := short.times(short.shiftedUp(x, max(toGate.Shift-1, 0)), shortened(toGate))
		if toGate.Shift > 0 {
			gate = short.shiftedUp(gate, 1)
		}
		gate = (shiftedDown(gate, max(-toGate.Shift, 0)) + 1<<short) >> 1
		product := gate * short.times(x, shortened(toOutput)) / (1 << short)
		return shiftedDown(short.shiftedUp(product, max(toOutput.Shift, 0)), max(-toOutput.Shift, 0)) + to.Zero
	})
}

// InverseRoot gives 1/√x, and the greatest count where x is not positive.
func InverseRoot(from, to quant.Format) pulse.Op {
	_, most := to.Range()
	if from.Type.Size() == 2 {
		return tabulated(from, to, func(x float32) float32 {
			if x <= 0 {
				return float32(most) * to.Scale
			}
			return 1 / root(x)
		})
	}
	const fraction = 20
	factor := quant.NewMultiplier(1 / float64(root(from.Scale)*to.Scale))
	factor.Shift -= fraction
	return quant.Table(from.Type, to.Type, func(count int32) int32 {
		if count <= from.Zero {
			return most
		}
		return factor.Apply(inverseRoot(count-from.Zero).Apply(1<<fraction)) + to.Zero
	})
}

// Log gives the natural logarithm, and the least count where x is not positive.
func Log(from, to quant.Format) pulse.Op {
	least, _ := to.Range()
	return tabulated(from, to, func(x float32) float32 {
		if x <= 0 {
			return to.Real(least)
		}
		return float32(math.Log(float64(x)))
	})
}

// Rescale gives the counts of another format as a concatenation of bytes does, in float32.
func Rescale(from, to quant.Format) pulse.Op {
	factor := from.Scale * (1 / to.Scale)
	return quant.Table(from.Type, to.Type, func(count int32) int32 {
		return nearest(float32(float32(count)*factor)-float32(float32(from.Zero)*factor)) + to.Zero
	})
}
