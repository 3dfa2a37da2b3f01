package opkit

import (
	"math"

	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/internal/memory"
	"github.com/pulsed/pulsed/pulse"
)

// An Index holds the coordinates of an element. It lives on the stack, so that Eval can run in a pulse.
type Index [limit.Rank]int

// Next moves to the following element of a shape, in row-major order.
func (ix *Index) Next(shape []int) {
	for axis := len(shape) - 1; axis >= 0; axis-- {
		ix[axis]++
		if ix[axis] < shape[axis] {
			return
		}
		ix[axis] = 0
	}
}

// Offset returns the number of the element at this index in a shape, which is broadcast to rank axes.
func (ix *Index) Offset(shape []int, rank int) (offset int) {
	for axis, size := range shape {
		offset *= size
		if size != 1 {
			offset += ix[rank-len(shape)+axis]
		}
	}
	return offset
}

// CopyElements copies n elements of any type.
func CopyElements(to *pulse.Tensor, at int, from *pulse.Tensor, start, n int) {
	switch size := to.Type.Size(); size {
	case 4:
		copy(to.Floats[at:at+n], from.Floats[start:start+n])
	case 8:
		copy(to.Ints[at:at+n], from.Ints[start:start+n])
	default:
		copy(to.Bytes[at*size:(at+n)*size], from.Bytes[start*size:(start+n)*size])
	}
}

// IsFloat reports whether a type is float32 or float64. The kernels know only the first, so an op
// computes the second by its Eval.
func IsFloat(t pulse.DType) bool { return t == pulse.Float32 || t == pulse.Float64 }

// Doubles returns the elements of a Float64 tensor, without copying them.
func Doubles(bits []int64) []float64 { return memory.As[float64](bits) }

// FloatAt returns an element of a float32 or float64 tensor.
func FloatAt(x *pulse.Tensor, i int) float64 {
	if x.Type == pulse.Float32 {
		return float64(x.Floats[i])
	}
	return math.Float64frombits(uint64(x.Ints[i]))
}

// SetFloat stores a result in a tensor of floats, or the 0 or 1 of a test in one of bools.
func SetFloat(x *pulse.Tensor, i int, value float64) {
	switch x.Type {
	case pulse.Float32:
		x.Floats[i] = float32(value)
	case pulse.Float64:
		x.Ints[i] = int64(math.Float64bits(value))
	default:
		x.Ints[i] = int64(value)
	}
}

// Bit returns 1 for true and 0 for false.
func Bit[N float64 | int64](set bool) N {
	if set {
		return 1
	}
	return 0
}

// Dot returns the dot product of a with every strideB-th element of b, summed in float64.
func Dot[F float32 | float64](a, b []F, strideB int) (sum float64) {
	for i, value := range a {
		sum += float64(value) * float64(b[i*strideB])
	}
	return sum
}

// ScalarOf returns the value of a constant that has one float and would not change x's shape.
func ScalarOf(w, x *pulse.Wire) (float32, bool) {
	if w.Value == nil || len(w.Value.Floats) != 1 || len(w.Shape) > len(x.Shape) {
		return 0, false
	}
	return w.Value.Floats[0], true
}
