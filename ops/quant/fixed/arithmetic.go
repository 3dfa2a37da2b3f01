package fixed

import (
	"math"
	"math/bits"

	"github.com/pulsed/pulsed/ops/quant"
)

// A word is the precision of a fixed-point number: its bits, less the sign. A number that has n
// whole bits is written Qn, and the rest of its word is the fraction. The arithmetic is gemmlowp's.
type word int

const short, long word = 15, 31

// one stands for 1 in Q0, which cannot hold it.
func (w word) one() int32 { return int32(int64(1)<<w - 1) }

func (w word) saturated(x int64) int32 { return int32(min(max(x, -1<<w), 1<<w-1)) }

// wrapped drops the bits that overflow.
func (w word) wrapped(x int32) int32 { return x << (long - w) >> (long - w) }

// constant returns a number in Q0. A short one is rounded from the long one.
func (w word) constant(x float64) int32 {
	return shiftedDown(int32(math.Round(x*(1<<long))), int(long-w))
}

// times multiplies Qm by Qn, which gives Q(m+n).
func (w word) times(a, b int32) int32 { return w.saturated((int64(a)*int64(b) + 1<<(w-1)) >> w) }

// shiftedUp multiplies by 2^n, and saturates.
func (w word) shiftedUp(x int32, n int) int32 { return w.saturated(int64(x) << min(n, 32)) }

// shiftedDown divides by 2^n, with halves going away from zero.
func shiftedDown(x int32, n int) int32 {
	if n == 0 {
		return x
	}
	return int32((int64(x) + 1<<((n-1)&63) + int64(x>>31)) >> (n & 63))
}

// midpoint returns the mean of two numbers that are not negative.
func midpoint(a, b int32) int32 { return int32((int64(a) + int64(b) + 1) >> 1) }

// octaveDecays holds e^−¼, e^−½, … e^−16.
var octaveDecays = func() (decays [7]int32) {
	for i := range decays {
		decays[i] = long.constant(math.Exp(-math.Ldexp(1, i-2)))
	}
	return decays
}()

var decayOfAnEighth = long.constant(math.Exp(-0.125))

// exp takes a number that is not positive and has so many whole bits, and gives Q0.
func (w word) exp(x int32, whole int) int32 {
	fraction, narrowing := int(w)-whole, int(long-w)
	if x == 0 {
		return w.one()
	} else if int64(x) < -32<<fraction {
		return 0
	}
	// The last quarter takes four terms of the series around −⅛, and each bit above it a factor.
	quarter := int32(1) << (fraction - 2)
	last := x&(quarter-1) - quarter
	d := w.shiftedUp(last, whole) + 1<<(w-3)
	square, centre := w.times(d, d), shiftedDown(decayOfAnEighth, narrowing)
	cubeAndFourth := w.times(shiftedDown(w.times(square, square), 2)+w.times(square, d), w.constant(1.0/3))
	result := w.saturated(int64(centre) + int64(w.times(centre, d+shiftedDown(cubeAndFourth+square, 1))))
	for i, decay := range octaveDecays[:min(whole+2, len(octaveDecays))] {
		if (last-x)>>i&quarter != 0 {
			result = w.times(result, shiftedDown(decay, narrowing))
		}
	}
	return result
}

// twoOverOnePlus takes x from 0 to 1 in Q0, and gives 2/(1+x) in Q2, by Newton's method.
func (w word) twoOverOnePlus(x int32) int32 {
	divisor := midpoint(x, w.one())
	guess := w.constant(12.0/17) + w.times(divisor, w.constant(-8.0/17))
	for range 3 {
		guess += w.shiftedUp(w.times(guess, 1<<(w-2)-w.times(divisor, guess)), 2)
	}
	return guess
}

// overOnePlus gives 1/(1+x) in Q0.
func (w word) overOnePlus(x int32) int32 { return w.shiftedUp(w.twoOverOnePlus(x), 1) }

// reciprocal takes a positive number with so many whole bits. Its inverse is the Q0 result over 2^excess.
func reciprocal(x int32, whole int) (inverse int32, excess int) {
	spare := bits.LeadingZeros32(uint32(x))
	return long.overOnePlus(x << spare & math.MaxInt32), whole - spare
}

// inverseRoot returns 1/√x, where 0 counts as 1.
func inverseRoot(x int32) quant.Multiplier {
	if x <= 1 {
		return quant.Multiplier{Value: math.MaxInt32}
	}
	// Pairs of bits bring x to between ¼ and 1 in Q3, where Newton's method can start from 1.
	pairs := (bits.Len32(uint32(x)) - 28) >> 1
	halved := shiftedDown(x<<max(-2*pairs, 0)>>max(2*pairs, 0)>>1, 1)
	guess := int32(1 << 28)
	for range 5 {
		cube := long.shiftedUp(long.times(long.times(guess, guess), guess), 6)
		guess = long.shiftedUp(long.times(3<<27, guess)-long.times(halved, cube), 3)
	}
	shift := -11 - pairs
	return quant.Multiplier{Value: long.times(guess, long.constant(math.Sqrt2/2)) << max(shift, 0), Shift: min(shift, 0)}
}

// logOfSum takes a number of at least 1 in Q12, and gives its natural logarithm in Q5.
func logOfSum(x int32) int32 {
	const whole, fraction = 12, 25 // The sum is made in Q6.
	root2 := math.Sqrt(math.Sqrt2)
	rootHalf, centre := long.constant(math.Sqrt2/2), long.constant(1/root2)
	// It takes out the nearest power of √2, and a rational function does the rest.
	spare, spareBelow := bits.LeadingZeros32(uint32(x)), bits.LeadingZeros32(uint32(long.times(x, rootHalf)))-1
	r := min(long.shiftedUp(long.times(x<<(spare-1), rootHalf), 1), long.shiftedUp(x, spareBelow))
	octaves := int32(max(4*(whole-spare)+1, 4*(whole-spareBelow)-1)) << (fraction - 2)
	q := 2 * (r - centre)
	square := long.times(q, q)
	numerator := long.times(q, r) + long.times(long.times(q, square), long.constant(11*root2/240))
	inner := long.constant(2/root2-root2) + q + long.times(long.constant(root2/20), square)
	inverse := long.overOnePlus(long.times(midpoint(r, centre), inner) + long.times(long.constant(root2/4), q))
	return long.shiftedUp(long.times(octaves, long.constant(math.Ln2))+long.times(shiftedDown(numerator, 6), inverse), 1)
}

// ratio returns the multiplier a × b / c.
func ratio(a, b, c float32) quant.Multiplier {
	return quant.NewMultiplier(float64(a) * float64(b) / float64(c))
}

// Exponent returns the binary logarithm of a scale, and whether LiteRT takes that for a whole number.
func Exponent(scale float32) (exponent int, whole bool) {
	exact := math.Log2(float64(scale))
	return int(math.Round(exact)), math.Abs(exact-math.Round(exact)) < 1e-3
}
