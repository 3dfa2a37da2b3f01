package signal

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pulsed/pulsed/internal/fault"
)

var (
	missingValue = regexp.MustCompile(`^(?i:n/?a|null|none|-+|#[A-Z/0]+[!?]?)$`)
	unitCell     = regexp.MustCompile(`^(?:[(\[].*[)\]]|TS|(?i:units?|[mµun]?s|sec|seconds|m?g|[mµuk]?[vaw]|[kh]?pa|bar|k?hz|rpm|m?m|kg|deg|db)|.*[%°℃²].*|\pL+/s\S*)$`)
	bracketed    = regexp.MustCompile(`\s*[(\[].*[)\]]$`)
	totalLabel   = regexp.MustCompile(`^(?i:(?:grand )?totals?|sum|mean|average):?$`)
)

type content int

const (
	words content = iota
	numbers
	stamps
)

func contentOf(cell string) content {
	switch {
	case isNumber(cell):
		return numbers
	case clockTime.MatchString(cell) || calendarDate.MatchString(cell):
		return stamps
	}
	return words
}

// A layout is what the start of a CSV file shows of its table.
type layout struct {
	// names has an entry for each column. Without a header, the columns are named 1, 2, 3...
	names []string
	units row
	// otherNames are the rows near the header that could name the columns too.
	otherNames []row
	// doubt is a reading of the header that is likely, but that the user should hear of.
	doubt     string
	separator rune
	contents  []content
	data      []row
}

func findLayout(rows []row, separator rune, wanted []string) (*layout, error) {
	if len(rows) == 0 {
		return nil, fault.New(fault.FileMalformed, "the file is empty")
	}
	if width := len(rows[len(rows)-1].cells); width > 2*MaxChannels {
		return nil, fault.New(fault.FileTooLarge, "it has %d columns, and the limit is %d channels; put each time step on a line of its own", width, MaxChannels)
	}
	l := &layout{separator: separator, contents: usualContents(rows[len(rows)/2:])}
	if !slices.Contains(l.contents, numbers) {
		last := rows[len(rows)-1]
		return nil, fault.New(fault.FileMalformed, "it has no rows of numbers up to line %d, which holds %.40q", last.line, last.cells)
	}
	first := l.firstDataRow(rows)
	if first == 0 {
		isHeader, err := l.startsWithNumberedHeader(rows, wanted)
		if err != nil {
			return nil, err
		} else if isHeader {
			first = 1
		}
	}
	l.data = rows[first:]
	if err := l.readHeader(rows[:first]); err != nil {
		return nil, err
	} else if l.names == nil {
		return l, l.numberColumns()
	}
	l.contents = usualContents(l.data)
	l.contents = append(l.contents, make([]content, max(0, len(l.names)-len(l.contents)))...)[:len(l.names)]
	return l, nil
}

// usualContents returns what most of each column's filled cells hold.
func usualContents(rows []row) []content {
	var votes [][3]int
	for _, r := range rows {
		votes = append(votes, make([][3]int, max(0, len(r.cells)-len(votes)))...)
		for column, cell := range r.cells {
			if cell != "" && !missingValue.MatchString(cell) {
				votes[column][contentOf(cell)]++
			}
		}
	}
	contents := make([]content, len(votes))
	for column, count := range votes {
		for _, candidate := range []content{stamps, numbers} {
			if count[candidate] > 0 && count[candidate] >= count[contents[column]] {
				contents[column] = candidate
			}
		}
	}
	return contents
}

// firstDataRow finds the first faultless row, then takes in the faulty ones just above it, so that
// they are reported and not dropped as titles.
func (l *layout) firstDataRow(rows []row) int {
	first := slices.IndexFunc(rows, func(r row) bool {
		_, all := l.fits(r)
		return all && !l.isIndexedHeader(r)
	})
	if first < 0 {
		first = len(rows) - 1
	}
	for ; first > 0; first-- {
		above := rows[first-1]
		if some, _ := l.fits(above); !some || l.isIndexedHeader(above) || slices.ContainsFunc(above.cells, isTimeName) {
			break
		}
	}
	return first
}

// fits reports whether some, and all, of the columns of values hold one in r.
func (l *layout) fits(r row) (some, all bool) {
	all = true
	// Across several columns, dashes are a rule, or the units of quantities that have none.
	isMissing := !slices.ContainsFunc(r.cells, func(cell string) bool {
		return cell != "" && !missingValue.MatchString(cell) || len(l.contents) > 1 && strings.HasPrefix(cell, "-")
	})
	for column, usual := range l.contents {
		if usual != words {
			found := contentOf(r.cell(column)) == usual
			some, all = some || found || isMissing, all && found
		}
	}
	return some, all
}

func (l *layout) numberColumns() error {
	for column, usual := range l.contents {
		if first := l.data[0]; usual == words && first.cell(column) != "" {
			return fault.New(fault.FileAmbiguous, "line %d: %.40q is not a number, and no header names its column; add a line of column names", first.line, first.cell(column))
		}
		l.names = append(l.names, strconv.Itoa(column+1))
	}
	return nil
}
