package plan

import "github.com/pulsed/pulsed/kernels"

// pairwise multiplies two matrices that both depend on the signal, as attention does.
type pairwise struct {
	left, out       operand
	right           addressList
	groups, m, k, n int
	transposed      bool
	partial         operand // set if the sums are taken in blocks
}

// Pairwise multiplies left, which is [groups][m][k], by right, which is [groups][k][n] or, if
// transposed, [groups][n][k]. It returns [groups][m][n].
func (b *Builder) Pairwise(left, right View, groups, k int, transposed bool) View {
	p := &pairwise{groups: groups, k: k, m: left.Len() / (groups * k), n: right.Len() / (groups * k), transposed: transposed}
	if transposed && p.repaysTransposing() {
		right, p.transposed = right.Transpose([]int{groups, p.n, k}, 0, 2, 1), false
	}
	name, run := "weighted_sums", p.n
	if p.transposed {
		name, run = "dot_products", k
	}
	p.left = b.dense(left)
	reads := b.addressing(&p.right, b.runsOf(right, run), run)
	p.out = operand{b.newBuffer(scratch, groups*p.m*p.n), 0}
	writes := []*buffer{p.out.buffer}
	if !p.transposed && p.m >= manyPixels && k >= manyPixels {
		p.partial = operand{b.newBuffer(scratch, p.n), 0}
		writes = append(writes, p.partial.buffer)
	}
	b.addStep(name, p, append(reads, p.left.buffer), writes...).work = workOf(p.out.words, k)
	return floatsOf(p.out.buffer)
}

// repaysTransposing reports whether a copy of right costs less than adding up the lanes of each short dot product.
func (p *pairwise) repaysTransposing() bool {
	leastRows := 4
	if p.groups*p.k*p.n > kernels.LargestShuffle {
		leastRows = 32 // Go makes that copy.
	}
	return p.m >= leastRows && p.n >= 2*lineWords && p.k <= sumBlock
}

func (p *pairwise) run(w *Worker, rows span) {
	for r := range rows.count {
		var partial []float32
		if p.partial.buffer != nil {
			partial = w.rows(p.partial, rows.only(r)).Data[:p.n]
		}
		p.runGroups(w, rows.only(r), 0, p.groups, partial)
	}
}

func (p *pairwise) runGroups(w *Worker, row span, first, end int, partial []float32) {
	runs := p.right.count / p.groups
	left, out, right := w.rows(p.left, row).Data, w.rows(p.out, row).Data, p.right.fill(w, row)
	if !p.transposed && p.m > 1 && p.partial.buffer == nil {
		for g := first; g < end; g++ {
			dst, weights := kernels.Rows{Data: out[g*p.m*p.n:], Stride: p.n}, kernels.Rows{Data: left[g*p.m*p.k:], Stride: p.k}
			kernels.WeightedSums(dst, weights, right[g*runs:][:runs], p.m, p.n)
		}
		return
	}
	for i := first * p.m; i < end*p.m; i++ {
		x, dst, others := left[i*p.k:][:p.k], out[i*p.n:][:p.n], right[i/p.m*runs:][:runs]
		switch {
		case p.transposed:
			kernels.DotProducts(dst, x, others)
		case p.partial.buffer != nil:
			weightedSumInBlocks(dst, partial, x, others)
		default:
			kernels.WeightedSum(dst, x, others)
		}
	}
}
