package plan

import (
	"slices"

	"github.com/pulsed/pulsed/kernels"
)

// A divisible action can compute some pieces of one row, which is all that a round of a window model has.
type divisible interface {
	pieces() int
	runPieces(w *Worker, row span, from, to int)
}

// The pieces of an element-wise step are cache lines.
func linesIn(o operand) int { return (o.words + lineWords - 1) / lineWords }

func (w *Worker) linesOfRow(out, in operand, row span, from, to int) (dst, src kernels.Rows, words int) {
	first := from * lineWords
	return kernels.Rows{Data: w.rows(out, row).Data[first:]}, kernels.Rows{Data: w.rows(in, row).Data[first:]}, min(to*lineWords, out.words) - first
}

func (u *unary) pieces() int { return linesIn(u.out) }

func (u *unary) runPieces(w *Worker, row span, from, to int) {
	dst, src, words := w.linesOfRow(u.out, u.in, row, from, to)
	kernels.Unary(u.f, dst, src, 1, words)
}

func (r *softRamp) pieces() int { return linesIn(r.out) }

func (r *softRamp) runPieces(w *Worker, row span, from, to int) {
	dst, src, words := w.linesOfRow(r.out, r.in, row, from, to)
	r.f.Apply(dst, src, 1, words)
}

func (l *lines) pieces() int { return l.count }

func (l *lines) runPieces(w *Worker, row span, from, to int) {
	dst, src := w.rows(l.out, row).Data[from*l.to:], w.rows(l.in, row).Data[from*l.cols:]
	l.kernel(kernels.Rows{Data: dst, Stride: l.to}, kernels.Rows{Data: src, Stride: l.cols}, to-from, l.cols)
}

func (p *pairwise) pieces() int { return p.groups }

func (p *pairwise) runPieces(w *Worker, row span, from, to int) {
	own := w.spreading
	own.sums = slices.Grow(own.sums[:0], p.n)[:p.n]
	p.runGroups(w, row, from, to, own.sums)
}
