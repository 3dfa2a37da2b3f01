package kernels

import "unsafe"

// The assembly reads the types in this file, intonerow.go and intnonzero.go, and Adder, through go_asm.h. Offsets and lengths count
// bytes, but a convertJob's cols count values.

type intTiles = [widestPanel + 1][tallestTile + 1]routine // by vectors, then height

type intRoutines struct {
	gatherRows, gatherWords routine // intJob, down to dotDepthwise
	intTiles                [methodFloats + 1]intTiles
	widenWeights            routine
	widenedTile             [widestPanel + 1]routine // by vectors
	intDot                  [methodWords + 1]routine
	intDepthwise            [Float32 + 1]intTiles
	dotDepthwise            [Float32 + 1]intTiles

	quantizeRows           [methodWords + 1]routine // convertJob, down to maxOfTaps
	removeWeightZeros      routine
	rescale                [scalings][3]routine // then by the result's shift
	scaleInts, scaleFloats routine
	scaleByRow             routine
	quantize               [2][2]routine // by rounding from RoundAway, then by the result's shift
	dequantize             [Uint16 + 1]routine
	addQuantized           [RoundEven + 1][Int16 + 1]routine
	multiplyQuantized      [Int16 + 1]routine
	maxOfTaps              [2]routine // for whole vectors, and for 16 bytes

	shortPass     [17]routine // shortFFTJob; by the grain
	shortEnergies routine

	oneRow  [widestStrip + 1]routine // oneRowJob; by vectors
	intPeak [methodWords + 1]routine // the number of rounds
}

type intJob struct {
	table, inputs, sums operand
	gathering           *gathering
	panel               *intPanel
	// A tile advances row for as long as it fits before end.
	row, end int
	// Unless pace is 0, a tile prefetches at ahead for each cache line of its weights, and moves ahead on by pace.
	ahead uintptr
	pace  int
	// widened has room for a panel's weights as words. It is nil unless there are rows enough to share them.
	widened *byte
}

func tableOperand(src []*byte, addresses, rows int) operand {
	_ = src[rows*addresses-1]
	return operand{unsafe.Pointer(unsafe.SliceData(src)), addressBytes * addresses}
}

// gathering copies a row's segments so that they follow each other.
type gathering struct {
	// moves are in descending order of size, and end with one of size 0.
	moves []move
	// padding is the offset of a vector that is cleared first, or negative.
	padding int
	// flip has the bits to invert in every four bytes.
	flip uint32
}

// move copies size bytes, a power of two, from an offset of the address at a slot of the table.
type move struct{ size, slot, from, to int }

// intPanel is a range of columns whose sums fit in registers, with its weights in the order of use.
type intPanel struct {
	weights []byte
	bias    []int32
	// zeros has the zero points of weights that are stored without a sign.
	zeros []byte
	// start and end bound the gathered inputs that it reads. A depthwise panel reads each tap from start.
	start, end int
	// first is its first column, and offset that of its first sum.
	first, offset int
	// tiles holds the tile to use for each count of rows left; the last serves all greater counts.
	tiles [tallestTile + 1]routine
	// widenedTile takes the first rows, if it and the job's widened are set.
	widenedTile routine
}

// rowTerms holds what is known of one row of inputs. It takes the last cache line of the row's sums.
//
//nolint:unused // The assembly uses every field.
type rowTerms struct {
	// The first four are those of a row of floats that is quantised.
	floats         uintptr
	scale, inverse float32
	zero, sum      int32
}

func termsOfRow(sums []byte) *rowTerms {
	return (*rowTerms)(unsafe.Pointer(&sums[len(sums)-cacheLine]))
}

type convertJob struct {
	dst, a, b  operand
	rows, cols int
	columns    *columnConstants
	adder      *Adder
	saturation saturation
	scale      float32
	zero       int32
	// throughTable is 1 if a holds the addresses of the rows that are to be quantised.
	throughTable int
}

// columnConstants has lists of whole vectors. Each routine reads some of them.
type columnConstants struct {
	multipliers, halves, shifts, powers []int32
	scales, biases                      []float32
	scales64                            []float64
}

// saturation holds the bit patterns with which a lane is stored. Bytes get zero as two 16-bit values,
// and then low and high as four signed bytes. Wider integers are clamped first, and then get zero.
// Either is packed as if signed, and flip then restores an unsigned type.
type saturation struct{ zero, low, high, flip uint32 }

// run converts rows from one element to another, in calls of a bounded length.
func (j *convertJob) run(code routine, to, from Element, rows, cols int) {
	if cols < active.lanes {
		j.runNarrow(code, to, from, rows, cols)
		return
	}
	if rows*cols <= longCall {
		j.rows, j.cols = rows, cols
		call(code, unsafe.Pointer(j))
		return
	}
	r, c, firstRows, firstCols := halve(rows, cols)
	rest := *j
	rest.dst, rest.a = j.dst.from(r, c*to.Size()), j.a.from(r, c*from.Size())
	if j.b.data != nil {
		rest.b = j.b.from(r, c*from.Size())
	}
	j.run(code, to, from, firstRows, firstCols)
	rest.run(code, to, from, rows-r, cols-c)
}

// runNarrow lays short rows end to end on the stack, where there is room for a whole vector.
func (j *convertJob) runNarrow(code routine, to, from Element, rows, cols int) {
	var dst, a, b [2 * widestVector]float32
	staged, dstBytes, srcBytes := *j, cols*to.Size(), cols*from.Size()
	staged.dst = operand{unsafe.Pointer(&dst), dstBytes}
	staged.a, staged.b = operand{unsafe.Pointer(&a), srcBytes}, operand{unsafe.Pointer(&b), srcBytes}
	for first := 0; first < rows; {
		count := 0
		for ; first+count < rows && (count+1)*cols <= len(dst); count++ {
			copy(staged.a.row(count, srcBytes), j.a.row(first+count, srcBytes))
			if j.b.data != nil {
				copy(staged.b.row(count, srcBytes), j.b.row(first+count, srcBytes))
			}
		}
		staged.rows, staged.cols = 1, max(count*cols, active.lanes)
		staged.call(code)
		for r := range count {
			copy(j.dst.row(first+r, dstBytes), staged.dst.row(r, dstBytes))
		}
		first += count
	}
}

// call stays a function, so that a loop of them can be preempted.
//
//go:noinline
func (j *convertJob) call(code routine) { call(code, unsafe.Pointer(j)) }

func (o operand) row(i, bytes int) []byte { return unsafe.Slice((*byte)(o.from(i, 0).data), bytes) }

func (o operand) from(row, offset int) operand {
	return operand{unsafe.Add(o.data, row*o.stride+offset), o.stride}
}
