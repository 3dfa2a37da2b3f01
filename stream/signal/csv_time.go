package signal

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pulsed/pulsed/stream/timestamp"
)

var (
	clockTime    = regexp.MustCompile(`(?:^|[\sT_])\d{1,2}:\d\d`)
	calendarDate = regexp.MustCompile(`^(?:\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})`)
	macAddress   = regexp.MustCompile(`^[[:xdigit:]]{2}(?::[[:xdigit:]]{2}){5,7}$`)
	// momentName is enough for a column whose numbers are Unix times.
	momentName = regexp.MustCompile(`(?i)time|date|stamp|epoch|[^a-z](at|ts)$`)
)

func isTimeName(name string) bool { return timestamp.IsName(name) }

// A timeCells is where a row has one of its times: in a column, or in a date's and a clock's.
type timeCells struct {
	date, clock int // clock is -1 if the first holds it all
	numeric     bool
}

// findTimes returns the columns that may hold the time, other than the channels that were chosen.
func (l *layout) findTimes(declared string, channels []int) (cells []timeCells, columns []*timeColumn, err error) {
	var places []int
	for column := range l.names {
		if !slices.Contains(channels, column) && l.mayBeTime(column) {
			places = append(places, column)
		}
	}
	clock := slices.IndexFunc(places, l.holdsClockAlone)
	date := slices.IndexFunc(places, l.holdsDateAlone)
	pair := timeCells{-1, -1, false}
	if clock >= 0 && date >= 0 {
		pair = timeCells{places[date], places[clock], false}
	}
	if declared != "" {
		if places, err = l.namedColumns([]string{declared}); err != nil {
			return nil, nil, err
		}
	}
	for _, column := range places {
		where := timeCells{column, -1, l.contents[column] == numbers}
		if column == pair.date || column == pair.clock {
			where = pair
		}
		if !slices.Contains(cells, where) {
			unit := timestamp.UnitOf("time " + l.units.cell(column))
			cells, columns = append(cells, where), append(columns, &timeColumn{name: l.names[column], unit: unit, declared: declared != ""})
		}
	}
	return cells, columns, nil
}

// middle returns a cell from among the rows of the sample, whose first may be odd.
func (l *layout) middle(column int) string { return l.data[len(l.data)/2].cell(column) }

// someTime is middle for a column of times, any of which may be missing.
func (l *layout) someTime(column int) string {
	for i := range l.data {
		if cell := l.data[(len(l.data)/2+i)%len(l.data)].cell(column); !isMissingTime(cell) {
			return cell
		}
	}
	return l.middle(column)
}

func (l *layout) mayBeTime(column int) bool {
	name := l.names[column]
	value, _ := strconv.ParseFloat(l.someTime(column), 64)
	return l.contents[column] == stamps && !macAddress.MatchString(l.someTime(column)) || isTimeName(name) && l.someTime(column) != "" || momentName.MatchString(name) && timestamp.UnixUnit(value) > 0
}

func (l *layout) holdsDateAlone(column int) bool {
	return l.contents[column] != numbers && !strings.Contains(l.someTime(column), ":")
}

func (l *layout) holdsClockAlone(column int) bool {
	at := clockTime.FindStringIndex(l.someTime(column))
	return at != nil && at[0] == 0
}

// text returns a row's time as the parser of timestamps reads it.
func (t timeCells) text(r row, style *numberStyle) string {
	cell := r.cell(t.date)
	if t.clock >= 0 {
		return cell + " " + r.cell(t.clock)
	}
	if !t.numeric || style.mark != ',' && !strings.ContainsFunc(cell, func(c rune) bool { return c != '.' && (c < '0' || c > '9') }) {
		return cell
	}
	if value, err := style.parse(cell); err == nil && strings.Trim(cell, "0123456789") != "" {
		return strconv.FormatFloat(value, 'f', -1, 64)
	}
	return cell
}

// findLabels returns the columns that may name the device, other than those that are taken.
func (l *layout) findLabels(option string, taken []int) (places []int, columns []labelColumn, err error) {
	if option == noDevice {
		return nil, nil, nil
	}
	if declared, _ := splitDevice(option); declared != nil {
		places, err = l.namedColumns(declared)
		return places, declaredLabels(declared), err
	}
	for column, name := range l.names {
		value := l.middle(column)
		text := l.contents[column] == words || macAddress.MatchString(value)
		label, may := labelNamed(name, value, text)
		filled := value != "" && (text || !strings.ContainsAny(value, ".,") && !l.isIndex(column) || label.sure)
		if may && filled && !slices.Contains(taken, column) && (label.sure || len(places) < maxLabelColumns) {
			places, columns = append(places, column), append(columns, label)
		}
	}
	return places, columns, nil
}
