package passes

import (
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/position"
	"github.com/pulsed/pulsed/pulse/pulsing"
)

const maxColumns = 64 // of indices that each follow a pattern of their own

// RecoverIndexing turns a gather along time, by indices computed from positions, into frames.
// That is how exporters write unfolding, upsampling and interpolation.
func RecoverIndexing(g *pulse.Graph) (*pulse.Graph, error) {
	return rewriteByPositions(g, recoverIndexing)
}

func recoverIndexing(g *pulse.Graph, n *pulse.Node, positions positionals) *pulse.Wire {
	if len(n.Inputs) != 2 || n.Inputs[1].TimeAxis() < 0 || len(timeAxes(n.Inputs[0])) != 1 {
		return nil
	}
	data, indices, axis := n.Inputs[0], n.Inputs[1], n.Inputs[0].TimeAxis()
	switch op := n.Op.(type) {
	case tensor.GatherOp:
		if opkit.FromFront(op.Axis, len(data.Shape)) != axis {
			return nil
		}
	case tensor.GatherElementsOp:
		if opkit.FromFront(op.Axis, len(data.Shape)) != axis || !slices.Equal(opkit.DropAxis(data.Shape, axis), opkit.DropAxis(indices.Shape, axis)) {
			return nil
		}
		indices = broadcastVector(indices, axis)
		if indices == nil {
			return nil
		}
	case tensor.GatherNDOp:
		if depth, _ := tensor.IndexDepth(indices.Fact); depth != 1 || op.Batch != 0 || axis != 0 {
			return nil
		}
		indices = indices.Then(tensor.Squeeze(-1))
	default:
		return nil
	}
	along := indices.TimeAxis()
	others, static := (pulse.Fact{Type: indices.Type, Shape: opkit.DropAxis(indices.Shape, along)}).Static()
	if !static || opkit.Elements(others) == 0 || !positions.has(indices) {
		return nil
	}
	length := indices.Shape[along]
	cuts, obstacle := framesFor(g, indices.Then(tensor.MoveAxis(along, 0)), opkit.Elements(others), data.Shape[axis])
	// If the data is positional too, BandAttention may still replace the gather with a table.
	if obstacle != "" && !positions.has(data) {
		return g.Fail(pulsing.Refusal(fault.Unbounded, n, "it picks time steps by an index that %s", obstacle))
	} else if cuts == nil {
		return nil
	}
	var parts []*pulse.Wire
	for _, cut := range cuts {
		cut.Axis, cut.Length = axis, length
		parts = append(parts, data.Then(cut))
	}
	shape := opkit.ReplaceAxis(data.Shape, axis, slices.Concat([]pulse.Dim{length}, pulse.Sizes(others...))...)
	return g.Add(tensor.Concat(axis+1), parts...).Then(tensor.Reshape(shape...)).Then(tensor.MoveAxis(axis, axis+along))
}

// broadcastVector returns the vector along an axis from which indices were broadcast, or nil if there is none.
func broadcastVector(indices *pulse.Wire, axis int) *pulse.Wire {
	length, rank := indices.Shape[axis], len(indices.Shape)
	for indices.Node != nil && indices.Node.Op.Name() == (tensor.ExpandOp{}).Name() {
		indices = indices.Node.Inputs[0]
	}
	if !slices.Equal(timeAxes(indices), []int{axis - rank}) || !slices.EqualFunc(sizesAroundTime(indices), []pulse.Dim{one, length, one}, pulse.Dim.Equal) {
		return nil
	}
	return indices.Then(tensor.Reshape(length))
}

// An indexSample holds the indices, [rows][columns], into an axis of some size.
type indexSample struct {
	indices []int64
	size    int64
}

func sampleOf(indices *pulse.Tensor, size int64) indexSample {
	s := indexSample{make([]int64, len(indices.Ints)), size}
	for i, index := range indices.Ints {
		s.indices[i] = index + size*opkit.Bit[int64](index < 0)
	}
	return s
}

