package kernels

import (
	"unsafe"

	"github.com/pulsed/pulsed/internal/memory"
)

// ShortWinograd convolves a lone line of four padded pixels with three taps. It gives the very bits of Winograd's four
// products. So few pixels wait for their weights, so it reads only three sets and derives the fourth.
type ShortWinograd struct {
	// weights has, for each strip of two vectors, its bias and then each channel's three sets.
	weights        []float32
	channels, cols int
	// last is a product whose clamp and functions end the convolution.
	last *Matrix
}

// ShortWinogradPixels is the length of its line.
const ShortWinogradPixels = 4

type winogradJob struct {
	dst, src operand
	weights  *float32
	strips   int
	panel    *panel
}

// WinogradAlternating returns the weight (u-v+w)/2 from the sum (u+v+w)/2, as the kernel rounds it.
func WinogradAlternating(sum, u, w float32) float32 { return u + w - sum }

// PackShortWinograd takes channels×cols weights, and the four products that it stands for. It returns nil if their
// sums are not made in its order, or if the tier has no such routine.
func PackShortWinograd(sum, u, w, bias []float32, products [4]*Matrix) *ShortWinograd {
	last, width := products[3], 2*active.lanes
	if active.routines == nil || active.shortWinograd == 0 || last.cols%(2*width) != 0 || last.panels[0].slope != nil {
		return nil
	}
	for _, m := range products {
		if m.band.blocks != nil || len(m.panels) != m.cols/(2*width) {
			return nil
		}
	}
	s := &ShortWinograd{channels: len(sum) / last.cols, cols: last.cols, last: last}
	s.weights = makeAligned(3*len(sum) + s.cols)
	rest := s.weights
	for first := 0; first < s.cols; first += width {
		if bias != nil {
			copy(rest, bias[first:][:width])
		}
		rest = rest[width:]
		for at := first; at < len(sum); at += s.cols {
			for _, set := range [][]float32{sum, u, w} {
				rest = rest[copy(rest, set[at:][:width]):]
			}
		}
	}
	return s
}

// Apply takes and gives the pixels one after another.
func (s *ShortWinograd) Apply(dst, src []float32) {
	out := Rows{dst, s.cols}
	job := winogradJob{
		dst: out.operand(ShortWinogradPixels, s.cols), src: Rows{src, s.channels}.operand(ShortWinogradPixels, s.channels),
		weights: &s.weights[0], strips: s.cols / (2 * active.lanes), panel: &s.last.panels[0],
	}
	call(active.shortWinograd, unsafe.Pointer(&job))
	s.last.applyFunctions(out, ShortWinogradPixels, s.cols)
}

// SizeInSlab returns how many bytes MoveTo takes.
func (s *ShortWinograd) SizeInSlab() int { return memory.SizeInSlab(4 * len(s.weights)) }

// MoveTo puts the weights in a slab. It must come before any Apply.
func (s *ShortWinograd) MoveTo(slab *memory.Slab) { s.weights = memory.Move(slab, s.weights) }
