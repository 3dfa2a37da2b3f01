// Package kernels holds float32 routines on flat slices.
package kernels

import (
	"math"
	"math/cmplx"
	"slices"
	"unsafe"
)

// Tier names the tier in use.
func Tier() string { return "go" }

// Tiers lists the tiers that this CPU has, best first.
func Tiers() []string { return []string{"go"} }

// Err reports an unusable PULSE_KERNELS.
func Err() error { return nil }

// Peak measures this core's multiply-adds per second.
func Peak() float64 { return 2e9 }

// Rows is a strided matrix: row r starts at Data[r*Stride].
type Rows struct {
	Data   []float32
	Stride int
}

func (r Rows) row(i, n int) []float32 { return r.Data[i*r.Stride:][:n] }

// Finish is applied to a product's sums.
type Finish struct {
	Bias     []float32
	Slope    []float32
	Clamp    bool
	Min, Max float32
	Then     Func
}

// Matrix holds packed weights.
type Matrix struct {
	weights   []float32
	segments  []int
	cols      int
	depthwise bool
	finish    Finish
}

// PackMatrix packs a K×cols matrix.
func PackMatrix(weights []float32, segments []int, cols int, finish Finish) *Matrix {
	return &Matrix{slices.Clone(weights), slices.Clone(segments), cols, false, finish}
}

// PackDepthwise packs taps×cols weights.
func PackDepthwise(weights []float32, taps, cols int, finish Finish) *Matrix {
	return &Matrix{slices.Clone(weights), slices.Repeat([]int{1}, taps), cols, true, finish}
}

// Bytes counts the weight bytes that Apply reads.
func (m *Matrix) Bytes() int { return 4 * len(m.weights) }

// Apply multiplies rows input rows by the matrix.
func (m *Matrix) Apply(dst Rows, src []*float32, residual Rows, rows int) {
	f := &m.finish
	for r := range rows {
		for c := range m.cols {
			var sum float32
			k := 0
			for j, n := range m.segments {
				p := src[r*len(m.segments)+j]
				if m.depthwise {
					p = &unsafe.Slice(p, m.cols)[c]
				}
				for _, x := range unsafe.Slice(p, n) {
					sum += x * m.weights[k*m.cols+c]
					k++
				}
			}
			if f.Bias != nil {
				sum += f.Bias[c]
			}
			if residual.Data != nil {
				sum += residual.Data[r*residual.Stride+c]
			}
			if f.Slope != nil && sum < 0 {
				sum *= f.Slope[c]
			}
			if f.Clamp {
				sum = min(max(sum, f.Min), f.Max)
			}
			dst.Data[r*dst.Stride+c] = f.Then.of(sum)
		}
	}
}

// Func is a function of one value.
type Func uint8

// The functions of Unary.
const (
	Identity Func = iota
	Relu
	Abs
	Neg
	Sqrt
	Exp
	Log
	Sigmoid
	Tanh
	Erf
	Elu
	Gelu
	Silu
)

func (f Func) of(value float32) float32 {
	x := float64(value)
	switch f {
	case Relu:
		x = max(x, 0)
	case Abs:
		x = math.Abs(x)
	case Neg:
		x = -x
	case Sqrt:
		x = math.Sqrt(x)
	case Exp:
		x = math.Exp(x)
	case Log:
		x = math.Log(x)
	case Sigmoid:
		x = 1 / (1 + math.Exp(-x))
	case Tanh:
		x = math.Tanh(x)
	case Erf:
		x = math.Erf(x)
	case Elu:
		if x < 0 {
			x = math.Expm1(x)
		}
	case Gelu:
		x *= math.Erfc(-x/math.Sqrt2) / 2
	case Silu:
		x /= 1 + math.Exp(-x)
	}
	return float32(x)
}

// Unary applies f to each value.
func Unary(f Func, dst, src Rows, rows, cols int) {
	for r := range rows {
		out := dst.row(r, cols)
		for c, x := range src.row(r, cols) {
			out[c] = f.of(x)
		}
	}
}

// Op is a function of two values.
type Op uint8

// The operations of Binary.
const (
	Add Op = iota
	Sub
	Mul
	Div
	Min
	Max
	PRelu
	Hypot
)

func (op Op) of(a, b float32) float32 {
	switch op {
	case Add:
		return a + b
	case Sub:
		return a - b
	case Mul:
		return a * b
	case Div:
		return a / b
	case Min:
		return min(a, b)
	case Max:
		return max(a, b)
	case Hypot:
		return float32(math.Sqrt(float64(a*a + b*b)))
	}
	if a < 0 {
		return a * b
	}
	return a
}

// Splat names the operand that has one value per row.
type Splat uint8

// The choices of Splat.
const (
	SplatNone Splat = iota
	SplatA
	SplatB
)

// Binary applies op to each pair.
func Binary(op Op, dst, a, b Rows, splat Splat, rows, cols int) {
	for r := range rows {
		for c := range cols {
			i, j := c, c
			switch splat {
			case SplatA:
				i = 0
			case SplatB:
				j = 0
			}
			dst.Data[r*dst.Stride+c] = op.of(a.Data[r*a.Stride+i], b.Data[r*b.Stride+j])
		}
	}
}

