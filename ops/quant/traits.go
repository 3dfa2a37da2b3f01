package quant

import (
	"slices"

	"github.com/pulsed/pulsed/pulse"
)

// Traits say how far a node's results can be compared with those of another evaluation, or another engine.
type Traits struct {
	// Quantised is set for the nodes of this package.
	Quantised bool
	// Exact means that equal inputs give equal results, on any kernels.
	Exact bool
	// Whole means that it gives floats which are whole numbers, so that sums of them are exact.
	Whole bool
	// Rounds means that it rounds floats, so that a difference in their last bit can grow to a whole count.
	Rounds bool
	// Recurs means that it takes its own results as input.
	Recurs bool
	// Loose means that other engines compute it in other ways, as they may for ONNX and for dynamic scales.
	Loose bool
}

// TraitsOf returns the zero value for a node that is not quantised.
func TraitsOf(n *pulse.Node) Traits {
	switch op := n.Op.(type) {
	case quantize:
		return Traits{Quantised: true, Exact: true, Rounds: true, Loose: op.rules == ONNX}
	case dequantize:
		return Traits{Quantised: true, Exact: true, Whole: op.from.Scale == 1}
	case product:
		if op.takesFloats() {
			return Traits{Quantised: true, Rounds: op.roundsRows(n.Inputs[1].Value.Shape), Loose: op.Dynamic}
		}
		return Traits{Quantised: true, Exact: true, Whole: op.Out == Float && op.In.Scale == 1 && slices.Equal(op.Scales, []float32{1}), Loose: op.Rules == ONNX}
	case lstm:
		rounds := func(weights *pulse.Wire) bool { return Weights{}.product().roundsRows(weights.Value.Shape) }
		return Traits{Quantised: true, Loose: true, Rounds: slices.ContainsFunc(n.Inputs[1:3], rounds), Recurs: true}
	case requantize, table, sum:
		return Traits{Quantised: true, Exact: true}
	}
	return Traits{}
}
