package position

import "math"

// Interval is the values from Low to High, both included.
type Interval struct{ Low, High float64 }

// Everything is the interval of a value of which nothing is known. Only such a float can be NaN.
var Everything = Interval{math.Inf(-1), math.Inf(1)}

// Point returns the interval of one value.
func Point(x float64) Interval { return Spanning(x, x) }

// Spanning returns the least interval that holds two values.
func Spanning(x, y float64) Interval {
	if math.IsNaN(x) || math.IsNaN(y) {
		return Everything
	}
	return Interval{min(x, y), max(x, y)}
}

// IsPoint reports whether a holds one value.
func (a Interval) IsPoint() bool { return a.Low == a.High }

// Holds reports whether x lies in a.
func (a Interval) Holds(x float64) bool { return a.Low <= x && x <= a.High }

// Magnitude returns the greatest magnitude in a.
func (a Interval) Magnitude() float64 { return max(-a.Low, a.High) }

// Finite reports whether a reaches neither infinity.
func (a Interval) Finite() bool { return !math.IsInf(a.Magnitude(), 0) }

// Hull returns the least interval that holds a and b.
func (a Interval) Hull(b Interval) Interval { return Interval{min(a.Low, b.Low), max(a.High, b.High)} }

func (a Interval) intersect(b Interval) Interval {
	return Interval{max(a.Low, b.Low), min(a.High, b.High)}
}

// Add bounds x + y, for x in a and y in b.
func (a Interval) Add(b Interval) Interval {
	if math.IsNaN(a.Low+b.High) || math.IsNaN(a.High+b.Low) {
		return Everything
	}
	return Spanning(a.Low+b.Low, a.High+b.High)
}

// Neg bounds −x.
func (a Interval) Neg() Interval { return Interval{-a.High, -a.Low} }

// Sub bounds x − y.
func (a Interval) Sub(b Interval) Interval { return a.Add(b.Neg()) }

// Mul bounds x × y.
func (a Interval) Mul(b Interval) Interval {
	if (a.Holds(0) && !b.Finite()) || (b.Holds(0) && !a.Finite()) {
		return Everything
	}
	return Spanning(a.Low*b.Low, a.Low*b.High).Hull(Spanning(a.High*b.Low, a.High*b.High))
}

// Div bounds x / y.
func (a Interval) Div(b Interval) Interval {
	if b.Holds(0) {
		return Everything
	}
	return Spanning(a.Low/b.Low, a.Low/b.High).Hull(Spanning(a.High/b.Low, a.High/b.High))
}

// Min bounds the lesser of x and y.
func (a Interval) Min(b Interval) Interval { return Interval{min(a.Low, b.Low), min(a.High, b.High)} }

// Max bounds the greater of x and y.
func (a Interval) Max(b Interval) Interval { return Interval{max(a.Low, b.Low), max(a.High, b.High)} }

// Abs bounds the magnitude of x.
func (a Interval) Abs() Interval { return Interval{max(a.Low, -a.High, 0), a.Magnitude()} }

// Through bounds f(x), for a function that only rises or only falls.
func (a Interval) Through(f func(float64) float64) Interval { return Spanning(f(a.Low), f(a.High)) }

// scaled is Mul for an interval whose infinite ends only mean that it has no bound.
func (a Interval) scaled(factor float64) Interval {
	if factor == 0 {
		return Interval{}
	}
	return Spanning(a.Low*factor, a.High*factor)
}

// plus is Add for such intervals.
func (a Interval) plus(b Interval) Interval { return Interval{a.Low + b.Low, a.High + b.High} }

// whole narrows a to whole numbers, allowing for the rounding of its ends.
func (a Interval) whole() Interval {
	const slack = 1e-6
	return Interval{math.Ceil(a.Low - slack - math.Abs(a.Low)*1e-15), math.Floor(a.High + slack + math.Abs(a.High)*1e-15)}
}
