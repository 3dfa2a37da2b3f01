package kernels

import "math"

// Quantization says which real number an integer stands for: (integer - Zero) × Scale.
type Quantization struct {
	Type  Element
	Scale float32
	Zero  int32
}

// minConverted is the fewest values for which a call of assembly beats rounding them in Go.
const minConverted = 3

// Quantize divides by the scale in float32, rounds by RoundAway (LiteRT) or RoundEven (ONNX), adds
// the zero point and saturates. NaN gives the type's least value.
func Quantize(dst ByteRows, src Rows, q Quantization, rounding Rounding, rows, cols int) {
	to := target{element: q.Type, zero: q.Zero}
	to.low, to.high = q.Type.limits()
	if dst.Stride == cols*q.Type.Size() && src.Stride == cols {
		rows, cols = min(rows, 1), rows*cols
	}
	if rows*cols >= minConverted && q.Type != Int32 && to.suitsVectors() {
		job := convertJob{dst: dst.operand(rows, cols*q.Type.Size()), a: src.operand(rows, cols), scale: q.Scale, saturation: to.saturation()}
		job.run(active.quantize[rounding-RoundAway][q.Type.shift()], q.Type, Float32, rows, cols)
		return
	}
	round := math.RoundToEven
	if rounding == RoundAway {
		round = math.Round
	}
	for r := range rows {
		out := dst.row(r, cols*q.Type.Size())
		for c, x := range src.row(r, cols) {
			to.set(out, c, toInteger(round(float64(x/q.Scale))))
		}
	}
}

// Dequantize gives the real numbers that integers stand for.
func Dequantize(dst Rows, src ByteRows, q Quantization, rows, cols int) {
	if dst.Stride == cols && src.Stride == cols*q.Type.Size() {
		rows, cols = min(rows, 1), rows*cols
	}
	if rows > 0 && cols >= active.lanes && q.Type != Int32 && active.routines != nil {
		job := convertJob{dst: dst.operand(rows, cols), a: src.operand(rows, cols*q.Type.Size()), scale: q.Scale, zero: q.Zero, saturation: unbounded}
		job.run(active.dequantize[q.Type], Float32, q.Type, rows, cols)
		return
	}
	for r := range rows {
		out, in := dst.row(r, cols), src.row(r, cols*q.Type.Size())
		for c := range out {
			out[c] = float32(q.Type.get(in, c)-q.Zero) * q.Scale
		}
	}
}

// Requantizer applies a Rescale with one scale to integers, less their zero point.
type Requantizer struct {
	from Element
	zero int32
	rescaler
	// table has every result, from bytes to bytes.
	table *[256]byte
}

// NewRequantizer converts from one integer type to another.
func NewRequantizer(from Element, zero int32, to Rescale) *Requantizer {
	q := &Requantizer{from: from, zero: zero, rescaler: newRescaler(to, 1)}
	if from.Size() == 1 && to.Type.Size() == 1 {
		var every, table [256]byte
		for i := range every {
			every[i] = byte(i)
		}
		q.Apply(ByteRows{Data: table[:]}, ByteRows{Data: every[:]}, 1, len(table))
		q.table = &table
	}
	return q
}

// Apply converts each value.
func (q *Requantizer) Apply(dst, src ByteRows, rows, cols int) {
	if q.table != nil {
		Lookup(dst, src, q.table, rows, cols)
		return
	}
	for r := range rows {
		out, in := dst.row(r, cols*q.element.Size()), src.row(r, cols*q.from.Size())
		for c := range cols {
			q.set(out, c, q.scaled(int64(q.from.get(in, c))-int64(q.zero), 0))
		}
	}
}
