package position

import (
	"cmp"
	"math"

	"github.com/pulsed/pulsed/pulse/sym"
)

// Add returns x + y.
func (x *Int) Add(y *Int) *Int {
	switch {
	case x.cases()*y.cases() > maxSums:
		return x.space.Unknown(x.bounds.plus(y.bounds), "has too many cases")
	case x.choice != nil:
		return x.choice.each(1, y.Add)
	case y.choice != nil:
		return y.choice.each(1, x.Add)
	}
	total := sum{rest: x.rest.plus(y.rest), reach: x.reach.Join(y.reach)}
	for v := range total.terms {
		total.terms[v] = x.terms[v].Add(y.terms[v])
	}
	return x.space.newSum(total)
}

// Plus returns x + n.
func (x *Int) Plus(n int64) *Int { return x.Add(x.space.Int(n)) }

// Sub returns x − y.
func (x *Int) Sub(y *Int) *Int { return x.Add(y.Times(-1)) }

// Times returns x × n.
func (x *Int) Times(n int64) *Int {
	switch {
	case n == 1:
		return x
	case x.choice != nil && n != 0:
		return x.choice.each(cmp.Compare(n, 0), func(side *Int) *Int { return side.Times(n) })
	}
	product := sum{rest: x.rest.scaled(float64(n)), reach: x.reach}
	for v, f := range x.terms {
		product.terms[v] = f.Mul(sym.Const(n))
	}
	return x.space.newSum(product)
}

// Mul returns x × y.
func (x *Int) Mul(y *Int) *Int {
	for _, factors := range [][2]*Int{{x, y}, {y, x}} {
		if n, constant := factors[0].Constant(); constant {
			return factors[1].Times(n)
		}
	}
	if product := combineExactly(x, y, sym.Dim.Mul); product != nil {
		return product
	}
	for _, factors := range [][2]*Int{{x, y}, {y, x}} {
		if factors[0].bounds == (Interval{0, 1}) {
			return factors[0].Choose(factors[1], x.space.Int(0))
		}
	}
	return x.space.IntOf(x.bounds.Mul(y.bounds), x, y)
}

// Div returns x / n rounded down, for n > 0.
func (x *Int) Div(n int64) *Int {
	down := func(value float64) float64 { return math.Floor(value / float64(n)) }
	if n == 1 {
		return x
	} else if x.choice != nil {
		return x.choice.each(1, func(side *Int) *Int { return side.Div(n) })
	} else if quotient := x.mapExactly(func(f sym.Dim) sym.Dim { return sym.Quotient(f, n) }); quotient != nil {
		return quotient
	} else if x.isPeriodic() {
		return x.space.IntOf(x.bounds.Through(down), x)
	}
	quotients, remainders := x.divided(n)
	quotients.rest, quotients.reach = remainders.bounds.Through(down), remainders.Reach()
	return x.space.newSum(quotients)
}

// divided divides each term of a sum by n. What remains does not grow.
func (x *Int) divided(n int64) (quotients sum, remainders *Int) {
	left := x.sum
	for v, f := range x.terms {
		quotients.terms[v] = sym.Quotient(f, n)
		left.terms[v] = f.Sub(quotients.terms[v].Mul(sym.Const(n)))
	}
	return quotients, x.space.newSum(left)
}

// Mod returns the remainder of Div.
func (x *Int) Mod(n int64) *Int {
	all := Interval{0, float64(n - 1)}
	if all.Hull(x.bounds) == all {
		return x
	} else if c := x.choice; c != nil {
		return c.test.Choose(c.yes.Mod(n), c.no.Mod(n))
	} else if remainder := x.mapExactly(func(f sym.Dim) sym.Dim { return f.Sub(sym.Quotient(f, n).Mul(sym.Const(n))) }); remainder != nil {
		return remainder
	} else if x.isPeriodic() {
		return x.space.IntOf(all, x)
	}
	_, remainders := x.divided(n)
	return remainders.Mod(n)
}

// Truncated returns x / n rounded toward zero, for n > 0.
func (x *Int) Truncated(n int64) *Int {
	return x.NotNegative().Choose(x.Div(n), x.Plus(n-1).Div(n))
}

