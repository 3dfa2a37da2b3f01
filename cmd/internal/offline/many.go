package offline

import (
	"cmp"
	"context"
	"io"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/signal"
)

// Each of several files has a session of its own, just as it would alone. A team on each core runs some of those in
// one batch, and a report takes their results in order.

const (
	// teamFiles is how many files share a batch, and openFiles how many all teams have open.
	teamFiles, openFiles = 8, 128
	// resultsAhead is how many results may wait for an earlier one.
	resultsAhead = 512
)

// A work is what is done with one file.
type work func(s *session, ctx context.Context, to Destination) error

// A manyRun is a job with several files.
type manyRun struct {
	base *session
	work work
	to   Destination
	// protected holds the files that no output may replace.
	protected fileSet
	todo      chan *result

	cores, teamSize int
	working         atomic.Int32 // teams that have files
}

// runEach does the work on the job's input or, if it has several files that stand alone, on each.
func runEach(ctx context.Context, job Job, to Destination, do work) error {
	s, err := start(ctx, job)
	if err != nil {
		return err
	}
	arguments := slices.Concat([]string{s.Input}, s.More)
	if len(arguments) > 1 || isFolder(s.Input) {
		s.shelf = &shelf{}
		separate, err := s.takesFilesSeparately(ctx)
		if err != nil {
			return err
		} else if separate {
			return s.runMany(ctx, arguments, to, do)
		}
	}
	if err := s.loadArrays(); err != nil {
		return err
	}
	return do(s, ctx, to)
}

// takesFilesSeparately is false if the arguments are the files for a model's several inputs. An .npz file holds them all.
func (s *session) takesFilesSeparately(ctx context.Context) (bool, error) {
	inputs := 0
	if s.file != nil {
		inputs = len(s.signalInputs())
	} else if err := s.load(ctx, s.Load, true); err != nil {
		return false, err
	} else {
		inputs = len(s.Inputs)
	}
	return inputs == 1 || isFolder(s.Input) || signal.KindOf(s.Input) == signal.NPZ, nil
}

// signalInputs returns a bare model's inputs that are neither fixed nor state.
func (s *session) signalInputs() []onnx.Port {
	states := slices.Collect(maps.Values(s.Load.ONNX.Carry))
	return slices.DeleteFunc(s.file.Inputs(), func(in onnx.Port) bool {
		return s.Load.ONNX.Set[in.Name] != nil || slices.Contains(states, in.Name)
	})
}

// forAllInputs notes that a fault lies with the command, so that a run on several files names it once.
func (s *session) forAllInputs(err error) error {
	s.common = err != nil
	return err
}

func (s *session) runMany(ctx context.Context, arguments []string, to Destination, do work) error {
	if to.Watcher != nil {
		return fault.New(fault.BadOption, "a picture shows one file; run --plot on each by itself")
	}
	folder := ""
	if namesFolder(to.Path, true) {
		folder = to.Path
	}
	inputs, leftOut := s.listInputs(arguments, folder)
	read := s.helperFiles()
	if folder != "" {
		read = append(read, leftOut...) // Nobody has named them, and they may be a recording's own labels.
	}
	for _, in := range inputs {
		read = append(read, in.path)
	}
	r := &manyRun{base: s, work: do, to: to, protected: identify(read), todo: make(chan *result, resultsAhead), cores: runtime.GOMAXPROCS(0)}
	var stems []string
	if folder != "" {
		stems = outputStems(arguments, inputs)
	} else if to.Path != "-" && r.protected.hasPath(to.Path) {
		return wouldReplace(to.Path)
	}
	report, err := newReport(s.Job, to, folder != "", len(inputs))
	if err != nil {
		return err
	}
	defer report.close()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	inOrder := make(chan *result, resultsAhead)
	var all sync.WaitGroup
	all.Go(func() {
		defer close(inOrder)
		defer close(r.todo)
		for i := 0; i < len(inputs) && ctx.Err() == nil; i++ {
			next := report.newResult(inputs[i])
			if stems != nil {
				next.stem = filepath.Join(folder, stems[i])
			}
			inOrder <- next
			r.todo <- next
		}
	})
	teams := min(r.cores, len(inputs), openFiles)
	r.teamSize = min(teamFiles, openFiles/teams, (len(inputs)+teams-1)/teams)
	if s.whole {
		teams, r.teamSize = 1, 1 // Each holds all of its file, and all that the model makes of it.
	}
	for range teams {
		all.Go(func() { (&team{run: r, batches: map[*pulse.Model]*pulse.Batch{}}).serve(ctx) })
	}
	err = report.collect(ctx, inOrder, cancel)
	all.Wait()
	return err
}

// runFile is a run on one file, whose lines and warnings wait in its result.
func (r *manyRun) runFile(ctx context.Context, m *member) (err error) {
	defer fault.Recover(&err)
	result, base, to := m.result, r.base, r.to
	s := &session{Job: base.Job, file: base.file, fileName: base.fileName, origin: base.origin, path: base.path, catchUp: new(func() {}), shelf: base.shelf, member: m}
	s.Input, s.More, s.Warn, s.Progress = result.path, nil, result.warn, result.advance
	to.Screen, to.Partial, to.TakesStdout, to.stem = &result.events, nil, nil, result.stem
	to.Show = func(w io.Writer, event pulse.Event, device string) error {
		if _, err := io.WriteString(w, linePrefix(result.path)); err != nil {
			return err
		}
		return r.to.Show(w, event, device)
	}
	if result.stem == "" {
		to.share = &result.table
	}
	if err := cmp.Or(result.err, ctx.Err()); err != nil {
		return err
	}
	if err := s.loadArrays(); err != nil {
		return err
	}
	err = r.work(s, ctx, to)
	result.common = s.common
	return err
}