// Reduce folds each row.
func Reduce(op Op, dst []float32, src Rows, rows, cols int) {
	for r := range rows {
		row := src.row(r, cols)
		total := row[0]
		for _, x := range row[1:] {
			total = op.of(total, x)
		}
		dst[r] = total
	}
}

// Softmax normalises the exponentials of each row.
func Softmax(dst, src Rows, rows, cols int) {
	for r := range rows {
		in, out := src.row(r, cols), dst.row(r, cols)
		top := slices.Max(in)
		var sum float32
		for c, x := range in {
			out[c] = Exp.of(x - top)
			sum += out[c]
		}
		for c := range out {
			out[c] /= sum
		}
	}
}

// Normalize gives each row zero mean and unit variance.
func Normalize(dst, src Rows, epsilon float32, rows, cols int) {
	for r := range rows {
		in, out := src.row(r, cols), dst.row(r, cols)
		var mean, variance float32
		for _, x := range in {
			mean += x
		}
		mean /= float32(cols)
		for _, x := range in {
			variance += (x - mean) * (x - mean)
		}
		scale := 1 / Sqrt.of(variance/float32(cols)+epsilon)
		for c, x := range in {
			out[c] = (x - mean) * scale
		}
	}
}

// Dots multiplies x by each row.
func Dots(dst, x []float32, rows []*float32) {
	for j, p := range rows {
		var sum float32
		for c, v := range unsafe.Slice(p, len(x)) {
			sum += v * x[c]
		}
		dst[j] = sum
	}
}

// Blend sums weighted rows.
func Blend(dst, weights []float32, rows []*float32) {
	clear(dst)
	for j, p := range rows {
		for c, v := range unsafe.Slice(p, len(dst)) {
			dst[c] += weights[j] * v
		}
	}
}

func flush(x float32) float32 {
	if x < 1e-30 && x > -1e-30 {
		return 0
	}
	return x
}

// LSTMCell advances an LSTM.
func LSTMCell(h, c, gates, cPrev Rows, rows, hidden int) {
	for r := range rows {
		g := gates.row(r, 4*hidden)
		for i, previous := range cPrev.row(r, hidden) {
			cell := flush(Sigmoid.of(g[2*hidden+i])*previous + Sigmoid.of(g[i])*Tanh.of(g[3*hidden+i]))
			c.Data[r*c.Stride+i] = cell
			h.Data[r*h.Stride+i] = flush(Sigmoid.of(g[hidden+i]) * Tanh.of(cell))
		}
	}
}

// GRUCell advances a GRU.
func GRUCell(h, fromInput, fromState, hPrev Rows, rows, hidden int) {
	for r := range rows {
		x, s := fromInput.row(r, 3*hidden), fromState.row(r, 3*hidden)
		for i, previous := range hPrev.row(r, hidden) {
			z := Sigmoid.of(x[i] + s[i])
			n := Tanh.of(x[2*hidden+i] + Sigmoid.of(x[hidden+i]+s[hidden+i])*s[2*hidden+i])
			h.Data[r*h.Stride+i] = flush((1-z)*n + z*previous)
		}
	}
}

// Shuffle is a fixed rearrangement.
type Shuffle struct{ to, from []int32 }

// NewShuffle plans dst[to[i]] = src[from[i]].
func NewShuffle(to, from []int32) *Shuffle { return &Shuffle{slices.Clone(to), slices.Clone(from)} }

// Apply rearranges each row.
func (s *Shuffle) Apply(dst, src Rows, rows int) {
	for r := range rows {
		for i, to := range s.to {
			dst.Data[r*dst.Stride+int(to)] = src.Data[r*src.Stride+int(s.from[i])]
		}
	}
}

// FFT is a real Fourier transform.
type FFT struct {
	window []float32
	roots  []complex128
}

// NewFFT plans a transform of n values.
func NewFFT(n int, window []float32) *FFT {
	f := &FFT{window: slices.Clone(window)}
	if window == nil {
		f.window = slices.Repeat([]float32{1}, n)
	}
	for i := range n {
		f.roots = append(f.roots, cmplx.Rect(1, -2*math.Pi*float64(i)/float64(n)))
	}
	return f
}

// Scratch counts the floats of scratch that a call needs.
func (f *FFT) Scratch() int { return 2 * len(f.window) }

// Forward transforms each row.
func (f *FFT) Forward(dst Rows, src []*float32, scratch []float32) {
	n := len(f.window)
	for r, p := range src {
		out := dst.row(r, n+2)
		for k := range n/2 + 1 {
			var sum complex128
			for i, x := range unsafe.Slice(p, n) {
				sum += complex(float64(x*f.window[i]), 0) * f.roots[i*k&(n-1)]
			}
			out[k], out[n/2+1+k] = float32(real(sum)), float32(imag(sum))
		}
	}
}

// Inverse transforms each spectrum.
func (f *FFT) Inverse(dst Rows, src []*float32, scratch []float32) {
	n := len(f.window)
	for r, p := range src {
		in, out := unsafe.Slice(p, n+2), dst.row(r, n)
		for i := range out {
			sum := float64(in[0]) + float64(in[n/2])*float64(1-i%2*2)
			for k := 1; k < n/2; k++ {
				root := f.roots[i*k&(n-1)]
				sum += 2 * (float64(in[k])*real(root) + float64(in[n/2+1+k])*imag(root))
			}
			out[i] = float32(sum/float64(n)) * f.window[i]
		}
	}
}
