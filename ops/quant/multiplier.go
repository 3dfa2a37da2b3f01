package quant

import "math"

// Multiplier is a positive factor in LiteRT's fixed point: Value × 2^(Shift − 31).
// The kernels have their own, so that plain evaluation can check them.
type Multiplier struct {
	Value int32
	Shift int
}

// NewMultiplier returns the multiplier nearest to a factor. One below 2⁻³² is 0.
func NewMultiplier(factor float64) Multiplier {
	fraction, shift := math.Frexp(factor)
	value := int64(math.Round(fraction * (1 << 31)))
	if value == 1<<31 {
		value, shift = value/2, shift+1
	}
	if shift < -31 {
		return Multiplier{}
	}
	return Multiplier{int32(value), shift}
}

// Apply multiplies as LiteRT does, which rounds twice: the product's high half, with halves going
// up, and then the shift, with halves going away from zero.
func (m Multiplier) Apply(x int32) int32 {
	high := (int64(saturate(int64(x)<<min(max(m.Shift, 0), 31)))*int64(m.Value) + 1<<30) >> 31
	if m.Shift >= 0 {
		return int32(high)
	}
	return int32((high + 1<<(-m.Shift-1) + high>>63) >> -m.Shift)
}

// ApplyWide is Apply for the 48-bit sums of 16-bit inputs. It keeps 16 bits of the multiplier, and
// rounds once, with halves going up.
func (m Multiplier) ApplyWide(x int64) int32 {
	short, shift := min((int64(m.Value)+1<<15)>>16, math.MaxInt16), max(15-m.Shift, 1)
	return saturate((x*short + 1<<(shift-1)) >> shift)
}

func saturate(x int64) int32 { return int32(min(max(x, math.MinInt32), math.MaxInt32)) }
