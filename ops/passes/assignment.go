package passes

import (
	"slices"

	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/position"
	"github.com/pulsed/pulsed/pulse/pulsing"
	"github.com/pulsed/pulsed/pulse/sym"
)

const maxLayers = 64 // of updates that overlap or lie apart

// RecoverAssignments turns a scatter along time, by indices computed from positions, into padding
// and selection. That is how exporters write an assignment to a slice, and overlap-add.
func RecoverAssignments(g *pulse.Graph) (*pulse.Graph, error) {
	return rewriteByPositions(g, recoverAssignment)
}

func recoverAssignment(g *pulse.Graph, n *pulse.Node, positions positionals) *pulse.Wire {
	a := assignment{g: g}
	var read pulse.Op
	switch op := n.Op.(type) {
	case *tensor.ScatterNDOp:
		read, a.combine = tensor.GatherND(0), op.Combine
	case tensor.ScatterElementsOp:
		read, a.combine = tensor.GatherElements(op.Axis), op.Combine
	default:
		return nil
	}
	data, indices, updates := n.Inputs[0], n.Inputs[1], n.Inputs[2]
	axis := data.TimeAxis()
	if len(timeAxes(data)) != 1 || len(timeAxes(updates)) > 1 || n.Op.(pulsing.AxisWise).IndependentAlong(pulsing.Facts(n.Inputs), 0, axis) || !positions.has(indices) {
		return nil
	}
	a.data, a.updates = asRows(data), asRows(updates)
	a.width, _ = a.data.Shape[1].Int()
	if a.width == 0 || a.updates.Shape[1] == zero {
		return nil
	}
	restored := func(rows *pulse.Wire) *pulse.Wire {
		return rows.Then(tensor.Reshape(slices.Insert(opkit.DropAxis(data.Shape, axis), 0, data.Shape[axis])...)).Then(tensor.MoveAxis(0, axis))
	}
	// Number the data's elements, and gather those numbers by the indices: that gives each update's target.
	targets := asRows(restored(g.Add(tensor.Range(data.Shape[axis].Times(a.width)))).Then(read, indices))
	if !a.sample(targets) {
		return nil
	}
	var rows *pulse.Wire
	if updates.TimeAxis() < 0 {
		rows = a.writeAtEnds()
	} else {
		rows = a.writeAlongTime()
	}
	if rows == nil {
		return nil
	}
	return restored(rows)
}

// asRows reshapes a wire to [time, elements]. One with no time axis is a single row.
func asRows(w *pulse.Wire) *pulse.Wire {
	axis := w.TimeAxis()
	if axis < 0 {
		return w.Then(tensor.ReshapeTo(1, opkit.Elements(opkit.StaticShape(w))))
	}
	sizes := sizesAroundTime(w)
	return w.Then(tensor.MoveAxis(axis, 0)).Then(tensor.Reshape(sizes[1], sizes[0].Mul(sizes[2])))
}

// An assignment holds the work of rewriting one scatter.
type assignment struct {
	g             *pulse.Graph
	combine       string
	data, updates *pulse.Wire // as rows
	width         int         // of the data's rows
	samples       []targetSample
}

// A targetSample holds the element of the data that each update goes to, when the data has so many rows.
type targetSample struct {
	targets []int64
	rows    int64
}

// sample evaluates the targets at the lengths that prove a pattern. The longest comes first.
func (a *assignment) sample(targets *pulse.Wire) bool {
	size, width := a.data.Shape[0], int64(a.width)
	t := newTracer(position.Line(targets.Shape[0], allowedLengths(a.g)))
	var own, inRange position.Reach
	for _, at := range t.cover(targets.Shape, map[int]*position.Int{-2: t.Row()}) {
		target := t.integer(targets, at)
		own = own.Join(target.Reach())
		// The longest sample must contain every target. A fixed target must also lie in the half from whose
		// end it is counted, since that is how writeAtEnds tells the two ends apart.
		row := target.Div(width)
		if targets.TimeAxis() < 0 {
			row = row.Times(2)
		}
		inRange = inRange.Join(row.AtLeast(t.Length(size)).Reach())
	}
	_, period, _ := sym.Tail(targets.Shape[0])
	_, per := sym.Rate(size)
	proof := t.Proof(own.Join(inRange).Join(t.Length(size).Reach()).Join(position.Every(period * per)))
	proof.ReadsLength = own.ReadsLength
	proved := eachLength(a.g, targets, size, proof, func(length int64, value *pulse.Tensor) bool {
		a.samples = append(a.samples, targetSample{value.Ints, size.At(length)})
		return true
	})
	return proved && len(a.samples) > 0 && len(a.samples[0].targets) > 0
}

