package position

import "math"

// wholeFloats is the number up to which a float32 holds every whole number.
const wholeFloats = 1 << 24

// Precision is the width of a float.
type Precision int

// The precisions.
const (
	Single Precision = 32
	Double Precision = 64
)

// Round returns the nearest float of this precision.
func (p Precision) Round(value float64) float64 {
	if p == Single {
		return float64(float32(value))
	}
	return value
}

// Float is a floating-point number. It may have a formula, which it equals exactly or as rounding leaves it.
type Float struct {
	space     *Space
	precision Precision
	bounds    Interval
	formula   fraction  // its numerator is nil if there is none
	rounding  *rounding // nil where the formula is exact
	reach     Reach     // of a float with no formula
	// These have no formula, but can be compared with a constant.
	difference  *difference
	magnitudeOf *Float
}

// Float returns a constant.
func (s *Space) Float(p Precision, value float64) *Float {
	x := &Float{space: s, precision: p, bounds: Point(p.Round(value))}
	if f, found := x.asFraction(); found && f.isExact() && f.numerator.bounds.Low/float64(f.denominator) == x.bounds.Low {
		x.formula = f
	}
	return x
}

// Constant returns a constant with the precision of x.
func (x *Float) Constant(value float64) *Float { return x.space.Float(x.precision, value) }

// FloatOf returns some function of other values, whose results lie within bounds.
func (s *Space) FloatOf(p Precision, bounds Interval, arguments ...Value) *Float {
	bounds = bounds.Through(p.Round)
	if bounds.IsPoint() {
		return s.Float(p, bounds.Low)
	}
	return &Float{space: s, precision: p, bounds: bounds, reach: repeats(arguments)}
}

func (x *Float) functionOf(bounds Interval, arguments ...Value) *Float {
	return x.space.FloatOf(x.precision, bounds, arguments...)
}

// Float returns x as a float.
func (x *Int) Float(p Precision) *Float {
	whole := fraction{x, 1}
	if !whole.isExact() {
		return x.space.FloatOf(p, whole.bounds(), x)
	}
	return whole.exactFloat(p)
}

// To returns x in another precision.
func (x *Float) To(p Precision) *Float {
	converted := *x
	converted.precision = p
	if p >= x.precision {
		return &converted
	}
	return converted.Mul(converted.Constant(1)) // Like any operation, that rounds.
}

// Precision returns the width of x.
func (x *Float) Precision() Precision { return x.precision }

// Bounds implements Value.
func (x *Float) Bounds() Interval { return x.bounds }

// Repeats implements Value.
func (x *Float) Repeats() Reach {
	switch {
	case x.rounding != nil:
		return x.rounding.source.Reach().Join(Reach{Obstacle: rounded})
	case x.isExact():
		return x.formula.numerator.Repeats()
	}
	return x.reach
}

func (x *Float) isExact() bool { return x.formula.numerator != nil && x.rounding == nil }

// An operation on two floats has three forms: on intervals, on floats, and on exact fractions.
type operation struct {
	name    string
	bounds  func(a, b Interval) Interval
	actual  func(a, b float64) float64
	formula func(a, b fraction) fraction
}

var (
	addition       = operation{"+", Interval.Add, func(a, b float64) float64 { return a + b }, overCommonDenominator((*Int).Add)}
	subtraction    = operation{"-", Interval.Sub, func(a, b float64) float64 { return a - b }, overCommonDenominator((*Int).Sub)}
	multiplication = operation{"*", Interval.Mul, func(a, b float64) float64 { return a * b }, fraction.times}
	division       = operation{"/", Interval.Div, func(a, b float64) float64 { return a / b }, fraction.over}
	minimum        = operation{"min", Interval.Min, func(a, b float64) float64 { return min(a, b) }, overCommonDenominator((*Int).Min)}
	maximum        = operation{"max", Interval.Max, func(a, b float64) float64 { return max(a, b) }, overCommonDenominator((*Int).Max)}
)

