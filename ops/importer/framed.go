package importer

import (
	"cmp"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/submodel"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// A frame is what a step or window model takes of one signal.
type frame struct {
	name       string
	fact       pulse.Fact
	axis, size int // the axis is -1 if frames are stacked in front
}

type stateWidener interface {
	WidenState(facts map[string]pulse.Fact, opts Options)
}

// framed wraps a step or window model.
func (f *File) framed(opts Options) (*pulse.Graph, error) {
	frames, facts, err := f.frames(opts)
	if err != nil {
		return nil, err
	}
	// State passes no port, so it may have a type that ports cannot.
	if format, widens := f.format.(stateWidener); widens {
		format.WidenState(facts, opts)
	}
	body, err := f.buildCall(facts, opts)
	if err != nil {
		return nil, err
	}
	g := pulse.NewGraph()
	size, hop := frames[0].size, cmp.Or(opts.Hop, frames[0].size)
	var unit int64 // the units of T in a frame
	for _, each := range frames {
		unit = sym.GCD(unit, int64(each.size))
		if int64(each.size)*int64(hop)%int64(size) != 0 {
			return nil, fault.New(fault.BadOption, "a hop of %d in %d is no whole number of the %d steps of input %q", hop, size, each.size, each.name)
		}
	}
	g.Label("model")
	defer g.Label("")
	signals := make([]*pulse.Wire, len(frames))
	for i, each := range frames {
		signals[i] = g.Source(each.name, each.signal(sym.T().Times(each.size/int(unit))))
	}
	if len(opts.Carry) == 0 && !opts.stacked && !HasVariables(f) {
		for i, w := range g.AddAll(submodel.Slide(body, frames[0].axis, tensor.Framing{Size: size, Hop: hop}), signals...) {
			g.Output(body.Outputs()[i].Name, w)
		}
		return g, g.Err()
	}
	for i, each := range frames {
		if each.axis >= 0 {
			framing := tensor.Framing{Size: each.size, Hop: int(int64(each.size) * int64(hop) / int64(size))}
			signals[i] = signals[i].Then(tensor.Frames(each.axis, framing)).Then(tensor.MoveAxis(each.axis, 0))
		}
	}
	for _, out := range Scan(f, body, opts, 0, signals...) {
		if opts.Window == 0 && g.Err() == nil {
			out.Wire = frames[0].joined(out.Wire)
		}
		g.Output(out.Name, out.Wire)
	}
	return g, g.Err()
}

// frames returns what the model takes of each signal at a time, and the facts of all its inputs.
func (f *File) frames(opts Options) (frames []frame, facts map[string]pulse.Fact, err error) {
	stated, err := f.statedShapes(opts)
	if err != nil {
		return nil, nil, err
	}
	for _, in := range f.signals(opts) {
		next, err := f.frameOf(in, OpenAsOne(stated[in.Name]), opts, frames)
		if err != nil {
			return nil, nil, err
		}
		frames = append(frames, next)
		if next.axis >= 0 {
			stated[in.Name][next.axis] = sym.Const(next.size)
		}
	}
	if frames == nil {
		return nil, nil, fault.New(fault.NeedsCarry, "every input is state or fixed, so none is left for the signal")
	}
	for name, shape := range stated {
		if axis := slices.Index(shape, sym.T()); axis >= 0 {
			stated[name][axis] = sym.Const(frames[0].size)
		}
	}
	facts, err = f.settle(stated, opts)
	for i := range frames {
		frames[i].fact = facts[frames[i].name]
	}
	return frames, facts, err
}

func (f *File) frameOf(in Port, shape []pulse.Dim, opts Options, before []frame) (frame, error) {
	if opts.stacked {
		return frame{name: in.Name, axis: -1, size: 1}, nil
	}
	axis, err := axisOf(in, len(shape), opts)
	if window := sym.Const(opts.Window); err == nil && axis < 0 && opts.Window > 0 {
		axis = slices.Index(shape, window)
		if axis < 0 || !TakesFrames(f) && slices.Contains(shape[axis+1:], window) {
			return frame{}, f.noAxis(in, opts, nil)
		}
	}
	if err != nil {
		return frame{}, f.noAxis(in, opts, err)
	} else if axis < 0 {
		return frame{name: in.Name, axis: -1, size: 1}, nil
	}
	size, fixed := shape[axis].Int()
	symbolic := !fixed || axis >= len(in.Shape) || !in.Shape[axis].Known()
	rate, _ := rateOf(in, axis)
	switch {
	case before == nil && opts.Window > 0:
		if !symbolic && size != opts.Window {
			return frame{}, fault.New(fault.BadOption, "the window is %d, and input %q takes %d steps along axis %d", opts.Window, in.Name, size, axis)
		}
		size = opts.Window
	case symbolic && before != nil:
		leadRate, clock := rateOf(f.signals(opts)[0], before[0].axis)
		if err := f.checkClock(in, axis, clock, opts); err != nil {
			return frame{}, err
		} else if before[0].size*rate%leadRate != 0 {
			return frame{}, fault.New(fault.BadOption, "%d steps of input %q are no whole number of steps of %q; make the window a multiple of %d", before[0].size, before[0].name, in.Name, leadRate)
		}
		size = before[0].size * rate / leadRate
	case symbolic:
		size = rate
	}
	return frame{name: in.Name, axis: axis, size: size}, nil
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
	return steps.Then(tensor.MoveAxis(0, f.axis)).Then(tensor.Reshape(shape...))
}
