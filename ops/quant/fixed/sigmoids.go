package fixed

import (
	"math"

	"github.com/pulsed/pulsed/ops/quant"
	"github.com/pulsed/pulsed/pulse"
)

// Logistic gives 1/(1+e^−x). A result of 16 bits is in Q0.
func Logistic(from, to quant.Format) pulse.Op {
	if from.Type.Size() == 1 {
		return tabulated(from, to, func(x float32) float32 { return 1 / (1 + float32(math.Exp(float64(-x)))) })
	}
	const fraction = 9
	position := sigmoidPosition(from.Scale, 0)
	return quant.Table(from.Type, to.Type, func(count int32) int32 {
		x := position(count)
		y := sigmoidAt(x, fraction, math.MaxInt16<<(fraction+1))
		if x < 0 {
			y = 1<<(16+fraction) - y - 1
		}
		return (y + 1<<fraction) >> (fraction + 1)
	})
}

// Tanh gives the hyperbolic tangent. A result of 16 bits is in Q0.
func Tanh(from, to quant.Format) pulse.Op {
	if from.Type.Size() == 1 {
		return tabulated(from, to, func(x float32) float32 { return float32(math.Tanh(float64(x))) })
	}
	const fraction = 8 // One bit less doubles the argument: tanh(x) = 2 × logistic(2x) − 1.
	position := sigmoidPosition(from.Scale, 1)
	return quant.Table(from.Type, to.Type, func(count int32) int32 {
		x := position(count)
		y := sigmoidAt(x, fraction, math.MaxUint16<<fraction) - 1<<(15+fraction)
		if x < 0 {
			y = -y - 1
		}
		return (y + 1<<(fraction-1)) >> fraction
	})
}

// sigmoidPosition returns the conversion of counts to 24ths with 9 fractional bits. It is exact
// for Q3, and for so many formats after that.
func sigmoidPosition(scale float32, coarser int) func(count int32) int64 {
	if exponent, whole := Exponent(scale); whole && exponent >= -12 && exponent <= coarser-12 {
		return func(count int32) int64 { return int64(count) * 3 << (exponent + 12) }
	}
	factor, shift := min(float64(scale)*(24<<9), 1<<30), 0
	for ; factor <= math.MaxInt16/2.0 && shift <= 30; shift++ {
		factor *= 2
	}
	return func(count int32) int64 { return (int64(count)*int64(factor) + 1<<shift>>1) >> shift }
}

// sigmoidAt interpolates between the knots at the magnitude of a position with so many fractional bits.
func sigmoidAt(position int64, fraction int, beyond int32) int32 {
	magnitude := max(position, -position)
	knot := magnitude >> fraction
	if knot >= int64(len(sigmoidKnots)-1) {
		return beyond
	}
	low, high := int32(sigmoidKnots[knot]), int32(sigmoidKnots[knot+1])
	return low<<fraction + int32(magnitude&(1<<fraction-1))*(high-low)
}

// sigmoidKnots holds the logistic function of each 24th, in 65536ths. Each is raised by half of what
// a chord misses there, and the last to the top.
var sigmoidKnots = func() (knots [256]uint16) {
	at := func(x float64) float64 { return 65536 / (1 + math.Exp(-x/24)) }
	for i := range knots {
		x := float64(i)
		knots[i] = uint16(math.Round(at(x) + (at(x)-(at(x-0.5)+at(x+0.5))/2)/2))
	}
	knots[len(knots)-1] = math.MaxUint16
	return knots
}()
