package passes

import (
	"math"
	"slices"
	"strings"

	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/position"
)

type interval = position.Interval

var (
	eitherTruth = interval{High: 1}
	// monotone lists the functions of one input that only rise or only fall, where they are defined.
	monotone = strings.Fields("Neg Relu Sign Ceil Floor Round Sqrt Exp Log Asin Acos Atan Sinh Asinh Acosh Atanh Expm1 Log1p Erf Tanh Sigmoid Softplus Elu RoundToFloat16 RoundToBFloat16")
)

// functionBounds bounds the function's results for inputs of some type within a and b.
func functionBounds(e *tensor.ElementwiseOp, a, b interval, of pulse.DType) interval {
	isFloat := opkit.IsFloat(of)
	switch {
	case a.IsPoint() && b.IsPoint() && e.Name() != "IsNaN":
		if isFloat {
			return position.Point(e.OnFloats(a.Low, b.Low)).Through(precisionOf(of).Round)
		}
		return position.Point(float64(e.OnInts(int64(a.Low), int64(b.Low))))
	case e.Predicate:
		return truthBounds(e, a, b)
	case isFloat && (a == position.Everything || b == position.Everything):
		return position.Everything // It may be NaN.
	case isFloat:
		return realBounds(e, a, b).Through(precisionOf(of).Round)
	case e.Name() == "Div" || e.Name() == "Pow":
		return realBounds(e, a, b).Through(math.Trunc)
	}
	return realBounds(e, a, b)
}

func realBounds(e *tensor.ElementwiseOp, a, b interval) interval {
	switch e.Name() {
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
	if slices.Contains(monotone, e.Name()) {
		return a.Through(func(x float64) float64 { return e.OnFloats(x, 0) })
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

func truthBounds(e *tensor.ElementwiseOp, a, b interval) interval {
	switch e.Name() {
	case "And":
		return a.Min(b)
	case "Or":
		return a.Max(b)
	case "Equal":
		if a.High < b.Low || b.High < a.Low {
			return interval{}
		}
	case "Less", "LessOrEqual", "Greater", "GreaterOrEqual":
		if e.OnFloats != nil && a != position.Everything && b != position.Everything {
			return position.Spanning(e.OnFloats(a.Low, b.High), e.OnFloats(a.High, b.Low))
		}
	}
	return eitherTruth
}

// truthWithin bounds whether a value within a is not 0.
func truthWithin(a interval) interval {
	return interval{Low: opkit.Bit[float64](!a.Holds(0)), High: opkit.Bit[float64](a != interval{})}
}

// reductionBounds bounds the reduction of so many values within a.
func reductionBounds(r *tensor.ReduceOp, a interval, terms pulse.Dim) interval {
	switch r.Kind {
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
