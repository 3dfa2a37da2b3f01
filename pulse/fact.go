package pulse

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/pulsed/pulsed/pulse/sym"
)

// Dim is the size of an axis: a constant, or an exact function of the signal's length T.
// Known tells whether it has a value, Int gives a constant's, and At that for some T. Compare with
// Equal. Plus, Times, Div, CeilDiv and Mod take a number, and Add, Sub, Mul, Min and Max a Dim.
type Dim = sym.Dim

// These lie far from any amount, so that no arithmetic gives one by accident.
const (
	// Time stands for T in Size and Sizes.
	Time = math.MinInt32
	// Unknown stands there for a size that is not known yet.
	Unknown = math.MinInt32 + 1
)

// Size returns the Dim for Time, Unknown or a number, which may be negative.
func Size(n int) Dim {
	switch n {
	case Time:
		return sym.T()
	case Unknown:
		return sym.Unknown()
	}
	return sym.Const(n)
}

// Sizes returns a shape, as in Sizes(1, 6, Time).
func Sizes(sizes ...int) []Dim {
	shape := make([]Dim, len(sizes))
	for i, n := range sizes {
		shape[i] = Size(n)
	}
	return shape
}

// Fact is what is known of a wire. It is partial while its type or a size is unknown, typed once
// they are all known, and pulsed once it has a Queue.
type Fact struct {
	Type DType
	// Shape is that of the whole sequence or, in a pulsed fact, of one row.
	Shape []Dim
	// Value is set if the wire is a constant.
	Value *Tensor
	// Labels are the labels that the events of an Events wire can have.
	Labels []string
	Queue  *Queue
}

// Queue is the timing of a pulsed wire, which carries one row per time step.
type Queue struct {
	// Axis is where time lies in the row's shape, or -1 if it has no place there.
	Axis int
	// Ready is the number of rows that an input of length T determines, however it goes on.
	Ready Dim
	// Length is the number of rows if the input ends at T.
	Length Dim
}

// Rate returns the rows per unit of T, as a fraction.
func (q *Queue) Rate() (rows, per int64) { return sym.Rate(q.Length) }

// Lookahead returns the most rows that are still owed when a long input ends.
func (q *Queue) Lookahead() int64 {
	_, most, _ := sym.Settled(q.Length.Sub(q.Ready))
	return most
}

// Typed reports whether the type and every size are known.
func (f Fact) Typed() bool {
	return f.Type != 0 && !slices.ContainsFunc(f.Shape, func(d Dim) bool { return !d.Known() })
}

// Static returns the shape, if none of it depends on T.
func (f Fact) Static() ([]int, bool) {
	shape := make([]int, len(f.Shape))
	for i, d := range f.Shape {
		var fixed bool
		shape[i], fixed = d.Int()
		if !fixed {
			return nil, false
		}
	}
	return shape, f.Type != 0
}

// TimeAxis returns the first axis whose size depends on T, or -1.
func (f Fact) TimeAxis() int {
	return slices.IndexFunc(f.Shape, func(d Dim) bool { _, fixed := d.Int(); return !fixed })
}

// String gives the type and shape, as in "f32[1,T]", and then the timing of a pulsed fact.
func (f Fact) String() string {
	if f.Type == 0 {
		return "?"
	}
	sizes := make([]string, len(f.Shape))
	for i, d := range f.Shape {
		sizes[i] = d.String()
	}
	text := fmt.Sprintf("%v[%s]", f.Type, strings.Join(sizes, ","))
	if q := f.Queue; q != nil {
		text += fmt.Sprintf(" × %v", q.Length)
		if q.Axis >= 0 {
			text += fmt.Sprintf(" on axis %d", q.Axis)
		}
		if owed := q.Lookahead(); owed != 0 {
			text += fmt.Sprintf(", look-ahead %d", owed)
		}
	}
	return text
}

// agrees reports whether two typed facts can describe one wire, for some long signals at least.
func (f Fact) agrees(other Fact) bool {
	return f.Type == other.Type && slices.EqualFunc(f.Shape, other.Shape, func(a, b Dim) bool {
		return a == b || sym.Recurs(sym.Abs(a.Sub(b)).Times(-1))
	})
}
