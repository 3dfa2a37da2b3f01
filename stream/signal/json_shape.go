package signal

import (
	"bytes"
	"encoding/binary"
	"slices"
)

// The objects in one text nearly always differ only in their values. So once one has been read in full,
// the next is first tried against its shape, which takes less than half as long.

// A jsonShape is an object of the text at hand with one plain value for each cell.
type jsonShape struct {
	values []shapeValue
	// end is where the latest value ended, and tail runs from the last to the object's end.
	end  int
	tail literal
	// regular says that nothing so far has ruled the object out, and ready that it has been read whole.
	regular, ready bool
}

type shapeValue struct {
	before literal // from the value before it
	cell   int     // or unwanted
}

const unwanted = -1

func (s *jsonShape) begin(at int) {
	s.values, s.end, s.regular, s.ready = s.values[:0], at, true, false
}

// note adds the value of a field, which lies in text from start to end.
func (s *jsonShape) note(text []byte, start, end int, field *jsonField) {
	const most = 256
	s.regular = s.regular && start < end && text[start] != '{' && text[start] != '[' && len(field.cells) <= 1 && len(s.values) < most
	if !s.regular {
		return
	}
	value := shapeValue{literalOf(text[s.end:start]), unwanted}
	if len(field.cells) == 1 {
		value.cell = field.cells[0]
	}
	s.values, s.end = append(s.values, value), end
}

func (s *jsonShape) forget() {
	clear(s.values[:cap(s.values)])
	s.tail, s.ready = literal{}, false
}

// readingLike reads an object that has the shape. Otherwise it reads nothing, and returns false.
func (d *JSONDecoder) readingLike(into *Readings) bool {
	start, first, width := d.at, len(into.Frames), d.layout.Width
	var stamp []byte
	into.Frames = slices.Grow(into.Frames, width)[:first+width] // The shape has a value for each.
	for i := range d.shape.values {
		value, err := &d.shape.values[i], errJSONSyntax
		if fits := d.passes(&value.before); fits && d.at < len(d.text) {
			switch c, from := d.text[d.at], d.at; {
			case value.cell != unwanted && value.cell < width:
				into.Frames[first+value.cell], err = d.plain()
			case c == '"':
				var text []byte
				if text, err = d.quoted(); value.cell != unwanted {
					stamp = text
				}
			case value.cell == unwanted:
				err = d.skipPlain()
			case c-'0' <= 9:
				err = d.skipPlain()
				stamp = d.text[from:d.at]
			}
		}
		if err != nil {
			d.at, into.Frames = start, into.Frames[:first]
			return false
		}
	}
	if fits := d.passes(&d.shape.tail); !fits {
		d.at, into.Frames = start, into.Frames[:first]
		return false
	}
	if d.layout.Time != "" {
		into.Stamps = append(into.Stamps, Stamp{d.frameAt(first), stamp})
	}
	return true
}

// A literal is text that is compared in one step, as far as its first eight bytes go.
type literal struct {
	text       []byte
	head, mask uint64
}

func literalOf(text []byte) literal {
	var head [8]byte
	size := copy(head[:], text)
	return literal{text, binary.LittleEndian.Uint64(head[:]), 1<<(8*size) - 1}
}

// passes steps over a literal, if it comes next.
func (s *jsonScanner) passes(expected *literal) (comes bool) {
	if rest := s.text[s.at:]; len(rest) >= 8 && len(expected.text) <= 8 {
		comes = binary.LittleEndian.Uint64(rest)&expected.mask == expected.head
	} else {
		comes = bytes.HasPrefix(rest, expected.text)
	}
	if comes {
		s.at += len(expected.text)
	}
	return comes
}

// readAlike reads the further objects of a list, for as long as they have the shape.
func (d *JSONDecoder) readAlike(into *Readings) {
	for d.shape.ready && d.at < len(d.text) && d.text[d.at] == ',' {
		comma := d.at
		d.at++
		d.peek()
		if alike := d.readingLike(into); !alike {
			d.at = comma
			return
		}
	}
}

// frameAt spares one channel a division.
func (d *JSONDecoder) frameAt(sample int) int {
	if d.layout.Width == 1 {
		return sample
	}
	return sample / d.layout.Width
}
