package position

import (
	"fmt"

	"github.com/pulsed/pulsed/pulse/sym"
)

// A difference is left − right, where both have a formula and both round. The distance in seconds
// between a query and a key is one.
type difference struct{ left, right *Float }

// differenceOf returns x − y, or nil if that has no formula or repeats anyway.
func differenceOf(x, y *Float) *difference {
	if x.formula.numerator == nil || y.formula.numerator == nil || x.formula.numerator.isPeriodic() || y.formula.numerator.isPeriodic() {
		return nil
	}
	return &difference{x, y}
}

// compare returns the bool d ≥ limit, or d > limit, as the formulas give it. It returns nil if the
// floats themselves may decide otherwise.
func (d *difference) compare(limit *Float, strictly bool) *Int {
	constant, found := limit.asFraction()
	if !found || float64(d.left.formula.denominator)*float64(d.right.formula.denominator)*float64(constant.denominator) > exactLimit {
		return nil
	}
	left, right := d.left.chain(), d.right.chain()
	lefts, leftCount := left.possibleValues()
	rights, rightCount := right.possibleValues()
	if leftCount == 0 || rightCount == 0 {
		return nil
	}
	name := fmt.Sprint(left.name, " less ", right.name, rights.At(0), rightCount, d.left.precision, strictly, limit.bounds.Low)
	agrees := limit.space.cachedCheck(name, lefts, leftCount, func() bool {
		line := Line(sym.T(), sym.Const(0))
		high, low := sides(left.formula(line.term(row, lefts)), right.formula(line.term(row, rights)), constant.in(line))
		highs, _, exactHigh := high.function()
		lows, _, exactLow := low.function()
		head, period, rise := sym.Tail(lows)
		if !exactHigh || !exactLow || !high.Fits(exactLimit) || !low.Fits(exactLimit) || head != 0 || period != 1 || rise == 0 {
			return false
		}
		// The difference only rises or only falls with its right side, rounded or not. So for each left
		// value it is enough to try the right ones around the place where the comparison turns.
		firstLow, firstRight := lows.At(0), rights.At(0)
		for i := range leftCount {
			ideal, actual := highs.At(i)-firstLow, left.actual(lefts.At(i))
			for near := ideal/rise - 1; near <= ideal/rise+1; near++ {
				j := min(max(near, 0), rightCount-1)
				rounded := d.left.precision.Round(actual - right.actual(firstRight+j))
				if exceeds(rounded, limit.bounds.Low, strictly) != exceeds(ideal, j*rise, strictly) {
					return false
				}
			}
		}
		return true
	})
	if !agrees {
		return nil
	}
	high, low := sides(d.left.formula, d.right.formula, constant)
	if strictly {
		return low.AtLeast(high).Not()
	}
	return high.AtLeast(low)
}

// sides returns two whole numbers that compare as left − right does with the limit.
func sides(left, right, limit fraction) (high, low *Int) {
	left = overCommonDenominator((*Int).Sub)(left, limit)
	denominator := sym.LCM(left.denominator, right.denominator)
	return left.numerator.Times(denominator / left.denominator), right.numerator.Times(denominator / right.denominator)
}

func exceeds[N int64 | float64](a, b N, strictly bool) bool { return a > b || (!strictly && a == b) }
