package quant

import (
	"slices"

	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

// UnroundRelativeScores gives back its floats to each product whose results are rearranged into T×T scores.
// That is how attention scores relative positions, and it streams only if the table can be read by distance.
func UnroundRelativeScores(g *pulse.Graph) {
	g.Rewrite(func(n *pulse.Node) []pulse.Patch {
		out := n.Outputs[0]
		in, _, end := movedInputs(out)
		if in == nil || out.Type != pulse.Float32 || timeAxes(out) < 2 {
			return nil
		}
		for i, w := range in[:end] {
			if timeAxes(w) != 1 {
				continue
			}
			floats := inFloats(w)
			if floats != nil {
				in[i] = floats
				return []pulse.Patch{{Old: out, New: inPlaceOf(out, n.Op, in...)}}
			}
		}
		return nil
	})
}

func timeAxes(w *pulse.Wire) (count int) {
	for _, size := range w.Shape {
		if _, fixed := size.Int(); !fixed {
			count++
		}
	}
	return count
}

// inFloats returns w as it would be with no rounding, if it holds the results of a quantised matrix
// product with no bias, and otherwise nil.
func inFloats(w *pulse.Wire) *pulse.Wire {
	if w.Node == nil {
		return nil
	}
	in := slices.Clone(w.Node.Inputs)
	switch op := w.Node.Op.(type) {
	case dequantize, quantize:
		return inFloats(in[0])
	case tensor.ReshapeOp, tensor.TransposeOp, tensor.SliceOp:
		x := inFloats(in[0])
		if x != nil {
			return inPlaceOf(w, op, x)
		}
	case product:
		if !op.isMatMul() || len(in) > 2 || op.Clamp {
			return nil
		}
		if !op.takesFloats() {
			in[0] = inPlaceOf(w, Dequantize(op.In), in[0])
		}
		return inPlaceOf(w, op.plain, in[0], w.Graph().Const(Weights{op.Scales, op.Zeros, 1}.Real(in[1].Value)))
	}
	return nil
}
