package ops

import (
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

var zero, one = sym.Const(0), sym.Const(1)

func badShape(format string, args ...any) error { return fault.New(fault.BadShape, format, args...) }

func fact(t pulse.DType, shape ...pulse.Dim) []pulse.Fact {
	return []pulse.Fact{{Type: t, Shape: shape}}
}

func wires(w ...*pulse.Wire) []*pulse.Wire { return w }

// arity checks the number of inputs.
func arity[T any](in []T, least, most int) error {
	if len(in) < least || len(in) > most {
		if least == most {
			return fault.New(fault.BadGraph, "it takes %d inputs, and has %d", least, len(in))
		}
		return fault.New(fault.BadGraph, "it takes %d to %d inputs, and has %d", least, most, len(in))
	}
	return nil
}

// floatInputs checks the number of inputs, and that all are float32.
func floatInputs(t *pulse.Typing, least, most int) error {
	if slices.ContainsFunc(t.In, func(f pulse.Fact) bool { return f.Type != pulse.Float32 }) {
		return fault.New(fault.BadType, "it takes only float32")
	}
	return arity(t.In, least, most)
}

// checkAxis checks the number of inputs, and returns axis counted from the first input's first.
func checkAxis(t *pulse.Typing, axis, least, most int) (int, error) {
	if err := arity(t.In, least, most); err != nil {
		return 0, err
	}
	return axisIn(axis, len(t.In[0].Shape))
}

func axisIn(axis, rank int) (int, error) {
	if axis < -rank || axis >= rank {
		return 0, badShape("there is no axis %d among %d", axis, rank)
	}
	return fromFront(axis, rank), nil
}

func fromFront(axis, rank int) int {
	if axis < 0 {
		return axis + rank
	}
	return axis
}

// with returns a copy of shape in which the given sizes replace one axis.
func with[T any](shape []T, axis int, sizes ...T) []T {
	return slices.Concat(shape[:axis], sizes, shape[axis+1:])
}

func count(shape []int) int {
	n := 1
	for _, size := range shape {
		n *= size
	}
	return n
}

// around returns the number of elements before an axis, its size, and the number after it.
func around(shape []int, axis int) (outer, size, inner int) {
	axis = fromFront(axis, len(shape))
	return count(shape[:axis]), shape[axis], count(shape[axis+1:])
}

func staticShape(w *pulse.Wire) []int {
	shape, _ := w.Static()
	return shape
}

func upTo(n int) []int {
	axes := make([]int, n)
	for i := range axes {
		axes[i] = i
	}
	return axes
}

func broadcast(t *pulse.Typing, shapes ...[]pulse.Dim) ([]pulse.Dim, error) {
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

// An index is a place in a tensor. It lives on the stack, so that Eval can run in a pulse.
type index [limit.Rank]int

func (ix *index) next(shape []int) {
	for axis := len(shape) - 1; axis >= 0; axis-- {
		if ix[axis]++; ix[axis] < shape[axis] {
			return
		}
		ix[axis] = 0
	}
}

// within returns the element of a shape that is broadcast to this place among rank axes.
func (ix *index) within(shape []int, rank int) (offset int) {
	for axis, size := range shape {
		if offset *= size; size != 1 {
			offset += ix[rank-len(shape)+axis]
		}
	}
	return offset
}

// transfer copies n elements of any type.
func transfer(to *pulse.Tensor, at int, from *pulse.Tensor, start, n int) {
	switch size := to.Type.Size(); size {
	case 4:
		copy(to.Floats[at:at+n], from.Floats[start:start+n])
	case 8:
		copy(to.Ints[at:at+n], from.Ints[start:start+n])
	default:
		copy(to.Bytes[at*size:(at+n)*size], from.Bytes[start*size:(start+n)*size])
	}
}

// pickAlong fills out with the slices of in, along an axis, that source names for each of n places.
// Where it names -1, they are the scalar fill, or 0 if that is nil.
func pickAlong(out, in *pulse.Tensor, axis, n int, fill *pulse.Tensor, source func(i int) int) {
	outer, size, inner := around(in.Shape, axis)
	for i := range n {
		from := source(i)
		for o := range outer {
			at := (o*n + i) * inner
			switch {
			case from >= 0:
				transfer(out, at, in, (o*size+from)*inner, inner)
			case fill != nil:
				for j := range inner {
					transfer(out, at+j, fill, 0, 1)
				}
			default:
				clear(out.Memory()[at*out.Type.Size():][:inner*out.Type.Size()])
			}
		}
	}
}
