package plan

import "github.com/pulsed/pulsed/kernels"

// cachedWeights is about the most bytes of weights that stay in L2 from one round to the next.
const cachedWeights = 2 << 20

func (m *Model) weightBytes() (bytes int) {
	for _, s := range m.Steps() {
		bytes += s.WeightBytes
	}
	return bytes
}

// prefetchWeights has each product with byte weights fetch those of the next, if they come from further away.
func (m *Model) prefetchWeights() {
	if m.weightBytes() <= cachedWeights {
		return
	}
	var matrices []*kernels.IntMatrix
	for _, p := range m.phases {
		for _, s := range p.steps {
			if a, ok := s.action.(*byteProduct); ok && !a.depthwise && a.multipliesIntegers() {
				matrices = append(matrices, a.packed)
			}
		}
	}
	for i, matrix := range matrices {
		matrix.Precede(matrices[(i+1)%len(matrices)])
	}
}
