package flow

import (
	"slices"
	"strconv"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/sym"
)

// frame returns the model's input that takes, at each step, the next place along the first axis of a wire.
func (s *scanning) frame(steps *pulse.Wire) *pulse.Wire {
	s.frames = append(s.frames, steps)
	if s.g.Err() != nil {
		return s.model.Fail(s.g.Err())
	}
	return s.model.Source("frame"+strconv.Itoa(len(s.frames)), pulse.Fact{Type: steps.Type, Shape: steps.Shape[1:]})
}

// state returns the model's input that starts as initial, and then is what carry names.
func (s *scanning) state(name string, initial *pulse.Wire) *pulse.Wire {
	s.states = append(s.states, initial)
	return s.model.Source(name, pulse.Fact{Type: initial.Type, Shape: initial.Shape})
}

func (s *scanning) carry(name string, next *pulse.Wire) {
	s.pairs["next "+name] = name
	s.model.Output("next "+name, next)
}

// window returns the model's input that holds span places along a wire's time axis, from first(step) on.
func (s *scanning) window(w *pulse.Wire, first pulse.Dim, span int) *pulse.Wire {
	axis := w.TimeAxis()
	last := sym.Compose(sym.RunningMax(first), s.steps.Plus(-1).Max(zero)).Plus(span - 1)
	s.g.Add(tensor.Require(sym.Choose(s.steps.Plus(-1), w.Shape[axis].Sub(last).Plus(-1), zero), "all the steps that its body reads and writes"))
	frames := tensor.FramesOp{Axis: axis, Window: plan.Window{Index: first, Size: span, Dilation: 1}, Length: s.steps}
	return s.frame(w.Then(frames).Then(tensor.MoveAxis(axis, 0)))
}

// open gives the model its window of a buffer.
func (s *scanning) open(variable *pulse.Wire, b buffer, name string) {
	axis, initial := variable.TimeAxis(), s.initial[variable]
	window := s.window(initial, sym.T().Times(b.count).Plus(b.first), b.count)
	if b.before > 0 {
		window = s.state(name, initial.Then(tensor.Slice(axis, b.first-b.before, b.first, 1))).Then(tensor.Concat(axis), window)
	}
	s.copies[variable], s.windows[variable] = window, b.first-b.before
}

// close takes the window as a step leaves it, keeps what the next step reads, and returns what this one wrote.
func (s *scanning) close(window *pulse.Wire, axis int, b buffer, name string) *pulse.Wire {
	if b.before == 0 {
		return window
	}
	s.carry(name, window.Then(tensor.Slice(axis, b.count, tensor.End, 1)))
	return window.Then(tensor.Slice(axis, b.before, tensor.End, 1))
}

// copyOf returns what stands in the model for a wire of the loop's body.
func (s *scanning) copyOf(w *pulse.Wire) (*pulse.Wire, error) {
	switch {
	case s.copies[w] != nil:
	case w.Value != nil:
		s.copies[w] = s.model.Const(w.Value)
	case s.isCounter(w):
		rises := s.g.Add(tensor.Range(s.steps)).Then(tensor.Mul(), s.g.Const(pulse.Ints([]int64{s.counters[w]})))
		values := rises.Then(tensor.Cast(w.Type)).Then(tensor.Add(), s.initial[w].Then(tensor.Reshape()))
		s.copies[w] = s.frame(values).Then(tensor.Reshape(w.Shape...))
	case s.inside[w]:
		if err := s.copyNode(w.Node); err != nil {
			return nil, err
		}
	case isTimed(w):
		return nil, fault.New(fault.Unbounded, "each step takes all of %v, which is as long as the signal", w.Fact)
	default:
		s.copies[w] = s.frame(w.Then(tensor.Expand(slices.Insert(slices.Clone(w.Shape), 0, s.steps)...)))
	}
	return s.copies[w], s.model.Err()
}

func (s *scanning) copyNode(n *pulse.Node) (err error) {
	in := make([]*pulse.Wire, len(n.Inputs))
	if isTimed(n.Inputs[0]) {
		if err := s.enterTime(n, in); err != nil {
			return err
		}
	} else if slices.ContainsFunc(n.Outputs, isTimed) || readsLength(n.Op) {
		return refusal(n, "depends on the length of the whole signal")
	}
	for i, w := range n.Inputs {
		if in[i] == nil && isTimed(w) {
			return refusal(n, "takes the whole signal at every step")
		} else if in[i] == nil {
			in[i], err = s.copyOf(w)
			if err != nil {
				return err
			}
		}
	}
	s.model.Label(n.Name)
	for i, out := range s.model.AddAll(n.Op, in...) {
		s.copies[n.Outputs[i]] = out
	}
	return nil
}

// enterTime narrows a node's first input, which has a time axis, to a window, and fits the node's indices to that.
func (s *scanning) enterTime(n *pulse.Node, in []*pulse.Wire) (err error) {
	data := n.Inputs[0]
	if s.inside[data] {
		in[0], err = s.copyOf(data)
		if err != nil {
			return err
		}
		if _, transposes := n.Op.(tensor.TransposeOp); transposes || writes(n.Op) {
			s.windows[n.Outputs[0]] = s.windows[data]
		}
		if len(n.Inputs) == 1 && isTimed(n.Outputs[0]) {
			return nil // Of the nodes that read a buffer, only a transpose has no indices.
		}
	}
	a, err := s.known.accessOf(n)
	switch {
	case err != nil:
		return err
	case s.inside[data]:
		in[1] = s.model.Const(a.from(int(a.first.At(0)) - s.windows[data]))
	case writes(n.Op):
		return refusal(n, "writes into a copy of the whole signal at every step")
	default:
		in[0], in[1] = s.window(data, a.first, a.span), s.model.Const(a.indices)
	}
	return nil
}
