package kernels

import "math"

// Quantization says which real number an integer stands for: (integer - Zero) × Scale.
type Quantization struct {
	Type  Element
	Scale float32
	Zero  int32
}

// Quantize divides by the scale in float32, rounds by RoundAway (LiteRT) or RoundEven (ONNX), adds
// the zero point and saturates. NaN gives the type's least value.
func Quantize(dst ByteRows, src Rows, q Quantization, rounding Rounding, rows, cols int) {
	to, round := Rescale{Type: q.Type, Zero: q.Zero}.target(), math.RoundToEven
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
}

// NewRequantizer converts from one integer type to another.
func NewRequantizer(from Element, zero int32, to Rescale) *Requantizer {
	return &Requantizer{from, zero, newRescaler(to, 1)}
}

// Apply converts each value.
func (q *Requantizer) Apply(dst, src ByteRows, rows, cols int) {
	for r := range rows {
		out, in := dst.row(r, cols*q.element.Size()), src.row(r, cols*q.from.Size())
		for c := range cols {
			q.set(out, c, q.scaled(int64(q.from.get(in, c))-int64(q.zero), 0))
		}
	}
}
