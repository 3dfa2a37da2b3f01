package ops

import (
	"slices"

	"github.com/pulsed/pulsed/internal/plan"
	"github.com/pulsed/pulsed/internal/sym"
	"github.com/pulsed/pulsed/pulse"
)

const (
	indexProbeRows = 1024
	shortProbes    = 24 // lengths from the shortest on, at which a pattern is checked
	mostColumns    = 64 // of indices that each follow a pattern of their own
)

// recoverIndexing turns a gather along time, by indices computed from positions, into frames.
// That is how exporters write unfolding, upsampling and interpolation.
func recoverIndexing(g *pulse.Graph, n *pulse.Node, positions positionals) *pulse.Wire {
	if len(n.Inputs) != 2 || n.Inputs[1].TimeAxis() < 0 || len(timedAxes(n.Inputs[0])) != 1 {
		return nil
	}
	data, indices, axis := n.Inputs[0], n.Inputs[1], n.Inputs[0].TimeAxis()
	switch op := n.Op.(type) {
	case gather:
		if fromFront(op.axis, len(data.Shape)) != axis {
			return nil
		}
	case gatherElements:
		if fromFront(op.axis, len(data.Shape)) != axis || !slices.Equal(with(data.Shape, axis), with(indices.Shape, axis)) {
			return nil
		}
		if indices = wholeRows(indices, axis); indices == nil {
			return nil
		}
	case gatherND:
		if depth, _ := depthOf(indices.Fact); depth != 1 || op.batch != 0 || axis != 0 {
			return nil
		}
		indices = indices.Then(Squeeze(-1))
	default:
		return nil
	}
	along := indices.TimeAxis()
	others, static := (pulse.Fact{Type: indices.Type, Shape: with(indices.Shape, along)}).Static()
	if !static || count(others) == 0 || !positions.has(indices) {
		return nil
	}
	length := indices.Shape[along]
	cuts := framesFor(g, indices.Then(MoveAxis(along, 0)), count(others), data.Shape[axis])
	if cuts == nil {
		return nil
	}
	var parts []*pulse.Wire
	for _, cut := range cuts {
		cut.axis, cut.length = axis, length
		parts = append(parts, data.Then(cut))
	}
	shape := with(data.Shape, axis, slices.Concat([]pulse.Dim{length}, pulse.Sizes(others...))...)
	return g.Add(Concat(axis+1), parts...).Then(Reshape(shape...)).Then(MoveAxis(axis, axis+along))
}

// wholeRows returns the vector along an axis that indices are a broadcast of, or nil.
func wholeRows(indices *pulse.Wire, axis int) *pulse.Wire {
	length, rank := indices.Shape[axis], len(indices.Shape)
	for indices.Node != nil && indices.Node.Op.Name() == (expand{}).Name() {
		indices = indices.Node.Inputs[0]
	}
	if !slices.Equal(timedAxes(indices), []int{axis - rank}) || !slices.EqualFunc(outline(indices), []pulse.Dim{one, length, one}, pulse.Dim.Equal) {
		return nil
	}
	return indices.Then(Reshape(length))
}

// An indexSample holds the indices, [rows][columns], into an axis of some size.
type indexSample struct {
	indices []int64
	size    int64
}

// framesFor returns frames that, side by side, pick what the indices do from an axis of this size.
func framesFor(g *pulse.Graph, indices *pulse.Wire, columns int, size pulse.Dim) []frames {
	sample := func(of pulse.Dim, rows int64) (s indexSample, ok bool) {
		p := probeAt(g, of, rows)
		if p == nil {
			return s, false
		}
		value, err := p.value(indices)
		if s.size = size.At(p.t); err != nil {
			return s, false
		}
		for _, i := range value.Ints {
			s.indices = append(s.indices, i+s.size*bit[int64](i < 0))
		}
		return s, true
	}
	// Constants count steps of the finer of the two axes.
	scale := max(scaleOf(size, indices), settledFrom(indices, size)/4)
	if scale > mostIndexScale {
		return nil
	}
	long := indices.Shape[0].Plus(-indexProbeRows).Min(indices.Shape[0].Max(size).Sub(sym.Const(16 * scale)))
	first, ok := sample(long, 0)
	if !ok {
		return nil
	}
	cuts := fitFrames(first, columns)
	if cuts == nil {
		return nil
	}
	samples := []indexSample{first}
	if stored, _ := storedRows(g, size, mostIndexScale, indices); stored > first.size {
		s, ok := sample(size, stored)
		if samples = append(samples, s); !ok {
			return nil
		}
	}
	for _, longer := range []int64{1, 2, 3, 5, first.size + 7} {
		s, ok := sample(size, first.size+longer)
		if samples = append(samples, s); !ok {
			return nil
		}
	}
	for column, i := 0, 0; i < len(cuts); column, i = column+cuts[i].window.Size, i+1 {
		cut := &cuts[i]
		differs := func(s indexSample) bool { return !s.follows(cut.window, column, columns) }
		if cut.window.After = plan.Repeat; slices.ContainsFunc(samples, differs) {
			if cut.window.After = plan.Reflect; slices.ContainsFunc(samples, differs) {
				return nil
			}
		}
		// A signal so short that its ends meet may break the pattern; such lengths are refused.
		for rows := range int64(shortProbes) {
			if s, ok := sample(size, 1+rows*(1+scale/8)); ok && differs(s) {
				cut.least = int(s.size + 1 + scale/8)
			}
		}
	}
	return cuts
}

func fitFrames(s indexSample, columns int) (cuts []frames) {
	trend := func(column int) (pulse.Dim, bool) {
		var values []int64
		for i := column; i < len(s.indices); i += columns {
			values = append(values, s.indices[i])
		}
		return trendOf(values)
	}
	if index, ok := trend(0); ok && columns > 1 {
		whole := plan.Window{Index: index, Size: columns, Dilation: int(s.indices[1] - s.indices[0]), After: plan.Repeat}
		if whole.Dilation > 0 && s.follows(whole, 0, columns) {
			return []frames{{window: whole}}
		}
	}
	for column := range columns {
		index, ok := trend(column)
		if !ok || columns > mostColumns {
			return nil
		}
		cuts = append(cuts, frames{window: plan.Window{Index: index, Size: 1, Dilation: 1}})
	}
	return cuts
}

// follows reports whether the window gives the indices from a column on.
func (s indexSample) follows(w plan.Window, column, columns int) bool {
	for i := range len(s.indices) / columns {
		for k := range w.Size {
			row := w.Index.At(int64(i)) + int64(k*w.Dilation)
			if row < 0 || row >= s.size {
				row = w.Beyond(row, s.size)
			}
			if row != s.indices[i*columns+column+k] {
				return false
			}
		}
	}
	return true
}
