package tensor

import (
	"math"

	"github.com/pulsed/pulsed/kernels"
	"github.com/pulsed/pulsed/ops/internal/opkit"
)

// A function is an element-wise operator of one or two inputs. One of one input ignores b.
type function struct {
	Arity     int
	OnFloats  func(a, b float64) float64
	OnInts    func(a, b int64) int64
	Predicate bool // it gives a Bool

	// What it runs on, if anything: one input uses unary, and two use binary if fast is set.
	unary  kernels.Func
	binary kernels.Op
	fast   bool
}

func unaryFunction(f func(float64) float64, kernel kernels.Func) function {
	return function{Arity: 1, OnFloats: func(a, _ float64) float64 { return f(a) }, unary: kernel}
}

func (f function) withInts(ints func(a int64) int64) function {
	f.OnInts = func(a, _ int64) int64 { return ints(a) }
	return f
}

func arithmetic(floats func(a, b float64) float64, ints func(a, b int64) int64, kernel kernels.Op) function {
	return function{Arity: 2, OnFloats: floats, OnInts: ints, binary: kernel, fast: true}
}

func comparison(floats func(a, b float64) bool, ints func(a, b int64) bool) function {
	return function{
		Arity: 2, Predicate: true,
		OnFloats: func(a, b float64) float64 { return opkit.Bit[float64](floats(a, b)) },
		OnInts:   func(a, b int64) int64 { return opkit.Bit[int64](ints(a, b)) },
	}
}

type number interface{ float64 | int64 }

func add[N number](a, b N) N        { return a + b }
func subtract[N number](a, b N) N   { return a - b }
func multiply[N number](a, b N) N   { return a * b }
func minimum[N number](a, b N) N    { return min(a, b) }
func maximum[N number](a, b N) N    { return max(a, b) }
func equal[N number](a, b N) bool   { return a == b }
func less[N number](a, b N) bool    { return a < b }
func atMost[N number](a, b N) bool  { return a <= b }
func greater[N number](a, b N) bool { return a > b }
func atLeast[N number](a, b N) bool { return a >= b }
func negate[N number](a N) N        { return -a }
func magnitude[N number](a N) N     { return max(a, -a) }
func rectify[N number](a N) N       { return max(a, 0) }
func same(a int64) int64            { return a }

func sign[N number](a N) N {
	if a > 0 || a < 0 {
		return 1 - 2*opkit.Bit[N](a < 0)
	}
	return a
}

func leak[N number](a, slope N) N {
	if a < 0 {
		return a * slope
	}
	return a
}

func sigmoid(x float64) float64  { return 1 / (1 + math.Exp(-x)) }
func softplus(x float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) }
func gelu(x float64) float64     { return x * math.Erfc(-x/math.Sqrt2) / 2 }

func elu(x float64) float64 {
	if x < 0 {
		return math.Expm1(x)
	}
	return x
}

// Integer division by zero gives 0, as in NumPy, so that one bad value cannot end a stream.
func quotient(a, b int64) int64 {
	if b == 0 {
		return 0
	}
	return a / b
}

func remainder(a, b int64) int64 { return (a - quotient(a, b)*b) * opkit.Bit[int64](b != 0) }

// towardDivisor turns a remainder with the dividend's sign into one with the divisor's.
func towardDivisor[N number](rest, b N) N {
	if rest != 0 && (rest < 0) != (b < 0) {
		return rest + b
	}
	return rest
}

func power(a, b int64) int64 {
	if b < 0 {
		return int64(math.Pow(float64(a), float64(b)))
	}
	result := int64(1)
	for ; b > 0; a, b = a*a, b/2 {
		if b%2 == 1 {
			result *= a
		}
	}
	return result
}

