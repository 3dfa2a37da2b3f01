package importer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// Graph returns the model as a typed graph with a time axis on each input.
//
// A step model takes one frame at a time. An input with a time axis gives it the next steps along
// that, and outputs of the frame's size there are joined along it too. Any other input or output
// has one more axis in front, for time. So have the outputs of a window model.
func (f *File) Graph(opts Options) (g *pulse.Graph, err error) {
	defer f.format.Store().ReleaseRest()
	opts = f.withFraming(Resolve(f, opts))
	if err := f.checkNames(opts); err != nil {
		return nil, err
	}
	if len(opts.Carry) == 0 && opts.Window == 0 && !opts.stacked {
		opts = f.withOpenLengths(opts)
		g, err = f.sequence(opts)
	} else {
		g, err = f.framed(opts)
	}
	if err != nil {
		return nil, err
	}
	g.Identity = fmt.Sprintf("%x %v %d %d", f.Hash(), opts.Carry, opts.Window, opts.Hop)
	for _, source := range g.Sources() {
		g.Identity += fmt.Sprintf(" %q %v", source.Name, source.Fact)
	}
	for _, name := range slices.Sorted(maps.Keys(opts.Set)) {
		g.Identity += fmt.Sprintf(" %q %v %v", name, opts.Set[name].Floats, opts.Set[name].Ints)
	}
	if opts.Counts {
		g.Identity += " counts"
	}
	if sizes := f.givenSizes(opts); sizes != "" {
		// The first release left them out.
		pulse.SetEarlierIdentities(g, slices.Values([]string{g.Identity}))
		g.Identity += sizes
	}
	return g, nil
}

// givenSizes describes the shapes of state and fixed inputs that the file alone would not have given them.
func (f *File) givenSizes(opts Options) (text string) {
	for _, in := range f.Inputs() {
		if shape := opts.Shapes[in.Name]; shape != nil && !opts.isSignal(in.Name) && !slices.Equal(pulse.Sizes(shape...), OpenAsOne(in.Shape)) {
			text += fmt.Sprintf(" %q %v", in.Name, shape)
		}
	}
	return text
}

func (f *File) checkNames(opts Options) error {
	var known []string
	for _, in := range f.Inputs() {
		known = append(known, in.Name)
	}
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(opts.Axes)), slices.Sorted(maps.Keys(opts.Set)), slices.Sorted(maps.Keys(opts.Shapes))) {
		if !slices.Contains(known, name) {
			return fault.New(fault.UnknownName, "the model has no input %q; it has: %s", name, fault.Alternatives(name, known))
		}
	}
	if opts.stacked && opts.Window+opts.Hop > 0 {
		return fault.New(fault.BadOption, "the input is cut into frames already, so it takes no window or hop")
	}
	if opts.Window < 0 || opts.Hop < 0 || (opts.Hop > 0 && opts.Window == 0) {
		return fault.New(fault.BadOption, "a hop needs a window, and both must be positive")
	}
	return nil
}

// Fixed returns one call of a step or window model, for inputs of these shapes or values.
func (f *File) Fixed(shapes map[string][]int, set map[string]*pulse.Tensor) (*pulse.Graph, error) {
	return Body(f, Options{Shapes: shapes, Set: set})
}

// Body returns one call of a step or window model as a graph of fixed shapes, for Scan or
// submodel.Slide. Its sources are the signals and the state. opts.Shapes gives the shape of each signal's
// frame; otherwise the first takes one step.
func Body(f *File, opts Options) (*pulse.Graph, error) {
	defer f.format.Store().ReleaseRest()
	opts = Resolve(f, opts)
	if err := f.checkNames(opts); err != nil {
		return nil, err
	}
	stated, err := f.statedShapes(opts)
	if err != nil {
		return nil, err
	}
	if signals := f.signals(opts); len(signals) > 0 && opts.Shapes[signals[0].Name] == nil {
		if axis, timed := f.TimeAxis(signals[0].Name); timed {
			stated = stated.withSize([]inputAxis{{signals[0].Name, axis}}, 1)
		}
	}
	facts, err := f.settle(stated, opts)
	if err != nil {
		return nil, err
	}
	return f.buildCall(facts, opts)
}

func (f *File) signals(opts Options) []Port {
	return slices.DeleteFunc(f.Inputs(), func(in Port) bool { return !opts.isSignal(in.Name) })
}

