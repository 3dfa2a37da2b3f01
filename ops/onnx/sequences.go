package onnx

import (
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/ops/flow"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// A sequence of tensors is unpacked at load into its items. One with an item for each time step is a
// stack of them, along the first axis of one wire.

// maxItems bounds a sequence that is unpacked.
const maxItems = 4096

// An openList stands for the start of a sequence within a loop along time, where it has no fixed length.
// The sequence's items are only those that the step has appended.
type openList struct {
	of *loopVariable
	// last is the last item before them, or nil if there may be none.
	last *pulse.Wire
}

// onSequences imports the operators that make or take a list of tensors. It returns nil for any other.
func (n *node) onSequences() []*value {
	switch qualified(n.Node) {
	case "SequenceEmpty":
		return []*value{{items: []*pulse.Wire{}}}
	case "SequenceConstruct":
		return []*value{{items: n.all()}}
	case "SplitToSequence":
		return []*value{n.splitToSequence()}
	case "SequenceInsert":
		return []*value{n.sequenceInsert()}
	case "SequenceErase":
		items := n.items()
		at := n.axis(first(n.numbers(1, ""), -1), len(items))
		n.spend(len(items) / itemsPerNode)
		return []*value{{items: slices.Delete(slices.Clone(items), at, at+1)}}
	case "SequenceAt":
		return []*value{{Wire: n.sequenceAt()}}
	case "SequenceLength":
		if stack := n.sequence().stack; stack != nil {
			return n.results(pulse.Int64, nil, wholes(stack.Shape[0]))
		}
		return []*value{{Wire: n.integer(len(n.items()))}}
	case "ConcatFromSequence":
		return []*value{{Wire: n.concatFromSequence()}}
	case "Identity":
		if n.has(0) && n.values[0].Wire == nil {
			twin := *n.values[0]
			return []*value{&twin}
		}
	}
	return nil
}

// itemsPerNode is how many items of a copied sequence count as much as a node.
const itemsPerNode = 64

// sequence returns the first input, which is a sequence.
func (n *node) sequence() *value {
	if !n.has(0) || n.values[0].Wire != nil {
		n.fail(fault.Malformed, "its first input is not a sequence of tensors")
	}
	return n.values[0]
}

// items returns those of the first input, which must have a fixed number.
func (n *node) items() []*pulse.Wire {
	if list := n.sequence(); list.stack != nil || list.open != nil {
		n.fail(fault.Unbounded, "its sequence grows with the signal; it can only be appended to, read at the current or the last step, or joined after its loop")
	}
	return n.values[0].items
}

func (n *node) stackItems(items []*pulse.Wire) *pulse.Wire {
	n.spend(len(items))
	rows := make([]*pulse.Wire, len(items))
	for i, item := range items {
		rows[i] = n.add(tensor.Unsqueeze(0), item)
	}
	return n.joined(0, rows...)
}

// joined is a Concat that leaves out empty parts.
func (n *node) joined(axis int, all ...*pulse.Wire) *pulse.Wire {
	if len(all) == 0 {
		n.fail(fault.BadShape, "its sequence is empty")
	}
	parts := slices.DeleteFunc(slices.Clone(all), func(w *pulse.Wire) bool { return axis < len(w.Shape) && w.Shape[axis] == zero })
	if len(parts) <= 1 {
		return first(parts, all[0])
	}
	return n.add(tensor.Concat(axis), parts...)
}

// appended returns a sequence with a stack of further items.
func (n *node) appended(list *value, stack *pulse.Wire) *value {
	switch {
	case list.open != nil:
		n.fail(fault.Unbounded, "it runs along time within another loop that does")
	case list.stack != nil:
		stack = n.joined(0, list.stack, stack)
	case len(list.items) > 0:
		stack = n.joined(0, n.stackItems(list.items), stack)
	}
	return &value{stack: stack, element: list.element}
}

func (n *node) sequenceInsert() *value {
	list, item := n.sequence(), n.in(1)
	switch {
	case n.has(2):
	case list.stack != nil:
		return n.appended(list, n.add(tensor.Unsqueeze(0), item))
	case list.open != nil:
		return &value{items: append(slices.Clone(list.items), item), open: list.open}
	}
	items := n.items()
	n.spend(len(items) / itemsPerNode)
	at := first(n.numbers(2, ""), len(items))
	if at != len(items) {
		at = n.axis(at, len(items))
	}
	return &value{items: slices.Insert(slices.Clone(items), at, item)}
}

func (n *node) sequenceAt() *pulse.Wire {
	list, place := n.sequence(), n.in(1)
	switch {
	case list.stack != nil && n.values[1].formulas != nil:
		start := listing(n, n.sizes(1, ""), 1)[0]
		return n.squeeze(n.add(tensor.SliceBetween(0, start, start.Plus(1), 1), list.stack), []int{0})
	case list.stack != nil:
		return n.add(tensor.Gather(0), list.stack, n.reshape(place))
	case list.open != nil && place.Value != nil:
		recent := list.items
		if list.open.last != nil {
			recent = append([]*pulse.Wire{list.open.last}, recent...)
		}
		if at := listing(n, n.numbers(1, ""), 1)[0]; at < 0 && -at <= len(recent) {
			return recent[len(recent)+at]
		}
	case n.runsOnSignal(n.values[1]):
		return n.add(tensor.Gather(0), n.stackItems(n.items()), n.reshape(place))
	}
	items := n.items()
	return items[n.axis(listing(n, n.numbers(1, ""), 1)[0], len(items))]
}

func (n *node) concatFromSequence() *pulse.Wire {
	axis := n.int("axis", 0)
	if stack := n.sequence().stack; stack != nil && n.flag("new_axis") {
		return n.add(tensor.MoveAxis(0, axis), stack)
	} else if stack != nil {
		return flow.JoinSteps(stack, n.axis(axis, len(stack.Shape)-1))
	}
	items := slices.Clone(n.items())
	n.spend(len(items))
	for i := 0; n.flag("new_axis") && i < len(items); i++ {
		items[i] = n.add(tensor.Unsqueeze(axis), items[i])
	}
	return n.add(tensor.Concat(axis), items...)
}

func (n *node) splitToSequence() *value {
	x, sizes := n.in(0), n.sizes(1, "")
	axis := n.axis(n.int("axis", 0), len(x.Shape))
	dropsAxis := !n.has(1) && n.int("keepdims", 1) == 0
	if !n.has(1) || n.rank(1) == 0 {
		each := first(sizes, one)
		if size, fixed := each.Int(); fixed && size > 0 && sym.Grows(x.Shape[axis]) {
			if !dropsAxis {
				x = n.reshape(x, opkit.ReplaceAxis(x.Shape, axis, x.Shape[axis].Div(size), each)...)
			}
			return &value{stack: n.add(tensor.MoveAxis(axis, 0), x)}
		}
		count, _ := sym.Limit(sym.Whole(x.Shape[axis]).Over(sym.Whole(each)).Ceil())
		if count < 1 || count > maxItems {
			n.fail(fault.Unsupported, "it must make a fixed number of parts, from 1 to %d, or parts of a fixed size along time", maxItems)
		}
		sizes = slices.Repeat([]pulse.Dim{each}, int(count))
	}
	n.spend(len(sizes))
	parts := n.split(x, axis, sizes)
	for i := 0; dropsAxis && i < len(parts); i++ {
		parts[i] = n.squeeze(parts[i], []int{axis})
	}
	return &value{items: parts}
}

// spend counts ops that a node unrolls into, so that a small file cannot make a huge graph.
func (n *node) spend(count int) {
	n.unrolled += count
	if n.unrolled > limit.Nodes {
		n.fail(fault.ModelTooLarge, "the model unrolls into more than the limit of %d nodes", limit.Nodes)
	}
}
