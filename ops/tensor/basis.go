package tensor

import (
	"math"

	"github.com/pulsed/pulsed/kernels"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/pulsing"
	"github.com/pulsed/pulsed/pulse/strided"
)

// product lowers a product, as an FFT if its weights are a windowed Fourier basis. That is how
// models that have no STFT operator compute a spectrum. An FFT rounds differently, so a product
// whose rounding would show stays as it is written.
func product(l *pulsing.Lowering, p plan.Product) plan.View {
	if p.Bytes != nil {
		return l.Product(p)
	}
	n := p.Taps * p.Channels
	bins := n/2 + 1
	p.AsWritten = roundingShows(l)
	if p.AsWritten || p.Depthwise || !plan.HasFFT(n) || n < 64 || (p.Cols != bins && p.Cols != 2*bins) {
		return l.Product(p)
	}
	weights := l.Values(p.Weights)
	var halves []half
	for first := 0; first < p.Cols; first += bins {
		h, found := findHalf(weights[first:], n, p.Cols)
		if !found {
			return l.Product(p)
		}
		halves = append(halves, h)
	}
	p.AsWritten = quietBinsShow(l)
	if p.AsWritten {
		return l.Product(p)
	}
	// A padding pixel is one more pixel, of zeros.
	x, pixels := plan.Concat(p.Input, plan.Zeros(p.Channels, p.Input.Size)), p.Input.Len()/p.Channels
	numbers := strided.Concat(strided.New(int64(pixels)), strided.Range(pixels)).Pick(p.Pixels.Plus(1))
	samples := strided.Nest(numbers.Times(p.Channels), strided.Range(p.Channels))
	frames, parts := samples.Len()/n, make([]plan.View, len(halves))
	for i, h := range halves {
		parts[i] = h.spectra(l, x, samples).Pick(strided.Along(frames, 2, bins, strided.New(int64(h.part))))
	}
	out := plan.Interleave(frames, parts...)
	if p.Bias != nil {
		out = l.Binary("Add", kernels.Add, out, l.Floats(p.Bias...).Repeat(frames))
	}
	return out
}

// spectra returns whole spectra that hold h. Those of the other half will do, even if another node has
// made them, and even with the opposite sign, since exporters differ on the sign of the sines.
func (h half) spectra(l *pulsing.Lowering, x plan.View, samples strided.Seq) plan.View {
	frames := x.Pick(samples)
	if same, found := l.Spectrum(frames, func(window []float32) bool { return h.hasWindow(window, 1) }); found {
		return same
	}
	if opposite, found := l.Spectrum(frames, func(window []float32) bool { return h.hasWindow(window, -1) }); found {
		return l.Unary("Neg", kernels.Neg, opposite)
	}
	return l.WindowedSpectrum(x, samples, h.window)
}

// A half is the real (part 0) or the imaginary columns of a windowed Fourier basis.
type half struct {
	part   int
	window []float32
}

// tolerance returns how far rounding to float32 may have moved the weights of one sample. A sine that
// should vanish comes out as nearly 0, in a row whose window is unknown.
func (h half) tolerance(sample int) float64 {
	if h.vanishes(sample) {
		sample++
	}
	return 3e-7 * math.Abs(float64(h.window[sample]))
}

// vanishes reports whether all the basis is 0 at a sample, as sines are at the first and the middle.
func (h half) vanishes(sample int) bool { return h.part == 1 && sample%(len(h.window)/2) == 0 }

func findHalf(weights []float32, n, pitch int) (half, bool) {
	circle, waves := DFT(n, false, true).(*DFTOp).circle, make([]float64, n/2+1)
	for part, sign := range []float64{1, -1} {
		h, fits := half{part: part, window: make([]float32, n)}, true
		// Backwards, since a sample at which the basis vanishes is judged by the window at the next.
		for k := n - 1; fits && k >= 0; k-- {
			for bin, angle := 0, 0; bin < len(waves); bin, angle = bin+1, angle+k {
				if angle >= n {
					angle -= n
				}
				waves[bin] = sign * circle[angle][part]
			}
			fits = h.fitSample(k, weights[k*pitch:][:len(waves)], waves)
		}
		if fits {
			return h, true
		}
	}
	return half{}, false
}

// fitSample sets the window at one sample, and reports whether its weights are that multiple of the waves.
func (h half) fitSample(sample int, weights []float32, waves []float64) bool {
	if !h.vanishes(sample) {
		var along, norm float64
		for bin, value := range weights {
			along, norm = along+float64(value)*waves[bin], norm+waves[bin]*waves[bin]
		}
		h.window[sample] = float32(along / norm)
	}
	window, tolerance := float64(h.window[sample]), h.tolerance(sample)
	for bin, value := range weights {
		if !(math.Abs(float64(value)-window*waves[bin]) <= tolerance) {
			return false
		}
	}
	return true
}

// hasWindow reports whether h's window equals sign × window, wherever h's basis is not 0.
func (h half) hasWindow(window []float32, sign float32) bool {
	if len(window) != len(h.window) {
		return false
	}
	for k, value := range h.window {
		if !h.vanishes(k) && !(math.Abs(float64(value)-float64(sign*window[k])) <= h.tolerance(k)) {
			return false
		}
	}
	return true
}
