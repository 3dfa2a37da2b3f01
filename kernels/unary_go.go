package kernels

import "math"

func unaryGo(f Func, dst, src []float32) {
	dst = dst[:len(src)]
	switch f {
	case Identity:
		copy(dst, src)
	case Relu:
		for i, x := range src {
			dst[i] = max(x, 0)
		}
	case Settle:
		for i, x := range src {
			dst[i] = flush(x)
		}
	case Log:
		inFloat64(dst, src, math.Log)
	case Erf:
		inFloat64(dst, src, math.Erf)
	case Gelu:
		inFloat64(dst, src, func(x float64) float64 { return x * math.Erfc(-x/math.Sqrt2) / 2 })
	case Softplus:
		inFloat64(dst, src, func(x float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) })
	default:
		of := inFloat32[f]
		for i, x := range src {
			dst[i] = of(x)
		}
	}
}

// inFloat64 converts a block at a time. On x86, a conversion waits for its register's last value,
// which in a single loop would make each call of f wait for the one before.
func inFloat64(dst, src []float32, f func(float64) float64) {
	var buffer [32]float64
	for start := 0; start < len(src); start += len(buffer) {
		wide := buffer[:min(len(buffer), len(src)-start)]
		for i := range wide {
			wide[i] = float64(src[start+i])
		}
		for i, x := range wide {
			wide[i] = f(x)
		}
		for i, y := range wide {
			dst[start+i] = float32(y)
		}
	}
}

var inFloat32 = [...]func(float32) float32{
	Abs: abs, Exp: exp, Sigmoid: sigmoid, Tanh: tanh,
	Neg:  func(x float32) float32 { return -x },
	Sqrt: func(x float32) float32 { return float32(math.Sqrt(float64(x))) },
	Silu: func(x float32) float32 { return x * sigmoid(x) },
	PowHalf: func(x float32) float32 {
		if x == 0 || x < -math.MaxFloat32 {
			return abs(x)
		}
		return float32(math.Sqrt(float64(x)))
	},
	Elu: func(x float32) float32 {
		if x < 0 {
			return expMinusOne(x)
		}
		return x
	},
}

func abs(x float32) float32 { return math.Float32frombits(math.Float32bits(x) &^ (1 << 31)) }

// expParts splits e^x into power·(1 + rest), for |x| ≤ 87.
func expParts(x float32) (power, rest float32) {
	const (
		rounder = 3<<22 + 127 // Adding it leaves the biased exponent in the low bits.
		ln2High = 355. / 512  // Few bits, so that its product with n is exact.
	)
	rounded := float32(x*math.Log2E) + rounder
	n := rounded - rounder
	r := (x - n*ln2High) - n*(math.Ln2-ln2High)
	rest = r * (1 + r*(1./2+r*(1./6+r*(1./24+r*(1./120+r*(1./720+r*(1./5040)))))))
	return math.Float32frombits(math.Float32bits(rounded) << 23), rest
}

func exp(x float32) float32 {
	if abs(x) > 87 {
		return float32(math.Exp(float64(x)))
	}
	power, rest := expParts(x)
	return power * (1 + rest)
}

// expMinusOne saturates where its callers do.
func expMinusOne(x float32) float32 {
	if abs(x) > 20 {
		x = float32(math.Copysign(20, float64(x)))
	}
	power, rest := expParts(x)
	return (power - 1) + power*rest
}

func sigmoid(x float32) float32 { return 1 / (1 + exp(-x)) }

func tanh(x float32) float32 {
	e := expMinusOne(2 * x)
	return e / (e + 2)
}