var functions = map[string]function{
	"Abs":             unaryFunction(math.Abs, kernels.Abs).withInts(magnitude),
	"Neg":             unaryFunction(negate, kernels.Neg).withInts(negate),
	"Relu":            unaryFunction(rectify, kernels.Relu).withInts(rectify),
	"Sign":            unaryFunction(sign, 0).withInts(sign),
	"Ceil":            unaryFunction(math.Ceil, 0).withInts(same),
	"Floor":           unaryFunction(math.Floor, 0).withInts(same),
	"Round":           unaryFunction(math.RoundToEven, 0).withInts(same),
	"Sqrt":            unaryFunction(math.Sqrt, kernels.Sqrt),
	"Exp":             unaryFunction(math.Exp, kernels.Exp),
	"Log":             unaryFunction(math.Log, kernels.Log),
	"Sin":             unaryFunction(math.Sin, 0),
	"Cos":             unaryFunction(math.Cos, 0),
	"Tan":             unaryFunction(math.Tan, 0),
	"Asin":            unaryFunction(math.Asin, 0),
	"Acos":            unaryFunction(math.Acos, 0),
	"Atan":            unaryFunction(math.Atan, 0),
	"Sinh":            unaryFunction(math.Sinh, 0),
	"Cosh":            unaryFunction(math.Cosh, 0),
	"Asinh":           unaryFunction(math.Asinh, 0),
	"Acosh":           unaryFunction(math.Acosh, 0),
	"Atanh":           unaryFunction(math.Atanh, 0),
	"Expm1":           unaryFunction(math.Expm1, 0),
	"Log1p":           unaryFunction(math.Log1p, 0),
	"Erf":             unaryFunction(math.Erf, kernels.Erf),
	"Tanh":            unaryFunction(math.Tanh, kernels.Tanh),
	"Sigmoid":         unaryFunction(sigmoid, kernels.Sigmoid),
	"Softplus":        unaryFunction(softplus, kernels.Softplus),
	"PowHalf":         unaryFunction(func(x float64) float64 { return math.Pow(x, 0.5) }, kernels.PowHalf),
	"Elu":             unaryFunction(elu, kernels.Elu),
	"Gelu":            unaryFunction(gelu, kernels.Gelu),
	"Silu":            unaryFunction(func(x float64) float64 { return x * sigmoid(x) }, kernels.Silu),
	"RoundToFloat16":  unaryFunction(float16.round, 0),
	"RoundToBFloat16": unaryFunction(bfloat16.round, 0),
	"IsNaN":           {Arity: 1, Predicate: true, OnFloats: func(a, _ float64) float64 { return opkit.Bit[float64](math.IsNaN(a)) }},
	"Not":             {Arity: 1, Predicate: true, OnInts: func(a, _ int64) int64 { return opkit.Bit[int64](a == 0) }},

	"Add":   arithmetic(add, add, kernels.Add),
	"Sub":   arithmetic(subtract, subtract, kernels.Sub),
	"Mul":   arithmetic(multiply, multiply, kernels.Mul),
	"Div":   arithmetic(func(a, b float64) float64 { return a / b }, quotient, kernels.Div),
	"Min":   arithmetic(minimum, minimum, kernels.Min),
	"Max":   arithmetic(maximum, maximum, kernels.Max),
	"PRelu": arithmetic(leak, leak, kernels.PRelu),
	"Pow":   {Arity: 2, OnFloats: math.Pow, OnInts: power},
	"Fmod":  {Arity: 2, OnFloats: math.Mod, OnInts: remainder},
	"Mod": {
		Arity:    2,
		OnFloats: func(a, b float64) float64 { return towardDivisor(math.Mod(a, b), b) },
		OnInts:   func(a, b int64) int64 { return towardDivisor(remainder(a, b), b) },
	},

	"Equal":          comparison(equal, equal),
	"Less":           comparison(less, less),
	"LessOrEqual":    comparison(atMost, atMost),
	"Greater":        comparison(greater, greater),
	"GreaterOrEqual": comparison(atLeast, atLeast),
	"And":            {Arity: 2, Predicate: true, OnInts: func(a, b int64) int64 { return a & b }},
	"Or":             {Arity: 2, Predicate: true, OnInts: func(a, b int64) int64 { return a | b }},
	"Xor":            {Arity: 2, Predicate: true, OnInts: func(a, b int64) int64 { return a ^ b }},
}
