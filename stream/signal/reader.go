package signal

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
)

const bufferSize = 64 << 10

// ReadOptions say what a file cannot say for itself. The zero value suits most files.
type ReadOptions struct {
	// Kind is by default told from the file's signature, its extension, or the options below.
	Kind Kind
	// Format describes raw PCM. A file of another kind ignores it, with a warning.
	Format Format
	// Columns names the CSV columns to read, in order. The default is every column of numbers
	// other than time.
	Columns []string
	// Separator and Decimal state a CSV file's field separator and decimal mark.
	Separator, Decimal rune
	// Time names the column or field of the readings' times. The default is one that looks like it.
	// TimeUnit, TimeZone and DateOrder are as in a pipeline file.
	Time, TimeUnit, TimeZone, DateOrder string
	// Device names the columns or fields that tell devices apart, as in "line,pump", or is "none". The default is one that
	// looks like it. With "column=name", only that device is read.
	Device string

	expected Rate
}

// Expecting returns the options with a likely rate, which shows the unit of times that are small numbers.
func Expecting(options ReadOptions, rate Rate) ReadOptions {
	options.expected = rate
	return options
}

// Reader streams the frames of a signal in constant memory.
type Reader struct {
	Kind Kind
	// Rate is in frames per second, or 0 if the file does not say.
	Rate     float64
	Channels int
	// Names holds the names of a CSV or JSON file's channels, and is otherwise nil.
	Names []string
	// Frames is the declared length, or -1 if there is none. It grows as a joined file is reached.
	Frames int64

	name     string
	source   *source
	log      *Log
	next     func(dst []float32) (int, error)
	err      error
	closer   io.Closer
	warnings []string
}

// Open starts reading the file at path, or standard input for "-".
func Open(path string, options ReadOptions) (*Reader, error) {
	if path == "-" {
		return NewReader(os.Stdin, "standard input", options)
	}
	file, err := openFile(path)
	if err != nil {
		return nil, err
	}
	r, err := NewReader(file, path, options)
	if err != nil {
		file.Close()
		return nil, err
	}
	r.closer = file
	return r, nil
}

// NewReader starts reading from input, which need not seek. The name appears in errors, and its
// extension helps to tell the kind.
func NewReader(input io.Reader, name string, options ReadOptions) (*Reader, error) {
	r := &Reader{name: name, source: newSource(input), Frames: -1}
	if err := r.start(options); err != nil {
		return nil, fault.Wrap(err, fault.FileUnreadable, "%s", name)
	}
	return r, nil
}

func (r *Reader) start(options ReadOptions) error {
	start, err := r.source.Peek(signatureSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	r.Kind = cmp.Or(options.Kind, kindBySignature(start), impliedKind(r.name, start, options))
	if len(start) == 0 && r.Kind != Raw {
		return fault.New(fault.FileMalformed, "the file is empty")
	}
	if options.Format.Encoding != "" && r.Kind != Raw && r.Kind != "" && options.Format.Encoding != JSON {
		r.warn("it is read as %s, so the format %s is ignored", r.Kind, options.Format)
	}
	switch r.Kind {
	case WAV:
		return r.startWAV()
	case FLAC:
		return r.startFLAC()
	case Raw:
		return r.startRaw(options.Format)
	case CSV:
		return r.startCSV(options)
	case JSONLines:
		return r.startJSON(options)
	case NPY:
		return r.startNPY()
	case "":
		return fault.New(fault.BadFormat, "it starts with %q, so it is not WAV, FLAC or .npy; "+
			"for raw PCM give a format, as in --format 'mulaw;rate=8000' or 's16le;rate=16000', and for CSV name the --columns", start)
	}
	return fault.New(fault.BadOption, "%q cannot be read as one signal; use wav, flac, raw, csv, jsonl or npy", r.Kind)
}

var jsonStart = regexp.MustCompile(`^\x{feff}?[\s\[]*\{\s*("|$)`)

func impliedKind(name string, start []byte, options ReadOptions) Kind {
	kind := KindOf(name)
	switch {
	case kind == JSONLines || options.Format.Encoding == JSON || kind != Raw && options.Format.Encoding == "" && jsonStart.Match(start):
		return JSONLines
	case kind == Raw || kind == "" && options.Format.Encoding != "":
		return Raw
	case len(options.Columns) > 0 || options.Separator != 0 || options.Decimal != 0:
		return CSV
	}
	return kind
}

// Read fills the start of dst with whole frames, and returns the number of samples. It does not
// wait for a pipe to fill dst. After the last frame it returns 0 and io.EOF, or the error that
// ended the file early.
func (r *Reader) Read(dst []float32) (int, error) {
	if len(dst) < r.Channels {
		return 0, fault.New(fault.BadOption, "a buffer of %d samples cannot hold a frame of %d", len(dst), r.Channels)
	}
	n := 0
	for n == 0 && r.err == nil {
		n, r.err = r.next(dst[:len(dst)-len(dst)%r.Channels])
		if r.err != io.EOF { //nolint:errorlint // Only a bare EOF is a clean end.
			r.err = fault.Wrap(r.err, fault.FileUnreadable, "%s", r.name)
		}
	}
	if n > 0 {
		return n, nil
	}
	return 0, r.err
}

// Progress returns the share of the file's bytes read so far, from 0 to 1, or -1 for a pipe.
func (r *Reader) Progress() float64 {
	if r.source.size <= 0 {
		return -1
	}
	return min(1, float64(r.source.offset())/float64(r.source.size))
}

// Warnings returns what the user should know about the part read so far, such as a gap in time.
func (r *Reader) Warnings() []string { return slices.Clone(r.warnings) }

// Close closes the file that Open opened.
func (r *Reader) Close() error {
	if r.closer == nil {
		return nil
	}
	return r.closer.Close()
}

func (r *Reader) warn(format string, args ...any) {
	r.warnings = append(r.warnings, r.name+": "+fmt.Sprintf(format, args...))
}

func (r *Reader) setChannels(channels int64) error {
	r.Channels = int(channels)
	return checkChannels(channels)
}

func checkChannels(channels int64) error {
	switch {
	case channels < 1:
		return fault.New(fault.FileMalformed, "it has no channels")
	case channels > MaxChannels:
		return fault.New(fault.FileTooLarge, "it has %d channels, and the limit is %d", channels, MaxChannels)
	}
	return nil
}

func openFile(path string) (*os.File, error) {
	file, err := os.Open(path)
	return file, fault.Wrap(err, fault.FileUnreadable, "cannot read the input")
}

// A source is buffered input that knows its position, and its size unless that is -1.
type source struct {
	*bufio.Reader
	counter countingReader
	size    int64
	// padding counts the bytes that skipTags has taken as such since the last file began.
	padding int
}

func newSource(input io.Reader) *source {
	s := &source{counter: countingReader{input: input}, size: -1}
	s.Reader = bufio.NewReaderSize(&s.counter, bufferSize)
	if file, ok := input.(fs.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			s.size = info.Size()
		}
	}
	return s
}

func (s *source) offset() int64 { return s.counter.count - int64(s.Buffered()) }

func (s *source) skip(n int64) error {
	_, err := io.CopyN(io.Discard, s, n)
	return err
}

type countingReader struct {
	input io.Reader
	count int64
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.input.Read(p)
	c.count += int64(n)
	return n, err
}

func isEnd(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) }

// cutShort turns an early end of input into a coded error, and passes any other through.
func cutShort(err error, where string) error {
	if isEnd(err) {
		return fault.New(fault.FileTruncated, "the file is cut short: it ends %s", where)
	}
	return err
}
