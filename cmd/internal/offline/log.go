package offline

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/feed"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/convert"
	"github.com/pulsed/pulsed/stream/pipeline"
	"github.com/pulsed/pulsed/stream/signal"
	"github.com/pulsed/pulsed/stream/timestamp"
)

// listedNotices is how many notices of each kind get a warning of their own.
const listedNotices = 5

// A logSource reads a file whose readings have times or devices, and places those of each device as the service does.
type logSource struct {
	*signalSource
	log   *signal.Log
	timed bool
	// channels are the places of a frame that the inputs take, one input after another.
	channels []int
	devices  []*device
	byName   map[string]*device
	// current is the device whose outputs are being delivered.
	current *device
	// runner receives the rows and notices, and err holds its first error.
	runner runner
	err    error
	// floats holds the latest rows of each input, and pieces the same in the input's own type.
	floats, pieces []*pulse.Tensor
	notices        map[convert.Kind]int
}

// A runner is what is done with the rows of each device.
type runner interface {
	write(d *device, rows []*pulse.Tensor) error
	// notice comes before the device's clock changes.
	notice(d *device, n convert.Notice) error
}

// A device is one stream of a file.
type device struct {
	*convert.Converter
	source *logSource
	name   string
	feeder *feed.Feeder
	listed bool // among those that a streamer has fed
	// start is the events' time at which its model last started.
	start float64
	// rows counts those of the first input, and unseen is how much of the events' time they leave out.
	rows   int64
	unseen float64
}

// readOptions completes the flags with what the model's first input says of its file.
func (s *session) readOptions(columns []string) signal.ReadOptions {
	options := s.Read
	if options.Columns == nil {
		options.Columns = columns
	}
	options = signal.Expecting(options, cmp.Or(s.InputRate, pipeline.RateOf(s.Load)))
	if s.Pipeline != nil {
		in := s.Inputs[0]
		options.Time, options.TimeUnit, options.TimeZone, options.DateOrder = cmp.Or(options.Time, in.Time), in.TimeUnit, in.TimeZone, in.DateOrder
		options = signal.Expecting(options, cmp.Or(s.InputRate, stream.RateOf(in)))
		if encoding := options.Format.Encoding; len(s.in) == 1 && !in.Audio && (encoding == "" || encoding == signal.JSON) {
			options.Format.Channels = cmp.Or(options.Format.Channels, s.in[0].Width())
		}
	}
	return options
}

// adoptRate loads a pipeline that has events but no rate again, at its file's rate. Its seconds would count rows otherwise.
func (s *session) adoptRate(ctx context.Context, rate signal.Rate) (err error) {
	if s.file != nil || s.Inputs[0].Rate != 0 || !rate.Known() || !s.hasEvents() {
		return nil
	}
	options := s.Load
	options.Logger = nil // It has had the warnings.
	options.Overrides = append(slices.Clone(options.Overrides), fmt.Sprintf("%s.rate=%v", s.in[0].Name, rate))
	if err := s.load(ctx, options, true); err != nil {
		return err
	}
	s.in, s.out = feed.Ports(s.Graph)
	return nil
}

func (s *session) hasEvents() bool {
	return slices.ContainsFunc(s.out, func(port pulse.Port) bool { return port.Type == pulse.Events })
}

// connectFile makes a file the session's source.
func (s *session) connectFile(ctx context.Context, file *signalSource) error {
	log, rate := signal.LogOf(file.reader), signal.RateNear(file.reader.Rate)
	if log != nil && log.Timed {
		rate = log.Pace
	}
	if log != nil && log.Unread != "" && stream.NeedsRate(s.Pipeline.Model, s.Inputs[0]) && !s.InputRate.Known() {
		return fault.New(fault.BadTime, "%s; the pipeline measures seconds, and has no rate to count them by", log.Unread)
	}
	// A stated rate overrules the times of single readings, and those of sound are too coarse to place its samples.
	timed := log != nil && log.Timed && (log.Blocks || !s.InputRate.Known() && !s.Inputs[0].Audio)
	// Where no stage counts seconds, each timed reading stays a row, as it does in the service. A table of settings may count them.
	if !timed || log.Blocks || stream.NeedsRate(s.Pipeline.Model, s.Inputs[0]) || s.Settings != "" || !s.inputsAreAlike() {
		if err := s.adoptRate(ctx, cmp.Or(s.InputRate, rate)); err != nil {
			return err
		}
	}
	s.source = file
	if log == nil || !s.inputsAreAlike() {
		return file.connect()
	}
	if log.Shuffled && (!timed || s.Inputs[0].Rate == 0 && (s.file != nil || !s.hasEvents())) {
		s.Warn(file.name() + ": its times are in no order, and the model has no rate, so its rows are run as they stand")
		log.Shuffled, timed = false, false
	}
	if !timed && log.Device == "" {
		return file.connect()
	}
	log.KeepsTimeless = !timed
	s.log = &logSource{signalSource: file, log: log, timed: timed, byName: map[string]*device{}, notices: map[convert.Kind]int{}}
	s.source = s.log
	if timed {
		file.reader.Rate = 0 // The converter finds it, as it does for a live stream.
	}
	if timed && log.Blocks && s.Inputs[0].Rate == 0 {
		file.reader.Rate = log.Pace.Hertz()
	}
	if err := file.connect(); err != nil {
		return err
	}
	for i, in := range file.inlets {
		s.log.channels, s.log.floats = append(s.log.channels, in.channels...), append(s.log.floats, rowsOf(nil, s.in[i]))
	}
	return nil
}

