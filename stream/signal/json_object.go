package signal

import "github.com/pulsed/pulsed/internal/fault"

// reading reads an object at the top, and appends its frames.
func (d *JSONDecoder) reading(into *Readings) error {
	if len(d.layout.Columns) == 0 {
		return fault.New(fault.BadReading, "the reading is an object, and the signal began with bare numbers; name the fields to read in the input's columns")
	}
	if d.shape.ready {
		if alike := d.readingLike(into); alike {
			return nil
		}
	}
	d.shape.begin(d.at)
	for i := range d.cells {
		cell := &d.cells[i]
		cell.values, cell.field, cell.rival, cell.listed = cell.values[:0], nil, nil, false
	}
	d.stamps, d.listed, d.row = d.stamps[:0], false, 0
	start := d.at
	if err := d.object(d.root); err != nil {
		return err
	}
	count, found := 0, false
	for i := range d.cells {
		cell := &d.cells[i]
		if cell.rival != nil {
			return fault.New(fault.FileAmbiguous, "the fields %s and %s have the same name; rename one", cell.field.path, cell.rival.path)
		}
		d.shape.regular = d.shape.regular && (cell.field != nil || i == len(d.layout.Columns))
		count, found = max(count, len(cell.values)), found || cell.field != nil && i < len(d.layout.Columns)
	}
	if !found {
		into.Skipped++
	}
	if count == 0 {
		return nil
	}
	if d.layout.Time != "" {
		if err := d.appendStamps(into, count, d.text[start:d.at]); err != nil {
			return err
		}
	}
	d.shape.tail, d.shape.ready = literalOf(d.text[d.shape.end:d.at]), d.shape.regular && d.span == 1
	return d.appendFrames(into, count)
}

func (d *JSONDecoder) object(object *jsonField) error {
	err := d.enter()
	for guess := &object.first; err == nil; {
		field, rest := *guess, d.text[d.at:]
		switch {
		case field != nil && len(rest) > len(field.spelling) && string(rest[:len(field.spelling)]) == field.spelling:
			d.at += len(field.spelling)
		case len(rest) > 0 && rest[0] == '}':
			d.at, d.depth = d.at+1, d.depth-1
			return nil
		default:
			if field, err = d.member(object, guess == &object.first); field == nil {
				return err
			}
			*guess = field
		}
		guess, err = &field.next, d.value(field)
	}
	return err
}

func (d *JSONDecoder) value(field *jsonField) (err error) {
	c := d.peek()
	start := d.at
	switch {
	case c == '{' && field.holds:
		return d.object(field)
	case field.cells != nil:
		for i := 0; i < len(field.cells) && err == nil; i++ {
			d.at = start
			err = d.fill(field.cells[i], field)
		}
	case c == '[' && field.indexed:
		return d.each(func(index int) error {
			if index > MaxChannels {
				d.shape.regular = false
				return d.skip()
			}
			return d.value(d.element(field, index))
		})
	case c == '[' && field.holds && !d.listed && d.listsObjects():
		d.shape.regular = false
		return d.listedObjects(field)
	default:
		err = d.skip()
	}
	d.shape.note(d.text, start, d.at, field)
	return err
}

// listedObjects reads a batch within a reading, as in {"id": 7, "batch": [{"rms": 1}, {"rms": 2}]}.
func (d *JSONDecoder) listedObjects(list *jsonField) error {
	d.listed = true
	err := d.each(func(int) error {
		if d.peek() != '{' {
			return d.skip()
		}
		err := d.object(list)
		for i := range d.cells {
			if cell := &d.cells[i]; cell.listed {
				d.row = max(d.row, len(cell.values)/d.span)
			}
		}
		return err
	})
	d.listed, d.row = false, 0
	return err
}

