package plan

import (
	"fmt"
	"reflect"
	"slices"
	"unsafe"

	"github.com/pulsed/pulsed/internal/memory"
	"github.com/pulsed/pulsed/kernels"
	"github.com/pulsed/pulsed/pulse/strided"
)

// byteProduct is the step of a product whose weights are bytes. If it gives floats, later steps are folded
// into it as into any product.
type byteProduct struct {
	product
	byteMatrix
	// rowBytes is the size of one output pixel.
	rowBytes int
}

// A byteMatrix runs a kernel that needs scratch memory.
type byteMatrix struct {
	// arithmetic has no weights, and lasts until they are packed.
	arithmetic *kernels.IntProduct
	packed     *kernels.IntMatrix
	sizes      *workerSizes
}

// byteProduct is Product for weights that are bytes.
func (b *Builder) byteProduct(p Product) View {
	arithmetic := *p.Bytes
	arranged := b.arrange(b.withZeroPoints(p))
	size, pixels := arithmetic.Result.Type.Size(), p.outputPixels()
	a := &byteProduct{byteMatrix: byteMatrix{arithmetic: &arithmetic, sizes: &b.model.sizes}, rowBytes: p.Cols * size}
	a.pixels, a.weights = pixels, b.weightsOf(arranged.weights)
	a.matrixForm = matrixForm{segments: arranged.segments, cols: p.Cols, depthwise: p.Depthwise, finish: kernels.Finish{Bias: slices.Clone(p.Bias)}}
	a.out = operand{b.newBuffer(scratch, wordsFor(pixels*p.Cols, size)), 0}
	reads := b.addressing(&a.inputs, arranged.starts, wordsFor(slices.Max(a.segments), p.Input.Size))
	kind, out := "matmul", viewOf(a.out.buffer, pixels*p.Cols, size)
	if order := arranged.order; p.Depthwise {
		// Its columns come in the order in which it reads the channels.
		kind, out = "depthwise", out.Pick(strided.Along(pixels, p.Cols, 1, order.Order()))
		a.finish.Bias, arithmetic.Bias = reordered(p.Bias, order), reordered(arithmetic.Bias, order)
		arithmetic.WeightZeros, arithmetic.Result.Scales = reordered(arithmetic.WeightZeros, order), reordered(arithmetic.Result.Scales, order)
	}
	a.loneTable = b.loneTableFor(reads, a.inputs.count)
	a.byteScales = arithmetic.Result.Scales
	name := fmt.Sprintf("%s_%s_%dx%dx%d", kind, typesOf(&arithmetic), pixels, a.weights.count/p.Cols, p.Cols)
	b.addStep(name, a, reads, a.out.buffer).work = workOf(pixels, a.weights.count)
	return out
}

// absorbIntoScales is absorbColumns for a factor or a divisor, which the bytes themselves cannot take.
func (p *product) absorbIntoScales(op kernels.Op, values []float32) bool {
	if !p.linear() || p.residual.buffer != nil || !within(values, 1/largestScale, largestScale) || slices.Min(values) < 0 {
		return false
	}
	combine(p.finish.Bias, op, values)
	for col, value := range values {
		if op == kernels.Div {
			value = 1 / value
		}
		p.byteScales[col] *= float64(value)
	}
	return true
}

// typesOf names a product's input and weights. Rows of floats that it rounds are "dynamic".
func typesOf(p *kernels.IntProduct) string {
	names := [...]string{kernels.Int8: "i8", kernels.Uint8: "u8", kernels.Int16: "i16", kernels.Uint16: "u16", kernels.Float32: "f32"}
	if p.Input == kernels.Float32 && !p.KeepFloat {
		return "dynamic_" + names[p.WeightType]
	}
	return names[p.Input] + names[p.WeightType]
}

// reordered takes a list with a value for each column, or nil.
func reordered[T any](values []T, order strided.Seq) []T {
	moved := slices.Clone(values)
	for i := range moved {
		moved[i] = values[order.At(i)]
	}
	return moved
}

