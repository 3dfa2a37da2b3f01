package onnx

import (
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// maxItems bounds a sequence of tensors.
const maxItems = 4096

// onSequences imports the operators that make or take a list of tensors, which is unpacked at load.
// It returns nil for any other.
func (n *node) onSequences() []*value {
	switch qualified(n.Node) {
	case "SequenceConstruct":
		return []*value{{items: n.all()}}
	case "SplitToSequence":
		return []*value{{items: n.splitToSequence()}}
	case "SequenceAt":
		return []*value{{Wire: n.items()[n.axis(listing(n, n.numbers(1, ""), 1)[0], len(n.items()))]}}
	case "ConcatFromSequence":
		items, axis := slices.Clone(n.items()), n.int("axis", 0)
		n.spend(len(items))
		for i := 0; n.flag("new_axis") && i < len(items); i++ {
			items[i] = n.add(tensor.Unsqueeze(axis), items[i])
		}
		return []*value{{Wire: n.add(tensor.Concat(axis), items...)}}
	}
	return nil
}

// items returns the first input, which is a sequence.
func (n *node) items() []*pulse.Wire {
	if !n.has(0) || n.values[0].items == nil {
		n.fail(fault.Malformed, "its first input is not a sequence of tensors")
	}
	return n.values[0].items
}

func (n *node) splitToSequence() []*pulse.Wire {
	x, sizes := n.in(0), n.sizes(1, "")
	axis := n.axis(n.int("axis", 0), len(x.Shape))
	if !n.has(1) || n.rank(1) == 0 {
		each := first(sizes, one)
		count, _ := sym.Limit(ratio{x.Shape[axis], 1}.divided(ratio{each, 1}).ceil())
		if count < 1 || count > maxItems {
			n.fail(fault.Unsupported, "it must make a fixed number of parts, from 1 to %d", maxItems)
		}
		sizes = slices.Repeat([]pulse.Dim{each}, int(count))
	}
	n.spend(len(sizes))
	parts := n.split(x, axis, sizes)
	for i := 0; !n.has(1) && n.int("keepdims", 1) == 0 && i < len(parts); i++ {
		parts[i] = n.squeeze(parts[i], []int{axis})
	}
	return parts
}

// spend counts ops that a node unrolls into, so that a small file cannot make a huge graph.
func (n *node) spend(count int) {
	if n.unrolled += count; n.unrolled > limit.Nodes {
		n.fail(fault.ModelTooLarge, "the model unrolls into more than the limit of %d nodes", limit.Nodes)
	}
}
