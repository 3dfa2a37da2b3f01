package kernels

// Several cores share a product by taking a range of its panels each. Every sum is still made by one tile, so
// the results are those of Apply, bit for bit.

// Panels returns the most parts that ApplyPart can make.
func (m *Matrix) Panels() int {
	if m.band.blocks != nil {
		return 1
	}
	return len(m.panels)
}

// ApplyPart is ApplyInTurn for one of so many parts of the columns.
func (m *Matrix) ApplyPart(dst Rows, src []*float32, residual Rows, rows, turn, part, parts int) {
	first, end := len(m.panels)*part/parts, len(m.panels)*(part+1)/parts
	own := *m
	own.panels, own.twins = m.panels[first:end], min(max(m.twins-first, 0), end-first)/2*2
	own.then, own.ramp = Identity, SoftRamp{}
	own.ApplyInTurn(dst, src, residual, rows, turn)
	last := &m.panels[end-1]
	column := m.panels[first].offset / 4
	m.applyFunctions(dst.from(0, column), rows, last.offset/4+last.cols-column)
}

// Panels returns the most parts that ApplyPart can make.
func (m *IntMatrix) Panels() int {
	if depthwise := m.gather == 0 && m.quantize == 0; depthwise || m.routine == 0 {
		return 1
	}
	// Columns that fill no vector stay with the panel before them.
	count := 0
	for count < len(m.panels) && m.panels[count].first+active.lanes <= m.cols && (count == 0 || m.panels[count].first > 0) {
		count++
	}
	return max(count, 1)
}

// IntPart is the memory in which one core holds its part of an IntMatrix.
type IntPart struct {
	matrix IntMatrix
	panels []intPanel
	ahead  []uintptr
}

// ApplyPart is Apply for one of so many parts of the columns. Each part needs a scratch of its own.
func (m *IntMatrix) ApplyPart(dst ByteRows, src []*byte, residual Rows, rows int, scratch []byte, room *IntPart, part, parts int) {
	panels := m.Panels()
	first, end := panels*part/parts, panels*(part+1)/parts
	from, to := m.panels[first].first, m.cols
	withColumns := len(m.panels)
	if m.weightZeros.multipliers != nil {
		withColumns-- // The last adds up each row's inputs, which every part needs.
	}
	if end < panels {
		to = m.panels[end].first
	} else {
		end = withColumns
	}

	room.panels = append(append(room.panels[:0], m.panels[first:end]...), m.panels[withColumns:]...)
	for i := range end - first {
		room.panels[i].offset -= 4 * from
	}
	own := &room.matrix
	*own = *m
	own.panels, own.cols, own.oneRow = room.panels, to-from, nil
	if m.ahead != nil {
		room.ahead = append(append(room.ahead[:0], m.ahead[first:end]...), m.ahead[withColumns:]...)
		own.ahead = room.ahead
	}
	own.columns.keep(from, to)
	own.weightZeros.keep(from, to)
	if m.floats.Slope != nil {
		own.floats.Slope = m.floats.Slope[from:to]
	}
	if residual.Data != nil {
		residual = residual.from(0, from)
	}
	own.Apply(dst.from(0, from<<m.element.shift()), src, residual, rows, scratch)
}

// keep cuts the lists to the whole vectors that hold a range of the columns.
func (c *columnConstants) keep(from, to int) {
	to = roundUp(to, active.lanes)
	c.multipliers, c.halves, c.shifts, c.powers = cut(c.multipliers, from, to), cut(c.halves, from, to), cut(c.shifts, from, to), cut(c.powers, from, to)
	c.scales, c.biases, c.scales64 = cut(c.scales, from, to), cut(c.biases, from, to), cut(c.scales64, from, to)
}

func cut[T any](list []T, from, to int) []T {
	if list == nil {
		return nil
	}
	return list[from:to]
}
