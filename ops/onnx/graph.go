package onnx

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/sym"
	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/pulse"
)

// Options say how a model meets a signal. With none, it is a sequence model whose inputs each have
// one symbolic axis that is not a batch.
type Options struct {
	// Axes names the time axis of inputs.
	Axes map[string]int
	// Set fixes inputs. One value fills the input's declared shape. For state, it is the initial value.
	Set map[string]*pulse.Tensor
	// Shapes overrides the declared shapes of inputs, but for their time axes.
	Shapes map[string][]int
	// Lengths gives the time axes of a sequence model's inputs other lengths than T, for a graph that
	// is to be inlined after ops that change the length.
	Lengths map[string]pulse.Dim
	// Carry makes it a step model: it maps each output that is state to the input that it returns to.
	Carry map[string]string
	// Window makes it a window model, run on so many steps of the first input at a time, every Hop steps.
	// Hop defaults to the window.
	Window, Hop int
}

// Graph returns the model as a typed graph with a time axis on each input.
//
// A step model takes one frame at a time. An input with a time axis gives it the next steps along
// that, and outputs of the frame's size there are joined along it too. Any other input or output
// has one more axis in front, for time. So have the outputs of a window model.
func (f *File) Graph(opts Options) (g *pulse.Graph, err error) {
	if err := f.checkNames(opts); err != nil {
		return nil, err
	}
	if len(opts.Carry) == 0 && opts.Window == 0 {
		g, err = f.sequence(opts)
	} else {
		g, err = f.framed(opts)
	}
	if err != nil {
		return nil, err
	}
	g.Identity = fmt.Sprintf("%x %v %d %d", f.hash, opts.Carry, opts.Window, opts.Hop)
	for _, source := range g.Sources() {
		g.Identity += fmt.Sprintf(" %q %v", source.Name, source.Fact)
	}
	for _, name := range slices.Sorted(maps.Keys(opts.Set)) {
		g.Identity += fmt.Sprintf(" %q %v %v", name, opts.Set[name].Floats, opts.Set[name].Ints)
	}
	return g, nil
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
	if opts.Window < 0 || opts.Hop < 0 || (opts.Hop > 0 && opts.Window == 0) {
		return fault.New(fault.BadOption, "a hop needs a window, and both must be positive")
	}
	return nil
}

// fixedFact returns an input's fact with 1 for each size that is still open, and its value if it is set.
func fixedFact(in Port, opts Options) (pulse.Fact, error) {
	fact := pulse.Fact{Type: in.Type, Shape: slices.Clone(in.Shape)}
	if shape, given := opts.Shapes[in.Name]; given {
		fact.Shape = append([]pulse.Dim{}, pulse.Sizes(shape...)...)
	}
	for i, d := range fact.Shape {
		if _, fixed := d.Int(); !fixed {
			fact.Shape[i] = one
		}
	}
	value := opts.Set[in.Name]
	switch {
	case in.Type == 0:
		return fact, fault.New(fault.Unsupported, "input %q is not a tensor of float32, int64, int32 or bool", in.Name)
	case value == nil && fact.Shape == nil:
		return fact, fault.New(fault.NeedsAxis, "input %q has no declared shape; export the model with one", in.Name)
	case value == nil:
		return fact, nil
	}
	g := pulse.NewGraph()
	w := g.Const(value).Then(ops.Cast(in.Type))
	if value.Len() == 1 && fact.Shape != nil {
		w = w.Then(ops.Reshape()).Then(ops.Expand(fact.Shape...))
	} else if len(value.Shape) == 1 && len(fact.Shape) > 1 {
		w = w.Then(ops.Reshape(fact.Shape...))
	}
	return w.Fact, fault.Wrap(g.Err(), fault.InputShape, "the value for input %q, which is %v", in.Name, fact)
}

// Fixed returns the model as a graph of fixed shapes, for ops.Scan or ops.Slide. A size that is
// symbolic, and not in shapes, is 1.
func (f *File) Fixed(shapes map[string][]int, set map[string]*pulse.Tensor) (*pulse.Graph, error) {
	opts, facts := Options{Shapes: shapes, Set: set}, map[string]pulse.Fact{}
	err := f.checkNames(opts)
	for _, in := range f.Inputs() {
		if err == nil {
			facts[in.Name], err = fixedFact(in, opts)
		}
	}
	if err != nil {
		return nil, err
	}
	return f.build(facts)
}

func (f *File) sequence(opts Options) (*pulse.Graph, error) {
	facts, clock := map[string]pulse.Fact{}, ""
	for _, in := range f.Inputs() {
		fact, err := fixedFact(in, opts)
		if err != nil {
			return nil, err
		}
		if facts[in.Name] = fact; fact.Value != nil {
			continue
		}
		axis, err := axisOf(in, len(fact.Shape), opts)
		if err != nil || axis < 0 {
			return nil, f.noAxis(in, opts, err)
		}
		rate, unit := rateOf(in, axis)
		if _, named := opts.Axes[in.Name]; !named && clock != "" && unit != "" && unit != clock {
			return nil, fault.New(fault.NeedsAxis, "the time axis of input %q is %q, which is no multiple of %q; if they run together, say so with --axis %s=%d",
				in.Name, in.AxisNames[axis], clock, in.Name, axis)
		} else if clock == "" {
			clock = unit
		}
		fact.Shape[axis] = sym.T().Times(rate)
		if length, given := opts.Lengths[in.Name]; given {
			fact.Shape[axis] = length
		}
	}
	return f.build(facts)
}

// Eval computes the model once, with all its inputs known. It needs no time axis.
func (f *File) Eval(inputs map[string]*pulse.Tensor) (map[string]*pulse.Tensor, error) {
	// Small inputs may be shapes or axes, so they are constants. The others are sources, so that
	// memory is freed along the way, unless the graph's shapes turn out to depend on them.
	const small = 64
	facts, constants, values := map[string]pulse.Fact{}, map[string]pulse.Fact{}, map[string]*pulse.Tensor{}
	for _, in := range f.Inputs() {
		x := inputs[in.Name]
		if x == nil {
			return nil, fault.New(fault.InputShape, "input %q is missing; given are: %s", in.Name, fault.Alternatives(in.Name, slices.Collect(maps.Keys(inputs))))
		}
		if in.Shape != nil && len(in.Shape) != len(x.Shape) && x.Len() != 1 {
			return nil, fault.New(fault.InputShape, "input %q is %v, and the model takes %v", in.Name, x.Fact(), pulse.Fact{Type: in.Type, Shape: in.Shape})
		}
		fact, err := fixedFact(in, Options{Set: inputs})
		if err != nil {
			return nil, err
		}
		if constants[in.Name], values[in.Name] = fact, fact.Value; x.Len() > small {
			fact.Value = nil
		}
		facts[in.Name] = fact
	}
	g, err := f.build(facts)
	if errors.Is(err, fault.NotConstant) {
		g, err = f.build(constants)
	}
	if err != nil {
		return nil, err
	}
	return g.Eval(values)
}
