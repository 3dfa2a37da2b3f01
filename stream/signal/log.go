package signal

import (
	"cmp"
	"io"
	"slices"
	"strings"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream/timestamp"
)

const (
	// A file's times and devices are told from its first records, up to these limits.
	surveyRecords = 20_000
	surveySamples = 1 << 22
	// maxSortedBytes bounds a file that must be held whole, to be put in order.
	maxSortedBytes = 1 << 30
	// MaxDevices bounds the devices of one file.
	MaxDevices      = 100_000
	maxJumpWarnings = 5
)

// Reading is one row of a CSV file, or one object of a file of JSON.
type Reading struct {
	// At is zero unless the log is Timed.
	At     timestamp.Time
	Device string
	Frames []float32
	Line   int
}

// A record is a reading as it is written, with a text for each column that may be its time or its device.
type record struct {
	line          int
	times, labels []string
	frames        []float32
}

// Log reads a file's readings with their times and devices. Use either it or its Reader's Read.
type Log struct {
	// Timed says that the readings have times, Dated that those have dates, and Shuffled that they are in no order.
	Timed, Dated, Shuffled bool
	// Unread says why a column of times cannot be read, if there is one.
	Unread string
	// Pace is the usual rate of a device's frames, even if they are uneven.
	Pace Rate
	// Blocks says that a reading may hold several frames.
	Blocks bool
	// Device names the columns that tell the devices apart, with commas between them, if there are any.
	Device string
	// KeepsTimeless may be set by a caller that goes by the order of the readings. Next otherwise leaves out those whose time is missing.
	KeepsTimeless bool

	reader *Reader
	// read returns the next record, which is valid until the next call.
	read     func() (record, error)
	ahead    []record
	aheadErr error

	// time is a place in a record, or -1, and labels are the places that name the device.
	time        int
	labels      []int
	timeName    string
	options     timestamp.Options
	newestFirst bool
	only        string
	found       bool
	parsers     map[string]*timestamp.Parser
	spellings   map[string]string // of the devices, by a loose form
	sorted      []Reading
	timeless    int // counts the readings that were left out

	// These serve Read.
	rest  []float32
	last  Reading
	jumps int
}

// LogOf returns the log of a CSV or JSON file, and nil for any other.
func LogOf(r *Reader) *Log { return r.log }

// lookAhead reads so many records. An error waits for its turn.
func (l *Log) lookAhead(count int) {
	for samples := 0; len(l.ahead) < count && samples < surveySamples && l.aheadErr == nil; {
		var r record
		if r, l.aheadErr = l.read(); l.aheadErr == nil {
			l.ahead = append(l.ahead, record{r.line, slices.Clone(r.times), slices.Clone(r.labels), slices.Clone(r.frames)})
			samples += len(r.frames)
		}
	}
}

func (l *Log) nextRecord() (r record, err error) {
	switch {
	case len(l.ahead) > 0:
		r, l.ahead = l.ahead[0], l.ahead[1:]
		return r, nil
	case l.aheadErr != nil:
		return r, l.aheadErr
	}
	return l.read()
}

// Next returns the next reading, whose frames are valid until the next call, and then io.EOF. A file that
// is newest first, or is Shuffled, is read whole and given oldest first; clear Shuffled to keep its order.
func (l *Log) Next() (r Reading, err error) {
	if l.newestFirst || l.Shuffled {
		err = l.sort()
	}
	switch {
	case err != nil:
	case l.sorted == nil:
		r, err = l.inFileOrder()
	case len(l.sorted) == 0:
		err = io.EOF
	default:
		r, l.sorted = l.sorted[0], l.sorted[1:]
	}
	if err != nil && err != io.EOF { //nolint:errorlint // Only a bare EOF is a clean end.
		err = fault.Wrap(err, fault.FileUnreadable, "%s", l.reader.name)
	}
	return r, err
}

func (l *Log) sort() error {
	const overhead = 96
	l.sorted = []Reading{}
	for size := 0; ; {
		r, err := l.inFileOrder()
		if err == io.EOF { //nolint:errorlint // Only a bare EOF is a clean end.
			break
		} else if err != nil {
			return err
		}
		r.Frames, size = slices.Clone(r.Frames), size+overhead+4*len(r.Frames)
		if l.sorted = append(l.sorted, r); size > maxSortedBytes {
			return fault.New(fault.FileTooLarge, "it is not oldest first, and is too long to be put in order; sort it by time")
		}
	}
	if l.newestFirst {
		slices.Reverse(l.sorted)
	} else {
		slices.SortStableFunc(l.sorted, func(a, b Reading) int { return cmp.Compare(a.At.Nanos, b.At.Nanos) })
	}
	l.newestFirst, l.Shuffled = false, false
	return nil
}

