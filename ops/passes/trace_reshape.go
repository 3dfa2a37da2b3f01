package passes

import (
	"slices"

	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/position"
	"github.com/pulsed/pulsed/pulse/sym"
)

// traceReshape returns an element of a reshape, or nil.
func (t *tracer) traceReshape(w *pulse.Wire, at coordinates) position.Value {
	in := w.Node.Inputs[0]
	if from := t.regrouped(at, w.Shape, in.Shape); from != nil {
		return t.element(in, from)
	}
	return t.traceSkew(w, at)
}

// regrouped converts coordinates from one shape to another, or returns nil. It splits both shapes into the
// smallest groups of axes that hold equally many elements, so that sizes which depend on T never multiply.
func (t *tracer) regrouped(at coordinates, from, to []pulse.Dim) coordinates {
	const long = 1 << 24 // a length at which to see which side holds less
	result := coordinates{}
	for len(from) > 0 || len(to) > 0 {
		taken, given, have, want := 0, 0, one, one
		for taken+given == 0 || !t.Same(have, want) {
			switch {
			case !have.Known() || !want.Known():
				return nil
			case taken < len(from) && (have.At(long) <= want.At(long) || given == len(to)):
				have, taken = have.Mul(from[taken]), taken+1
			case given < len(to):
				want, given = want.Mul(to[given]), given+1
			default:
				return nil
			}
		}
		group := t.unflattened(t.flattened(at[:taken], from[:taken]), to[:given])
		if group == nil {
			return nil
		}
		result, at, from, to = append(result, group...), at[taken:], from[taken:], to[given:]
	}
	return result
}

func (t *tracer) flattened(at coordinates, shape []pulse.Dim) *position.Int {
	if len(at) == 0 {
		return t.zero
	}
	flat := at[0]
	for axis := 1; axis < len(at); axis++ {
		flat = flat.Mul(t.Length(shape[axis])).Add(at[axis])
	}
	return flat
}

// unflattened returns the coordinates of an element's number, or nil.
func (t *tracer) unflattened(flat *position.Int, shape []pulse.Dim) coordinates {
	at := slices.Repeat(coordinates{t.zero}, len(shape))
	for axis := len(shape) - 1; axis >= 0; axis-- {
		n, fixed := shape[axis].Int()
		switch {
		case !slices.ContainsFunc(shape[:axis], func(size pulse.Dim) bool { return size != one }):
			at[axis] = flat
			return append(coordinates{}, at...)
		case fixed && n > 0:
			at[axis], flat = flat.Mod(int64(n)), flat.Div(int64(n))
		default:
			flat, at[axis] = t.blockOf(flat, t.Length(shape[axis]))
			if flat == nil {
				return nil
			}
		}
	}
	return append(coordinates{}, at...)
}

// blockOf divides a flat index by a size that depends on T, as where heads were merged with time. It
// returns nil unless the quotient is a constant.
func (t *tracer) blockOf(flat, size *position.Int) (block, place *position.Int) {
	for i := range int64(maxLanes) {
		beyond, decided := flat.AtLeast(size).Constant()
		if !decided {
			break
		} else if beyond == 0 {
			return t.Int(i), flat
		}
		flat = flat.Sub(size)
	}
	return nil, nil
}

// traceSkew follows the "skew" or "relative shift" of relative attention, in which a T×T matrix is reshaped to
// rows of a slightly different width, perhaps after a slice. Row i is thereby shifted by i×skew places.
func (t *tracer) traceSkew(w *pulse.Wire, at coordinates) position.Value {
	isMatrix := func(w *pulse.Wire) bool { return slices.Equal(timeAxes(w), []int{-2, -1}) }
	widthOf := func(w *pulse.Wire) pulse.Dim { return w.Shape[len(w.Shape)-1] }
	if !isMatrix(w) {
		return nil
	}
	var skew int64
	var base *pulse.Wire
	var offset pulse.Dim
	for next, dropped := w, zero; next.Node != nil && len(next.Node.Inputs) == 1 && isMatrix(next.Node.Inputs[0]); {
		in := next.Node.Inputs[0]
		if cut, isSlice := next.Node.Op.(tensor.SliceOp); isSlice && cut.Step == 1 && opkit.FromFront(cut.Axis, len(in.Shape)) == len(in.Shape)-2 {
			first, _ := cut.Resolve(in.Shape[len(in.Shape)-2])
			dropped = dropped.Add(first.Mul(widthOf(in)))
		} else if _, isReshape := next.Node.Op.(tensor.ReshapeOp); !isReshape || sizesAroundTime(in)[0] != sizesAroundTime(next)[0] {
			break
		}
		if n, fixed := sym.Limit(widthOf(w).Sub(widthOf(in))); fixed && t.Same(widthOf(w), widthOf(in).Add(sym.Const(n))) {
			base, skew, offset = in, n, dropped
		}
		next = in
	}
	if base == nil {
		return nil
	}
	lead := len(at) - 2
	lines, width := t.regrouped(at[:lead], w.Shape[:lead], base.Shape[:len(base.Shape)-2]), t.Length(widthOf(base))
	place := at[lead+1].Add(at[lead].Times(skew)).Add(t.Length(offset))
	if lines == nil || place.Add(width).Bounds().Low < 0 || place.Sub(width.Times(2)).Bounds().High >= 0 {
		return nil
	}
	rowsOn := func(n int64) func() position.Value {
		return func() position.Value {
			return t.element(base, append(slices.Clip(lines), at[lead].Plus(n), place.Sub(width.Times(n))))
		}
	}
	return choose(place.AtLeast(width), rowsOn(1), func() position.Value { return choose(place.NotNegative(), rowsOn(0), rowsOn(-1)) })
}
