// Package table writes records as CSV or JSON lines.
//
// It is an inner package: its names may change in any release.
package table

import (
	"bytes"
	"cmp"
	"encoding/json"
	"math"

	"github.com/pulsed/pulsed/internal/atomicfile"
	"github.com/pulsed/pulsed/internal/fault"
)

// Writer streams records, such as events, as CSV or JSON lines. An older file stays whole
// until Commit.
type Writer struct {
	out     *atomicfile.Buffered
	columns []string
	line    bytes.Buffer
	encode  func(values []any) error
}

// Form is how records are written.
type Form int

// The forms. CSV has tabs in a file whose name ends in .tsv.
const (
	CSV Form = iota
	JSONLines
)

// Create starts a file. The path "-" is standard output.
func Create(path string, form Form, columns []string) (*Writer, error) {
	out, err := atomicfile.CreateBuffered(path)
	if err != nil {
		return nil, err
	}
	t, err := New(out, form, columns)
	if err != nil {
		out.File.Abort()
		return nil, err
	}
	return t, nil
}

// New starts a table in a file that is open already.
func New(out *atomicfile.Buffered, form Form, columns []string) (*Writer, error) {
	t := &Writer{out: out, columns: columns}
	if form == JSONLines {
		t.encode = t.jsonEncoder()
		return t, nil
	}
	t.encode = t.csvEncoder()
	header := make([]any, len(columns))
	for i, name := range columns {
		header[i] = name
	}
	return t, t.Write(header...)
}

// Write appends a record, with a value for each column: a string, int, int64, float32, float64, or
// nil for none. JSON lines also take whatever encoding/json does.
func (t *Writer) Write(values ...any) error {
	if len(values) != len(t.columns) {
		return fault.New(fault.InputShape, "a record has %d values for %d columns", len(values), len(t.columns))
	}
	t.line.Reset()
	if err := t.encode(values); err != nil {
		return fault.Wrap(err, fault.CannotSave, "cannot encode a record")
	}
	return t.out.Send(t.line.Bytes())
}

// Commit completes the file and moves it into place.
func (t *Writer) Commit() error { return t.out.Commit() }

// Abort discards the file. After Commit it does nothing, so it can be deferred.
func (t *Writer) Abort() { t.out.File.Abort() }

func (t *Writer) csvEncoder() func([]any) error {
	line := NewLine(t.out.Path)
	return func(values []any) error {
		for _, value := range values {
			switch value := value.(type) {
			case nil:
				line.Text("")
			case string:
				line.Text(value)
			case int:
				line.Int(int64(value))
			case int64:
				line.Int(value)
			case float32:
				line.Float32(value)
			case float64:
				line.Float64(value)
			default:
				line.End()
				return fault.New(fault.BadOption, "a CSV cell cannot hold a %T", value)
			}
		}
		t.line.Write(line.End())
		return nil
	}
}

func (t *Writer) jsonEncoder() func([]any) error {
	encoder := json.NewEncoder(&t.line)
	encoder.SetEscapeHTML(false)
	add := func(before string, value any) error {
		t.line.WriteString(before)
		if err := encoder.Encode(value); err != nil {
			return err
		}
		t.line.Truncate(t.line.Len() - len("\n"))
		return nil
	}
	return func(values []any) error {
		t.line.WriteByte('{')
		separator := ""
		for i, value := range values {
			if err := cmp.Or(add(separator, t.columns[i]), add(":", finiteOrNil(value))); err != nil {
				return err
			}
			separator = ","
		}
		t.line.WriteString("}\n")
		return nil
	}
}

// finiteOrNil turns the numbers that JSON lacks into null.
func finiteOrNil(value any) any {
	number, _ := value.(float64)
	if single, ok := value.(float32); ok {
		number = float64(single)
	}
	if math.IsNaN(number) || math.IsInf(number, 0) {
		return nil
	}
	return value
}
