package sym

import (
	"fmt"
	"strconv"
)

// String gives the formula of d for large T, such as "T-4" or "8*((T+3)/8)", where / rounds down.
// A leading "~" marks a function that only follows the formula on average.
func (d Dim) String() string {
	if !d.Known() {
		return "?"
	}
	if low, high, ok := Settled(d); ok {
		if low == high {
			return strconv.FormatInt(low, 10)
		}
		return fmt.Sprintf("%d..%d", low, high)
	}
	head, period, rise := Tail(d)
	// A staircase takes its one step of the period where it first leaves its value at the head.
	step, _ := Next(Abs(d.Sub(Const(d.At(head)))).Plus(-1), head)
	shift := (period - step%period) % period
	if offset, ok := Limit(d.Sub(Quotient(T().Add(Const(shift)), period).Mul(Const(rise)))); ok {
		return formula(rise, shift, period, offset)
	}
	return "~" + formula(rise, 0, period, 0)
}

func formula(rise, shift, period, offset int64) string {
	text := "T"
	if shift != 0 {
		text = fmt.Sprintf("(T+%d)", shift)
	}
	if period != 1 {
		text += "/" + strconv.FormatInt(period, 10)
		if rise != 1 {
			text = "(" + text + ")"
		}
	}
	if rise != 1 {
		text = strconv.FormatInt(rise, 10) + "*" + text
	}
	if offset != 0 {
		text += fmt.Sprintf("%+d", offset)
	}
	return text
}