// framesFor returns Frames ops whose outputs, side by side, are what the indices gather from an axis of
// the given size. If there are none, obstacle may say why.
func framesFor(g *pulse.Graph, indices *pulse.Wire, columns int, size pulse.Dim) (cuts []tensor.FramesOp, obstacle string) {
	rows := indices.Shape[0]
	t := newTracer(position.Line(rows, allowedLengths(g)))
	var reaches []position.Reach // one for each column, or for several together
	var all position.Reach
	for _, at := range t.cover(indices.Shape, map[int]*position.Int{-len(indices.Shape): t.Row()}) {
		reaches = append(reaches, t.index(indices, at, size).Reach())
		all = all.Join(reaches[len(reaches)-1])
	}
	proof := t.Proof(all)
	fit := fittingFor(proof, 0, rows)
	if proof.Obstacle != "" && all.ReadsLength && computesWithLength(indices) {
		return nil, "" // The node that reads the length is the better one to blame.
	} else if proof.Obstacle != "" {
		return nil, proof.Obstacle
	} else if fit.rows > maxFittedRows {
		return nil, position.TooLong
	}
	length, _ := lengthWith(g, 1, rows, fit.rows)
	p, last, err := probeOf(g, length+proof.End()+1, nil, indices)
	if err != nil {
		return nil, ""
	} else if last {
		fit = fittingAll(int(rows.At(p.t)))
	}
	value, _ := p.value(indices)
	long := sampleOf(value, size.At(p.t))
	cuts = fitFrames(fit, long, columns)

	// One long sample proves the columns that do not depend on the signal's length. The others are checked at every length.
	var unproved position.Reach
	column := 0
	for i := range cuts {
		window, reach := &cuts[i].Window, all
		if len(cuts) == len(reaches) {
			reach = reaches[i]
		}
		window.After = plan.Repeat
		if !long.matches(*window, column, columns) {
			window.After = plan.Reflect
		}
		if !long.matches(*window, column, columns) {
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
func holdAtEveryLength(g *pulse.Graph, cuts []tensor.FramesOp, indices *pulse.Wire, size pulse.Dim, proof position.Reach) bool {
	return eachLength(g, indices, size, proof, func(t int64, value *pulse.Tensor) bool {
		sample, column := sampleOf(value, size.At(t)), 0
		for i, cut := range cuts {
			if !sample.matches(cut.Window, column, opkit.Elements(value.Shape[1:])) {
				if t >= proof.Start()+proof.End() {
					return false
				}
				cuts[i].Least = max(cut.Least, int(sample.size+1))
			}
			column += cut.Window.Size
		}
		return true
	})
}

// fitFrames fits one window to all the columns of the indices or, failing that, one to each column.
func fitFrames(fit fitting, s indexSample, columns int) (cuts []tensor.FramesOp) {
	trend := func(column int) (pulse.Dim, bool) {
		var values []int64
		for i := column; i < len(s.indices); i += columns {
			values = append(values, s.indices[i])
		}
		return fit.fitIndex(values)
	}
	if index, ok := trend(0); ok && columns > 1 {
		whole := plan.Window{Index: index, Size: columns, Dilation: int(s.indices[1] - s.indices[0]), After: plan.Repeat}
		// Past the end, indices are clamped and every window would match, so the fitted rows must stay inside.
		inside := index.At(int64(fit.rows-1))+int64((columns-1)*whole.Dilation) < s.size
		if whole.Dilation > 0 && inside && s.matches(whole, 0, columns) {
			return []tensor.FramesOp{{Window: whole}}
		}
	}
	for column := range columns {
		index, ok := trend(column)
		if !ok || columns > maxColumns {
			return nil
		}
		cuts = append(cuts, tensor.FramesOp{Window: plan.Window{Index: index, Size: 1, Dilation: 1}})
	}
	return cuts
}

// matches reports whether a window picks the same steps as the indices do, from the given column on.
func (s indexSample) matches(w plan.Window, column, columns int) bool {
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
