package plan

import (
	"fmt"
	"slices"

	"github.com/pulsed/pulsed/kernels"
)

// Product multiplies pieces of a row by constant weights. Convolutions of all kinds and matrix
// products are this: each output pixel is a function of a few input pixels, its taps.
type Product struct {
	// Input holds pixels of Channels elements each.
	Input    View
	Channels int
	// Pixels lists Taps input pixels for each output pixel; -1 stands for zeros.
	Pixels []int32
	Taps   int
	// Weights is [Taps][Channels][Cols] or, if Depthwise, [Taps][Channels] with Cols = Channels.
	Weights   []float32
	Bias      []float32
	Cols      int
	Depthwise bool
	// AsWritten keeps the rounding of the plain sum: its terms are added in order, and no later scale
	// or offset moves into the weights or the bias.
	AsWritten bool
}

const (
	// shortSegment is the mean length under which gathering the input beats reading it in place.
	shortSegment = 6
	// tinySegment is that under which even a copy per output pixel does, up to smallPatch elements.
	tinySegment = 4
	smallPatch  = 256
)

// largestBias bounds what a sum starts from. Each term is rounded to the precision of the sum so
// far, so a larger bias is added afterwards.
const largestBias = 64

// Product returns the output pixels, of Cols elements each.
func (b *Builder) Product(p Product) View {
	if bias := p.Bias; bias != nil && (p.AsWritten || !within(bias, 0, largestBias)) {
		p.Bias = nil
		biases := View{Refs: slices.Repeat(b.Constant(bias, false).Refs, len(p.Pixels)/p.Taps)}
		return b.Binary("Add", kernels.Add, b.Product(p), biases)
	}
	p = p.withoutDeadTaps()
	order, cuts := p.channelRuns()
	if p.Depthwise && len(cuts) > 1 || len(cuts) > 1 && p.Channels/len(cuts) < shortSegment {
		p = b.withGatheredInput(p)
		order, cuts = p.channelRuns()
	}
	refs, segments := p.segments(order, cuts)
	if !p.Depthwise && len(segments) > 1 && p.Taps*p.Channels/len(segments) < shortSegment {
		if gathered := p.withAdjacentTaps(); gathered != nil {
			p = b.withGatheredInput(*gathered)
			order, cuts = p.channelRuns()
			refs, segments = p.segments(order, cuts)
		}
	}
	if size := p.Taps * p.Channels; !p.Depthwise && size <= smallPatch && size < tinySegment*len(segments) && len(segments) > 2 {
		// An address would cost as much as the values behind it, so the patches are written out.
		p.Input, p.Channels, p.Taps, p.Pixels = whole(b.copy(p.Patches()), false), size, 1, places(len(p.Pixels)/p.Taps)
		order, cuts = p.channelRuns()
		refs, segments = p.segments(order, cuts)
	}
	a := &product{segments: segments, pixels: len(p.Pixels) / p.Taps, cols: p.Cols, depthwise: p.Depthwise, asWritten: p.AsWritten}
	a.weights, a.finish.Bias = p.weightsIn(order)
	a.out = operand{b.newBuffer(scratch, a.pixels*p.Cols), 0}
	reads := b.addressing(&a.inputs, refs, slices.Max(segments))
	kind := "matmul"
	if p.Depthwise {
		kind = "depthwise"
	}
	s := b.addStep(fmt.Sprintf("%s_%dx%dx%d", kind, a.pixels, len(a.weights)/p.Cols, p.Cols), a, reads, a.out.buffer)
	s.work = a.pixels * len(a.weights)
	out := whole(a.out.buffer, false)
	if p.Depthwise {
		for pixel := range a.pixels {
			copy(out.Refs[pixel*p.Cols:], out.Slice(pixel*p.Cols, p.Cols).Unpick(order).Refs)
		}
	}
	return out
}

func (p *Product) pixel(i int32) View { return p.Input.Slice(int(i)*p.Channels, p.Channels) }

