package lexicon

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

const sampleLines = 100

var (
	errNoEntry = errors.New("the line is empty, a comment or a header")
	errHeader  = fmt.Errorf("%w", errNoEntry)

	frequencyHeadings = []string{"frequency", "freq", "count"}
	// Spreadsheets write 12.0 and 1.2E+03, but 1.000 may be a thousand.
	decimalForm = regexp.MustCompile(`^\d+(\.0|\.00|(\.\d+)?[eE]\+?\d+)$`)
	groupedForm = regexp.MustCompile(`^[1-9]\d{0,2}([.,'’ \x{a0}\x{202f}])\d{3}([.,'’ \x{a0}\x{202f}]\d{3})*$`)
)

// separatorOf allows for spreadsheets, which in many locales save with semicolons or tabs.
func separatorOf(lines []string) (best rune) {
	most := -1
	for _, separator := range ",;\t" {
		usable := 0
		for _, line := range lines[:min(len(lines), sampleLines)] {
			if _, _, err := parseLine(line, separator); err == nil {
				usable++
			}
		}
		if usable > most {
			most, best = usable, separator
		}
	}
	return best
}

// withoutTitle blanks the lines that stand above a header, or above an empty line where they cannot be
// phrases that lack a frequency.
func withoutTitle(lines []string, separator rune, spellable func(string) bool) {
	mayBePhrase := false
	for i, line := range lines[:min(len(lines), sampleLines)] {
		_, _, err := parseLine(line, separator)
		text := strings.TrimFunc(line, func(c rune) bool { return c == separator || unicode.IsSpace(c) })
		switch {
		case err == nil:
			return
		case !errors.Is(err, errNoEntry):
			phrase, _, _ := splitLine(text, separator)
			mayBePhrase = mayBePhrase || spellable(cmp.Or(phrase, text))
		case errors.Is(err, errHeader) || text == "" && !mayBePhrase:
			clear(lines[:i])
		}
	}
}

func parseLine(line string, separator rune) (phrase string, frequency int64, err error) {
	line = strings.TrimRightFunc(line, func(c rune) bool { return c == separator || unicode.IsSpace(c) })
	if line == "" || strings.HasPrefix(line, "sep=") && len(line) <= len("sep=;") {
		return "", 0, errNoEntry
	}
	phrase, number, found := splitLine(line, separator)
	phrase, number = tidy(phrase), strings.TrimSpace(number)
	frequency, whole := parseFrequency(ungrouped(number, separator))
	switch {
	case (!found || !whole) && strings.HasPrefix(line, "# "):
		return "", 0, errNoEntry
	case !found:
		return "", 0, fmt.Errorf("%q has no frequency; end the line with \"%c1\"", line, separator)
	case !whole && slices.Contains(frequencyHeadings, strings.ToLower(number)):
		return "", 0, errHeader
	case !whole:
		return "", 0, fmt.Errorf("the frequency %q is not a whole number; write phrase%cfrequency with digits only, as in 1200", number, separator)
	case phrase == "":
		return "", 0, errors.New("the phrase is empty")
	}
	return phrase, frequency, nil
}

// splitLine splits at the last separator, unless the line is two cells of quoted CSV.
func splitLine(line string, separator rune) (phrase, number string, found bool) {
	if strings.Contains(line, `"`) {
		reader := csv.NewReader(strings.NewReader(line))
		reader.Comma, reader.TrimLeadingSpace = separator, true
		if cells, err := reader.Read(); err == nil && len(cells) == 2 {
			return cells[0], cells[1], true
		}
	}
	last := strings.LastIndexByte(line, byte(separator))
	return line[:max(last, 0)], line[last+1:], last >= 0
}

// ungrouped takes the marks between thousands out of a number, unless its one mark may be decimal.
func ungrouped(number string, separator rune) string {
	parts := groupedForm.FindStringSubmatch(number)
	if parts == nil {
		return number
	}
	mark := parts[1]
	if strings.Count(number, mark) == 1 && (mark == "." || mark == "," && separator != ',') {
		return number
	}
	return strings.ReplaceAll(number, mark, "")
}

func parseFrequency(text string) (int64, bool) {
	if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
		return whole, whole >= 0
	}
	value, err := strconv.ParseFloat(text, 64)
	return int64(value), err == nil && decimalForm.MatchString(text) && value == math.Trunc(value) && value <= 1<<53
}

func appendLine(text []byte, phrase string, frequency int64) []byte {
	if strings.ContainsAny(phrase, "\"\ufeff") {
		phrase = `"` + strings.ReplaceAll(phrase, `"`, `""`) + `"`
	}
	return fmt.Appendf(text, "%s,%d\n", phrase, frequency)
}