// withZeroPoints turns the padding into a pixel of the input's zero point, unless that is 0. Zero bits are
// then a count like any other, so taps that meet only them must stay.
func (b *Builder) withZeroPoints(p Product) Product {
	if p.Bytes.InputZero == 0 {
		return p
	}
	p = p.withoutPaddingTaps()
	if least, _ := p.Pixels.Bounds(); least == Padding {
		pixel := memory.As[byte](slices.Repeat([]uint16{uint16(p.Bytes.InputZero)}, p.Channels))
		if p.Input.Size == 1 {
			pixel = slices.Repeat([]byte{byte(p.Bytes.InputZero)}, p.Channels)
		}
		p.Input, p.Pixels = Concat(b.Constant(pixel, p.Input.Size), p.Input), p.Pixels.Plus(1)
	}
	return p
}

func (a *byteProduct) pack(shared *packing) int {
	a.byteMatrix.pack(shared, a.weights, a.matrixForm)
	a.weights, a.byteScales, a.finish = weights{}, nil, kernels.Finish{}
	return a.packed.Bytes()
}

type earlierBytes struct {
	block      strided.Block
	form       matrixForm
	arithmetic kernels.IntProduct
	packed     *kernels.IntMatrix
}

// pack shares the matrix of an earlier step, if that is the same, as those of an unrolled loop are.
func (m *byteMatrix) pack(shared *packing, w weights, form matrixForm) {
	arithmetic := *m.arithmetic
	arithmetic.Cols, arithmetic.Finish, m.arithmetic = form.cols, form.finish, nil
	key, block, whole := matrixKey{addressOf(w.pieces[0].data), w.count}, w.pieces[0].Block, len(w.pieces) == 1
	for _, earlier := range shared.byteMatrices[key] {
		if whole && reflect.DeepEqual(earlier, earlierBytes{block, form, arithmetic, earlier.packed}) {
			m.packed, shared.reused = earlier.packed, true
			return
		}
	}
	filled := arithmetic
	filled.Weights = memory.As[byte](shared.values(w))
	if form.depthwise {
		m.packed = kernels.PackIntDepthwise(filled, len(form.segments))
	} else {
		m.packed = kernels.PackIntMatrix(filled, form.segments)
	}
	m.sizes.temporary = max(m.sizes.temporary, wordsFor(m.packed.Scratch(), 1))
	if shared.byteMatrices == nil {
		shared.byteMatrices = map[matrixKey][]earlierBytes{}
	}
	if whole {
		shared.byteMatrices[key] = append(shared.byteMatrices[key], earlierBytes{block, form, arithmetic, m.packed})
	}
}

func (m *byteMatrix) apply(w *Worker, dst kernels.ByteRows, table []*float32, residual kernels.Rows, rows int) {
	if w.spreads {
		w.multiplyBytes(m.packed, dst, bytePointers(table), residual, rows)
		return
	}
	m.packed.Apply(dst, bytePointers(table), residual, rows, memory.As[byte](w.temporary))
}

func bytePointers(table []*float32) []*byte {
	return unsafe.Slice((**byte)(unsafe.Pointer(unsafe.SliceData(table))), len(table))
}

func inBytes(rows kernels.Rows) kernels.ByteRows {
	return kernels.ByteRows{Data: memory.As[byte](rows.Data), Stride: wordBytes * rows.Stride}
}

func (a *byteProduct) run(w *Worker, rows span) {
	if rows.count == 1 {
		a.runRows(w, rows, a.addresses(w, rows))
		return
	}
	most := max(len(w.table)/a.inputs.count, 1)
	if a.pixels > 1 && (rows.stride > 1 || a.pixels*a.rowBytes != a.out.words*wordBytes || (a.residual.buffer != nil && a.residual.words != a.out.words)) {
		most = 1 // The pixels of several rows are not evenly spaced.
	}
	for done := 0; done < rows.count; done += most {
		part := span{rows.first + done*rows.stride, min(most, rows.count-done), rows.stride}
		a.runRows(w, part, a.inputs.fill(w, part))
	}
}

func (a *byteProduct) runRows(w *Worker, rows span, table []*float32) {
	out, residual := inBytes(w.rows(a.out, rows)), kernels.Rows{}
	if a.residual.buffer != nil {
		residual = w.rows(a.residual, rows)
	}
	if a.pixels > 1 {
		out.Stride, residual.Stride = a.rowBytes, a.cols
	}
	a.apply(w, out, table, residual, rows.count*a.pixels)
}
