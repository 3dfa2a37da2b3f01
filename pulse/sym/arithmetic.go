package sym

// commonTail returns a tail that a and b both have.
func commonTail(a, b Dim) (head, period, riseA, riseB int64, ok bool) {
	headA, periodA, riseA := Tail(a)
	headB, periodB, riseB := Tail(b)
	period = LCM(periodA, periodB)
	ok = a.Known() && b.Known() && period > 0 && fits(riseA, period/periodA) && fits(riseB, period/periodB)
	return max(headA, headB), period, riseA * (period / periodA), riseB * (period / periodB), ok
}

// Plus returns d + n.
func (d Dim) Plus(n int) Dim { return d.Add(Const(n)) }

// Add returns d + e.
func (d Dim) Add(e Dim) Dim {
	if d.curve == nil {
		d, e = e, d
	}
	if e.curve == nil {
		if d.curve != nil && abs(e.offset) > maxValue {
			return Unknown()
		}
		return Dim{d.offset + e.offset, d.curve}
	}
	head, period, riseD, riseE, ok := commonTail(d, e)
	if !ok {
		return Unknown()
	}
	return build(head, period, riseD+riseE, func(t int64) line {
		a, b := d.line(t), e.line(t)
		return line{a.value + b.value, a.slope + b.slope, min(a.length, b.length)}
	})
}

// Sub returns d − e.
func (d Dim) Sub(e Dim) Dim {
	if d.curve == e.curve && d.Known() {
		return Const(d.offset - e.offset)
	}
	return d.Add(e.Times(-1))
}

// Times returns d × n.
func (d Dim) Times(n int) Dim { return d.Mul(Const(n)) }

// Mul returns d × e, which is Known unless both grow with T.
func (d Dim) Mul(e Dim) Dim {
	switch {
	case d.curve == nil && e.curve == nil && (fits(d.offset, e.offset) || min(abs(d.offset), abs(e.offset)) == 1):
		return Const(d.offset * e.offset)
	case d == Const(1):
		return e
	case e == Const(1):
		return d
	}
	head, period, riseD, riseE, ok := commonTail(d, e)
	if riseE != 0 {
		d, e, riseD, riseE = e, d, riseE, riseD
	}
	factor, settles := Limit(e)
	if !ok || riseE != 0 || (riseD != 0 && !settles) || !fits(riseD, factor) {
		return Unknown()
	}
	return build(head, period, riseD*factor, func(t int64) line {
		a, b := d.line(t), e.line(t)
		if !fits(a.value, b.value) || !fits(a.slope, b.value) || !fits(a.value, b.slope) {
			return line{value: forever, length: 1}
		}
		length := min(a.length, b.length)
		if a.slope != 0 && b.slope != 0 {
			length = 1
		}
		return line{a.value * b.value, a.slope*b.value + a.value*b.slope, length}
	})
}

// Div returns d / n rounded down, for n > 0.
func (d Dim) Div(n int) Dim { return Quotient(d, int64(n)) }

// Quotient is Div for a 64-bit divisor.
func Quotient(d Dim, n int64) Dim {
	switch {
	case n <= 0 || !d.Known():
		return Unknown()
	case n == 1:
		return d
	case d.curve == nil:
		return Const(FloorDiv(d.offset, n))
	}
	head, period, rise := Tail(d)
	turns := n / GCD(rise, n)
	if !fits(turns, period) {
		return Unknown()
	}
	return build(head, period*turns, rise/GCD(rise, n), func(t int64) line {
		l := d.line(t)
		q := FloorDiv(l.value, n)
		if l.slope%n == 0 {
			return line{q, l.slope / n, l.length}
		}
		return line{q, 0, min(l.length, l.within(q*n, q*n+n-1))}
	})
}

// within returns for how many points l stays in [low, high], where it starts.
func (l line) within(low, high int64) int64 {
	switch {
	case l.slope > 0:
		return (high-l.value)/l.slope + 1
	case l.slope < 0:
		return (l.value-low)/-l.slope + 1
	}
	return forever
}

// CeilDiv returns d / n rounded up, for n > 0.
func (d Dim) CeilDiv(n int) Dim { return d.Plus(n - 1).Div(n) }

// Mod returns the remainder of Div, in [0, n).
func (d Dim) Mod(n int) Dim { return d.Sub(d.Div(n).Times(n)) }

// Min returns the lesser of d and e at each T.
func (d Dim) Min(e Dim) Dim { return Choose(e.Sub(d), d, e) }

