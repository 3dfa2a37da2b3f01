package plan

// MapFunc computes words from those of up to three inputs, element by element.
type MapFunc func(out []float32, in [3][]float32)

type mapping struct {
	f       MapFunc
	in      []operand
	inWords []int
	out     operand
}

// Map applies Go code to views of equal length, on as many rows at once as lie side by side.
// It is for the element-wise functions that have no kernel.
func (b *Builder) Map(name string, f MapFunc, wide bool, in ...View) View {
	order := b.sharedOrder(in...)
	m := &mapping{f: f, out: operand{b.newBuffer(scratch, len(order)*wordsOf(wide)), 0}}
	var reads []*buffer
	for _, v := range in {
		from := b.dense(v.Pick(order))
		m.in, m.inWords, reads = append(m.in, from), append(m.inWords, len(order)*wordsOf(v.Wide)), append(reads, from.buffer)
	}
	b.addStrided(name, m, reads, m.out.buffer)
	return whole(m.out.buffer, wide).Unpick(order)
}

func (m *mapping) run(w *Worker, rows span) {
	together := rows.count
	for i, o := range m.in {
		if rows.stride > 1 || o.kind != scratch || o.words != m.inWords[i] {
			together = 1
		}
	}
	for r := 0; r < rows.count; r += together {
		at := span{rows.first + r*rows.stride, together, 1}
		var in [3][]float32
		for i, o := range m.in {
			in[i] = w.rows(o, at).Data[:together*m.inWords[i]]
		}
		m.f(w.rows(m.out, at).Data[:together*m.out.words], in)
	}
}
