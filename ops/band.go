package ops

import (
	"fmt"
	"math"
	"slices"

	"github.com/pulsed/pulsed/internal/plan"
	"github.com/pulsed/pulsed/pulse"
)

const (
	// masked is the score under which a softmax gives exactly 0. Masks add -1e4, -1e9 or -Inf.
	masked          = -9000
	leastProbeRows  = 96
	mostProbeRows   = 4200
	mostGuessedRows = 1600 // where no constant hints at so wide a band
)

// find sets the window that holds every weight that is not zero, or says why there is none.
func (b *band) find() (problem string) {
	var scale int64
	for _, mask := range b.masks {
		scale = max(scale, scaleOf(mask, map[*pulse.Wire]bool{}))
	}
	problem = fmt.Sprintf("its mask has a constant of %d, and a band may be at most %d steps wide", scale, mostProbeRows/4-leastProbeRows/4)
	if !slices.ContainsFunc(b.masks, square) {
		return "it is attention with no mask, so each step depends on the whole signal"
	}
	first := leastProbeRows + 4*scale
	for rows := first; rows <= mostProbeRows && (rows == first || rows <= mostGuessedRows); rows *= 2 {
		b.probes = nil
		for _, length := range []int64{rows, rows + 1, rows + 18, rows / 5, 7, 2, 1} {
			if p := probeAt(b.g, b.rows.Min(b.columns), length); p != nil {
				b.probes = append(b.probes, p)
			}
		}
		if b.probes == nil {
			break
		}
		if problem = b.fit(); problem == "" {
			break
		}
	}
	return problem
}

func (b *band) fit() (problem string) {
	for i, p := range b.probes {
		low, high, err := b.visible(p)
		if err != nil {
			return "its mask does not bound how far back and ahead it looks"
		}
		if i == 0 {
			last, bounded := trendOf(high)
			if !bounded {
				return "its mask does not bound how far ahead it looks"
			}
			if _, bounded := trendOf(low); !bounded {
				return "its mask does not bound how far back it looks"
			}
			b.window = plan.Window{Size: 1, Dilation: 1}
			for row := range low {
				b.window.Size = max(b.window.Size, int(last.At(int64(row))-low[row]+1))
			}
			b.window.Index = last.Plus(1 - b.window.Size)
		}
		for row := range low {
			if first := b.window.Index.At(int64(row)); low[row] <= high[row] && (low[row] < first || high[row] >= first+int64(b.window.Size)) {
				return "its mask changes with the signal's length"
			}
		}
	}
	return ""
}

// visible returns the first and last column that matter in each row.
func (b *band) visible(p *probe) (low, high []int64, err error) {
	rows, columns := int(b.rows.At(p.t)), int(b.columns.At(p.t))
	low, high = slices.Repeat([]int64{int64(columns)}, rows), slices.Repeat([]int64{-1}, rows)
	trial, copies := pulse.NewGraph(), map[*pulse.Wire]*pulse.Wire{}
	mark := func(w *pulse.Wire, matters func(float32) bool) {
		full := b.withEvenScores(trial, p, w, copies).Then(Expand(pulse.Sizes(rows, columns)...))
		for i := 0; trial.Err() == nil && i < len(full.Value.Floats); i++ {
			if row, column := i/columns%rows, int64(i%columns); matters(full.Value.Floats[i]) {
				low[row], high[row] = min(low[row], column), max(high[row], column)
			}
		}
	}
	for _, w := range b.softmaxes {
		mark(w.Node.Inputs[0], func(score float32) bool { return score > masked })
	}
	mark(b.weights, func(weight float32) bool { return weight != 0 && !math.IsNaN(float64(weight)) })
	return low, high, trial.Err()
}

// withEvenScores computes w as a constant, with 1 for every value that comes from the signal.
func (b *band) withEvenScores(trial *pulse.Graph, p *probe, w *pulse.Wire, copies map[*pulse.Wire]*pulse.Wire) *pulse.Wire {
	if copies[w] != nil {
		return copies[w]
	}
	if positional(w, b.positions) {
		value, err := p.value(w)
		if err != nil {
			return trial.Fail(err)
		}
		return trial.Const(value)
	}
	ones := trial.Scalar(1).Then(Expand(slices.Repeat([]pulse.Dim{one}, len(w.Shape))...))
	if !square(w) || w.Node.Op.Name() == (matMul{}).Name() {
		return ones
	}
	var inputs []*pulse.Wire
	for _, in := range w.Node.Inputs {
		inputs = append(inputs, b.withEvenScores(trial, p, in, copies))
	}
	op, shape := w.Node.Op, p.shapeOf(w.Node.Inputs[0])
	switch op.(type) {
	case softmax:
		inputs[0] = inputs[0].Then(Expand(pulse.Sizes(shape[len(shape)-2:]...)...))
	case reshape:
		inputs[0], op = inputs[0].Then(Expand(pulse.Sizes(shape...)...)), reshapeTo(p.shapeOf(w)...)
	}
	copies[w] = trial.Add(op, inputs...)
	return copies[w]
}

// patternOf returns the band of a positional wire as a table that repeats, or nil.
func (b *band) patternOf(w *pulse.Wire) *pulse.Wire {
	rank, size := len(w.Shape), b.window.Size
	leading := b.probes[0].shapeOf(w)[:rank-2]
	width := count(leading) * size
	var table *pulse.Tensor
	var head, period int
	for _, p := range b.probes {
		value, err := p.value(w)
		if err != nil {
			return nil
		}
		rows, columns := value.Shape[rank-2], value.Shape[rank-1]
		// each visits the taps of a row that lie within the signal.
		each := func(row int, visit func(tap, source int)) {
			for tap := range width {
				if column := int(b.window.Index.At(int64(row))) + tap%size; column >= 0 && column < columns {
					visit(tap, (tap/size*rows+row)*columns+column)
				}
			}
		}
		agrees := func(row, entry int) bool {
			equal := true
			each(row, func(tap, source int) { equal = equal && sameElement(table, entry*width+tap, value, source) })
			return equal
		}
		if table == nil {
			table = pulse.NewTensor(w.Type, slices.Concat([]int{rows}, leading, []int{size})...)
			for row := range rows {
				each(row, func(tap, source int) { transfer(table, row*width+tap, value, source, 1) })
			}
			// The table comes from the middle, where every tap is within the signal.
			var found bool
			if head, period, found = periodOf(rows, func(row, period int) bool { return agrees(row, row+period) }); !found {
				return nil
			}
			for row := head; row < head+period; row++ {
				transfer(table, row*width, table, (row+(rows/2-head)/period*period)*width, width)
			}
		}
		for row := range rows {
			if entry := min(row, head+max(row-head, 0)%period); !agrees(row, entry) {
				return nil
			}
		}
	}
	entries := b.g.Const(table).Then(Slice(0, 0, head+period, 1))
	return pattern(b.g, entries.Value, period, b.rows).Then(MoveAxis(0, rank-2))
}

func sameElement(a *pulse.Tensor, i int, b *pulse.Tensor, j int) bool {
	if a.Type == pulse.Float32 {
		return a.Floats[i] == b.Floats[j]
	}
	return a.Ints[i] == b.Ints[j]
}
