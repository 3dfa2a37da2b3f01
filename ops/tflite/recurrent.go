package tflite

import (
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/flow"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// A cell computes one step from a row of each input and the state. Its first state is its output.
type cell func(rows, states []*pulse.Wire) (next []*pulse.Wire)

// recur runs a cell along the first axis of time-major inputs, from the state in the variable tensors
// at these inputs of the node, which it updates. It returns the output of every step.
func (n *node) recur(inputs []*pulse.Wire, variables []int, step cell) *pulse.Wire {
	always := n.cast(n.integer(1), pulse.Bool)
	loop := flow.Loop{Initial: []*pulse.Wire{n.integer(0)}, Most: inputs[0].Shape[0], Starts: always}
	for _, input := range variables {
		loop.Initial = append(loop.Initial, n.reshape(n.in(input), inputs[0].Shape[1], sym.Unknown()))
	}
	loop.Step = func(carried []*pulse.Wire) flow.Step {
		n.spend(opsPerCell)
		rows := make([]*pulse.Wire, len(inputs))
		for i, x := range inputs {
			rows[i] = n.add(tensor.Gather(0), x, carried[0])
		}
		next := step(rows, carried[1:])
		return flow.Step{Next: append([]*pulse.Wire{n.by("Add", carried[0], 1)}, next...), GoesOn: always, Rows: next[:1]}
	}
	final, stacked, err := loop.Build(n.g)
	n.must(err)
	if len(stacked) == 0 {
		n.fail(fault.BadShape, "it needs at least one step")
	}
	for i, input := range variables {
		n.update(input, final[1+i])
	}
	return stacked[0]
}

// opsPerCell is about how many operators one step of a cell stands for.
const opsPerCell = 16

// overSteps gives a layer the node's first input as [steps, batch, features], and returns its result in the node's layout.
func (n *node) overSteps(layer func(x *pulse.Wire) *pulse.Wire) *pulse.Wire {
	switch {
	case n.rank(0) == 2:
		return n.add(tensor.Squeeze(0), layer(n.add(tensor.Unsqueeze(0), n.in(0))))
	case n.flag("time_major") || n.op.Name == "LSTM":
		return layer(n.shaped(0, 3))
	}
	return n.transpose(layer(n.transpose(n.shaped(0, 3), 1, 0, 2)), 1, 0, 2)
}

// bothWays runs one layer forward and another backward.
func (n *node) bothWays(forward, backward func(x *pulse.Wire) *pulse.Wire, auxiliaryInput int) []*pulse.Wire {
	if n.has(auxiliaryInput) {
		n.fail(fault.Unsupported, "its auxiliary input is not supported")
	}
	results := []*pulse.Wire{n.overSteps(forward), n.overSteps(func(x *pulse.Wire) *pulse.Wire { return n.reversed(backward(n.reversed(x, 0)), 0) })}
	if n.flag("merge_outputs") {
		return []*pulse.Wire{n.add(tensor.Concat(-1), results...)}
	}
	return results
}

// rnn returns the layer whose weights, recurrent weights, bias and state are the inputs from a first one on.
func (n *node) rnn(first int) func(x *pulse.Wire) *pulse.Wire {
	return func(x *pulse.Wire) *pulse.Wire {
		shares := []*pulse.Wire{n.timesTransposed(x, first, n.in(first+2))}
		return n.recur(shares, []int{first + 3}, func(rows, states []*pulse.Wire) []*pulse.Wire {
			return []*pulse.Wire{n.activated(n.apply("Add", n.timesTransposed(states[0], first+1), rows[0]))}
		})
	}
}

func importRNN(n *node) *pulse.Wire                { return n.overSteps(n.rnn(1)) }
func importBidirectionalRNN(n *node) []*pulse.Wire { return n.bothWays(n.rnn(1), n.rnn(5), 9) }

// The gates of an LSTM, in the file's order.
const (
	inputGate = iota
	forgetGate
	cellGate
	outputGate
)

// An lstm says where the tensors of one direction lie among a node's inputs. The first five name
// the input gate's, which the other gates' follow.
type lstm struct {
	*node
	weights, recurrent, peepholes, biases, norms int
	projection, h                                int // The projection's bias and c follow these.
}

func (n *node) lstm(first, h, norms int) lstm {
	return lstm{n, first, first + 4, first + 8, first + 11, norms, first + 15, h}
}

func importLSTM(n *node) *pulse.Wire {
	if n.flag("kernel_type") {
		n.fail(fault.Unsupported, "its basic kernel is not supported; convert the model again")
	}
	return n.overSteps(n.lstm(1, 18, 20).run)
}

func importBidirectionalLSTM(n *node) []*pulse.Wire {
	return n.bothWays(n.lstm(1, 35, len(n.values)).run, n.lstm(18, 37, len(n.values)).run, 39)
}

// gates lists those that have weights. Without an input gate, it is what the forget gate leaves.
func (l lstm) gates() []int {
	if !l.has(l.weights) {
		return []int{forgetGate, cellGate, outputGate}
	}
	return []int{inputGate, forgetGate, cellGate, outputGate}
}

func (l lstm) run(x *pulse.Wire) *pulse.Wire {
	if l.suitsKernel() {
		return l.onKernel(x)
	}
	normalised, gates := l.has(l.norms+forgetGate), l.gates()
	var shares []*pulse.Wire
	for _, gate := range gates {
		if normalised {
			shares = append(shares, l.timesTransposed(x, l.weights+gate))
		} else {
			shares = append(shares, l.timesTransposed(x, l.weights+gate, l.in(l.biases+gate)))
		}
	}
	return l.recur(shares, []int{l.h, l.h + 1}, func(rows, states []*pulse.Wire) []*pulse.Wire {
		h, c := states[0], states[1]
		sum := func(gate int) *pulse.Wire { return l.gateSum(gate, rows[slices.Index(gates, gate)], h, c) }
		forget := l.apply("Sigmoid", sum(forgetGate))
		input := l.apply("Sub", l.g.Scalar(1), forget)
		if gates[0] == inputGate {
			input = l.apply("Sigmoid", sum(inputGate))
		}
		c = l.within("cell_clip", l.apply("Add", l.apply("Mul", forget, c), l.apply("Mul", input, l.activated(sum(cellGate)))))
		h = l.apply("Mul", l.apply("Sigmoid", sum(outputGate)), l.activated(c))
		if l.has(l.projection + 1) {
			h = l.within("proj_clip", l.timesTransposed(h, l.projection, l.in(l.projection+1)))
		} else if l.has(l.projection) {
			h = l.within("proj_clip", l.timesTransposed(h, l.projection))
		}
		return []*pulse.Wire{h, c}
	})
}

// gateSum returns what a gate's activation is applied to, given the input's share of it.
func (l lstm) gateSum(gate int, share, h, c *pulse.Wire) *pulse.Wire {
	var sum *pulse.Wire
	if recurrent := l.recurrent + gate; l.flag("diagonal_recurrent_tensors") {
		sum = l.apply("Add", l.apply("Mul", h, l.real(l.in(recurrent), l.tensor(recurrent))), share)
	} else {
		sum = l.apply("Add", l.timesTransposed(h, recurrent), share)
	}
	// The cell gate has no peephole.
	if peephole := l.peepholes + min(gate, cellGate); gate != cellGate && l.has(peephole) {
		sum = l.apply("Add", sum, l.apply("Mul", c, l.real(l.in(peephole), l.tensor(peephole))))
	}
	if l.has(l.norms + forgetGate) {
		const epsilon = 1e-8
		sum = l.apply("Add", l.apply("Mul", l.add(tensor.Normalize(-1, epsilon), sum), l.in(l.norms+gate)), l.in(l.biases+gate))
	}
	return sum
}

// within clips to the bound that an option gives, unless that is 0.
func (n *node) within(option string, x *pulse.Wire) *pulse.Wire {
	if bound := n.float(option); bound > 0 {
		return n.clipped(x, -bound, bound)
	}
	return x
}

// suitsKernel reports whether it is the plain LSTM of floats, which has a kernel of its own.
func (l lstm) suitsKernel() bool {
	return l.has(l.weights) && l.in(l.weights).Type == pulse.Float32 && l.in(l.recurrent).Type == pulse.Float32 &&
		!slices.ContainsFunc([]int{l.peepholes + forgetGate, l.projection, l.norms + forgetGate}, l.has) &&
		l.int("fused_activation_function") == tanh && l.float("cell_clip") == 0 && !l.flag("diagonal_recurrent_tensors")
}

func (l lstm) onKernel(x *pulse.Wire) *pulse.Wire {
	joined := func(first int) *pulse.Wire {
		return l.add(tensor.Concat(0), l.in(first+inputGate), l.in(first+outputGate), l.in(first+forgetGate), l.in(first+cellGate))
	}
	state := func(input int) *pulse.Wire { return l.reshape(l.in(input), x.Shape[1], sym.Unknown()) }
	bias := joined(l.biases)
	bias = l.add(tensor.Pad(0, zero, bias.Shape[0], tensor.PadConstant), bias)
	results := l.g.AddAll(tensor.LSTM(false), x, joined(l.weights), joined(l.recurrent), bias, state(l.h), state(l.h+1))
	l.check()
	l.update(l.h, l.add(tensor.Gather(0), results[0], l.integer(-1)))
	l.update(l.h+1, results[1])
	return results[0]
}

// importSVDF filters each of several projections of the input along time, and adds them up in groups.
func importSVDF(n *node) *pulse.Wire {
	x, taps := n.shaped(0, 2), n.real(n.shaped(2, 2), n.tensor(2))
	batch, filters, rank := x.Shape[0], taps.Shape[0], max(n.int("rank"), 1)
	history := n.shiftedIn(4, n.timesTransposed(x, 1), taps.Shape[1])
	products := n.reshape(n.apply("Mul", history, taps), batch, filters.Div(rank), taps.Shape[1].Times(rank))
	sums := n.add(tensor.Squeeze(2), n.add(tensor.Reduce("Sum", 2), products))
	if n.has(3) {
		sums = n.apply("Add", sums, n.in(3))
	}
	return n.activated(sums)
}

// shiftedIn adds [batch, filters] to the end of the history in a variable tensor, which drops its
// oldest step. It returns the history as [batch, filters, steps].
func (n *node) shiftedIn(variable int, newest *pulse.Wire, steps pulse.Dim) *pulse.Wire {
	history := n.reshape(n.in(variable), newest.Shape[0], newest.Shape[1], steps)
	history = n.joined([]*pulse.Wire{n.add(tensor.Slice(2, 1, tensor.End, 1), history), n.add(tensor.Unsqueeze(2), newest)}, 2)
	n.update(variable, history)
	return history
}
