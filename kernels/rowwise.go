package kernels

import (
	"math"
	"slices"
)

// Reduce sets dst[r] to the sum, minimum or maximum of row r. op is Add, Min or Max.
func Reduce(op Op, dst []float32, src Rows, rows, cols int) {
	switch {
	case op != Add && op != Min && op != Max:
		panic("kernels: Reduce takes Add, Min or Max")
	case rows <= 0:
	case cols <= 0:
		neutral := [...]float64{Add: 0, Min: math.Inf(1), Max: math.Inf(-1)}[op]
		for r := range rows {
			dst[r] = float32(neutral)
		}
	case rows > 1 && rows*cols > longCall:
		Reduce(op, dst, src, rows/2, cols)
		Reduce(op, dst[rows/2:], src.from(rows/2, 0), rows-rows/2, cols)
	case active.routines == nil:
		for r := range rows {
			dst[r] = reduceGo(op, src.row(r, cols))
		}
	default:
		var job rowJob
		job.dst, job.a = Rows{dst, 1}.operand(rows, 1), src.operand(rows, cols)
		call(active.reduce[op], job.sized(rows, cols))
	}
}

func reduceGo(op Op, row []float32) float32 {
	switch op {
	case Min:
		return slices.Min(row)
	case Max:
		return slices.Max(row)
	}
	var sum float64
	for _, x := range row {
		sum += float64(x)
	}
	return float32(sum)
}

// Softmax makes the exponentials of each row sum to one. -Inf gives 0, and a row of nothing else
// gives NaN. dst may be src.
func Softmax(dst, src Rows, rows, cols int) {
	switch {
	case rows <= 0 || cols <= 0:
	case rows > 1 && rows*cols > longCall:
		Softmax(dst, src, rows/2, cols)
		Softmax(dst.from(rows/2, 0), src.from(rows/2, 0), rows-rows/2, cols)
	case active.routines == nil:
		for r := range rows {
			softmaxGo(dst.row(r, cols), src.row(r, cols))
		}
	default:
		var job rowJob
		job.dst, job.a = dst.operand(rows, cols), src.operand(rows, cols)
		call(active.softmax, job.sized(rows, cols))
	}
}

func softmaxGo(dst, src []float32) {
	top := slices.Max(src)
	for i, x := range src {
		dst[i] = exp(x - top)
	}
	scale := 1 / reduceGo(Add, dst)
	for i := range dst {
		dst[i] *= scale
	}
}

// Normalize sets each row to (x - mean) / sqrt(variance + epsilon). dst may be src.
func Normalize(dst, src Rows, epsilon float32, rows, cols int) {
	switch {
	case rows <= 0 || cols <= 0:
	case rows > 1 && rows*cols > longCall:
		Normalize(dst, src, epsilon, rows/2, cols)
		Normalize(dst.from(rows/2, 0), src.from(rows/2, 0), epsilon, rows-rows/2, cols)
	case active.routines == nil:
		for r := range rows {
			normalizeGo(dst.row(r, cols), src.row(r, cols), epsilon)
		}
	default:
		var job rowJob
		job.dst, job.a = dst.operand(rows, cols), src.operand(rows, cols)
		job.count, job.epsilon = float32(cols), epsilon
		call(active.normalize, job.sized(rows, cols))
	}
}

func normalizeGo(dst, src []float32, epsilon float32) {
	var mean, squares float64
	for _, x := range src {
		mean += float64(x)
	}
	mean /= float64(len(src))
	for _, x := range src {
		d := float64(x) - mean
		squares += d * d
	}
	scale := 1 / math.Sqrt(squares/float64(len(src))+float64(epsilon))
	for i, x := range src {
		dst[i] = float32((float64(x) - mean) * scale)
	}
}
