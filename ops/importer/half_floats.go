package importer

import "math"

// FromBFloat16 widens a bfloat16.
func FromBFloat16(bits uint64) float32 { return math.Float32frombits(uint32(bits) << 16) }

// FromFloat16 widens an IEEE half float.
func FromFloat16(bits uint64) float32 {
	sign, exponent, fraction := uint32(bits&0x8000)<<16, uint32(bits>>10&31), uint32(bits&1023)
	switch {
	case exponent == 0:
		return math.Float32frombits(sign | math.Float32bits(float32(fraction)*0x1p-24))
	case exponent < 31:
		return math.Float32frombits(sign | (exponent-15+127)<<23 | fraction<<13)
	case fraction == 0:
		return math.Float32frombits(sign | 0x7f800000)
	}
	return math.Float32frombits(sign | 0x7fc00000)
}