// NotNegative returns the bool x ≥ 0.
func (x *Int) NotNegative() *Int {
	if ever := x.boundsOverAnySignal(); ever.Low >= 0 {
		return x.space.Int(1)
	} else if ever.High < 0 {
		return x.space.Int(0)
	}
	if c := x.choice; c != nil {
		// For a minimum or a maximum, the signs of the two sides settle it. That avoids the test between
		// them, which often depends on the length although the result does not.
		yes, no := c.yes.NotNegative(), c.no.NotNegative()
		switch {
		case c.order < 0:
			return yes.Min(no)
		case c.order > 0:
			return yes.Max(no)
		}
		return c.test.Choose(yes, no)
	}
	if holds := x.mapExactly(sym.Holds); holds != nil {
		return holds
	}
	return x.space.bounded(Interval{0, 1}, x.space.reachOfSign(x.sum))
}

// AtLeast returns the bool x ≥ y.
func (x *Int) AtLeast(y *Int) *Int { return x.Sub(y).NotNegative() }

// Not returns the opposite of a bool.
func (x *Int) Not() *Int { return x.Times(-1).Plus(1) }

// Choose returns yes where the bool x holds, and no elsewhere.
func (x *Int) Choose(yes, no *Int) *Int { return choice{x, yes, no, 0}.simplest() }

// Min returns the lesser of x and y.
func (x *Int) Min(y *Int) *Int { return choice{y.AtLeast(x), x, y, -1}.simplest() }

// Max returns the greater of x and y.
func (x *Int) Max(y *Int) *Int { return x.Times(-1).Min(y.Times(-1)).Times(-1) }

// simplest turns a choice into a sum if its two sides stay a bounded distance apart.
func (c choice) simplest() *Int {
	if holds, decided := c.test.Constant(); decided && holds == 0 {
		return c.no
	} else if decided {
		return c.yes
	}
	s, gain := c.test.space, c.yes.Sub(c.no)
	if c.order < 0 && gain.bounds.Low >= 0 {
		return c.no
	}
	choose := func(test, gain sym.Dim) sym.Dim { return sym.Choose(test.Plus(-1), gain, sym.Const(0)) }
	if gained := combineExactly(c.test, gain, choose); gained != nil {
		return c.no.Add(gained)
	} else if c.yes.isPeriodic() && c.no.isPeriodic() {
		return s.IntOf(c.combine(c.yes.bounds, c.no.bounds), c.test, c.yes, c.no)
	} else if gain.choice == nil && gain.isPeriodic() && gain.bounds.Finite() {
		return c.no.Add(s.IntOf(c.combine(gain.bounds, Interval{}), c.test, gain))
	}
	return c.asInt()
}

// Through returns f(x), for x that is not negative where the result matters.
func (x *Int) Through(f sym.Dim) *Int {
	head, period, rise := sym.Tail(f)
	if head == 0 && period == 1 {
		return x.Times(rise).Plus(f.At(0))
	} else if composed := x.mapExactly(func(g sym.Dim) sym.Dim { return sym.Compose(f, g.Max(sym.Const(0))) }); composed != nil {
		return composed
	}
	rest := extremes(f.Sub(sym.Quotient(sym.T(), period).Mul(sym.Const(rise))))
	return x.Div(period).Times(rise).Add(x.space.IntOf(rest, x.Mod(period), x.clamped(head)))
}

// clamped returns x brought into the range from 0 to last.
func (x *Int) clamped(last int64) *Int { return x.Max(x.space.Int(0)).Min(x.space.Int(last)) }

// RunningSum returns, for the rows of a Line, the sum of x over the rows before each, if that is exact.
func (x *Int) RunningSum() (sym.Dim, bool) {
	f, v, exact := x.function()
	head, period, rise := sym.Tail(f)
	if !exact || (v != row && !isConstant(f)) || rise != 0 || head+period > maxTabulated {
		return sym.Unknown(), false
	}
	totals := make([]int64, head+period+1)
	for i := range head + period {
		totals[i+1] = totals[i] + f.At(i)
	}
	return sym.Table(totals[:head+period], int(period), totals[head+period]-totals[head]), true
}
