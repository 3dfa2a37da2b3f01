package kernels

import (
	"math"
	"unsafe"

	"github.com/pulsed/pulsed/internal/memory"
)

// Element is the type of the values in a ByteRows, which are in the machine's byte order.
type Element uint8

// The types of element.
const (
	Int8 Element = iota
	Uint8
	Int16
	Uint16
	Int32
	Float32
)

// Size returns the bytes that one element takes.
func (e Element) Size() int { return 1 << e.shift() }

func (e Element) shift() uint8 { return uint8(e) / 2 & 3 }

// limits returns the least and greatest value of an integer type.
func (e Element) limits() (low, high int32) {
	return [...]int32{Int8: math.MinInt8, Int16: math.MinInt16, Int32: math.MinInt32}[e],
		[...]int32{math.MaxInt8, math.MaxUint8, math.MaxInt16, math.MaxUint16, math.MaxInt32}[e]
}

// get returns integer i of data.
func (e Element) get(data []byte, i int) int32 {
	switch e {
	case Int8:
		return int32(int8(data[i]))
	case Uint8:
		return int32(data[i])
	case Int16:
		return int32(memory.As[int16](data)[i])
	case Uint16:
		return int32(memory.As[uint16](data)[i])
	}
	return memory.As[int32](data)[i]
}

// set stores a value that fits the type as integer i of data.
func (e Element) set(data []byte, i int, value int32) {
	switch e {
	case Int8, Uint8:
		data[i] = byte(value)
	case Int16, Uint16:
		memory.As[uint16](data)[i] = uint16(value)
	default:
		memory.As[int32](data)[i] = value
	}
}

// alignedBytes drops the bytes before the first cache line that starts within data.
func alignedBytes(data []byte) []byte {
	return data[-uintptr(unsafe.Pointer(unsafe.SliceData(data)))%cacheLine:]
}

// ByteRows is Rows for any Element. Its Stride counts bytes, and its rows are aligned to their elements.
type ByteRows struct {
	Data   []byte
	Stride int
}

func (r ByteRows) row(i, bytes int) []byte { return r.Data[i*r.Stride:][:bytes] }

// from drops the rows and bytes before a position.
func (r ByteRows) from(row, offset int) ByteRows {
	return ByteRows{r.Data[row*r.Stride+offset:], r.Stride}
}

// operand checks that r holds so many rows and bytes, of which there is at least one each.
func (r ByteRows) operand(rows, bytes int) operand {
	_, _ = &r.Data[(rows-1)*r.Stride+bytes-1], &r.Data[bytes-1]
	return operand{unsafe.Pointer(unsafe.SliceData(r.Data)), r.Stride}
}

func (r ByteRows) floats() Rows { return Rows{memory.As[float32](r.Data), r.Stride / 4} }

func (r Rows) bytes() ByteRows {
	return ByteRows{memory.As[byte](r.Data), 4 * r.Stride}
}
