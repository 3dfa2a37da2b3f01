package kernels

import (
	"fmt"
	"math"
)

// Rounding says how an integer is multiplied by a real scale. Each is that of some reference kernels.
type Rounding uint8

// The roundings.
const (
	// Unscaled leaves the integer as it is.
	Unscaled Rounding = iota
	// RoundTwice is Multiplier.Times. LiteRT uses it wherever no other is named here.
	RoundTwice
	// RoundOnce cuts the Multiplier to 15 bits, and rounds halves up. LiteRT uses it for convolutions
	// of 16-bit values that have 64-bit sums.
	RoundOnce
	// RoundAway multiplies in float64, and rounds halves away from zero, as LiteRT's FULLY_CONNECTED does.
	RoundAway
	// RoundEven multiplies in float32, and rounds halves to even, as ONNX does.
	RoundEven
)

// Multiplier is a scale in fixed point: Mantissa × 2^(Shift-31).
type Multiplier struct {
	Mantissa int32
	Shift    int
}

// NewMultiplier rounds a finite scale to 31 bits. One below 2^-32 becomes zero.
func NewMultiplier(scale float64) Multiplier {
	fraction, shift := math.Frexp(scale)
	mantissa := int64(math.Round(fraction * (1 << 31)))
	if mantissa == 1<<31 {
		mantissa, shift = mantissa/2, shift+1
	}
	if shift < -31 {
		return Multiplier{}
	}
	return Multiplier{int32(mantissa), shift}
}

// Times rounds twice: halves up after the mantissa, and halves away from zero after a shift to the
// right. A shift to the left comes first, and saturates.
func (m Multiplier) Times(x int32) int32 {
	if m.Shift >= 0 {
		shifted := int64(saturate(int64(x) << min(m.Shift, 31)))
		return saturate((shifted*int64(m.Mantissa) + 1<<30) >> 31)
	}
	high, right := (int64(x)*int64(m.Mantissa)+1<<30)>>31, uint(-m.Shift)&63
	return int32((high + 1<<right>>1 + high>>63) >> right)
}

// short returns the mantissa of RoundOnce, which has 15 bits.
func (m Multiplier) short() int64 { return min((int64(m.Mantissa)+1<<15)>>16, math.MaxInt16) }

func (m Multiplier) timesOnce(x int64) int64 {
	const most = 1 << 47 // More would overflow.
	right := max(15-m.Shift, 1)
	return (min(max(x, -most), most)*m.short() + 1<<(right-1)) >> right
}

// shifter is a Multiplier as vectors take it: add half to a product's high part, and shift right.
type shifter struct{ multiplier, half, shift int32 }

// small reports whether the scale is below a quarter, so that the high word of a product holds the
// bit that rounds it.
func (m Multiplier) small() bool { return m.Shift <= -2 || m.Mantissa == 0 }

// ofHighWord is for a small multiplier, and a product less its low 32 bits.
func (m Multiplier) ofHighWord() shifter {
	shift := max(-m.Shift-1, 1)
	return shifter{m.Mantissa, 1 << (shift - 1), int32(shift)}
}

// ofRounded is for a product that has had its first rounding.
func (m Multiplier) ofRounded() shifter {
	shift := max(-m.Shift, 0)
	return shifter{m.Mantissa, int32(int64(1) << shift >> 1), int32(shift)}
}

func saturate(x int64) int32 { return int32(min(max(x, math.MinInt32), math.MaxInt32)) }

// Rescale turns integers into values of another type. For an integer type it scales and rounds, adds
// Zero, and saturates. For Float32 it only multiplies by the scale, in float32.
type Rescale struct {
	Type Element
	// Scales has one for each column or one for all, finite and not negative. Unscaled integers need none.
	Scales   []float64
	Rounding Rounding
	Zero     int32
	// Clamp narrows an integer type's range to [Min, Max].
	Clamp    bool
	Min, Max int32
}

// perColumn returns a column's value from a list that has one for each, one for all, or none for zero.
func perColumn[T any](values []T, col int) (value T) {
	switch len(values) {
	case 0:
		return value
	case 1:
		return values[0]
	}
	return values[col]
}

// target is an integer type with its zero point and range.
type target struct {
	element         Element
	zero, low, high int32
}

func (r Rescale) target() target {
	t := target{element: r.Type, zero: r.Zero}
	if r.Type != Float32 {
		t.low, t.high = r.Type.limits()
	}
	if r.Clamp {
		t.low, t.high = min(max(t.low, r.Min), t.high), max(min(t.high, r.Max), t.low)
	}
	return t
}

func (t *target) set(dst []byte, i int, value int64) {
	t.element.set(dst, i, int32(min(max(value+int64(t.zero), int64(t.low)), int64(t.high))))
}

// suitsVectors reports whether saturation can express the target.
func (t *target) suitsVectors() bool {
	least, most := t.element.limits()
	return active.routines != nil && least <= t.zero && t.zero <= most && t.low <= t.high
}

func (t *target) saturation() saturation {
	const eachByte, eachWord = 0x01010101, 0x00010001
	middle := [...]int32{Uint8: 1 << 7, Uint16: 1 << 15, Int32: 0}[t.element]
	if t.element.Size() == 1 {
		return saturation{
			zero: eachWord * uint32(uint16(t.zero-middle)), flip: eachByte * uint32(middle),
			low: eachByte * uint32(uint8(t.low-middle)), high: eachByte * uint32(uint8(t.high-middle)),
		}
	}
	return saturation{
		zero: uint32(t.zero - middle), flip: eachWord * uint32(middle),
		low: uint32(saturate(int64(t.low) - int64(t.zero))), high: uint32(saturate(int64(t.high) - int64(t.zero))),
	}
}

func floatSaturation(low, high float32) saturation {
	return saturation{low: math.Float32bits(low), high: math.Float32bits(high)}
}

var unbounded = floatSaturation(float32(math.Inf(-1)), float32(math.Inf(1)))

// toInteger converts a whole number, and saturates beyond every target's range. NaN gives the least.
func toInteger(x float64) int64 {
	const most = 1 << 40
	if x > -most {
		return int64(min(x, most))
	}
	return -most
}

// rescaler is a Rescale that is ready for a number of columns.
type rescaler struct {
	target
	rounding    Rounding
	scales      []float64
	multipliers []Multiplier
}

func newRescaler(r Rescale, cols int) rescaler {
	s := rescaler{target: r.target(), rounding: r.Rounding}
	if r.Rounding == Unscaled && r.Type != Float32 {
		return s
	}
	if len(r.Scales) != 1 && len(r.Scales) != cols {
		panic(fmt.Sprintf("kernels: %d scales do not suit %d columns", len(r.Scales), cols))
	}
	s.scales, s.multipliers = make([]float64, cols), make([]Multiplier, cols)
	for c := range cols {
		s.scales[c] = perColumn(r.Scales, c)
		s.multipliers[c] = NewMultiplier(s.scales[c])
	}
	return s
}

// scaled returns a value of one column, scaled and rounded.
func (s *rescaler) scaled(x int64, col int) int64 {
	switch s.rounding {
	case RoundTwice:
		return int64(s.multipliers[col].Times(saturate(x)))
	case RoundOnce:
		return s.multipliers[col].timesOnce(x)
	case RoundAway:
		return toInteger(math.Round(float64(x) * s.scales[col]))
	case RoundEven:
		return toInteger(math.RoundToEven(float64(float32(x) * float32(s.scales[col]))))
	}
	return x
}
