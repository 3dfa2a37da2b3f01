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
}

var storages = map[int64]storage{
	1:  {pulse.Float32, 4, false, func(bits uint64) float32 { return math.Float32frombits(uint32(bits)) }},
	10: {pulse.Float32, 2, false, fromFloat16},
	11: {pulse.Float32, 8, false, func(bits uint64) float32 { return float32(math.Float64frombits(bits)) }},
	16: {pulse.Float32, 2, false, func(bits uint64) float32 { return math.Float32frombits(uint32(bits) << 16) }},
	2:  {pulse.Int32, 1, false, nil},
	3:  {pulse.Int32, 1, true, nil},
	4:  {pulse.Int32, 2, false, nil},
	5:  {pulse.Int32, 2, true, nil},
	6:  {pulse.Int32, 4, true, nil},
	7:  {pulse.Int64, 8, true, nil},
	9:  {pulse.Bool, 1, false, nil},
}

func unsupportedType(code int64) error {
	return fault.New(fault.Unsupported, "ONNX element type %d is not supported; float32, int64, int32 and bool are, and float16 and float64 are converted", code)
}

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
