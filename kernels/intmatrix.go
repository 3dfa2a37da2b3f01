package kernels

import (
	"fmt"
	"math"
	"slices"
	"unsafe"
)

// IntProduct describes a product with 8-bit weights. The sum for a column is its bias, plus each
// input less InputZero times its weight less the column's zero point. Sums wrap at 32 bits, except
// that those of 16-bit inputs have 64.
type IntProduct struct {
	// Weights is K×Cols and row-major, or Cols×K if Transposed. WeightType is Int8 or Uint8.
	Weights    []byte
	WeightType Element
	Transposed bool
	Cols       int
	// WeightZeros has a value of WeightType for each column, or one for all. It may be nil.
	WeightZeros []int32

	// Input is any type but Int32. Each row of floats, with all its segments, is quantised
	// to 8 bits with a scale and zero point of its own. The result must then be Float32, and takes
	// that scale as a further factor. A row that is not finite gives NaN.
	Input     Element
	InputZero int32
	// KeepFloat leaves Float32 inputs as they are, and widens the weights in registers. The sums are
	// then floats, with no Bias but that of Finish, and tiers may differ in their last bits.
	KeepFloat bool
	// Bias has a value for each column. It may be nil.
	Bias []int64

	Result Rescale
	// Finish follows a Result of Float32.
	Finish Finish
}

// IntMatrix holds 8-bit weights, packed for the current tier.
type IntMatrix struct {
	input     Element
	inputZero int32
	// segments counts the inputs at each address of a row, and depth the terms of a sum.
	segments    []int
	depth, cols int
	depthwise   bool
	keepFloat   bool
	weights     []int8
	weightZeros []int32
	bias        []int64
	result      rescaler
	finish      Finish
}

// PackIntMatrix is PackMatrix for 8-bit weights. Segments count elements. It keeps none of p's slices.
func PackIntMatrix(p IntProduct, segments []int) *IntMatrix {
	depth := 0
	for _, n := range segments {
		depth += n
	}
	return packInts(p, slices.Clone(segments), depth, false)
}

// PackIntDepthwise is PackDepthwise for 8-bit weights, where K is taps. Float32 inputs stay floats.
func PackIntDepthwise(p IntProduct, taps int) *IntMatrix {
	return packInts(p, slices.Repeat([]int{p.Cols}, taps), taps, true)
}

func packInts(p IntProduct, segments []int, depth int, depthwise bool) *IntMatrix {
	if p.Cols < 1 || len(segments) == 0 || slices.Min(segments) < 1 || len(p.Weights) < depth*p.Cols {
		panic(fmt.Sprintf("kernels: %d weights do not make a matrix of segments %v and %d columns", len(p.Weights), segments, p.Cols))
	}
	if p.WeightType.Size() != 1 || p.Input == Int32 || p.Input == Float32 && p.Result.Type != Float32 {
		panic("kernels: no integer product has these types")
	}
	m := &IntMatrix{
		input: p.Input, inputZero: p.InputZero, segments: segments, depth: depth, cols: p.Cols, depthwise: depthwise,
		weights: make([]int8, depth*p.Cols), weightZeros: make([]int32, p.Cols), bias: make([]int64, p.Cols),
		result: newRescaler(p.Result, p.Cols), finish: p.Finish, keepFloat: p.Input == Float32 && (depthwise || p.KeepFloat),
	}
	m.finish.Bias, m.finish.Slope = slices.Clone(p.Finish.Bias), slices.Clone(p.Finish.Slope)
	copy(m.bias, p.Bias)
	flip := byte(p.WeightType) << 7
	for c := range p.Cols {
		m.weightZeros[c] = perColumn(p.WeightZeros, c) - int32(flip)
		for k := range depth {
			i := k*p.Cols + c
			if p.Transposed {
				i = c*depth + k
			}
			m.weights[c*depth+k] = int8(p.Weights[i] ^ flip)
		}
	}
	return m
}