// Max returns the greater of d and e at each T.
func (d Dim) Max(e Dim) Dim { return Choose(d.Sub(e), d, e) }

// Choose returns yes where test ≥ 0, and no elsewhere.
func Choose(test, yes, no Dim) Dim {
	if !test.Known() {
		return test
	}
	if low, ok := Least(test); ok && low >= 0 {
		return yes
	}
	if high, ok := Most(test); ok && high < 0 {
		return no
	}
	holds := notNegative(test)
	head, period, riseYes, riseNo, ok := commonTail(yes, no)
	headTest, periodTest, _ := Tail(holds)
	last, settles := Limit(holds)
	all := LCM(period, periodTest)
	if !ok || !holds.Known() || all == 0 || (!settles && riseYes != riseNo) {
		return Unknown()
	}
	rise := riseYes
	if settles && last == 0 {
		rise = riseNo
	}
	if !fits(rise, all/period) {
		return Unknown()
	}
	return build(max(head, headTest), all, rise*(all/period), func(t int64) line {
		side, chosen := holds.Plus(-1).sign(t), no
		if side.value == 1 {
			chosen = yes
		}
		l := chosen.line(t)
		l.length = min(l.length, side.length)
		return l
	})
}

// notNegative returns 1 where d ≥ 0, and 0 elsewhere.
func notNegative(d Dim) Dim {
	head, period, rise := Tail(d)
	if rise != 0 {
		low, high := d.extremes(head, head+period)
		gap := max(-low, 0)
		if rise < 0 {
			gap = max(high+1, 0)
		}
		turns := (gap + abs(rise) - 1) / abs(rise)
		if !fits(turns, period) {
			return Unknown()
		}
		// The sign is settled from here on; skip the periods before it in which it cannot change.
		return build(head+turns*period, 1, 0, func(t int64) line {
			l := d.sign(t)
			if t >= head && (t-head)%period == 0 {
				turn := (t - head) / period
				if rise > 0 && high+turn*rise < 0 {
					l.length = max(l.length, (-high-turn*rise+rise-1)/rise*period)
				} else if rise < 0 && low+turn*rise >= 0 {
					l.length = max(l.length, ((low+turn*rise)/-rise+1)*period)
				}
			} else if t < head {
				l.length = min(l.length, head-t)
			}
			return l
		})
	}
	return build(head, period, 0, d.sign)
}

func (d Dim) sign(t int64) line {
	l := d.line(t)
	if l.value >= 0 {
		return line{1, 0, min(l.length, l.within(0, forever))}
	}
	return line{0, 0, min(l.length, l.within(-forever, -1))}
}

// Compose returns f(g(T)), for g that is never negative.
func Compose(f, g Dim) Dim {
	switch {
	case !f.Known() || !g.Known():
		return Unknown()
	case f.curve == nil || g == T():
		return f
	case f.curve == identity:
		return g.Add(Const(f.offset))
	}
	headF, periodF, riseF := Tail(f)
	head, period, rise := Tail(g)
	if rise != 0 {
		reached, _, _ := Tail(notNegative(g.Sub(Const(headF))))
		turns := periodF / GCD(rise, periodF)
		if !fits(turns, period) || !fits(riseF, rise) {
			return Unknown()
		}
		head, period, rise = max(head, reached), period*turns, rise/GCD(rise, periodF)*riseF
	}
	return build(head, period, rise, func(t int64) line {
		inner := g.line(t)
		outer := f.line(max(inner.value, 0))
		if !fits(outer.slope, inner.slope) {
			return line{value: forever, length: 1}
		}
		return line{outer.value, outer.slope * inner.slope, min(inner.length, inner.within(inner.value, inner.value+outer.length-1))}
	})
}

// CountBelow returns how many i have f(i) < T, for f that never falls and grows without bound.
func CountBelow(f Dim) Dim {
	head, period, rise := Tail(f)
	if !f.Known() || rise <= 0 {
		return Unknown()
	}
	var count int64
	return build(max(f.At(head)+1, 0), rise, period, func(t int64) line {
		l := f.line(count)
		for ; l.value < t; l = f.line(count) {
			if turns := (t - l.value - 1) / rise; count >= head && turns > 0 {
				count += turns * period
			} else {
				count += min(l.length, l.within(l.value, t-1))
			}
		}
		if l.value == t && l.slope == 1 {
			return line{count, 1, l.length}
		}
		return line{count, 0, l.value - t + 1}
	})
}
