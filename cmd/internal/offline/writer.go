package offline

import (
	"cmp"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/importer"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/pipeline"
	"github.com/pulsed/pulsed/stream/signal"
)

// Destination says where a run's outputs go.
type Destination struct {
	// Path is "-" for standard output. If it is empty, a model that has events gives only those,
	// and the rows of any other go to standard output. A folder gets a file for each input.
	Path string
	// Kind is by default told from the path.
	Kind signal.Kind
	// Sound is the encoding, and any other rate and channels, of WAV and raw PCM.
	Sound signal.Accept
	// Ports names the outputs to write. By default they are all those that the kind can hold.
	Ports []string
	// Show writes the line for an event to Screen as it happens, unless standard output is taken. Of a model with
	// captions, it gets neither the tokens nor the partials.
	Show   func(w io.Writer, event pulse.Event, device string) error
	Screen io.Writer
	// Partial, if set, receives the text of those partials instead, if the input is live.
	Partial func(text string)
	// Failed receives the fault of one of several inputs, while the others go on.
	Failed func(err error)
	// TakesStdout, if set, is called before anything is written to standard output.
	TakesStdout func()
	// Watcher, if set, also sees the run. Rows then go to standard output only if Path or Kind asks.
	Watcher Watcher

	// stem is the path of an output in a folder, but for the extension. share takes the lines of one of several inputs.
	stem  string
	share *tableShare
}

func (d Destination) kind() signal.Kind { return cmp.Or(d.Kind, signal.KindOf(d.Path)) }

// A track is an output that is being written.
type track struct {
	pulse.Port
	// inputRate is the first input's rows per second, or 0.
	inputRate float64
	// place gives the row of that input at which a step lies. Without it, the steps lie evenly from row 0.
	place func(step int64) float64
	audio bool
	// stored is the narrow type in which a model gives counts, or 0.
	stored pulse.DType
	// classes is set for the label or the scores of a classifier.
	classes *pipeline.Classes
	// channels names the values of a row, or is nil.
	channels []string
	// log is set if the readings have times or devices.
	log *logSource
}

// rate returns the rows per second, or 0 if that is not known.
func (t track) rate() float64 { return t.inputRate * float64(t.Rows) / float64(t.Per) }

// time places a step in the input, as the time of an event does.
func (t track) time(step int64) float64 { return t.row(step) / t.inputRate }

// moment is time for a step that is being delivered, with its date in RFC 3339 or "".
func (t track) moment(step int64) (seconds float64, date string) {
	if t.log == nil || !t.log.timed || t.Rows == 0 || t.log.current == nil {
		return t.time(step), ""
	}
	seconds, at := t.log.current.moment(t.row(step))
	return seconds, dateText(at.UTC())
}

func dateText(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return at.Format(time.RFC3339Nano)
}

// device returns that of the output which is being delivered, or "".
func (t track) device() string {
	if t.log == nil || t.log.current == nil {
		return ""
	}
	return t.log.current.name
}

func (t track) row(step int64) float64 {
	if t.place == nil {
		return float64(step*t.Per) / float64(t.Rows)
	}
	return t.place(step)
}

// timedLike reports whether the steps of two tracks lie at the same places.
func (t track) timedLike(other track) bool {
	if t.Rows*other.Per != other.Rows*t.Per {
		return false
	}
	return t.Rows == 0 || (t.row(0) == other.row(0) && t.row(1) == other.row(1))
}

func (s *session) track(output int, inputRate float64) track {
	t := track{Port: s.out[output], inputRate: inputRate, log: s.log}
	if s.file != nil && t.Type != pulse.Float32 {
		t.stored = storedType(s.file.Outputs(), t.Name)
	}
	if s.Pipeline == nil {
		return t
	}
	t.audio, t.classes = s.Outputs[output].Audio, s.Outputs[output].Classes
	t.channels = pipeline.ChannelNames(s.Pipeline, output)
	t.place = pipeline.RowPlaces(s.Pipeline, output)
	return t
}

// A sink stores some tracks in one file. The Port of an output indexes those.
type sink interface {
	write(out pulse.Output) error
	Commit() error
	Abort()
}

// A writer passes a stream's outputs on, and keeps the first error.
type writer struct {
	sink    sink        // nil if there is no file
	tracks  map[int]int // the sink's track for each port that it stores
	event   func(pulse.Event) error
	watcher Watcher
	log     *logSource
	err     error
}