// Patches returns all the input elements of each output pixel.
func (p *Product) Patches() (all View) {
	for _, i := range p.Pixels {
		if i < 0 {
			all.Refs = append(all.Refs, make([]int64, p.Channels)...)
		} else {
			all.Refs = append(all.Refs, p.pixel(i).Refs...)
		}
	}
	return all
}

func (p *Product) blank(i int32) bool {
	return i < 0 || !slices.ContainsFunc(p.pixel(i).Refs, func(r int64) bool { return r != Zero })
}

// withoutDeadTaps drops the taps that only ever meet padding.
func (p Product) withoutDeadTaps() Product {
	pixels, used := slices.Clone(p.Pixels), make([]bool, p.Taps)
	for i, pixel := range pixels {
		if p.blank(pixel) {
			pixels[i] = -1
		} else {
			used[i%p.Taps] = true
		}
	}
	if p.Pixels = pixels; !slices.Contains(used, false) || !slices.Contains(used, true) {
		return p
	}
	live := p
	live.Pixels, live.Weights, live.Taps = nil, nil, 0
	for i, pixel := range pixels {
		if used[i%p.Taps] {
			live.Pixels = append(live.Pixels, pixel)
		}
	}
	for tap, weights := range slices.Collect(slices.Chunk(p.Weights, len(p.Weights)/p.Taps)) {
		if used[tap] {
			live.Weights, live.Taps = append(live.Weights, weights...), live.Taps+1
		}
	}
	return live
}

// channelRuns orders the channels as they lie in memory, and returns the lengths of the runs that
// are then contiguous in every pixel.
func (p *Product) channelRuns() (order []int32, runs []int) {
	cut, seen := make([]bool, p.Channels+1), make([]bool, len(p.Input.Refs)/p.Channels)
	for _, i := range p.Pixels {
		if i < 0 || seen[i] {
			continue
		}
		pixel := p.pixel(i)
		if seen[i] = true; order == nil {
			order = pixel.memoryOrder()
		}
		for c := 1; c < p.Channels; c++ {
			cut[c] = cut[c] || pixel.Refs[order[c]] != pixel.Refs[order[c-1]]+1
		}
	}
	if order == nil {
		order = places(p.Channels)
	}
	cut[p.Channels] = true
	for start, c := 0, 1; c <= p.Channels; c++ {
		if cut[c] {
			runs, start = append(runs, c-start), c
		}
	}
	return order, runs
}

// withGatheredInput copies the pixels that are used, in their order and channels last.
func (b *Builder) withGatheredInput(p Product) Product {
	moved := make([]int32, len(p.Input.Refs)/p.Channels)
	for _, i := range p.Pixels {
		if i >= 0 {
			moved[i] = 1
		}
	}
	var used View
	for i, isUsed := range moved {
		if isUsed == 1 {
			moved[i] = int32(len(used.Refs) / p.Channels)
			used.Refs = append(used.Refs, p.pixel(int32(i)).Refs...)
		}
	}
	p.Input, p.Pixels = whole(b.copy(used), false), slices.Clone(p.Pixels)
	for i, pixel := range p.Pixels {
		if pixel >= 0 {
			p.Pixels[i] = moved[pixel]
		}
	}
	return p
}

// withAdjacentTaps writes out the padding around narrow pixels, if each output's taps then follow
// one another, so that they make one segment. Otherwise it returns nil.
func (p Product) withAdjacentTaps() *Product {
	count := int32(len(p.Input.Refs) / p.Channels)
	margin := int32(p.Taps)
	pixels := make([]int32, 0, len(p.Pixels))
	for taps := range slices.Chunk(p.Pixels, p.Taps) {
		first := int32(0) - margin
		if k := slices.IndexFunc(taps, func(i int32) bool { return i >= 0 }); k >= 0 {
			first = taps[k] - int32(k)
		}
		for k, i := range taps {
			at := first + int32(k)
			if i != at && (i >= 0 || (at >= 0 && at < count && !p.blank(at))) {
				return nil
			}
			pixels = append(pixels, at+margin)
		}
	}
	padding := make([]int64, int(margin)*p.Channels)
	p.Input, p.Pixels = View{Refs: slices.Concat(padding, p.Input.Refs, padding)}, pixels
	return &p
}

