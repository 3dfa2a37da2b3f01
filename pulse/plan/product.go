package plan

import (
	"fmt"
	"slices"

	"github.com/pulsed/pulsed/kernels"
	"github.com/pulsed/pulsed/pulse/strided"
)

// Product multiplies pieces of a row by constant weights. Convolutions of all kinds and matrix
// products are this: each output pixel is a function of a few input pixels, its taps.
type Product struct {
	// Input holds pixels of Channels elements each.
	Input    View
	Channels int
	// Pixels lists Taps input pixels, or Padding, for each output pixel.
	Pixels strided.Seq
	Taps   int
	// Weights is constant, and [Taps][Channels][Cols] or, if Depthwise, [Taps][Channels] with Cols = Channels.
	Weights   View
	Bias      []float32
	Cols      int
	Depthwise bool
	// AsWritten keeps the rounding of the plain sum: its terms are added in order, and no later scale
	// or offset moves into the weights or the bias.
	AsWritten bool
	// Bytes is set if the weights are bytes. It has no weights of its own, and a scale and a zero point for
	// each column. Padding is then the input's zero point.
	Bytes *kernels.IntProduct
}

// Padding stands for a pixel of zeros.
const Padding = -1

// largestBias bounds what a sum starts from. Each term is rounded to the precision of the sum so
// far, so a larger bias is added afterwards.
const largestBias = 64

// Product returns the output pixels, of Cols elements each.
func (b *Builder) Product(p Product) View {
	b.noteMultiplied(p.Input)
	if p.Bytes != nil {
		return b.byteProduct(p)
	} else if p.needsBlocks() {
		return b.productInBlocks(p)
	}
	return b.plainProduct(p)
}

func (b *Builder) plainProduct(p Product) View {
	if bias := p.Bias; bias != nil && (p.AsWritten || !within(bias, 0, largestBias)) {
		p.Bias = nil
		return b.Binary("Add", kernels.Add, b.plainProduct(p), b.Floats(bias...).Repeat(p.outputPixels()))
	}
	arranged := b.arrange(p)
	a := &product{pixels: p.outputPixels(), weights: b.weightsOf(arranged.weights)}
	a.matrixForm = matrixForm{segments: arranged.segments, cols: p.Cols, depthwise: p.Depthwise, asWritten: p.AsWritten, finish: kernels.Finish{Bias: slices.Clone(p.Bias)}}
	a.out, a.line = operand{b.newBuffer(scratch, a.pixels*p.Cols), 0}, b.winogradLine(p, arranged)
	if lines := slidingLines(arranged.starts, a.pixels, p.Cols); p.Depthwise && lines != nil && kernels.Slides(len(lines), p.Cols) {
		arranged.starts, a.sliding = lines, true
	}
	reads := b.addressing(&a.inputs, arranged.starts, slices.Max(a.segments))
	a.loneTable = b.loneTableFor(reads, a.inputs.count)
	kind, out := "matmul", floatsOf(a.out.buffer)
	if p.Depthwise {
		// Its columns come in the order in which it reads the channels.
		kind, out = "depthwise", out.Pick(strided.Along(a.pixels, p.Cols, 1, arranged.order.Order()))
		for c := range a.finish.Bias {
			a.finish.Bias[c] = p.Bias[arranged.order.At(c)]
		}
	}
	s := b.addStep(fmt.Sprintf("%s_%dx%dx%d", kind, a.pixels, a.weights.count/p.Cols, p.Cols), a, reads, a.out.buffer)
	s.work = workOf(a.pixels, a.weights.count)
	return out
}

type product struct {
	inputs        addressList
	pixels        int
	out, residual operand
	// loneTable is where a worker keeps the addresses for a lone row, if they never change, and otherwise -1.
	loneTable int
	// line is the input, if its pixels can be taken in pairs.
	line *buffer

	// Until they are packed, later steps can still be folded into these.
	matrixForm
	weights weights
	matrix  *kernels.Matrix
	// byteScales are the columns' scales, if the weights are bytes.
	byteScales []float64
}

func (p *product) pack(shared *packing) int {
	p.matrix, p.weights = shared.matrix(p.weights, p.matrixForm), weights{}
	return p.matrix.Bytes()
}

func (p *product) run(w *Worker, rows span) {
	most := max(len(w.table)/p.inputs.count, 1)
	if p.pixels > 1 && !p.sliding && (rows.stride > 1 || (p.residual.buffer != nil && p.residual.words != p.out.words)) {
		most = 1 // The pixels of several rows are not evenly spaced.
	}
	for done := 0; done < rows.count; done += most {
		part := span{rows.first + done*rows.stride, min(most, rows.count-done), rows.stride}
		if p.sliding {
			p.slide(w, part)
			continue
		}
		out, residual := w.rows(p.out, part), kernels.Rows{}
		if p.residual.buffer != nil {
			residual = w.rows(p.residual, part)
		}
		if p.pixels > 1 {
			out.Stride, residual.Stride = p.cols, p.cols
		}
		if w.spreads {
			w.multiply(p.matrix, out, p.addresses(w, part), residual, part.count*p.pixels, 0)
		} else {
			p.matrix.Apply(out, p.addresses(w, part), residual, part.count*p.pixels)
		}
	}
}

// maxLoneTables bounds the addresses that a worker keeps.
const maxLoneTables = 1 << 15

func (b *Builder) loneTableFor(reads []*buffer, count int) int {
	used := &b.model.sizes.loneTables
	if *used+count > maxLoneTables || slices.ContainsFunc(reads, func(buf *buffer) bool { return buf.kind == indirect }) {
		return -1
	}
	*used += count
	return *used - count
}

// addresses spares one stream the filling of tables, which takes a quarter of a small convolution's time.
func (p *product) addresses(w *Worker, rows span) []*float32 {
	if p.loneTable < 0 || rows.first > 0 || rows.count > 1 {
		return p.inputs.fill(w, rows)
	}
	table := w.loneTables[p.loneTable:][:p.inputs.count]
	if table[0] == 0 {
		copy(pointers(table), p.inputs.fill(w, rows))
	}
	return pointers(table)
}
