package onnx

import (
	"slices"
	"strings"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

var defaultActivations = map[string][]string{"RNN": {"Tanh"}, "GRU": {"Sigmoid", "Tanh"}, "LSTM": {"Sigmoid", "Tanh", "Tanh"}}

type activation struct {
	name        string
	alpha, beta float32
}

// A direction is one direction of an RNN, GRU or LSTM.
type direction struct {
	backward    bool
	hidden      int
	w, r, bias  *pulse.Wire
	peepholes   *pulse.Wire
	activations []activation
}

func importRecurrent(n *node) []*pulse.Wire {
	x, batchFirst := n.in(0), n.flag("layout")
	if n.rank(0) != 3 || n.rank(1) != 3 || n.rank(2) != 3 {
		n.fail(fault.BadShape, "its input and weights must have three axes")
	}
	if batchFirst {
		x = n.transpose(x, 1, 0, 2)
	}
	var outputs [3][]*pulse.Wire
	for i, d := range n.directions() {
		states := []*pulse.Wire{n.initial(5, i, d.hidden), n.initial(6, i, d.hidden)}
		for j, w := range n.runLanes(d, x, states) {
			outputs[j] = append(outputs[j], n.add(tensor.Unsqueeze(-3), w))
		}
	}
	var results []*pulse.Wire
	for _, parts := range outputs[:2+len(defaultActivations[n.Type])/3] {
		joined := parts[0]
		if len(parts) > 1 {
			joined = n.add(tensor.Concat(-3), parts...)
		}
		if batchFirst {
			joined = n.add(tensor.MoveAxis(-2, 0), joined)
		}
		results = append(results, joined)
	}
	return results
}

func (n *node) directions() (all []direction) {
	way := n.text("direction", "forward")
	count := map[string]int{"forward": 1, "reverse": 1, "bidirectional": 2}[way]
	if count == 0 || n.in(1).Shape[0] != sym.Const(count) {
		n.fail(fault.BadShape, "its weights do not suit the direction %q", way)
	}
	usual := defaultActivations[n.Type]
	names := n.attribute("activations").Strings
	if names == nil {
		names = slices.Repeat(usual, count)
	}
	var activations []activation
	parameters := [2][]float32{n.attribute("activation_alpha").Floats, n.attribute("activation_beta").Floats}
	known := strings.Fields("Relu Tanh Sigmoid Affine LeakyRelu ThresholdedRelu ScaledTanh HardSigmoid Elu Softsign Softplus")
	for _, name := range listing(n, names[:min(len(names), count*len(usual))], count*len(usual)) {
		at := slices.IndexFunc(known, func(other string) bool { return strings.EqualFold(name, other) })
		if at < 0 {
			n.fail(fault.Unsupported, "there is no activation %q; there are: %s", name, fault.Alternatives(name, known))
		}
		var values [2]float32
		for i, otherwise := range activationDefaults[known[at]] {
			values[i], parameters[i] = first(parameters[i], otherwise), parameters[i][min(1, len(parameters[i])):]
		}
		activations = append(activations, activation{known[at], values[0], values[1]})
	}
	for i := range count {
		d := direction{
			backward: way == "reverse" || i == 1, hidden: n.fixed(n.in(2).Shape[2]),
			w: n.pick(n.in(1), 0, i), r: n.pick(n.in(2), 0, i), activations: activations[i*len(usual):][:len(usual)],
		}
		d.bias = n.zeros(d.w.Shape[0].Times(2))
		if n.has(3) {
			d.bias = n.pick(n.in(3), 0, i)
		}
		if n.has(7) {
			d.peepholes = n.pick(n.in(7), 0, i)
		}
		all = append(all, d)
	}
	return all
}

// initial returns a direction's first state, as [batch, hidden] or, if all lanes share it, [1, hidden].
func (n *node) initial(input, direction, hidden int) *pulse.Wire {
	if !n.has(input) {
		return n.zeros(one, sym.Const(hidden))
	}
	if n.rank(input) != 3 {
		n.fail(fault.BadShape, "its initial state must have three axes")
	}
	state := n.in(input)
	if state.Node != nil && state.Node.Op.Name() == "Expand" {
		// Lanes that hold time would otherwise have to be matched with those of the signal.
		shape := slices.Clone(state.Shape)
		shape[1-n.int("layout", 0)&1] = one
		if small := n.add(tensor.Expand(shape...), state.Node.Inputs[0]); slices.Equal(small.Shape, shape) {
			state = small
		}
	}
	return n.pick(state, n.int("layout", 0)&1, direction)
}

// runLanes returns every step's h, the last h, and the last c, with each lane as long as sequence_lens says.
func (n *node) runLanes(d direction, x *pulse.Wire, states []*pulse.Wire) []*pulse.Wire {
	lengths := n.sizes(4, "")
	for i, length := range lengths {
		if openEnded(length) == sym.Const(tensor.End) {
			lengths[i] = x.Shape[0]
		}
	}
	if !slices.ContainsFunc(lengths, func(length pulse.Dim) bool { return !length.Equal(x.Shape[0]) }) {
		return n.runDirection(d, x, states)
	}
	var lanes [3][]*pulse.Wire
	for lane, length := range listing(n, lengths, n.fixed(x.Shape[1])) {
		var own []*pulse.Wire
		for _, state := range states {
			own = append(own, n.part(state, 0, lane%max(n.fixed(state.Shape[0]), 1), 1))
		}
		steps := n.part(x, 1, lane, 1)
		outputs := n.runDirection(d, n.add(tensor.SliceBetween(0, zero, length, 1), steps), slices.Clone(own))
		if count, fixed := length.Int(); fixed && sym.Grows(x.Shape[0]) && !d.backward {
			// A stream runs on past the lane's end, where it gives zeros.
			within := n.reshape(n.apply("Less", n.add(tensor.Range(x.Shape[0])), n.integer(count)), x.Shape[0], one, one)
			outputs[0] = n.add(tensor.Where(), within, n.runDirection(d, steps, own)[0], n.g.Scalar(0))
		} else {
			outputs[0] = n.add(tensor.Pad(0, zero, x.Shape[0].Sub(length), tensor.PadConstant), outputs[0])
		}
		for i, w := range outputs {
			lanes[i] = append(lanes[i], w)
		}
	}
	return []*pulse.Wire{n.add(tensor.Concat(1), lanes[0]...), n.add(tensor.Concat(0), lanes[1]...), n.add(tensor.Concat(0), lanes[2]...)}
}

func (n *node) runDirection(d direction, x *pulse.Wire, states []*pulse.Wire) []*pulse.Wire {
	last := -1
	if d.backward {
		last = 0
	}
	usual := d.peepholes == nil && n.Attributes["clip"] == nil && !n.flag("input_forget") &&
		slices.EqualFunc(d.activations, defaultActivations[n.Type], func(a activation, name string) bool { return a.name == name })
	var outputs []*pulse.Wire
	switch {
	case usual && n.Type == "LSTM":
		outputs = n.lstm(d, x, states)
	case usual && n.Type == "GRU" && n.flag("linear_before_reset"):
		outputs = n.g.AddAll(tensor.GRU(d.backward), x, d.w, d.r, d.bias, states[0])
	default:
		outputs = n.spelledOut(d, x, states)
		outputs[1] = n.pick(outputs[1], 0, last)
	}
	n.check()
	h := n.pick(outputs[0], 0, last)
	return []*pulse.Wire{outputs[0], h, first(outputs[1:], h)}
}
