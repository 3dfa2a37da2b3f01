package kernels

import (
	"math/bits"
	"unsafe"
)

// DotProducts sets dst[j] to the dot product of x and the len(x) floats at rows[j].
func DotProducts(dst, x []float32, rows []*float32) {
	if len(rows) == 0 {
		return
	}
	_ = dst[len(rows)-1]
	switch half := len(rows) / 2; {
	case half > 0 && len(rows)*len(x) > longCall:
		DotProducts(dst, x, rows[:half])
		DotProducts(dst[half:], x, rows[half:])
	case active.routines == nil:
		for j, row := range rows {
			dst[j] = dotGo(x, unsafe.Slice(row, len(x)))
		}
	default:
		ragged := len(x) & (active.lanes - 1)
		job := tableJob{&dst[0], unsafe.SliceData(x), &rows[0], len(rows), 4 * (len(x) - ragged), lowBits(ragged)}
		call(active.dotProducts, unsafe.Pointer(&job))
	}
}

func dotGo(x, y []float32) float32 {
	var a, b, c, d float32
	for ; len(x) >= 4 && len(y) >= 4; x, y = x[4:], y[4:] {
		a, b, c, d = a+x[0]*y[0], b+x[1]*y[1], c+x[2]*y[2], d+x[3]*y[3]
	}
	for i := range x {
		a += x[i] * y[i]
	}
	return (a + b) + (c + d)
}

// WeightedSum sets dst to the sum over j of weights[j] times the len(dst) floats at rows[j].
func WeightedSum(dst, weights []float32, rows []*float32) {
	if len(rows) > len(weights) {
		panic("kernels: WeightedSum has more rows than weights")
	}
	if active.routines == nil {
		weightedSumGo(dst, weights, rows)
		return
	}
	job := tableJob{dst: unsafe.SliceData(dst), factors: unsafe.SliceData(weights), table: unsafe.SliceData(rows), rows: len(rows)}
	for first := 0; first < len(dst); first += widestPanel * active.lanes {
		job.weightedSum(first, min(len(dst)-first, widestPanel*active.lanes))
	}
}

// weightedSum stays a function, so that the goroutine can be preempted between panels.
//
//go:noinline
func (j *tableJob) weightedSum(first, cols int) {
	j.offset, j.tail = 4*first, lowBits(cols&(active.lanes-1))
	call(active.weightedSum[1+(cols-1)>>bits.TrailingZeros(uint(active.lanes))], unsafe.Pointer(j))
}

func weightedSumGo(dst, weights []float32, rows []*float32) {
	clear(dst)
	for j, row := range rows {
		weight := weights[j]
		for c, x := range unsafe.Slice(row, len(dst)) {
			dst[c] += weight * x
		}
	}
}
