package position

import (
	"math"
	"slices"

	"github.com/pulsed/pulsed/pulse/sym"
)

const (
	// maxTabulated bounds a function that is listed value by value.
	maxTabulated = 1 << 17
	// maxScanned bounds the part of a table that is searched for its extremes at each look-up.
	maxScanned = 1 << 16
)

// Table is a constant array in row-major order. A model that reads past its end has no result, so
// what a look-up gives there does not matter.
type Table[N int64 | float32 | float64] struct {
	Shape  []int
	Values []N
	bounds *Interval // of all the values, once known
}

// LookUp returns the entry of a table of integers at some coordinates.
func LookUp(s *Space, t *Table[int64], at []*Int) *Int {
	if entry := alongLine(t, at); entry != nil {
		return entry
	}
	return s.IntOf(t.lookUp(at))
}

// LookUpFloat is LookUp for a table of floats.
func LookUpFloat[N float32 | float64](s *Space, p Precision, t *Table[N], at []*Int) *Float {
	if entry := alongLine(t, at); entry != nil {
		return entry.Float(p)
	}
	bounds, place := t.lookUp(at)
	return s.FloatOf(p, bounds, place)
}

// lookUp bounds the entries that coordinates may read, and joins those into one value that repeats when they do.
func (t *Table[N]) lookUp(at []*Int) (Interval, Value) {
	if len(t.Values) == 0 || len(at) == 0 {
		return t.extremes(), &Float{}
	}
	inside, entries := make([]Value, len(at)), 1.0
	for axis, x := range at {
		inside[axis] = x.clamped(int64(t.Shape[axis] - 1))
		entries *= inside[axis].Bounds().High - inside[axis].Bounds().Low + 1
	}
	place := &Float{reach: repeats(inside)}
	if entries > maxScanned {
		return t.extremes(), place
	}
	return t.scan(inside, 0), place
}

// scan bounds the entries within the bounds of the last coordinates, given the offset of those before.
func (t *Table[N]) scan(at []Value, offset int) Interval {
	if len(at) == 0 {
		return Point(float64(t.Values[offset]))
	}
	size, places := t.Shape[len(t.Shape)-len(at)], at[0].Bounds()
	bounds := Interval{math.Inf(1), math.Inf(-1)}
	for i := max(int(places.Low), 0); i <= min(int(places.High), size-1); i++ {
		bounds = bounds.Hull(t.scan(at[1:], offset*size+i))
	}
	return bounds
}

func (t *Table[N]) extremes() Interval {
	if len(t.Values) == 0 {
		return Everything
	}
	if t.bounds == nil {
		bounds := Spanning(float64(slices.Min(t.Values)), float64(slices.Max(t.Values)))
		t.bounds = &bounds
	}
	return *t.bounds
}

// alongLine returns the exact entries where just one coordinate varies and the entries are whole, or nil.
// That is how a stored buffer of positions keeps its meaning.
func alongLine[N int64 | float32 | float64](t *Table[N], at []*Int) *Int {
	varies, offset, stride := -1, 0, 1
	for axis, x := range at {
		place, constant := x.Constant()
		if _, _, exact := x.function(); !exact || (!constant && varies >= 0) || (constant && (place < 0 || place >= int64(t.Shape[axis]))) {
			return nil
		} else if !constant {
			varies, place = axis, 0
		} else if varies >= 0 {
			stride *= t.Shape[axis]
		}
		offset = offset*t.Shape[axis] + int(place)
	}
	if varies < 0 || t.Shape[varies] < 2 || t.Shape[varies] > maxTabulated {
		return nil
	}
	line := make([]int64, t.Shape[varies])
	for i := range line {
		value := t.Values[offset+i*stride]
		line[i] = int64(value)
		if math.Abs(float64(value)) > wholeFloats || N(line[i]) != value {
			return nil
		}
	}
	// Going on as the table ends keeps a plain count plain.
	last := len(line) - 1
	return at[varies].Through(sym.Table(line, 1, line[last]-line[last-1]))
}
