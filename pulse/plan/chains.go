package plan

import (
	"slices"

	"github.com/pulsed/pulsed/kernels"
)

// A link is a function of one value next to a function of two, for which there is one kernel.
type link struct {
	f  kernels.Func
	op kernels.Op
}

var (
	// onResult holds f(op(a, b)), onFirst op(f(a), b), and onSecond op(a, f(b)).
	onResult = map[link]kernels.Op{
		{kernels.Relu, kernels.Add}: kernels.AddRelu, {kernels.Sqrt, kernels.SquareSum}: kernels.Hypot, {kernels.PowHalf, kernels.SquareSum}: kernels.Hypot,
	}
	onFirst  = map[link]kernels.Op{{kernels.Tanh, kernels.Gate}: kernels.TanhGate}
	onSecond = map[link]kernels.Op{{kernels.Sigmoid, kernels.Mul}: kernels.Gate}
)

// sole returns the action that makes o for s alone, if it is of this kind.
func sole[A action](o operand, s *step) (a A, ok bool) {
	if maker := soleMaker(o, s); maker != nil {
		a, ok = maker.action.(A)
	}
	return a, ok
}

// become makes s run a, in place of itself and of the steps that made some of its operands.
func (s *step) become(a *binary, absorbed ...operand) {
	s.remove()
	for _, o := range absorbed {
		o.writer.remove()
		s.kernel = o.writer.kernel + "+" + s.kernel
	}
	s.removed, s.reads, s.action = false, nil, a
	s.read(a.x.buffer)
	s.read(a.y.buffer)
	s.singly = slices.ContainsFunc(s.reads, func(buf *buffer) bool { return buf.kind == indirect })
}

func chainAfter(s *step, u *unary) {
	if before, ok := sole[*binary](u.in, s); ok {
		if op, fused := onResult[link{u.f, before.op}]; fused {
			s.become(&binary{op: op, x: before.x, y: before.y, out: u.out, splat: before.splat, line: before.line}, u.in)
		}
	}
}

func chainBefore(s *step, a *binary) {
	if a.x.buffer == a.y.buffer || a.splat != kernels.SplatNone {
		return
	}
	x, firstSquares := sole[*binary](a.x, s)
	y, secondSquares := sole[*binary](a.y, s)
	if a.op == kernels.Add && firstSquares && secondSquares && x.squares() && y.squares() {
		s.become(&binary{op: kernels.SquareSum, x: x.x, y: y.x, out: a.out}, a.x, a.y)
		return
	}
	if first, ok := sole[*unary](a.x, s); ok && a.op == kernels.Mul && first.f == kernels.Sigmoid {
		a.x, a.y = a.y, a.x
	}
	absorb := func(o *operand, table map[link]kernels.Op) {
		if before, ok := sole[*unary](*o, s); ok {
			if op, fused := table[link{before.f, a.op}]; fused {
				absorbed := *o
				*o, a.op = before.in, op
				s.become(a, absorbed)
			}
		}
	}
	absorb(&a.y, onSecond)
	if a.x.buffer != a.y.buffer {
		absorb(&a.x, onFirst)
	}
}

func (a *binary) squares() bool {
	return a.op == kernels.Mul && a.x == a.y && a.splat == kernels.SplatNone
}