// segments returns the start of each contiguous piece of each output pixel's input, and the pieces'
// lengths. Pieces that adjoin in every output pixel are joined.
func (p *Product) segments(order []int32, runs []int) (refs []int64, lengths []int) {
	perPixel := p.Taps * len(runs)
	for _, i := range p.Pixels {
		channel := 0
		for _, run := range runs {
			if i < 0 {
				refs = append(refs, Zero)
			} else {
				refs = append(refs, p.pixel(i).Refs[order[channel]])
			}
			channel += run
		}
	}
	starts := make([]bool, perPixel)
	for i, r := range refs {
		k := i % perPixel
		starts[k] = starts[k] || k == 0 || p.Depthwise ||
			(r != refs[i-1]+int64(runs[(k-1)%len(runs)]) && (r != Zero || refs[i-1] != Zero))
	}
	for k, start := range starts {
		if start {
			lengths = append(lengths, 0)
		}
		lengths[len(lengths)-1] += runs[k%len(runs)]
	}
	joined := refs[:0]
	for i, r := range refs {
		if starts[i%perPixel] {
			joined = append(joined, r)
		}
	}
	return joined, lengths
}

// weightsIn returns copies of the weights and the bias, for channels in the given order.
func (p *Product) weightsIn(order []int32) (weights, bias []float32) {
	width := p.Cols
	if bias = slices.Clone(p.Bias); p.Depthwise {
		width = 1
		for c := range bias {
			bias[c] = p.Bias[order[c]]
		}
	}
	weights = make([]float32, 0, len(p.Weights))
	for tap := range p.Taps {
		for _, c := range order {
			weights = append(weights, p.Weights[(tap*p.Channels+int(c))*width:][:width]...)
		}
	}
	return weights, bias
}

type product struct {
	inputs        addressList
	segments      []int
	pixels, cols  int
	depthwise     bool
	asWritten     bool
	out, residual operand

	// Until they are packed, later steps can still be folded into these.
	weights []float32
	finish  kernels.Finish
	matrix  *kernels.Matrix
}

// pack returns the bytes of the packed weights.
func (p *product) pack() int {
	switch {
	case p.depthwise:
		p.matrix = kernels.PackDepthwise(p.weights, len(p.segments), p.cols, p.finish)
	case p.asWritten && slices.Min(p.weights) < 0: // The terms of a filter bank do not cancel.
		p.matrix = kernels.PackInOrder(p.weights, p.segments, p.cols, p.finish)
	default:
		p.matrix = kernels.PackMatrix(p.weights, p.segments, p.cols, p.finish)
	}
	p.weights = nil
	return p.matrix.Bytes()
}

func (p *product) run(w *Worker, rows span) {
	most := max(len(w.table)/p.inputs.count, 1)
	if p.pixels > 1 && (rows.stride > 1 || (p.residual.buffer != nil && p.residual.words != p.out.words)) {
		most = 1 // The pixels of several rows are not evenly spaced.
	}
	for done := 0; done < rows.count; done += most {
		part := span{rows.first + done*rows.stride, min(most, rows.count-done), rows.stride}
		out, residual := w.rows(p.out, part), kernels.Rows{}
		if p.residual.buffer != nil {
			residual = w.rows(p.residual, part)
		}
		if p.pixels > 1 {
			out.Stride, residual.Stride = p.cols, p.cols
		}
		p.matrix.Apply(out, p.inputs.fill(w, part), residual, part.count*p.pixels)
	}
}
