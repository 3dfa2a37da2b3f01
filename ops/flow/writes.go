package flow

import (
	"cmp"
	"slices"

	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

// joinWrites replaces a chain of writes at constant places with one. Otherwise an unrolled loop that
// fills a buffer would plan the whole buffer once for each step.
func joinWrites(w *pulse.Wire) *pulse.Wire {
	var chain []*pulse.Node
	for at := w; at.Node != nil && at.TimeAxis() < 0 && isPlainWrite(at.Node) && at.Node.Op.Name() == w.Node.Op.Name(); at = at.Node.Inputs[0] {
		if p, isPut := at.Node.Op.(put); isPut && p != w.Node.Op {
			break
		}
		chain = append(chain, at.Node)
	}
	if len(chain) < 2 {
		return w
	}
	slices.Reverse(chain)
	if p, isPut := w.Node.Op.(put); isPut {
		return cmp.Or(joinPuts(chain, opkit.FromFront(p.axis, len(w.Shape))), w)
	}
	return cmp.Or(joinScatters(chain), w)
}

// joinPuts gives each place its last write, if it has one. It returns nil if a write is out of range.
func joinPuts(chain []*pulse.Node, axis int) *pulse.Wire {
	buffer := chain[0].Inputs[0]
	size := opkit.StaticShape(buffer)[axis]
	sources, end := pulse.NewTensor(pulse.Int64, size), size
	for i := range sources.Ints {
		sources.Ints[i] = int64(i)
	}
	var rows []*pulse.Wire
	for _, n := range chain {
		count := opkit.StaticShape(n.Inputs[2])[axis]
		start, err := placeOf(n.Inputs[1].Value.Ints[0], count, size)
		if err != nil {
			return nil
		}
		for i := range count {
			sources.Ints[start+i] = int64(end + i)
		}
		rows, end = append(rows, n.Inputs[2]), end+count
	}
	return buffer.Then(tensor.Concat(axis), rows...).Then(tensor.Gather(axis), buffer.Graph().Const(sources))
}

// joinScatters returns nil unless all the scatters address the same axes.
func joinScatters(chain []*pulse.Node) *pulse.Wire {
	buffer := chain[0].Inputs[0]
	depth, _ := tensor.IndexDepth(chain[0].Inputs[1].Fact)
	rowsShape := append([]int{pulse.Unknown}, opkit.StaticShape(buffer)[depth:]...)
	var places, rows []*pulse.Wire
	for _, n := range chain {
		if own, _ := tensor.IndexDepth(n.Inputs[1].Fact); own != depth {
			return nil
		}
		places = append(places, n.Inputs[1].Then(tensor.Cast(pulse.Int64)).Then(tensor.ReshapeTo(pulse.Unknown, depth)))
		rows = append(rows, n.Inputs[2].Then(tensor.ReshapeTo(rowsShape...)))
	}
	g := buffer.Graph()
	return buffer.Then(chain[0].Op, g.Add(tensor.Concat(0), places...), g.Add(tensor.Concat(0), rows...))
}

func isPlainWrite(n *pulse.Node) bool {
	scatter, isScatter := n.Op.(*tensor.ScatterNDOp)
	_, isPut := n.Op.(put)
	return (isPut || isScatter && scatter.Combine == "") && n.Inputs[1].Value != nil
}
