package feed

import (
	"slices"
	"strconv"
	"strings"

	"github.com/pulsed/pulsed/pulse"
)

// TimeMajor returns x with its time axis in front. With an axis of -1, x is one row.
func TimeMajor(x *pulse.Tensor, axis int) *pulse.Tensor {
	if axis < 0 {
		return &pulse.Tensor{Type: x.Type, Shape: slices.Insert(slices.Clone(x.Shape), 0, 1), Floats: x.Floats, Ints: x.Ints}
	}
	shape := slices.Concat(x.Shape[axis:axis+1], x.Shape[:axis], x.Shape[axis+1:])
	return swapped(x, shape, count(x.Shape[:axis]), x.Shape[axis])
}

// OwnLayout is the inverse of TimeMajor.
func OwnLayout(rows *pulse.Tensor, axis int) *pulse.Tensor {
	steps, row := rows.Shape[0], slices.Clone(rows.Shape[1:])
	switch {
	case axis >= 0:
		outer := count(row[:axis])
		return swapped(rows, slices.Insert(row, axis, steps), steps, outer)
	case steps == 1:
		return &pulse.Tensor{Type: rows.Type, Shape: row, Floats: rows.Floats, Ints: rows.Ints}
	}
	return rows
}

// Empty returns a time-major tensor with no rows of a port, for Append.
func Empty(port pulse.Port) *pulse.Tensor {
	return &pulse.Tensor{Type: port.Type, Shape: slices.Concat([]int{0}, port.Row)}
}

// Append adds the rows of an output to a time-major tensor.
func Append(rows *pulse.Tensor, out pulse.Output) {
	rows.Shape[0] += out.Rows
	rows.Floats, rows.Ints = append(rows.Floats, out.Floats...), append(rows.Ints, out.Ints...)
}

// ShapeText prints a shape, with T inserted at axis unless that is -1.
func ShapeText(row []int, axis int) string {
	sizes := make([]string, len(row))
	for i, size := range row {
		sizes[i] = strconv.Itoa(size)
	}
	if axis >= 0 {
		sizes = slices.Insert(sizes, axis, "T")
	}
	return "[" + strings.Join(sizes, ", ") + "]"
}

func count(shape []int) int { return (&pulse.Tensor{Shape: shape}).Len() }

// swapped reads x as [a, b, rest], and returns it as [b, a, rest] with the given shape.
func swapped(x *pulse.Tensor, shape []int, a, b int) *pulse.Tensor {
	return &pulse.Tensor{Type: x.Type, Shape: shape, Floats: swap(x.Floats, a, b), Ints: swap(x.Ints, a, b)}
}

func swap[T any](values []T, a, b int) []T {
	if len(values) == 0 || a == 1 || b == 1 {
		return values
	}
	rest, result := len(values)/(a*b), make([]T, len(values))
	for i := range a {
		for j := range b {
			copy(result[(j*a+i)*rest:][:rest], values[(i*b+j)*rest:])
		}
	}
	return result
}
