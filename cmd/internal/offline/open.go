// Package offline runs models on files.
package offline

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/importer"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/feed"
	"github.com/pulsed/pulsed/stream/pipeline"
	"github.com/pulsed/pulsed/stream/pipeline/origin"
	"github.com/pulsed/pulsed/stream/signal"
)

// Job names a model, and the file to run it on.
type Job struct {
	// Settings, for Stream, is the path of a table of settings by device.
	Settings string

	Model string
	Load  pipeline.Options
	// Input is a path, or "-" for Stdin. Stream and Whole also take a folder.
	Input string
	// More, with Input, gives a file for each of several inputs: in their order, or as NAME=FILE.
	// For a model with one input, they are further files or folders to run.
	More  []string
	Stdin io.Reader
	Read  signal.ReadOptions
	// InputRate, if known, replaces the rate that the input states.
	InputRate signal.Rate
	// Warn receives what the user should know, and Progress the share of the input that is done, or
	// -1 if its length is not known. Neither may be nil.
	Warn     func(message string)
	Progress func(share float64)

	size  int // of a pulse, or 0
	whole bool
}

// A source gives the next time-major rows of each input, valid until the next call, and then errEnd.
type source interface {
	next() ([]*pulse.Tensor, error)
	// rate returns the rows per second of the model's first input, or 0.
	rate() float64
	close()
}

// A session is a job whose model is being fitted to its input.
type session struct {
	Job
	table    map[string]pulse.Settings // nil without Settings
	file     *onnx.File                // set for a bare model
	fileName string                    // and its name
	arrays   map[string]*pulse.Tensor  // set if the input was loaded whole

	// origin and path are where the job's model was found.
	origin origin.Origin
	path   string

	*pipeline.Pipeline
	in, out []pulse.Port
	source  source
	log     *logSource // set if the source is a file whose readings have times or devices
	live    *liveInput // set if the input is a pipe or a device
	// catchUp is called before a live input is waited for. The copies of a session share it.
	catchUp *func()

	// These are for a run on several files. common is set if the session's fault would be that of every file.
	shelf  *shelf
	member *member
	common bool
}

// ReadAll loads a job's model, and returns all the time-major rows of each of its inputs.
func ReadAll(ctx context.Context, job Job) (*pipeline.Pipeline, []*pulse.Tensor, error) {
	s, err := start(ctx, job)
	if err == nil {
		err = s.loadArrays()
	}
	if err != nil {
		return nil, nil, err
	}
	if err := s.open(ctx, true); err != nil {
		return nil, nil, err
	}
	defer s.source.close()
	rows, err := s.readAll(ctx, false)
	return s.Pipeline, rows, cmp.Or(ctx.Err(), err)
}

func start(ctx context.Context, job Job) (s *session, err error) {
	s = &session{Job: job, catchUp: new(func() {})}
	if err := s.readBare(ctx); err != nil {
		return nil, err
	}
	if s.file != nil {
		s.Load.ONNX = importer.Resolve(s.file, s.Load.ONNX)
	}
	return s, nil
}

// readBare reads the model if it is a bare model, which is fitted to its input before it is compiled.
func (s *session) readBare(ctx context.Context) error {
	at, path, err := origin.Locate(ctx, s.Job.Model, s.Load.Store, s.Load.FS)
	s.origin, s.path = at, path
	if err == nil && !origin.IsPipeline(path) {
		s.fileName = origin.Stem(path)
		s.file, err = pipeline.ReadBare(at, path, s.Load)
	}
	return err
}

