package pulse

import (
	"fmt"
	"math"
	"slices"

	"github.com/pulsed/pulsed/internal/memory"
)

// DType is the type of a tensor's elements. The zero value means that it is not known yet.
type DType uint8

// The element types.
const (
	Float32 DType = iota + 1
	Int64
	Int32
	Bool
	// Events is the type of a wire whose rows hold zero or more events each.
	Events
	// Float64 is for the inside of a model whose file computes in it. It runs on no kernel.
	Float64
	// The narrow integers are for the inside of a quantised model. A port cannot have one.
	Int8
	Uint8
	Int16
	Uint16
)

// Narrow reports whether the elements are integers of one or two bytes.
func (t DType) Narrow() bool { return t >= Int8 && t <= Uint16 }

// Size returns the bytes that one element takes, in a tensor and in a plan.
func (t DType) Size() int {
	switch t {
	case Int8, Uint8:
		return 1
	case Int16, Uint16:
		return 2
	case Float32:
		return 4
	}
	return 8
}

// String gives the type's short name, such as "f32".
func (t DType) String() string {
	if names := [...]string{"?", "f32", "i64", "i32", "bool", "events", "f64", "i8", "u8", "i16", "u16"}; int(t) < len(names) {
		return names[t]
	}
	return "?"
}

// Tensor is a dense array in row-major order.
type Tensor struct {
	Type  DType
	Shape []int
	// Floats holds the elements of a Float32 tensor.
	Floats []float32
	// Ints holds those of every other type that is not narrow. A Bool is 0 or 1, and a Float64 its IEEE 754 bits.
	Ints []int64
	// Bytes holds those of a narrow type, in the machine's byte order. Elements gives them their type.
	Bytes []byte
}

// NewTensor returns a tensor of zeros.
func NewTensor(t DType, shape ...int) *Tensor {
	x := &Tensor{Type: t, Shape: slices.Clone(shape)}
	switch {
	case t == Float32:
		x.Floats = make([]float32, x.Len())
	case t.Narrow():
		x.Bytes = memory.As[byte](make([]uint16, (x.Len()*t.Size()+1)/2))[:x.Len()*t.Size()]
	default:
		x.Ints = make([]int64, x.Len())
	}
	return x
}

// Elements returns the elements of a narrow tensor whose type is T, without copying them.
func Elements[T int8 | uint8 | int16 | uint16](x *Tensor) []T { return memory.As[T](x.Bytes) }

// MemoryOf returns the bytes that hold the elements, whatever their type.
func MemoryOf(x *Tensor) []byte {
	switch {
	case x.Type == Float32:
		return memory.As[byte](x.Floats)
	case x.Type.Narrow():
		return x.Bytes
	}
	return memory.As[byte](x.Ints)
}

// Int returns element i of a tensor of any integer type.
func (x *Tensor) Int(i int) int64 {
	switch x.Type {
	case Int8:
		return int64(int8(x.Bytes[i]))
	case Uint8:
		return int64(x.Bytes[i])
	case Int16:
		return int64(Elements[int16](x)[i])
	case Uint16:
		return int64(Elements[uint16](x)[i])
	}
	return x.Ints[i]
}

// SetInt sets element i of a tensor of any integer type. A narrow one keeps the value's low bits.
func (x *Tensor) SetInt(i int, value int64) {
	switch x.Type.Size() {
	case 1:
		x.Bytes[i] = byte(value)
	case 2:
		Elements[uint16](x)[i] = uint16(value)
	default:
		x.Ints[i] = value
	}
}

// Floats wraps values, without copying them. With no shape, one value is a scalar and any other
// number is a vector.
func Floats(values []float32, shape ...int) *Tensor {
	return &Tensor{Type: Float32, Shape: shapeFor(len(values), shape), Floats: values}
}

// Ints wraps values as an Int64 tensor, as Floats does.
func Ints(values []int64, shape ...int) *Tensor {
	return &Tensor{Type: Int64, Shape: shapeFor(len(values), shape), Ints: values}
}

func shapeFor(n int, shape []int) []int {
	if shape == nil && n != 1 {
		return []int{n}
	}
	return slices.Clone(shape)
}

// Len returns the number of elements.
func (x *Tensor) Len() int {
	n := 1
	for _, size := range x.Shape {
		n *= size
	}
	return n
}

// String gives the type and shape, and the elements if they are few.
func (x *Tensor) String() string {
	text := x.Fact().String()
	switch {
	case x.Len() > 8:
		return text
	case x.Type == Float32:
		return text + fmt.Sprint(x.Floats)
	case x.Type == Float64:
		values := make([]float64, len(x.Ints))
		for i, bits := range x.Ints {
			values[i] = math.Float64frombits(uint64(bits))
		}
		return text + fmt.Sprint(values)
	}
	values := make([]int64, x.Len())
	for i := range values {
		values[i] = x.Int(i)
	}
	return text + fmt.Sprint(values)
}

// Fact returns the type and shape of x.
func (x *Tensor) Fact() Fact { return Fact{Type: x.Type, Shape: Sizes(x.Shape...)} }

func (x *Tensor) wellFormed() bool {
	if slices.ContainsFunc(x.Shape, func(size int) bool { return size < 0 }) {
		return false
	}
	return x.Type != 0 && len(MemoryOf(x)) == x.Len()*x.Type.Size()
}
