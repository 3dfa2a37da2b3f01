package passes

import (
	"cmp"
	"math"
	"slices"

	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/position"
)

// traceComputation follows the ops that compute new values. It returns nil for others.
func (t *tracer) traceComputation(w *pulse.Wire, at coordinates) position.Value {
	inputs := w.Node.Inputs
	input := func(i int) func() position.Value { return func() position.Value { return t.element(inputs[i], at) } }
	switch op := w.Node.Op.(type) {
	case tensor.WhereOp:
		return choose(t.integer(inputs[0], at), input(1), input(2))
	case tensor.CastOp:
		return t.converted(input(0)(), w.Type)
	case *tensor.ElementwiseOp:
		a, b := input(0)(), input(op.Arity-1)()
		if value := t.arithmetic(op.Name(), a, b, w.Type); value != nil {
			return value
		}
		return t.functionOf(w.Type, functionBounds(op, a.Bounds(), b.Bounds(), inputs[0].Type), a, b)
	case *tensor.ReduceOp:
		if count := t.count(op, w); count != nil {
			return count
		}
		from, terms := slices.Clone(at), one
		for axis, size := range inputs[0].Shape {
			if op.Reduces(axis, len(at)) {
				from[axis], terms = t.anyPlace(size), terms.Mul(size)
			}
		}
		x := t.element(inputs[0], from)
		if terms == one {
			return x
		}
		return t.functionOf(w.Type, reductionBounds(op, x.Bounds(), terms), x, t.anyPlace(terms))
	case tensor.SoftmaxOp:
		axis := opkit.FromFront(op.Axis, len(at))
		other := t.anyPlace(w.Shape[axis])
		return t.functionOf(w.Type, interval{High: 1}, input(0)(), t.element(inputs[0], opkit.ReplaceAxis(at, axis, other)), other)
	case tensor.MatMulOp:
		return t.product(w, at)
	case tensor.CumSumOp:
		return t.runningSum(op, w, at)
	}
	return nil
}

func (t *tracer) product(w *pulse.Wire, at coordinates) position.Value {
	left, right := w.Node.Inputs[0], w.Node.Inputs[1]
	terms := left.Shape[len(left.Shape)-1]
	inner := t.anyPlace(terms)
	a, b := t.element(left, opkit.ReplaceAxis(at, len(at)-1, inner)), t.element(right, opkit.ReplaceAxis(at, len(at)-2, inner))
	return t.functionOf(w.Type, sumWithin(a.Bounds().Mul(b.Bounds()), terms), a, b, inner)
}

// runningSum follows a count along time, by which models number their steps.
func (t *tracer) runningSum(op tensor.CumSumOp, w *pulse.Wire, at coordinates) position.Value {
	axis := opkit.FromFront(op.Axis, len(at))
	if op.Reverse || axis != w.TimeAxis() {
		return nil
	}
	totals, exact := t.totalsAlong(w.Node.Inputs[0], axis)
	if !exact {
		return nil
	}
	return t.converted(at[axis].Plus(opkit.Bit[int64](!op.Exclusive)).Through(totals), w.Type)
}

// count follows a sum over all of time, by which models get a length from a mask. It returns nil for other reductions.
func (t *tracer) count(op *tensor.ReduceOp, w *pulse.Wire) position.Value {
	in := w.Node.Inputs[0]
	axis := in.TimeAxis()
	if op.Kind != "Sum" || axis < 0 || !slices.Equal(w.Shape, opkit.ReplaceAxis(in.Shape, axis, one)) {
		return nil
	}
	totals, exact := t.totalsAlong(in, axis)
	if !exact {
		return nil
	}
	return t.converted(t.Length(in.Shape[axis]).Through(totals), w.Type)
}

// totalsAlong returns the sum of a wire's first n elements along an axis, if that is a whole number
// and the same on every line.
func (t *tracer) totalsAlong(w *pulse.Wire, axis int) (totals pulse.Dim, exact bool) {
	line := newTracer(t.Along(w.Shape[axis]))
	from := make(coordinates, len(w.Shape))
	for i, size := range w.Shape {
		from[i] = line.anyPlace(size)
	}
	term := line.element(w, opkit.ReplaceAxis(from, axis, line.Row()))
	if x, isFloat := term.(*position.Float); isFloat {
		if fractional, decided := x.Ceil().Sub(x.Floor()).Constant(); !decided || fractional != 0 {
			return zero, false
		}
		term = x.Floor()
	}
	return term.(*position.Int).RunningSum()
}

