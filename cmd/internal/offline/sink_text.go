package offline

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/convert"
	"github.com/pulsed/pulsed/stream/signal/table"
)

// className returns the class that a value stands for, if the track is a label and that class is no number.
func (t track) className(label int64) (name string, named bool) {
	if t.classes == nil {
		return "", false
	}
	name, named = t.classes.Name(label)
	return name, named && name != strconv.FormatInt(label, 10)
}

// column names a value of the track's rows.
func (t track) column(i int) string {
	switch {
	case t.Width() == 1:
		return t.Name
	case t.classes != nil:
		return t.Name + "_" + t.classes.Names[i]
	case t.channels != nil:
		return t.Name + "_" + t.channels[i]
	}
	return fmt.Sprintf("%s_%d", t.Name, i)
}

// A csvFile is a table whose lines end with where they come from.
type csvFile struct {
	textFile
	line   *table.Line
	tracks []track
}

func createCSV(to Destination, tracks []track, columns []string) (csvFile, error) {
	file, err := to.createText()
	t := csvFile{file, table.NewLine(to.Path), tracks}
	if err != nil {
		return t, err
	}
	for _, name := range columns {
		t.line.Text(name)
	}
	return t, file.header(t.endLine("at", "device", "file"))
}

// endLine adds a date, the device and the input's name, where the run has those.
func (t csvFile) endLine(date, device, file string) []byte {
	log := t.tracks[0].log
	if log != nil && log.timed && log.log.Dated {
		t.line.Text(date)
	}
	if log != nil && log.log.Device != "" {
		t.line.Text(device)
	}
	if t.source() != "" {
		t.line.Text(file)
	}
	return t.line.End()
}

func (t csvFile) writeLine(date string) error {
	_, err := t.Write(t.endLine(date, t.tracks[0].device(), t.source()))
	return err
}

// rowTable writes tracks of one rate side by side as CSV. One that is ahead waits for the others.
type rowTable struct {
	csvFile
	// unwritten is that of the current device.
	*unwritten
	byDevice map[string]*unwritten
}

// unwritten holds each track's rows from a step on.
type unwritten struct {
	waiting []pulse.Output
	step    int64
}

func (t *rowTable) turnToDevice() {
	name := t.tracks[0].device()
	if t.byDevice[name] == nil {
		t.byDevice[name] = &unwritten{waiting: make([]pulse.Output, len(t.tracks))}
	}
	t.unwritten = t.byDevice[name]
}

func createRowTable(to Destination, tracks []track) (sink, error) {
	columns := []string{"step"}
	if tracks[0].rate() > 0 {
		columns[0] = "time_s"
	}
	for _, t := range tracks {
		for i := range t.Width() {
			columns = append(columns, t.column(i))
		}
	}
	file, err := createCSV(to, tracks, columns)
	return &rowTable{csvFile: file, byDevice: map[string]*unwritten{}}, err
}

func fewerRows(a, b pulse.Output) int { return a.Rows - b.Rows }

func (t *rowTable) write(out pulse.Output) error {
	t.turnToDevice()
	w := &t.waiting[out.Port]
	w.Rows, w.Floats, w.Ints = w.Rows+out.Rows, append(w.Floats, out.Floats...), append(w.Ints, out.Ints...)
	return t.writeRows(slices.MinFunc(t.waiting, fewerRows).Rows)
}

func (t *rowTable) writeRows(count int) error {
	for row := range count {
		seconds, date := t.tracks[0].moment(t.step)
		if t.tracks[0].rate() > 0 {
			t.line.Float64(seconds)
		} else {
			t.line.Int(t.step)
		}
		for i := range t.tracks {
			t.addCells(&t.tracks[i], &t.waiting[i], row)
		}
		t.step++
		if err := t.writeLine(date); err != nil {
			return err
		}
	}
	for i := 0; count > 0 && i < len(t.waiting); i++ {
		w, cells := &t.waiting[i], count*t.tracks[i].Width()
		w.Rows = max(w.Rows-count, 0)
		w.Floats, w.Ints = slices.Delete(w.Floats, 0, min(cells, len(w.Floats))), slices.Delete(w.Ints, 0, min(cells, len(w.Ints)))
	}
	return nil
}