// writeAtEnds writes a fixed number of updates into the first and the last rows.
func (a *assignment) writeAtEnds() *pulse.Wire {
	var sources, targets [2][]int64 // at the start, and counted from the end
	first, width := a.samples[0], int64(a.width)
	for i, target := range first.targets {
		end := opkit.Bit[int64](target/width > first.rows/2)
		target -= end * first.rows * width
		if slices.ContainsFunc(a.samples, func(s targetSample) bool { return s.targets[i] != target+end*s.rows*width }) {
			return nil
		}
		sources[end], targets[end] = append(sources[end], int64(i)), append(targets[end], target)
	}
	elements, _ := tensor.IndexExtent(pulse.Ints(targets[0]))
	head := int((elements + width - 1) / width)
	_, elements = tensor.IndexExtent(pulse.Ints(targets[1]))
	tail := int((elements + width - 1) / width)
	a.g.Add(tensor.Require(a.data.Shape[0].Plus(-head-tail), "all the steps that it assigns to"))
	written := func(end int, rows *pulse.Wire) *pulse.Wire {
		updates := a.updates.Then(tensor.Squeeze(0)).Then(tensor.Gather(0), a.g.Const(pulse.Ints(sources[end], len(sources[end]))))
		places := a.g.Const(pulse.Ints(targets[end], len(targets[end]), 1))
		return rows.Then(tensor.ReshapeTo(pulse.Unknown)).Then(tensor.ScatterND(a.combine), places, updates).Then(tensor.Reshape(rows.Shape...))
	}
	parts := opkit.Wires(a.data.Then(tensor.SliceBetween(0, sym.Const(head), a.data.Shape[0].Plus(-tail).Max(zero), 1)))
	if head > 0 {
		parts = slices.Insert(parts, 0, written(0, a.data.Then(tensor.Slice(0, 0, head, 1))))
	}
	if tail > 0 {
		parts = append(parts, written(1, a.data.Then(tensor.Slice(0, -tail, tensor.End, 1))))
	}
	return a.g.Add(tensor.Concat(0), parts...)
}

// writeAlongTime writes updates that have a time axis, as overlap-add does. It looks for a group of their rows
// such that each group goes where the one before went, a fixed number of rows later.
func (a *assignment) writeAlongTime() *pulse.Wire {
	length := a.updates.Shape[0]
	_, period, rise := sym.Tail(length)
	dataRise, dataPer := sym.Rate(a.data.Shape[0])
	for group := int64(1); group <= min(rise*dataPer, probeElements); group++ {
		if rise*dataPer%group != 0 || group*period*dataRise%(rise*dataPer) != 0 || length.Mod(int(group)) != zero {
			continue
		}
		step, elements := group*period*dataRise/(rise*dataPer), int(group*a.updates.Shape[1].At(0))
		first := a.samples[0].targets[:min(elements, len(a.samples[0].targets))]
		strays := func(s targetSample) bool {
			for i, target := range s.targets {
				if target != first[i%elements]+int64(i/elements)*step*int64(a.width) {
					return true
				}
			}
			return false
		}
		if step > 0 && len(first) == elements && !slices.ContainsFunc(a.samples, strays) {
			return a.writeInLayers(a.updates.Then(tensor.Reshape(length.Div(int(group)), sym.Const(elements))), first, int(step))
		}
	}
	return nil
}

// A layer is a set of updates that do not overlap, so that one gather can lay them out. Sources holds, for
// each element of a block of the data, the element of a group that goes there, or -1. Group i goes to block i+delay.
type layer struct {
	delay   int
	sources []int64
}

// writeInLayers writes one group of updates every step rows. Targets are those of the first group.
func (a *assignment) writeInLayers(groups *pulse.Wire, targets []int64, step int) *pulse.Wire {
	start, block := int(slices.Min(targets))/a.width, step*a.width
	var layers []layer
	for source, target := range targets {
		offset := int(target) - start*a.width
		at := slices.IndexFunc(layers, func(l layer) bool { return l.delay == offset/block && l.sources[offset%block] < 0 })
		if at < 0 && len(layers) == maxLayers {
			return nil
		} else if at < 0 {
			at, layers = len(layers), append(layers, layer{offset / block, slices.Repeat([]int64{-1}, block)})
		}
		layers[at].sources[offset%block] = int64(source)
	}
	// Where updates collide, the later one wins.
	slices.SortStableFunc(layers, func(x, y layer) int { return y.delay - x.delay })
	result, size, length := a.data, a.data.Shape[0], groups.Shape[0].Times(step)
	groups = groups.Then(tensor.Pad(1, zero, one, tensor.PadConstant))
	for _, l := range layers {
		before := sym.Const(start + l.delay*step)
		everywhere := before == zero && length.Equal(size)
		spread := func(blocks *pulse.Wire) *pulse.Wire {
			blocks = blocks.Then(tensor.Reshape(length, sym.Const(a.width)))
			if everywhere {
				return blocks
			}
			return blocks.Then(tensor.Pad(0, before, size.Sub(length).Sub(before), tensor.PadConstant))
		}
		values := spread(groups.Then(tensor.Gather(1), a.g.Const(pulse.Ints(l.sources, block))))
		if a.combine != "" {
			values = result.Then(tensor.Elementwise(a.combine), values)
		}
		if a.combine == "Add" {
			result = values
			continue
		}
		written := a.g.Const(pulse.Ints(l.sources, block)).Then(tensor.Elementwise("Greater"), a.g.Const(pulse.Ints([]int64{-1})))
		if !everywhere || step > 1 {
			written = spread(written.Then(tensor.Expand(groups.Shape[0], one)))
		}
		result = written.Then(tensor.Where(), values, result)
	}
	return result
}
