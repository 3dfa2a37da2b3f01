package plan

import (
	"slices"

	"github.com/pulsed/pulsed/internal/memory"
	"github.com/pulsed/pulsed/kernels"
)

const (
	// nearWeights is about the most bytes of weights that L1 serves well.
	nearWeights = 96 << 10
	// cachedWeights is about the most bytes of weights that stay in L2 from one round to the next.
	cachedWeights = 2 << 20
	// gatheredBytes bounds a slab. A larger model must not hold its weights twice, even while it loads.
	gatheredBytes = 8 << 20
)

type packedMatrix interface {
	SizeInSlab() int
	MoveTo(*memory.Slab)
}

// matricesOf returns those of an action, in the order of use.
func matricesOf(a action) (matrices []packedMatrix) {
	var floats []*kernels.Matrix
	switch a := a.(type) {
	case *byteProduct:
		return []packedMatrix{a.packed}
	case *product:
		floats = append(floats, a.matrix)
	case *recurrence:
		if a.bytes.packed != nil {
			return []packedMatrix{a.bytes.packed}
		} else if a.matrix != nil {
			floats = append(floats, a.matrix)
		}
	case *staggered:
		floats = append(slices.Clone(a.groups[:]), a.matrix)
	case *winograd:
		floats = a.matrices[:]
		if a.short != nil {
			matrices = append(matrices, a.short)
		}
	}
	for _, matrix := range floats {
		matrices = append(matrices, matrix)
	}
	return matrices
}

func (m *Model) weightBytes() (bytes int) {
	for _, s := range m.Steps() {
		bytes += s.WeightBytes
	}
	return bytes
}

// skipZeros spares small models the weights that a single row multiplies by zero, if they wait for those.
func (m *Model) skipZeros() {
	if bytes := m.weightBytes(); bytes <= nearWeights || 2*bytes > gatheredBytes {
		return
	}
	for _, p := range m.phases {
		for _, s := range p.steps {
			if isSmallByteProduct(s) {
				s.action.(*byteProduct).packed.SkipZeros()
			}
		}
	}
}

// gatherWeights lays all matrices end to end, with one arena behind them. What the CPU fetches past the
// end of one is then the next, and a round touches few pages.
func (m *Model) gatherWeights() {
	var matrices []packedMatrix
	size, seen := memory.SizeInSlab(wordBytes*m.sizes.arena), map[packedMatrix]bool{}
	for _, p := range m.phases {
		for _, s := range p.steps {
			for _, matrix := range matricesOf(s.action) {
				if !seen[matrix] {
					matrices, size, seen[matrix] = append(matrices, matrix), size+matrix.SizeInSlab(), true
				}
			}
		}
	}
	if len(matrices) == 0 || size > gatheredBytes {
		return
	}
	slab := memory.NewSlab(size)
	for _, matrix := range matrices {
		matrix.MoveTo(slab)
	}
	m.slab.Store(slab)
}

func (m *Model) newArena() []float32 {
	if slab := m.slab.Swap(nil); slab != nil {
		return memory.Take[float32](slab, m.sizes.arena)
	}
	return aligned(m.sizes.arena)
}

// prefetchWeights has each dense product fetch the weights of the next, if they do not all stay in the cache.
func (m *Model) prefetchWeights() {
	if m.weightBytes() <= cachedWeights {
		return
	}
	var floats []*kernels.Matrix
	var bytes []*kernels.IntMatrix
	for _, p := range m.phases {
		for _, s := range p.steps {
			if a, isProduct := s.action.(*product); isProduct && a.depthwise {
				continue
			}
			if a, ofBytes := s.action.(*byteProduct); ofBytes && !a.depthwise && a.multipliesIntegers() {
				bytes = append(bytes, a.packed)
			}
			for _, matrix := range matricesOf(s.action) {
				if matrix, ofFloats := matrix.(*kernels.Matrix); ofFloats {
					floats = append(floats, matrix)
				}
			}
		}
	}
	for i, matrix := range floats {
		matrix.Precede(floats[(i+1)%len(floats)])
	}
	for i, matrix := range bytes {
		matrix.Precede(bytes[(i+1)%len(bytes)])
	}
}
