package plan

import (
	"slices"

	"github.com/pulsed/pulsed/kernels"
)

// A convolution of three taps along a row's pixels makes two results from four products, not six, by
// Winograd's minimal filtering. With the pixels a, b, c, d and the taps u, v, w:
//
//	s = (b+c)·(u+v+w)/2     first  = s + t + (a-c)·u
//	t = (c-b)·(u-v+w)/2     second = s - t + (d-b)·w

// winogradChannels is the fewest channels and columns for which that saves more than the sums cost.
const winogradChannels = 48

type winograd struct {
	*product
	in operand
	// mixed holds the sums of pixels for the product at hand, and shared holds s and then t.
	mixed, shared operand
	// matrices are for s, t, first and second.
	matrices [4]*kernels.Matrix
	// short takes a lone row, unless it is nil.
	short *kernels.ShortWinograd
}

// takePixelsInPairs must follow fusion.
func (b *Builder) takePixelsInPairs() {
	for _, s := range b.steps {
		p, isProduct := s.action.(*product)
		if s.removed || !isProduct || p.line == nil || p.residual.buffer != nil || !within(b.packing.values(p.weights), 0, largestScale) {
			continue
		}
		b.clock = s.clock
		a := &winograd{product: p, in: operand{p.line, 0}}
		a.mixed, a.shared = operand{b.newBuffer(scratch, p.line.words/2), 0}, operand{b.newBuffer(scratch, p.out.words), 0}
		a.mixed.writer, a.shared.writer = s, s
		s.writes, s.action, s.kernel = append(s.writes, a.mixed.buffer, a.shared.buffer), a, "winograd_"+s.kernel
	}
}

// winogradLine returns the buffer that a suitable product slides along, or nil.
func (b *Builder) winogradLine(p Product, a arrangement) *buffer {
	pixels := p.outputPixels()
	if p.Depthwise || p.AsWritten || min(p.Channels, p.Cols) < winogradChannels || pixels < 4 || pixels%2 != 0 ||
		!slices.Equal(a.segments, slices.Repeat([]int{p.Channels}, kernels.SlidingTaps)) {
		return nil
	}
	lines := slidingLines(a.starts, pixels, p.Channels)
	if lines == nil {
		return nil
	}
	line := b.bufferOf(lines[0])
	if line.kind != scratch || line.words != pixels*p.Channels || line.words >= bulkyWords {
		return nil
	}
	return line
}

func (a *winograd) pack(shared *packing) (bytes int) {
	values := shared.values(a.weights)
	n := len(values) / kernels.SlidingTaps
	u, v, w := values[:n], values[n:2*n], values[2*n:]
	sum, alternating := make([]float32, n), make([]float32, n)
	for i := range n {
		sum[i] = float32((float64(u[i]) + float64(w[i]) + float64(v[i])) / 2)
		alternating[i] = kernels.WinogradAlternating(sum[i], u[i], w[i])
	}
	last := a.finish
	last.Bias = nil
	finishes := []kernels.Finish{{Bias: a.finish.Bias}, {}, last, last}
	for i, weights := range [][]float32{sum, alternating, u, w} {
		a.matrices[i] = kernels.PackMatrix(weights, a.segments[:1], a.cols, finishes[i])
		bytes += a.matrices[i].Bytes()
	}
	if a.pixels == kernels.ShortWinogradPixels {
		a.short = kernels.PackShortWinograd(sum, u, w, a.finish.Bias, a.matrices)
	}
	a.weights = weights{}
	return bytes
}

func (a *winograd) run(w *Worker, rows span) {
	if rows.count == 1 && a.short != nil {
		a.short.Apply(w.rows(a.out, rows).Data, w.rows(a.in, rows).Data)
		return
	}
	most := len(w.table) / (a.pixels / 2)
	if rows.stride > 1 {
		most = 1
	}
	for done := 0; done < rows.count; done += most {
		a.runAdjacent(w, span{rows.first + done*rows.stride, min(most, rows.count-done), 1})
	}
}

func (a *winograd) runAdjacent(w *Worker, rows span) {
	channels, cols, perRow := a.segments[0], a.cols, a.pixels/2
	pairs, in, out := rows.count*perRow, w.rows(a.in, rows).Data, w.rows(a.out, rows).Data
	mixed, shared := w.rows(a.mixed, rows).Data, w.rows(a.shared, rows).Data
	// Each of these is one pixel of every pair, or of every row.
	pixel := func(i int) kernels.Rows { return kernels.Rows{Data: in[i*channels:], Stride: 2 * channels} }
	mix := func(op kernels.Op, firstPair, x, y, count int) {
		kernels.Binary(op, kernels.Rows{Data: mixed[firstPair*channels:], Stride: channels}, pixel(x), pixel(y), kernels.SplatNone, count, channels)
	}
	mixWithPadding := func(pair, x int) {
		dst, src := kernels.Rows{Data: mixed[pair*channels:], Stride: a.mixed.words}, kernels.Rows{Data: in[x*channels:], Stride: a.in.words}
		kernels.Unary(kernels.Neg, dst, src, rows.count, channels)
	}
	table := pointers(w.table[:pairs])
	fillEvenly(w.table[:pairs], 1, addressOf(mixed), addressOf(mixed[pairs*channels-1:]), uintptr(wordBytes*channels))
	s, t := kernels.Rows{Data: shared, Stride: cols}, kernels.Rows{Data: shared[pairs*cols:], Stride: cols}
	first, second := kernels.Rows{Data: out, Stride: 2 * cols}, kernels.Rows{Data: out[cols:], Stride: 2 * cols}

	mix(kernels.Add, 0, 0, 1, pairs)
	a.matrices[0].Apply(s, table, kernels.Rows{}, pairs)
	mix(kernels.Sub, 0, 1, 0, pairs)
	a.matrices[1].Apply(t, table, kernels.Rows{}, pairs)
	kernels.Binary(kernels.Add, first, s, t, kernels.SplatNone, pairs, cols)
	kernels.Binary(kernels.Sub, second, s, t, kernels.SplatNone, pairs, cols)

	mix(kernels.Sub, 1, 1, 3, pairs-1)
	mixWithPadding(0, 1)
	a.matrices[2].Apply(first, table, first, pairs)
	mix(kernels.Sub, 0, 2, 0, pairs-1)
	mixWithPadding(perRow-1, a.pixels-2)
	a.matrices[3].Apply(second, table, second, pairs)
}
