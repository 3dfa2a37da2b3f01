package onnx

import (
	"cmp"
	"encoding/binary"
	"math"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/internal/memory"
	"github.com/pulsed/pulsed/ops/importer"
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
	10: {loadsAs: pulse.Float32, bytes: 2, float: importer.FromFloat16, rounding: "RoundToFloat16", largest: 65504},
	16: {loadsAs: pulse.Float32, bytes: 2, float: importer.FromBFloat16, rounding: "RoundToBFloat16", largest: 0x1.fep127},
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

// narrowTypes gives the integers of one and two bytes the types in which a quantised operator reads them.
var narrowTypes = map[int64]pulse.DType{2: pulse.Uint8, 3: pulse.Int8, 4: pulse.Uint16, 5: pulse.Int16}

var littleEndian = binary.NativeEndian.Uint16([]byte{1, 0}) == 1

// decode returns a tensor in the type that ordinary operators take. A large one may share the file's memory.
func decode(t *format.Tensor) (*pulse.Tensor, error) { return decodeAs(t, storages[t.Type].loadsAs) }

// decodeNarrow is decode, but leaves integers of one and two bytes at that size.
func decodeNarrow(t *format.Tensor) (*pulse.Tensor, error) {
	return decodeAs(t, cmp.Or(narrowTypes[t.Type], storages[t.Type].loadsAs))
}

func decodeAs(t *format.Tensor, to pulse.DType) (x *pulse.Tensor, err error) {
	kind, known := storages[t.Type]
	if !known {
		return nil, unsupportedType(t.Type)
	}
	shape, elements, room := make([]int, len(t.Shape)), 1.0, 1.0
	for i, size := range t.Shape {
		elements, room = elements*float64(size), room*float64(max(size, 1))
		if size < 0 {
			return nil, fault.New(fault.Malformed, "its shape %v has a negative size", t.Shape)
		} else if room > limit.Elements || i >= limit.Rank {
			return nil, fault.New(fault.TensorTooLarge, "its shape is past the limit of %d elements or %d axes", limit.Elements, limit.Rank)
		}
		shape[i] = int(size)
	}
	raw := t.Raw
	if t.Section != nil {
		raw, err = t.Section.Bytes()
	}
	listed := float64(len(t.Ints)) == elements
	switch {
	case err != nil:
		return nil, err
	case !listed && float64(len(raw)) != elements*float64(kind.bytes):
		return nil, fault.New(fault.Malformed, "its data does not fill its shape %v", t.Shape)
	case listed || to.Size() != kind.bytes || !littleEndian:
		x = pulse.NewTensor(to, shape...)
		convert(x, kind, raw, t.Ints)
	case t.Section == nil: // Within the file's other bytes, the elements are not aligned.
		x = pulse.NewTensor(to, shape...)
		copy(pulse.MemoryOf(x), raw)
	case to == pulse.Float32:
		x = &pulse.Tensor{Type: to, Shape: shape, Floats: memory.As[float32](raw)}
	case to.Narrow():
		x = &pulse.Tensor{Type: to, Shape: shape, Bytes: raw}
	default:
		x = &pulse.Tensor{Type: to, Shape: shape, Ints: memory.As[int64](raw)}
	}
	return x, nil
}

// convert fills x element by element, from the list if that has them all and otherwise from raw.
func convert(x *pulse.Tensor, kind storage, raw []byte, list []int64) {
	count, spare := x.Len(), 64-8*kind.bytes
	for i := range count {
		var bits uint64
		if len(list) == count {
			bits = uint64(list[i])
		} else {
			for place, b := range raw[i*kind.bytes:][:kind.bytes] {
				bits |= uint64(b) << (8 * place)
			}
		}
		switch {
		case kind.float != nil:
			x.Floats[i] = kind.float(bits)
		case kind.signed:
			x.SetInt(i, int64(bits)<<spare>>spare)
		case kind.loadsAs == pulse.Bool:
			x.Ints[i] = int64(min(bits, 1))
		default:
			x.SetInt(i, int64(bits<<spare>>spare))
		}
	}
}
