package passes

import (
	"slices"

	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// maxSegments bounds the parts of a frame that overlap, each of which gets a queue.
const maxSegments = 256

// RecoverOverlap turns TensorFlow's spelling of overlap-add into delays. That spelling makes a signal of
// each part of the frames, pads it with zeros, lays those end to end, and cuts the result into signals
// that are one step shorter. Each then starts one step later than the one before.
func RecoverOverlap(g *pulse.Graph) (*pulse.Graph, error) { return rewrite(g, recoverOverlap) }

func recoverOverlap(g *pulse.Graph, n *pulse.Node) *pulse.Wire {
	out := n.Outputs[0]
	cut := reshapedFrom(out)
	if cut == nil || cut.Node == nil {
		return nil
	}
	slice, isSlice := cut.Node.Op.(tensor.SliceOp)
	if !isSlice || slice.Step != 1 || slice.Start != zero || opkit.FromFront(slice.Axis, len(cut.Shape)) != cut.TimeAxis() {
		return nil
	}
	joined := cut.Node.Inputs[0]
	parts := reshapedFrom(joined)
	if parts == nil {
		return nil
	}
	before, length, after, timed := aroundTime(parts)
	lanes, _, joinedAfter, joinedTimed := aroundTime(joined)
	outBefore, shorter, outAfter, outTimed := aroundTime(out)
	if !timed || !joinedTimed || !outTimed || before != outBefore || after != joinedAfter || after != outAfter || before%lanes != 0 {
		return nil
	}
	segments := before / lanes
	if segments < 2 || segments > maxSegments || !shorter.Plus(1).Equal(length) || trailingZeros(parts) < segments-1 ||
		!cut.Shape[cut.TimeAxis()].Equal(shorter.Times(segments)) {
		return nil
	}
	signals := parts.Then(tensor.Reshape(sym.Const(lanes), sym.Const(segments), length, sym.Const(after)))
	delayed := make([]*pulse.Wire, segments)
	for i := range delayed {
		delayed[i] = signals.Then(tensor.Slice(1, i, i+1, 1)).Then(tensor.Pad(2, sym.Const(i), sym.Const(-1-i), tensor.PadConstant))
	}
	return g.Add(tensor.Concat(1), delayed...).Then(tensor.Reshape(out.Shape...))
}

// reshapedFrom returns the input of the reshape that makes a wire, or nil.
func reshapedFrom(w *pulse.Wire) *pulse.Wire {
	if w.Node == nil {
		return nil
	} else if _, reshapes := w.Node.Op.(tensor.ReshapeOp); !reshapes {
		return nil
	}
	return w.Node.Inputs[0]
}

// trailingZeros returns how many of a signal's last steps are sure to be zero.
func trailingZeros(w *pulse.Wire) int {
	if w.Node == nil || len(w.Node.Inputs) == 0 {
		return 0
	}
	x := w.Node.Inputs[0]
	switch op := w.Node.Op.(type) {
	case tensor.TransposeOp:
		return trailingZeros(x)
	case tensor.ReshapeOp:
		if keepsTime(x, w) {
			return trailingZeros(x)
		}
	case tensor.PadOp:
		fill, axis := w.Node.Inputs[1:], opkit.FromFront(op.Axis, len(w.Shape))
		if op.Mode != tensor.PadConstant || len(fill) > 0 && (fill[0].Value == nil || slices.Max(pulse.MemoryOf(fill[0].Value)) != 0) {
			return 0
		} else if axis != w.TimeAxis() {
			return trailingZeros(x)
		}
		added, _ := sym.Least(w.Shape[axis].Sub(x.Shape[axis]).Sub(op.Before))
		return int(min(max(added, 0), maxSegments))
	}
	return 0
}
