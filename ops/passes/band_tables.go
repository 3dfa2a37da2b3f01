package passes

import (
	"math"
	"slices"

	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/position"
)

// A locator returns the offset in a tensor of one element of a T×T wire, or -1. Line counts the heads
// and whatever other axes the wire has.
type locator func(line, row, column int) int

// tracerOfWindow returns a tracer for the places within the band's window.
func (b *band) tracerOfWindow() *tracer {
	return newTracer(b.space.Band(b.window.Index, b.window.Index.Plus(b.window.Size-1)))
}

// reachInWindow returns the reach of a wire's taps, which move with the window.
func (b *band) reachInWindow(t *tracer, u matrixWire) position.Reach {
	return reachOf(t, u).Join(t.Row().Through(b.window.Index).Reach())
}

// bandTable returns the band of a positional wire as a table that repeats, or nil.
func (b *band) bandTable(u matrixWire) *pulse.Wire {
	t := b.tracerOfWindow()
	p, fit := b.probeFor(t, b.reachInWindow(t, u), u.Wire)
	if p == nil {
		return nil
	}
	rank, w := len(u.Shape), u.Wire
	order := slices.DeleteFunc(opkit.Iota(rank), func(axis int) bool { return axis == rank+u.row || axis == rank+u.column })
	order = append(order, rank+u.row, rank+u.column)
	if !slices.IsSorted(order) {
		w = w.Then(tensor.Transpose(order...))
	}
	value, err := p.value(w)
	if err != nil {
		return nil
	}
	shape := p.shapeOf(w)
	table := b.periodicTable(p, fit, value, shape[:rank-2], func(line, row, column int) int { return (line*shape[rank-2]+row)*shape[rank-1] + column })
	if table == nil {
		return nil
	}
	back := make([]int, rank)
	for place, axis := range order {
		back[axis] = place
	}
	return table.Then(tensor.MoveAxis(0, -2)).Then(tensor.Transpose(back...))
}

// findRelativeProduct returns the product of queries and a positional table whose elements u only
// rearranges, or nil. That is how relative positions are scored: for all distances at once, and
// then shifted or gathered into place.
func (b *band) findRelativeProduct(u matrixWire) *pulse.Wire {
	for w := u.Wire; w.Node != nil && u.matrixAxes == (matrixAxes{-2, -1}); {
		signals := slices.DeleteFunc(slices.Clone(w.Node.Inputs), b.positions.has)
		if len(signals) != 1 {
			break
		}
		switch w.Node.Op.(type) {
		case tensor.MatMulOp:
			queries, lines := w.Node.Inputs[0], len(w.Shape)-2
			if signals[0] == queries && slices.Equal(timeAxes(queries), []int{-2}) && w.TimeAxis() == lines &&
				w.Shape[lines].Equal(b.rows) && sizesAroundTime(w)[0] == sizesAroundTime(u.Wire)[0] {
				return w
			}
		case tensor.ConcatOp:
			w = signals[0]
			continue
		case tensor.ReshapeOp, tensor.TransposeOp, tensor.SliceOp, tensor.PadOp, tensor.GatherOp, tensor.GatherElementsOp:
			if signals[0] == w.Node.Inputs[0] {
				w = signals[0]
				continue
			}
		}
		break
	}
	return nil
}

// firstTag is the bits of a float32 so small that no model holds it, or those after it, as a constant.
// Tags count up from it, so that each element of a tensor can be recognised after it has been moved.
const firstTag = 0x10000000

