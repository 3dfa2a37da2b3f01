// Package position follows values that depend only on positions in a signal and on its length, and
// derives how far they must be evaluated to be known everywhere. It knows no operator.
//
// An expression is a function of a row, a column and the length T. It is made of sums, products with
// constants, division, remainders, comparisons, choices and look-ups in tables. Measure all three
// variables in steps of T, and keep the column within a band around the row. Then a place in the
// signal has two gaps: from the start to the row, and from the row to the end. Once a gap has passed
// a threshold, widening it by a period adds a fixed amount to the expression. The threshold and the
// period are its Reach, and whatever has none is named as an obstacle.
//
// It is an inner package: its names may change in any release.
package position

import (
	"math"

	"github.com/pulsed/pulsed/pulse/sym"
)

type variable int

const (
	row variable = iota
	column
	length
	variables
)

const (
	// maxSteps is more steps than any signal has: 35 years at 16 kHz. A length set past it is never reached.
	maxSteps = 1 << 44
	// maxMatrixSteps is the same for a T×T matrix, whose lengths may be set to the greatest int32.
	maxMatrixSteps = math.MaxInt32 - 1
)

// A Space is the places at which expressions are taken: rows, and perhaps columns, at every allowed length.
type Space struct {
	sizes    [variables]sym.Dim // how many values each variable takes at a length
	allowed  sym.Dim            // 1 at the lengths that occur, and 0 elsewhere
	shortest int64
	// lag bounds the row's time less the column's.
	lag Interval
	// slack bounds by how much the time of the last row or column differs from T.
	slack  float64
	checks *[]check
}

// Line returns the space of so many rows, at the lengths where margin is not negative.
func Line(rows, margin sym.Dim) *Space { return newSpace(rows, sym.Const(1), margin, Interval{}) }

// Matrix returns the space of so many rows and columns. Only in a Band of it can anything have a reach.
func Matrix(rows, columns, margin sym.Dim) *Space { return newSpace(rows, columns, margin, Everything) }

func newSpace(rows, columns, margin sym.Dim, lag Interval) *Space {
	s := &Space{sizes: [variables]sym.Dim{rows, columns, sym.T()}, allowed: sym.Holds(margin), lag: lag, checks: new([]check)}
	s.shortest, _ = sym.Next(margin.Min(sym.Holds(rows.Min(columns).Plus(-1)).Plus(-1)), 1)
	for _, v := range []variable{row, column} {
		if sym.Grows(s.sizes[v]) {
			s.slack = max(s.slack, (deviation(s.sizes[v]).Magnitude()+1)/s.rate(v))
		}
	}
	return s
}

// Along returns the Line of so many rows at the lengths of this space.
func (s *Space) Along(rows sym.Dim) *Space { return Line(rows, s.allowed.Plus(-1)) }

// Diagonal returns the column that lies at the same time as each row.
func (s *Space) Diagonal() sym.Dim {
	rowRise, rowPer := sym.Rate(s.sizes[row])
	columnRise, columnPer := sym.Rate(s.sizes[column])
	return sym.Quotient(sym.T().Mul(sym.Const(columnRise*rowPer)), columnPer*rowRise)
}

// Band returns the part of a matrix in which row i has the columns from first(i) to last(i).
// A bound that does not keep pace with the diagonal, such as an Unknown one, leaves its side open.
func (s *Space) Band(first, last sym.Dim) *Space {
	band := *s
	lagOf := func(edge sym.Dim) Interval {
		if !edge.Known() || s.slope(row, edge) != s.rate(column) {
			return Everything
		}
		return deviation(edge).scaled(-1 / s.rate(column))
	}
	band.lag = Interval{lagOf(last).Low, lagOf(first).High}
	return &band
}

// Lag returns how far, in steps of T, a column of a Band may lie from its row.
func (s *Space) Lag() int64 { return int64(math.Ceil(min(s.lag.Magnitude(), maxSteps))) }

// Same reports whether two sizes are equal at every allowed length.
func (s *Space) Same(a, b sym.Dim) bool {
	return a.Equal(b) || s.fromShortest(sym.Abs(a.Sub(b)).Mul(s.allowed)) == sym.Const(0)
}

// fromShortest gives a function of T its value at the shortest length for all shorter ones, which never occur.
func (s *Space) fromShortest(d sym.Dim) sym.Dim {
	return sym.Compose(d, sym.T().Max(sym.Const(s.shortest)))
}

// rate returns a variable's steps for each step of T.
func (s *Space) rate(v variable) float64 { return s.slope(v, sym.T()) }

// slope returns how fast a function of one variable rises for each step of T. One division rounds
// equal fractions alike, so slopes that cancel give exactly 0.
func (s *Space) slope(v variable, f sym.Dim) float64 {
	rise, per := sym.Rate(f)
	sizeRise, sizePer := sym.Rate(s.sizes[v])
	return float64(rise) * float64(sizeRise) / (float64(per) * float64(sizePer))
}

// timeOf returns the length at which the fastest variable has taken so many steps.
func (s *Space) timeOf(steps float64) float64 { return steps / max(s.rate(row), s.rate(column), 1) }

func (s *Space) isMatrix() bool { return sym.Grows(s.sizes[column]) }

// deviation bounds how far f strays from the line through 0 that has its slope.
func deviation(f sym.Dim) Interval {
	rise, per := sym.Rate(f)
	return extremes(f.Mul(sym.Const(per)).Sub(sym.T().Mul(sym.Const(rise)))).scaled(1 / float64(per))
}

// extremes bounds f over all its arguments.
func extremes(f sym.Dim) Interval {
	bounds := Everything
	if low, bounded := sym.Least(f); bounded {
		bounds.Low = float64(low)
	}
	if high, bounded := sym.Most(f); bounded {
		bounds.High = float64(high)
	}
	return bounds
}

func isConstant(f sym.Dim) bool { return f == sym.Const(f.At(0)) }
