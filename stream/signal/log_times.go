package signal

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream/timestamp"
)

// A timeColumn is a column that may hold the readings' times.
type timeColumn struct {
	name string
	// unit is the one that a row of units states, and declared says that the user has named the column.
	unit     time.Duration
	declared bool

	options timestamp.Options
	times   []timestamp.Time
	// doubt is why it cannot be used, and remark what the user should know if it is.
	doubt, remark string
	// unread says that it does seem to hold times, which cannot be read.
	unread bool
	course
}

// A course is how the times of each device move from one reading to the next.
type course struct {
	forward, back, still int
	// steps are the first few distances from one frame to the next, in seconds. None is 0.
	steps []float64
	// shared is how many readings usually have one time.
	shared int
}

// survey settles the log's time and device, from its first records.
func (l *Log) survey(options ReadOptions, times []*timeColumn, labels []labelColumn) error {
	l.time, l.parsers, l.spellings = -1, map[string]*timestamp.Parser{}, map[string]string{}
	l.reader.log, l.reader.next = l, l.readFrames
	if l.reader.source.size >= 0 && len(times)+len(labels) > 0 {
		l.lookAhead(surveyRecords)
	}
	l.Blocks = slices.ContainsFunc(l.ahead, func(r record) bool { return len(r.frames) > l.reader.Channels })
	var usable *timeColumn
	for i, column := range slices.Backward(times) {
		if err := column.read(l.ahead, i, options); err != nil {
			return err
		} else if column.doubt == "" {
			usable = column
		}
	}
	l.chooseDevice(options.Device, labels, usable)
	for i, column := range times {
		column.judge(l)
		if l.time < 0 || column.merit() > times[l.time].merit() {
			l.time = i
		}
	}
	if l.time >= 0 && len(l.ahead) > 0 {
		l.adopt(times[l.time])
	}
	return nil
}

func (l *Log) adopt(c *timeColumn) {
	if note := cmp.Or(c.doubt, c.remark); note != "" && len(l.ahead) > 1 {
		l.reader.warn("column %q %s", c.name, note)
	}
	if c.unread {
		l.Unread = fmt.Sprintf("column %q %s", c.name, c.doubt)
	}
	if c.doubt != "" {
		return
	}
	l.Timed, l.Dated, l.timeName, l.options = true, c.dated(), c.name, c.options
	l.newestFirst, l.Shuffled = c.newestFirst(), c.shuffled()
	if l.Shuffled {
		c.course = l.courseOf(c.times, l.labels, true)
	}
	hertz, _ := timestamp.MeasureRate(c.steps)
	if !l.newestFirst && !l.Shuffled && c.shared == 1 && hertz <= MaxRate {
		l.reader.Rate = hertz
	}
	if hertz == 0 && len(c.steps) > 0 {
		hertz = timestamp.Roundest(median(c.steps), 0.05)
	}
	l.Pace = RateNear(min(max(hertz*float64(c.shared), MinRate), MaxRate))
	if len(c.steps) == 0 {
		l.Pace = Rate{}
	}
}

func median[T cmp.Ordered](values []T) T {
	return slices.Sorted(slices.Values(values))[(len(values)-1)/2]
}

// read parses the column's first times, once it has settled their unit and the order of their dates.
func (c *timeColumn) read(records []record, place int, options ReadOptions) (err error) {
	texts := make([]string, len(records))
	for i, r := range records {
		texts[i] = r.times[place]
	}
	spelling := timestamp.Spelling{Unit: options.TimeUnit, Zone: options.TimeZone, Order: options.DateOrder}
	c.options, err = spelling.Options(c.name, time.Duration(options.expected.Seconds(1e9)))
	if err != nil {
		return err
	}
	c.options.Unit = cmp.Or(c.options.Unit, c.unit)
	if c.options.Unit == 0 {
		c.settleUnit(texts)
	}
	if c.options.Order == timestamp.EitherOrder {
		c.settleOrder(texts)
	}
	var failures int
	c.times, failures, err = parseTimes(texts, c.options)
	if 2*failures > len(texts) && !c.declared {
		c.doubt, c.unread = "gives no times: "+fault.Text(err), true
	}
	return nil
}

// parseTimes leaves a zero time for each text that is none, and returns the first such error.
func parseTimes(texts []string, options timestamp.Options) (times []timestamp.Time, failures int, first error) {
	parser := timestamp.Parser{Options: options}
	for _, text := range texts {
		at, err := parser.Parse([]byte(text))
		times = append(times, at)
		if err != nil && text != "" {
			failures, first = failures+1, cmp.Or(first, err)
		}
	}
	return times, failures, first
}

// settleUnit finds the unit of numbers that are no Unix times.
func (c *timeColumn) settleUnit(texts []string) {
	var values, steps []float64
	for _, text := range texts {
		if value, err := strconv.ParseFloat(text, 64); err == nil {
			values = append(values, value)
		}
	}
	for i := 1; i < len(values); i++ {
		if values[i] != values[i-1] {
			steps = append(steps, math.Abs(values[i]-values[i-1]))
		}
	}
	if len(steps) == 0 || median(values) > 9e8 && timestamp.UnixUnit(median(values)) > 0 || median(values) > 1e13 {
		return
	}
	step, whole := median(steps), !slices.ContainsFunc(values, func(value float64) bool { return value != math.Trunc(value) })
	const secondsPerDay = 24 * 60 * 60
	mayBeDays := 30_000 < median(values) && median(values) < 70_000
	counts := whole && step == 1 && values[0] < 1e7 // Larger ones are more likely dates, as 20260105 is.
	switch likely := timestamp.LikelyUnit(step, c.options.Period); {
	case mayBeDays && (dateName.MatchString(c.name) || timestamp.LikelyUnit(step*secondsPerDay, c.options.Period) == time.Second):
		c.options.Days = true
	case counts && c.options.Period > 0:
		c.options.Unit = c.options.Period // They count the rows.
	case likely > 0:
		if c.options.Unit = likely; likely != time.Second && !c.declared {
			c.remark = fmt.Sprintf("states no unit, and is taken in units of %v, which fit the rate", likely)
		}
	case c.declared || !whole && !mayBeDays:
		c.options.Unit = time.Second
	default:
		c.doubt, c.unread = "gives no rate, since its unit is unknown; name it time_s or time_ms, or give the input's time_unit", !counts
	}
}

