package ops

import (
	"math"
	"slices"
	"strings"

	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/position"
)

type interval = position.Interval

var (
	eitherTruth = interval{High: 1}
	// monotone lists the functions of one input that only rise or only fall, where they are defined.
	monotone = strings.Fields("Neg Relu Sign Ceil Floor Round Sqrt Exp Log Asin Acos Atan Sinh Asinh Acosh Atanh Expm1 Log1p Erf Tanh Sigmoid Softplus Elu RoundToFloat16 RoundToBFloat16")
)

// bounds holds the function's results for inputs of some type within a and b.
func (e *elementwise) bounds(a, b interval, of pulse.DType) interval {
	isFloat := isReal(of)
	switch {
	case a.IsPoint() && b.IsPoint() && e.name != "IsNaN":
		if isFloat {
			return position.Point(e.floats(a.Low, b.Low)).Through(precisionOf(of).Round)
		}
		return position.Point(float64(e.ints(int64(a.Low), int64(b.Low))))
	case e.test:
		return e.truthBounds(a, b)
	case isFloat && (a == position.Everything || b == position.Everything):
		return position.Everything // It may be NaN.
	case isFloat:
		return e.realBounds(a, b).Through(precisionOf(of).Round)
	case e.name == "Div" || e.name == "Pow":
		return e.realBounds(a, b).Through(math.Trunc)
	}
	return e.realBounds(a, b)
}

func (e *elementwise) realBounds(a, b interval) interval {
	switch e.name {
	case "Add":
		return a.Add(b)
	case "Sub":
		return a.Sub(b)
	case "Mul":
		return a.Mul(b)
	case "Div":
		return a.Div(b)
	case "Min":
		return a.Min(b)
	case "Max":
		return a.Max(b)
	case "Abs":
		return a.Abs()
	case "Pow":
		return powerBounds(a, b)
	case "PRelu":
		return a.Max(interval{}).Add(a.Min(interval{}).Mul(b))
	case "Gelu", "Silu":
		return interval{Low: -0.3, High: max(a.High, 0)}
	case "Sin", "Cos":
		if a.Finite() {
			return interval{Low: -1, High: 1}
		}
	case "Mod", "Fmod":
		if a.Finite() && !b.Holds(0) {
			return b.Hull(b.Neg())
		}
	}
	if slices.Contains(monotone, e.name) {
		return a.Through(func(x float64) float64 { return e.floats(x, 0) })
	}
	return position.Everything
}

func powerBounds(base, exponent interval) interval {
	if exponent.IsPoint() && math.Mod(exponent.Low, 2) == 0 {
		base = base.Abs()
	}
	if base.Low < 0 && (!exponent.IsPoint() || exponent.Low < 0) {
		return position.Everything
	}
	to := func(n float64) interval { return base.Through(func(x float64) float64 { return math.Pow(x, n) }) }
	return to(exponent.Low).Hull(to(exponent.High))
}

func (e *elementwise) truthBounds(a, b interval) interval {
	switch e.name {
	case "And":
		return a.Min(b)
	case "Or":
		return a.Max(b)
	case "Equal":
		if a.High < b.Low || b.High < a.Low {
			return interval{}
		}
	case "Less", "LessOrEqual", "Greater", "GreaterOrEqual":
		if e.floats != nil && a != position.Everything && b != position.Everything {
			return position.Spanning(e.floats(a.Low, b.High), e.floats(a.High, b.Low))
		}
	}
	return eitherTruth
}

// truthWithin bounds whether a value within a is not 0.
func truthWithin(a interval) interval {
	return interval{Low: bit[float64](!a.Holds(0)), High: bit[float64](a != interval{})}
}

// bounds holds the reduction of so many values within a.
func (r *reduce) bounds(a interval, terms pulse.Dim) interval {
	switch r.kind {
	case "Sum":
		return sumWithin(a, terms)
	case "Prod":
		return position.Everything
	}
	return a
}

func sumWithin(a interval, terms pulse.Dim) interval {
	n, fixed := terms.Int()
	if !fixed {
		return position.Everything
	}
	return a.Mul(position.Point(float64(n)))
}
