package onnx

import (
	"cmp"
	"maps"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/sym"
	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/pulse"
)

// A frame is what a step or window model takes of one signal.
type frame struct {
	name       string
	fact       pulse.Fact
	axis, size int // the axis is -1 if frames are stacked in front
}

// framed wraps a step or window model.
func (f *File) framed(opts Options) (*pulse.Graph, error) {
	g, facts, states := pulse.NewGraph(), map[string]pulse.Fact{}, slices.Collect(maps.Values(opts.Carry))
	var frames []frame
	var initial []*pulse.Wire
	for _, in := range f.Inputs() {
		fact, err := fixedFact(in, opts)
		switch {
		case err != nil:
			return nil, err
		case slices.Contains(states, in.Name):
			start := g.Const(cmp.Or(fact.Value, pulse.NewTensor(fact.Type))).Then(ops.Expand(fact.Shape...))
			initial, fact.Value = append(initial, start), nil
		case fact.Value == nil:
			next, err := f.frameOf(in, fact, opts, frames)
			if err != nil {
				return nil, err
			}
			frames, fact = append(frames, next), next.fact
		}
		facts[in.Name] = fact
	}
	if frames == nil {
		return nil, fault.New(fault.NeedsCarry, "every input is state or fixed, so none is left for the signal")
	}
	body, err := f.build(facts)
	if err != nil {
		return nil, err
	}
	size, hop := frames[0].size, cmp.Or(opts.Hop, frames[0].size)
	var unit int64 // the units of T in a frame
	for _, each := range frames {
		if unit = sym.GCD(unit, int64(each.size)); int64(each.size)*int64(hop)%int64(size) != 0 {
			return nil, fault.New(fault.BadOption, "a hop of %d in %d is no whole number of the %d steps of input %q", hop, size, each.size, each.name)
		}
	}
	g.Label("model")
	defer g.Label("")
	signals := make([]*pulse.Wire, len(frames))
	for i, each := range frames {
		signals[i] = g.Source(each.name, each.signal(sym.T().Times(each.size/int(unit))))
	}
	if len(opts.Carry) == 0 {
		for i, w := range g.AddAll(ops.Slide(body, frames[0].axis, ops.Framing{Size: size, Hop: hop}), signals...) {
			g.Output(body.Outputs()[i].Name, w)
		}
		return g, g.Err()
	}
	for i, each := range frames {
		if each.axis >= 0 {
			signals[i] = signals[i].Then(ops.Frames(each.axis, ops.Framing{Size: each.size, Hop: each.size * hop / size})).Then(ops.MoveAxis(each.axis, 0))
		}
	}
	results := g.AddAll(ops.Scan(body, ops.Carry{Pairs: opts.Carry}), append(signals, initial...)...)
	for _, out := range body.Outputs() {
		if _, carried := opts.Carry[out.Name]; !carried && g.Err() == nil {
			result := results[0]
			if opts.Window == 0 {
				result = frames[0].joined(result)
			}
			g.Output(out.Name, result)
			results = results[1:]
		}
	}
	return g, g.Err()
}

func (f *File) frameOf(in Port, fact pulse.Fact, opts Options, before []frame) (frame, error) {
	axis, err := axisOf(in, len(fact.Shape), opts)
	if window := sym.Const(opts.Window); err == nil && axis < 0 && opts.Window > 0 {
		if axis = slices.Index(fact.Shape, window); axis < 0 || slices.Contains(fact.Shape[axis+1:], window) {
			return frame{}, f.noAxis(in, opts, nil)
		}
	}
	if err != nil || axis < 0 {
		return frame{in.Name, fact, -1, 1}, err
	}
	size, _ := fact.Shape[axis].Int()
	symbolic := axis >= len(in.Shape) || !in.Shape[axis].Known()
	rate, _ := rateOf(in, axis)
	switch {
	case before == nil && opts.Window > 0:
		if !symbolic && size != opts.Window {
			return frame{}, fault.New(fault.BadOption, "the window is %d, and input %q takes %d steps along axis %d", opts.Window, in.Name, size, axis)
		}
		size = opts.Window
	case symbolic && before != nil:
		lead := f.Inputs()[slices.IndexFunc(f.Inputs(), func(v Port) bool { return v.Name == before[0].name })]
		leadRate, _ := rateOf(lead, before[0].axis)
		size = max(before[0].size*rate/leadRate, 1)
	case symbolic:
		size = rate
	}
	fact.Shape = slices.Clone(fact.Shape)
	fact.Shape[axis] = sym.Const(size)
	return frame{in.Name, fact, axis, size}, nil
}

// signal returns the fact of the whole signal that the frames are cut from.
func (f frame) signal(length pulse.Dim) pulse.Fact {
	shape := slices.Clone(f.fact.Shape)
	if f.axis < 0 {
		shape = slices.Insert(shape, 0, length)
	} else {
		shape[f.axis] = length
	}
	return pulse.Fact{Type: f.fact.Type, Shape: shape}
}

// joined lays the steps of an output end to end, if it is shaped like the frame along time.
func (f frame) joined(steps *pulse.Wire) *pulse.Wire {
	shape := slices.Clone(steps.Shape[1:])
	if f.axis < 0 || len(shape) != len(f.fact.Shape) || shape[f.axis] != f.fact.Shape[f.axis] {
		return steps
	}
	shape[f.axis] = steps.Shape[0].Times(f.size)
	return steps.Then(ops.MoveAxis(0, f.axis)).Then(ops.Reshape(shape...))
}
