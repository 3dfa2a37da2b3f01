package tensor

import (
	"math"
	"slices"

	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/pulsing"
	"github.com/pulsed/pulsed/pulse/strided"
	"github.com/pulsed/pulsed/pulse/sym"
)

// LSTM runs along the first axis of [steps, batch, inputs], forward or backward. Its further inputs
// are as in ONNX for one direction: weights [4×hidden, inputs] and [4×hidden, hidden] with gates in
// the order i, o, f, c, both biases [8×hidden], and the initial h and c [batch, hidden].
// It gives h for every step, [steps, batch, hidden], and the last c.
func LSTM(backward bool) pulse.Op { return recurrent{4, backward} }

// GRU is like LSTM, with the gates z, r, n and no c. It resets after the product, as PyTorch does.
func GRU(backward bool) pulse.Op { return recurrent{3, backward} }

type recurrent struct {
	gates    int
	backward bool
}

const firstState = 4 // of a recurrent op's inputs

func (r recurrent) Outputs() int { return r.gates - 2 }

func (r recurrent) Name() string {
	if r.gates == 4 {
		return "LSTM"
	}
	return "GRU"
}

func (recurrent) IndependentAlong(_ []pulse.Fact, input, axis int) bool {
	return (input == 0 && axis == 1) || (input >= firstState && axis == 0)
}

func (r recurrent) String() string { return r.Name() + textIf(r.backward, "{backward}") }

func (r recurrent) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	if err := opkit.CheckFloat32(t, firstState+r.Outputs(), firstState+r.Outputs()); err != nil {
		return nil, err
	}
	x := t.In[0].Shape
	back, static := t.In[2].Static()
	if len(x) != 3 || !static || len(back) != 2 || back[1] < 1 {
		return nil, opkit.BadShape("it takes [steps, batch, inputs], and recurrent weights of two axes")
	}
	hidden, wide := sym.Const(back[1]), sym.Const(r.gates*back[1])
	for i, want := range [][]pulse.Dim{{wide, x[2]}, {wide, hidden}, {wide.Times(2)}} {
		if !slices.Equal(t.In[1+i].Shape, want) {
			return nil, opkit.BadShape("input %d must have the shape %v", 1+i, want)
		}
	}
	for _, state := range t.In[firstState:] {
		// One initial state may serve the whole batch.
		if len(state.Shape) != 2 || state.Shape[1] != hidden || (state.Shape[0] != one && t.Same(x[1], state.Shape[0]) != nil) {
			return nil, opkit.BadShape("its initial state must have the shape [%v, %v]", x[1], hidden)
		}
	}
	t.Work = opkit.Work([]pulse.Dim{x[0], x[1], wide, x[2].Add(hidden)}, 1)
	facts := append(opkit.OneOutput(pulse.Float32, x[0], x[1], hidden), opkit.OneOutput(pulse.Float32, x[1], hidden)...)
	return facts[:r.Outputs()], t.Demand(x[0].Plus(-1), "at least one step")
}

func (r recurrent) Eval(c *pulse.Call) error {
	x, w, back, bias := c.In[0], c.In[1].Floats, c.In[2].Floats, c.In[3].Floats
	steps, batch, inputs, hidden := x.Shape[0], x.Shape[1], x.Shape[2], c.In[2].Shape[1]
	wide := r.gates * hidden
	in, own := make([]float64, wide), make([]float64, wide)
	for lane := range batch {
		initial := func(state *pulse.Tensor) []float32 { return state.Floats[lane%state.Shape[0]*hidden:][:hidden] }
		h, cell := initial(c.In[firstState]), slices.Clone(initial(c.In[len(c.In)-1]))
		for step := range steps {
			if r.backward {
				step = steps - 1 - step
			}
			for i := range wide {
				in[i] = opkit.Dot(x.Floats[(step*batch+lane)*inputs:][:inputs], w[i*inputs:], 1) + float64(bias[i])
				own[i] = opkit.Dot(h, back[i*hidden:], 1) + float64(bias[wide+i])
			}
			next := c.Out[0].Floats[(step*batch+lane)*hidden:][:hidden]
			for i := range next {
				gate := func(g int) float64 { return in[g*hidden+i] + own[g*hidden+i] }
				if r.gates == 4 {
					cell[i] = float32(sigmoid(gate(2))*float64(cell[i]) + sigmoid(gate(0))*math.Tanh(gate(3)))
					next[i] = float32(sigmoid(gate(1)) * math.Tanh(float64(cell[i])))
				} else {
					keep, fresh := sigmoid(gate(0)), math.Tanh(in[2*hidden+i]+sigmoid(gate(1))*own[2*hidden+i])
					next[i] = float32((1-keep)*fresh + keep*float64(h[i]))
				}
			}
			h = next
		}
		if r.gates == 4 {
			copy(c.Out[1].Floats[lane*hidden:], cell)
		}
	}
	return nil
}

func (op recurrent) Pulse(r *pulsing.Rule) []*pulse.Wire { return op.pulseWithReset(r, 0) }

func (op recurrent) pulseWithReset(r *pulsing.Rule, period int) []*pulse.Wire {
	switch {
	case r.Axis(0) != 0 || !r.OwnAxis(0):
		return nil
	case op.backward:
		return r.Unbounded("it runs backward in time, so its first output depends on the end of the signal")
	}
	in := r.Align(r.In...)
	carried := make([]*pulse.Wire, op.Outputs())
	for i := range carried {
		initial := in[firstState+i]
		carried[i], in[firstState+i] = CarryFrom(r, initial.Then(Expand(in[0].Shape[1], one)), in[0], period)
	}
	outs := r.AddAll(Like(r.Node, op), in...)
	r.Keep(carried[0], outs[0].Then(Squeeze(0)))
	if op.gates == 4 {
		r.Keep(carried[1], outs[1])
		return opkit.Wires(outs[0], lastRow(r, outs[1]))
	}
	return outs
}

func (r recurrent) Lower(l *pulsing.Lowering) []plan.View {
	if l.Value(1) == nil || l.Value(2) == nil || l.Value(3) == nil {
		return nil
	}
	x, hidden := l.Shape(0), l.Shape(2)[1]
	steps, lanes, wide, bias := x[0], x[1], r.gates*hidden, l.Value(3).Floats
	weights := func(i int) plan.View { return l.In(i).Transpose(l.Shape(i), 1, 0) }
	state := func(i int) plan.View { return l.In(i).Broadcast(l.Shape(i), []int{lanes, hidden}) }
	p := plan.Product{
		Input: l.In(0).Transpose(x, 1, 0, 2), Channels: x[2], Pixels: strided.Range(steps * lanes), Taps: 1,
		Weights: weights(1), Bias: bias[:wide], Cols: wide, Bytes: arithmeticOf(l, 1, 0, wide, 1),
	}
	h, c := l.Recur(plan.Recurrence{
		LSTM: r.gates == 4, Backward: r.backward, Gates: l.Product(p), Lanes: lanes, Steps: steps, Hidden: hidden,
		H: state(firstState), C: state(len(l.Node.Inputs) - 1), Weights: weights(2), Bias: bias[wide:], Bytes: arithmeticOf(l, 2, 0, wide, 1),
	})
	return []plan.View{h.Transpose([]int{lanes, steps, hidden}, 1, 0, 2), c}[:r.Outputs()]
}
