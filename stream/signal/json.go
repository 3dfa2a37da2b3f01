package signal

import (
	"bytes"
	"errors"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
)

// JSON stands for an encoding in the Format of messages that hold readings as text.
const JSON Encoding = "json"

// maxJSONSamples bounds what a text may grow to, as a list of nulls does for a wide input.
const maxJSONSamples = 1 << 22

// JSONLayout says where in JSON readings a signal is.
type JSONLayout struct {
	// Columns names a field for each channel, or one field that holds whole frames. A nested one is
	// "accel.x", or "accel.0" in a list.
	Columns []string
	// Time names the field with the timestamp, if there is one.
	Time string
	// Width is the number of channels.
	Width int
}

// Readings is what some JSON holds.
type Readings struct {
	// Frames are interleaved. A value that is null, absent or "" is Empty.
	Frames []float32
	// Stamps are in the order of their frames. A frame without one follows the frame before it.
	Stamps []Stamp
	// Skipped counts the objects that have none of the columns.
	Skipped int
}

// Stamp is the timestamp of one frame, as a part of the decoded text: a number, or a string's contents.
type Stamp struct {
	Frame int
	Text  []byte
}

// JSONDecoder reads objects whose fields are the columns, bare numbers, and lists of either. A field may
// hold a block of samples, or a list of objects. Its results depend on the layout and the text alone, so
// streams can share one, from one goroutine. It allocates only for fields that it has not met.
type JSONDecoder struct {
	jsonScanner
	layout JSONLayout
	names  jsonNames
	root   *jsonField
	known  int // the bytes that root holds

	// The object at hand fills a cell for each column, and a last one for the time.
	cells  []jsonCell
	span   int // the samples of a frame that one column holds
	stamps []Stamp
	// listed says that a list of objects is being read, whose current one starts at the frame row.
	listed bool
	row    int
	shape  jsonShape
	padded int // the samples that have been made up for absent fields
}

// A jsonCell collects what one object has for one column.
type jsonCell struct {
	values []float32
	// field filled it last, at the frame row. Rival is another that matches its name as closely.
	field, rival *jsonField
	row          int
	listed       bool
	// met says that some object has had the column.
	met bool
}

// NewJSONDecoder returns a decoder. Without columns it takes no objects; see JSONLayout.Complete.
func NewJSONDecoder(layout JSONLayout) *JSONDecoder {
	layout.Width = max(layout.Width, len(layout.Columns), 1)
	return &JSONDecoder{
		layout: layout, names: newJSONNames(append(slices.Clone(layout.Columns), layout.Time)), root: &jsonField{},
		cells: make([]jsonCell, len(layout.Columns)+1), span: layout.Width / max(len(layout.Columns), 1),
	}
}

// Decode replaces the contents of into with the readings of text, which has any number of JSON values.
// Text is taken whole or not at all, and is refused if it has objects and none is a reading.
func (d *JSONDecoder) Decode(into *Readings, text []byte) (err error) {
	*into = Readings{Frames: into.Frames[:0], Stamps: into.Stamps[:0]}
	d.jsonScanner, d.padded = newJSONScanner(text), 0
	for err == nil && !d.done() {
		err = d.readings(into)
		if err == nil && !d.separated() {
			err = errJSONSyntax
		}
	}
	switch {
	case errors.Is(err, errJSONSyntax):
		err = d.syntaxError()
	case err == nil && into.Skipped > 0 && len(into.Frames) == 0:
		err = noSuchField(d.layout.Columns[0], text)
	}
	if err != nil {
		*into = Readings{}
	}
	d.release()
	return err
}

// release lets go of the text, and of the buffers that a long one needed.
func (d *JSONDecoder) release() {
	const kept = 1 << 14
	clear(d.stamps)
	d.shape.forget()
	if len(d.text) > kept || d.padded > kept {
		d.stamps = nil
		for i := range d.cells {
			d.cells[i].values = nil
		}
	}
	d.text = nil
}

