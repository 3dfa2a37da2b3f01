package passes

import (
	"math"
	"slices"

	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/position"
	"github.com/pulsed/pulsed/pulse/sym"
)

const (
	// Scores are taken to stay within ±maxScore, or no finite fill could hide a key. Models fill with -1000 or less.
	maxScore = 400
	// negligible is how far below the greatest a score must lie for a float32 softmax to give it nothing.
	negligible = 101
)

// A trial bounds the attention weights of one row at a time by interval arithmetic, for any signal. It has a
// cell for each column near the diagonal, and one more at either end that stands for all the columns beyond.
type trial struct {
	band          *band
	near          int
	tracer        *tracer // of the near columns
	behind, ahead *tracer
	reach         position.Reach
	caveat        string // added to a refusal, if a mask could be bounded but not evaluated

	wires     []*wireBounds // each after its inputs
	known     map[matrixWire]*wireBounds
	softmaxes []*wireBounds
	weights   *wireBounds
}

// A wireBounds holds the bounds of one wire in the current row, over all its heads.
type wireBounds struct {
	matrixWire
	cells  []interval
	inputs []*wireBounds // nil for a leaf
	// evaluated marks a leaf whose near cells come from a probe. Those of other leaves never change.
	evaluated bool
	isScore   bool // it comes from the signal, and no mask has touched it
}

func (b *band) trialWithin(near int) *trial {
	diagonal, open := b.space.Diagonal(), sym.Unknown()
	t := &trial{
		band: b, near: near, known: map[matrixWire]*wireBounds{},
		tracer: newTracer(b.space.Band(diagonal.Plus(-near), diagonal.Plus(near))),
		behind: newTracer(b.space.Band(open, diagonal.Plus(-near-1))),
		ahead:  newTracer(b.space.Band(diagonal.Plus(near+1), open)),
	}
	for _, u := range b.softmaxes {
		t.boundsOf(u)
	}
	t.weights = t.boundsOf(b.weights)
	return t
}

// boundsOf returns the bounds of u, and first adds those of its inputs.
func (t *trial) boundsOf(u matrixWire) *wireBounds {
	if t.known[u] != nil {
		return t.known[u]
	}
	s, inputs := &wireBounds{matrixWire: u}, t.band.inputs[u]
	if t.band.positions.has(u.Wire) {
		inputs = t.boundPositional(s)
	} else if inputs == nil || isProduct(u) {
		inputs, s.isScore = nil, true
	}
	for _, in := range inputs {
		s.inputs = append(s.inputs, t.boundsOf(in))
	}
	masked := slices.ContainsFunc(s.inputs, func(in *wireBounds) bool { return !in.isScore && (in.Value == nil || s.isShiftedBy(in)) })
	switch {
	case inputs != nil && isRowSoftmax(u):
		t.softmaxes = append(t.softmaxes, s)
	case inputs != nil && !masked && opkit.IsFloat(u.Type) && !t.band.positions.has(u.Wire):
		s.inputs, s.isScore = nil, true
	}
	if s.isScore {
		s.cells = t.cellsOf(interval{Low: -maxScore, High: maxScore})
	} else if s.cells == nil {
		s.cells = t.cellsOf(interval{})
	}
	t.known[u], t.wires = s, append(t.wires, s)
	return s
}

// isShiftedBy reports whether s adds a constant that takes scores out of their usual range.
func (s *wireBounds) isShiftedBy(constant *wireBounds) bool {
	name := s.Node.Op.Name()
	return (name == "Add" || name == "Sub") && constant.cells[0].Magnitude() > maxScore
}

func isProduct(u matrixWire) bool { return u.Node.Op.Name() == (tensor.MatMulOp{}).Name() }

func (t *trial) cellsOf(each interval) []interval { return slices.Repeat([]interval{each}, 2*t.near+3) }

