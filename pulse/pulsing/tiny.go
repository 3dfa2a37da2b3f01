package pulsing

import (
	"slices"

	"github.com/pulsed/pulsed/pulse"
)

// tinyValuesShow returns the wires in which a value below 1e-30 differs from zero in what follows:
// those that reach a logarithm or a divisor with no constant added on the way.
func tinyValuesShow(nodes []*pulse.Node) map[*pulse.Wire]bool {
	shows := map[*pulse.Wire]bool{}
	// The second round follows state into the next step.
	for _, n := range slices.Backward(slices.Repeat(nodes, 2)) {
		for i, in := range n.Inputs {
			name := n.Op.Name()
			if name == "Log" || name == "Pow" || (name == "Div" && i == 1) || (shows[n.Outputs[0]] && keepsTinyValues(n)) {
				shows[in] = true
			}
		}
	}
	return shows
}

func keepsTinyValues(n *pulse.Node) bool {
	switch n.Op.Name() {
	case "Add", "Sub", "Max":
		return !slices.ContainsFunc(n.Inputs, func(w *pulse.Wire) bool { return w.Value != nil && !slices.Contains(w.Value.Floats, 0) })
	case "Mul", "Div", "Abs", "Neg", "Relu", "Min", "Sqrt", "PowHalf", "Where", "ReduceSum", "ReduceMean", "ReduceMax",
		"Reshape", "Transpose", "Expand", "Slice", "Concat", "Gather":
		return true
	}
	return MovesRows(n.Op)
}
