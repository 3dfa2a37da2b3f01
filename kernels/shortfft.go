package kernels

import (
	"fmt"
	"math"
	"unsafe"
)

// MaxShortFFT is the largest size of a ShortFFT, which keeps its scratch on the stack.
const MaxShortFFT = 2048

// ShortFFT is a real FFT of 16-bit samples that rounds as the fixed-point KISS FFT does, on every tier.
// It takes pairs of samples as points, decimates in time by fours, and divides by the radix at each pass.
type ShortFFT struct {
	points int
	// grain is the length of the spectra that the first pass of radix four combines: 1, or 2 after a pass of radix two.
	grain int
	// passes holds each pass's factors for the second, the third and the last quarter of the points.
	passes [][]point
	// untangling holds the factors that part the even samples' spectrum from the odd ones'.
	untangling []point
}

// A point is a complex number whose parts have 15 fractional bits, and wrap around.
type point struct{ re, im int16 }

type shortFFTJob struct {
	dst, src, factors unsafe.Pointer
	// bytes is the length of a quarter of the points, and grain that of a spectrum.
	bytes, grain int
}

// NewShortFFT takes a power of two from 8 to MaxShortFFT.
func NewShortFFT(size int) *ShortFFT {
	if size < 8 || size > MaxShortFFT || size&(size-1) != 0 {
		panic(fmt.Sprintf("kernels: there is no ShortFFT of %d samples", size))
	}
	f := &ShortFFT{points: size / 2, grain: 1}
	if f.points&0x5555 == 0 {
		f.grain = 2
	}
	for grain, n := f.grain, f.points/4; grain < f.points; grain *= 4 {
		factors := make([]point, 3*n)
		for i := range factors {
			factors[i] = onCircle(-2 * math.Pi * float64(i%grain*(1+i/n)) / float64(4*grain))
		}
		f.passes = append(f.passes, factors)
	}
	for k := 1; k <= f.points/2; k++ {
		f.untangling = append(f.untangling, onCircle(-math.Pi*(float64(k)/float64(f.points)+0.5)))
	}
	return f
}

// onCircle converts each product, so that no compiler fuses it with the sum.
func onCircle(angle float64) point {
	sin, cos := math.Sincos(angle)
	return point{int16(math.Floor(0.5 + float64(math.MaxInt16*cos))), int16(math.Floor(0.5 + float64(math.MaxInt16*sin)))}
}

func narrowed(product int32) int16 { return int16((product + 1<<14) >> 15) }

func (p point) plus(q point) point  { return point{p.re + q.re, p.im + q.im} }
func (p point) minus(q point) point { return point{p.re - q.re, p.im - q.im} }

func (p point) times(q point) point {
	a, b, c, d := int32(p.re), int32(p.im), int32(q.re), int32(q.im)
	return point{narrowed(a*c - b*d), narrowed(a*d + b*c)}
}

func (p point) over(divisor int32) point {
	return point{narrowed(int32(p.re) * (math.MaxInt16 / divisor)), narrowed(int32(p.im) * (math.MaxInt16 / divisor))}
}

// Energies sets bins 1 to size/2 − 1 to their squared magnitudes. It overwrites the samples.
func (f *ShortFFT) Energies(bins []int32, samples []int16) {
	var scratch [MaxShortFFT / 2]point
	src, dst := unsafe.Slice((*point)(unsafe.Pointer(&samples[:2*f.points][0])), f.points), scratch[:f.points]
	if f.grain == 2 {
		for i, second := range src[f.points/2:] {
			a, b := src[i].over(2), second.over(2).times(point{re: math.MaxInt16})
			dst[2*i], dst[2*i+1] = a.plus(b), a.minus(b)
		}
		src, dst = dst, src
	}
	vectors := active.routines != nil && f.points >= 4*active.lanes
	for i, factors := range f.passes {
		if grain := f.grain << (2 * i); vectors {
			job := shortFFTJob{unsafe.Pointer(&dst[0]), unsafe.Pointer(&src[0]), unsafe.Pointer(&factors[0]), f.points, 4 * grain}
			call(active.shortPass[min(grain, active.lanes)], unsafe.Pointer(&job))
		} else {
			combineFours(dst, src, factors, grain)
		}
		src, dst = dst, src
	}
	bins = bins[:f.points]
	if vectors {
		job := shortFFTJob{dst: unsafe.Pointer(&bins[0]), src: unsafe.Pointer(&src[0]), factors: unsafe.Pointer(&f.untangling[0]), bytes: f.points}
		call(active.shortEnergies, unsafe.Pointer(&job))
		return
	}
	untangle(bins, src, f.untangling)
}

// combineFours joins a spectrum from each quarter of src into one of four times the grain.
func combineFours(dst, src, factors []point, grain int) {
	n := len(src) / 4
	for i, first := range src[:n] {
		a, c := first.over(4), src[2*n+i].over(4).times(factors[n+i])
		a, c = a.plus(c), a.minus(c)
		b, d := src[n+i].over(4).times(factors[i]), src[3*n+i].over(4).times(factors[2*n+i])
		b, d = b.plus(d), point{b.im - d.im, d.re - b.re}
		out := dst[4*i-3*(i&(grain-1)):]
		out[0], out[grain], out[2*grain], out[3*grain] = a.plus(b), c.plus(d), a.minus(b), c.minus(d)
	}
}

func untangle(bins []int32, points, factors []point) {
	energy := func(twiceRe, twiceIm int32) int32 { return (twiceRe>>1)*(twiceRe>>1) + (twiceIm>>1)*(twiceIm>>1) }
	for i, factor := range factors {
		low, high := i+1, len(points)-i-1
		a, b := points[low].over(2), point{points[high].re, -points[high].im}.over(2)
		even, odd := a.plus(b), a.minus(b).times(factor)
		bins[low] = energy(int32(even.re)+int32(odd.re), int32(even.im)+int32(odd.im))
		bins[high] = energy(int32(even.re)-int32(odd.re), int32(odd.im)-int32(even.im))
	}
}
