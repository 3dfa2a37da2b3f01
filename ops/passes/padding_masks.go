package passes

import (
	"slices"

	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/position"
)

// FoldPaddingMasks replaces a comparison of positions with the signal's length, if it always comes
// out the same. Models written for padded batches make such masks.
func FoldPaddingMasks(g *pulse.Graph) (*pulse.Graph, error) {
	return rewriteByPositions(g, foldPaddingMask)
}

func foldPaddingMask(g *pulse.Graph, n *pulse.Node, positions positionals) *pulse.Wire {
	out := n.Outputs[0]
	if op, ok := n.Op.(*tensor.ElementwiseOp); !ok || !op.Predicate || len(timeAxes(out)) != 1 || !positions.has(out) || !computesWithLength(out) {
		return nil
	}
	rows := out.Shape[out.TimeAxis()]
	t := newTracer(position.Line(rows, allowedLengths(g)))
	var reach position.Reach
	for _, at := range t.cover(out.Shape, map[int]*position.Int{timeAxes(out)[0]: t.Row()}) {
		reach = reach.Join(t.element(out, at).Repeats())
	}
	var seen []int64
	proved := eachLength(g, out, rows, t.Proof(reach), func(_ int64, value *pulse.Tensor) bool {
		seen = slices.Compact(append(seen, value.Ints...))
		return len(seen) <= 1
	})
	if !proved || len(seen) != 1 {
		return nil
	}
	return g.Const(&pulse.Tensor{Type: pulse.Bool, Ints: []int64{seen[0]}}).Then(tensor.Expand(out.Shape...))
}