// fill reads a field's value into a cell, unless a field that matches its name more closely has done so.
func (d *JSONDecoder) fill(index int, field *jsonField) (err error) {
	cell, isTime := &d.cells[index], index == len(d.cells)-1
	d.shape.regular = d.shape.regular && cell.field == nil
	switch earlier := cell.field; {
	case earlier == nil:
	case earlier.rank < field.rank:
		return d.skip()
	case earlier.rank > field.rank:
		cell.values, cell.rival = cell.values[:0], nil
		if isTime {
			d.stamps = d.stamps[:0]
		}
	case cell.row >= d.row && (!isTime || !d.listed):
		cell.rival = field
		return d.skip()
	}
	cell.field, cell.row, cell.listed, cell.met = field, d.row, d.listed, true
	switch c := d.text[min(d.at, len(d.text)-1)]; {
	case isTime && c == '[':
		return d.each(func(index int) error { return d.stamp(d.row+index, field) })
	case isTime:
		return d.stamp(d.row, field)
	case c <= '9' && c != '"' && d.span == 1 && !d.listed: // the usual case: one number
		value, err := d.plain()
		cell.values = append(cell.values, value)
		return err
	}
	cell.values, err = d.frames(d.pad(cell.values, d.row*d.span), d.span, field.path)
	return err
}

func (d *JSONDecoder) stamp(frame int, field *jsonField) (err error) {
	c := d.peek()
	start := d.at
	var text []byte
	switch {
	case c == '"':
		text, err = d.quoted()
	case c == '-' || c-'0' <= 9 || c == 'n' || d.at == len(d.text): // A null costs only its own reading.
		err = d.skipPlain()
		text = d.text[start:d.at]
	default:
		return fault.New(fault.BadReading, "the field %s has %.24q where a timestamp should be", field.path, d.text[start:min(start+96, len(d.text))])
	}
	if last := len(d.stamps) - 1; last >= 0 && d.stamps[last].Frame == frame { // The object before had no column.
		d.stamps = d.stamps[:last]
	}
	d.stamps = append(d.stamps, Stamp{frame, text})
	return err
}

// appendStamps takes the timestamps of an object whose longest column has so many samples.
func (d *JSONDecoder) appendStamps(into *Readings, samples int, object []byte) error {
	if len(d.stamps) == 0 || d.stamps[0].Frame > 0 {
		return noSuchField(d.layout.Time, object)
	}
	first := d.frameAt(len(into.Frames))
	if len(d.stamps) == 1 {
		into.Stamps = append(into.Stamps, Stamp{first, d.stamps[0].Text})
		return nil
	}
	frames := samples / d.span
	if cell := &d.cells[len(d.cells)-1]; !cell.listed && len(d.stamps) != frames {
		return fault.New(fault.BadReading, "the field %s has %d timestamps, for %d frames", cell.field.path, len(d.stamps), frames)
	}
	for i, stamp := range d.stamps {
		if stamp.Frame < frames && (i == 0 || first+stamp.Frame > into.Stamps[len(into.Stamps)-1].Frame) {
			into.Stamps = append(into.Stamps, Stamp{first + stamp.Frame, stamp.Text})
		}
	}
	return nil
}

// appendFrames interleaves the columns. A single value beside blocks stands for all their frames.
func (d *JSONDecoder) appendFrames(into *Readings, count int) error {
	columns := d.cells[:len(d.cells)-1]
	if len(columns) == 1 && count == 1 {
		into.Frames = append(into.Frames, columns[0].values[0])
		return nil
	}
	for i := range columns {
		switch cell := &columns[i]; {
		case len(cell.values) == count:
		case len(cell.values) == 0 || cell.listed:
			cell.values = d.pad(cell.values, count)
		case len(cell.values) == 1:
			value := cell.values[0]
			cell.values = d.pad(cell.values, count)
			for k := range cell.values {
				cell.values[k] = value
			}
		default:
			return fault.New(fault.BadReading, "the field %s has %d values, and another has %d", cell.field.path, len(cell.values), count)
		}
	}
	if d.padded > maxJSONSamples {
		return errTooManySamples
	}
	if len(columns) == 1 {
		into.Frames = append(into.Frames, columns[0].values...)
		return nil
	}
	for frame := range count {
		for i := range columns {
			into.Frames = append(into.Frames, columns[i].values[frame])
		}
	}
	return nil
}