// Add returns x + y.
func (x *Float) Add(y *Float) *Float { return addition.apply(x, y) }

// Sub returns x − y.
func (x *Float) Sub(y *Float) *Float {
	result := subtraction.apply(x, y)
	if result.formula.numerator == nil && !result.bounds.IsPoint() {
		result.difference = differenceOf(x, y)
	}
	return result
}

// Mul returns x × y.
func (x *Float) Mul(y *Float) *Float { return multiplication.apply(x, y) }

// Div returns x / y.
func (x *Float) Div(y *Float) *Float { return division.apply(x, y) }

// Min returns the lesser of x and y.
func (x *Float) Min(y *Float) *Float {
	// A clamp that is open at one end has the greatest float there, which has no formula.
	if y.bounds.Low >= math.MaxFloat32 && x.formula.numerator != nil {
		return x
	}
	return minimum.apply(x, y)
}

// Max returns the greater of x and y.
func (x *Float) Max(y *Float) *Float {
	if y.bounds.High <= -math.MaxFloat32 && x.formula.numerator != nil {
		return x
	}
	return maximum.apply(x, y)
}

// Abs returns the magnitude of x.
func (x *Float) Abs() *Float {
	if x.isExact() {
		return fraction{x.formula.numerator.Max(x.formula.numerator.Times(-1)), x.formula.denominator}.exactFloat(x.precision)
	} else if x.mayBeNaN() || x.bounds.Low >= 0 {
		return x
	}
	result := x.functionOf(x.bounds.Abs(), x)
	if x.isSymbolic() && !result.bounds.IsPoint() {
		result.magnitudeOf = x
	}
	return result
}

// isSymbolic reports whether more is known of x than its bounds and its reach. It is then never NaN.
func (x *Float) isSymbolic() bool {
	return x.formula.numerator != nil || x.difference != nil || x.magnitudeOf != nil
}

func (op operation) apply(x, y *Float) *Float {
	bounds := op.bounds(x.bounds, y.bounds).Through(x.precision.Round)
	if x.bounds.IsPoint() && y.bounds.IsPoint() {
		return x.Constant(op.actual(x.bounds.Low, y.bounds.Low))
	}
	if x.isExact() && y.isExact() {
		if f := op.formula(x.formula, y.formula); f.isExact() {
			return f.exactFloat(x.precision)
		}
	}
	if r := op.withConstant(x, y); r != nil {
		return &Float{space: x.space, precision: x.precision, bounds: bounds, formula: r.formula(r.source), rounding: r}
	}
	if x.mayBeNaN() || y.mayBeNaN() {
		bounds = Everything
	}
	return x.functionOf(bounds, x, y)
}

func (x *Float) mayBeNaN() bool { return x.bounds == Everything && x.formula.numerator == nil }

// Mod returns the remainder of x / y, with the sign of y.
func (x *Float) Mod(y *Float) *Float {
	if x.isExact() && y.isExact() && y.bounds.IsPoint() && y.bounds.Low > 0 {
		f := overCommonDenominator(func(a, b *Int) *Int { return a.Mod(int64(b.bounds.Low)) })(x.formula, y.formula)
		if f.isExact() {
			return f.exactFloat(x.precision)
		}
	}
	if !x.bounds.Finite() || y.bounds.Holds(0) {
		return x.functionOf(Everything, x, y)
	}
	return x.functionOf(y.bounds.Hull(Interval{}), x, y)
}

// ChooseFloat returns yes where the bool x holds, and no elsewhere.
func (x *Int) ChooseFloat(yes, no *Float) *Float {
	if holds, decided := x.Constant(); decided && holds == 0 {
		return no
	} else if decided {
		return yes
	}
	if yes.isExact() && no.isExact() {
		if f := overCommonDenominator(x.Choose)(yes.formula, no.formula); f.isExact() {
			return f.exactFloat(yes.precision)
		}
	}
	return yes.functionOf(yes.bounds.Hull(no.bounds), x, yes, no)
}