// Bytes counts the bytes of weights that Apply reads.
func (m *IntMatrix) Bytes() int { return len(m.weights) }

// Scratch returns how many bytes of scratch Apply needs, for any number of rows.
func (m *IntMatrix) Scratch() int { return 4*m.depth + cacheLine }

// Apply multiplies rows input rows by the matrix. src holds the addresses of each row in turn, one
// for each segment or tap. Only a Float32 result takes a residual, and one whose Data is nil is none.
// dst must overlap neither. The scratch may hold anything, at any alignment.
func (m *IntMatrix) Apply(dst ByteRows, src []*byte, residual Rows, rows int, scratch []byte) {
	inputs := as[int32](scratch[-uintptr(unsafe.Pointer(&scratch[0]))%cacheLine:])[:m.depth]
	for r := range rows {
		row, out := src[r*len(m.segments):][:len(m.segments)], dst.row(r, m.cols*m.result.element.Size())
		rowScale := float32(1)
		if m.input == Float32 && !m.keepFloat {
			rowScale = m.quantizeRow(inputs, row)
		}
		for c := range m.cols {
			if m.input != Float32 && (m.depthwise || c == 0) {
				m.gather(inputs, row, c)
			}
			sum := m.bias[c]
			for k, w := range m.weights[c*m.depth:][:m.depth] {
				sum += int64(inputs[k]) * int64(int32(w)-m.weightZeros[c])
			}
			if m.input.Size() != 2 {
				sum = int64(int32(sum))
			}
			if m.result.element != Float32 {
				m.result.set(out, c, m.result.scaled(sum, c))
				continue
			}
			x := float32(sum)
			if m.keepFloat && !m.depthwise {
				x = 0
				weights := m.weights[c*m.depth:]
				for j, n := range m.segments {
					for k, input := range as[float32](unsafe.Slice(row[j], 4*n)) {
						x += input * float32(int32(weights[k])-m.weightZeros[c])
					}
					weights = weights[n:]
				}
			} else if m.keepFloat {
				x = 0
				for k, w := range m.weights[c*m.depth:][:m.depth] {
					x += float32(as[float32](unsafe.Slice(row[k], 4*m.cols))[c] * float32(int32(w)-m.weightZeros[c]))
				}
			}
			x = float32(x*float32(m.result.scales[c])*rowScale) + perColumn(m.finish.Bias, c)
			if residual.Data != nil {
				x += residual.Data[r*residual.Stride+c]
			}
			if m.finish.Slope != nil && x < 0 {
				x *= m.finish.Slope[c]
			}
			if m.finish.Clamp {
				x = min(max(x, m.finish.Min), m.finish.Max)
			}
			as[float32](out)[c] = x
		}
	}
	if m.finish.Then != Identity {
		Unary(m.finish.Then, dst.floats(), dst.floats(), rows, m.cols)
	}
}

func (m *IntMatrix) gather(inputs []int32, row []*byte, col int) {
	for j, n := range m.segments {
		data, first := unsafe.Slice(row[j], n*m.input.Size()), 0
		if m.depthwise {
			first, n = col, 1
		}
		for i := range n {
			inputs[i] = m.input.get(data, first+i) - m.inputZero
		}
		inputs = inputs[n:]
	}
}

func (m *IntMatrix) quantizeRow(inputs []int32, row []*byte) (scale float32) {
	var low, high float32
	for j, n := range m.segments {
		for _, x := range as[float32](unsafe.Slice(row[j], 4*n)) {
			low, high = min(low, x), max(high, x)
		}
	}
	scale = max(high/255-low/255, 0x1p-120)
	inverse := 1 / scale
	zero := toInteger(math.RoundToEven(float64(-low * inverse)))
	for j, n := range m.segments {
		for i, x := range as[float32](unsafe.Slice(row[j], 4*n)) {
			inputs[i] = int32(min(max(toInteger(math.RoundToEven(float64(x*inverse))), -zero), 255-zero))
		}
		inputs = inputs[n:]
	}
	return scale + (scale - scale)
}