// addCells leaves the cells of a track that has ended empty.
func (t *rowTable) addCells(track *track, rows *pulse.Output, row int) {
	width := track.Width()
	for i := row * width; i < (row+1)*width; i++ {
		switch {
		case row >= rows.Rows:
			t.line.Text("")
		case track.Type == pulse.Float32:
			t.line.Float32(rows.Floats[i])
		default:
			if name, named := track.className(rows.Ints[i]); named && i == row*width {
				t.line.Text(name)
			} else {
				t.line.Int(rows.Ints[i])
			}
		}
	}
}

func (t *rowTable) endRows() error {
	t.turnToDevice()
	err := t.writeRows(slices.MaxFunc(t.waiting, fewerRows).Rows)
	t.step = 0
	return err
}

func (t *rowTable) Commit() error {
	if err := t.endRows(); err != nil {
		return err
	}
	return t.textFile.Commit()
}

// eventTable writes events as CSV.
type eventTable struct {
	csvFile
	// hasWords adds a column for the words of final captions, as JSON.
	hasWords bool
}

func createEventTable(to Destination, tracks []track) (sink, error) {
	columns, hasWords := []string{"output", "event", "label", "step", "time", "score"}, slices.ContainsFunc(tracks, isCaptions)
	if hasWords {
		columns = append(columns, "words")
	}
	file, err := createCSV(to, tracks, columns)
	return eventTable{file, hasWords}, err
}

func (t eventTable) write(out pulse.Output) error {
	e := out.Event
	t.line.Text(t.tracks[out.Port].Name)
	t.line.Text(e.Kind)
	t.line.Text(e.Label)
	t.line.Int(e.Step)
	t.line.Float64(e.Time)
	t.line.Float32(e.Score)
	if t.hasWords {
		var words []byte
		if e.Words != (pulse.Words{}) {
			words, _ = e.Words.MarshalJSON() // It holds only text and finite numbers.
		}
		t.line.Text(string(bytes.TrimSpace(words)))
	}
	return t.writeLine(dateText(e.At))
}

// lines writes each row and each event as a JSON object that names its output.
type lines struct {
	textFile
	encoder *json.Encoder
	tracks  []track
}

type rowLine struct {
	File   string   `json:"file,omitempty"`
	Device string   `json:"device,omitempty"`
	Output string   `json:"output"`
	Step   int64    `json:"step"`
	Time   *float64 `json:"time,omitempty"`
	At     string   `json:"at,omitempty"`
	Values any      `json:"values"`
	Label  string   `json:"label,omitempty"`
}

type eventLine struct {
	File   string `json:"file,omitempty"`
	Device string `json:"device,omitempty"`
	Output string `json:"output"`
	pulse.Event
	Score any `json:"score"`
}

func createLines(to Destination, tracks []track) (sink, error) {
	file, err := to.createText()
	l := &lines{textFile: file, encoder: json.NewEncoder(file), tracks: tracks}
	l.encoder.SetEscapeHTML(false)
	return l, err
}

func (l *lines) write(out pulse.Output) error {
	if err := l.encode(&l.tracks[out.Port], out); err != nil {
		return fault.Wrap(err, fault.CannotSave, "output %q", l.tracks[out.Port].Name)
	}
	return nil
}

func (l *lines) encode(t *track, out pulse.Output) error {
	if isEvents(*t) {
		return l.encoder.Encode(eventLine{l.source(), t.device(), t.Name, out.Event, finiteOrNil(out.Event.Score)})
	}
	width := t.Width()
	for row := range out.Rows {
		line := rowLine{File: l.source(), Device: t.device(), Output: t.Name, Step: out.Step + int64(row)}
		if t.Type == pulse.Float32 {
			line.Values = finiteOrNils(out.Floats[row*width:][:width])
		} else {
			line.Values = out.Ints[row*width:][:width]
			if name, named := t.className(out.Ints[row*width]); named {
				line.Label = name
			}
		}
		if seconds, date := t.moment(line.Step); t.rate() > 0 {
			line.Time, line.At = &seconds, date
		}
		if err := l.encoder.Encode(&line); err != nil {
			return err
		}
	}
	return nil
}

func finiteOrNils(values []float32) any {
	if !slices.ContainsFunc(values, convert.NonFinite) {
		return values
	}
	cells := make([]any, len(values))
	for i, value := range values {
		cells[i] = finiteOrNil(value)
	}
	return cells
}

// finiteOrNil turns the numbers that JSON lacks into null.
func finiteOrNil(value float32) any {
	if convert.NonFinite(value) {
		return nil
	}
	return value
}
