package tensor

import (
	"math"
	"slices"

	"github.com/pulsed/pulsed/kernels"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/pulsing"
)

// product lowers a product, as an FFT if its weights are a windowed Fourier basis. That is how
// models that have no STFT operator compute a spectrum. An FFT rounds differently, so a product
// whose rounding would show stays as it is written.
func product(l *pulsing.Lowering, p plan.Product) plan.View {
	n := p.Taps * p.Channels
	bins := n/2 + 1
	p.AsWritten = roundingShows(l)
	if p.AsWritten || p.Depthwise || !plan.HasFFT(n) || n < 64 || (p.Cols != bins && p.Cols != 2*bins) {
		return l.Product(p)
	}
	var halves []half
	for first := 0; first < p.Cols; first += bins {
		h, found := findHalf(p.Weights[first:], n, p.Cols)
		if !found {
			return l.Product(p)
		}
		halves = append(halves, h)
	}
	if p.AsWritten = quietBinsShow(l); p.AsWritten {
		return l.Product(p)
	}
	// A padding pixel is one more pixel, of zeros.
	x := plan.View{Refs: slices.Concat(p.Input.Refs, make([]int64, p.Channels))}
	var samples []int32
	for _, pixel := range p.Pixels {
		for channel := range int32(p.Channels) {
			samples = append(samples, int32(opkit.FromFront(int(pixel), len(x.Refs)/p.Channels)*p.Channels)+channel)
		}
	}
	frames := len(samples) / n
	out := plan.View{Refs: make([]int64, frames*p.Cols)}
	for i, h := range halves {
		// The two halves may come from two nodes, and exporters differ on the sign of the sines.
		spectra, found := l.Spectrum(x.Pick(samples), h.suits(1))
		if !found {
			if spectra, found = l.Spectrum(x.Pick(samples), h.suits(-1)); found {
				spectra = l.Unary("Neg", kernels.Neg, spectra)
			} else {
				spectra = l.Fourier(x, samples, n, h.window, false)
			}
		}
		for frame := range frames {
			copy(out.Refs[frame*p.Cols+i*bins:], spectra.Slice((2*frame+h.part)*bins, bins).Refs)
		}
	}
	if p.Bias != nil {
		out = l.Binary("Add", kernels.Add, out, plan.View{Refs: slices.Repeat(l.Constant(p.Bias, false).Refs, frames)})
	}
	return out
}

// A half is the real (part 0) or the imaginary columns of a windowed Fourier basis.
type half struct {
	part   int
	window []float32
}

// differs reports whether two weights of one sample are further apart than rounding to float32
// explains. A sine that should vanish comes out as nearly 0, in a row whose window is unknown.
func (h half) differs(sample int, a, b float64) bool {
	size := math.Abs(float64(h.window[sample]))
	if h.vanishes(sample) {
		size = math.Abs(float64(h.window[sample+1]))
	}
	return !(math.Abs(a-b) <= 3e-7*size)
}

// vanishes reports whether all the basis is 0 at a sample, as sines are at the first and the middle.
func (h half) vanishes(sample int) bool { return h.part == 1 && sample%(len(h.window)/2) == 0 }

func findHalf(weights []float32, n, pitch int) (half, bool) {
	basis := DFT(n, false, true).(*DFTOp)
	for part := range 2 {
		h, fits := half{part: part, window: make([]float32, n)}, true
		for k := range n {
			var along, norm float64
			for bin, value := range weights[k*pitch:][:n/2+1] {
				wave := basis.weight(k, 0, bin, part)
				along, norm = along+float64(value)*wave, norm+wave*wave
			}
			if !h.vanishes(k) {
				h.window[k] = float32(along / norm)
			}
		}
		for k := 0; fits && k < n; k++ {
			for bin, value := range weights[k*pitch:][:n/2+1] {
				fits = fits && !h.differs(k, float64(value), float64(h.window[k])*basis.weight(k, 0, bin, part))
			}
		}
		if fits {
			return h, true
		}
	}
	return half{}, false
}

// suits returns a test of whether a window, times sign, serves h.
func (h half) suits(sign float32) func(window []float32) bool {
	return func(window []float32) bool {
		for k, value := range h.window[:min(len(h.window), len(window))] {
			if !h.vanishes(k) && h.differs(k, float64(value), float64(sign*window[k])) {
				return false
			}
		}
		return len(window) == len(h.window)
	}
}
