package pulse

import (
	"fmt"
	"math"
	"slices"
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
)

// String gives the type's short name, such as "f32".
func (t DType) String() string {
	if names := [...]string{"?", "f32", "i64", "i32", "bool", "events", "f64"}; int(t) < len(names) {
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
	// Ints holds the elements of every other type. A Bool is 0 or 1, and a Float64 its IEEE 754 bits.
	Ints []int64
}

// NewTensor returns a tensor of zeros.
func NewTensor(t DType, shape ...int) *Tensor {
	x := &Tensor{Type: t, Shape: slices.Clone(shape)}
	if t == Float32 {
		x.Floats = make([]float32, x.Len())
	} else {
		x.Ints = make([]int64, x.Len())
	}
	return x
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
	return text + fmt.Sprint(x.Ints)
}

// Fact returns the type and shape of x.
func (x *Tensor) Fact() Fact { return Fact{Type: x.Type, Shape: Sizes(x.Shape...)} }

func (x *Tensor) wellFormed() bool {
	if slices.ContainsFunc(x.Shape, func(size int) bool { return size < 0 }) {
		return false
	}
	if x.Type == Float32 {
		return len(x.Floats) == x.Len()
	}
	return x.Type != 0 && len(x.Ints) == x.Len()
}