// boundPositional bounds a positional wire as a leaf. If the wire has no provable pattern, it returns its
// inputs instead, since each of them may have one.
func (t *trial) boundPositional(s *wireBounds) (parts []matrixWire) {
	reach := reachOf(t.tracer, s.matrixWire)
	_, _, obstacle := t.band.proofOf(t.tracer, reach, s.Wire)
	if obstacle != "" && isTimeByTime(s.Wire) && !isProduct(s.matrixWire) {
		parts = t.band.inputsOf(s.matrixWire)
		if parts != nil && !slices.ContainsFunc(parts, matrixWire.hasOtherTimeAxis) {
			return parts
		}
	}
	bounds := func(within *tracer) interval {
		values := elementsOf(within, s.matrixWire)
		all := values[0].Bounds()
		for _, value := range values {
			all = all.Hull(value.Bounds())
		}
		return all
	}
	s.cells = t.cellsOf(bounds(t.tracer))
	s.cells[0], s.cells[len(s.cells)-1] = bounds(t.behind), bounds(t.ahead)
	s.evaluated = obstacle == "" && !s.cells[1].IsPoint()
	if s.evaluated {
		t.reach = t.reach.Join(reach)
	} else if obstacle != "" && t.caveat == "" {
		t.caveat = ", as far as can be proved: part of it " + obstacle
	}
	return nil
}

// evaluated returns the wires that the trial reads from a probe.
func (t *trial) evaluated() (list []*pulse.Wire) {
	for _, s := range t.wires {
		if s.evaluated {
			list = append(list, s.Wire)
		}
	}
	return list
}

// farBounds returns what is known beyond the near columns. A wider trial helps only if it knows more.
func (t *trial) farBounds() (bounds []interval) {
	for _, s := range t.wires {
		bounds = append(bounds, s.cells[0], s.cells[len(s.cells)-1])
	}
	return bounds
}

// mayHideFarColumns reports whether the far columns would be masked under the most favourable near values.
// If not, a probe would be wasted.
func (t *trial) mayHideFarColumns() bool {
	cells := cellRange{end: 2*t.near + 3, certain: 2*t.near + 3, bestCase: true}
	for _, s := range t.wires {
		s.bound(cells)
	}
	first, last := t.weightedCells(cells)
	return first > 0 && last < cells.end-1
}

// visible returns the first and the last column that may have weight, in each of the first rows.
// If a row has no such bound, it says on which side.
func (t *trial) visible(p *probe, rows int64) (low, high []int64, problem string) {
	b, near := t.band, int64(t.near)
	if p.evaluate(t.evaluated()) != nil {
		return nil, nil, "its mask " + position.TooLong
	}
	diagonal, allowed, fewest := b.space.Diagonal(), allowedLengths(b.g), sym.LeastToCome(b.columns)
	columns, shortest := b.columns.At(p.t), int64(1)
	for row := range rows {
		for b.rows.At(shortest) <= row || allowed.At(shortest) < 0 {
			shortest++
		}
		// Cell c is column origin+c. Only the columns of the shortest signal with this row are sure to be there.
		origin := diagonal.At(row) - near - 1
		cells := cellRange{start: int(max(-origin, 0)), end: 2*t.near + 3, certain: int(fewest.At(shortest) - origin)}
		if b.atLongest {
			cells.end = min(cells.end, int(columns-origin))
		}
		for _, s := range t.wires {
			if s.evaluated {
				s.read(p, int(row), int(origin), cells)
			}
			s.bound(cells)
		}
		first, last := t.weightedCells(cells)
		switch {
		case first > last:
			low, high = append(low, columns), append(high, -1)
		case last == 2*t.near+2:
			return nil, nil, "its mask does not bound how far ahead it looks"
		case first == 0:
			return nil, nil, "its mask does not bound how far back it looks"
		default:
			low, high = append(low, origin+int64(first)), append(high, origin+int64(last))
		}
	}
	return low, high, ""
}

// A cellRange holds the cells of a row that stand for real columns, from start to end. The columns before
// certain exist at every length of signal that has this row.
type cellRange struct {
	start, end, certain int
	bestCase            bool // assume the highest possible near scores, which hide the most
}

// weightedCells returns the first and last cell on which the result may depend.
func (t *trial) weightedCells(cells cellRange) (first, last int) {
	first, last = cells.end, -1
	mark := func(s *wireBounds, counts func(cell interval) bool) {
		for c := cells.start; c < cells.end; c++ {
			if counts(s.cells[c]) {
				first, last = min(first, c), max(last, c)
			}
		}
	}
	weighs := func(cell interval) bool { return cell != interval{} }
	if t.band.neutral == 0 {
		mark(t.weights, weighs)
	} else {
		mark(t.weights, t.weights.survivesSoftmax(cells))
	}
	// A key that a softmax sees takes weight from the others, even if it is masked afterwards.
	if first <= last {
		for _, s := range t.softmaxes {
			mark(s, weighs)
		}
	}
	return first, last
}

