package onnx

import (
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/submodel"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// maxUnrolled is the most steps along a fixed axis for which a cell is written out step by step.
const maxUnrolled = 1024

// opsPerCell is about how many ops one such step takes.
const opsPerCell = 16

// spelledOut runs a cell that has no kernel of its own, made of other ops. It returns h and c for every step.
func (n *node) spelledOut(d direction, x *pulse.Wire, states []*pulse.Wire) []*pulse.Wire {
	wide := n.fixed(d.w.Shape[0])
	gates := n.apply("Add", n.add(tensor.MatMul(), x, n.transpose(d.w, 1, 0)), n.part(d.bias, 0, 0, wide))
	for i, state := range states {
		states[i] = n.add(tensor.Expand(x.Shape[1], sym.Const(d.hidden)), state)
	}
	steps, fixed := x.Shape[0].Int()
	if !fixed || steps > maxUnrolled || steps == 0 {
		return n.scanned(d, gates, states)
	}
	n.spend(steps * opsPerCell)
	hs, cs := make([]*pulse.Wire, steps), make([]*pulse.Wire, steps)
	h, c := states[0], states[1]
	for step := range steps {
		if d.backward {
			step = steps - 1 - step
		}
		h, c = n.cell(d, n.pick(gates, 0, step), h, c)
		hs[step], cs[step] = n.add(tensor.Unsqueeze(0), h), n.add(tensor.Unsqueeze(0), c)
	}
	return []*pulse.Wire{n.add(tensor.Concat(0), hs...), n.add(tensor.Concat(0), cs...)}
}

func (n *node) scanned(d direction, gates *pulse.Wire, states []*pulse.Wire) []*pulse.Wire {
	body := &node{Node: n.Node, scope: &scope{target: &target{g: pulse.NewGraph(), opset: n.opset}}}
	defer func() {
		if err := body.g.Err(); err != nil {
			n.g.Fail(err)
		}
	}()
	body.g.Label("cell")
	for _, weights := range []**pulse.Wire{&d.r, &d.bias, &d.peepholes} {
		if *weights == nil {
			continue
		} else if (*weights).Value == nil {
			n.fail(fault.NotConstant, "its weights must be constants")
		}
		*weights = body.g.Const((*weights).Value)
	}
	source := func(name string, shape []pulse.Dim) *pulse.Wire {
		return body.g.Source(name, pulse.Fact{Type: pulse.Float32, Shape: shape})
	}
	h, c := body.cell(d, source("gates", gates.Shape[1:]), source("h", states[0].Shape), source("c", states[1].Shape))
	for i, name := range []string{"every h", "every c", "next h", "next c"} {
		body.g.Output(name, []*pulse.Wire{h, c}[i%2])
	}
	inOrder := func(w *pulse.Wire) *pulse.Wire {
		if d.backward {
			return n.add(tensor.Slice(0, -1, -tensor.End, -1), w)
		}
		return w
	}
	scan := submodel.Scan(body.g, submodel.Carry{Pairs: map[string]string{"next h": "h", "next c": "c"}})
	outputs := n.g.AddAll(scan, slices.Insert(states, 0, inOrder(gates))...)
	n.check()
	return []*pulse.Wire{inOrder(outputs[0]), inOrder(outputs[1])}
}

// cell computes one step from the input's share of the gates.
func (n *node) cell(d direction, gates, h, c *pulse.Wire) (nextH, nextC *pulse.Wire) {
	own := func(gate int, state *pulse.Wire) *pulse.Wire {
		weights := n.transpose(n.part(d.r, 0, gate*d.hidden, d.hidden), 1, 0)
		return n.apply("Add", n.add(tensor.MatMul(), state, weights), n.part(d.bias, 0, n.fixed(d.r.Shape[0])+gate*d.hidden, d.hidden))
	}
	activate := func(which int, x *pulse.Wire) *pulse.Wire {
		a := d.activations[which]
		return n.activate(a.name, x, a.alpha, a.beta)
	}
	gate := func(gate, activation int, share *pulse.Wire) *pulse.Wire {
		sum := n.apply("Add", share, n.part(gates, 1, gate*d.hidden, d.hidden))
		if n.Attributes["clip"] != nil {
			sum = n.by("Min", n.by("Max", sum, -n.float("clip", 0)), n.float("clip", 0))
		}
		return activate(activation, sum)
	}
	rest := func(share *pulse.Wire) *pulse.Wire { return n.apply("Sub", n.g.Scalar(1), share) }
	weightedSum := func(a, shareA, b, shareB *pulse.Wire) *pulse.Wire {
		return n.apply("Add", n.apply("Mul", a, shareA), n.apply("Mul", b, shareB))
	}
	switch n.Type {
	case "RNN":
		return gate(0, 0, own(0, h)), c
	case "GRU":
		update, reset := gate(0, 0, own(0, h)), gate(1, 0, own(1, h))
		share := own(2, n.apply("Mul", reset, h))
		if n.flag("linear_before_reset") {
			share = n.apply("Mul", reset, own(2, h))
		}
		return weightedSum(gate(2, 1, share), rest(update), h, update), c
	}
	peeping := func(which int, cell *pulse.Wire) *pulse.Wire {
		share := own(which, h)
		if d.peepholes != nil {
			share = n.apply("Add", share, n.apply("Mul", cell, n.part(d.peepholes, 0, which*d.hidden, d.hidden)))
		}
		return gate(which, 0, share)
	}
	input, forget := peeping(0, c), peeping(2, c)
	if n.flag("input_forget") {
		forget = rest(input)
	}
	c = weightedSum(c, forget, gate(3, 1, own(3, h)), input)
	return n.apply("Mul", peeping(1, c), activate(2, c)), c
}
