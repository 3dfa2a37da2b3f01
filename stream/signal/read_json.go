package signal

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream/internal/textline"
)

// maxJSONBytes bounds one value, which may be a whole file's list of readings.
const maxJSONBytes = 64 << 20

// jsonRecords turns a file of JSON values, most often one on each line, into records.
type jsonRecords struct {
	lines *bufio.Scanner
	line  int
	// values are those that the latest lines hold, and that have yet to be read.
	values []jsonValue

	decoder  *JSONDecoder
	channels int
	labels   []labelColumn
	readings Readings
	// The value at hand has been read up to these.
	frame, stamp int
	current      record
}

type jsonValue struct {
	text []byte
	line int
}

func (r *Reader) startJSON(options ReadOptions) error {
	j := &jsonRecords{lines: textline.NewScanner(r.source, maxJSONBytes)}
	if err := j.fill(1); errors.Is(err, io.EOF) {
		return fault.New(fault.FileMalformed, "the file has no readings")
	} else if err != nil {
		return err
	}
	layout, err := j.complete(JSONLayout{Columns: options.Columns, Time: options.Time, Width: options.Format.Channels})
	if err == nil {
		err = j.findLabels(options.Device, j.values[0].text, layout)
	}
	if err != nil {
		return fault.Wrap(err, fault.BadReading, "line %d", j.values[0].line)
	}
	j.decoder, j.channels, r.Names = NewJSONDecoder(layout), max(layout.Width, len(layout.Columns), 1), layout.Columns
	if err := r.setChannels(int64(j.channels)); err != nil {
		return err
	}
	var times []*timeColumn
	if layout.Time != "" {
		times = append(times, &timeColumn{name: layout.Time, declared: true})
	}
	j.current = record{times: make([]string, len(times)), labels: make([]string, len(j.labels))}
	l := &Log{reader: r, read: j.next}
	l.lookAhead(sampleLines)
	return l.survey(options, times, j.labels)
}

// complete goes by the first reading that has all its values.
func (j *jsonRecords) complete(layout JSONLayout) (_ JSONLayout, first error) {
	for i := 0; i < sampleLines && j.fill(i+1) == nil; i++ {
		completed, err := layout.Complete(j.values[i].text)
		if err == nil {
			return completed, nil
		}
		first = cmp.Or(first, err)
	}
	return layout, first
}

func (j *jsonRecords) findLabels(option string, first []byte, layout JSONLayout) error {
	declared, _ := splitDevice(option)
	switch {
	case option == noDevice:
	case declared == nil:
		j.labels = jsonLabels(first, layout)
	default:
		j.labels = declaredLabels(declared)
		for _, name := range declared {
			if _, err := JSONText(first, name); err != nil {
				return err
			}
		}
	}
	return nil
}

// jsonLabel returns "" for a reading that lacks the field.
func jsonLabel(reading []byte, name string) string {
	text, _ := JSONText(reading, name)
	return strings.TrimSpace(text)
}

// jsonLabels returns the fields of a reading that may name its device.
func jsonLabels(reading []byte, layout JSONLayout) (labels []labelColumn) {
	fields, _ := firstFields(reading)
	taken := newJSONNames(append(slices.Clone(layout.Columns), layout.Time))
	for _, field := range fields {
		label, may := labelNamed(field.name(), string(field.value), bytes.HasPrefix(field.value, []byte(`"`)))
		whole, _ := labelNamed(field.path, string(field.value), false) // as in device.id
		label.name, label.sure = field.path, label.sure || whole.sure
		if may && taken.describe(field.path).cells == nil && (label.sure || len(labels) < maxLabelColumns) {
			labels = append(labels, label)
		}
	}
	return labels
}

// fill reads lines until there are so many whole values. A list of objects counts as its objects.
func (j *jsonRecords) fill(count int) error {
	var text []byte
	for depth := 0; len(j.values) < count; {
		if !j.lines.Scan() {
			if len(bytes.TrimSpace(text)) > 0 && j.lines.Err() == nil {
				return fault.New(fault.FileTruncated, "the file is cut short: the value that reaches line %d does not end", j.line)
			}
			return j.endError()
		}
		j.line++
		text, depth = append(append(text, j.lines.Bytes()...), '\n'), depth+nesting(j.lines.Bytes())
		if len(text) > maxJSONBytes {
			return j.tooLarge()
		} else if depth > 0 {
			continue
		}
		s := newJSONScanner(text)
		if err := j.split(&s); err != nil {
			return fault.Wrap(s.syntaxError(), fault.BadReading, "line %d", j.line)
		}
		text = nil
	}
	return nil
}

func (j *jsonRecords) endError() error {
	if errors.Is(j.lines.Err(), bufio.ErrTooLong) {
		return j.tooLarge()
	}
	return cmp.Or(j.lines.Err(), io.EOF)
}

func (j *jsonRecords) tooLarge() error {
	return fault.New(fault.FileTooLarge, "the value that reaches line %d is past the limit of %d MiB; put each reading on a line of its own", j.line, maxJSONBytes>>20)
}

// nesting returns how many more brackets a line opens than it closes.
func nesting(line []byte) (depth int) {
	for i, quoted := 0, false; i < len(line); i++ {
		switch c := line[i]; {
		case c == '"':
			quoted = !quoted
		case c == '\\':
			i++
		case quoted:
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		}
	}
	return depth
}

func (j *jsonRecords) split(s *jsonScanner) (err error) {
	take := func(int) error {
		s.peek()
		start := s.at
		err := s.skip()
		j.values = append(j.values, jsonValue{s.text[start:s.at], j.line})
		return err
	}
	for err == nil && !s.done() {
		if s.listsObjects() {
			err = s.each(take)
		} else {
			err = take(0)
		}
	}
	return err
}

func (j *jsonRecords) next() (record, error) {
	for j.frame*j.channels >= len(j.readings.Frames) {
		if err := j.decodeNext(); err != nil {
			return record{}, err
		}
	}
	stamps, end := j.readings.Stamps[j.stamp:], len(j.readings.Frames)/j.channels
	clear(j.current.times)
	if len(stamps) > 0 && stamps[0].Frame == j.frame {
		j.current.times[0], j.stamp, stamps = cmp.Or(string(stamps[0].Text), "null"), j.stamp+1, stamps[1:]
	}
	if len(stamps) > 0 {
		end = stamps[0].Frame
	}
	j.current.frames, j.frame = j.readings.Frames[j.frame*j.channels:end*j.channels], end
	return j.current, nil
}

func (j *jsonRecords) decodeNext() error {
	if err := j.fill(1); err != nil {
		return err
	}
	value := j.values[0]
	j.values, j.frame, j.stamp, j.current.line = j.values[1:], 0, 0, value.line
	for i, label := range j.labels {
		j.current.labels[i] = jsonLabel(value.text, label.name)
	}
	return fault.Wrap(j.decoder.Decode(&j.readings, value.text), fault.BadReading, "line %d", value.line)
}
