package position

import (
	"math"

	"github.com/pulsed/pulsed/pulse/sym"
)

// A sum is an exact function of each variable, added up, plus a bounded rest. Of the rest, only the
// bounds and the reach are known.
type sum struct {
	terms [variables]sym.Dim
	rest  Interval
	reach Reach // of the rest
}

// A trend is a linear approximation of a sum: atRow × the row's time + atColumn × the column's time +
// atLength × T, plus a bounded offset.
type trend struct {
	atRow, atColumn, atLength float64
	offset                    Interval
}

func (s *Space) trendOf(x sum) trend {
	t := trend{s.slope(row, x.terms[row]), s.slope(column, x.terms[column]), s.slope(length, x.terms[length]), x.rest}
	for _, f := range x.terms {
		t.offset = t.offset.plus(deviation(f))
	}
	return t
}

// onDiagonal returns the same trend with the column's time replaced by the row's, less the lag.
func (t trend) onDiagonal(lag Interval) trend {
	return trend{t.atRow + t.atColumn, 0, t.atLength, t.offset.plus(lag.scaled(-t.atColumn))}
}

// upTo bounds the trend for times up to a limit, which may be infinite.
func (t trend) upTo(limit float64) Interval {
	times := Interval{0, limit}
	return t.offset.plus(times.scaled(t.atRow)).plus(times.scaled(t.atColumn)).plus(times.scaled(t.atLength))
}

// boundsOf intersects two bounds on a sum: one from the numbers of rows and columns, and one from the
// distance between a row and its columns.
func (s *Space) boundsOf(x sum) Interval {
	low, high := x.terms[length], x.terms[length]
	for _, v := range []variable{row, column} {
		low, high = low.Sub(s.greatest(v, x.terms[v].Times(-1))), high.Add(s.greatest(v, x.terms[v]))
	}
	bySizes := Interval{extremes(low).Low, extremes(high).High}.plus(x.rest)
	return bySizes.intersect(s.trendOf(x).onDiagonal(s.lag).upTo(math.Inf(1)).whole())
}

// greatest bounds, at each length, a function of the row or the column from above.
func (s *Space) greatest(v variable, f sym.Dim) sym.Dim {
	if high, bounded := sym.Most(f); bounded {
		return sym.Const(high)
	}
	return sym.Compose(sym.RunningMax(f), s.fromShortest(s.sizes[v].Plus(-1).Max(sym.Const(0))))
}

func (s *Space) reachOfSum(x sum) Reach {
	r := x.reach
	for v, f := range x.terms {
		r = r.Join(s.reachOf(variable(v), f))
	}
	return r
}

// reachOfSign returns the reach of a sum's sign, which is settled where the trend outweighs the offset.
func (s *Space) reachOfSign(x sum) Reach {
	t, r := s.trendOf(x).onDiagonal(s.lag), s.reachOfSum(x)
	// T is the sum of the two gaps.
	byStart, byEnd := t.atRow+t.atLength, t.atLength
	if byStart*byEnd < 0 {
		return r.Join(Reach{Obstacle: stretched})
	}
	threshold := func(slope float64) float64 {
		if slope == 0 {
			return 0
		}
		return (t.offset.Magnitude() + 1 + s.slack*math.Abs(byEnd)) / math.Abs(slope)
	}
	return r.Join(Reach{start: threshold(byStart), end: threshold(byEnd)})
}