var dateName = regexp.MustCompile(`(?i)date|stamp`)

// A dateTrial is how a column reads in one order: how many dates fail, and the longest jump between the rest.
type dateTrial struct {
	order    timestamp.Order
	first    string
	failures int
	jump     int64
}

func (t *dateTrial) run(texts []string, options timestamp.Options) {
	var times []timestamp.Time
	options.Order = t.order
	times, t.failures, _ = parseTimes(texts, options)
	times = slices.DeleteFunc(times, func(at timestamp.Time) bool { return !at.Stated })
	for i := 1; i < len(times); i++ {
		t.jump = max(t.jump, times[i].Nanos-times[i-1].Nanos, times[i-1].Nanos-times[i].Nanos)
	}
}

func compareTrials(a, b dateTrial) int {
	return cmp.Or(cmp.Compare(a.failures, b.failures), cmp.Compare(a.jump, b.jump))
}

// settleOrder finds what comes first in a date: by the dates that only one order can read, or else by the shorter jumps.
func (c *timeColumn) settleOrder(texts []string) {
	var unaided dateTrial
	unaided.run(texts, c.options)
	trials := []dateTrial{{order: timestamp.DayFirst, first: "day"}, {order: timestamp.MonthFirst, first: "month"}, {order: timestamp.YearFirst, first: "year"}}
	for i := range trials {
		trials[i].run(texts, c.options)
	}
	slices.SortStableFunc(trials, compareTrials)
	switch best, next := trials[0], trials[1]; {
	case compareTrials(best, unaided) >= 0: // The order is not what is wrong.
	case compareTrials(best, next) == 0:
		c.options.Order = timestamp.NoDate
		c.remark = fmt.Sprintf("may have its %s or its %s first, so its dates are left out; give the input's date_order", best.first, next.first)
	default:
		c.options.Order = best.order
		if best.failures == next.failures {
			c.remark = "is read with the " + best.first + " first, which gives the shorter steps; the input's date_order says otherwise"
		}
	}
}

// courseOf follows each device's times, in the file's order or sorted. With no labels, all are one device's.
func (l *Log) courseOf(times []timestamp.Time, labels []int, sorted bool) (c course) {
	const enough = 127
	order := make([]int, len(times))
	for i := range order {
		order[i] = i
	}
	if sorted {
		slices.SortFunc(order, func(a, b int) int { return cmp.Compare(times[a].Nanos, times[b].Nanos) })
	}
	type latest struct{ record, shared int }
	before, shares := map[string]latest{}, []int{}
	for _, i := range slices.DeleteFunc(order, func(i int) bool { return !times[i].Stated }) {
		device := deviceOf(l.ahead[i], labels)
		last, seen := before[device]
		before[device] = latest{i, 1}
		step := float64(times[i].Nanos-times[last.record].Nanos) / 1e9
		switch {
		case !seen:
			continue
		case step == 0:
			c.still, before[device] = c.still+1, latest{i, last.shared + 1}
			continue
		case step > 0:
			c.forward++
		default:
			c.back++
		}
		if shares = append(shares, last.shared); len(c.steps) < enough {
			c.steps = append(c.steps, math.Abs(step)*float64(l.reader.Channels)/float64(len(l.ahead[last.record].frames)))
		}
	}
	if c.shared = 1; len(shares) > 0 {
		c.shared = median(shares)
	}
	return c
}

func (c course) newestFirst() bool { return c.back > 4*c.forward }
func (c course) shuffled() bool    { return 2*c.back > c.forward && !c.newestFirst() }

func (c course) even() bool {
	hertz, _ := timestamp.MeasureRate(c.steps)
	return hertz > 0 && c.shared == 1 && !c.shuffled()
}

func (c *timeColumn) dated() bool {
	return slices.ContainsFunc(c.times, func(t timestamp.Time) bool { return t.Dated })
}

// judge doubts a column that does not move as time does.
func (c *timeColumn) judge(l *Log) {
	c.course = l.courseOf(c.times, l.labels, false)
	stands := c.forward+c.back == 0 && c.still > 0
	mayBeChannel := !c.declared && !c.dated() && (c.shuffled() || strings.EqualFold(c.name, "t") && !c.even() && len(c.steps) > 0)
	if c.doubt == "" && (stands || mayBeChannel) {
		c.doubt = "is taken as time, but gives no rate since it does not advance evenly; if it is a channel, choose it by name"
		c.unread = stands && c.dated()
	}
}

// merit prefers a column that can be used, then an even one, and then one with dates.
func (c *timeColumn) merit() (merit int) {
	for _, good := range []bool{c.doubt == "", c.even(), c.dated()} {
		merit *= 2
		if good {
			merit++
		}
	}
	return merit
}
