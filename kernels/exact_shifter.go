package kernels

import "math"

// RoundAway is defined in float64, which takes a vector more than twice as long as one product in fixed point.
// The two can differ only where a sum crosses from one result to the next. A byte has few such places, so they are all checked.

// findExactShifters fills the lists of scaleOnce, if that gives every sum of every column the result of RoundAway.
func (s *results) findExactShifters() bool {
	if s.element.Size() != 1 {
		return false
	}
	multipliers, halves, shifts := columnList[int32](s.cols), columnList[int32](s.cols), columnList[int32](s.cols)
	var column shifter
	for c, scale := range s.scales {
		if c == 0 || scale != s.scales[c-1] {
			var found bool
			column, found = exactShifter(scale, int64(s.low-s.zero), int64(s.high-s.zero))
			if !found {
				return false
			}
		}
		multipliers[c], halves[c], shifts[c] = column.multiplier, column.half, column.shift
	}
	s.columns.multipliers, s.columns.halves, s.columns.shifts = multipliers, halves, shifts
	return true
}

// exactShifter tries the multipliers nearest to a scale, for results that saturate at low and high.
func exactShifter(scale float64, low, high int64) (_ shifter, found bool) {
	nearest := NewMultiplier(scale)
	if !nearest.small() || nearest.Mantissa == 0 {
		return shifter{}, false
	}
	for _, nudge := range []int32{0, 1, -1} {
		candidate := nearest.ofHighWord()
		candidate.multiplier += nudge
		if candidate.multiplier > 0 && candidate.roundsLike(scale, low, high) {
			return candidate, true
		}
	}
	return shifter{}, false
}

// roundsLike relies on neither rounding ever falling as the sum rises.
func (s shifter) roundsLike(scale float64, low, high int64) bool {
	unit := math.Ldexp(1/float64(s.multiplier), 32+int(s.shift))
	for result := low + 1; result <= high; result++ {
		// The sum at which s reaches the result is within one of this.
		middle := int64(min(max(math.Ceil((float64(result)-0.5)*unit), math.MinInt32+2), math.MaxInt32-1))
		for sum := middle - 2; sum <= middle+1; sum++ {
			reached := (sum*int64(s.multiplier)>>32+int64(s.half))>>s.shift >= result
			if reached != (math.Round(float64(sum)*scale) >= float64(result)) {
				return false
			}
		}
	}
	return true
}
