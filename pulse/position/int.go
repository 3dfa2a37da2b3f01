package position

import (
	"math"

	"github.com/pulsed/pulsed/pulse/sym"
)

// Value is an *Int or a *Float.
type Value interface {
	// Bounds holds the value at every place of its space.
	Bounds() Interval
	// Repeats returns the reach of the value itself. Unlike Int.Reach, it finds an obstacle in growth.
	Repeats() Reach
}

// Int is a whole number, or a bool as 0 or 1. It is a sum, or a choice between two that grow apart.
type Int struct {
	space *Space
	sum
	choice *choice
	bounds Interval
}

type choice struct {
	test, yes, no *Int
	// order is −1 if the choice is the lesser of the two, 1 if it is the greater, and otherwise 0.
	order int
}

const (
	// exactLimit bounds the constants that sym computes with.
	exactLimit = 1 << 52
	mostSums   = 32 // in one expression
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
		return s.level(bounds, Reach{})
	}
	return &Int{space: s, sum: x, bounds: bounds}
}

func (s *Space) term(v variable, f sym.Dim) *Int {
	var x sum
	x.terms[v] = f
	return s.newSum(x)
}

func (s *Space) level(bounds Interval, reach Reach) *Int {
	return s.newSum(sum{rest: bounds, reach: reach})
}

// Int returns a constant.
func (s *Space) Int(n int64) *Int { return s.level(Point(float64(n)), Reach{}) }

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
func (s *Space) Any(n int64) *Int { return s.level(Interval{0, float64(max(n-1, 0))}, Reach{}) }

// Length returns a function of T.
func (s *Space) Length(f sym.Dim) *Int { return s.term(length, s.fromShortest(f)) }

// Unknown returns a number within bounds that cannot be followed, for a reason that completes the word "it".
func (s *Space) Unknown(bounds Interval, obstacle string) *Int {
	return s.level(bounds, Reach{Obstacle: obstacle})
}

// IntOf returns some function of other values, whose results lie within bounds.
func (s *Space) IntOf(bounds Interval, arguments ...Value) *Int {
	return s.level(bounds, repeats(arguments))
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
	if !x.isLevel() {
		return x.Reach().Join(Reach{Obstacle: curved})
	}
	return x.Reach()
}

// isLevel reports whether x rises by 0 from one period to the next.
func (x *Int) isLevel() bool {
	if c := x.choice; c != nil {
		return x.bounds.Finite() || (c.yes.isLevel() && c.no.isLevel())
	}
	t := x.space.trendOf(x.sum)
	return t.atRow+t.atColumn == 0 && t.atLength == 0 && (t.atColumn == 0 || x.space.lag.Finite())
}

// within bounds x while no variable has taken more than so many steps.
func (x *Int) within(steps float64) Interval {
	if c := x.choice; c != nil {
		return c.combine(c.yes.within(steps), c.no.within(steps))
	}
	return x.bounds.within(x.space.trendOf(x.sum).upTo(x.space.timeOf(steps)).whole())
}

// ever bounds x over any signal that can occur.
func (x *Int) ever() Interval {
	if x.space.isMatrix() {
		return x.within(mostMatrixSteps)
	}
	return x.within(mostSteps)
}

// Fits reports whether x stays within ±limit for as long as floats are checked.
func (x *Int) Fits(limit float64) bool { return x.within(checkedSteps).Magnitude() <= limit }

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

// jointly computes with two exact functions of the same variable, or returns nil.
func jointly(x, y *Int, compute func(f, g sym.Dim) sym.Dim) *Int {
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

// exactly computes with an exact function of one variable, or returns nil.
func (x *Int) exactly(compute func(f sym.Dim) sym.Dim) *Int {
	return jointly(x, x, func(f, _ sym.Dim) sym.Dim { return compute(f) })
}

func (x *Int) sums() int {
	if c := x.choice; c != nil {
		return c.yes.sums() + c.no.sums()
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

// each applies a function that never falls, or with a direction of −1 never rises, to both sides.
func (c *choice) each(direction int, f func(*Int) *Int) *Int {
	return choice{c.test, f(c.yes), f(c.no), c.order * direction}.asInt()
}
