package plan

import (
	"github.com/pulsed/pulsed/internal/memory"
	"github.com/pulsed/pulsed/kernels"
)

// A productCut says how a product is shared out.
type productCut struct {
	rows      int
	byColumns bool
}

// cutProduct prefers rows if there are many. Otherwise each core should read only its own columns' weights.
func (w *Worker) cutProduct(rows, bytes, panels int) (_ productCut, parts int) {
	parts = w.partsFor(float64(max(rows, weightWork)) * float64(bytes/wordBytes))
	if rows >= parts*leastPartRows || panels < 2 {
		return productCut{rows, false}, min(parts, rows)
	}
	return productCut{rows, true}, min(parts, panels)
}

// rowsOf returns a part's first row and its count of rows, which is whole tiles where there are enough.
func (c productCut) rowsOf(part, parts int) (first, count int) {
	unit := 1
	if c.rows >= parts*leastPartRows {
		unit = tileRows
	}
	from, to := partOf((c.rows+unit-1)/unit, part, parts)
	return from * unit, min(to*unit, c.rows) - from*unit
}

func rowsFrom(r kernels.Rows, first int) kernels.Rows {
	if r.Data != nil {
		r.Data = r.Data[first*r.Stride:]
	}
	return r
}

type floatTask struct {
	productCut
	matrix        *kernels.Matrix
	dst, residual kernels.Rows
	table         []*float32
	turn          int
}

// multiply is Matrix.ApplyInTurn, for a table that has just the rows' addresses.
func (w *Worker) multiply(m *kernels.Matrix, dst kernels.Rows, table []*float32, residual kernels.Rows, rows, turn int) {
	cut, parts := w.cutProduct(rows, m.Bytes(), m.Panels())
	if parts < 2 {
		m.ApplyInTurn(dst, table, residual, rows, turn)
		return
	}
	w.spreading.floats = floatTask{cut, m, dst, residual, table, turn}
	w.spread(&w.spreading.floats, parts)
}

func (t *floatTask) runPart(_ *Worker, part, parts int) {
	if t.byColumns {
		t.matrix.ApplyPart(t.dst, t.table, t.residual, t.rows, t.turn, part, parts)
		return
	}
	first, count := t.rowsOf(part, parts)
	t.matrix.Apply(rowsFrom(t.dst, first), t.table[len(t.table)/t.rows*first:], rowsFrom(t.residual, first), count)
}

type byteTask struct {
	productCut
	matrix   *kernels.IntMatrix
	dst      kernels.ByteRows
	residual kernels.Rows
	table    []*byte
}

// multiplyBytes is multiply for weights that are bytes.
func (w *Worker) multiplyBytes(m *kernels.IntMatrix, dst kernels.ByteRows, table []*byte, residual kernels.Rows, rows int) {
	cut, parts := w.cutProduct(rows, m.Bytes(), m.Panels())
	if parts < 2 {
		m.Apply(dst, table, residual, rows, memory.As[byte](w.temporary))
		return
	}
	w.spreading.bytes = byteTask{cut, m, dst, residual, table}
	w.spread(&w.spreading.bytes, parts)
}

func (t *byteTask) runPart(w *Worker, part, parts int) {
	scratch := memory.As[byte](w.temporary)
	if t.byColumns {
		t.matrix.ApplyPart(t.dst, t.table, t.residual, t.rows, scratch, &w.spreading.intPart, part, parts)
		return
	}
	first, count := t.rowsOf(part, parts)
	dst := kernels.ByteRows{Data: t.dst.Data[first*t.dst.Stride:], Stride: t.dst.Stride}
	t.matrix.Apply(dst, t.table[len(t.table)/t.rows*first:], rowsFrom(t.residual, first), count, scratch)
}
