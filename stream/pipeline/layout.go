package pipeline

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/importer"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

// open stands for a symbolic size.
const open = -1

func sizesOf(port onnx.Port) (sizes []int) {
	for _, d := range port.Shape {
		size, fixed := d.Int()
		if !fixed {
			size = open
		}
		sizes = append(sizes, size)
	}
	return sizes
}

// fixedSizes returns the sizes that are neither open nor 1.
func fixedSizes(sizes []int) []int {
	return slices.DeleteFunc(withoutOnes(sizes), func(size int) bool { return size == open })
}

func shapeText(port onnx.Port) string {
	var parts []string
	for i, size := range sizesOf(port) {
		if size == open {
			parts = append(parts, cmp.Or(port.AxisNames[i], "?"))
		} else {
			parts = append(parts, strconv.Itoa(size))
		}
	}
	return "[" + strings.Join(parts, ", ") + "]"
}

var multipleName = regexp.MustCompile(`^([1-9]\d{0,5}) ?\* ?(\w+)$`)

// multipleOf reads an axis's name, such as 160*T, as a multiple of a unit.
func multipleOf(port onnx.Port, axis int) (steps int, unit string) {
	if axis >= len(port.AxisNames) {
		return 1, ""
	}
	if parts := multipleName.FindStringSubmatch(port.AxisNames[axis]); parts != nil {
		steps, _ = strconv.Atoi(parts[1])
		return steps, parts[2]
	}
	return 1, port.AxisNames[axis]
}

// sizes returns an input's shape, as the stage or else the model declares it.
func (b *binding) sizes(port onnx.Port) []int {
	if shape, given := b.Shapes[port.Name]; given {
		return slices.Clone(shape)
	}
	return sizesOf(port)
}

// timeAxis finds the axis of an input that takes a window of so many rows, or a sequence if that is 0.
func (b *binding) timeAxis(port onnx.Port, window int) (int, bool) {
	sizes := b.sizes(port)
	axis, found := b.Axes[port.Name]
	if found && (axis < -len(sizes) || axis >= len(sizes)) {
		b.fault("axes", "found axis %d; expected one of the %d that input %q has, as %s", axis, len(sizes), port.Name, shapeText(port))
		return 0, false
	} else if found {
		axis = (axis + len(sizes)) % len(sizes)
	} else {
		axis, found = b.file.TimeAxis(port.Name)
	}
	if !found && window > 0 {
		axis = slices.Index(sizes, window)
		found = axis >= 0 && (importer.TakesFrames(b.file) || !slices.Contains(sizes[axis+1:], window))
	}
	switch {
	case (!found || axis >= len(sizes)) && window == 0:
		b.failed("", fault.New(fault.NeedsAxis, "found no clear time axis in input %q, which is %s; expected `axes` to name one, or `window`, `carry` or `mode: step`", port.Name, shapeText(port)))
	case !found || axis >= len(sizes):
		b.failed("window", fault.New(fault.NeedsAxis, "found no one axis for %d rows in input %q, which is %s; expected a window that fits, or `axes` to name one", window, port.Name, shapeText(port)))
	case window > 0 && sizes[axis] != open && sizes[axis] != window:
		b.fault("window", "found %d; expected %d, which input %q takes along axis %d", window, sizes[axis], port.Name, axis)
	default:
		return axis, true
	}
	return 0, false
}

// layOut returns signal i in the layout of its input, and settles that input's shape. Time goes to
// the given axis, of which the model takes so many steps. If that is -1, time stays in front of the shape.
func (b *binding) layOut(i, axis, steps int) *pulse.Wire {
	port, x := b.ports[i], b.in[i]
	sizes := b.sizes(port)
	if axis >= 0 {
		sizes = slices.Delete(sizes, axis, axis+1)
	}
	row, fits := fit(x.row(), sizes)
	if !fits {
		b.fault("from", "found %v from %s; expected %s, since the model's input %q is %s", x, b.from[i].Text, rowText(fixedSizes(sizes)), port.Name, shapeText(port))
		return nil
	}
	w := x.shaped(row...)
	if w.Type != port.Type && port.Type != 0 {
		w = w.Then(tensor.Cast(port.Type))
	}
	if axis >= 0 {
		w, row = w.Then(tensor.MoveAxis(0, axis)), slices.Insert(row, axis, steps)
	}
	b.Shapes[port.Name] = row
	return w
}

// fit returns a declared shape with its open sizes filled, so that it holds a row's axes in order.
// A flat row also fits any shape of as many values, and any row a flat shape. Other reshapes would
// more often hide a missing transpose.
func fit(row, declared []int) ([]int, bool) {
	shape, left := slices.Clone(declared), row
	fixed := fixedSizes(declared)
	spare := len(row) - len(fixed)
	for axis := len(shape) - 1; axis >= 0; axis-- {
		if shape[axis] == open {
			shape[axis] = 1
			if spare > 0 && len(left) > 0 {
				shape[axis], spare = left[len(left)-1], spare-1
			}
		}
		if shape[axis] != 1 && len(left) > 0 {
			left = left[:len(left)-1]
		}
	}
	if slices.Equal(withoutOnes(shape), row) {
		return shape, true
	}
	for axis, size := range declared {
		if size == open {
			shape[axis] = 1
		}
	}
	return shape, product(shape) == product(row) && (len(row) <= 1 || len(fixed) <= 1)
}
