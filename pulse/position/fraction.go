package position

import (
	"math"
	"math/bits"

	"github.com/pulsed/pulsed/pulse/sym"
)

// largestBottom bounds the fractions that a constant is taken to stand for.
const largestBottom = 1 << 16

// A fraction is an expression over a positive constant. One with no top stands for no formula.
type fraction struct {
	top    *Int
	bottom int64
}

// asFraction returns the simplest fraction that rounds to a constant, such as 1/3.
func (x *Float) asFraction() (fraction, bool) {
	top, bottom, topBefore, bottomBefore := 1.0, 0.0, 0.0, 1.0
	for rest := x.bounds.Low; x.bounds.IsPoint() && math.Abs(rest) <= wholeFloats; rest = 1 / (rest - math.Floor(rest)) {
		whole := math.Floor(rest)
		top, bottom, topBefore, bottomBefore = whole*top+topBefore, whole*bottom+bottomBefore, top, bottom
		if bottom > largestBottom {
			break
		}
		if x.precision.Round(top/bottom) == x.bounds.Low {
			return fraction{x.space.Int(int64(top)), int64(bottom)}, true
		}
	}
	return fraction{}, false
}

// in returns a constant fraction in another space.
func (a fraction) in(s *Space) fraction { return fraction{s.Int(int64(a.top.bounds.Low)), a.bottom} }

// isExact reports whether a float32 holds the fraction without rounding.
func (a fraction) isExact() bool {
	return a.top != nil && bits.OnesCount64(uint64(a.bottom)) == 1 && a.top.Fits(wholeFloats)
}

func (a fraction) exactFloat(p Precision) *Float {
	return &Float{space: a.top.space, precision: p, bounds: a.bounds(), formula: a}
}

// bounds bounds the fraction. In a matrix it stops where floats stop counting steps, long after any
// T×T matrix could be computed: a bias that grows with the position never outweighs a mask of −1e9.
func (a fraction) bounds() Interval {
	bounds := a.top.ever()
	if a.top.space.isMatrix() {
		bounds = a.top.within(wholeFloats)
	}
	return bounds.scaled(1 / float64(a.bottom))
}

// aligned returns the function that brings two fractions to one bottom, and combines their tops.
func aligned(combine func(a, b *Int) *Int) func(a, b fraction) fraction {
	return func(a, b fraction) fraction {
		bottom := sym.LCM(a.bottom, b.bottom)
		return fraction{combine(a.top.Times(bottom/a.bottom), b.top.Times(bottom/b.bottom)), bottom}
	}
}

func (a fraction) times(b fraction) fraction {
	if float64(a.bottom)*float64(b.bottom) > wholeFloats {
		return fraction{}
	}
	return fraction{a.top.Mul(b.top), a.bottom * b.bottom}
}

func (a fraction) over(b fraction) fraction {
	divisor, constant := b.top.Constant()
	if !constant || divisor == 0 {
		return fraction{}
	}
	magnitude := max(divisor, -divisor)
	return a.times(fraction{a.top.space.Int(b.bottom * (divisor / magnitude)), magnitude})
}
