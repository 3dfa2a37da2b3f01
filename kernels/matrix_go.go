package kernels

import (
	"math/bits"
	"unsafe"
)

// goVector is a vector of the go tier, whose panels are one vector wide.
type goVector = [8]float32

func (p *panel) applyGo(dst Rows, src []*float32, addresses int, residual Rows, rows int) {
	first := p.offset / 4
	for r := range rows {
		sums := goVector(p.bias)
		switch row := src[r*addresses:]; {
		case p.fused:
			p.fusedGo(&sums, row)
		case p.layout == layoutDot:
			p.dotGo(&sums, row)
		case p.layout == layoutDepthwise:
			p.depthwiseGo(&sums, row)
		default:
			p.denseGo(&sums, row)
		}
		out := sums[:p.cols]
		if residual.Data != nil {
			for c, x := range residual.Data[r*residual.Stride+first:][:len(out)] {
				out[c] += x
			}
		}
		p.finishGo(dst.Data[r*dst.Stride+first:][:len(out)], out)
	}
}

func (p *panel) finishGo(dst, sums []float32) {
	for c, x := range sums {
		if p.slope != nil && x < 0 {
			x *= p.slope[c]
		}
		if p.bounds > 0 {
			x = max(x, p.low)
		}
		if p.bounds > 1 {
			x = min(x, p.high)
		}
		dst[c] = x
	}
}

func (s *segment) inputs(row []*float32, end int) []float32 {
	return unsafe.Slice(row[s.slot/addressBytes], end)[s.start/4:]
}

func asVectors(data []float32) []goVector {
	return unsafe.Slice((*goVector)(data), len(data)/len(goVector{}))
}

func (p *panel) denseGo(sums *goVector, row []*float32) {
	a, b, c, d, e, f, g, h := sums[0], sums[1], sums[2], sums[3], sums[4], sums[5], sums[6], sums[7]
	weights := asVectors(p.weights)
	for i := range len(p.segments) - 1 {
		s := &p.segments[i]
		inputs := s.inputs(row, s.end/4)
		own := weights[:len(inputs)]
		for k, x := range inputs {
			w := &own[k]
			a, b, c, d = a+x*w[0], b+x*w[1], c+x*w[2], d+x*w[3]
			e, f, g, h = e+x*w[4], f+x*w[5], g+x*w[6], h+x*w[7]
		}
		weights = weights[len(inputs):]
	}
	*sums = goVector{a, b, c, d, e, f, g, h}
}

// fusedGo is denseGo with exact products, which a float64 holds.
func (p *panel) fusedGo(sums *goVector, row []*float32) {
	weights := asVectors(p.weights)
	for i := range len(p.segments) - 1 {
		s := &p.segments[i]
		inputs := s.inputs(row, s.end/4)
		for k, x := range inputs {
			for c, w := range &weights[k] {
				sums[c] = float32(float64(sums[c]) + float64(x)*float64(w))
			}
		}
		weights = weights[len(inputs):]
	}
}

func (p *panel) depthwiseGo(sums *goVector, row []*float32) {
	a, b, c, d, e, f, g, h := sums[0], sums[1], sums[2], sums[3], sums[4], sums[5], sums[6], sums[7]
	weights := asVectors(p.weights)
	var ragged goVector
	for tap, address := range row[:len(weights)] {
		w, x, first := &weights[tap], &ragged, unsafe.Add(unsafe.Pointer(address), p.offset)
		if p.cols == len(x) {
			x = (*goVector)(first)
		} else {
			copy(x[:], unsafe.Slice((*float32)(first), p.cols))
		}
		a, b, c, d = a+x[0]*w[0], b+x[1]*w[1], c+x[2]*w[2], d+x[3]*w[3]
		e, f, g, h = e+x[4]*w[4], f+x[5]*w[5], g+x[6]*w[6], h+x[7]*w[7]
	}
	*sums = goVector{a, b, c, d, e, f, g, h}
}

func (p *panel) dotGo(sums *goVector, row []*float32) {
	weights := asVectors(p.weights)
	for i := range len(p.segments) - 1 {
		s := &p.segments[i]
		inputs := s.inputs(row, s.end/4+bits.Len(uint(s.tail)))
		for col := range p.cols {
			var a, b, c, d float32
			rest, next := inputs, col
			for ; len(rest) >= len(goVector{}); rest, next = rest[len(goVector{}):], next+p.cols {
				x, w := (*goVector)(rest), &weights[next]
				a, b, c, d = a+x[0]*w[0], b+x[1]*w[1], c+x[2]*w[2], d+x[3]*w[3]
				a, b, c, d = a+x[4]*w[4], b+x[5]*w[5], c+x[6]*w[6], d+x[7]*w[7]
			}
			for k, x := range rest {
				a += x * weights[next][k]
			}
			sums[col] += (a + b) + (c + d)
		}
		weights = weights[p.cols*ceilDiv(len(inputs), len(goVector{})):]
	}
}
