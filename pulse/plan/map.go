package plan

import "github.com/pulsed/pulsed/internal/memory"

// MapFunc computes elements from those of up to three inputs, one by one.
type MapFunc func(out []byte, in [3][]byte)

type mapping struct {
	f     MapFunc
	in    []mapOperand
	out   mapOperand
	lines int // in a row
}

type mapOperand struct {
	operand
	// bytes is the length of a line, and step its distance from the next. A constant may have just one line.
	bytes, step int
}

// Map applies Go code to views of equal length, and returns elements of the given size.
// It is for the element-wise functions that have no kernel.
func (b *Builder) Map(name string, f MapFunc, size int, in ...View) View {
	order, ordered := b.sharedOrder(in...), make([]View, len(in))
	for i, v := range in {
		ordered[i] = v.Pick(order)
	}
	n, line := order.Len(), b.lineFor(ordered...)
	m := &mapping{f: f, lines: n / line, out: mapOperand{operand{b.newBuffer(scratch, wordsFor(n, size)), 0}, line * size, line * size}}
	var reads []*buffer
	for _, v := range ordered {
		o := mapOperand{bytes: line * v.Size, step: line * v.Size}
		if b.repeats(v, line) {
			v, o.step = v.Slice(0, line), 0
		}
		o.operand = b.dense(v)
		m.in, reads = append(m.in, o), append(reads, o.buffer)
	}
	b.addStrided(name, m, reads, m.out.buffer)
	return viewOf(m.out.buffer, n, size).Unpick(order)
}

// fillsRows reports whether the operand's rows lie side by side, with nothing between them.
func (o *mapOperand) fillsRows() bool { return o.kind == scratch && o.words*wordBytes == o.bytes }

func (o *mapOperand) line(w *Worker, rows span, line int) []byte {
	return memory.As[byte](w.rows(o.operand, rows).Data)[line*o.step:][:rows.count*o.bytes]
}

func (m *mapping) run(w *Worker, rows span) {
	together := rows.count
	for i := range m.in {
		if rows.stride > 1 || !m.in[i].fillsRows() || !m.out.fillsRows() || m.lines > 1 {
			together = 1
		}
	}
	for r := 0; r < rows.count; r += together {
		at := span{rows.first + r*rows.stride, together, 1}
		for line := range m.lines {
			var in [3][]byte
			for i := range m.in {
				in[i] = m.in[i].line(w, at, line)
			}
			m.f(m.out.line(w, at, line), in)
		}
	}
}
