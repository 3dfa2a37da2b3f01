package ops

import (
	"fmt"
	"math"
	"slices"

	"github.com/pulsed/pulsed/internal/plan"
	"github.com/pulsed/pulsed/pulse"
)

const (
	// masked is the score under which a softmax gives exactly 0. Masks add -1000, -1e4, -1e9 or -Inf.
	masked          = -900
	leastProbeRows  = 96
	mostProbeRows   = 4200
	mostGuessedRows = 1600 // where no constant hints at so wide a band
	mostStoredRows  = 2048 // of a mask that is cut from a buffer
)

// find sets the window that holds every weight that counts, or says why there is none.
func (b *band) find() (problem string) {
	if !slices.ContainsFunc(b.masks, square) {
		return "it is attention with no mask, so each step depends on the whole signal"
	}
	var conditions []*pulse.Wire
	for _, mask := range b.masks {
		conditions = append(conditions, conditionsOf(mask)...)
	}
	size := b.rows.Min(b.columns)
	scale := scaleOf(size, conditions...)
	stored, ends := storedRows(b.g, size, mostStoredRows, b.masks...)
	longest := int64(math.MaxInt32)
	if ends {
		longest = stored
	}
	problem = fmt.Sprintf("its mask may change after %d steps, and a band may be at most %d steps wide", scale, mostProbeRows/4-leastProbeRows/4)
	if scale == End {
		return "its mask follows a curve of the position, so it may change at any step"
	}
	first := leastProbeRows + 4*scale
	for _, mask := range b.masks {
		first = max(first, leastProbeRows+4*settledFrom(mask, size))
	}
	first = min(first, longest)
	for rows := first; rows <= mostProbeRows && (rows == first || rows <= mostGuessedRows); rows = min(2*rows, longest) {
		b.probes = nil
		for _, length := range []int64{rows, rows + 1, rows + 18, rows / 5, 7, 2, 1} {
			if p := probeAt(b.g, size, length); p != nil && length <= longest {
				b.probes = append(b.probes, p)
			}
		}
		if b.probes == nil {
			break
		}
		// A stored mask may change anywhere.
		if p := probeAt(b.g, size, stored); p != nil && stored > rows {
			p.ifSmall, b.probes = true, append(b.probes, p)
		}
		if problem = b.fit(rows == longest); problem == "" || rows == longest {
			break
		}
	}
	return problem
}

// conditionsOf returns the bools by which a mask chooses among constants, so that a fill such as
// -1000 is not taken for a distance. A mask of any other kind is its own condition.
func conditionsOf(mask *pulse.Wire) (conditions []*pulse.Wire) {
	seen := map[*pulse.Wire]bool{}
	for waiting := wires(mask); len(waiting) > 0; waiting = waiting[1:] {
		w := waiting[0]
		if seen[w] || w.Value != nil {
			continue
		}
		if seen[w] = true; w.Type == pulse.Bool {
			conditions = append(conditions, w)
			continue
		}
		switch w.Node.Op.(type) {
		case *elementwise, where, cast, expand, reshape, transpose:
			waiting = append(waiting, w.Node.Inputs...)
		default:
			return wires(mask)
		}
	}
	return conditions
}

// fit sets the window from the first probe, and checks it against all. If the first is as long as
// the model allows, the band need not show a trend.
func (b *band) fit(exhaustive bool) (problem string) {
	for i, p := range b.probes {
		low, high, err := b.visible(p)
		if p.excuses(err) {
			continue
		} else if err != nil {
			return "its mask does not bound how far back and ahead it looks"
		}
		if i == 0 {
			last, bounded := trendOf(high)
			if !bounded {
				return "its mask does not bound how far ahead it looks"
			}
			b.window = plan.Window{Size: 1, Dilation: 1}
			for row := range low {
				b.window.Size = max(b.window.Size, int(last.At(int64(row))-low[row]+1))
			}
			if int64(2*b.window.Size) > b.columns.At(p.t) {
				return "its mask does not bound how far back it looks"
			} else if _, regular := trendOf(low); !regular && !exhaustive {
				return fmt.Sprintf("how far back it looks follows no pattern that repeats within %d steps", len(low)/8)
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
	mark := func(t *trial, u use, matters func(float32) bool) {
		shape := slices.Repeat([]int{1}, len(u.Shape))
		shape[len(shape)+u.row], shape[len(shape)+u.column] = rows, columns
		full := t.value(u).Then(Expand(pulse.Sizes(shape...)...))
		if err = orElse(err, t.Err()); err != nil {
			return
		}
		_, _, rowStep := around(full.Value.Shape, u.row)
		_, _, columnStep := around(full.Value.Shape, u.column)
		for i, value := range full.Value.Floats {
			if matters(value) {
				row, column := i/rowStep%rows, int64(i/columnStep%columns)
				low[row], high[row] = min(low[row], column), max(high[row], column)
			}
		}
	}
	unmasked := func(score float32) bool { return score > masked || math.IsNaN(float64(score)) }
	counts := func(weight float32) bool { return weight != 0 && !math.IsNaN(float64(weight)) }
	if b.neutral != 0 {
		counts = unmasked
	}
	// Without a softmax, a weight could be 0 just for some scores.
	scores := []float32{1, 20, -20}
	if b.softmaxes != nil {
		scores = scores[:1]
	}
	for _, score := range scores {
		t := &trial{pulse.NewGraph(), b, p, score, map[use]*pulse.Wire{}}
		for _, u := range b.softmaxes {
			mark(t, b.uses[u][0], unmasked)
		}
		mark(t, b.weights, counts)
	}
	return low, high, err
}

// A trial computes the weights for one length, with made-up numbers for what comes from the signal.
type trial struct {
	*pulse.Graph
	band   *band
	probe  *probe
	score  float32
	values map[use]*pulse.Wire
}

func (t *trial) value(u use) *pulse.Wire {
	if t.values[u] == nil {
		t.values[u] = t.compute(u)
	}
	return t.values[u]
}

func (t *trial) compute(u use) *pulse.Wire {
	if t.band.positions.has(u.Wire) {
		value, err := t.probe.value(u.Wire)
		if err != nil {
			return t.Fail(err)
		}
		return t.Const(value)
	}
	sameRank := Expand(slices.Repeat([]pulse.Dim{one}, len(u.Shape))...)
	if t.band.uses[u] == nil || u.Node.Op.Name() == (matMul{}).Name() {
		// The numbers differ, so that none cancels another.
		t.score *= 1.01
		return t.Scalar(t.score).Then(sameRank)
	}
	var inputs []*pulse.Wire
	for _, in := range t.band.uses[u] {
		inputs = append(inputs, t.value(in))
	}
	op, shape := u.Node.Op, pulse.Sizes(t.probe.shapeOf(u.Node.Inputs[0])...)
	switch op.(type) {
	case expand:
		op = sameRank
	case softmax:
		for axis := range shape {
			if axis != len(shape)+u.column {
				shape[axis] = one
			}
		}
		inputs[0] = inputs[0].Then(Expand(shape...))
	case reshape:
		inputs[0], op = inputs[0].Then(Expand(shape...)), reshapeTo(t.probe.shapeOf(u.Wire)...)
	}
	return t.Add(op, inputs...)
}
