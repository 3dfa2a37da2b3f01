package pulsing

import (
	"github.com/pulsed/pulsed/internal/memory"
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
		results[i] = plan.Result{Elements: elements(f), Size: f.Type.Size()}
	}
	var state [][]byte
	var stateFacts []pulse.Fact
	for _, x := range initial {
		state, stateFacts = append(state, pulse.MemoryOf(x)), append(stateFacts, x.Fact())
	}
	if looper, loops := decider.(Looper); loops {
		return l.loop(looper, results[0], state)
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
				bind(c.In[slot], r.In(i))
			}
			for i, x := range c.Out {
				bind(x, r.Out(i))
			}
			for i, x := range c.State {
				bind(x, r.State(i))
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
		tensors[i] = f.Value
		if f.Value == nil {
			shape, _ := f.Static()
			tensors[i] = &pulse.Tensor{Type: f.Type, Shape: shape}
		}
	}
	return tensors
}

// bind makes words the elements of x. Those of a narrow type may end in padding.
func bind(x *pulse.Tensor, words []float32) {
	switch {
	case x.Type == pulse.Float32:
		x.Floats = words
	case x.Type.Narrow():
		x.Bytes = memory.As[byte](words)[:x.Len()*x.Type.Size()]
	default:
		x.Ints = plan.Ints(words)
	}
}

// TensorOver returns a tensor with no shape, whose elements are the given memory.
func TensorOver(t pulse.DType, data []byte) pulse.Tensor {
	switch {
	case t == pulse.Float32:
		return pulse.Tensor{Type: t, Floats: memory.As[float32](data)}
	case t.Narrow():
		return pulse.Tensor{Type: t, Bytes: data}
	}
	return pulse.Tensor{Type: t, Ints: memory.As[int64](data)}
}
