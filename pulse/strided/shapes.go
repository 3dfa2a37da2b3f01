package strided

import "slices"

// Transposed returns the places of a row-major array, with axis order[i] as axis i.
func Transposed(shape, order []int) Seq {
	own, axes := axesOf(shape), make([]Axis, len(order))
	for i, from := range order {
		axes[i] = own[from]
	}
	return New(0, axes...)
}

// Broadcast returns the place in an array of one shape for each element of a larger shape.
func Broadcast(from, to []int) Seq {
	own, axes := axesOf(from), make([]Axis, len(to))
	for i, size := range to {
		axes[i] = Axis{Size: size}
		if k := i - len(to) + len(from); k >= 0 && from[k] != 1 {
			axes[i] = own[k]
		}
	}
	return New(0, axes...)
}

// Along returns the places of an array [outer][size][inner], with only the picked steps of its middle axis.
func Along(outer, size, inner int, picked Seq) Seq {
	return Nest(Steps(0, size*inner, outer), Nest(picked.Times(inner), Range(inner)))
}

func axesOf(shape []int) []Axis {
	axes, stride := make([]Axis, len(shape)), int64(1)
	for i := len(shape) - 1; i >= 0; i-- {
		axes[i], stride = Axis{shape[i], stride}, stride*int64(shape[i])
	}
	return axes
}

// Interleave cuts each part into so many equal rows, and joins their first rows, then their second, and so on.
func Interleave(rows int, parts ...Seq) Seq {
	all := Concat(parts...)
	if rows == 1 {
		return all
	}
	if len(all.blocks) == 1 && !slices.ContainsFunc(parts, func(part Seq) bool { return part.length != parts[0].length }) {
		return all.Pick(Transposed([]int{len(parts), rows, parts[0].length / rows}, []int{1, 0, 2}))
	}
	b := Builder{expected: all.length}
	for row := range rows {
		for _, part := range parts {
			if width := part.length / rows; width > 0 {
				b.appendPicked(part, Block{Start: int64(row * width), Axes: []Axis{{width, 1}}})
			}
		}
	}
	return b.Seq()
}