func (s *jsonScanner) syntaxError() error {
	switch {
	case s.at >= len(s.text):
		return fault.New(fault.BadReading, "the JSON is cut short after %d bytes; send each reading whole", len(s.text))
	case s.depth == maxJSONDepth:
		return fault.New(fault.BadReading, "the JSON is nested more than %d deep", maxJSONDepth)
	}
	return fault.New(fault.BadReading, "this is not JSON from byte %d on, at %.24q", s.at+1, s.text[s.at:min(s.at+96, len(s.text))])
}

// readings reads one value at the top.
func (d *JSONDecoder) readings(into *Readings) (err error) {
	if d.peek() == '{' {
		return d.reading(into)
	}
	if !d.listsObjects() {
		into.Frames, err = d.frames(into.Frames, d.layout.Width, "")
		return err
	}
	return d.each(func(int) error {
		if d.peek() == '{' {
			if err = d.reading(into); err == nil {
				d.readAlike(into)
			}
			return err
		}
		into.Frames, err = d.frames(into.Frames, d.layout.Width, "")
		return err
	})
}

// listsObjects reports whether the next value is a list that starts with an object.
func (s *jsonScanner) listsObjects() bool {
	if s.peek() != '[' {
		return false
	}
	ahead := jsonScanner{text: s.text, at: s.at + 1}
	return ahead.peek() == '{'
}

// frames appends a number, a list of numbers, or a list of frames that are lists themselves.
func (d *JSONDecoder) frames(dst []float32, width int, path string) (_ []float32, err error) {
	before, value := len(dst), float32(0)
	if d.peek() != '[' {
		value, err = d.sample(path)
		dst = append(dst, value)
		if IsEmpty(value) {
			dst = d.pad(dst, before+width)
		}
	} else {
		dst, err = d.list(dst, width, path, true)
	}
	if d.padded > maxJSONSamples {
		return dst, errTooManySamples
	}
	if count := len(dst) - before; err == nil && width > 1 && count%width != 0 {
		return dst, fault.New(fault.BadReading, "%s has %d values, and a frame has %d", describeField(path), count, width)
	}
	return dst, err
}

var errTooManySamples = fault.New(fault.BadReading, "the readings leave out more than %d values; send fewer at a time", maxJSONSamples)

func (d *JSONDecoder) list(dst []float32, width int, path string, outer bool) ([]float32, error) {
	err := d.enter()
	for first := true; err == nil; first = false {
		if !first && d.at < len(d.text) && d.text[d.at] == ',' {
			d.at++
		} else {
			var more bool
			if more, err = d.more(']', first); !more {
				break
			}
		}
		before, value := len(dst), float32(0)
		switch c := d.peek(); {
		case c != '"' && c != '[' && c != '{':
			value, err = d.plain()
			dst = append(dst, value)
		case c != '[' || !outer:
			value, err = d.sample(path)
			dst = append(dst, value)
		default:
			dst, err = d.list(dst, width, path, false)
			if count := len(dst) - before; err == nil && count != width {
				err = fault.New(fault.BadReading, "%s has a list of %d values within its list, and a frame has %d", describeField(path), count, width)
			}
		}
	}
	return dst, err
}

// sample reads a number, which may stand in quotes.
func (d *JSONDecoder) sample(path string) (float32, error) {
	switch d.peek() {
	case '{', '[':
		return 0, fault.New(fault.BadReading, "%s has %.24q where a number should be; a nested field is named as in accel.x", describeField(path), d.text[d.at:min(d.at+96, len(d.text))])
	case '"':
	default:
		return d.plain()
	}
	contents, err := d.quoted()
	if contents = bytes.TrimSpace(contents); err != nil || len(contents) == 0 {
		return Empty, err
	}
	inner := jsonScanner{text: contents}
	if value, err := inner.plain(); err == nil && inner.done() {
		return value, nil
	}
	value, err := new(numberStyle).parse(unescape(contents))
	if err != nil {
		return 0, fault.New(fault.BadReading, "%s is %.40q; send a number, or null for a missing value", describeField(path), contents[:min(len(contents), 160)])
	}
	return float32(value), nil
}

func describeField(path string) string {
	if path == "" {
		return "the reading"
	}
	return "the field " + path
}

// pad appends Empty up to a length.
func (d *JSONDecoder) pad(values []float32, length int) []float32 {
	for ; len(values) < length && d.padded <= maxJSONSamples; d.padded++ {
		values = append(values, Empty)
	}
	return values
}
