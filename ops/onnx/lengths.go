package onnx

import (
	"slices"

	"github.com/pulsed/pulsed/ops/onnx/internal/format"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// A model written for padded batches takes each lane's length as an input. A stream has no padding, so
// there that length is the signal's.

// LengthInputs returns the inputs of one integer for each lane from which a recurrent layer's sequence_lens come.
func (f *onnxFile) LengthInputs() (names []string) {
	wanted := map[string]bool{}
	for _, n := range slices.Backward(f.model.Graph.Nodes) {
		if defaultActivations[qualified(n)] != nil && len(n.Inputs) > 4 {
			wanted[n.Inputs[4]] = n.Inputs[4] != ""
		} else if n.Type != "Shape" && slices.ContainsFunc(n.Outputs, func(name string) bool { return wanted[name] }) {
			for _, name := range n.Inputs {
				wanted[name] = name != ""
			}
		}
	}
	for _, in := range f.Inputs() {
		if wanted[in.Name] && (in.Type == pulse.Int64 || in.Type == pulse.Int32) && len(in.Shape) == 1 {
			names = append(names, in.Name)
		}
	}
	return names
}

// followSignal gives the signal's length to those of the length inputs that are set past any signal.
func (s *scope) followSignal(names []string) {
	sources := s.g.Sources()
	if len(sources) == 0 || sources[0].TimeAxis() < 0 {
		return
	}
	length := sources[0].Shape[sources[0].TimeAxis()]
	for _, name := range names {
		x := s.values[name].Value
		if x != nil && x.Len() <= maxFormulas && !slices.ContainsFunc(x.Ints, func(given int64) bool { return given < farBound }) {
			n := &node{Node: &format.Node{Name: name}, scope: s}
			s.values[name] = n.results(x.Type, x.Shape, slices.Repeat(wholes(length), x.Len()))[0]
		}
	}
}

// sortEqualLengths imports the TopK by which lanes are sorted, if their lengths are all the same. It returns nil otherwise.
func (n *node) sortEqualLengths() []*value {
	lengths := n.values[0].formulas
	if n.rank(0) != 1 || lengths == nil || isReal(n.in(0).Type) || slices.ContainsFunc(lengths, func(f formula) bool { return !f.Top.Equal(lengths[0].Top) }) {
		return nil
	}
	k := listing(n, n.numbers(1, "k"), 1)[0]
	if k < 1 || k > len(lengths) {
		return nil
	}
	return append(n.results(n.in(0).Type, []int{k}, lengths[:k]), &value{Wire: n.add(tensor.Range(sym.Const(k)))})
}

// importReverseSequence reverses the first steps of each lane.
func importReverseSequence(n *node) *pulse.Wire {
	x, lengths := n.in(0), n.sizes(1, "")
	time, batch := n.axis(n.int("time_axis", 0), len(x.Shape)), n.axis(n.int("batch_axis", 1), len(x.Shape))
	size := x.Shape[time]
	if !slices.ContainsFunc(lengths, func(length pulse.Dim) bool { return !length.Equal(size) }) {
		return n.reversedIf(true, x, time)
	}
	n.spend(len(lengths))
	var lanes []*pulse.Wire
	for lane, length := range listing(n, lengths, n.fixed(x.Shape[batch])) {
		n.add(tensor.Require(size.Sub(length).Min(length), "lengths that lie within its input"))
		own := n.part(x, batch, lane, 1)
		head, tail := n.add(tensor.SliceBetween(time, zero, length, 1), own), n.add(tensor.SliceBetween(time, length, size, 1), own)
		lanes = append(lanes, n.joined(time, n.reversedIf(head.Shape[time] != zero, head, time), tail))
	}
	return n.joined(batch, lanes...)
}
