package signal

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream/internal/textline"
)

const (
	maxRowBytes = 1 << 20
	// The layout and the rate are told from the start of the file, up to these limits.
	sampleLines = 128
	sampleBytes = 1 << 20
)

// A row has its cells trimmed, and no empty cell at its end.
type row struct {
	line  int
	cells []string
	// width counts the empty cells at the end too.
	width int
}

func (r row) cell(column int) string {
	if column < len(r.cells) {
		return r.cells[column]
	}
	return ""
}

// A rowReader yields the rows that are not empty: first those of the sample, then the scanner's.
type rowReader struct {
	sample  []string
	scanner *bufio.Scanner
	parser  *csv.Reader
	// skipRemarks needs a space after the #, since "#N/A" is a cell.
	skipRemarks bool
	oneColumn   bool

	line, rowBytes int
	buffer, unread []byte
}

func newRowReader(sample []string, scanner *bufio.Scanner, separator rune) *rowReader {
	r := &rowReader{sample: sample, scanner: scanner}
	r.parser = csv.NewReader(r)
	r.parser.Comma, r.parser.FieldsPerRecord = separator, -1
	// Titles may hold stray quotes.
	r.parser.LazyQuotes = true
	r.parser.TrimLeadingSpace = separator != '\t'
	return r
}

// Read feeds the parser line by line, and bounds a row that an open quote keeps going.
func (r *rowReader) Read(dst []byte) (int, error) {
	if len(r.unread) == 0 {
		switch {
		case len(r.sample) > 0:
			r.buffer, r.sample = append(r.buffer[:0], r.sample[0]...), r.sample[1:]
		case r.scanner == nil:
			return 0, io.EOF
		case r.scanner.Scan():
			r.buffer = append(r.buffer[:0], r.scanner.Bytes()...)
		default:
			return 0, scanError(r.scanner, r.line+1)
		}
		r.line++
		if r.skipRemarks && r.rowBytes == 0 && bytes.HasPrefix(r.buffer, []byte("# ")) {
			r.buffer = r.buffer[:0]
		}
		r.rowBytes += len(r.buffer)
		if r.rowBytes > maxRowBytes {
			return 0, rowTooLong(r.line)
		}
		r.buffer = append(r.buffer, '\n')
		r.unread = r.buffer
	}
	n := copy(dst, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (r *rowReader) next() (row, error) {
	for {
		r.rowBytes = 0
		cells, err := r.parser.Read()
		if syntax, ok := errors.AsType[*csv.ParseError](err); ok {
			return row{}, fault.New(fault.FileMalformed, "line %d: %v; put the whole cell in quotes, and double each quote in it", syntax.StartLine, syntax.Err)
		}
		if err != nil {
			return row{}, err
		}
		line, _ := r.parser.FieldPos(0)
		width := len(cells)
		for i, cell := range cells {
			cells[i] = strings.TrimSpace(cell)
		}
		for len(cells) > 0 && cells[len(cells)-1] == "" {
			cells = cells[:len(cells)-1]
		}
		// In a table of one column, this is how a missing value is told from an empty line.
		if r.oneColumn && string(r.buffer) == "\"\"\n" {
			cells = cells[:1]
		}
		if len(cells) > 0 {
			return row{line, cells, width}, nil
		}
	}
}

func scanError(scanner *bufio.Scanner, line int) error {
	switch err := scanner.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return rowTooLong(line)
	case err != nil:
		return err
	}
	return io.EOF
}

func rowTooLong(line int) error {
	return fault.New(fault.FileTooLarge, "the row that reaches line %d is past the limit of %d MiB; "+
		"put each time step on a line of its own, and close every quote", line, maxRowBytes>>20)
}

func readSample(input io.Reader) ([]string, *bufio.Scanner, error) {
	scanner := textline.NewScanner(input, maxRowBytes)
	var sample []string
	for size := 0; len(sample) < sampleLines && size < sampleBytes && scanner.Scan(); size += len(scanner.Bytes()) {
		sample = append(sample, scanner.Text())
	}
	if scanner.Err() != nil {
		return nil, nil, scanError(scanner, len(sample)+1)
	}
	return sample, scanner, nil
}

// splitSample splits the sample by the separator that yields the most numbers, or by the stated one.
func splitSample(sample []string, stated rune) (separator rune, rows []row) {
	// Commas come late since they may be decimal, and spaces last since dates and names hold them.
	candidates := []rune{'\t', ';', '|', ',', ' '}
	if stated != 0 {
		candidates = []rune{stated}
	}
	most := -1
	for _, candidate := range candidates {
		if candidate == ' ' && most > 0 {
			break
		}
		var split []row
		reader := newRowReader(sample, nil, candidate)
		for next, err := reader.next(); err == nil; next, err = reader.next() {
			split = append(split, next)
		}
		numbers := 0
		for _, next := range split[len(split)/2:] {
			numbers += len(slices.DeleteFunc(slices.Clone(next.cells), func(cell string) bool { return !isNumber(cell) }))
		}
		if numbers > most {
			most, separator, rows = numbers, candidate, split
		}
	}
	return separator, rows
}
