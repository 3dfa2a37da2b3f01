package sym

import "math"

// extremes returns the least and greatest value of d in [from, to).
func (d Dim) extremes(from, to int64) (low, high int64) {
	low, high = math.MaxInt64, math.MinInt64
	for t := from; t < to; {
		l := d.line(t)
		length := min(l.length, to-t)
		last := l.value + (length-1)*l.slope
		low, high = min(low, l.value, last), max(high, l.value, last)
		t += length
	}
	return low, high
}

// Least returns the least value of d, if it has one.
func Least(d Dim) (int64, bool) {
	head, period, rise := Tail(d)
	low, _ := d.extremes(0, head+period)
	return low, d.Known() && rise >= 0
}

// Most returns the greatest value of d, if it has one.
func Most(d Dim) (int64, bool) {
	head, period, rise := Tail(d)
	_, high := d.extremes(0, head+period)
	return high, d.Known() && rise <= 0
}

// Settled returns the range in which d stays for large T, if it does.
func Settled(d Dim) (low, high int64, ok bool) {
	head, period, rise := Tail(d)
	low, high = d.extremes(head, head+period)
	return low, high, d.Known() && rise == 0
}

// Limit returns the constant that d equals for all large T, if there is one.
func Limit(d Dim) (int64, bool) {
	low, high, ok := Settled(d)
	return low, ok && low == high
}

// Grows reports whether d grows without bound.
func Grows(d Dim) bool {
	_, _, rise := Tail(d)
	return rise > 0
}

// Rate returns how fast d grows, as a fraction in lowest terms.
func Rate(d Dim) (rise, per int64) {
	_, period, rise := Tail(d)
	g := GCD(rise, period)
	return rise / g, period / g
}

// Equal reports whether d and e are Known and equal for every T.
func (d Dim) Equal(e Dim) bool { return d.Sub(e) == Dim{} }

// Advance returns d(T+n) − d(T).
func Advance(d Dim, n int64) Dim { return Compose(d, T().Add(Const(n))).Sub(d) }

// NeverFalls reports whether d(T+1) ≥ d(T) for every T.
func NeverFalls(d Dim) bool {
	low, ok := Least(Advance(d, 1))
	return ok && low >= 0
}

// Holds returns 1 where d ≥ 0, and 0 elsewhere.
func Holds(d Dim) Dim { return Choose(d, Const(1), Const(0)) }

// Abs returns the magnitude of d.
func Abs(d Dim) Dim { return d.Max(d.Times(-1)) }

// Recurs reports whether d ≥ 0 holds for arbitrarily large T.
func Recurs(d Dim) bool {
	_, high, settles := Settled(d)
	return Grows(d) || (settles && high >= 0)
}

// Next returns the first T ≥ from at which d ≥ 0, if there is one.
func Next(d Dim, from int64) (int64, bool) {
	holds := Holds(d)
	head, period, _ := Tail(holds)
	for t := from; holds.Known() && t < max(from, head)+period; {
		l := holds.Plus(-1).sign(t)
		if l.value == 1 {
			return t, true
		}
		t += l.length
	}
	return 0, false
}

// RunningMax returns the greatest of d(0) … d(T), for d that grows.
func RunningMax(d Dim) Dim {
	if NeverFalls(d) {
		return d
	}
	head, period, rise := Tail(d)
	if rise <= 0 {
		return Unknown()
	}
	low, high := d.extremes(0, head+period)
	most := low
	return build(head+period*((high-low)/rise+2), period, rise, func(t int64) line {
		most = max(most, d.At(t))
		return line{value: most, length: 1}
	})
}

// LeastToCome returns the least of d(T), d(T+1) and so on, for d that grows.
func LeastToCome(d Dim) Dim {
	if NeverFalls(d) {
		return d
	}
	head, period, rise := Tail(d)
	if rise <= 0 || head+period > 4*maxPieces {
		return Unknown()
	}
	values := make([]int64, head+period)
	least, _ := d.extremes(head+period, head+2*period)
	for t := len(values) - 1; t >= 0; t-- {
		least = min(least, d.At(int64(t)))
		values[t] = least
	}
	return Table(values, int(period), rise)
}

// Setback returns the furthest that d, which grows, ever falls below an earlier value.
func Setback(d Dim) int64 {
	most, _ := Most(RunningMax(d).Sub(d))
	return most
}
