package submodel

import (
	"cmp"
	"maps"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/pulsing"
)

// Carry says how a step model's state passes from one step to the next.
type Carry struct {
	// Pairs maps each output that is state to the input that takes it at the next step.
	Pairs map[string]string
	// ResetEvery, if not 0, returns to the initial state after so many steps.
	ResetEvery int
}

// Scan runs a step model, a graph of fixed shapes, once per place along the first axis of its inputs.
//
// Its inputs are those of the model that are not state, each with a time axis in front, and so are
// its outputs. The state starts as zeros, or as further inputs in the order of the model's.
// The model must not be changed afterwards.
func Scan(model *pulse.Graph, carry Carry) pulse.Op {
	s := &ScanOp{model: model, Period: carry.ResetEvery, Feeds: map[string]int{}}
	sources, outputs := model.Sources(), model.Outputs()
	for i, out := range outputs {
		if input, carried := carry.Pairs[out.Name]; carried {
			s.Feeds[input] = i
		} else {
			s.Results = append(s.Results, i)
		}
	}
	for i, source := range sources {
		if _, carried := s.Feeds[source.Name]; carried {
			s.states = append(s.states, i)
		} else {
			s.frames = append(s.frames, i)
		}
	}
	s.err = cmp.Or(model.Verify(), s.check(carry.Pairs))
	return s
}

// ScanOp is the op of Scan.
type ScanOp struct {
	model          *pulse.Graph
	frames, states []int          // among the model's sources
	Results        []int          // among its outputs
	Feeds          map[string]int // the output for each state input
	Period         int
	Window         *Windowing // nil unless Slide made it
	err            error
}

func (*ScanOp) Name() string   { return "Scan" }
func (s *ScanOp) Outputs() int { return len(s.Results) }
func (*ScanOp) TakesNarrow()   {}

func (s *ScanOp) check(pairs map[string]string) error {
	var inputs, outputs []string
	sources, terminals := s.model.Sources(), s.model.Outputs()
	for _, source := range sources {
		inputs = append(inputs, source.Name)
		if source.TimeAxis() >= 0 {
			return opkit.BadShape("a step model has fixed shapes, and input %q is %v", source.Name, source.Fact)
		}
	}
	for _, out := range terminals {
		outputs = append(outputs, out.Name)
	}
	for _, output := range slices.Sorted(maps.Keys(pairs)) {
		from, to := slices.Index(outputs, output), slices.Index(inputs, pairs[output])
		switch {
		case from < 0:
			return fault.New(fault.NeedsCarry, "there is no output %q to carry; there are: %s", output, fault.Alternatives(output, outputs))
		case to < 0:
			return fault.New(fault.NeedsCarry, "there is no input %q to carry into; there are: %s", pairs[output], fault.Alternatives(pairs[output], inputs))
		case s.Feeds[pairs[output]] != from:
			return fault.New(fault.NeedsCarry, "two outputs are carried into input %q", pairs[output])
		case terminals[from].Wire.Type != sources[to].Type || !slices.Equal(terminals[from].Wire.Shape, sources[to].Shape):
			return fault.New(fault.NeedsCarry, "output %q is %v, and input %q is %v", output, terminals[from].Wire.Fact, pairs[output], sources[to].Fact)
		}
	}
	if len(s.frames) == 0 || len(s.Results) == 0 || s.Period < 0 {
		return fault.New(fault.NeedsCarry, "a step model needs an input and an output that are not state")
	}
	return nil
}

func (s *ScanOp) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	if s.err != nil {
		return nil, s.err
	}
	sources, outputs := s.model.Sources(), s.model.Outputs()
	if len(t.In) != len(s.frames) && len(t.In) != len(sources) {
		return nil, opkit.CheckArity(t.In, len(s.frames), len(s.frames))
	}
	for i, in := range t.In {
		source, shape := sources[slices.Concat(s.frames, s.states)[i]], in.Shape
		if i < len(s.frames) && len(shape) > 0 {
			if err := t.Same(t.In[0].Shape[0], shape[0]); err != nil {
				return nil, err
			}
			shape = shape[1:]
		}
		if in.Type != source.Type || !slices.Equal(shape, source.Shape) || len(t.In[0].Shape) == 0 {
			return nil, opkit.BadShape("the model's input %q takes steps of %v", source.Name, source.Fact)
		}
	}
	var facts []pulse.Fact
	for _, i := range s.Results {
		facts = append(facts, opkit.OneOutput(outputs[i].Wire.Type, slices.Concat(t.In[0].Shape[:1], outputs[i].Wire.Shape)...)...)
	}
	return facts, nil
}

func (s *ScanOp) Eval(c *pulse.Call) error {
	sources, outputs := s.model.Sources(), s.model.Outputs()
	feed := map[string]*pulse.Tensor{}
	for step := range c.In[0].Shape[0] {
		for i, at := range s.states {
			if name := sources[at].Name; step == 0 || (s.Period > 0 && step%s.Period == 0) {
				feed[name] = pulse.NewTensor(sources[at].Type, opkit.StaticShape(sources[at])...)
				if len(c.In) > len(s.frames) {
					feed[name] = c.In[len(s.frames)+i]
				}
			}
		}
		for i, at := range s.frames {
			frame := pulse.NewTensor(c.In[i].Type, c.In[i].Shape[1:]...)
			opkit.CopyElements(frame, 0, c.In[i], step*frame.Len(), frame.Len())
			feed[sources[at].Name] = frame
		}
		results, err := s.model.Eval(feed)
		if err != nil {
			return fault.Wrap(err, fault.BadValue, "step %d", step)
		}
		for i, at := range s.Results {
			result := results[outputs[at].Name]
			opkit.CopyElements(c.Out[i], step*result.Len(), result, 0, result.Len())
		}
		for input, at := range s.Feeds {
			feed[input] = results[outputs[at].Name]
		}
	}
	return nil
}

// Pulse puts the model's own nodes into the pulsed graph, where they work on one row like any other.
func (s *ScanOp) Pulse(r *pulsing.Rule) []*pulse.Wire {
	if r.Axis(0) != 0 {
		return nil
	}
	for i := range s.frames {
		if !r.OwnAxis(i) {
			return nil
		}
	}
	in, sources := r.Align(r.In...), s.model.Sources()
	inputs, carried := make([]*pulse.Wire, len(sources)), make([]*pulse.Wire, len(s.states))
	for i, at := range s.frames {
		inputs[at] = in[i].Then(tensor.Squeeze(0))
	}
	for i, at := range s.states {
		initial := r.Const(pulse.NewTensor(sources[at].Type, opkit.StaticShape(sources[at])...))
		if len(in) > len(s.frames) {
			initial = in[len(s.frames)+i]
		}
		label := r.Label(r.Node.Name + "/" + sources[at].Name)
		carried[i], inputs[at] = tensor.CarryFrom(r, initial, in[0], s.Period)
		r.Label(label)
	}
	outs := r.Inline(s.model, inputs...)
	for i, at := range s.states {
		r.Keep(carried[i], outs[s.Feeds[sources[at].Name]])
	}
	var results []*pulse.Wire
	for _, at := range s.Results {
		result := r.Spread(outs[at].Then(tensor.Unsqueeze(0)), r.Node.Inputs[0].Shape[0])
		if len(s.states) > 0 {
			result = r.Release(result)
		}
		results = append(results, result)
	}
	return results
}

// ResetEvery returns the op with a state that starts afresh every so many steps. Pipelines look for it.
func (s *ScanOp) ResetEvery(steps int) pulse.Op {
	twin := *s
	twin.Period = steps
	return &twin
}
