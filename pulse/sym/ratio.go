package sym

import "math"

// Ratio is a Dim over a positive number. Exporters compute lengths in floats too.
type Ratio struct {
	Top    Dim
	Bottom int64
}

const largestBottom = 1 << 16

// Whole returns d as a Ratio.
func Whole(d Dim) Ratio { return Ratio{d, 1} }

// RatioOf returns the simplest fraction that rounds to f. It is not Known if there is no simple one.
func RatioOf(f float32) Ratio {
	top, bottom, topBefore, bottomBefore := 1.0, 0.0, 0.0, 1.0
	for rest := float64(f); math.Abs(rest) < 1<<40; rest = 1 / (rest - math.Floor(rest)) {
		whole := math.Floor(rest)
		top, bottom, topBefore, bottomBefore = whole*top+topBefore, whole*bottom+bottomBefore, top, bottom
		if bottom > largestBottom {
			break
		}
		if float32(top/bottom) == f {
			return Ratio{Const(int64(top)), int64(bottom)}
		}
	}
	return Whole(Unknown())
}

func fraction(top Dim, bottom int64) Ratio {
	if bottom == 0 || max(bottom, -bottom) > largestBottom*largestBottom/4 {
		return Whole(Unknown())
	} else if bottom < 0 {
		return Ratio{top.Times(-1), -bottom}
	}
	return Ratio{top, bottom}
}

func (r Ratio) scaled(by int64) Dim { return r.Top.Mul(Const(by)) }

// Known reports whether r has a value.
func (r Ratio) Known() bool { return r.Top.Known() }

// Negated returns −r.
func (r Ratio) Negated() Ratio { return Ratio{r.Top.Times(-1), r.Bottom} }

// Plus returns r + s.
func (r Ratio) Plus(s Ratio) Ratio {
	common := LCM(r.Bottom, s.Bottom)
	return fraction(r.scaled(common/r.Bottom).Add(s.scaled(common/s.Bottom)), common)
}

// Minus returns r − s.
func (r Ratio) Minus(s Ratio) Ratio { return r.Plus(s.Negated()) }

// Times returns r × s.
func (r Ratio) Times(s Ratio) Ratio { return fraction(r.Top.Mul(s.Top), r.Bottom*s.Bottom) }

// Over returns r / s, which is Known if s is a constant or a multiple of r.
func (r Ratio) Over(s Ratio) Ratio {
	if divisor := s.Top.At(0); s.Top.Equal(Const(divisor)) && max(divisor, -divisor) < math.MaxInt32 {
		return fraction(r.scaled(s.Bottom), r.Bottom*divisor)
	}
	rise, per := Rate(r.Top)
	otherRise, otherPer := Rate(s.Top)
	if top, bottom := rise*otherPer, per*otherRise; bottom != 0 && r.scaled(bottom).Equal(s.scaled(top)) {
		return fraction(Const(top), bottom).Times(fraction(Const(s.Bottom), r.Bottom))
	}
	return Whole(Unknown())
}

// Floor rounds down.
func (r Ratio) Floor() Dim { return Quotient(r.Top, r.Bottom) }

// Ceil rounds up.
func (r Ratio) Ceil() Dim { return r.Negated().Floor().Times(-1) }

// Truncated rounds toward zero.
func (r Ratio) Truncated() Dim {
	if r.Bottom == 1 {
		return r.Top
	}
	return Choose(r.Top, r.Floor(), r.Ceil())
}

// NonZero returns 0 where r is, and 1 elsewhere.
func (r Ratio) NonZero() Dim { return Holds(Abs(r.Top).Plus(-1)) }

// Min returns the lesser of r and s at each T.
func (r Ratio) Min(s Ratio) Ratio { return ChooseRatio(s.Minus(r).Top, r, s) }

// Max returns the greater of r and s at each T.
func (r Ratio) Max(s Ratio) Ratio { return ChooseRatio(r.Minus(s).Top, r, s) }

// ChooseRatio returns yes where test ≥ 0, and no elsewhere.
func ChooseRatio(test Dim, yes, no Ratio) Ratio {
	common := LCM(yes.Bottom, no.Bottom)
	return fraction(Choose(test, yes.scaled(common/yes.Bottom), no.scaled(common/no.Bottom)), common)
}

// Fmod returns the remainder of r / s, with the sign of r.
func (r Ratio) Fmod(s Ratio) Ratio { return r.Minus(s.Times(Whole(r.Over(s).Truncated()))) }

// Mod returns the remainder of r / s, with the sign of s.
func (r Ratio) Mod(s Ratio) Ratio {
	if a, fixed := r.Top.Int(); fixed && Grows(s.Top) && r.Bottom*s.Bottom == 1 {
		return Whole(remainderBy(int64(a), s.Top))
	}
	return r.Minus(s.Times(Whole(r.Over(s).Floor())))
}

// maxTabulated bounds the lengths for which a remainder is listed value by value.
const maxTabulated = 1 << 16

// remainderBy returns a mod b for a constant a and a growing b. That is how a roll along time is written.
func remainderBy(a int64, b Dim) Dim {
	larger := Holds(b.Sub(Const(max(a, -a))).Plus(-1))
	head, _, _ := Tail(larger)
	if !larger.Known() || head > maxTabulated {
		return Unknown()
	}
	early := make([]int64, head+1)
	for t := range early {
		if divisor := b.At(int64(t)); divisor != 0 {
			early[t] = (a%divisor + divisor) % divisor
		}
	}
	return Choose(larger.Plus(-1), Choose(Const(a), Const(a), b.Add(Const(a))), Table(early, 1, 0))
}
