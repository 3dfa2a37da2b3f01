package pulsing

import (
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
)

// opaque lowers a node to calls of its op's own Step or Eval.
func (l *Lowering) opaque() []plan.View {
	n := l.Node
	inputs, outputs, run := Facts(n.Inputs), Facts(n.Outputs), n.Op.Eval
	var initial []*pulse.Tensor
	var decider Decider
	if stepper, ok := n.Op.(stepping); ok {
		l.NameState(stepper.state)
		initial, run = stepper.State(inputs), stepper.Step
		decider, _ = stepper.Stepper.(Decider)
	}
	var views []plan.View
	var varying []int
	for i, in := range n.Inputs {
		if in.Value == nil {
			views, varying = append(views, l.In(i)), append(varying, i)
		}
	}
	results := make([]plan.Result, len(outputs))
	for i, f := range outputs {
		results[i] = plan.Result{Elements: elements(f), Wide: f.Type != pulse.Float32}
	}
	var state [][]float32
	var stateFacts []pulse.Fact
	for _, x := range initial {
		state, stateFacts = append(state, wordsOf(x)), append(stateFacts, x.Fact())
	}
	prepare := func() plan.RowFunc {
		c := &pulse.Call{In: headers(inputs), Out: headers(outputs), State: headers(stateFacts)}
		if decider != nil {
			return func(r plan.Row) error {
				decide(c, varying, &r)
				return nil
			}
		}
		return func(r plan.Row) error {
			for i, slot := range varying {
				Point(c.In[slot], r.In(i))
			}
			for i, x := range c.Out {
				Point(x, r.Out(i))
			}
			for i, x := range c.State {
				Point(x, r.State(i))
			}
			c.Row = r.Index
			return run(c)
		}
	}
	if decider == nil {
		return l.Opaque("go:"+n.Op.Name(), views, results, state, prepare)
	}
	views, l.decisions[n] = l.Decide(l.decision(decider), "go:"+n.Op.Name(), views, results, state, prepare)
	return views
}

// headers returns tensors with no elements yet, but for constants.
func headers(facts []pulse.Fact) []*pulse.Tensor {
	tensors := make([]*pulse.Tensor, len(facts))
	for i, f := range facts {
		if tensors[i] = f.Value; f.Value == nil {
			shape, _ := f.Static()
			tensors[i] = &pulse.Tensor{Type: f.Type, Shape: shape}
		}
	}
	return tensors
}

// Point makes words the elements of x.
func Point(x *pulse.Tensor, words []float32) {
	if x.Type == pulse.Float32 {
		x.Floats = words
	} else {
		x.Ints = plan.Ints(words)
	}
}
