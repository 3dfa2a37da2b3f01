package position

import (
	"math"

	"github.com/pulsed/pulsed/pulse/sym"
)

// Value is an *Int or a *Float.
type Value interface {
	// Bounds holds the value at every place of its space.
	Bounds() Interval
	// Repeats returns the reach of the value itself. Unlike Int.Reach, it has an obstacle if the value grows.
	Repeats() Reach
}

// Int is a whole number, or a bool as 0 or 1. It is a sum, or a choice between two that grow apart.
type Int struct {
	space *Space
	sum
	choice *choice
	bounds Interval
}

// A choice is yes where test holds, and no elsewhere. It is kept when the two have different slopes, so that no sum describes it.
type choice struct {
	test, yes, no *Int
	// order is −1 if the choice is the lesser of the two, 1 if it is the greater, and otherwise 0.
	order int
}

const (
	// exactLimit bounds the constants that sym computes with.
	exactLimit = 1 << 52
	maxSums    = 32 // in one expression
)

// newSum bounds a sum, and makes a constant of one that has a single value.
func (s *Space) newSum(x sum) *Int {
	if size := x.rest.Magnitude(); x.rest.IsPoint() && size < exactLimit {
		x.terms[length], x.rest, x.reach = x.terms[length].Add(sym.Const(int64(x.rest.Low))), Interval{}, Reach{}
	} else if x.rest.IsPoint() {
		// A float64 has rounded it.
		x.rest = x.rest.plus(Interval{-size / exactLimit, size / exactLimit})
	}
	for _, f := range x.terms {
		if !f.Known() || math.Abs(float64(f.At(0))) >= exactLimit {
			return s.Unknown(Everything, TooLong)
		}
	}
	if x.terms[row] == (sym.Dim{}) && x.terms[column] == (sym.Dim{}) && isConstant(x.terms[length]) {
		return &Int{space: s, sum: x, bounds: x.rest.plus(Point(float64(x.terms[length].At(0))))}
	}
	bounds := s.boundsOf(x)
	if bounds.IsPoint() {
		return s.bounded(bounds, Reach{})
	}
	return &Int{space: s, sum: x, bounds: bounds}
}

// term returns an exact function of one variable.
func (s *Space) term(v variable, f sym.Dim) *Int {
	var x sum
	x.terms[v] = f
	return s.newSum(x)
}

// bounded returns a number that does not grow, of which only the bounds and the reach are known.
func (s *Space) bounded(bounds Interval, reach Reach) *Int {
	return s.newSum(sum{rest: bounds, reach: reach})
}

// Int returns a constant.
func (s *Space) Int(n int64) *Int { return s.bounded(Point(float64(n)), Reach{}) }

// Row returns the row's number.
func (s *Space) Row() *Int { return s.number(row) }

// Column returns the column's number.
func (s *Space) Column() *Int { return s.number(column) }

func (s *Space) number(v variable) *Int {
	if size := s.sizes[v]; !sym.Grows(size) {
		// Which places there are may still depend on the length.
		return s.IntOf(Interval{0, max(extremes(size).High-1, 0)}, s.Length(size))
	}
	return s.term(v, sym.T())
}

// Any returns a place on an axis of n places that has nothing to do with time. It stands for each of them.
func (s *Space) Any(n int64) *Int { return s.bounded(Interval{0, float64(max(n-1, 0))}, Reach{}) }

// Length returns a function of T.
func (s *Space) Length(f sym.Dim) *Int { return s.term(length, s.fromShortest(f)) }

// Unknown returns a number within bounds that cannot be followed, for a reason that completes the word "it".
func (s *Space) Unknown(bounds Interval, obstacle string) *Int {
	return s.bounded(bounds, Reach{Obstacle: obstacle})
}

// IntOf returns some function of other values, whose results lie within bounds.
func (s *Space) IntOf(bounds Interval, arguments ...Value) *Int {
	return s.bounded(bounds, repeats(arguments))
}

func repeats(values []Value) (r Reach) {
	for _, x := range values {
		r = r.Join(x.Repeats())
	}
	return r
}

