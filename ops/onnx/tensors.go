package onnx

import (
	"encoding/binary"
	"math"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/ops/onnx/internal/format"
	"github.com/pulsed/pulsed/pulse"
)

// A storage is one of ONNX's element types.
type storage struct {
	loadsAs pulse.DType
	bytes   int
	signed  bool
	float   func(bits uint64) float32
	// rounding names the function that rounds to a half float, and largest is that type's largest finite value.
	rounding string
	largest  float32
}

var storages = map[int64]storage{
	1:  {loadsAs: pulse.Float32, bytes: 4, float: func(bits uint64) float32 { return math.Float32frombits(uint32(bits)) }},
	10: {loadsAs: pulse.Float32, bytes: 2, float: fromFloat16, rounding: "RoundToFloat16", largest: 65504},
	16: {loadsAs: pulse.Float32, bytes: 2, float: fromBFloat16, rounding: "RoundToBFloat16", largest: 0x1.fep127},
	11: {loadsAs: pulse.Float64, bytes: 8},
	2:  {loadsAs: pulse.Int32, bytes: 1},
	3:  {loadsAs: pulse.Int32, bytes: 1, signed: true},
	4:  {loadsAs: pulse.Int32, bytes: 2},
	5:  {loadsAs: pulse.Int32, bytes: 2, signed: true},
	6:  {loadsAs: pulse.Int32, bytes: 4, signed: true},
	7:  {loadsAs: pulse.Int64, bytes: 8, signed: true},
	9:  {loadsAs: pulse.Bool, bytes: 1},
}

func unsupportedType(code int64) error {
	name := map[int64]string{8: " (string)", 12: " (uint32)", 13: " (uint64)", 14: " (complex64)", 15: " (complex128)"}[code]
	return fault.New(fault.Unsupported, "ONNX element type %d%s is not supported; floats of 16 to 64 bits, signed integers, uint8, uint16 and bool are", code, name)
}

func fromBFloat16(bits uint64) float32 { return math.Float32frombits(uint32(bits) << 16) }

func fromFloat16(bits uint64) float32 {
	exponent, fraction := int(bits>>10&31), float64(bits&1023)
	value := math.Ldexp(1024+fraction, exponent-25)
	switch {
	case exponent == 0:
		value = math.Ldexp(fraction, -24)
	case exponent == 31 && fraction == 0:
		value = math.Inf(1)
	case exponent == 31:
		value = math.NaN()
	}
	if bits&0x8000 != 0 {
		value = -value
	}
	return float32(value)
}

func decode(t *format.Tensor) (*pulse.Tensor, error) {
	kind, known := storages[t.Type]
	if !known {
		return nil, unsupportedType(t.Type)
	}
	shape, elements, room := make([]int, len(t.Shape)), 1.0, 1.0
	for i, size := range t.Shape {
		if elements, room = elements*float64(size), room*float64(max(size, 1)); size < 0 {
			return nil, fault.New(fault.Malformed, "its shape %v has a negative size", t.Shape)
		} else if room > limit.Elements || i >= limit.Rank {
			return nil, fault.New(fault.TensorTooLarge, "its shape is past the limit of %d elements or %d axes", limit.Elements, limit.Rank)
		}
		shape[i] = int(size)
	}
	if float64(len(t.Raw)) != elements*float64(kind.bytes) && float64(len(t.Ints)) != elements {
		return nil, fault.New(fault.Malformed, "its data does not fill its shape %v", t.Shape)
	}
	x := pulse.NewTensor(kind.loadsAs, shape...)
	for i := range x.Len() {
		var bits uint64
		if len(t.Ints) == x.Len() {
			bits = uint64(t.Ints[i])
		} else {
			var padded [8]byte
			copy(padded[:], t.Raw[i*kind.bytes:][:kind.bytes])
			bits = binary.LittleEndian.Uint64(padded[:])
		}
		switch spare := 64 - 8*kind.bytes; {
		case kind.float != nil:
			x.Floats[i] = kind.float(bits)
		case kind.signed:
			x.Ints[i] = int64(bits) << spare >> spare
		case kind.loadsAs == pulse.Bool:
			x.Ints[i] = int64(min(bits, 1))
		default:
			x.Ints[i] = int64(bits << spare >> spare)
		}
	}
	return x, nil
}