func (l *Log) inFileOrder() (Reading, error) {
	for {
		r, err := l.nextRecord()
		if err == io.EOF && l.only != "" && !l.found { //nolint:errorlint // Only a bare EOF is a clean end.
			return Reading{}, fault.New(fault.UnknownName, "no reading has %q in %q", l.only, l.Device)
		} else if err != nil {
			return Reading{}, err
		}
		reading := Reading{Device: deviceOf(r, l.labels), Frames: r.frames, Line: r.line}
		if l.only != "" && reading.Device != l.only {
			continue
		}
		l.found = true
		if l.KeepsTimeless || !l.lacksTime(r) {
			return reading, l.stamp(&reading, r)
		}
		l.warnOfTimeless(r)
	}
}

// lacksTime reports whether a record's time is empty, or a word for that, such as NaT or null.
// In JSON, a record with no text at all is a bare number, which follows the one before.
func (l *Log) lacksTime(r record) bool {
	return l.Timed && isMissingTime(r.times[l.time]) && (r.times[l.time] != "" || l.reader.Kind == CSV)
}

func isMissingTime(text string) bool { return !strings.ContainsAny(text, "0123456789") }

func (l *Log) warnOfTimeless(r record) {
	switch l.timeless++; {
	case l.timeless <= maxJumpWarnings:
		l.reader.warn("line %d: column %q has no time, so the reading is left out", r.line, l.timeName)
	case l.timeless == maxJumpWarnings+1:
		l.reader.warn("line %d: another reading has no time, and is left out; later ones are not listed", r.line)
	}
}

func (l *Log) stamp(reading *Reading, r record) (err error) {
	parser := l.parsers[reading.Device]
	if parser == nil {
		if len(l.parsers) == MaxDevices {
			return fault.New(fault.FileTooLarge, "%q names more than %d devices; give --device none if it names none", l.Device, MaxDevices)
		}
		parser = &timestamp.Parser{Options: l.options}
		l.parsers[reading.Device] = parser
		l.warnOfTwin(*reading)
	}
	if !l.Timed || isMissingTime(r.times[l.time]) {
		return nil
	}
	reading.At, err = parser.Parse([]byte(r.times[l.time]))
	if err != nil { // The arguments would be allocated for every row.
		return fault.Wrap(err, fault.BadTime, "line %d, column %q", r.line, l.timeName)
	}
	return nil
}

// readFrames serves Reader.Read, which takes the readings as evenly spaced frames of one signal.
func (l *Log) readFrames(dst []float32) (n int, _ error) {
	l.KeepsTimeless = true
	// A pipe may be live, so each of its rows is handed over at once.
	for n < len(dst) && (n == 0 || l.reader.source.size >= 0) {
		if len(l.rest) == 0 {
			r, err := l.inFileOrder()
			if err != nil {
				return n, err
			}
			l.warnOfJump(r)
			l.rest, l.last = r.Frames, r
		}
		taken := copy(dst[n:], l.rest)
		l.rest, n = l.rest[taken:], n+taken
	}
	return n, nil
}

func (l *Log) warnOfJump(r Reading) {
	steps := float64(r.At.Nanos-l.last.At.Nanos) / 1e9 * l.Pace.Hertz() * float64(l.reader.Channels) / float64(len(l.last.Frames))
	even := !r.At.Stated || !l.last.At.Stated || 0.4 <= steps && steps <= 1.6
	if l.last.Frames == nil || even && r.Device == l.last.Device {
		return
	}
	switch l.jumps++; {
	case l.jumps == maxJumpWarnings+1:
		l.reader.warn("line %d: there is another jump; later ones are not listed", r.Line)
	case l.jumps > maxJumpWarnings:
	case r.Device != l.last.Device:
		l.reader.warn("line %d: the device changes to %.40q, but rows are read as one signal", r.Line, r.Device)
	default:
		l.reader.warn("line %d: time jumps to %v, but rows are read as evenly spaced", r.Line, r.At)
	}
}
