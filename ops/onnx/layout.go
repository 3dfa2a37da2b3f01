package onnx

import (
	"slices"
	"strings"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

func importReshape(n *node) *pulse.Wire {
	x, shape := n.in(0), n.sizes(1, "shape")
	for i, d := range shape {
		if d == sym.Const(-1) {
			shape[i] = sym.Unknown()
		} else if d == zero && !n.flag("allowzero") {
			shape[i] = x.Shape[n.axis(i, len(x.Shape))]
		}
	}
	return n.reshape(x, shape...)
}

func (n *node) flatten(x *pulse.Wire, axis int) *pulse.Wire {
	if axis != len(x.Shape) {
		axis = n.axis(axis, len(x.Shape))
	}
	return n.reshape(x, volume(x.Shape[:axis]), volume(x.Shape[axis:]))
}

func importFlatten(n *node) *pulse.Wire { return n.flatten(n.in(0), n.int("axis", 1)) }

// axes returns distinct axes counted from the front, in rising order.
func (n *node) axes(listed []int, rank int) []int {
	axes := make([]int, len(listed))
	for i, axis := range listed {
		axes[i] = n.axis(axis, rank)
	}
	slices.Sort(axes)
	return slices.Compact(axes)
}

func (n *node) squeeze(x *pulse.Wire, axes []int) *pulse.Wire {
	shape := slices.Clone(x.Shape)
	for _, axis := range slices.Backward(n.axes(axes, len(shape))) {
		if shape[axis] != one {
			n.fail(fault.BadShape, "axis %d of %v does not have size 1", axis, x.Fact)
		}
		shape = slices.Delete(shape, axis, axis+1)
	}
	return n.reshape(x, shape...)
}

func importSqueeze(n *node) *pulse.Wire {
	x := n.in(0)
	if axes := n.numbers(1, "axes"); axes != nil {
		return n.squeeze(x, axes)
	}
	return n.reshape(x, slices.DeleteFunc(slices.Clone(x.Shape), func(d pulse.Dim) bool { return d == one })...)
}

func importUnsqueeze(n *node) *pulse.Wire {
	shape, listed := slices.Clone(n.in(0).Shape), n.numbers(1, "axes")
	axes := n.axes(listed, len(shape)+len(listed))
	if len(axes) != len(listed) {
		n.fail(fault.Malformed, "it lists an axis twice")
	}
	for _, axis := range axes {
		shape = slices.Insert(shape, axis, one)
	}
	return n.reshape(n.in(0), shape...)
}

func importTranspose(n *node) *pulse.Wire {
	order := n.ints("perm")
	if order == nil {
		order = upTo(n.rank(0))
		slices.Reverse(order)
	}
	return n.transpose(n.in(0), order...)
}

func importConcat(n *node) *pulse.Wire {
	return n.joined(n.axis(n.int("axis", 1), n.rank(0)), n.all()...)
}

// listing checks that a list has a value for each axis.
func listing[T any](n *node, list []T, want int) []T {
	if len(list) != want {
		n.fail(fault.Malformed, "it lists %d values where %d are needed", len(list), want)
	}
	return list
}

func importSplit(n *node) []*pulse.Wire {
	x, sizes := n.in(0), n.sizes(1, "split")
	axis := n.axis(n.int("axis", 0), len(x.Shape))
	if count := len(n.Outputs); sizes == nil && count > 0 {
		sizes = slices.Repeat([]pulse.Dim{x.Shape[axis].CeilDiv(count)}, count)
		sizes[count-1] = x.Shape[axis].Sub(sizes[0].Times(count - 1)).Max(zero)
	}
	return n.split(x, axis, listing(n, sizes, len(n.Outputs)))
}

func (n *node) split(x *pulse.Wire, axis int, sizes []pulse.Dim) (parts []*pulse.Wire) {
	start := zero
	for _, size := range sizes {
		parts, start = append(parts, n.add(tensor.SliceBetween(axis, start, start.Add(size), 1), x)), start.Add(size)
	}
	return parts
}

func importPad(n *node) *pulse.Wire {
	x, axes, mode := n.in(0), n.numbers(3, ""), tensor.PadMode(n.text("mode", "constant"))
	if axes == nil {
		axes = upTo(len(x.Shape))
	}
	fill := n.like(x, n.float("value", 0))
	if n.has(2) && volume(n.in(2).Shape) != zero {
		fill = n.in(2)
	}
	pads := listing(n, n.sizes(1, "pads"), 2*len(axes))
	for i, axis := range axes {
		before, after := pads[i], pads[len(axes)+i]
		if cut := [2]pulse.Dim{before.Min(zero), after.Min(zero)}; mode == tensor.PadWrap && cut != [2]pulse.Dim{} {
			// What is cut off is not there to wrap around.
			x, before, after = n.add(tensor.Pad(axis, cut[0], cut[1], tensor.PadConstant), x), before.Max(zero), after.Max(zero)
		}
		if before != zero || after != zero {
			x = n.add(tensor.Pad(axis, before, after, mode), x, fill)
		}
	}
	return x
}

func importTile(n *node) *pulse.Wire {
	x := n.in(0)
	for axis, repeats := range listing(n, n.sizes(1, ""), len(x.Shape)) {
		if repeats != one {
			shape := slices.Clone(x.Shape)
			copies := n.add(tensor.Expand(slices.Insert(slices.Clone(shape), axis, repeats)...), n.add(tensor.Unsqueeze(axis), x))
			shape[axis] = shape[axis].Mul(repeats)
			x = n.reshape(copies, shape...)
		}
	}
	return x
}

func (n *node) blocks() (shape []pulse.Dim, size int, block pulse.Dim) {
	size = n.int("blocksize", 0)
	if size < 1 || size > 1<<14 || n.rank(0) != 4 {
		n.fail(fault.BadShape, "it needs four axes and a block size, and has %v and %d", n.in(0).Fact, size)
	}
	return n.in(0).Shape, size, sym.Const(size)
}

func importDepthToSpace(n *node) *pulse.Wire {
	s, size, block := n.blocks()
	depth, x := s[1].Div(size*size), n.in(0)
	if n.text("mode", "DCR") == "CRD" {
		x = n.transpose(n.reshape(x, s[0], depth, block, block, s[2], s[3]), 0, 1, 4, 2, 5, 3)
	} else {
		x = n.transpose(n.reshape(x, s[0], block, block, depth, s[2], s[3]), 0, 3, 4, 1, 5, 2)
	}
	return n.reshape(x, s[0], depth, s[2].Times(size), s[3].Times(size))
}

func importSpaceToDepth(n *node) *pulse.Wire {
	s, size, block := n.blocks()
	x := n.reshape(n.in(0), s[0], s[1], s[2].Div(size), block, s[3].Div(size), block)
	order := []int{0, 3, 5, 1, 2, 4}
	if n.text("mode", "DCR") == "CRD" {
		order = []int{0, 1, 3, 5, 2, 4}
	}
	return n.reshape(n.transpose(x, order...), s[0], s[1].Times(size*size), s[2].Div(size), s[3].Div(size))
}

func importTrilu(n *node) *pulse.Wire {
	x := n.in(0)
	at := n.axis(-2, len(x.Shape))
	rows := n.add(tensor.Unsqueeze(1), n.add(tensor.Range(x.Shape[at])))
	if n.has(1) {
		diagonal := n.reshape(n.in(1))
		if diagonal.Value != nil { // The sum must not overflow.
			diagonal = n.by("Max", n.by("Min", diagonal, 1<<62), -1<<62)
		}
		rows = n.apply("Add", rows, diagonal)
	}
	test := "GreaterOrEqual"
	if n.int("upper", 1) == 0 {
		test = "LessOrEqual"
	}
	return n.add(tensor.Where(), n.apply(test, n.add(tensor.Range(x.Shape[at+1])), rows), x, n.like(x, 0))
}

// combination returns the function by which a scatter merges old and new values, if it does.
func (n *node) combination() string {
	if reduction := n.text("reduction", "none"); reduction != "none" && reduction != "" {
		return strings.ToUpper(reduction[:1]) + reduction[1:]
	}
	return ""
}

func scatterElementsOp(n *node) pulse.Op {
	return tensor.ScatterElements(n.int("axis", 0), n.combination())
}
