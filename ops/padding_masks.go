package ops

import (
	"slices"

	"github.com/pulsed/pulsed/internal/sym"
	"github.com/pulsed/pulsed/pulse"
)

const mostMaskProbes = 4096

// foldPaddingMask replaces a comparison of positions with the signal's length, if it always comes
// out the same. Models written for padded batches make such masks.
func foldPaddingMask(g *pulse.Graph, n *pulse.Node, positions positionals) *pulse.Wire {
	out := n.Outputs[0]
	if op, ok := n.Op.(*elementwise); !ok || !op.test || len(timedAxes(out)) != 1 || !positions.has(out) {
		return nil
	}
	readsLength, period := false, int64(1)
	eachBehind(wires(out), func(w *pulse.Wire) {
		sizes := w.Shape
		if w.Node != nil {
			if op, ok := w.Node.Op.(lengths); ok {
				readsLength, sizes = true, op.sizes
			}
		}
		for _, size := range sizes {
			_, each, _ := sym.Tail(size)
			period = sym.LCM(period, each)
		}
	})
	last := settledFrom(out, sym.T()) + period*(2*scaleOf(out.Shape[out.TimeAxis()], out)+2) + 16
	if !readsLength || period == 0 || last > mostMaskProbes {
		return nil
	}
	stored, _ := storedRows(g, sym.T(), mostMaskProbes, out)
	last = max(last, stored)
	var seen []int64
	for p := probeAt(g, sym.T(), 1); p != nil && (p.t <= last || seen == nil); p = probeAt(g, sym.T(), p.t+1) {
		value, err := p.value(out)
		if err != nil || p.t > 2*mostMaskProbes {
			return nil
		}
		if seen = slices.Compact(append(seen, value.Ints...)); len(seen) > 1 {
			return nil
		}
	}
	if seen == nil {
		return nil
	}
	return g.Const(&pulse.Tensor{Type: pulse.Bool, Ints: seen[:1:1]}).Then(Expand(out.Shape...))
}
