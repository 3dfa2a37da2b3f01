package signal

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
)

var (
	// Thousands are set off by the other mark, an apostrophe, or one of the spaces that locales use.
	groupedWithPoint = regexp.MustCompile(`^[+-]?[1-9]\d{0,2}([,'’ \x{a0}\x{202f}]\d{3})+(\.\d*)?$`)
	groupedWithComma = regexp.MustCompile(`^[+-]?[1-9]\d{0,2}([.'’ \x{a0}\x{202f}]\d{3})+(,\d*)?$`)

	errNotNumber = errors.New("is not a number; correct it, or leave the cell empty")
	errAmbiguous = errors.New("may have a decimal mark or a thousands separator; state the decimal mark with --decimal")
	errOtherMark = errors.New("has a different decimal mark from the rest of the file; use one mark throughout")
)

// parseNumber reads a cell whose decimal mark is '.' or ','.
func parseNumber(cell string, mark rune) (float64, bool) {
	cell = strings.Replace(cell, "−", "-", 1)
	other, grouped := ",", groupedWithPoint
	if mark == ',' {
		other, grouped = ".", groupedWithComma
	}
	// Go's own syntax would also take 1_000 and hexadecimal.
	if !strings.Contains(cell, other) && !strings.ContainsAny(cell, "_xX") {
		if value, err := strconv.ParseFloat(strings.Replace(cell, ",", ".", 1), 64); err == nil {
			return value, true
		}
	}
	if !grouped.MatchString(cell) {
		return 0, false
	}
	value, err := strconv.ParseFloat(strings.Map(func(c rune) rune {
		switch {
		case c == mark:
			return '.'
		case c == '-' || '0' <= c && c <= '9':
			return c
		}
		return -1
	}, cell), 64)
	return value, err == nil
}

func isNumber(cell string) bool {
	_, withPoint := parseNumber(cell, '.')
	_, withComma := parseNumber(cell, ',')
	return withPoint || withComma
}

// A numberStyle learns a file's decimal mark from the first cell that only one mark can explain.
type numberStyle struct {
	mark rune
	// semicolons, which separate fields where the comma is decimal, put even 1.234 in doubt.
	semicolons bool
}

func (s *numberStyle) learn(cell string) {
	if s.mark != 0 || !strings.ContainsAny(cell, ".,") {
		return
	}
	_, withPoint := parseNumber(cell, '.')
	_, withComma := parseNumber(cell, ',')
	if withPoint && !withComma {
		s.mark = '.'
	} else if withComma && !withPoint {
		s.mark = ','
	}
}

func (s *numberStyle) parse(cell string) (float64, error) {
	if s.mark == '.' && isPlainNumber(cell) {
		if value, err := strconv.ParseFloat(cell, 64); err == nil {
			return value, nil
		}
	}
	s.learn(cell)
	mark := s.mark
	if mark == 0 {
		mark = '.'
	}
	value, ok := parseNumber(cell, mark)
	switch {
	case !ok && isNumber(cell):
		return 0, errOtherMark
	case !ok:
		return 0, errNotNumber
	case s.mark == 0 && (strings.Contains(cell, ",") || s.semicolons && strings.Contains(cell, ".")):
		return 0, errAmbiguous
	}
	return value, nil
}

// isPlainNumber spares most cells the search for other spellings.
func isPlainNumber(cell string) bool {
	for _, c := range []byte(cell) {
		if (c < '0' || c > '9') && c != '.' && c != '-' {
			return false
		}
	}
	return true
}
