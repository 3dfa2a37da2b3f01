package signal

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const secondsPerDay = 24 * 60 * 60

var (
	timeName     = regexp.MustCompile(`^(t|ts|time|timestamp|date|datetime|epoch|unixtime|elapsed|elapsedtime|timeelapsed)?(?:utc|in)?(s|secs?|seconds(?:elapsed)?|ms|msec|millis|milliseconds|us|μs|usec|micros|microseconds|ns|nanos|nanoseconds|min|minutes|h|hours)?$`)
	clockTime    = regexp.MustCompile(`(?:^|[\sT_])(\d{1,2}):(\d\d)(?::(\d\d(?:[.,]\d+)?)|([.,]\d+))?\s*([AaPp][Mm])?`)
	calendarDate = regexp.MustCompile(`^(?:\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})`)
)

// splitTimeName reports whether name is that of a time column, and the unit that it states.
func splitTimeName(name string) (unit string, ok bool) {
	key := simplify(name)
	parts := timeName.FindStringSubmatch(key)
	if parts == nil {
		return "", false
	}
	// Alone, "s" or "h" may be any quantity, and so may "t_min" and "th".
	switch stem, unit := parts[1], parts[2]; stem {
	case "":
		return unit, len(unit) > 4
	case "t":
		return unit, unit != "min" && unit != "h"
	case "ts":
		return cmp.Or(unit, statedSeconds(name)), true
	default:
		return unit, true
	}
}

// statedSeconds tells "t (s)" and "t_s" from "ts", which is short for timestamp.
func statedSeconds(name string) string {
	if len(name) > len("ts") {
		return "s"
	}
	return ""
}

func isTimeName(name string) bool {
	_, ok := splitTimeName(name)
	return ok
}

// unitSeconds returns the length of a unit that timeName accepts, or 0 for none.
func unitSeconds(unit string) float64 {
	for _, known := range []struct {
		prefix  string
		seconds float64
	}{{"s", 1}, {"ms", 1e-3}, {"mil", 1e-3}, {"u", 1e-6}, {"μ", 1e-6}, {"mic", 1e-6}, {"n", 1e-9}, {"min", 60}, {"h", 3600}} {
		if strings.HasPrefix(unit, known.prefix) {
			return known.seconds
		}
	}
	return 0
}

// A timeColumn gives the rate, and watches for rows that break it.
type timeColumn struct {
	column int
	stamps bool
	// unit is the seconds in one unit of the column, or 0 if that is unknown.
	unit float64
	// step is the usual distance between rows in the column's units, or 0 if there is none.
	step, last float64
	started    bool
}

// findTimeColumn returns the first time column that advances evenly, or else the first, or nil.
func (l *layout) findTimeColumn(style *numberStyle, channels []int) (found *timeColumn, rate float64) {
	for column, name := range l.names {
		if slices.Contains(channels, column) || l.contents[column] == words || l.contents[column] == numbers && !isTimeName(name) {
			continue
		}
		t := &timeColumn{column: column, stamps: l.contents[column] == stamps}
		var times []float64
		for _, r := range l.data {
			if value, ok := t.parse(r.cell(column), style); ok {
				times = append(times, value)
			}
		}
		if len(times) == 0 {
			continue
		}
		t.unit = l.timeUnit(column, times)
		if rate := t.measure(times); t.step > 0 {
			return t, rate
		}
		found = cmp.Or(found, t)
	}
	return found, 0
}

func (l *layout) timeUnit(column int, times []float64) float64 {
	named, _ := splitTimeName(l.names[column])
	below, _ := splitTimeName("time " + l.units.cell(column))
	if l.contents[column] == stamps {
		return 1
	}
	if unit := unitSeconds(cmp.Or(named, below)); unit > 0 {
		return unit
	}
	// Unix times of this century show their unit by their size.
	for _, unit := range []float64{1, 1e-3, 1e-6, 1e-9} {
		if seconds := times[0] * unit; 9e8 < seconds && seconds < 4e9 {
			return unit
		}
	}
	// Whole numbers may count anything, and these may be a spreadsheet's days since 1900.
	spreadsheetDays := 30_000 < times[0] && times[0] < 70_000
	if spreadsheetDays || !slices.ContainsFunc(times, func(value float64) bool { return value != math.Trunc(value) }) {
		return 0
	}
	return 1
}

