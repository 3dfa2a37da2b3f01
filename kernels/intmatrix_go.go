package kernels

import (
	"math"
	"unsafe"

	"github.com/pulsed/pulsed/internal/memory"
)

// intTwin makes an IntMatrix's sums in Go: as float32 if it keeps floats, and otherwise as int64.
type intTwin struct {
	input     Element
	inputZero int32
	// segments counts the inputs at each address of a row.
	segments             []int
	depthwise, keepFloat bool
	// weights is Cols×K, or K×Cols if depthwise, and zeros has a zero point for each column.
	weights []int8
	zeros   []int32
	depth   int
}

// makeSums fills a row of sums, and the scale in its rowTerms.
func (t *intTwin) makeSums(sums []byte, row []*byte, scratch []byte) {
	cols := len(t.zeros)
	switch {
	case t.depthwise && t.keepFloat:
		t.depthwiseFloats(memory.As[float32](sums)[:cols], row)
	case t.depthwise:
		t.depthwiseInts(memory.As[int64](sums)[:cols], row, memory.As[int32](scratch)[:cols])
	case t.input != Float32:
		inputs := memory.As[int32](scratch)[:t.depth]
		rest := inputs
		for j, n := range t.segments {
			t.read(rest[:n], row[j])
			rest = rest[n:]
		}
		t.denseInts(memory.As[int64](sums)[:cols], inputs)
	default:
		floats := memory.As[float32](scratch)[:0]
		for j, n := range t.segments {
			floats = append(floats, memory.As[float32](unsafe.Slice(row[j], 4*n))...)
		}
		if t.keepFloat {
			t.denseFloats(memory.As[float32](sums)[:cols], floats)
			return
		}
		inputs := memory.As[int32](scratch)[:t.depth]
		termsOfRow(sums).scale = quantizeRowGo(inputs, floats)
		t.denseInts(memory.As[int64](sums)[:cols], inputs)
	}
}

// read widens the inputs at an address, less their zero point.
func (t *intTwin) read(dst []int32, address *byte) {
	data := unsafe.Slice(address, len(dst)*t.input.Size())
	switch t.input {
	case Int8:
		widen(dst, memory.As[int8](data), t.inputZero)
	case Uint8:
		widen(dst, data, t.inputZero)
	case Int16:
		widen(dst, memory.As[int16](data), t.inputZero)
	default:
		widen(dst, memory.As[uint16](data), t.inputZero)
	}
}

func widen[T int8 | uint8 | int16 | uint16](dst []int32, src []T, zero int32) {
	for i, x := range src[:len(dst)] {
		dst[i] = int32(x) - zero
	}
}

// quantizeRowGo spreads 256 steps over a range that holds zero and every value. It gives the integers
// less their zero point, and the size of a step, which is NaN unless all values are finite. dst may
// share the memory of src. The conversions to float32 keep multiply-adds from being fused.
func quantizeRowGo(dst []int32, src []float32) (scale float32) {
	const step, minScale = 1.0 / 255, 0x1p-120
	var low, high float32
	for _, x := range src {
		low, high = min(low, x), max(high, x)
	}
	scale = max(float32(high*step)-float32(low*step), minScale)
	if !(scale <= math.MaxFloat32) {
		return float32(math.NaN())
	}
	inverse := 1 / scale
	least := int32(math.RoundToEven(float64(low * inverse)))
	for i, x := range src {
		dst[i] = min(int32(math.RoundToEven(float64(x*inverse))), least+255)
	}
	return scale
}

func (t *intTwin) denseInts(sums []int64, inputs []int32) {
	var total int64
	for _, x := range inputs {
		total += int64(x)
	}
	for c := range sums {
		x, w, sum := inputs, t.weights[c*t.depth:][:t.depth], -total*int64(t.zeros[c])
		for ; len(x) >= 4 && len(w) >= 4; x, w = x[4:], w[4:] {
			sum += int64(x[0]*int32(w[0]) + x[1]*int32(w[1]) + x[2]*int32(w[2]) + x[3]*int32(w[3]))
		}
		for k := range x {
			sum += int64(x[k] * int32(w[k]))
		}
		sums[c] = sum
	}
}

func (t *intTwin) denseFloats(sums, inputs []float32) {
	for c := range sums {
		var sum, other float32
		zero := t.zeros[c]
		for k, w := range t.weights[c*t.depth:][:len(inputs)] {
			sum, other = other, sum+inputs[k]*float32(int32(w)-zero) // Two sums, so that neither waits.
		}
		sums[c] = sum + other
	}
}

func (t *intTwin) depthwiseInts(sums []int64, row []*byte, inputs []int32) {
	clear(sums)
	for tap, address := range row {
		t.read(inputs, address)
		for c, w := range t.weights[tap*len(sums):][:len(sums)] {
			sums[c] += int64(inputs[c] * (int32(w) - t.zeros[c]))
		}
	}
}

func (t *intTwin) depthwiseFloats(sums []float32, row []*byte) {
	clear(sums)
	for tap, address := range row {
		inputs := memory.As[float32](unsafe.Slice(address, 4*len(sums)))
		for c, w := range t.weights[tap*len(sums):][:len(sums)] {
			sums[c] += inputs[c] * float32(int32(w)-t.zeros[c])
		}
	}
}
