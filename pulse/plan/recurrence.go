package plan

import (
	"fmt"

	"github.com/pulsed/pulsed/kernels"
)

// Recurrence is an LSTM or GRU that runs within one row, for one step or many.
type Recurrence struct {
	LSTM, Backward bool
	// Gates is [lanes][steps][gates×Hidden]: the input's share of each gate, with its bias.
	// Lanes are independent sequences.
	Gates        View
	Lanes, Steps int
	Hidden       int
	// H and C are [lanes][Hidden]: the state before the first step.
	H, C View
	// Weights is constant and [Hidden][gates×Hidden], and Bias its own bias.
	Weights View
	Bias    []float32
	// Bytes is as in a Product, and only for an LSTM.
	Bytes *kernels.IntProduct
}

type recurrence struct {
	lstm, backward             bool
	lanes, steps, hidden, wide int
	weights                    weights // until they are packed
	bias                       []float32
	matrix                     *kernels.Matrix
	bytes                      byteMatrix        // in its place
	small                      *kernels.SmallGRU // or this
	gates, h0, c0              operand
	h, c, mixed                operand
}

// Recur returns every step's state as [lanes][steps][Hidden] and, for an LSTM, the last cell state.
func (b *Builder) Recur(r Recurrence) (h, c View) {
	r.H = b.withStateChannelsLast(Product{Input: r.H, Channels: r.Hidden})
	a := &recurrence{lstm: r.LSTM, backward: r.Backward, lanes: r.Lanes, steps: r.Steps, hidden: r.Hidden, wide: r.Weights.Len() / r.Hidden}
	a.weights, a.bias = b.weightsOf(r.Weights), r.Bias
	a.bytes = byteMatrix{arithmetic: r.Bytes, sizes: &b.model.sizes}
	a.gates, a.h0 = b.lanesOf(r.Gates, r.Lanes), b.lanesOf(r.H, r.Lanes)
	a.h = operand{b.newBuffer(scratch, r.Lanes*r.Steps*r.Hidden), 0}
	a.mixed = operand{b.newBuffer(scratch, r.Lanes*a.wide), 0}
	name, reads, writes := "gru", []*buffer{a.gates.buffer, a.h0.buffer}, []*buffer{a.h.buffer, a.mixed.buffer}
	if r.LSTM {
		a.c0, a.c = b.lanesOf(b.asStored(r.C), r.Lanes), operand{b.newBuffer(scratch, r.Lanes*r.Hidden), 0}
		name, reads, writes = "lstm", append(reads, a.c0.buffer), append(writes, a.c.buffer)
		c = floatsOf(a.c.buffer)
	}
	if r.Bytes != nil {
		name += "_" + typesOf(r.Bytes)
	}
	b.model.sizes.table = max(b.model.sizes.table, tableEntries, r.Lanes)
	b.addStep(fmt.Sprintf("%s_%dx%dx%d", name, r.Lanes, r.Steps, r.Hidden), a, reads, writes...).work = workOf(r.Lanes*r.Steps, r.Weights.Len())
	return floatsOf(a.h.buffer), c
}

func (a *recurrence) pack(shared *packing) int {
	form := matrixForm{segments: []int{a.hidden}, cols: a.wide, finish: kernels.Finish{Bias: a.bias}}
	if a.bytes.arithmetic != nil {
		a.bytes.pack(shared, a.weights, form)
		a.weights = weights{}
		return a.bytes.packed.Bytes()
	}
	if !a.lstm && a.hidden <= lineWords {
		a.small = kernels.NewSmallGRU(shared.values(a.weights), a.bias, a.hidden)
	}
	if a.small != nil {
		a.weights = weights{}
		return a.small.Bytes()
	}
	a.matrix, a.weights = shared.matrix(a.weights, form), weights{}
	return a.matrix.Bytes()
}

// lanesOf places v so that its lanes are evenly spaced, from row to row too.
func (b *Builder) lanesOf(v View, lanes int) operand {
	if lanes == 1 && !b.touches(v, func(buf *buffer) bool { return buf.kind == indirect }) {
		return b.dense(v)
	}
	return operand{b.packed(v), 0}
}

func (a *recurrence) run(w *Worker, rows span) {
	most := len(w.table) / a.lanes
	if a.lanes > 1 && rows.stride > 1 {
		most = 1
	}
	for done := 0; done < rows.count; done += most {
		a.runLanes(w, span{rows.first + done*rows.stride, min(most, rows.count-done), rows.stride})
	}
}

func (a *recurrence) runLanes(w *Worker, rows span) {
	lanes := func(o operand) kernels.Rows {
		found := w.rows(o, rows)
		if a.lanes > 1 {
			found.Stride = o.words / a.lanes
		}
		return found
	}
	count, steps := rows.count*a.lanes, max(a.steps, w.alongTime)
	gates, all, before := lanes(a.gates), lanes(a.h), lanes(a.h0)
	if a.small != nil {
		a.small.Run(all, gates, before, count, steps, a.backward)
		return
	}
	mixed := lanes(a.mixed)
	var cell, cellBefore kernels.Rows
	if a.lstm {
		cell, cellBefore = lanes(a.c), lanes(a.c0)
	}
	table := w.table[:count]
	for i := range steps {
		if a.backward {
			i = steps - 1 - i
		}
		for lane, address := 0, addressOf(before.Data); lane < count; lane++ {
			table[lane] = address + uintptr(4*lane*before.Stride)
		}
		in := kernels.Rows{Data: gates.Data[i*a.wide:], Stride: gates.Stride}
		h := kernels.Rows{Data: all.Data[i*a.hidden:], Stride: all.Stride}
		if a.lstm {
			if a.matrix != nil {
				a.mix(w, mixed, table, in, rows.first+i)
			} else {
				a.bytes.apply(w, inBytes(mixed), pointers(table), in, count)
			}
			kernels.LSTMCell(h, cell, mixed, cellBefore, count, a.hidden)
		} else {
			a.mix(w, mixed, table, kernels.Rows{}, rows.first+i)
			kernels.GRUCell(h, in, mixed, before, count, a.hidden)
		}
		before, cellBefore = h, cell
		if a.lstm && w.alongTime > 0 {
			cell.Data = cell.Data[a.hidden:] // Each row has its own.
		}
	}
}

// mix multiplies each lane's state by the weights.
func (a *recurrence) mix(w *Worker, dst kernels.Rows, table []uintptr, residual kernels.Rows, turn int) {
	if w.spreads {
		w.multiply(a.matrix, dst, pointers(table), residual, len(table), turn)
		return
	}
	a.matrix.ApplyInTurn(dst, pointers(table), residual, len(table), turn)
}
