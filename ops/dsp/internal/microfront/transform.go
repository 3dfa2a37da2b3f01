package microfront

import "math"

// A point is a complex number whose parts have 15 fractional bits, and wrap around.
type point struct{ re, im int16 }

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

// The factors that stand for a half and a quarter.
const half, quarter = math.MaxInt16 / 2, math.MaxInt16 / 4

func (p point) scaled(factor int32) point {
	return point{narrowed(int32(p.re) * factor), narrowed(int32(p.im) * factor)}
}

// A transform is a real FFT that rounds as the 16-bit KISS FFT does. It takes pairs of samples as
// points, decimates in time by fours, and divides by the radix at each pass.
type transform struct {
	// order lists the pair that each point starts as.
	order []uint16
	// startsByTwos is set if the number of points is no power of four.
	startsByTwos bool
	// passes holds the factors of each pass of radix four, shortest first.
	passes [][][3]point
	// untangle holds the factors that part the even samples' spectrum from the odd ones'.
	untangle []point
}

func newTransform(size int) *transform {
	points, t := size/2, &transform{order: []uint16{0}}
	span := points
	for ; span >= 4; span /= 4 {
		factors := make([][3]point, span/4)
		for k := range factors {
			for j := range factors[k] {
				factors[k][j] = onCircle(-2 * math.Pi * float64(k*(j+1)*(points/span)) / float64(points))
			}
		}
		t.passes = append([][][3]point{factors}, t.passes...)
	}
	if t.startsByTwos = span == 2; t.startsByTwos {
		t.order = []uint16{0, 1}
	}
	for range t.passes {
		var order []uint16
		for phase := range uint16(4) {
			for _, pair := range t.order {
				order = append(order, 4*pair+phase)
			}
		}
		t.order = order
	}
	for k := 1; k <= points/2; k++ {
		t.untangle = append(t.untangle, onCircle(-math.Pi*(float64(k)/float64(points)+0.5)))
	}
	return t
}

// energies writes the squared magnitude of each bin but the first and the last, which no band reads.
func (t *transform) energies(bins []int32, samples []int16) {
	var scratch [maxSize / 2]point
	points := scratch[:len(t.order)]
	for i, pair := range t.order {
		points[i] = point{samples[2*pair], samples[2*pair+1]}
	}
	for i := 0; t.startsByTwos && i < len(points); i += 2 {
		a, b := points[i].scaled(half), points[i+1].scaled(half).times(point{re: math.MaxInt16})
		points[i], points[i+1] = a.plus(b), a.minus(b)
	}
	for _, factors := range t.passes {
		combine(points, factors)
	}
	for i, factor := range t.untangle {
		low, high := i+1, len(points)-i-1
		a, b := points[low].scaled(half), point{points[high].re, -points[high].im}.scaled(half)
		even, odd := a.plus(b), a.minus(b).times(factor)
		bins[low] = energy(int32(even.re)+int32(odd.re), int32(even.im)+int32(odd.im))
		bins[high] = energy(int32(even.re)-int32(odd.re), int32(odd.im)-int32(even.im))
	}
}

// energy takes twice the parts of a bin.
func energy(re, im int32) int32 { return (re>>1)*(re>>1) + (im>>1)*(im>>1) }

// combine joins each four neighbouring spectra into one.
func combine(points []point, factors [][3]point) {
	n := len(factors)
	for ; len(points) > 0; points = points[4*n:] {
		first, second, third, fourth := points[:n], points[n:][:n], points[2*n:][:n], points[3*n:][:n]
		for k := range factors {
			w := &factors[k]
			a, c := first[k].scaled(quarter), third[k].scaled(quarter).times(w[1])
			a, c = a.plus(c), a.minus(c)
			b, d := second[k].scaled(quarter).times(w[0]), fourth[k].scaled(quarter).times(w[2])
			b, d = b.plus(d), point{b.im - d.im, d.re - b.re}
			first[k], second[k], third[k], fourth[k] = a.plus(b), c.plus(d), a.minus(b), c.minus(d)
		}
	}
}
