package chart

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"gonum.org/v1/plot"
)

// evenTicks marks at most so many intervals between low and high, at multiples of 1, 2 or 5 times a
// power of ten.
func evenTicks(low, high float64, intervals int) (ticks plot.ConstantTicks) {
	least := (high - low) / float64(intervals)
	step := math.Pow(10, math.Floor(math.Log10(least)))
	for _, factor := range []float64{2, 2.5, 2} {
		if step < least {
			step *= factor
		}
	}
	for i := range intervals + 1 {
		if value := (math.Ceil(low/step) + float64(i)) * step; value <= high {
			ticks = append(ticks, plot.Tick{Value: value, Label: number(value, 9)})
		}
	}
	return ticks
}

// number prints so many significant digits, with an exponent only for what is very large or small.
func number(value float64, digits int) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', digits, 64), 64)
	if size := math.Abs(rounded); size != 0 && (size < 1e-4 || size >= 1e7) {
		return strconv.FormatFloat(rounded, 'g', -1, 64)
	}
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

// durationTicks marks a logarithmic axis of nanoseconds, from a round time at or below low to one above high.
func durationTicks(low, high float64) (ticks plot.ConstantTicks) {
	multiples := []float64{1, 2, 5}
	if high > 1000*low {
		multiples = multiples[:1]
	}
	for power := math.Floor(math.Log10(low)) - 1; ; power++ {
		for _, multiple := range multiples {
			value := multiple * math.Pow(10, power)
			if value <= low {
				ticks = ticks[:0]
			}
			ticks = append(ticks, plot.Tick{Value: value, Label: duration(value)})
			if value > high {
				return ticks
			}
		}
	}
}

func duration(nanoseconds float64) string {
	units := strings.Fields("ns µs ms s")
	for ; nanoseconds >= 999.5 && len(units) > 1; units = units[1:] {
		nanoseconds /= 1000
	}
	return fmt.Sprintf("%s %s", number(nanoseconds, 3), units[0])
}
