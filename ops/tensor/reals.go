package tensor

import (
	"math"

	"github.com/pulsed/pulsed/pulse"
)

// inPrecisionOf converts a float32 wire to float64 if x is of that type.
func inPrecisionOf(x, w *pulse.Wire) *pulse.Wire {
	if x.Type != pulse.Float64 {
		return w
	}
	return w.Then(Cast(pulse.Float64))
}

// A shortFloat is a binary format of so many digits, whose normal numbers have exponents in a range.
type shortFloat struct{ digits, minExponent, greatestExponent int }

var (
	float16  = shortFloat{11, -14, 15}
	bfloat16 = shortFloat{8, -126, 127}
)

// round returns the format's nearest value, with ties to even.
func (f shortFloat) round(x float64) float64 {
	_, exponent := math.Frexp(x)
	lastPlace := max(exponent-1, f.minExponent) + 1 - f.digits
	rounded := math.Ldexp(math.RoundToEven(math.Ldexp(x, -lastPlace)), lastPlace)
	if math.Abs(rounded) >= math.Ldexp(2, f.greatestExponent) {
		return math.Copysign(math.Inf(1), x)
	}
	return rounded
}
