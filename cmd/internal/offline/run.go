package offline

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/feed"
	"github.com/pulsed/pulsed/stream/signal"
)

const phrasesCapped = "some phrases are left out, since they are past the cap; raise the stage's max_matches"

// Stream runs a job in pulses of size steps of the first input. If that is 0, it takes the quickest pulse, and
// a shorter one whenever a pipe has no more.
func Stream(ctx context.Context, job Job, size int, to Destination) error {
	job.size = size
	return runEach(ctx, job, to, (*session).stream)
}

func (s *session) stream(ctx context.Context, to Destination) error {
	if err := s.open(ctx, true); err != nil {
		return err
	}
	s.readAhead()
	defer s.source.close()
	if err := s.readSettings(); err != nil {
		return err
	}
	out, err := s.createWriter(to, s.source.rate())
	if err != nil {
		return err
	}
	defer out.abort()
	if s.log != nil {
		return s.streamLog(ctx, to, out)
	}

	feeder, err := s.newFeeder("", out)
	if err != nil {
		return err
	}
	work, fed := s.working(ctx), false
	warnOfCap := sync.OnceFunc(func() { s.Warn(phrasesCapped) })
	*s.catchUp = func() {
		s.drainEarly(feeder)
		out.pass()
	}
	err = s.each(work, func(rows []*pulse.Tensor) error {
		to.showInput(rows)
		fed = fed || rows[0].Shape[0] > 0
		err := s.feed(work, feeder, rows)
		out.pass()
		if feeder.Capped() > 0 {
			warnOfCap()
		}
		return cmp.Or(err, out.err)
	})
	if err != nil && ctx.Err() == nil {
		_ = feeder.Drain() // What came before the fault is still shown.
	}
	if err != nil && ctx.Err() == nil && slices.ContainsFunc(s.out, func(port pulse.Port) bool { return port.Captions }) {
		_ = feeder.Flush() // So are the last words, and err says more.
	}
	if err != nil {
		return err
	}
	err = feeder.Flush()
	if s.live != nil && ctx.Err() != nil && errors.Is(err, fault.InputLength) {
		s.Warn("the last steps are left out: " + fault.Text(err)) // Nobody can time an interrupt to suit the model.
	} else if err != nil {
		return err
	}
	if feeder.Capped() > 0 {
		warnOfCap()
	}
	return s.finish(ctx, out, fed)
}

// Whole evaluates a job's model once, on all of its input. The model need not be able to stream.
func Whole(ctx context.Context, job Job, to Destination) error {
	job.whole = true
	return runEach(ctx, job, to, (*session).evaluate)
}

func (s *session) evaluate(ctx context.Context, to Destination) error {
	options := s.Load.ONNX
	if s.file != nil && (len(s.Load.Taps) > 0 || len(s.Load.Overrides) > 0) {
		return s.forAllInputs(fault.New(fault.BadOption, "%s is a bare model, which has no stages to tap or override", s.Job.Model))
	}
	// Arrays need no time axis. It is still looked for where the output's form has a use for it.
	plain := s.file != nil && s.arrays != nil && len(options.Carry) == 0 && options.Window == 0 && to.Watcher == nil
	if kind := to.kind(); plain && !s.takesFrames() && (kind == signal.NPZ || kind == signal.NPY) {
		return s.evaluateFile(ctx, to)
	}
	if err := s.open(ctx, false); err != nil && plain {
		return s.evaluateFile(ctx, to)
	} else if err != nil {
		return err
	}
	defer s.source.close()
	return s.evaluateGraph(ctx, to)
}

func (s *session) evaluateFile(ctx context.Context, to Destination) error {
	var known []string
	for _, in := range s.file.Inputs() {
		known = append(known, in.Name)
	}
	for _, name := range slices.Concat(sortedNames(s.Load.ONNX.Set), slices.Sorted(maps.Keys(s.Load.ONNX.Shapes))) {
		if !slices.Contains(known, name) {
			return fault.New(fault.UnknownName, "the model has no input %q; it has: %s", name, fault.Alternatives(name, known))
		}
	}
	inputs := maps.Clone(s.arrays)
	for name, value := range s.Load.ONNX.Set {
		inputs[name] = filled(value, s.Load.ONNX.Shapes[name])
	}
	results, err := Await(ctx, func() (map[string]*pulse.Tensor, error) { return s.file.Eval(inputs) })
	if err != nil {
		return fault.Wrap(err, fault.InputShape, "with the arrays of %s", s.Input)
	}
	s.Pipeline, s.out = nil, nil
	for _, out := range s.file.Outputs() {
		x := results[out.Name]
		s.out = append(s.out, pulse.Port{Name: out.Name, Type: x.Type, Row: x.Shape, Axis: -1, Per: 1})
	}
	out, err := s.createWriter(to, 0)
	if err != nil {
		return err
	}
	defer out.abort()
	for i, port := range s.out {
		out.receive(asOutput(i, feed.TimeMajor(results[port.Name], -1)))
	}
	return out.commit()
}

// filled gives a value of --set the shape of --shape, where that is fixed and fits.
func filled(value *pulse.Tensor, shape []int) *pulse.Tensor {
	if shape == nil || slices.Contains(shape, pulse.Time) {
		return value
	}
	g := pulse.NewGraph()
	op := tensor.Reshape(pulse.Sizes(shape...)...)
	if value.Len() == 1 {
		op = tensor.Expand(pulse.Sizes(shape...)...)
	}
	return cmp.Or(g.Const(value).Then(op).Value, value)
}

func (s *session) evaluateGraph(ctx context.Context, to Destination) error {
	work := s.working(ctx)
	rows, err := s.readAll(work, true)
	if err != nil {
		return err
	}
	results, err := Await(work, func() ([]*pulse.Tensor, error) { return feed.Whole(s.Graph, rows) })
	if err != nil {
		return err
	}
	for i, x := range results {
		s.out[i].Row = x.Shape[1:] // which may depend on the length, in a model that cannot stream
	}
	out, err := s.createWriter(to, s.source.rate())
	if err != nil {
		return err
	}
	defer out.abort()
	to.showInput(rows)
	for i, x := range results {
		if x.Type != pulse.Events {
			out.receive(asOutput(i, x))
			continue
		}
		for _, event := range feed.Events(x, s.Graph.Outputs()[i].Wire.Labels) {
			out.receive(pulse.Output{Port: i, Event: event})
		}
	}
	return s.finish(ctx, out, rows[0].Shape[0] > 0)
}

// Await returns the result of work, unless ctx ends first. It suits plain evaluation, which cannot be
// stopped, in a command that exits next.
func Await[T any](ctx context.Context, work func() (T, error)) (T, error) {
	var result, none T
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer fault.Recover(&err)
		result, err = work()
	}()
	select {
	case <-done:
		return result, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