func (t *timeColumn) parse(cell string, style *numberStyle) (float64, bool) {
	if t.stamps {
		return parseStamp(cell)
	}
	value, err := style.parse(cell)
	return value, err == nil && !math.IsNaN(value) && !math.IsInf(value, 0)
}

// parseStamp returns seconds. Of dates it counts only ISO 8601, so 01/02/2024 need not be guessed.
func parseStamp(cell string) (seconds float64, ok bool) {
	if date, err := time.Parse(time.DateOnly, cell[:min(len(cell), len(time.DateOnly))]); err == nil {
		seconds, ok = float64(date.Unix()), true
	}
	clock := clockTime.FindStringSubmatch(cell)
	if clock == nil {
		return seconds, ok
	}
	number := func(text string) float64 {
		value, _ := strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64)
		return value
	}
	hours := number(clock[1])
	if clock[4] != "" { // mm:ss.f
		return 60*hours + number(clock[2]+clock[4]), true
	}
	if clock[5] != "" {
		hours = math.Mod(hours, 12)
		if strings.EqualFold(clock[5], "pm") {
			hours += 12
		}
	}
	return seconds + 3600*hours + 60*number(clock[2]) + number(clock[3]), true
}

func (t *timeColumn) distance(from, to float64) float64 {
	if t.stamps && to-from < -secondsPerDay/2 {
		return to - from + secondsPerDay // Midnight has passed.
	}
	return to - from
}

func (t *timeColumn) isUsual(distance float64) bool { return math.Abs(distance-t.step) <= 0.6*t.step }

// measure sets the step, and returns the rate, or 0 if the times are uneven or their unit unknown.
func (t *timeColumn) measure(times []float64) float64 {
	if len(times) < 2 {
		return 0
	}
	steps := make([]float64, len(times)-1)
	for i := range steps {
		steps[i] = t.distance(times[i], times[i+1])
	}
	t.step = slices.Sorted(slices.Values(steps))[len(steps)/2]
	usual := slices.DeleteFunc(slices.Clone(steps), func(step float64) bool { return !t.isUsual(step) })
	if t.step <= 0 || 10*len(usual) < 8*len(steps) {
		t.step = 0
		return 0
	}
	span := 0.0
	for _, step := range usual {
		span += step
	}
	t.step = span / float64(len(usual))
	if t.unit == 0 {
		return 0
	}
	// Rounding and jitter blur the span by about as much as they blur one step.
	rate := roundest(t.step*t.unit, (slices.Max(usual)-slices.Min(usual))/span+1e-9)
	if rate > MaxRate {
		return 0
	}
	return rate
}

// roundest returns the rate that has the fewest digits, itself or as a period, within a relative error.
func roundest(period, tolerance float64) float64 {
	for digits := 1; digits < 12; digits++ {
		round := func(value float64) float64 {
			rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', digits, 64), 64)
			return rounded
		}
		if rate := round(1 / period); math.Abs(rate*period-1) <= tolerance {
			return rate
		}
		// A fast signal's rate is a whole number more often than its period is round.
		if rounded := round(period); period > 1 && math.Abs(rounded/period-1) <= tolerance {
			return 1 / rounded
		}
	}
	return 1 / period
}

// advance reports whether value follows the last one at the usual distance.
func (t *timeColumn) advance(value float64) bool {
	even := !t.started || t.step == 0 || t.isUsual(t.distance(t.last, value))
	t.last, t.started = value, true
	return even
}
