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
	ideal := func(a, b fraction) *Int { return aligned((*Int).Sub)(a, b).top.Plus(-margin).NotNegative() }
	switch {
	case x.isExact() && y.isExact():
		return ideal(x.formula, y.formula)
	case y.isFollowed() && x.bounds.IsPoint() && !y.bounds.IsPoint():
		return y.compare(x, !strictly).Not()
	case x.isExact() && y.bounds.IsPoint() && y.bounds.Magnitude() < wholeFloats:
		// The constant need not be a fraction: only the top's next whole number matters.
		limit := y.bounds.Low * float64(x.formula.bottom)
		if strictly {
			limit = math.Floor(limit) + 1
		}
		return x.formula.top.AtLeast(s.Int(int64(math.Ceil(limit))))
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
		holds = x.made(decision{
			name:   fmt.Sprint(">", margin, y.bounds.Low),
			ideal:  func(a fraction) *Int { return ideal(a, limit.in(a.top.space)) },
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
	return x.whole(decision{"floor", func(a fraction) *Int { return a.top.Div(a.bottom) }, math.Floor})
}

// Ceil returns x rounded up.
func (x *Float) Ceil() *Int {
	return x.whole(decision{"ceil", func(a fraction) *Int { return a.top.Plus(a.bottom - 1).Div(a.bottom) }, math.Ceil})
}

// Truncated returns x rounded toward zero.
func (x *Float) Truncated() *Int {
	return x.whole(decision{"truncate", func(a fraction) *Int { return a.top.Truncated(a.bottom) }, math.Trunc})
}

// Round returns the nearest whole number, and at a tie the even one.
func (x *Float) Round() *Int {
	return x.whole(decision{"round", func(a fraction) *Int {
		halves := a.top.Times(2).Plus(a.bottom)
		oddTie := halves.Plus(2 * a.bottom).Mod(4 * a.bottom).Times(-1).NotNegative()
		return halves.Div(2 * a.bottom).Sub(oddTie)
	}, math.RoundToEven})
}

func (x *Float) whole(d decision) *Int {
	if n := x.made(d); n != nil {
		return n
	}
	if x.bounds.Magnitude() > math.MaxInt64 {
		return x.space.IntOf(Everything, x)
	}
	return x.space.IntOf(x.bounds.Through(d.actual), x)
}
