package plan

import (
	"slices"

	"github.com/pulsed/pulsed/internal/memory"
	"github.com/pulsed/pulsed/kernels"
	"github.com/pulsed/pulsed/pulse/strided"
)

// weights says where a step's weights lie among the graph's constants. They are read only when the step is
// packed, so that one step's at most are ever held in a third form.
type weights struct {
	pieces      []piece
	count, size int
	// scales are those of later steps, which were fused into the step. They apply to each row, in order.
	scales []scaling
}

type scaling struct {
	op      kernels.Op
	columns []float32
}

func (b *Builder) weightsOf(v View) weights {
	return weights{pieces: slices.Collect(b.pieces(v)), count: v.Len(), size: v.Size}
}

// packing is what the steps share while their weights are packed.
type packing struct {
	spare        []float32
	matrices     map[matrixKey][]earlierMatrix
	byteMatrices map[matrixKey][]earlierBytes
	// reused is set once the step at hand has taken an earlier step's matrix.
	reused bool
}

// values returns the weights as words, which must be left unchanged, and are valid until the next call.
func (p *packing) values(w weights) []float32 {
	first, words := w.pieces[0], wordsFor(w.count, w.size)
	start := int(first.Start) * w.size
	if len(w.pieces) == 1 && len(first.Axes) == 1 && first.Axes[0].Stride == 1 && start%wordBytes == 0 && w.scales == nil {
		return first.data[start/wordBytes:][:words]
	}
	if len(p.spare) < words {
		p.spare = make([]float32, words)
	}
	values := p.spare[:words]
	for _, part := range w.pieces {
		gatherElements(values, part.data, part.Block, w.size, false)
	}
	for _, s := range w.scales {
		combine(values, s.op, s.columns)
	}
	return values
}

// A matrixKey is the same for equal weights. It holds their address as a number, so that they can be freed.
type matrixKey struct {
	address uintptr
	count   int
}

type earlierMatrix struct {
	block  strided.Block
	form   matrixForm
	matrix *kernels.Matrix
}

// matrix packs float weights, unless an earlier step has done so in the same way, as those of an unrolled loop have.
func (p *packing) matrix(w weights, form matrixForm) *kernels.Matrix {
	if len(w.pieces) > 1 || w.scales != nil {
		return form.pack(p.values(w))
	}
	key, block := matrixKey{addressOf(w.pieces[0].data), w.count}, w.pieces[0].Block
	for _, earlier := range p.matrices[key] {
		if earlier.block.Start == block.Start && slices.Equal(earlier.block.Axes, block.Axes) && earlier.form.equal(form) {
			p.reused = true
			return earlier.matrix
		}
	}
	matrix := form.pack(p.values(w))
	p.matrices[key] = append(p.matrices[key], earlierMatrix{block, form, matrix})
	return matrix
}

// matrixForm is all but the weights that decides how they are packed.
type matrixForm struct {
	segments             []int
	cols                 int
	depthwise, asWritten bool
	finish               kernels.Finish
	sliding              bool // a depthwise product reads whole lines
}

func (f matrixForm) pack(values []float32) *kernels.Matrix {
	switch {
	case f.sliding:
		return kernels.PackSliding(values, len(f.segments)/kernels.SlidingTaps, f.cols, f.finish)
	case f.depthwise:
		return kernels.PackDepthwise(values, len(f.segments), f.cols, f.finish)
	case f.asWritten && slices.Min(values) < 0: // The terms of a filter bank do not cancel.
		return kernels.PackInOrder(values, f.segments, f.cols, f.finish)
	}
	return kernels.PackMatrix(values, f.segments, f.cols, f.finish)
}

func (f matrixForm) equal(other matrixForm) bool {
	sameBits := func(x, y []float32) bool { return slices.Equal(memory.As[uint32](x), memory.As[uint32](y)) }
	a, b := f.finish, other.finish
	return slices.Equal(f.segments, other.segments) && f.cols == other.cols && f.depthwise == other.depthwise && f.sliding == other.sliding &&
		f.asWritten == other.asWritten &&
		a.Clamp == b.Clamp && a.Then == b.Then && a.Ramp == b.Ramp && sameBits(a.Bias, b.Bias) && sameBits(a.Slope, b.Slope) &&
		sameBits([]float32{a.Min, a.Max}, []float32{b.Min, b.Max})
}

// A packer is an action with constants to prepare. pack lets go of their source, and returns the bytes of its weights.
type packer interface{ pack(*packing) int }

// pack packs each step's weights. If nothing else holds the graph, its constants are freed as it goes.
func (b *Builder) pack() {
	b.buffers = slices.DeleteFunc(b.buffers, func(buf *buffer) bool {
		if buf.kind != constant {
			return false
		}
		buf.readers = nil
		return true
	})
	b.packing.matrices = map[matrixKey][]earlierMatrix{}
	for _, p := range b.model.phases {
		for _, s := range p.steps {
			if a, packs := s.action.(packer); packs {
				b.packing.reused = false
				s.weights += a.pack(&b.packing)
				s.sharesWeights = b.packing.reused
				memory.Reclaim()
			}
		}
	}
}