func (t *tracer) converted(value position.Value, to pulse.DType) position.Value {
	if x, isFloat := value.(*position.Float); isFloat {
		switch to {
		case pulse.Float32, pulse.Float64:
			return x.To(precisionOf(to))
		case pulse.Bool:
			return t.floatArithmetic("Equal", x, x.Constant(0)).(*position.Int).Not()
		}
		value = x.Truncated()
	}
	x := value.(*position.Int)
	switch {
	case opkit.IsFloat(to):
		return x.Float(precisionOf(to))
	case to == pulse.Bool && truthWithin(x.Bounds()) != x.Bounds():
		return t.intArithmetic("Equal", x, t.zero).Not()
	case to == pulse.Int32 && !x.Fits(math.MaxInt32), !x.Fits(math.MaxInt64 * (1 + 1e-9)):
		return t.IntOf(position.Everything, x) // It may wrap around.
	}
	return x
}

// arithmetic follows the element-wise functions that keep a formula. It returns nil for others.
func (t *tracer) arithmetic(name string, a, b position.Value, result pulse.DType) position.Value {
	if x, isFloat := a.(*position.Float); isFloat {
		return t.floatArithmetic(name, x, b.(*position.Float))
	}
	if x := t.intArithmetic(name, a.(*position.Int), b.(*position.Int)); x != nil {
		return t.converted(x, result)
	}
	return nil
}

func (t *tracer) intArithmetic(name string, a, b *position.Int) *position.Int {
	switch name {
	case "Add":
		return a.Add(b)
	case "Sub":
		return a.Sub(b)
	case "Mul":
		return a.Mul(b)
	case "Neg":
		return a.Times(-1)
	case "Abs":
		return a.Max(a.Times(-1))
	case "Relu":
		return a.Max(t.zero)
	case "Sign":
		return a.Max(t.Int(-1)).Min(t.Int(1))
	case "Floor", "Ceil", "Round":
		return a
	case "Min":
		return a.Min(b)
	case "Max":
		return a.Max(b)
	case "GreaterOrEqual":
		return a.AtLeast(b)
	case "LessOrEqual":
		return b.AtLeast(a)
	case "Less":
		return a.AtLeast(b).Not()
	case "Greater":
		return b.AtLeast(a).Not()
	case "Equal":
		return a.AtLeast(b).Min(b.AtLeast(a))
	case "Not":
		return t.intArithmetic("Equal", a, t.zero)
	}
	if bools := (position.Interval{High: 1}); a.Bounds().Hull(b.Bounds()).Hull(bools) == bools {
		switch name {
		case "And":
			return a.Min(b)
		case "Or":
			return a.Max(b)
		case "Xor":
			return a.Choose(b.Not(), b)
		}
	}
	return divideByConstant(name, a, b)
}

func divideByConstant(name string, a, b *position.Int) *position.Int {
	divisor, constant := b.Constant()
	if !constant || divisor == 0 {
		return nil
	}
	size, direction := max(divisor, -divisor), int64(cmp.Compare(divisor, 0))
	switch name {
	case "Div":
		return a.Truncated(size).Times(direction)
	case "Mod":
		return a.Times(direction).Mod(size).Times(direction)
	case "Fmod":
		return a.NotNegative().Choose(a.Mod(size), a.Times(-1).Mod(size).Times(-1))
	}
	return nil
}

func (t *tracer) floatArithmetic(name string, a, b *position.Float) position.Value {
	switch name {
	case "Add":
		return a.Add(b)
	case "Sub":
		return a.Sub(b)
	case "Mul":
		return a.Mul(b)
	case "Div":
		return a.Div(b)
	case "Neg":
		return a.Mul(a.Constant(-1))
	case "Abs":
		return a.Abs()
	case "Relu":
		return a.Max(a.Constant(0))
	case "Floor":
		return a.Floor().Float(a.Precision())
	case "Ceil":
		return a.Ceil().Float(a.Precision())
	case "Round":
		return a.Round().Float(a.Precision())
	case "Min":
		return a.Min(b)
	case "Max":
		return a.Max(b)
	case "Mod":
		return a.Mod(b)
	case "Fmod":
		return a.AtLeast(a.Constant(0)).ChooseFloat(a.Mod(b.Abs()), a.Abs().Mod(b.Abs()).Mul(a.Constant(-1)))
	case "Sign":
		return a.Above(a.Constant(0)).Sub(a.Constant(0).Above(a)).Float(a.Precision())
	case "GreaterOrEqual":
		return a.AtLeast(b)
	case "LessOrEqual":
		return b.AtLeast(a)
	case "Less":
		return b.Above(a)
	case "Greater":
		return a.Above(b)
	case "Equal":
		return a.AtLeast(b).Min(b.AtLeast(a))
	}
	return nil
}
