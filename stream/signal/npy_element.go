package signal

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
)

// An element is a NumPy scalar type. Its class is 'f', 'i', 'u' or 'b'.
type element struct {
	class byte
	size  int
	order binary.ByteOrder
}

var elementTypes = map[string]pulse.DType{
	"f2": pulse.Float32, "f4": pulse.Float32, "f8": pulse.Float32, "b1": pulse.Bool,
	"i1": pulse.Int32, "i2": pulse.Int32, "i4": pulse.Int32, "u1": pulse.Int32, "u2": pulse.Int32,
	"i8": pulse.Int64, "u4": pulse.Int64, "u8": pulse.Int64,
}

var descriptors = map[pulse.DType]string{
	pulse.Float32: "<f4", pulse.Int64: "<i8", pulse.Int32: "<i4", pulse.Bool: "|b1",
	pulse.Int8: "|i1", pulse.Uint8: "|u1", pulse.Int16: "<i2", pulse.Uint16: "<u2",
}

func parseElement(descriptor string) (element, pulse.DType, error) {
	if len(descriptor) != 3 || elementTypes[descriptor[1:]] == 0 {
		return element{}, 0, fault.New(fault.FileMalformed, "its dtype %q is not supported; save a plain array of floats, integers or bools", descriptor)
	}
	e := element{class: descriptor[1], size: int(descriptor[2] - '0'), order: le}
	if descriptor[0] == '>' {
		e.order = binary.BigEndian
	}
	return e, elementTypes[descriptor[1:]], nil
}

func (e element) bits(src []byte) uint64 {
	switch e.size {
	case 1:
		return uint64(src[0])
	case 2:
		return uint64(e.order.Uint16(src))
	case 4:
		return uint64(e.order.Uint32(src))
	}
	return e.order.Uint64(src)
}

func (e element) integer(src []byte) int64 {
	switch e.class {
	case 'b':
		return int64(min(src[0], 1))
	case 'i':
		unused := 64 - 8*e.size
		return int64(e.bits(src)) << unused >> unused
	}
	return int64(e.bits(src))
}

func (e element) float(src []byte) float32 {
	switch {
	case e.class == 'u':
		return float32(e.bits(src))
	case e.class != 'f':
		return float32(e.integer(src))
	case e.size == 2:
		return widenFloat16(uint16(e.bits(src)))
	case e.size == 4:
		return math.Float32frombits(uint32(e.bits(src)))
	}
	return float32(math.Float64frombits(e.bits(src)))
}

func (e element) codec() codec {
	return codec{e.size, func(dst []float32, src []byte) {
		for i := range dst {
			dst[i] = e.float(src[i*e.size:])
		}
	}}
}

func widenFloat16(half uint16) float32 {
	sign, magnitude := uint32(half&0x8000)<<16, uint32(half&0x7FFF)<<13
	if half&0x7C00 == 0x7C00 {
		return math.Float32frombits(sign | 0x7F800000 | magnitude)
	}
	// Scaling corrects the exponent's bias, and normalises subnormals.
	return math.Float32frombits(sign|magnitude) * 0x1p112
}

// appendElements appends elements from to to of x, as its descriptor says.
func appendElements(dst []byte, x *pulse.Tensor, from, to int) []byte {
	if x.Type == pulse.Float32 {
		return AppendF32LE(dst, x.Floats[from:to])
	}
	dst = slices.Grow(dst, 8*(to-from))
	for i := from; i < to; i++ {
		switch value := x.Int(i); x.Type {
		case pulse.Bool, pulse.Int8, pulse.Uint8:
			dst = append(dst, byte(value))
		case pulse.Int16, pulse.Uint16:
			dst = le.AppendUint16(dst, uint16(value))
		case pulse.Int32:
			dst = le.AppendUint32(dst, uint32(value))
		default:
			dst = le.AppendUint64(dst, uint64(value))
		}
	}
	return dst
}
