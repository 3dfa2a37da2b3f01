package opkit

import (
	"slices"

	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

var one = sym.Const(1)

// OneOutput returns the facts of an op that has one output.
func OneOutput(t pulse.DType, shape ...pulse.Dim) []pulse.Fact {
	return []pulse.Fact{{Type: t, Shape: shape}}
}

// Wires makes a list of its arguments.
func Wires(w ...*pulse.Wire) []*pulse.Wire { return w }

// FromFront counts an axis from the first, if it is negative and so counts from the last.
func FromFront(axis, rank int) int {
	if axis < 0 {
		return axis + rank
	}
	return axis
}

// ReplaceAxis returns a copy of shape in which the given sizes replace one axis.
func ReplaceAxis[T any](shape []T, axis int, sizes ...T) []T {
	return slices.Concat(shape[:axis], sizes, shape[axis+1:])
}

// DropAxis returns a copy of shape without one axis.
func DropAxis[T any](shape []T, axis int) []T { return ReplaceAxis(shape, axis) }

// Elements returns the number of elements in a shape.
func Elements(shape []int) int {
	n := 1
	for _, size := range shape {
		n *= size
	}
	return n
}

// SplitAt returns the number of elements before an axis, its size, and the number after it.
func SplitAt(shape []int, axis int) (outer, size, inner int) {
	axis = FromFront(axis, len(shape))
	return Elements(shape[:axis]), shape[axis], Elements(shape[axis+1:])
}

// StaticShape returns the shape of a wire that has no time axis.
func StaticShape(w *pulse.Wire) []int {
	shape, _ := w.Static()
	return shape
}

// Iota returns 0, 1, …, n−1.
func Iota(n int) []int {
	axes := make([]int, n)
	for i := range axes {
		axes[i] = i
	}
	return axes
}

// Broadcast returns the shape to which all the shapes broadcast, by NumPy's rules.
func Broadcast(t *pulse.Typing, shapes ...[]pulse.Dim) ([]pulse.Dim, error) {
	var out []pulse.Dim
	for _, shape := range shapes {
		for len(out) < len(shape) {
			out = slices.Insert(out, 0, one)
		}
		for i, d := range shape {
			if at := &out[len(out)-len(shape)+i]; *at == one {
				*at = d
			} else if d != one {
				if err := t.Same(*at, d); err != nil {
					return nil, err
				}
			}
		}
	}
	return out, nil
}

// Work estimates the cost of an Eval, for Typing.Work: the elements of a shape, times the operations for each.
func Work(shape []pulse.Dim, each int) float64 {
	work := float64(each)
	for _, d := range shape {
		work *= float64(d.At(0))
	}
	return work
}
