package kernels

import (
	"slices"
	"unsafe"

	"github.com/pulsed/pulsed/internal/memory"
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
//
// Apply takes a block of rows through three stages, which meet in the scratch while it is in cache:
// it gathers the inputs, makes their sums panel by panel, and turns those into results.
type IntMatrix struct {
	addresses, blockRows int
	// inputStride and sumStride are the bytes of a row in the scratch. A row of sums ends with its rowTerms.
	inputStride, sumStride int
	bytes                  int
	// widenedBytes is the room in the scratch for one panel's weights as words.
	widenedBytes int

	// gather is zero if the next stage reads through the table, and quantize unless rows of floats get scales.
	gather, quantize routine
	gathering        gathering
	// quantized stores a row of floats as the 256 integers from minInput.
	quantized saturation
	minInput  int32
	panels    []intPanel
	// weightZeros has multipliers for the sum of each row's inputs, unless they would all be 0.
	weightZeros columnConstants
	oneRow      []oneRowPlan
	// overhangs says that the last panel reaches past the last column.
	overhangs bool
	// skippable says that SkipZeros has an effect.
	skippable bool
	// ahead has, for each panel, the address of the weights that it prefetches. It may be nil.
	ahead []uintptr
	// twin is set in place of the above, where Go makes the sums.
	twin *intTwin

	results
}

// Bytes counts the bytes of weights that Apply reads.
func (m *IntMatrix) Bytes() int { return m.bytes }

// MultipliesIntegers reports whether IntPeak bounds the matrix's speed, and not Peak.
func (m *IntMatrix) MultipliesIntegers() bool { return m.format != sumsFloat32 }

// prefetchingHeight is that of the tallest tiles that prefetch. Those of one panel share the work.
const prefetchingHeight = 6

// Precede says that m's weights are out of cache when it is applied, and that next is applied after it. Each
// panel then prefetches the one that follows. It must be called before m is in use.
func (m *IntMatrix) Precede(next *IntMatrix) {
	if len(m.panels) == 0 || len(next.panels) == 0 {
		return
	}
	m.ahead = nil
	for _, following := range slices.Concat(m.panels[1:], next.panels[:1]) {
		m.ahead = append(m.ahead, uintptr(unsafe.Pointer(unsafe.SliceData(following.weights))))
	}
}

// Scratch returns how many bytes of scratch Apply needs, for any number of rows.
func (m *IntMatrix) Scratch() int {
	return cacheLine + m.blockRows*(m.inputStride+m.sumStride) + m.widenedBytes
}

// Apply multiplies rows input rows by the matrix. src holds the addresses of each row in turn, one
// for each segment or tap. Only a Float32 result takes a residual, and one whose Data is nil is none.
// dst must overlap neither. The scratch may hold anything, at any alignment.
func (m *IntMatrix) Apply(dst ByteRows, src []*byte, residual Rows, rows int, scratch []byte) {
	scratch = scratch[:m.Scratch():len(scratch)]
	if rows == 1 && m.oneRow != nil {
		m.applyOneRow(dst.Data[:m.cols:len(dst.Data)], src[:m.addresses:len(src)], scratch)
		return
	}
	if rows <= 0 {
		return
	}
	if rows > m.blockRows {
		m.applyBlocks(dst, src, residual, rows, scratch)
		return
	}
	scratch = alignedBytes(scratch)
	// The sums start right after the inputs in use, so that a small call touches few pages and cache lines.
	sums := ByteRows{scratch[min(rows+tallestTile, m.blockRows)*m.inputStride:], m.sumStride}
	if m.twin != nil {
		for r := range rows {
			m.twin.makeSums(sums.row(r, m.sumStride), src[r*m.addresses:][:m.addresses], scratch)
		}
		m.finish(dst, sums, residual, rows)
		return
	}

	var job intJob
	job.table = tableOperand(src, m.addresses, rows)
	job.inputs = operand{unsafe.Pointer(unsafe.SliceData(scratch)), m.inputStride}
	job.sums = operand{unsafe.Pointer(unsafe.SliceData(sums.Data)), m.sumStride}
	job.gathering, job.end = &m.gathering, rows
	if m.widenedBytes > 0 && rows >= minWidenedRows {
		job.widened = &sums.Data[m.blockRows*m.sumStride]
	}
	if m.ahead != nil {
		m.prefetchColumns()
		job.pace = ceilDiv(cacheLine, ceilDiv(rows, prefetchingHeight))
	}
	if m.gather != 0 {
		call(m.gather, unsafe.Pointer(&job))
	}
	if m.quantize != 0 {
		m.quantizeRows(&job, termsOf(sums))
	}
	for i := range m.panels {
		if m.ahead != nil {
			job.ahead = m.ahead[i]
		}
		job.multiply(&m.panels[i])
	}
	if zeros := m.weightZeros.multipliers; zeros != nil {
		removal := convertJob{
			dst: job.sums, a: job.sums, b: termsOf(sums), rows: rows, cols: len(zeros),
			columns: &m.weightZeros, saturation: saturation{low: 1 << 31, high: 1<<31 - 1},
		}
		call(active.removeWeightZeros, unsafe.Pointer(&removal))
	}
	m.finish(dst, sums, residual, rows)
}

// prefetchColumns asks for the columns' constants, which are as far away as the weights.
func (m *IntMatrix) prefetchColumns() {
	for _, list := range [...][]float32{memory.As[float32](m.panels[0].bias), memory.As[float32](m.columns.multipliers), m.columns.scales, m.columns.biases} {
		if len(list) > 0 {
			Prefetch(list)
		}
	}
}

func (m *IntMatrix) applyBlocks(dst ByteRows, src []*byte, residual Rows, rows int, scratch []byte) {
	size := m.blockRows
	if m.bytes > cacheBytes/2 { // A short last block would fetch all the weights for few rows.
		size = min(roundUp(ceilDiv(rows, ceilDiv(rows, size)), prefetchingHeight), size)
	}
	for r := 0; r < rows; r += size {
		var added Rows
		if residual.Data != nil {
			added = residual.from(r, 0)
		}
		m.Apply(dst.from(r, 0), src[r*m.addresses:], added, min(size, rows-r), scratch)
	}
}

// multiply stays a function, so that the goroutine can be preempted between panels.
//
//go:noinline
func (j *intJob) multiply(p *intPanel) {
	j.panel, j.row = p, 0
	if j.widened != nil && p.widenedTile != 0 {
		call(active.widenWeights, unsafe.Pointer(j))
		call(p.widenedTile, unsafe.Pointer(j))
	}
	for j.row < j.end {
		call(p.tiles[min(uint(j.end-j.row), tallestTile)], unsafe.Pointer(j))
	}
}

func (m *IntMatrix) quantizeRows(j *intJob, terms operand) {
	job := convertJob{dst: j.inputs, a: j.inputs, b: terms, rows: j.end, cols: m.inputStride / 4, saturation: m.quantized, zero: m.minInput}
	if m.gather == 0 {
		job.a, job.throughTable = j.table, 1
	}
	call(m.quantize, unsafe.Pointer(&job))
}

// termsOf returns the rowTerms of each row of sums.
func termsOf(sums ByteRows) operand {
	return operand{unsafe.Pointer(&sums.Data[sums.Stride-cacheLine]), sums.Stride}
}
