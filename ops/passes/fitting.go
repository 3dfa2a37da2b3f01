package passes

import (
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/position"
	"github.com/pulsed/pulsed/pulse/sym"
)

// A fitting says where to look for a pattern: in how many rows, and with how long a head and period at most.
// The head is the rows before the repetition starts.
type fitting struct{ rows, head, period int }

// fittingFor returns the fitting for a wire with the given reach, whose head may be longer by more steps of T.
// It spans the head and two periods. A sequence that has two periods over the length of their sum also has
// their common divisor (Fine and Wilf), so a pattern found in these rows holds for ever.
func fittingFor(reach position.Reach, more int64, rows pulse.Dim) fitting {
	rise, per := sym.Rate(rows)
	inRows := func(steps int64) int { return int(min(float64(steps)*float64(rise)/float64(per)+1, maxFittedRows)) }
	head, period := inRows(reach.Start()+more), inRows(reach.Period())
	return fitting{head + 2*period + 1, head, period}
}

const maxFittedRows = 1 << 20

// fittingAll returns the fitting for all the rows that a model can have. The last may differ, since they meet the end.
func fittingAll(rows int) fitting { return fitting{rows - rows/4, rows / 3, rows / 8} }

// pattern finds the shortest period, and the head after which it holds. Alike reports whether row i repeats
// in row i+period.
func (f fitting) pattern(alike func(i, period int) bool) (head, period int, found bool) {
	for period = 1; period <= f.period; period++ {
		head = f.rows - period
		for head > 0 && alike(head-1, period) {
			head--
		}
		if head <= f.head {
			return head, period, true
		}
	}
	return 0, 0, false
}

// fitIndex fits an index to values: a function that, after a head, rises by a fixed amount in each period.
func (f fitting) fitIndex(values []int64) (pulse.Dim, bool) {
	if len(values) < f.rows {
		return zero, false
	}
	rise := func(i, period int) int64 { return values[i+period] - values[i] }
	lastRise := func(period int) int64 { return rise(f.rows-1-period, period) }
	head, period, found := f.pattern(func(i, period int) bool { return rise(i, period) == lastRise(period) })
	if !found || lastRise(period) <= 0 {
		return zero, false
	}
	return sym.Table(values[:head+period], period, lastRise(period)), true
}
