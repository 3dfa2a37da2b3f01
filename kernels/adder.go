package kernels

import "math"

// Addition describes the sum or difference of two quantised values, of one type of 8 or 16 bits.
type Addition struct {
	A, B, Result Quantization
	Subtract     bool
	// Rounding is RoundTwice for LiteRT's fixed-point method, or RoundEven for ONNX's float32.
	Rounding Rounding
	// Clamp narrows the result's range to [Min, Max].
	Clamp    bool
	Min, Max int32
}

// Adder is an Addition that is ready to run.
type Adder struct {
	a, b addend
	// headroom is how far the fixed-point method shifts both sides left before it scales them.
	headroom int
	total    rescaler
	// routine is zero where the Go twin must run.
	routine    routine
	shifter    shifter
	saturation saturation
}

type addend struct {
	element    Element
	zero, sign int32
	multiplier Multiplier
	ratio      float32
	shifter    shifter
}

// NewAdder prepares an Addition.
func NewAdder(s Addition) *Adder {
	headroom, common := 20, 2*float64(max(s.A.Scale, s.B.Scale))
	if s.A.Type.Size() > 1 {
		headroom = 15
	}
	side := func(q Quantization) addend {
		m := NewMultiplier(float64(q.Scale) / common)
		return addend{q.Type, q.Zero, 1, m, q.Scale / s.Result.Scale, m.ofRounded()}
	}
	d := &Adder{a: side(s.A), b: side(s.B), headroom: headroom, total: newRescaler(Rescale{
		Type: s.Result.Type, Scales: []float64{common / math.Ldexp(float64(s.Result.Scale), headroom)},
		Rounding: s.Rounding, Zero: s.Result.Zero, Clamp: s.Clamp, Min: s.Min, Max: s.Max,
	}, 1)}
	if s.Subtract {
		d.b.sign, d.b.ratio = -1, -d.b.ratio
	}
	e, last := s.A.Type, d.total.multipliers[0]
	// Only 16-bit values without a zero point leave a bit to spare after the headroom.
	fits := s.Rounding == RoundEven || last.small() && (e != Int16 || s.A.Zero == 0 && s.B.Zero == 0)
	if fits && e <= Int16 && s.B.Type == e && s.Result.Type.Size() == e.Size() && d.total.suitsVectors() {
		d.routine, d.shifter, d.saturation = active.addQuantized[s.Rounding][e], last.ofHighWord(), d.total.saturation()
	}
	return d
}

// Apply adds each pair of values.
func (d *Adder) Apply(dst, a, b ByteRows, rows, cols int) {
	bytes := cols * d.a.element.Size()
	if dst.Stride == bytes && a.Stride == bytes && b.Stride == bytes && d.routine != 0 {
		rows, cols, bytes = min(rows, 1), rows*cols, rows*bytes
	}
	if d.routine != 0 && rows*cols >= minConverted {
		job := convertJob{dst: dst.operand(rows, bytes), a: a.operand(rows, bytes), b: b.operand(rows, bytes), adder: d, saturation: d.saturation}
		job.run(d.routine, d.a.element, d.a.element, rows, cols)
		return
	}
	for r := range rows {
		out, left, right := dst.row(r, cols*d.total.element.Size()), a.row(r, bytes), b.row(r, bytes)
		for c := range cols {
			d.total.set(out, c, d.add(d.a.element.get(left, c)-d.a.zero, d.b.element.get(right, c)-d.b.zero))
		}
	}
}

func (d *Adder) add(a, b int32) int64 {
	if d.total.rounding == RoundEven {
		// The conversions keep the compiler from fusing a multiply-add, which only some CPUs would.
		return toInteger(math.RoundToEven(float64(float32(float32(a)*d.a.ratio) + float32(float32(b)*d.b.ratio))))
	}
	return d.total.scaled(int64(d.a.multiplier.Times(a<<d.headroom)+d.b.sign*d.b.multiplier.Times(b<<d.headroom)), 0)
}
