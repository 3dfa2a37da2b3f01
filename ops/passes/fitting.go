package passes

import (
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/position"
	"github.com/pulsed/pulsed/pulse/sym"
)

// A fitting says among how many rows to look for a pattern, and bounds its head and its period.
type fitting struct{ rows, head, period int }

// fittingFor returns the fitting for what repeats with a reach, after so many more steps of T. Two periods
// that hold together over their sum are one. So a pattern found on these rows holds for ever.
func fittingFor(reach position.Reach, more int64, rows pulse.Dim) fitting {
	rise, per := sym.Rate(rows)
	inRows := func(steps int64) int { return int(min(float64(steps)*float64(rise)/float64(per)+1, mostFittedRows)) }
	head, period := inRows(reach.Start()+more), inRows(reach.Period())
	return fitting{head + 2*period + 1, head, period}
}

const mostFittedRows = 1 << 20

// fittingAll returns the fitting for all the rows that a model can have. The last may differ, since they meet the end.
func fittingAll(rows int) fitting { return fitting{rows - rows/4, rows / 3, rows / 8} }

// pattern finds how rows repeat. Alike says whether row i is related to the row a period later as the last such row is.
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

// trend returns the growing function that values follow.
func (f fitting) trend(values []int64) (pulse.Dim, bool) {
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
