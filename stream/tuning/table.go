package tuning

import (
	"bytes"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/signal"
)

const maxFileBytes = 16 << 20

// idNames are the usual names of the column of ids, the likeliest first, as lettersOf gives them.
var idNames = []string{"id", "stream", "streamid", "deviceid", "device", "sensorid", "sensor"}

// File is a table as it was read.
type File struct {
	Table Table
	// Ignored names the columns that hold neither the id nor a setting, such as one of notes.
	Ignored []string
	// Last is the id in the last row that has settings.
	Last string
}

// ReadFile returns the bytes of a table's file.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fault.Wrap(err, fault.FileUnreadable, "cannot read the settings")
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(data) > maxFileBytes {
		return nil, fault.New(fault.FileTooLarge, "the table of settings is past the limit of %d MiB", maxFileBytes>>20)
	}
	return data, fault.Wrap(err, fault.FileUnreadable, "cannot read the settings")
}

// Parse reads CSV that has a column of ids, and one for each setting. Own is the model's Settings.
// Whether the values suit the model is for Check to say. The ids come in Unicode's form NFC.
func Parse(data []byte, own pulse.Settings) (File, error) {
	namesSetting := func(cell string) bool { return own[resolve(cell, own)] != "" }
	cells, err := signal.ReadCells(bytes.NewReader(data), func(cells []string) bool {
		return slices.ContainsFunc(cells, namesSetting) || slices.ContainsFunc(cells, func(cell string) bool { return lettersOf(cell) == idNames[0] })
	})
	if err != nil {
		return File{}, err
	}
	layout, err := readHeader(cells.Names, own)
	if err != nil {
		return File{}, err
	}
	for _, row := range cells.Rows {
		for column, cell := range row.Cells {
			if name := layout.settings[column]; name != "" && takesNumber(own[name]) {
				cells.Learn(cell)
			}
		}
	}
	file, lines := File{Table: make(Table, len(cells.Rows)), Ignored: layout.ignored}, map[string]int{}
	for i, row := range cells.Rows {
		id, settings, err := layout.readRow(cells, row.Cells, own)
		switch earlier, repeated := file.Table[id]; {
		case err != nil:
			return File{}, fault.Wrap(err, fault.FileMalformed, "line %d", row.Line)
		case i == len(cells.Rows)-1 && len(row.Cells) < len(cells.Names) && !EndsInLineBreak(data):
			return File{}, fault.New(fault.FileTruncated, "line %d stops after %d of %d cells; the file seems to be cut short", row.Line, len(row.Cells), len(cells.Names))
		case repeated && !maps.Equal(earlier, settings):
			return File{}, fault.New(fault.FileAmbiguous, "lines %d and %d give %.80q different settings; keep one", lines[id], row.Line, id)
		case len(settings) > 0:
			file.Table[id], lines[id], file.Last = settings, row.Line, id
		}
	}
	return file, nil
}

// EndsInLineBreak reports whether a file's last line is surely whole, in UTF-8 or UTF-16.
func EndsInLineBreak(data []byte) bool {
	data = bytes.TrimSuffix(data, []byte{0})
	return bytes.HasSuffix(data, []byte("\n")) || bytes.HasSuffix(data, []byte("\r"))
}

// A layout says what each column holds.
type layout struct {
	id, width int
	settings  map[int]string
	ignored   []string
}

func readHeader(names []string, own pulse.Settings) (l layout, err error) {
	l = layout{width: len(names), settings: map[int]string{}}
	var others []int
	for column, given := range names {
		name := resolve(given, own)
		switch {
		case own[name] != "" && slices.Contains(slices.Collect(maps.Values(l.settings)), name):
			return l, fault.New(fault.FileAmbiguous, "two columns are named %s; keep one", name)
		case own[name] != "":
			l.settings[column] = name
		case meantAsSetting(given, own):
			return l, unknown(given, own)
		case given != "":
			others = append(others, column)
		}
	}
	if len(l.settings) == 0 {
		return l, fault.New(fault.FileMalformed, "no line names the columns, as id,alarm.threshold would; the model's settings are %s", fault.Alternatives("", slices.Sorted(maps.Keys(own))))
	}
	l.id, err = findIDs(names, others)
	for _, column := range others {
		if column != l.id {
			l.ignored = append(l.ignored, names[column])
		}
	}
	return l, err
}

// meantAsSetting reports whether a column that names no setting is too like one to be passed over.
func meantAsSetting(given string, own pulse.Settings) bool {
	letters := lettersOf(given)
	for name := range own {
		dot := strings.LastIndexByte(name, '.')
		stage, key := strings.ToLower(name[:dot+1]), name[dot+1:]
		if lower := strings.ToLower(given); strings.HasPrefix(lower, stage) || strings.HasSuffix(lower, "."+key) || letters == lettersOf(key) {
			return true
		}
	}
	return false
}

func findIDs(names []string, candidates []int) (column int, err error) {
	for _, usual := range idNames {
		if i := slices.IndexFunc(candidates, func(column int) bool { return lettersOf(names[column]) == usual }); i >= 0 {
			return candidates[i], nil
		}
	}
	if len(candidates) != 1 {
		return 0, fault.New(fault.FileAmbiguous, "it is not clear which column holds the streams' ids; name it id")
	}
	return candidates[0], nil
}

func lettersOf(name string) string {
	return strings.Map(func(c rune) rune {
		if strings.ContainsRune(" _-.#", c) {
			return -1
		}
		return c
	}, strings.ToLower(name))
}

func (l *layout) readRow(table *signal.Cells, cells []string, own pulse.Settings) (id string, settings pulse.Settings, err error) {
	settings = pulse.Settings{}
	for column, cell := range cells {
		name := l.settings[column]
		switch {
		case column >= l.width && cell != "":
			return "", nil, fault.New(fault.FileMalformed, "it has more cells than the %d columns; put quotes around a value that holds the separator", l.width)
		case column == l.id:
			id = strings.Clone(norm.NFC.String(cell))
		case name == "" || table.Blank(cell):
		case takesNumber(own[name]):
			settings[name], err = table.Number(cell)
		default:
			settings[name] = asJSON(cell, own[name])
		}
		if err != nil {
			return "", nil, fault.Wrap(err, fault.FileMalformed, "%s", name)
		}
	}
	if id == "" && len(settings) > 0 {
		return "", nil, fault.New(fault.FileMalformed, "it has settings and no id")
	}
	return id, settings, nil
}