func (s *session) createWriter(to Destination, rate float64) (*writer, error) {
	all := make([]track, len(s.out))
	for i := range all {
		all[i] = s.track(i, rate)
	}
	w := &writer{tracks: map[int]int{}, watcher: to.Watcher, log: s.log}
	w.event = s.unlessInterrupted(func(event pulse.Event) error { return to.Show(to.Screen, event, all[0].device()) })
	if slices.ContainsFunc(all, isCaptions) {
		w.event = s.withoutCaptionDetails(w.event, to.Partial)
	}
	if to.Watcher != nil {
		if err := s.beginWatching(to, all, rate); err != nil || to.Path == "" && to.Kind == "" {
			return w, err
		}
	}
	if to.Path == "" && to.Kind == "" && to.Ports == nil && len(s.Load.Taps) == 0 && slices.ContainsFunc(all, isEvents) {
		return w, nil
	}
	if s.file != nil {
		to.Ports = slices.Clone(to.Ports)
		for i, name := range to.Ports {
			to.Ports[i] = importer.OwnName(s.file.Outputs(), name)
		}
	}
	if s.member == nil && namesFolder(to.Path, false) {
		to.stem = filepath.Join(to.Path, outputStems([]string{s.Input}, []input{{path: s.Input}})[0])
	}
	if to.stem != "" {
		var err error
		to.Path, err = s.pathInFolder(to, all)
		if err != nil {
			return nil, err
		}
	}
	to.Path = cmp.Or(to.Path, "-")
	if to.Path == "-" {
		w.event = nil
		if to.TakesStdout != nil {
			to.TakesStdout()
		}
	} else if slices.ContainsFunc(append([]string{s.Input, s.Job.Model}, s.More...), func(path string) bool { return sameFile(to.Path, path) }) {
		return nil, wouldReplace(to.Path)
	}
	chosen, err := choose(all, to, s.Load.Taps)
	if err != nil {
		return nil, s.forAllInputs(err)
	}
	for i, t := range chosen {
		w.tracks[slices.Index(names(s.out), t.Name)] = i
	}
	w.sink, err = s.createSink(to, chosen)
	return w, err
}

func wouldReplace(path string) error {
	return fault.New(fault.BadOption, "the output %s would replace the input or the model; give it another name", path)
}

func sameFile(a, b string) bool {
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	return errFirst == nil && errSecond == nil && first.Mode().IsRegular() && os.SameFile(first, second)
}

func (w *writer) receive(out pulse.Output) {
	seen := out
	if w.log != nil && out.Event.Kind != "" {
		d := w.log.current
		out.Event.At, seen.Event.Time = d.At(out.Event.Time), out.Event.Time-d.unseen
		if seconds, ok := d.Elapsed(out.Event.Time); ok {
			out.Event.Time = seconds
		}
	}
	if w.watcher != nil {
		w.watcher.Output(seen)
	}
	if out.Event.Kind != "" && w.event != nil && w.err == nil {
		w.err = w.event(out.Event)
	}
	if track, stored := w.tracks[out.Port]; stored && w.err == nil {
		out.Port = track
		w.err = w.sink.write(out)
	}
}

// interleaved returns the ports whose outputs stand in one list, where their order shows.
func (w *writer) interleaved(ports []pulse.Port) (chosen []int) {
	_, asLines := w.sink.(*lines)
	for i, port := range ports {
		if _, stored := w.tracks[i]; port.Type == pulse.Events || asLines && stored {
			chosen = append(chosen, i)
		}
	}
	return chosen
}

// pass hands the lines so far to a pipe's reader.
func (w *writer) pass() {
	if text, isText := w.sink.(textFile); isText && w.err == nil {
		w.err = text.pass()
	}
}

// holdsDevices reports whether the output can tell several devices apart.
func (w *writer) holdsDevices() bool {
	switch w.sink.(type) {
	case nil, *rowTable, eventTable, *lines:
		return true
	}
	return false
}

// endRows writes the rows that wait for others of the current device, whose steps then start again.
func (w *writer) endRows() {
	if table, waits := w.sink.(*rowTable); waits && w.err == nil {
		w.err = table.endRows()
	}
}

func (w *writer) commit() error {
	if w.err != nil || w.sink == nil {
		return w.err
	}
	return w.sink.Commit()
}

func (w *writer) abort() {
	if w.sink != nil {
		w.sink.Abort()
	}
}
