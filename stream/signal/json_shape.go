package signal

import (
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
	// digits is the length of a whole number of 8 to 16 digits, as a Unix time is, and otherwise 0.
	digits int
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
	value := shapeValue{before: literalOf(text[s.end:start]), cell: unwanted}
	if size := end - start; size >= 8 && size <= 16 && areDigits(text[start:end]) {
		value.digits = size
	}
	if len(field.cells) == 1 {
		value.cell = field.cells[0]
	}
	s.values, s.end = append(s.values, value), end
}

func (s *jsonShape) forget() {
	clear(s.values[:cap(s.values)])
	s.tail, s.ready = literal{}, false
}

// areDigits takes 8 to 16 bytes.
func areDigits(text []byte) bool {
	return allDigits(binary.LittleEndian.Uint64(text)) && allDigits(binary.LittleEndian.Uint64(text[len(text)-8:]))
}

// readingLike reads an object that has the shape. Otherwise it reads nothing, and returns false.
func (d *JSONDecoder) readingLike(into *Readings) bool {
	text, start, first, width := d.text, d.at, len(into.Frames), d.layout.Width
	frames := slices.Grow(into.Frames, width)[:first+width] // The shape has a value for each.
	at, values := start, d.shape.values
	var stamp []byte
	for i := 0; i < len(values) && at >= 0; i++ {
		value := &values[i]
		if !value.before.starts(text[at:]) {
			d.at = start
			return false
		}
		at += len(value.before.text)
		var contents []byte
		switch end := at + value.digits; {
		case uint(value.cell) < uint(width):
			frames[first+value.cell], at = d.sampleAt(at)
			continue
		case value.digits > 0 && end < len(text) && (text[end] == ',' || text[end] == '}') && areDigits(text[at:end]):
			contents, at = text[at:end], end
		default:
			contents, at = d.otherAt(at, value.cell != unwanted)
		}
		if value.cell != unwanted {
			stamp = contents
		}
	}
	if at < 0 || !d.shape.tail.starts(text[at:]) {
		d.at = start
		return false
	}
	d.at, into.Frames = at+len(d.shape.tail.text), frames
	if d.layout.Time != "" {
		into.Stamps = append(into.Stamps, Stamp{d.frameAt(first), stamp})
	}
	return true
}

// sampleAt is plain, and returns where the value ends, or −1 if there is none.
//
// It is quick for a decimal of up to seven digits. Those and their scale are exact as float32, so their quotient is what plain gives.
func (s *jsonScanner) sampleAt(start int) (value float32, end int) {
	const exactDigits = 7
	text, first, sign := s.text, start, float32(1)
	if first < len(text) && text[first] == '-' {
		first, sign = first+1, -1
	}
	mantissa, point := uint32(0), -1
	for end = first; end < len(text); end++ {
		if digit := text[end] - '0'; digit <= 9 {
			mantissa = 10*mantissa + uint32(digit)
		} else if text[end] == '.' && point < 0 {
			point = end
		} else {
			break
		}
	}
	switch size := end - first; {
	case size == 0 || end == len(text) || text[end]|' ' == 'e':
	case point < 0 && size <= exactDigits:
		return sign * float32(mantissa), end
	case first < point && point < end-1 && size <= exactDigits+1:
		return sign * float32(mantissa) / float32(powersOfTen[end-1-point]), end
	}
	s.at = start
	value, err := s.plain()
	if err != nil {
		return 0, -1
	}
	return value, s.at
}

// otherAt reads a timestamp, or a value that is not wanted. It returns where that ends, or −1 if there is none.
func (s *jsonScanner) otherAt(start int, isStamp bool) (contents []byte, end int) {
	err := errJSONSyntax
	switch s.at = start; {
	case start == len(s.text):
	case s.text[start] == '"':
		contents, err = s.quoted()
	case !isStamp || s.text[start]-'0' <= 9:
		err = s.skipPlain()
		contents = s.text[start:s.at]
	}
	if err != nil {
		return nil, -1
	}
	return contents, s.at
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

func (l *literal) starts(text []byte) bool {
	if len(text) < 8 || len(l.text) > 8 {
		return len(text) >= len(l.text) && string(text[:len(l.text)]) == string(l.text)
	}
	return binary.LittleEndian.Uint64(text)&l.mask == l.head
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
