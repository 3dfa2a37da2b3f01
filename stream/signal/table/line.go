package table

import (
	"bytes"
	"encoding/csv"
	"path/filepath"
	"strconv"
	"strings"
)

// Line builds lines of CSV, cell by cell, with no allocation for a number.
type Line struct {
	// text has a separator after each cell.
	text      []byte
	separator byte
	quoter    *csv.Writer
	quoted    bytes.Buffer
}

// NewLine returns an empty line, which has tabs if it is for a file whose name ends in .tsv.
func NewLine(path string) *Line {
	l := &Line{separator: ','}
	if strings.EqualFold(filepath.Ext(path), ".tsv") {
		l.separator = '\t'
	}
	l.quoter = csv.NewWriter(&l.quoted)
	l.quoter.Comma = rune(l.separator)
	return l
}

// Text adds a cell that no spreadsheet will run as a formula.
func (l *Line) Text(text string) {
	if strings.IndexAny(text, "=+-@\t\r") == 0 {
		text = "'" + text
	}
	l.quoted.Reset()
	_ = l.quoter.WriteAll([][]string{{text}}) // A buffer takes everything.
	l.text = append(l.text, l.quoted.Bytes()...)
	l.text[len(l.text)-1] = l.separator
}

// Int adds a cell.
func (l *Line) Int(value int64) { l.text = append(strconv.AppendInt(l.text, value, 10), l.separator) }

// Float32 adds a cell.
func (l *Line) Float32(value float32) {
	l.text = append(strconv.AppendFloat(l.text, float64(value), 'g', -1, 32), l.separator)
}

// Float64 adds a cell with no exponent, as suits a time.
func (l *Line) Float64(value float64) {
	l.text = append(strconv.AppendFloat(l.text, value, 'f', -1, 64), l.separator)
}

// End returns the line, which is valid until the next cell, and starts another.
func (l *Line) End() []byte {
	line := append(l.text[:max(len(l.text)-1, 0)], '\n')
	l.text = line[:0]
	return line
}
