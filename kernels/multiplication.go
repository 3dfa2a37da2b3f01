package kernels

// Multiplication gives the product of two quantised values, by LiteRT's fixed-point method.
type Multiplication struct {
	// terms holds the zero points and the rescaling where the assembly of a sum has them.
	terms Adder
}

// NewMultiplication takes values and a result of one type of 8 or 16 bits. The result has one scale,
// by which the product is multiplied, and rounded twice.
func NewMultiplication(zeroA, zeroB int32, result Rescale) *Multiplication {
	e := result.Type
	result.Rounding = RoundTwice
	d := Adder{a: addend{element: e, zero: zeroA}, b: addend{element: e, zero: zeroB}, total: newRescaler(result, 1)}
	// Only 16-bit values without a zero point have a product that fits a lane.
	if m := d.total.multipliers[0]; m.small() && (e < Int16 || e == Int16 && zeroA == 0 && zeroB == 0) && d.total.suitsVectors() {
		d.routine, d.shifter, d.saturation = active.multiplyQuantized[e], m.ofHighWord(), d.total.saturation()
	}
	return &Multiplication{d}
}

// Apply multiplies so many pairs of values.
func (m *Multiplication) Apply(dst, a, b []byte, n int) {
	d := &m.terms
	if d.routine != 0 && n >= active.lanes {
		d.Apply(ByteRows{Data: dst}, ByteRows{Data: a}, ByteRows{Data: b}, 1, n)
		return
	}
	for i := range n {
		d.total.set(dst, i, d.total.scaled(int64(d.a.element.get(a, i)-d.a.zero)*int64(d.b.element.get(b, i)-d.b.zero), 0))
	}
}
