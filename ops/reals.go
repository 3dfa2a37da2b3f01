package ops

import (
	"math"
	"slices"
	"unsafe"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
)

// The kernels know only float32. An op that also takes float64 computes it by its Eval.

func isReal(t pulse.DType) bool { return t == pulse.Float32 || t == pulse.Float64 }

// realInputs checks the number of inputs, and that they are all float32 or all float64.
func realInputs(t *pulse.Typing, least, most int) error {
	if slices.ContainsFunc(t.In, func(f pulse.Fact) bool { return !isReal(f.Type) || f.Type != t.In[0].Type }) {
		return fault.New(fault.BadType, "it takes only floats, all of one type")
	}
	return arity(t.In, least, most)
}

// inPrecisionOf converts a float32 wire to float64 if x is of that type.
func inPrecisionOf(x, w *pulse.Wire) *pulse.Wire {
	if x.Type != pulse.Float64 {
		return w
	}
	return w.Then(Cast(pulse.Float64))
}

// doubles returns the elements of a Float64 tensor, without copying them.
func doubles(bits []int64) []float64 {
	return unsafe.Slice((*float64)(unsafe.Pointer(unsafe.SliceData(bits))), len(bits))
}

func realAt(x *pulse.Tensor, i int) float64 {
	if x.Type == pulse.Float32 {
		return float64(x.Floats[i])
	}
	return math.Float64frombits(uint64(x.Ints[i]))
}

// setReal stores a result in a tensor of floats, or the 0 or 1 of a test in one of bools.
func setReal(x *pulse.Tensor, i int, value float64) {
	switch x.Type {
	case pulse.Float32:
		x.Floats[i] = float32(value)
	case pulse.Float64:
		x.Ints[i] = int64(math.Float64bits(value))
	default:
		x.Ints[i] = int64(value)
	}
}

// A shortFloat is a binary format of so many digits, whose normal numbers have exponents in a range.
type shortFloat struct{ digits, leastExponent, greatestExponent int }

var (
	float16  = shortFloat{11, -14, 15}
	bfloat16 = shortFloat{8, -126, 127}
)

// round returns the format's nearest value, with ties to even.
func (f shortFloat) round(x float64) float64 {
	_, exponent := math.Frexp(x)
	lastPlace := max(exponent-1, f.leastExponent) + 1 - f.digits
	rounded := math.Ldexp(math.RoundToEven(math.Ldexp(x, -lastPlace)), lastPlace)
	if math.Abs(rounded) >= math.Ldexp(2, f.greatestExponent) {
		return math.Copysign(math.Inf(1), x)
	}
	return rounded
}
