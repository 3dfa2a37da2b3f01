package kernels

import (
	"math"
	"math/big"
	"testing"

	"github.com/pulsed/pulsed/internal/memory"
)

// eachIntTier visits every tier, with its dot-product instructions if this CPU has them, and without.
func eachIntTier(visit func(name string, t tier)) {
	for _, each := range available {
		if each.dot {
			visit(each.name+"-dot", each)
		}
		each.dot = false
		visit(each.name, each)
	}
}

func inEveryIntTier(t *testing.T, test func(*testing.T, *fixture)) {
	eachIntTier(func(name string, each tier) { inTier(t, name, each, test) })
}

func oneOf[T any](f *fixture, choices ...T) T { return choices[f.IntN(len(choices))] }

const untouchedByte = 0xa5

// blankBytes returns rows, with gap bytes between them, that touch an unreadable page.
func (f fence) blankBytes(rows, bytes, gap int) ByteRows {
	n := (rows-1)*(bytes+gap) + bytes
	data := f.blank(1, ceilDiv(n, 4), 0).bytes().Data
	if f.atEnd {
		data = data[len(data)-n:]
	}
	for i := range data {
		data[i] = untouchedByte
	}
	return ByteRows{data[:n:n], bytes + gap}
}

// integer favours the ends of a type's range.
func (f *fixture) integer(e Element) int32 {
	low, high := e.limits()
	switch r := f.Uint64(); r % 8 {
	case 0:
		return low
	case 1:
		return high
	default:
		return int32(int64(low) + int64(r>>8)%(int64(high)-int64(low)+1))
	}
}

func (f fence) elements(e Element, rows, cols, gap int) ByteRows {
	out := f.blankBytes(rows, cols*e.Size(), gap*e.Size())
	for r := range rows {
		row := out.row(r, cols*e.Size())
		if e == Float32 {
			copy(memory.As[float32](row), f.floats(cols))
			continue
		}
		for c := range cols {
			e.set(row, c, f.integer(e))
		}
	}
	return out
}

func valueAt(e Element, r ByteRows, row, col int) int64 {
	return int64(e.get(r.Data[row*r.Stride:], col))
}

// expectIntegers compares every value with want, and checks that the gaps between rows are untouched.
func expectIntegers(t *testing.T, what any, e Element, got ByteRows, rows, cols int, want func(row, col int) int64) {
	t.Helper()
	for r := range rows {
		for c := range cols {
			if value, w := valueAt(e, got, r, c), want(r, c); value != w {
				t.Fatalf("%+v: row %d, column %d is %d, want %d", what, r, c, value, w)
			}
		}
		for _, b := range got.Data[r*got.Stride+cols*e.Size() : min((r+1)*got.Stride, len(got.Data))] {
			if b != untouchedByte {
				t.Fatalf("%+v: wrote past the end of row %d", what, r)
			}
		}
	}
}

// divide rounds x/2^shift to the nearest integer. Halves go up, or away from zero.
func divide(x int64, shift int, away bool) int64 {
	if away && x < 0 {
		return -divide(-x, shift, true)
	}
	whole := x >> shift
	if shift > 0 && x-whole<<shift >= 1<<(shift-1) {
		whole++
	}
	return whole
}

func clamp32(x float64) int64 { return int64(min(max(x, math.MinInt32), math.MaxInt32)) }

// wantScaled states each rounding apart from the code under test.
func wantScaled(x int64, scale float64, rounding Rounding) int64 {
	m := NewMultiplier(scale)
	switch rounding {
	case RoundTwice:
		shifted := clamp32(math.Ldexp(float64(clamp32(float64(x))), max(m.Shift, 0)))
		return divide(divide(shifted*int64(m.Mantissa), 31, false), max(-m.Shift, 0), true)
	case RoundOnce:
		return divide(x*min(divide(int64(m.Mantissa), 16, false), 0x7fff), 15-m.Shift, false)
	case RoundAway:
		return int64(math.Round(float64(x) * scale))
	case RoundEven:
		product := new(big.Float).SetPrec(24).SetInt64(x)
		rounded, _ := product.Mul(product, big.NewFloat(float64(float32(scale)))).Float64()
		return int64(math.RoundToEven(rounded))
	}
	return x
}

func wantStored(x int64, r Rescale) int64 {
	low, high := r.Type.limits()
	if r.Clamp {
		low, high = r.Min, r.Max
	}
	return min(max(x+int64(r.Zero), int64(low)), int64(high))
}

// rescale draws a Rescale that brings values of about so great a size into the type's range. Powers
// of two among its scales give exact halves.
func (f *fixture) rescale(to Element, rounding Rounding, size float64, count int) Rescale {
	r := Rescale{Type: to, Rounding: rounding}
	low, high := to.limits()
	if to != Int32 {
		r.Zero = f.integer(to)
	}
	if f.IntN(2) == 0 {
		r.Clamp, r.Min, r.Max = true, oneOf(f, low, r.Zero, low+7), max(r.Zero, high-9)
	}
	usual := min(float64(min(high, 1<<15))/size*oneOf(f, 1, 0.1), oneOf(f, 0.2, 0.2, 0.9, 40))
	for range count {
		scale := usual * (0.2 + f.Float64())
		r.Scales = append(r.Scales, oneOf(f, scale, scale, scale, math.Exp2(math.Floor(math.Log2(scale))), oneOf(f, scale, 0, 1e-9, 0x1p-32)))
	}
	return r
}
