package position

import (
	"math"
	"math/bits"

	"github.com/pulsed/pulsed/pulse/sym"
)

// maxDenominator bounds the fractions that a constant is taken to stand for.
const maxDenominator = 1 << 16

// A fraction is an expression over a positive constant. A nil numerator means that there is no formula.
type fraction struct {
	numerator   *Int
	denominator int64
}

// asFraction returns the simplest fraction that rounds to a constant, such as 1/3.
func (x *Float) asFraction() (fraction, bool) {
	numerator, denominator, lastNumerator, lastDenominator := 1.0, 0.0, 0.0, 1.0
	for rest := x.bounds.Low; x.bounds.IsPoint() && math.Abs(rest) <= wholeFloats; rest = 1 / (rest - math.Floor(rest)) {
		whole := math.Floor(rest)
		numerator, denominator, lastNumerator, lastDenominator = whole*numerator+lastNumerator, whole*denominator+lastDenominator, numerator, denominator
		if denominator > maxDenominator {
			break
		}
		if x.precision.Round(numerator/denominator) == x.bounds.Low {
			return fraction{x.space.Int(int64(numerator)), int64(denominator)}, true
		}
	}
	return fraction{}, false
}

// in returns a constant fraction in another space.
func (a fraction) in(s *Space) fraction {
	return fraction{s.Int(int64(a.numerator.bounds.Low)), a.denominator}
}

// isExact reports whether a float32 holds the fraction without rounding.
func (a fraction) isExact() bool {
	return a.numerator != nil && bits.OnesCount64(uint64(a.denominator)) == 1 && a.numerator.Fits(wholeFloats)
}

func (a fraction) exactFloat(p Precision) *Float {
	return &Float{space: a.numerator.space, precision: p, bounds: a.bounds(), formula: a}
}

// bounds bounds the fraction. In a matrix it considers only the first 2²⁴ steps, far more than any T×T
// matrix could have. So a bias that grows with the position is not taken to outweigh a mask of −1e9.
func (a fraction) bounds() Interval {
	bounds := a.numerator.boundsOverAnySignal()
	if a.numerator.space.isMatrix() {
		bounds = a.numerator.boundsWithin(wholeFloats)
	}
	return bounds.scaled(1 / float64(a.denominator))
}

// overCommonDenominator returns the function that brings two fractions to a common denominator, and combines their numerators.
func overCommonDenominator(combine func(a, b *Int) *Int) func(a, b fraction) fraction {
	return func(a, b fraction) fraction {
		denominator := sym.LCM(a.denominator, b.denominator)
		return fraction{combine(a.numerator.Times(denominator/a.denominator), b.numerator.Times(denominator/b.denominator)), denominator}
	}
}

func (a fraction) times(b fraction) fraction {
	if float64(a.denominator)*float64(b.denominator) > wholeFloats {
		return fraction{}
	}
	return fraction{a.numerator.Mul(b.numerator), a.denominator * b.denominator}
}

func (a fraction) over(b fraction) fraction {
	divisor, constant := b.numerator.Constant()
	if !constant || divisor == 0 {
		return fraction{}
	}
	magnitude := max(divisor, -divisor)
	return a.times(fraction{a.numerator.space.Int(b.denominator * (divisor / magnitude)), magnitude})
}
