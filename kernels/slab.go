package kernels

import "github.com/pulsed/pulsed/internal/memory"

// SizeInSlab returns how many bytes MoveTo takes.
func (m *Matrix) SizeInSlab() (bytes int) {
	for _, p := range m.panels {
		bytes += memory.SizeInSlab(4*len(p.bias)) + memory.SizeInSlab(4*len(p.slope)) + memory.SizeInSlab(4*len(p.weights))
	}
	return bytes
}

// MoveTo puts the weights in a slab, in the order in which they are read. It must come before any Apply.
func (m *Matrix) MoveTo(slab *memory.Slab) {
	for i := range m.panels {
		p := &m.panels[i]
		p.bias, p.slope, p.weights = memory.Move(slab, p.bias), memory.Move(slab, p.slope), memory.Move(slab, p.weights)
	}
	m.prefetchOwnPanels()
}

// SizeInSlab returns how many bytes MoveTo takes.
func (m *IntMatrix) SizeInSlab() (bytes int) {
	for _, p := range m.panels {
		bytes += memory.SizeInSlab(len(p.weights))
	}
	if s := m.skipped(); s != nil {
		bytes += memory.SizeInSlab(len(s.weights))
	}
	return bytes
}

// MoveTo puts the weights in a slab, in the order in which they are read. It must come before any Precede or Apply.
func (m *IntMatrix) MoveTo(slab *memory.Slab) {
	for i := range m.panels {
		m.panels[i].weights = memory.Move(slab, m.panels[i].weights)
	}
	if s := m.skipped(); s != nil {
		s.weights = memory.Move(slab, s.weights)
	}
}
