package kernels

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
)

var narrowTypes = []Element{Int8, Uint8, Int16, Uint16}

// eachByteShape visits every edge size, with rows apart and together.
func (f *fixture) eachByteShape(visit func(f fence, rows, cols, gap int)) {
	for _, cols := range edgeSizes {
		f.each(func(f fence) { visit(f, oneOf(f.fixture, 1, 2, 3, 1+70/cols), cols, f.IntN(2)) })
	}
}

func TestMultiplier(t *testing.T) {
	assert.Equal(t, Multiplier{1 << 30, 1}, NewMultiplier(1))
	assert.Equal(t, Multiplier{1 << 30, 1}, NewMultiplier(1-0x1p-40))
	assert.Equal(t, Multiplier{3 << 29, -2}, NewMultiplier(0.1875))
	assert.Equal(t, Multiplier{}, NewMultiplier(0x1p-33))
	// A quarter of 5 is 1.25, but half of it has become 3 before it is halved again.
	for x, want := range map[int32]int32{5: 2, -5: -1, 6: 2, -6: -2, 1: 1, -1: 0, math.MinInt32: -1 << 29} {
		assert.Equal(t, want, NewMultiplier(0.25).Times(x), x)
	}
	assert.EqualValues(t, -7, NewMultiplier(2.5).Times(-3))
}

func TestQuantizeAndDequantize(t *testing.T) {
	below := math.Nextafter32(0.5, 0)
	awkward := []float32{0.5, -0.5, 1.5, 2.5, -2.5, below, -below, 1e10, -1e10, inf, -inf, nan, 127.5, -32768.5}
	inEveryTier(t, func(t *testing.T, f *fixture) {
		for _, e := range narrowTypes {
			f.eachByteShape(func(f fence, rows, cols, gap int) {
				q, rounding := Quantization{e, oneOf[float32](f.fixture, 1, 1, 0.013), f.integer(e)}, oneOf(f.fixture, RoundAway, RoundEven)
				src, dst := f.random(rows, cols, gap), f.blankBytes(rows, cols*e.Size(), gap*e.Size())
				for i := 0; i < rows*cols; i += 2 {
					src.row(i/cols, cols)[i%cols] = oneOf(f.fixture, awkward...)
				}
				Quantize(dst, src, q, rounding, rows, cols)
				expectIntegers(t, q, e, dst, rows, cols, func(r, c int) int64 {
					x := float64(src.row(r, cols)[c] / q.Scale)
					switch {
					case math.IsNaN(x):
						x = math.Inf(-1)
					case rounding == RoundAway:
						x = math.Round(x)
					}
					return wantStored(clamp32(math.RoundToEven(x)), Rescale{Type: e, Zero: q.Zero})
				})

				integers, back := f.elements(e, rows, cols, gap), f.blank(rows, cols, gap)
				Dequantize(back, integers, q, rows, cols)
				expect(t, q, back, cols, 0, func(r, c int) float64 {
					return float64(float32(float64(valueAt(e, integers, r, c)-int64(q.Zero)) * float64(q.Scale)))
				})
			})
		}
	})
}

func TestRequantizer(t *testing.T) {
	inEveryTier(t, func(t *testing.T, f *fixture) {
		f.eachByteShape(func(f fence, rows, cols, gap int) {
			from, to := oneOf(f.fixture, Int8, Uint8, Int16, Uint16, Int32), oneOf(f.fixture, narrowTypes...)
			_, size := from.limits()
			zero, r := f.integer(min(from, Uint16)), f.rescale(to, oneOf(f.fixture, RoundTwice, RoundEven), float64(size), 1)
			src, dst := f.elements(from, rows, cols, gap), f.blankBytes(rows, cols*to.Size(), gap*to.Size())
			NewRequantizer(from, zero, r).Apply(dst, src, rows, cols)
			expectIntegers(t, r, to, dst, rows, cols, func(row, col int) int64 {
				return wantStored(wantScaled(valueAt(from, src, row, col)-int64(zero), r.Scales[0], r.Rounding), r)
			})
		})
	})
}

func wantSum(s Addition, a, b int64) int64 {
	a, b = a-int64(s.A.Zero), b-int64(s.B.Zero)
	sign := int64(1)
	if s.Subtract {
		sign = -1
	}
	stored := Rescale{Type: s.Result.Type, Zero: s.Result.Zero, Clamp: s.Clamp, Min: s.Min, Max: s.Max}
	if s.Rounding == RoundEven {
		sum := float32(float32(a)*(s.A.Scale/s.Result.Scale)) + float32(float32(sign*b)*(s.B.Scale/s.Result.Scale))
		return wantStored(int64(math.RoundToEven(float64(sum))), stored)
	}
	unit, twice := int64(1)<<(25-5*s.A.Type.Size()), 2*float64(max(s.A.Scale, s.B.Scale))
	sum := wantScaled(a*unit, float64(s.A.Scale)/twice, RoundTwice) + sign*wantScaled(b*unit, float64(s.B.Scale)/twice, RoundTwice)
	return wantStored(wantScaled(sum, twice/float64(unit)/float64(s.Result.Scale), RoundTwice), stored)
}

func (f fence) checkAdder(e Element, rounding Rounding, rows, cols, gap int) {
	side := func() Quantization {
		q := Quantization{Type: e, Scale: oneOf(f.fixture, 0.25, 0.5, 0.01+f.Float32(), 0.01+f.Float32(), oneOf[float32](f.fixture, 1, 1e-6))}
		if e != Int16 || rounding == RoundEven {
			q.Zero = f.integer(e)
		}
		return q
	}
	limits := f.rescale(e, rounding, 1, 0)
	s := Addition{side(), side(), side(), f.IntN(2) == 0, rounding, limits.Clamp, limits.Min, limits.Max}
	a, b, dst := f.elements(e, rows, cols, gap), f.elements(e, rows, cols, gap), f.blankBytes(rows, cols*e.Size(), gap*e.Size())
	b.Stride *= f.IntN(2)
	NewAdder(s).Apply(dst, a, b, rows, cols)
	expectIntegers(f.t, s, e, dst, rows, cols, func(r, c int) int64 { return wantSum(s, valueAt(e, a, r, c), valueAt(e, b, r, c)) })
}

func TestAdder(t *testing.T) {
	inEveryTier(t, func(_ *testing.T, f *fixture) {
		for _, e := range narrowTypes[:3] {
			for _, rounding := range []Rounding{RoundTwice, RoundEven} {
				f.eachByteShape(func(f fence, rows, cols, gap int) { f.checkAdder(e, rounding, rows, cols, gap) })
			}
		}
		f.each(func(f fence) { f.checkAdder(Int16, RoundEven, 1+f.IntN(2), longCall+5, 1) })
	})
}

func TestMaxOfTaps(t *testing.T) {
	inEveryTier(t, func(t *testing.T, f *fixture) {
		for _, e := range narrowTypes[:3] {
			f.eachByteShape(func(f fence, rows, cols, gap int) {
				taps := 1 + f.IntN(4)
				src, dst := f.elements(e, rows*taps, cols, gap), f.blankBytes(rows, cols*e.Size(), gap*e.Size())
				MaxOfTaps(e, dst, (&intCase{rows: rows * taps, inputs: []ByteRows{src}}).table(), taps, rows, cols)
				expectIntegers(t, e, e, dst, rows, cols, func(r, c int) int64 {
					greatest := int64(math.MinInt64)
					for tap := range taps {
						greatest = max(greatest, valueAt(e, src, r*taps+tap, c))
					}
					return greatest
				})
			})
		}
	})
}
