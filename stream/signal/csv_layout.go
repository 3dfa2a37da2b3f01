package signal

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/pulsed/pulsed/internal/fault"
)

var (
	missingValue = regexp.MustCompile(`^(?i:n/?a|null|none|-+|#[A-Z/0]+[!?]?)$`)
	unitCell     = regexp.MustCompile(`^(?:[(\[].*[)\]]|(?i:units?|[mµun]?s|sec|seconds|m?g|[mµuk]?[vaw]|[kh]?pa|bar|k?hz|rpm|m?m|kg|deg|db)|.*[%°℃²].*|\pL+/s\S*)$`)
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
	names    []string
	units    row
	contents []content
	data     []row
}

func findLayout(rows []row, wanted []string) (*layout, error) {
	if len(rows) == 0 {
		return nil, fault.New(fault.FileMalformed, "the file is empty")
	}
	if width := len(rows[len(rows)-1].cells); width > 2*MaxChannels {
		return nil, fault.New(fault.FileTooLarge, "it has %d columns, and the limit is %d channels; put each time step on a line of its own", width, MaxChannels)
	}
	l := &layout{contents: usualContents(rows[len(rows)/2:])}
	if !slices.Contains(l.contents, numbers) {
		last := rows[len(rows)-1]
		return nil, fault.New(fault.FileMalformed, "it has no rows of numbers up to line %d, which holds %.40q", last.line, last.cells)
	}
	first := l.firstDataRow(rows)
	above := rows[:first]
	l.data = rows[first:]
	if len(above) == 0 {
		return l, l.numberColumns()
	}
	header := above[len(above)-1]
	if len(above) > 1 && l.isUnitsRow(header, above[len(above)-2], wanted) {
		header, l.units = above[len(above)-2], header
	}
	l.names = slices.Clone(header.cells)
	// numpy.savetxt writes its header as a comment.
	if l.names[0] == "#" && len(l.names) > len(l.contents) {
		l.names = l.names[1:]
	}
	l.names[0] = strings.TrimPrefix(l.names[0], "# ")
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
		return all && !isIndexedHeader(r)
	})
	if first < 0 {
		first = len(rows) - 1
	}
	for ; first > 0; first-- {
		above := rows[first-1]
		if some, _ := l.fits(above); !some || isIndexedHeader(above) || slices.ContainsFunc(above.cells, isTimeName) {
			break
		}
	}
	return first
}

// fits reports whether some, and all, of the columns of values hold one in r.
func (l *layout) fits(r row) (some, all bool) {
	all = true
	for column, usual := range l.contents {
		if usual != words {
			found := contentOf(r.cell(column)) == usual
			some, all = some || found || missingValue.MatchString(r.cell(column)) && len(r.cells) == 1, all && found
		}
	}
	return some, all
}

// isIndexedHeader recognises ",0,1,2", which pandas writes for columns without names.
func isIndexedHeader(r row) bool {
	for column, cell := range r.cells[1:] {
		if cell != strconv.Itoa(column) {
			return false
		}
	}
	return r.cells[0] == ""
}

// isUnitsRow tells names above units from a title, or group names, above names.
func (l *layout) isUnitsRow(lower, upper row, wanted []string) bool {
	if len(wanted) > 0 {
		return len(matchingColumns(lower.cells, wanted[0])) == 0 && len(matchingColumns(upper.cells, wanted[0])) > 0
	}
	for column, usual := range l.contents {
		if usual != words && upper.cell(column) == "" {
			return false
		}
	}
	if slices.ContainsFunc(upper.cells, isTimeName) && len(upper.cells) > 1 {
		return !slices.ContainsFunc(lower.cells, func(cell string) bool { return isTimeName(cell) && !unitCell.MatchString(cell) })
	}
	return upper.line+1 == lower.line && slices.ContainsFunc(lower.cells, unitCell.MatchString)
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

// simplify reduces a name to its lower-case letters and digits, so that "Accel X" equals accel_x.
func simplify(name string) string {
	return strings.Map(func(c rune) rune {
		if unicode.In(c, unicode.L, unicode.N, unicode.M) {
			return unicode.ToLower(c)
		}
		return -1
	}, norm.NFKC.String(name))
}

// matchingColumns returns the columns that match name most closely.
func matchingColumns(names []string, name string) (columns []int) {
	withoutUnit := func(name string) string { return simplify(bracketed.ReplaceAllString(name, "")) }
	for i, reduce := range []func(string) string{strings.TrimSpace, simplify, withoutUnit} {
		// A unit is dropped only from the file's names: "x (g)" must not find "x (mg)".
		key := simplify(name)
		if i == 0 {
			key = reduce(name)
		}
		for column, candidate := range names {
			if key != "" && reduce(candidate) == key {
				columns = append(columns, column)
			}
		}
		if len(columns) > 0 {
			break
		}
	}
	return columns
}

func (l *layout) namedColumns(wanted []string) (columns []int, err error) {
	for _, name := range wanted {
		switch found := matchingColumns(l.names, name); len(found) {
		case 0:
			return nil, fault.New(fault.UnknownName, "no column is named %q; it has %s", name, fault.Alternatives(name, l.names))
		case 1:
			columns = append(columns, found[0])
		default:
			return nil, fault.New(fault.FileAmbiguous, "columns %d and %d are both named %q; rename one", found[0]+1, found[1]+1, name)
		}
	}
	return columns, nil
}

// valueColumns returns the columns of numbers other than times and row indexes, and the names of
// those left out for holding no numbers.
func (l *layout) valueColumns() (columns []int, leftOut []string) {
	for column, name := range l.names {
		key := simplify(name)
		switch {
		case isTimeName(name) || l.contents[column] == stamps || name == "" || key == "index" || key == "unnamed0":
		case l.contents[column] == numbers:
			columns = append(columns, column)
		default:
			leftOut = append(leftOut, name)
		}
	}
	return columns, leftOut
}
