package signal

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"math"
	"strconv"
	"strings"

	"github.com/pulsed/pulsed/internal/fault"
)

// TableWriter streams records, such as events, as CSV or JSON lines. An older file stays whole
// until Commit.
type TableWriter struct {
	out     *output
	columns []string
	line    bytes.Buffer
	encode  func(values []any) error
}

// CreateTable starts a file whose kind is CSV, JSONLines, or "" to go by the path's extension.
// The path "-" is standard output.
func CreateTable(path string, kind Kind, columns []string) (*TableWriter, error) {
	if kind = cmp.Or(kind, KindOf(path)); kind != CSV && kind != JSONLines {
		return nil, fault.New(fault.BadOption, "cannot write records to %s; use a name that ends in .csv or .jsonl", path)
	}
	out, err := createOutput(path)
	if err != nil {
		return nil, err
	}
	t, err := newTable(out, kind, columns)
	if err != nil {
		out.file.Abort()
		return nil, err
	}
	return t, nil
}

func newTable(out *output, kind Kind, columns []string) (*TableWriter, error) {
	t := &TableWriter{out: out, columns: columns}
	if kind == JSONLines {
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
func (t *TableWriter) Write(values ...any) error {
	if len(values) != len(t.columns) {
		return fault.New(fault.InputShape, "a record has %d values for %d columns", len(values), len(t.columns))
	}
	t.line.Reset()
	if err := t.encode(values); err != nil {
		return fault.Wrap(err, fault.CannotSave, "cannot encode a record")
	}
	return t.out.send(t.line.Bytes())
}

// Commit completes the file and moves it into place.
func (t *TableWriter) Commit() error { return t.out.commit() }

// Abort discards the file. After Commit it does nothing, so it can be deferred.
func (t *TableWriter) Abort() { t.out.file.Abort() }

func (t *TableWriter) csvEncoder() func([]any) error {
	writer, cells := csv.NewWriter(&t.line), make([]string, len(t.columns))
	if t.out.tabs {
		writer.Comma = '\t'
	}
	return func(values []any) error {
		for i, value := range values {
			switch value := value.(type) {
			case nil:
				cells[i] = ""
			case string:
				cells[i] = keepAsText(value)
			case int:
				cells[i] = strconv.Itoa(value)
			case int64:
				cells[i] = strconv.FormatInt(value, 10)
			case float32:
				cells[i] = strconv.FormatFloat(float64(value), 'g', -1, 32)
			case float64:
				cells[i] = strconv.FormatFloat(value, 'f', -1, 64)
			default:
				return fault.New(fault.BadOption, "a CSV cell cannot hold a %T", value)
			}
		}
		return writer.WriteAll([][]string{cells})
	}
}

// keepAsText stops a spreadsheet from running a label as a formula.
func keepAsText(text string) string {
	if strings.IndexAny(text, "=+-@\t\r") == 0 {
		return "'" + text
	}
	return text
}

func (t *TableWriter) jsonEncoder() func([]any) error {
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
