package passes

import (
	"cmp"
	"slices"

	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/position"
	"github.com/pulsed/pulsed/pulse/sym"
)

const (
	minNear        = 16
	maxNear        = 1024 // steps on either side of the diagonal
	maxProbedPairs = 5200 * 5200
)

// findWindow sets the window of columns outside which every weight is masked, or says why there is none.
// It widens the trial around the diagonal until all the columns beyond it are provably masked.
func (b *band) findWindow() (problem string) {
	if !slices.ContainsFunc(b.masks, isTimeByTime) || !sym.Grows(b.rows) || !sym.Grows(b.columns) {
		return "it is attention with no mask, so each step depends on the whole signal"
	}
	// If keys come faster than queries, the limit grows in proportion.
	furthest := int(max(b.space.Diagonal().At(maxNear), maxNear))
	var tried []interval
	for near := minNear; ; near = min(near+near/4, furthest) {
		t := b.trialWithin(near)
		// Probes are costly, so one is made only if it could succeed. The first always is, since it finds out
		// whether the model's length is bounded by a stored table.
		if far := t.farBounds(); tried == nil || (!slices.Equal(far, tried) && t.mayHideFarColumns()) {
			tried, problem = far, b.fitWindow(t)
		}
		if problem == "" || b.atLongest || near == furthest {
			return problem
		}
	}
}

// fitWindow evaluates the masks for a trial, and fits the window to the visible columns of each row.
func (b *band) fitWindow(t *trial) (problem string) {
	p, fit := b.probeFor(t.tracer, t.reach, t.evaluated()...)
	if p == nil {
		return "its mask " + position.TooLong
	}
	rows := int64(fit.rows)
	if b.atLongest {
		// No signal is longer, so nothing need lie beyond the trial.
		rows = b.rows.At(p.t)
		t = b.trialWithin(int(max(b.columns.At(p.t), b.space.Diagonal().At(rows))))
	}
	low, high, problem := t.visible(p, rows)
	if problem != "" {
		return problem + t.caveat
	}
	last, bounded := fit.fitIndex(high)
	if !bounded {
		return "its mask does not bound how far ahead it looks" + t.caveat
	}
	b.window = plan.Window{Size: 1, Dilation: 1}
	for row := range low {
		if low[row] <= high[row] && high[row] > last.At(int64(row)) {
			return "how far ahead it looks follows no pattern that repeats"
		}
		b.window.Size = max(b.window.Size, int(last.At(int64(row))-low[row]+1))
	}
	if b.atLongest && int64(2*b.window.Size) > b.columns.At(p.t) {
		return "its mask does not bound how far back it looks"
	}
	b.window.Index = last.Plus(1 - b.window.Size)
	return ""
}

// reachOf returns the reach of a positional wire, over all the heads and other axes beside its matrix.
func reachOf(t *tracer, u matrixWire) (reach position.Reach) {
	for _, value := range elementsOf(t, u) {
		reach = reach.Join(value.Repeats())
	}
	return reach
}

// elementsOf traces u at any row and column, once for each head.
func elementsOf(t *tracer, u matrixWire) (values []position.Value) {
	for _, at := range t.cover(u.Shape, map[int]*position.Int{u.row: t.Row(), u.column: t.Column()}) {
		values = append(values, t.element(u.Wire, at))
	}
	return values
}

// proofOf says how far to evaluate some wires to prove a pattern of the given reach: over which rows, and at
// what length of signal. The length may lie past the end of a stored table. If no proof is possible, it says why.
func (b *band) proofOf(t *tracer, reach position.Reach, list ...*pulse.Wire) (fit fitting, length int64, obstacle string) {
	if reach.ReadsLength {
		return fit, 0, "changes with the signal's length"
	}
	// The first rows lack columns behind them, and the last need columns ahead.
	proof := t.Proof(reach)
	fit = fittingFor(proof, t.Lag()+1, b.rows)
	length, _ = lengthWith(b.g, 1, b.rows, fit.rows)
	length += t.Lag() + proof.End() + 1
	needed := length
	if b.atLongest {
		needed = min(needed, b.probe.t)
	} else if end, ends := longestForTables(b.g, list); ends {
		needed = min(needed, end)
	}
	if fit.rows > maxFittedRows || float64(b.rows.At(needed))*float64(b.columns.At(needed)) > maxProbedPairs {
		return fit, 0, cmp.Or(proof.Obstacle, position.TooLong)
	}
	return fit, length, proof.Obstacle
}

// probeFor evaluates some wires as far as proofOf asks, and says where to look for their pattern. It
// returns a nil probe if that is not possible.
func (b *band) probeFor(t *tracer, reach position.Reach, list ...*pulse.Wire) (*probe, fitting) {
	fit, length, obstacle := b.proofOf(t, reach, list...)
	if obstacle != "" {
		return nil, fit
	}
	if b.probe == nil || (b.probe.t < length && !b.atLongest) || b.probe.evaluate(list) != nil {
		p, last, err := probeOf(b.g, length, b.earlier, list...)
		if err != nil {
			return nil, fit
		}
		b.probe, b.atLongest, b.probed[p.t] = p, last, p.values
	}
	if b.atLongest {
		fit = fittingAll(int(b.rows.At(b.probe.t)))
	}
	return b.probe, fit
}
