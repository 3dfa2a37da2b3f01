package position

import (
	"fmt"
	"math"
)

// AtLeast returns the bool x ≥ y.
func (x *Float) AtLeast(y *Float) *Int { return x.compare(y, false) }

// Above returns the bool x > y.
func (x *Float) Above(y *Float) *Int { return x.compare(y, true) }

func (x *Float) compare(y *Float, strictly bool) *Int {
	s, margin := x.space, int64(0)
	if strictly {
		margin = 1
	}
	ideal := func(a, b fraction) *Int {
		return overCommonDenominator((*Int).Sub)(a, b).numerator.Plus(-margin).NotNegative()
	}
	switch {
	case x.isExact() && y.isExact():
		return ideal(x.formula, y.formula)
	case y.isSymbolic() && x.bounds.IsPoint() && !y.bounds.IsPoint():
		return y.compare(x, !strictly).Not()
	case x.isExact() && y.bounds.IsPoint() && y.bounds.Magnitude() < wholeFloats:
		// The constant need not be a fraction: the numerator is whole, so the limit can be rounded.
		limit := y.bounds.Low * float64(x.formula.denominator)
		if strictly {
			limit = math.Floor(limit) + 1
		}
		return x.formula.numerator.AtLeast(s.Int(int64(math.Ceil(limit))))
	case x.mayBeNaN() || y.mayBeNaN():
	case x.bounds.Low > y.bounds.High || (!strictly && x.bounds.Low == y.bounds.High):
		return s.Int(1)
	case x.bounds.High < y.bounds.Low || (strictly && x.bounds.High == y.bounds.Low):
		return s.Int(0)
	}
	var holds *Int
	switch limit, found := y.asFraction(); {
	case differenceOf(x, y) != nil:
		holds = differenceOf(x, y).compare(x.Constant(0), strictly)
	case found && x.difference != nil:
		holds = x.difference.compare(y, strictly)
	case found && x.magnitudeOf != nil:
		holds = x.magnitudeOf.compare(y, strictly).Max(y.Constant(-y.bounds.Low).compare(x.magnitudeOf, strictly))
	case found && x.rounding != nil:
		holds = x.exactResult(toInteger{
			name:   fmt.Sprint(">", margin, y.bounds.Low),
			exact:  func(a fraction) *Int { return ideal(a, limit.in(a.numerator.space)) },
			actual: func(a float64) float64 { return truth(exceeds(a, y.bounds.Low, strictly)) },
		})
	}
	if holds == nil {
		return s.IntOf(Interval{0, 1}, x, y)
	}
	return holds
}

func truth(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

// Floor returns x rounded down.
func (x *Float) Floor() *Int {
	return x.toInt(toInteger{"floor", func(a fraction) *Int { return a.numerator.Div(a.denominator) }, math.Floor})
}

// Ceil returns x rounded up.
func (x *Float) Ceil() *Int {
	return x.toInt(toInteger{"ceil", func(a fraction) *Int { return a.numerator.Plus(a.denominator - 1).Div(a.denominator) }, math.Ceil})
}

// Truncated returns x rounded toward zero.
func (x *Float) Truncated() *Int {
	return x.toInt(toInteger{"truncate", func(a fraction) *Int { return a.numerator.Truncated(a.denominator) }, math.Trunc})
}

// Round returns the nearest whole number, and at a tie the even one.
func (x *Float) Round() *Int {
	return x.toInt(toInteger{"round", func(a fraction) *Int {
		halves := a.numerator.Times(2).Plus(a.denominator)
		oddTie := halves.Plus(2 * a.denominator).Mod(4 * a.denominator).Times(-1).NotNegative()
		return halves.Div(2 * a.denominator).Sub(oddTie)
	}, math.RoundToEven})
}

func (x *Float) toInt(d toInteger) *Int {
	if n := x.exactResult(d); n != nil {
		return n
	}
	if x.bounds.Magnitude() > math.MaxInt64 {
		return x.space.IntOf(Everything, x)
	}
	return x.space.IntOf(x.bounds.Through(d.actual), x)
}