// Bounds implements Value.
func (x *Int) Bounds() Interval { return x.bounds }

// Constant returns the value of x, if it has only one.
func (x *Int) Constant() (int64, bool) {
	return int64(x.bounds.Low), x.bounds.IsPoint() && x.bounds.Magnitude() < exactLimit
}

// Reach returns where x begins to repeat, rising by a fixed amount each time.
func (x *Int) Reach() Reach {
	if c := x.choice; c != nil {
		return c.test.Reach().Join(c.yes.Reach()).Join(c.no.Reach())
	}
	return x.space.reachOfSum(x.sum)
}

// Repeats implements Value.
func (x *Int) Repeats() Reach {
	if !x.isPeriodic() {
		return x.Reach().Join(Reach{Obstacle: curved})
	}
	return x.Reach()
}

// isPeriodic reports whether x repeats without growing: it rises by 0 from one period to the next.
func (x *Int) isPeriodic() bool {
	if c := x.choice; c != nil {
		return x.bounds.Finite() || (c.yes.isPeriodic() && c.no.isPeriodic())
	}
	t := x.space.trendOf(x.sum)
	return t.atRow+t.atColumn == 0 && t.atLength == 0 && (t.atColumn == 0 || x.space.lag.Finite())
}

// boundsWithin bounds x while no variable has taken more than so many steps.
func (x *Int) boundsWithin(steps float64) Interval {
	if c := x.choice; c != nil {
		return c.combine(c.yes.boundsWithin(steps), c.no.boundsWithin(steps))
	}
	return x.bounds.intersect(x.space.trendOf(x.sum).upTo(x.space.timeOf(steps)).whole())
}

// boundsOverAnySignal bounds x over the longest signal that can occur.
func (x *Int) boundsOverAnySignal() Interval {
	if x.space.isMatrix() {
		return x.boundsWithin(maxMatrixSteps)
	}
	return x.boundsWithin(maxSteps)
}

// Fits reports whether x stays within ±limit for as long as floats are checked.
func (x *Int) Fits(limit float64) bool { return x.boundsWithin(checkedSteps).Magnitude() <= limit }

// function returns x as an exact function of one variable, if it is one. A constant is one of the length.
func (x *Int) function() (f sym.Dim, of variable, exact bool) {
	of, varying := length, 0
	for v, term := range x.terms {
		f = f.Add(term)
		if !isConstant(term) {
			of, varying = variable(v), varying+1
		}
	}
	return f, of, x.choice == nil && x.rest == Interval{} && varying <= 1
}

// combineExactly combines x and y exactly, if both are exact functions of the same variable. Otherwise it returns nil.
func combineExactly(x, y *Int, compute func(f, g sym.Dim) sym.Dim) *Int {
	f, v, exactX := x.function()
	g, w, exactY := y.function()
	if isConstant(f) {
		v = w
	}
	if !exactX || !exactY || (v != w && !isConstant(g)) {
		return nil
	}
	if result := compute(f, g); result.Known() {
		return x.space.term(v, result)
	}
	return nil
}

// mapExactly maps x exactly, if it is an exact function of one variable. Otherwise it returns nil.
func (x *Int) mapExactly(compute func(f sym.Dim) sym.Dim) *Int {
	return combineExactly(x, x, func(f, _ sym.Dim) sym.Dim { return compute(f) })
}

// cases counts the cases of x.
func (x *Int) cases() int {
	if c := x.choice; c != nil {
		return c.yes.cases() + c.no.cases()
	}
	return 1
}

func (c *choice) combine(yes, no Interval) Interval {
	switch {
	case c.order < 0:
		return yes.Min(no)
	case c.order > 0:
		return yes.Max(no)
	}
	return yes.Hull(no)
}

func (c choice) asInt() *Int {
	return &Int{space: c.test.space, choice: &c, bounds: c.combine(c.yes.bounds, c.no.bounds)}
}

// each applies a monotonic function to both sides. Direction is 1 if it rises, and −1 if it falls.
func (c *choice) each(direction int, f func(*Int) *Int) *Int {
	return choice{c.test, f(c.yes), f(c.no), c.order * direction}.asInt()
}