// relativeProduct multiplies each query with just the table's columns that end up in its band.
// It finds them by sending a tag for each element of the product through the rearrangement.
func (b *band) relativeProduct(u matrixWire) *pulse.Wire {
	product := b.findRelativeProduct(u)
	queries, table := product.Node.Inputs[0], product.Node.Inputs[1]
	rank, inner := len(product.Shape), queries.Shape[len(queries.Shape)-1]
	table = table.Then(tensor.Expand(opkit.ReplaceAxis(opkit.ReplaceAxis(product.Shape, rank-1, one), rank-2, inner)...))
	t := b.tracerOfWindow()
	t.substitutes = map[*pulse.Wire]func(coordinates) position.Value{product: func(at coordinates) position.Value {
		return t.functionOf(product.Type, position.Everything, at[rank-2].Sub(t.Row()), t.element(table, opkit.ReplaceAxis(at, rank-2, t.anyPlace(inner))))
	}}
	p, fit := b.probeFor(t, b.reachInWindow(t, u), table)
	if p == nil || p.fits(product) != nil {
		return nil
	}
	tags := pulse.NewTensor(pulse.Float32, p.shapeOf(product)...)
	for i := range tags.Floats {
		tags.Floats[i] = math.Float32frombits(firstTag + uint32(i))
	}
	moving := newProbe(p.t)
	moving.values[product] = tags
	moved, err := moving.value(u.Wire)
	if err != nil {
		return nil
	}
	values, _ := p.value(table)
	lines := p.shapeOf(table)[:rank-1]
	depth, rows, columns, entries := lines[rank-2], tags.Shape[rank-2], int(b.columns.At(p.t)), tags.Shape[rank-1]
	picked := b.periodicTable(p, fit, values, lines, func(line, row, column int) int {
		query := line/depth*rows + row
		entry := int64(math.Float32bits(moved.Floats[query*columns+column])) - firstTag - int64(query*entries)
		if entry < 0 || entry >= int64(entries) {
			return -1
		}
		return line*entries + int(entry)
	})
	if picked == nil {
		return nil
	}
	scores := queries.Then(tensor.Unsqueeze(-2)).Then(tensor.MatMulOp{}, picked.Then(tensor.MoveAxis(0, -3)))
	return scores.Then(tensor.Reshape(opkit.ReplaceAxis(u.Shape, len(u.Shape)-1, pulse.Size(b.window.Size))...))
}

// periodicTable builds a wire of [rows, lines…, taps] from the band of an evaluated tensor: a constant table
// of its first rows and one period. It returns nil if the rows do not repeat.
func (b *band) periodicTable(p *probe, fit fitting, value *pulse.Tensor, lines []int, locate locator) *pulse.Wire {
	size := b.window.Size
	rows, columns, width := fit.rows, int(b.columns.At(p.t)), opkit.Elements(lines)*size
	if b.atLongest {
		rows = int(b.rows.At(p.t))
	}
	if int64(rows)*int64(width) > probeElements {
		return nil
	}
	// all reports whether a test holds for the taps of a row that lie within the signal.
	all := func(row int, test func(tap, source int) bool) bool {
		first := int(b.window.Index.At(int64(row)))
		for tap := range width {
			if column := first + tap%size; column >= 0 && column < columns {
				if source := locate(tap/size, row, column); source < 0 || !test(tap, source) {
					return false
				}
			}
		}
		return true
	}
	table := pulse.NewTensor(value.Type, slices.Concat([]int{rows}, lines, []int{size})...)
	for row := range rows {
		all(row, func(tap, source int) bool { opkit.CopyElements(table, row*width+tap, value, source, 1); return true })
	}
	agrees := func(row, entry int) bool {
		return all(row, func(tap, source int) bool { return sameElement(table, entry*width+tap, value, source) })
	}
	head, period, found := fit.pattern(func(row, period int) bool { return agrees(row, row+period) })
	if !found {
		return nil
	}
	settled := fit.rows - period
	if b.atLongest {
		settled = rows / 2
	}
	// The table comes from later rows, where every tap is within the signal.
	for row := head; row < head+period; row++ {
		opkit.CopyElements(table, row*width, table, (row+(settled-head)/period*period)*width, width)
	}
	for row := range rows {
		if entry := min(row, head+max(row-head, 0)%period); !agrees(row, entry) {
			return nil
		}
	}
	entries := pulse.NewTensor(value.Type, opkit.ReplaceAxis(table.Shape, 0, head+period)...)
	opkit.CopyElements(entries, 0, table, 0, entries.Len())
	return tensor.Periodic(b.g, entries, period, b.rows)
}

func sameElement(a *pulse.Tensor, i int, b *pulse.Tensor, j int) bool {
	if a.Type == pulse.Float32 {
		return a.Floats[i] == b.Floats[j]
	}
	return a.Ints[i] == b.Ints[j]
}