// inputsAreAlike reports whether one converter can serve all the inputs, as columns of one table.
func (s *session) inputsAreAlike() bool {
	first := s.Inputs[0]
	return !slices.ContainsFunc(s.Inputs[1:], func(in stream.Input) bool {
		return in.Audio || first.Audio || stream.RateOf(in) != stream.RateOf(first) || in.NonFinite != first.NonFinite
	})
}

func (l *logSource) rate() float64 {
	if l.timed {
		return cmp.Or(stream.RateOf(l.session.Inputs[0]), l.log.Pace).Hertz()
	}
	return l.signalSource.rate()
}

func (l *logSource) deviceNamed(name string) (_ *device, err error) {
	if d := l.byName[name]; d != nil {
		return d, nil
	}
	s, width := l.session, 0
	for _, port := range s.in {
		width += port.Width()
	}
	to := stream.TargetOf(s.Inputs[0], width)
	to.Whole = slices.ContainsFunc(s.in, func(port pulse.Port) bool { return port.Type != pulse.Float32 })
	_, to.KeepsAllTimes = l.runner.(*gatherer)
	d := &device{source: l, name: name}
	d.Converter, err = convert.New(convert.Source{Rate: cmp.Or(s.InputRate, signal.RateNear(l.reader.Rate)), Channels: cmp.Or(len(l.channels), l.reader.Channels)}, to)
	l.byName[name], l.devices = d, append(l.devices, d)
	return d, err
}

// run gives all of the file to a runner.
func (l *logSource) run(ctx context.Context, to runner) error {
	const progressEvery = 1024
	l.runner = to
	for count := 0; ctx.Err() == nil; count++ {
		reading, err := l.log.Next()
		if count%progressEvery == 0 || err != nil {
			l.passWarnings()
			l.session.Progress(l.reader.Progress())
		}
		if err == io.EOF || l.session.cutOff(err) { //nolint:errorlint // Only a bare EOF is a clean end.
			return l.finish()
		}
		if err == nil {
			err = l.place(reading)
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (l *logSource) place(reading signal.Reading) (err error) {
	l.current, err = l.deviceNamed(reading.Device)
	if err != nil {
		return err
	}
	if in := &l.inlets[0]; l.channels != nil {
		in.picked = AppendChannels(in.picked[:0], reading.Frames, l.reader.Channels, l.channels)
		reading.Frames = in.picked
	}
	if !l.timed {
		reading.At = timestamp.Time{}
	}
	if err := l.current.Place(l.current, reading.At, reading.Frames); err != nil {
		return fault.Wrap(l.session.withRemedy(0, err), fault.InputShape, "%s, line %d", l.name(), reading.Line)
	}
	return l.err
}

func (l *logSource) finish() error {
	var repeats int64
	for _, l.current = range l.devices {
		if err := l.current.Finish(l.current); err != nil {
			return fault.Wrap(err, fault.InputShape, "%s", l.current.title())
		}
		repeats += l.current.Repeats()
	}
	for _, kind := range []struct {
		convert.Kind
		what string
	}{{convert.Filled, "short gaps or empty values were filled"}, {convert.Restart, "times, a stream started again"}, {convert.Dropped, "times, readings were dropped"}} {
		if count := l.notices[kind.Kind]; count > listedNotices {
			l.session.Warn(fmt.Sprintf("%s: %d %s; only the first %d are listed", l.name(), count, kind.what, listedNotices))
		}
	}
	if repeats > 0 {
		l.session.Warn(fmt.Sprintf("%s: readings that repeat earlier ones are left out: %d", l.name(), repeats))
	}
	return l.err
}

func (d *device) title() string {
	if d.source.log.Device == "" {
		return d.source.name()
	}
	return fmt.Sprintf("%s, device %.64q", d.source.name(), d.name)
}

// Rows shares rows out among the inputs, and runs them.
func (d *device) Rows(rows []float32) {
	l, ports := d.source, d.source.session.in
	for _, x := range l.floats {
		x.Floats, x.Shape[0] = x.Floats[:0], 0
	}
	for len(rows) > 0 {
		for i, x := range l.floats {
			width := ports[i].Width()
			x.Floats, rows = append(x.Floats, rows[:width]...), rows[width:]
			x.Shape[0]++
		}
	}
	l.pieces = l.pieces[:0]
	for i, x := range l.floats {
		piece, err := cast(x, ports[i].Type)
		if err != nil && l.err == nil {
			l.err = fault.Wrap(err, fault.InputShape, "%s", d.title())
		}
		l.pieces = append(l.pieces, piece)
	}
	if l.err == nil {
		d.rows += int64(l.pieces[0].Shape[0])
		l.err = l.runner.write(d, l.pieces)
	}
}

// Notice warns of what the user should know.
func (d *device) Notice(n convert.Notice) {
	l := d.source
	if l.err == nil {
		l.err = l.runner.notice(d, n)
	}
	if l.notices[n.Kind]++; n.Announced() && l.notices[n.Kind] <= listedNotices && l.err == nil {
		l.session.Warn(d.title() + ": " + n.String())
	}
}

// moment returns the seconds since the device's first reading, and the date, of a row of the first input.
func (d *device) moment(row float64) (seconds float64, at timestamp.Time) {
	rate := stream.RateOf(d.source.session.Inputs[0])
	if count, per := rate.Terms(); rate.Known() {
		seconds = d.start + row*float64(per)/float64(count)
		return seconds, d.Stamp(seconds)
	}
	seconds, _ = d.Elapsed(d.start + row)
	return seconds, d.Stamp(d.start + row)
}
