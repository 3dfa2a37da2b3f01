package position_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/pulse/position"
	"github.com/pulsed/pulsed/pulse/sym"
)

type place struct{ row, column, length int64 }

// A twin is an expression together with plain code that computes it.
type twin struct {
	*position.Int
	at func(place) int64
}

type drawing struct {
	*rand.Rand
	space *position.Space
}

func truth(holds bool) int64 {
	if holds {
		return 1
	}
	return 0
}

func (d drawing) leaf() twin {
	switch n := d.Int64N(41) - 10; d.IntN(7) {
	case 0, 1:
		return twin{d.space.Row(), func(p place) int64 { return p.row }}
	case 2:
		return twin{d.space.Column(), func(p place) int64 { return p.column }}
	case 3:
		return twin{d.space.Row().Sub(d.space.Column()), func(p place) int64 { return p.row - p.column }}
	case 4:
		size := sym.T().Plus(int(n)).Div(1 + d.IntN(2))
		return twin{d.space.Length(size), func(p place) int64 { return size.At(p.length) }}
	default:
		return twin{d.space.Int(n), func(place) int64 { return n }}
	}
}

func (d drawing) expression(depth int) twin {
	if depth == 0 {
		return d.leaf()
	}
	a, b, n := d.expression(depth-1), d.expression(d.IntN(depth)), 2+d.Int64N(4)
	table := &position.Table[int64]{Shape: []int{5}, Values: []int64{3, -1, n, 7, 7}}
	staircase := sym.Table([]int64{4, 0, 0, 1}, 2, n)
	choices := []twin{
		{a.Add(b.Int), func(p place) int64 { return a.at(p) + b.at(p) }},
		{a.Sub(b.Int), func(p place) int64 { return a.at(p) - b.at(p) }},
		{a.Times(3 - n), func(p place) int64 { return a.at(p) * (3 - n) }},
		{a.Mul(b.NotNegative()), func(p place) int64 { return a.at(p) * truth(b.at(p) >= 0) }},
		{a.Div(n), func(p place) int64 { return sym.FloorDiv(a.at(p), n) }},
		{a.Truncated(n), func(p place) int64 { return a.at(p) / n }},
		{a.Mod(n), func(p place) int64 { return (a.at(p)%n + n) % n }},
		{a.Min(b.Int), func(p place) int64 { return min(a.at(p), b.at(p)) }},
		{a.Max(b.Int), func(p place) int64 { return max(a.at(p), b.at(p)) }},
		{a.AtLeast(b.Int), func(p place) int64 { return truth(a.at(p) >= b.at(p)) }},
		{b.NotNegative().Choose(a.Int, b.Int), func(p place) int64 { return []int64{b.at(p), a.at(p)}[truth(b.at(p) >= 0)] }},
		{a.Max(d.space.Int(0)).Through(staircase), func(p place) int64 { return staircase.At(max(a.at(p), 0)) }},
		{position.LookUp(d.space, table, []*position.Int{a.Mod(5)}), func(p place) int64 { return table.Values[(a.at(p)%5+5)%5] }},
		{a.Float(position.Single).Mul(d.space.Float(position.Single, 0.25)).Round(), func(p place) int64 { return int64(math.RoundToEven(float64(a.at(p)) / 4)) }},
	}
	return choices[d.IntN(len(choices))]
}

func TestExpressionsStayWithinTheirBoundsAndRepeatPastTheirReach(t *testing.T) {
	expressions, proved := 600, 0
	if testing.Short() {
		expressions = 60
	}
	for seed := range uint64(expressions) {
		r := rand.New(rand.NewPCG(seed, 0))
		// Rows come at half the rate of T, and columns at that of T or half of it.
		stride, back, ahead := 1+r.IntN(2), r.IntN(20), r.IntN(5)
		rows, columns := sym.T().Plus(r.IntN(4)).Div(2), sym.T().Plus(r.IntN(4)).Div(stride)
		matrix := position.Matrix(rows, columns, sym.Const(0))
		diagonal := matrix.Diagonal()
		space := matrix.Band(diagonal.Plus(-back), diagonal.Plus(ahead))
		x := drawing{r, space}.expression(1 + r.IntN(3))
		reach := space.Proof(x.Reach())
		proved += int(truth(reach.Obstacle == ""))
		period := reach.Period()
		for range 200 {
			p := place{row: r.Int64N(reach.Start() + 40)}
			p.column, p.length = diagonal.At(p.row)+int64(r.IntN(back+ahead+1)-back), 2*p.row+r.Int64N(2*reach.End()+40)
			if p.length < 1 || p.row >= rows.At(p.length) || p.column < 0 || p.column >= columns.At(p.length) {
				continue
			}
			require.True(t, x.Bounds().Holds(float64(x.at(p))), "seed %d at %v: %d is outside %v", seed, p, x.at(p), x.Bounds())
			if reach.Obstacle != "" {
				continue
			}
			requireSteady := func(step place, level bool) {
				after := func(n int64) int64 {
					return x.at(place{p.row + n*step.row, p.column + n*step.column, p.length + n*step.length})
				}
				rise := after(1) - after(0)
				require.False(t, level && rise != 0, "seed %d at %v: it rises by %d over %v", seed, p, rise, step)
				for _, n := range []int64{2, 7, 1000} {
					require.Equal(t, after(0)+n*rise, after(n), "seed %d at %v, %d times %v", seed, p, n, step)
				}
			}
			level := x.Repeats().Obstacle == ""
			if 2*p.row >= reach.Start() {
				requireSteady(place{period / 2, period / int64(stride), period}, level)
			}
			if !reach.ReadsLength {
				requireSteady(place{length: 1}, true)
			} else if p.length-2*p.row >= reach.End() {
				requireSteady(place{length: period}, level)
			}
		}
	}
	require.Greater(t, proved, expressions*3/4)
}

func TestFloatsKeepAFormulaOnlyWhereRoundingDecidesNothing(t *testing.T) {
	line := position.Line(sym.T(), sym.Const(0))
	i := line.Row().Float(position.Single)
	for _, c := range []struct {
		factor float64
		period int64 // 0 if there is none
	}{{0.5, 2}, {1.0 / 3, 3}, {2.0 / 3, 3}, {1.0 / 160, 160}, {1.0 / 41, 0}, {0.9999, 0}, {1.0000001, 0}, {math.Pi, 0}} {
		reach := i.Mul(i.Constant(c.factor)).Floor().Reach()
		require.Equal(t, c.period == 0, reach.Obstacle != "", "%v", c.factor)
		if c.period > 0 {
			require.Equal(t, c.period, reach.Period())
		}
	}
	// A limit past the checked steps is still found.
	seconds := i.Mul(i.Constant(0.001))
	require.InDelta(t, 5_000_000, seconds.AtLeast(i.Constant(5000)).Reach().Start(), 1)
}

func TestFarColumnsAreBoundedByTheLag(t *testing.T) {
	matrix := position.Matrix(sym.T(), sym.T(), sym.Const(0))
	chunksApart := func(least int) position.Interval {
		far := matrix.Band(sym.Unknown(), sym.T().Plus(-least))
		return far.Row().Div(16).Sub(far.Column().Div(16)).Bounds()
	}
	require.Equal(t, position.Interval{Low: 1, High: math.Inf(1)}, chunksApart(31))
	require.Equal(t, position.Interval{Low: 2, High: math.Inf(1)}, chunksApart(32))
}
