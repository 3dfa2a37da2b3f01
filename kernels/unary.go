package kernels

// Func is a function of one value.
type Func uint8

// The functions of Unary. Each is within 1e-6 × max(1, |result|) of its float64 value.
const (
	Identity Func = iota
	Relu
	Abs
	Neg
	Sqrt
	Exp
	Log
	Sigmoid
	Tanh
	Erf
	Elu  // with alpha 1
	Gelu // the erf form
	Silu
	Settle // 0 below 1e-30, so that decaying state never turns denormal
	Softplus
	PowHalf // Sqrt with the special cases of a power: +0 for -0, and +Inf for -Inf
)

// Unary applies f to each value. dst may be src.
func Unary(f Func, dst, src Rows, rows, cols int) {
	if dst.Stride == cols && src.Stride == cols {
		rows, cols = min(rows, 1), rows*cols
	}
	switch {
	case rows <= 0 || cols <= 0:
	case rows*cols > longCall:
		r, c, firstRows, firstCols := halve(rows, cols)
		Unary(f, dst, src, firstRows, firstCols)
		Unary(f, dst.from(r, c), src.from(r, c), rows-r, cols-c)
	case active.routines == nil:
		for r := range rows {
			unaryGo(f, dst.row(r, cols), src.row(r, cols))
		}
	default:
		var job rowJob
		job.dst, job.a = dst.operand(rows, cols), src.operand(rows, cols)
		call(active.unary[f], job.sized(rows, cols))
	}
}

// halve returns where the second half of a long call starts, and the size of the first.
func halve(rows, cols int) (r, c, firstRows, firstCols int) {
	if rows > 1 {
		return rows / 2, 0, rows / 2, cols
	}
	c = cols / 2 &^ (cacheLine/4 - 1)
	return 0, c, 1, c
}