func (f *File) sequence(opts Options) (*pulse.Graph, error) {
	stated, err := f.statedShapes(opts)
	if err != nil {
		return nil, err
	}
	clock := ""
	for _, in := range f.signals(opts) {
		shape := stated[in.Name]
		axis, err := axisOf(in, len(shape), opts)
		if err != nil || axis < 0 {
			return nil, f.noAxis(in, opts, err)
		}
		if err := f.checkClock(in, axis, clock, opts); err != nil {
			return nil, err
		}
		rate, unit := rateOf(in, axis)
		clock, shape[axis] = cmp.Or(clock, unit), sym.T().Times(rate)
		if length, given := opts.Lengths[in.Name]; given {
			shape[axis] = length
		}
	}
	facts, err := f.settle(stated, opts)
	if err != nil {
		return nil, err
	}
	return f.format.Build(facts, opts)
}

// checkClock refuses to assume that time axes with unlike names have one length.
func (f *File) checkClock(in Port, axis int, clock string, opts Options) error {
	_, unit := rateOf(in, axis)
	if _, named := opts.Axes[in.Name]; named || clock == "" || unit == "" || unit == clock {
		return nil
	}
	return f.noAxis(in, opts, fault.New(fault.NeedsAxis, "the time axis of input %q is %q, which is no multiple of %q; if they run together, say so with --axis %s=%d%s",
		in.Name, in.AxisNames[axis], clock, in.Name, axis, f.orSet(in, opts)))
}

// Eval computes the model once, with all its inputs known. It needs no time axis. Quantised outputs are
// counts if the inputs are.
func (f *File) Eval(inputs map[string]*pulse.Tensor) (map[string]*pulse.Tensor, error) {
	inputs = ByOwnNames(f.Inputs(), inputs)
	for _, in := range f.Inputs() {
		x := inputs[in.Name]
		if x == nil {
			return nil, fault.New(fault.InputShape, "input %q is missing; given are: %s", in.Name, fault.Alternatives(in.Name, slices.Collect(maps.Keys(inputs))))
		}
		if in.Shape != nil && len(in.Shape) != len(x.Shape) && x.Len() != 1 {
			return nil, fault.New(fault.InputShape, "input %q is %v, and the model takes %v", in.Name, x.Fact(), pulse.Fact{Type: in.Type, Shape: in.Shape})
		}
	}
	opts := Options{Set: inputs, Counts: AreCounts(f, inputs)}
	stated, err := f.statedShapes(opts)
	if err != nil {
		return nil, err
	}
	constants, err := f.settle(stated, opts)
	if err != nil {
		return nil, err
	}
	// Small inputs may be shapes or axes, so they are constants. The others are sources, so that
	// memory is freed along the way, unless the graph's shapes or branches turn out to depend on them.
	const small = 64
	facts, values := map[string]pulse.Fact{}, map[string]*pulse.Tensor{}
	for name, fact := range constants {
		values[name] = fact.Value
		if inputs[name].Len() > small {
			fact.Value = nil
		}
		facts[name] = fact
	}
	g, err := f.format.Build(facts, opts)
	if errors.Is(err, fault.ModelTooLarge) {
		return f.evalAlongTime(inputs, opts, err)
	} else if err != nil {
		g, err = f.format.Build(constants, opts)
	}
	if err != nil {
		return nil, err
	}
	return g.Eval(values)
}

// evalAlongTime is Eval with a symbolic length, for a model whose loops are too long to unroll. If the
// model has no such form, it returns the error that it is given.
func (f *File) evalAlongTime(inputs map[string]*pulse.Tensor, opts Options, tooLarge error) (map[string]*pulse.Tensor, error) {
	opts.Set, opts.Shapes = maps.Clone(inputs), map[string][]int{}
	for _, in := range f.Inputs() {
		if _, timed := f.TimeAxis(in.Name); timed {
			delete(opts.Set, in.Name)
			opts.Shapes[in.Name] = inputs[in.Name].Shape
		}
	}
	g, err := f.sequence(opts)
	if err != nil {
		return nil, tooLarge
	}
	return g.Eval(inputs)
}

// AreCounts reports whether the arrays give integers for a quantised input, and floats for none.
func AreCounts(f *File, arrays map[string]*pulse.Tensor) (counts bool) {
	for _, in := range f.Inputs() {
		if x := arrays[in.Name]; x != nil && in.Quantised() {
			if x.Type == pulse.Float32 {
				return false
			}
			counts = true
		}
	}
	return counts
}
