package ops

import (
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/position"
	"github.com/pulsed/pulsed/pulse/pulsing"
)

const mostColumns = 64 // of indices that each follow a pattern of their own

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
	cuts, obstacle := framesFor(g, indices.Then(MoveAxis(along, 0)), count(others), data.Shape[axis])
	// A gather of positions may yet vanish into a band's table.
	if obstacle != "" && !positions.has(data) {
		return g.Fail(pulsing.Refusal(fault.Unbounded, n, "it picks time steps by an index that %s", obstacle))
	} else if cuts == nil {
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

func sampleOf(indices *pulse.Tensor, size int64) indexSample {
	s := indexSample{make([]int64, len(indices.Ints)), size}
	for i, index := range indices.Ints {
		s.indices[i] = index + size*bit[int64](index < 0)
	}
	return s
}

// framesFor returns frames that, side by side, pick what the indices do from an axis of this size.
// If there are none, it may know an obstacle.
func framesFor(g *pulse.Graph, indices *pulse.Wire, columns int, size pulse.Dim) (cuts []frames, obstacle string) {
	rows := indices.Shape[0]
	t := newTracer(position.Line(rows, allowedLengths(g)))
	var reaches []position.Reach // one for each column, or for several together
	var all position.Reach
	for _, at := range t.lanes(indices.Shape, map[int]*position.Int{-len(indices.Shape): t.Row()}) {
		reaches = append(reaches, t.index(indices, at, size).Reach())
		all = all.Join(reaches[len(reaches)-1])
	}
	proof := t.Proof(all)
	fit := fittingFor(proof, 0, rows)
	if proof.Obstacle != "" && all.ReadsLength && computesWithLength(indices) {
		return nil, "" // The node that reads the length is the better one to blame.
	} else if proof.Obstacle != "" {
		return nil, proof.Obstacle
	} else if fit.rows > mostFittedRows {
		return nil, position.TooLong
	}
	length, _ := lengthWith(g, 1, rows, fit.rows)
	p, last, err := probeOf(g, length+proof.End()+1, indices)
	if err != nil {
		return nil, ""
	} else if last {
		fit = fittingAll(int(rows.At(p.t)))
	}
	value, _ := p.value(indices)
	long := sampleOf(value, size.At(p.t))
	cuts = fitFrames(fit, long, columns)

	// Columns that ignore the length are proved by now. The others, and their frames, need every length.
	var unproved position.Reach
	column := 0
	for i := range cuts {
		window, reach := &cuts[i].window, all
		if len(cuts) == len(reaches) {
			reach = reaches[i]
		}
		if window.After = plan.Repeat; !long.follows(*window, column, columns) {
			window.After = plan.Reflect
		}
		if !long.follows(*window, column, columns) {
			return nil, ""
		}
		if reach.ReadsLength {
			taps := t.Row().Through(window.Index).Add(t.Any(int64(window.Size)).Times(int64(window.Dilation)))
			unproved = unproved.Join(reach).Join(taps.Reach()).Join(taps.AtLeast(t.Length(size)).Reach())
		}
		column += window.Size
	}
	if unproved.ReadsLength && !holdAtEveryLength(g, cuts, indices, size, t.Proof(unproved)) {
		return nil, ""
	}
	return cuts, ""
}

// holdAtEveryLength reports whether frames pick what indices do. A signal so short that its ends meet
// may break the pattern; the frames then refuse such lengths.
func holdAtEveryLength(g *pulse.Graph, cuts []frames, indices *pulse.Wire, size pulse.Dim, proof position.Reach) bool {
	return eachLength(g, indices, size, proof, func(t int64, value *pulse.Tensor) bool {
		sample, column := sampleOf(value, size.At(t)), 0
		for i, cut := range cuts {
			if !sample.follows(cut.window, column, count(value.Shape[1:])) {
				if t >= proof.Start()+proof.End() {
					return false
				}
				cuts[i].least = max(cut.least, int(sample.size+1))
			}
			column += cut.window.Size
		}
		return true
	})
}

func fitFrames(fit fitting, s indexSample, columns int) (cuts []frames) {
	trend := func(column int) (pulse.Dim, bool) {
		var values []int64
		for i := column; i < len(s.indices); i += columns {
			values = append(values, s.indices[i])
		}
		return fit.trend(values)
	}
	if index, ok := trend(0); ok && columns > 1 {
		whole := plan.Window{Index: index, Size: columns, Dilation: int(s.indices[1] - s.indices[0]), After: plan.Repeat}
		// Beyond the end, any window would seem to follow indices that stop there.
		inside := index.At(int64(fit.rows-1))+int64((columns-1)*whole.Dilation) < s.size
		if whole.Dilation > 0 && inside && s.follows(whole, 0, columns) {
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
