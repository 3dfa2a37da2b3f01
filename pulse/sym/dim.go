// Package sym does exact integer arithmetic on functions of one variable, the length T ≥ 0.
//
// Every length in a streaming graph is piecewise linear in T and, after a head, repeats with a
// period while it rises by a fixed amount. Holding the function itself rather than a formula makes
// equality and bounds decidable, however an exporter spelled the arithmetic.
//
// It is an inner package: its names may change in any release.
package sym

import "math"

// Dim is an integer that may depend on the length T of the signal. The zero value is 0.
//
// Arithmetic that has no exact result, such as T×T, gives a Dim that is not Known.
type Dim struct {
	offset int64
	curve  *curve // nil for a constant
}

// A curve is linear on each piece. From head on, f(t+period) = f(t) + rise.
type curve struct {
	pieces             []piece // cover [0, head+period)
	head, period, rise int64
}

type piece struct{ from, value, slope int64 }

const (
	forever   = math.MaxInt64 / 4
	maxPieces = 1 << 18
	maxSpan   = 1 << 40 // of head and period
	maxValue  = 1 << 52 // within head and period, so that arithmetic cannot overflow
)

var (
	unknown  = &curve{pieces: []piece{{}}, period: 1}
	identity = &curve{pieces: []piece{{slope: 1}}, period: 1, rise: 1}
)

// Const returns the constant n.
func Const[N int | int64](n N) Dim { return Dim{offset: int64(n)} }

// T returns the variable itself.
func T() Dim { return Dim{curve: identity} }

// Unknown returns a Dim of which nothing is known.
func Unknown() Dim { return Dim{curve: unknown} }

// Table returns the function that takes the given values from 0 on, and then repeats the last
// period of them, rise higher each time.
func Table(values []int64, period int, rise int64) Dim {
	return build(int64(len(values)-period), int64(period), rise, func(t int64) line {
		return line{value: values[t], length: 1}
	})
}

// Known reports whether d has a value.
func (d Dim) Known() bool { return d.curve != unknown }

// Int returns the value of d if it does not depend on T.
func (d Dim) Int() (int, bool) {
	return int(d.offset), d.curve == nil && int64(int(d.offset)) == d.offset
}

// At returns the value of d when T is t.
func (d Dim) At(t int64) int64 {
	c := d.curve
	if c == nil {
		return d.offset
	}
	if last := &c.pieces[len(c.pieces)-1]; c.period == 1 && t >= last.from {
		return d.offset + last.value + (t-last.from)*last.slope
	}
	return d.line(t).value
}

// A line is how a function goes on from some point, for at least length points.
type line struct{ value, slope, length int64 }

func (d Dim) line(t int64) line {
	c := d.curve
	if c == nil {
		return line{value: d.offset, length: forever}
	}
	base, end := d.offset, int64(forever)
	if c.period > 1 {
		end = c.head + c.period
		if t >= end {
			turns := (t - c.head) / c.period
			t, base = t-turns*c.period, base+turns*c.rise
		}
	}
	low, high := 0, len(c.pieces)
	for high-low > 1 {
		if middle := (low + high) / 2; c.pieces[middle].from <= t {
			low = middle
		} else {
			high = middle
		}
	}
	if high < len(c.pieces) {
		end = c.pieces[high].from
	}
	p := c.pieces[low]
	return line{base + p.value + (t-p.from)*p.slope, p.slope, max(end-t, 1)}
}

// Tail describes d for large T: from head on, d(T+period) = d(T) + rise.
func Tail(d Dim) (head, period, rise int64) {
	if d.curve == nil {
		return 0, 1, 0
	}
	return d.curve.head, d.curve.period, d.curve.rise
}

// build makes the function that follows next, and that has the given tail.
func build(head, period, rise int64, next func(t int64) line) Dim {
	if head < 0 || period <= 0 || head > maxSpan || period > maxSpan || abs(rise) > maxValue {
		return Unknown()
	}
	c := &curve{head: head, period: period, rise: rise}
	for t, end, turns := int64(0), head+period, 0; t < end; turns++ {
		l := next(t)
		l.length = min(l.length, end-t)
		if turns > 4*maxPieces || len(c.pieces) > maxPieces || !fits(l.slope, l.length) || abs(l.value) > maxValue {
			return Unknown()
		}
		c.append(t, l)
		t += l.length
	}
	return c.simplest()
}

func (c *curve) append(t int64, l line) {
	if n := len(c.pieces); n > 0 {
		last := &c.pieces[n-1]
		if t-last.from == 1 && (l.length == 1 || l.slope == l.value-last.value) {
			last.slope = l.value - last.value
		}
		if last.value+(t-last.from)*last.slope == l.value && (l.length == 1 || l.slope == last.slope) {
			return
		}
	}
	c.pieces = append(c.pieces, piece{t, l.value, l.slope})
}

// simplest shortens the period as far as it goes, and recognises constants.
func (c *curve) simplest() Dim {
	d := Dim{curve: c}
	for rest, factor := c.period, int64(2); rest > 1; factor++ {
		if factor*factor > rest {
			factor = rest
		}
		for ; rest%factor == 0; rest /= factor {
			if c.rise%factor == 0 && d.repeats(c.period/factor, c.rise/factor) {
				c.period, c.rise = c.period/factor, c.rise/factor
				for c.pieces[len(c.pieces)-1].from >= c.head+c.period {
					c.pieces = c.pieces[:len(c.pieces)-1]
				}
			}
		}
	}
	if c.period > 1 {
		return d
	}
	// With a period of 1, the last piece goes on for ever.
	if last := &c.pieces[len(c.pieces)-1]; last.from == c.head {
		c.pieces = c.pieces[:len(c.pieces)-1]
		c.append(c.head, line{last.value, c.rise, forever})
	} else {
		c.append(c.head, line{last.value + (c.head-last.from)*last.slope, c.rise, forever})
	}
	c.head = c.pieces[len(c.pieces)-1].from
	if c.head == 0 && c.rise == 0 {
		return Const(c.pieces[0].value)
	}
	return d
}

func (d Dim) repeats(period, rise int64) bool {
	for t, end := d.curve.head, d.curve.head+d.curve.period-period; t < end; {
		a, b := d.line(t), d.line(t+period)
		length := min(a.length, b.length, end-t)
		if b.value-a.value != rise || (length > 1 && a.slope != b.slope) {
			return false
		}
		t += length
	}
	return true
}

func abs(n int64) int64 { return max(n, -max(n, -math.MaxInt64)) }

func fits(a, b int64) bool { return a == 0 || abs(b) <= maxValue/abs(a) }

// FloorDiv divides by a positive number, rounding down.
func FloorDiv(a, b int64) int64 {
	q := a / b
	if a%b < 0 {
		q--
	}
	return q
}

// GCD returns the greatest common divisor.
func GCD(a, b int64) int64 {
	for b != 0 {
		a, b = b, a%b
	}
	return abs(a)
}

// LCM returns the least common multiple of positive numbers, or 0 if it is too large.
func LCM(a, b int64) int64 {
	if a <= 0 || b <= 0 || !fits(a/GCD(a, b), b) {
		return 0
	}
	return a / GCD(a, b) * b
}
