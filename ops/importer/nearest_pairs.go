package importer

import (
	"cmp"
	"slices"

	"github.com/pulsed/pulsed/ops/internal/opkit"
)

// nearestPairs is LikelyCarry for a TFLite file. The converter shuffles its ports and often numbers them,
// so their order says nothing. But state is nearer to its own next value than to any other output.
func (f *File) nearestPairs(inputs, outputs []Port) map[string]string {
	// The signal may be as near to an output as state is. The ports are tried from the last, so that state wins.
	slices.SortFunc(inputs, signalFirst)
	slices.SortFunc(outputs, signalFirst)
	type candidate struct {
		input, output string
		distance      int
	}
	var candidates []candidate
	for _, in := range slices.Backward(inputs) {
		distances := f.format.Distances(in.Name)
		for _, out := range slices.Backward(outputs) {
			distance, connected := distances[out.Name]
			switch from, to := ShownName(in), ShownName(out); {
			case !mayReturnTo(in, out) || isLength(in):
			case stemOf(from) == stemOf(to) && !numberedPort.MatchString(from):
				candidates = append(candidates, candidate{in.Name, out.Name, -1})
			case connected && (isNamedAsState(in) || isNamedAsState(out) || numberedPort.MatchString(to)):
				candidates = append(candidates, candidate{in.Name, out.Name, distance})
			}
		}
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int { return a.distance - b.distance })
	pairs, paired := map[string]string{}, map[string]bool{}
	for _, c := range candidates {
		if pairs[c.output] == "" && !paired[c.input] {
			pairs[c.output], paired[c.input] = c.input, true
		}
	}
	// A signal whose result has the same shape has been paired too.
	if len(pairs) == min(len(inputs), len(outputs)) {
		isResult := func(out Port) bool { return pairs[out.Name] != "" && !isNamedAsState(out) }
		if result := slices.IndexFunc(outputs, isResult); result >= 0 {
			delete(pairs, outputs[result].Name)
		}
	}
	return pairs
}

// isNamedAsState passes over the converter's own names, such as StatefulPartitionedCall:0.
func isNamedAsState(port Port) bool {
	return stateName.MatchString(ShownName(port)) && !numberedPort.MatchString(ShownName(port))
}

// signalFirst puts ports that are named as state last, and output_2 before output_10.
func signalFirst(a, b Port) int {
	x, y := ShownName(a), ShownName(b)
	return cmp.Or(cmp.Compare(opkit.Bit[int64](isNamedAsState(a)), opkit.Bit[int64](isNamedAsState(b))), len(x)-len(y), cmp.Compare(x, y))
}
