package onnx

import (
	"math"

	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// A ratio is a formula in T over a positive number. Exporters compute lengths in floats too.
type ratio struct {
	top    pulse.Dim
	bottom int64
}

var inexact = ratio{sym.Unknown(), 1}

const largestBottom = 1 << 16

// ratioOf returns the simplest fraction that rounds to f.
func ratioOf(f float32) (ratio, bool) {
	top, bottom, topBefore, bottomBefore := 1.0, 0.0, 0.0, 1.0
	for rest := float64(f); math.Abs(rest) < 1<<40; rest = 1 / (rest - math.Floor(rest)) {
		whole := math.Floor(rest)
		top, bottom, topBefore, bottomBefore = whole*top+topBefore, whole*bottom+bottomBefore, top, bottom
		if bottom > largestBottom {
			break
		}
		if float32(top/bottom) == f {
			return ratio{sym.Const(int64(top)), int64(bottom)}, true
		}
	}
	return inexact, false
}

func over(top pulse.Dim, bottom int64) ratio {
	if bottom == 0 || max(bottom, -bottom) > largestBottom*largestBottom/4 {
		return inexact
	} else if bottom < 0 {
		return ratio{top.Times(-1), -bottom}
	}
	return ratio{top, bottom}
}

func (r ratio) scaled(by int64) pulse.Dim { return r.top.Mul(sym.Const(by)) }
func (r ratio) negated() ratio            { return ratio{r.top.Times(-1), r.bottom} }
func (r ratio) minus(s ratio) ratio       { return r.plus(s.negated()) }
func (r ratio) times(s ratio) ratio       { return over(r.top.Mul(s.top), r.bottom*s.bottom) }
func (r ratio) floor() pulse.Dim          { return sym.Quotient(r.top, r.bottom) }
func (r ratio) ceil() pulse.Dim           { return r.negated().floor().Times(-1) }

func (r ratio) truncated() pulse.Dim {
	if r.bottom == 1 {
		return r.top
	}
	return sym.Choose(r.top, r.floor(), r.ceil())
}

func (r ratio) plus(s ratio) ratio {
	common := sym.LCM(r.bottom, s.bottom)
	return over(r.scaled(common/r.bottom).Add(s.scaled(common/s.bottom)), common)
}

func (r ratio) divided(s ratio) ratio {
	if divisor := s.top.At(0); s.top.Equal(sym.Const(divisor)) && max(divisor, -divisor) < math.MaxInt32 {
		return over(r.scaled(s.bottom), r.bottom*divisor)
	}
	// Two multiples of one length have a fixed ratio.
	rise, per := sym.Rate(r.top)
	otherRise, otherPer := sym.Rate(s.top)
	if top, bottom := rise*otherPer, per*otherRise; bottom != 0 && r.scaled(bottom).Equal(s.scaled(top)) {
		return over(sym.Const(top), bottom).times(over(sym.Const(s.bottom), r.bottom))
	}
	return inexact
}

// maxTabulated bounds the lengths for which a formula is listed value by value.
const maxTabulated = 1 << 16

// remainderBy returns a mod b, with the sign of b, for a constant a and a growing b. That is how a
// roll along time is written.
func remainderBy(a int64, b pulse.Dim) pulse.Dim {
	larger := sym.Holds(b.Sub(sym.Const(max(a, -a))).Plus(-1))
	head, _, _ := sym.Tail(larger)
	if !larger.Known() || head > maxTabulated {
		return sym.Unknown()
	}
	early := make([]int64, head+1)
	for t := range early {
		if divisor := b.At(int64(t)); divisor != 0 {
			early[t] = (a%divisor + divisor) % divisor
		}
	}
	return sym.Choose(larger.Plus(-1), sym.Choose(sym.Const(a), sym.Const(a), b.Add(sym.Const(a))), sym.Table(early, 1, 0))
}

// choose returns yes where test ≥ 0, and no elsewhere.
func choose(test pulse.Dim, yes, no ratio) ratio {
	common := sym.LCM(yes.bottom, no.bottom)
	return over(sym.Choose(test, yes.scaled(common/yes.bottom), no.scaled(common/no.bottom)), common)
}

func lesser(a, b ratio) ratio  { return choose(b.minus(a).top, a, b) }
func greater(a, b ratio) ratio { return choose(a.minus(b).top, a, b) }

type formulaRule = func(n *node, in []ratio) ratio

func unary(f func(a ratio) pulse.Dim) formulaRule {
	return func(_ *node, in []ratio) ratio { return ratio{f(in[0]), 1} }
}

func folding(f func(a, b ratio) ratio) formulaRule {
	return func(_ *node, in []ratio) ratio {
		result := in[0]
		for _, next := range in[1:] {
			result = f(result, next)
		}
		return result
	}
}

// comparing returns the rule that holds where margin(a − b) ≥ 0.
func comparing(margin func(difference pulse.Dim) pulse.Dim) formulaRule {
	return folding(func(a, b ratio) ratio { return ratio{sym.Holds(margin(a.minus(b).top)), 1} })
}

func unchanged(_ *node, in []ratio) ratio { return in[0] }

var arithmetic = map[string]formulaRule{
	"Add": folding(ratio.plus), "Sum": folding(ratio.plus), "Sub": folding(ratio.minus), "Mul": folding(ratio.times),
	"Div": folding(ratio.divided), "Min": folding(lesser), "Max": folding(greater), "And": folding(lesser), "Or": folding(greater),
	"Xor": folding(ratio.minus), "Cast": unchanged, "CastLike": unchanged, "Floor": unary(ratio.floor), "Ceil": unary(ratio.ceil),
	"Not":            unary(func(a ratio) pulse.Dim { return one.Sub(a.top) }),
	"Equal":          comparing(func(d pulse.Dim) pulse.Dim { return sym.Abs(d).Times(-1) }),
	"Less":           comparing(func(d pulse.Dim) pulse.Dim { return d.Times(-1).Plus(-1) }),
	"LessOrEqual":    comparing(func(d pulse.Dim) pulse.Dim { return d.Times(-1) }),
	"Greater":        comparing(func(d pulse.Dim) pulse.Dim { return d.Plus(-1) }),
	"GreaterOrEqual": comparing(func(d pulse.Dim) pulse.Dim { return d }),
	"Neg":            func(_ *node, in []ratio) ratio { return in[0].negated() },
	"Abs":            func(_ *node, in []ratio) ratio { return greater(in[0], in[0].negated()) },
	"Relu":           func(_ *node, in []ratio) ratio { return greater(in[0], ratio{zero, 1}) },
	"Where":          func(_ *node, in []ratio) ratio { return choose(in[0].top.Plus(-1), in[1], in[2]) },
	"Mod": func(n *node, in []ratio) ratio {
		if a, fixed := in[0].top.Int(); fixed && sym.Grows(in[1].top) && in[0].bottom*in[1].bottom == 1 && !n.flag("fmod") {
			return ratio{remainderBy(int64(a), in[1].top), 1}
		}
		quotient := in[0].divided(in[1])
		if n.flag("fmod") {
			return in[0].minus(in[1].times(ratio{quotient.truncated(), 1}))
		}
		return in[0].minus(in[1].times(ratio{quotient.floor(), 1}))
	},
	"Clip": func(n *node, in []ratio) ratio {
		if len(n.Attributes) > 0 {
			return inexact
		}
		for i, limit := range []func(a, b ratio) ratio{greater, lesser} {
			if n.has(1 + i) {
				in[0] = limit(in[0], in[1+i])
			}
		}
		return in[0]
	},
}