// survivesSoftmax returns a function that says whether a score may be close enough to the maximum of its row
// to get weight from a softmax.
func (s *wireBounds) survivesSoftmax(cells cellRange) func(score interval) bool {
	floor := math.Inf(-1)
	for c := max(cells.start, 1); c < min(len(s.cells)-1, cells.certain); c++ {
		floor = max(floor, s.cells[c].Low)
		if cells.bestCase {
			floor = max(floor, s.cells[c].High)
		}
	}
	return func(score interval) bool { return score.High > floor-negligible || score == position.Everything }
}

// bound sets the cells of a row from those of the inputs.
func (s *wireBounds) bound(cells cellRange) {
	switch {
	case s.inputs == nil:
	case isRowSoftmax(s.matrixWire):
		contends := s.inputs[0].survivesSoftmax(cells)
		for c := cells.start; c < cells.end; c++ {
			s.cells[c] = interval{High: opkit.Bit[float64](contends(s.inputs[0].cells[c]))}
		}
	default:
		// Most cells are like their neighbours.
		var in, before [3]interval
		for c := cells.start; c < cells.end; c++ {
			for i, input := range s.inputs {
				in[i] = input.cells[c]
			}
			if c > cells.start && in == before {
				s.cells[c] = s.cells[c-1]
			} else {
				s.cells[c], before = s.compute(in), in
			}
		}
	}
}

// read sets the near cells to the values that a probe found, over all heads.
func (s *wireBounds) read(p *probe, row, origin int, cells cellRange) {
	value, _ := p.value(s.Wire)
	var rowStep, columnStep int
	lines := []int{0}
	for axis, step := len(value.Shape)-1, 1; axis >= 0; axis, step = axis-1, step*value.Shape[axis] {
		switch {
		case s.Shape[axis] == one:
		case axis-len(value.Shape) == s.row:
			rowStep = step
		case axis-len(value.Shape) == s.column:
			columnStep = step
		default:
			for i, before := 1, len(lines); i < value.Shape[axis]; i++ {
				for _, line := range lines[:before] {
					lines = append(lines, line+i*step)
				}
			}
		}
	}
	for c := max(cells.start, 1); c < min(cells.end, len(s.cells)-1); c++ {
		for i, line := range lines {
			var cell interval
			if at := line + row*rowStep + (origin+c)*columnStep; opkit.IsFloat(value.Type) {
				cell = position.Point(opkit.FloatAt(value, at))
			} else {
				cell = position.Point(float64(value.Ints[at]))
			}
			if i > 0 {
				cell = cell.Hull(s.cells[c])
			}
			s.cells[c] = cell
		}
	}
}

// compute bounds one cell by those of the inputs.
func (s *wireBounds) compute(in [3]interval) interval {
	switch op := s.Node.Op.(type) {
	case tensor.WhereOp:
		if in[0].IsPoint() {
			return in[2-int(in[0].Low)]
		}
		return in[1].Hull(in[2])
	case tensor.CastOp:
		if op.To == pulse.Bool {
			return truthWithin(in[0])
		} else if !opkit.IsFloat(op.To) {
			return in[0].Through(math.Trunc)
		}
		return in[0].Through(precisionOf(op.To).Round)
	case *tensor.ReduceOp:
		terms := one
		for axis, size := range s.Node.Inputs[0].Shape {
			if op.Reduces(axis, len(s.Shape)) {
				terms = terms.Mul(size)
			}
		}
		return reductionBounds(op, in[0], terms)
	case tensor.SoftmaxOp:
		return interval{High: 1}
	case *tensor.ElementwiseOp:
		return s.computeFunction(op, in[0], in[op.Arity-1])
	}
	return in[0]
}

func (s *wireBounds) computeFunction(op *tensor.ElementwiseOp, a, b interval) interval {
	// A divisor of 0 spoils the weights within the band as well.
	if op.Name() == "Div" && a == (interval{}) {
		return a
	}
	result := functionBounds(op, a, b, s.Node.Inputs[0].Type)
	// Only scores far from the usual overflow, and that must not make a hidden weight look like NaN.
	if a.Finite() && b.Finite() && !result.IsPoint() && result != position.Everything {
		return result.Max(position.Point(-math.MaxFloat32)).Min(position.Point(math.MaxFloat32))
	}
	return result
}
