package tflite

import (
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

func importShape(n *node) *pulse.Wire {
	return n.shapes.Whole(n.g, pulse.Int32, []int{n.rank(0)}, n.in(0).Shape)
}

func importBroadcastArgs(n *node) *pulse.Wire {
	a, b := n.sizes(0), n.sizes(1)
	shape, err := opkit.Broadcast(&pulse.Typing{}, a, b)
	n.must(err)
	return n.shapes.Whole(n.g, pulse.Int32, []int{len(shape)}, shape)
}

func (n *node) filled(scalar *pulse.Wire, shape []pulse.Dim) *pulse.Wire {
	return n.add(tensor.Expand(shape...), scalar)
}

func importReshape(n *node) *pulse.Wire {
	var shape []pulse.Dim
	if n.has(1) && n.rank(1) == 1 {
		shape = n.sizes(1)
	} else if stated := n.op.Options.Lists["new_shape"]; !slices.Equal(stated, []int{0}) { // That is how early files say "a scalar".
		for _, size := range stated {
			shape = append(shape, sym.Const(size))
		}
	}
	if open := slices.Index(shape, sym.Const(-1)); open >= 0 {
		shape[open] = sym.Unknown()
	}
	return n.reshape(n.in(0), shape...)
}

func importSqueeze(n *node) *pulse.Wire {
	x, listed := n.in(0), n.op.Options.Lists["squeeze_dims"]
	var shape []pulse.Dim
	for axis, size := range x.Shape {
		named := slices.Contains(listed, axis) || slices.Contains(listed, axis-len(x.Shape))
		if !named && (listed != nil || size != one) {
			shape = append(shape, size)
		}
	}
	return n.reshape(x, shape...)
}

func importTranspose(n *node) *pulse.Wire {
	order := listing(n, n.ints(1), n.rank(0))
	for i, axis := range order {
		order[i] = n.axis(axis, len(order))
	}
	return n.transpose(n.in(0), order...)
}

func importConcatenation(n *node) *pulse.Wire {
	for i := range n.values {
		if isQuantised(n.outTensor(0)) && n.format(i) != n.outFormat(0) {
			n.fail(fault.Unsupported, "its input %d has another scale than its output", i)
		}
	}
	return n.activated(n.joined(n.all(), n.axis(n.int("axis"), n.rank(0))))
}

func (n *node) joined(parts []*pulse.Wire, axis int) *pulse.Wire {
	filled := slices.DeleteFunc(slices.Clone(parts), func(w *pulse.Wire) bool { return axis < len(w.Shape) && w.Shape[axis] == zero })
	if len(filled) <= 1 {
		return first(filled, parts[0])
	}
	return n.add(tensor.Concat(axis), filled...)
}

func importPack(n *node) *pulse.Wire {
	parts, axis := n.all(), n.axis(n.int("axis"), n.rank(0)+1)
	for i, w := range parts {
		parts[i] = n.add(tensor.Unsqueeze(axis), w)
	}
	return n.joined(parts, axis)
}

func importUnpack(n *node) (parts []*pulse.Wire) {
	axis := n.axis(n.int("axis"), n.rank(0))
	for place := range listing(n, n.op.Outputs, n.fixed(n.in(0).Shape[axis])) {
		parts = append(parts, n.pick(n.in(0), axis, place))
	}
	return parts
}

func importSplit(n *node) []*pulse.Wire {
	axis, count := n.axis(n.number(0), n.rank(1)), max(len(n.op.Outputs), 1)
	return n.split(n.in(1), axis, slices.Repeat([]pulse.Dim{n.in(1).Shape[axis].Div(count)}, count))
}

func importSplitV(n *node) []*pulse.Wire {
	axis, sizes := n.axis(n.number(2), n.rank(0)), listing(n, n.sizes(1), len(n.op.Outputs))
	if open := slices.Index(sizes, sym.Const(-1)); open >= 0 {
		sizes[open] = n.in(0).Shape[axis]
		for _, size := range opkit.DropAxis(sizes, open) {
			sizes[open] = sizes[open].Sub(size)
		}
	}
	return n.split(n.in(0), axis, sizes)
}

func (n *node) split(x *pulse.Wire, axis int, sizes []pulse.Dim) (parts []*pulse.Wire) {
	start := zero
	for _, size := range sizes {
		parts, start = append(parts, n.add(tensor.SliceBetween(axis, start, start.Add(size), 1), x)), start.Add(size)
	}
	n.requireEqual(start, x.Shape[axis], "parts that add up to the whole")
	return parts
}

// requireEqual refuses the lengths at which two sizes differ.
func (n *node) requireEqual(a, b pulse.Dim, reason string) {
	if !a.Equal(b) {
		n.add(tensor.Require(sym.Abs(a.Sub(b)).Times(-1), reason))
	}
}

func importTile(n *node) *pulse.Wire {
	x := n.in(0)
	for axis, repeats := range listing(n, n.sizes(1), len(x.Shape)) {
		if shape := x.Shape; repeats != one {
			copies := n.add(tensor.Expand(slices.Insert(slices.Clone(shape), axis, repeats)...), n.add(tensor.Unsqueeze(axis), x))
			x = n.reshape(copies, opkit.ReplaceAxis(shape, axis, shape[axis].Mul(repeats))...)
		}
	}
	return x
}

func importReverse(n *node) *pulse.Wire {
	x := n.in(0)
	for _, axis := range n.reducedAxes() {
		x = n.reversed(x, axis)
	}
	return x
}

func importReverseSequence(n *node) *pulse.Wire {
	x := n.in(0)
	steps, batch := n.axis(n.int("seq_dim"), len(x.Shape)), n.axis(n.int("batch_dim"), len(x.Shape))
	var lanes []*pulse.Wire
	for lane, length := range listing(n, n.sizes(1), max(n.fixed(x.Shape[batch]), 1)) {
		parts := n.split(n.part(x, batch, lane, 1), steps, []pulse.Dim{length, x.Shape[steps].Sub(length)})
		lanes = append(lanes, n.joined([]*pulse.Wire{n.reversed(parts[0], steps), parts[1]}, steps))
	}
	return n.joined(lanes, batch)
}

func importSelect(n *node) *pulse.Wire {
	condition := n.in(0)
	if n.op.Name == "SELECT" && n.rank(0) == 1 && n.rank(1) > 1 { // It chooses along the first axis.
		condition = n.reshape(condition, slices.Concat(condition.Shape, slices.Repeat([]pulse.Dim{one}, n.rank(1)-1))...)
	}
	return n.add(tensor.Where(), condition, n.in(1), n.in(2))
}

func importGather(n *node) *pulse.Wire {
	x, indices := n.in(0), n.in(1)
	if indices.Type.Narrow() {
		indices = n.cast(indices, pulse.Int32)
	}
	axis, batch := n.axis(n.int("axis"), len(x.Shape)), n.int("batch_dims")
	if batch < 0 {
		batch += len(indices.Shape)
	}
	if batch == 0 {
		return n.add(tensor.Gather(axis), x, indices)
	} else if batch < 0 || batch > min(axis, len(indices.Shape)) {
		n.fail(fault.BadShape, "its %d batch axes do not fit its inputs", batch)
	}
	// GatherND takes from the axis that follows the batch.
	taken := n.add(tensor.GatherND(batch), n.add(tensor.MoveAxis(axis, batch), x), n.add(tensor.Unsqueeze(-1), indices))
	for i := range axis - batch {
		taken = n.add(tensor.MoveAxis(len(indices.Shape)+i, batch+i), taken)
	}
	return taken
}

// padded puts a value before and after each axis from a first one on.
func (n *node) padded(x *pulse.Wire, firstAxis int, amounts []pulse.Dim, fill *pulse.Wire) *pulse.Wire {
	for i := 0; i < len(amounts); i += 2 {
		if before, after := amounts[i], amounts[i+1]; before != zero || after != zero {
			x = n.add(tensor.Pad(firstAxis+i/2, before, after, tensor.PadConstant), x, fill)
		}
	}
	return x
}

func importPad(n *node) *pulse.Wire {
	fill := n.zeroOf(n.outTensor(0))
	if n.has(2) {
		fill = n.reshape(n.in(2))
	}
	return n.padded(n.in(0), 0, listing(n, n.sizes(1), 2*n.rank(0)), fill)
}

func importMirrorPad(n *node) *pulse.Wire {
	x, amounts := n.in(0), listing(n, n.ints(1), 2*n.rank(0))
	for axis := range x.Shape {
		before, after := amounts[2*axis], amounts[2*axis+1]
		switch repeatsEdge := n.flag("mode"); {
		case before < 0 || after < 0:
			n.fail(fault.Malformed, "its padding is negative")
		case before+after == 0:
		case !repeatsEdge:
			x = n.add(tensor.Pad(axis, sym.Const(before), sym.Const(after), tensor.PadReflect), x)
		case max(before, after) == 1:
			x = n.add(tensor.Pad(axis, sym.Const(before), sym.Const(after), tensor.PadEdge), x)
		default:
			parts := []*pulse.Wire{x}
			if before > 0 {
				parts = slices.Insert(parts, 0, n.reversed(n.part(x, axis, 0, before), axis))
			}
			if after > 0 {
				parts = append(parts, n.reversed(n.add(tensor.Slice(axis, -after, tensor.End, 1), x), axis))
			}
			x = n.joined(parts, axis)
		}
	}
	return x
}

// blockSizes returns the sizes of blocks along the axes after the first, and how many places a block has.
func (n *node) blockSizes(sizes []int) (_ []int, places int) {
	const maxPlaces = 1 << 16
	places = 1
	for _, size := range sizes {
		if size < 1 || size > maxPlaces/places || len(sizes) >= n.rank(0) {
			n.fail(fault.BadShape, "its blocks of %v do not suit %v", sizes, n.in(0).Fact)
		}
		places *= size
	}
	return sizes, places
}

// importSpaceToBatch gives each place within a block a batch of its own. TensorFlow spells dilation so.
func importSpaceToBatch(n *node) *pulse.Wire {
	blocks, places := n.blockSizes(n.ints(1))
	x := n.padded(n.in(0), 1, listing(n, n.sizes(2), 2*len(blocks)), n.zeroOf(n.outTensor(0)))
	rest := x.Shape[1+len(blocks):]
	cut, merged := []pulse.Dim{x.Shape[0]}, []pulse.Dim{x.Shape[0].Times(places)}
	inner, outer := []int{}, []int{0}
	for i, block := range blocks {
		count := x.Shape[1+i].Div(block)
		cut, merged = append(cut, count, sym.Const(block)), append(merged, count)
		inner, outer = append(inner, 2*i+2), append(outer, 2*i+1)
	}
	x = n.reshape(x, slices.Concat(cut, rest)...)
	x = n.transpose(x, slices.Concat(inner, outer, opkit.Iota(len(x.Shape))[len(cut):])...)
	return n.reshape(x, slices.Concat(merged, rest)...)
}

func importBatchToSpace(n *node) *pulse.Wire {
	blocks, places := n.blockSizes(n.ints(1))
	x, crops := n.in(0), listing(n, n.sizes(2), 2*len(blocks))
	batch := x.Shape[0].Div(places)
	merged, order := slices.Concat([]pulse.Dim{batch}, x.Shape[1:]), []int{len(blocks)}
	for i, block := range blocks {
		merged[1+i], order = merged[1+i].Times(block), append(order, len(blocks)+1+i, i)
	}
	x = n.reshape(x, slices.Concat(pulse.Sizes(blocks...), []pulse.Dim{batch}, x.Shape[1:])...)
	x = n.reshape(n.transpose(x, slices.Concat(order, opkit.Iota(len(x.Shape))[len(order):])...), merged...)
	for i := range blocks {
		if before, after := crops[2*i], crops[2*i+1]; before != zero || after != zero {
			x = n.add(tensor.SliceBetween(1+i, before, merged[1+i].Sub(after).Max(zero), 1), x)
		}
	}
	return x
}

func (n *node) squareBlocks() (shape []pulse.Dim, size int, block pulse.Dim) {
	size = n.int("block_size")
	n.blockSizes([]int{size, size})
	return n.shaped(0, 4).Shape, size, sym.Const(size)
}

func importDepthToSpace(n *node) *pulse.Wire {
	s, size, block := n.squareBlocks()
	depth := s[3].Div(size * size)
	x := n.transpose(n.reshape(n.in(0), s[0], s[1], s[2], block, block, depth), 0, 1, 3, 2, 4, 5)
	return n.reshape(x, s[0], s[1].Times(size), s[2].Times(size), depth)
}

func importSpaceToDepth(n *node) *pulse.Wire {
	s, size, block := n.squareBlocks()
	x := n.transpose(n.reshape(n.in(0), s[0], s[1].Div(size), block, s[2].Div(size), block, s[3]), 0, 1, 3, 2, 4, 5)
	return n.reshape(x, s[0], s[1].Div(size), s[2].Div(size), s[3].Times(size*size))
}