// open loads the model and opens the input. Unless it must stream, a bare model is not compiled.
func (s *session) open(ctx context.Context, streams bool) (err error) {
	options, arrays := s.Load, maps.Clone(s.arrays)
	if s.file != nil && arrays != nil {
		options.ONNX = fitOptions(s.file, options.ONNX, arrays)
	}
	var file *signalSource
	defer func() {
		if err != nil && file != nil {
			file.close()
		}
	}()
	if s.takesFrames() && arrays == nil {
		if _, uncut := importer.LeadFrame(s.file, options.ONNX); uncut {
			file, err = s.openSignal(ctx, nil)
		}
		if err != nil {
			return err
		} else if file != nil {
			options.ONNX = fitRows(s.file, options.ONNX, cmp.Or(len(s.Read.Columns), file.reader.Channels))
		}
	}
	err = s.load(ctx, options, streams)
	if errors.Is(err, fault.NeedsSize) && s.file != nil && arrays == nil && file == nil {
		// The size may be that of the signal's channels, which its file tells.
		file, _ = s.openSignal(ctx, nil)
		if file != nil {
			options.ONNX = fitChannels(s.file, options.ONNX, cmp.Or(len(s.Read.Columns), file.reader.Channels))
			err = s.load(ctx, options, streams)
		}
	}
	if err != nil {
		s.common = arrays == nil && file == nil && !errors.Is(err, fault.NeedsSize)
		return err
	}
	s.in, s.out = feed.Ports(s.Graph)
	if file == nil && s.hasFileForEachInput() {
		return s.openSeveral(ctx)
	}
	if len(s.More) > 0 {
		return fault.New(fault.BadOption, "the model takes its size from one file; state it with --shape to give it several")
	}
	if arrays != nil {
		if err := s.adoptRate(ctx, s.InputRate); err != nil {
			return err
		}
		s.source, err = s.openArrays(arrays)
		return err
	}
	if file == nil {
		file, err = s.openSignal(ctx, slices.Concat(s.Columns...))
	}
	if err != nil {
		return err
	}
	return fault.Wrap(s.connectFile(ctx, file), fault.InputShape, "%s", file.name())
}

func (s *session) load(ctx context.Context, options pipeline.Options, streams bool) (err error) {
	s.Pipeline, err = s.shelf.pipeline(options, func() (*pipeline.Pipeline, error) {
		switch {
		case s.file == nil:
			return pipeline.LoadFrom(ctx, s.origin, s.path, options)
		case streams:
			return pipeline.FromONNX(s.fileName, s.file, options)
		}
		return uncompiled(s.file, options)
	})
	return err
}

func uncompiled(file *onnx.File, options pipeline.Options) (*pipeline.Pipeline, error) {
	g, err := file.Graph(importer.AtRate(file, options.ONNX, pipeline.RateOf(options).Ceil()))
	if err != nil {
		return nil, err
	}
	if len(g.Sources()) == 0 {
		return nil, errNoSignal
	}
	return pipeline.Uncompiled(file, g, options), nil
}

// each calls take with the input's rows, piece by piece.
func (s *session) each(ctx context.Context, take func(rows []*pulse.Tensor) error) error {
	for ctx.Err() == nil {
		rows, err := s.source.next()
		if errors.Is(err, errEnd) {
			return nil
		} else if err != nil {
			return err
		}
		if err := take(rows); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// errEnd is a source's clean end. A file that is cut short may wrap io.EOF.
var errEnd = errors.New("the input has ended")

// readAll returns all the rows. If they must be one unbroken signal, it refuses long gaps and a second device.
func (s *session) readAll(ctx context.Context, unbroken bool) ([]*pulse.Tensor, error) {
	if s.log != nil {
		return s.log.gather(ctx, unbroken)
	}
	var all []*pulse.Tensor
	for _, port := range s.in {
		all = append(all, feed.Empty(port))
	}
	return all, s.each(ctx, func(rows []*pulse.Tensor) error {
		for i, x := range rows {
			feed.Append(all[i], asOutput(i, x))
		}
		return nil
	})
}

func asOutput(port int, rows *pulse.Tensor) pulse.Output {
	return pulse.Output{Port: port, Rows: rows.Shape[0], Floats: rows.Floats, Ints: rows.Ints}
}

func names(ports []pulse.Port) []string {
	all := make([]string, len(ports))
	for i, port := range ports {
		all[i] = port.Name
	}
	return all
}

func sortedNames(arrays map[string]*pulse.Tensor) []string { return slices.Sorted(maps.Keys(arrays)) }
