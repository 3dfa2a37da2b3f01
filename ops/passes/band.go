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
	leastNear       = 16
	mostNear        = 1024 // steps on either side of the diagonal
	mostProbedPairs = 5200 * 5200
)

// find sets the window that holds every weight that counts, or says why there is none. It looks ever
// further from the diagonal, until all that lies beyond is provably hidden.
func (b *band) find() (problem string) {
	if !slices.ContainsFunc(b.masks, square) || !sym.Grows(b.rows) || !sym.Grows(b.columns) {
		return "it is attention with no mask, so each step depends on the whole signal"
	}
	// Where keys come faster than queries, a step has several.
	furthest := int(max(b.space.Diagonal().At(mostNear), mostNear))
	var tried []interval
	for near := leastNear; ; near = min(near+near/4, furthest) {
		t := b.trialWithin(near)
		// Probes are costly. The first is always made, since it finds out whether the model's tables end.
		if far := t.farBounds(); tried == nil || (!slices.Equal(far, tried) && t.mayHideFarColumns()) {
			tried, problem = far, b.fit(t)
		}
		if problem == "" || b.ended || near == furthest {
			return problem
		}
	}
}

// fit sets the window from a trial.
func (b *band) fit(t *trial) (problem string) {
	p, fit := b.probeFor(t.tracer, t.reach, t.evaluated()...)
	if p == nil {
		return "its mask " + position.TooLong
	}
	rows := int64(fit.rows)
	if b.ended {
		// No signal is longer, so nothing need lie beyond the trial.
		rows = b.rows.At(p.t)
		t = b.trialWithin(int(max(b.columns.At(p.t), b.space.Diagonal().At(rows))))
	}
	low, high, problem := t.visible(p, rows)
	if problem != "" {
		return problem + t.doubt
	}
	last, bounded := fit.trend(high)
	if !bounded {
		return "its mask does not bound how far ahead it looks" + t.doubt
	}
	b.window = plan.Window{Size: 1, Dilation: 1}
	for row := range low {
		if low[row] <= high[row] && high[row] > last.At(int64(row)) {
			return "how far ahead it looks follows no pattern that repeats"
		}
		b.window.Size = max(b.window.Size, int(last.At(int64(row))-low[row]+1))
	}
	if b.ended && int64(2*b.window.Size) > b.columns.At(p.t) {
		return "its mask does not bound how far back it looks"
	}
	b.window.Index = last.Plus(1 - b.window.Size)
	return ""
}

// reachOf returns the reach of a positional wire, over all the heads and other axes beside its matrix.
func reachOf(t *tracer, u use) (reach position.Reach) {
	for _, value := range elementsOf(t, u) {
		reach = reach.Join(value.Repeats())
	}
	return reach
}

func elementsOf(t *tracer, u use) (values []position.Value) {
	for _, at := range t.lanes(u.Shape, map[int]*position.Int{u.row: t.Row(), u.column: t.Column()}) {
		values = append(values, t.element(u.Wire, at))
	}
	return values
}

// proofOf returns the rows and the length at which evaluating wires proves a pattern of this reach in a
// tracer's band, or else an obstacle. The length may lie past the end of a stored table.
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
	if b.ended {
		needed = min(needed, b.probe.t)
	} else if end, ends := slicedUpTo(b.g, list); ends {
		needed = min(needed, end)
	}
	if fit.rows > mostFittedRows || float64(b.rows.At(needed))*float64(b.columns.At(needed)) > mostProbedPairs {
		return fit, 0, cmp.Or(proof.Obstacle, position.TooLong)
	}
	return fit, length, proof.Obstacle
}

// probeFor returns a probe that proves a pattern of this reach for wires, or nil, and how to fit that pattern.
func (b *band) probeFor(t *tracer, reach position.Reach, list ...*pulse.Wire) (*probe, fitting) {
	fit, length, obstacle := b.proofOf(t, reach, list...)
	if obstacle != "" {
		return nil, fit
	}
	if b.probe == nil || (b.probe.t < length && !b.ended) || b.probe.evaluate(list) != nil {
		p, last, err := probeOf(b.g, length, list...)
		if err != nil {
			return nil, fit
		}
		b.probe, b.ended = p, last
	}
	if b.ended {
		fit = fittingAll(int(b.rows.At(b.probe.t)))
	}
	return b.probe, fit
}
