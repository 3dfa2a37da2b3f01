package onnx

import (
	"math"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// Shape arithmetic in floats is imported as exact fractions, since a stream needs a formula. The
// model itself rounds, so that ceil(T × 0.3) is 16 and not 15 for T = 50. Each float therefore keeps
// its own computation too. Where it becomes an integer, the two must agree at the signal's length.

// A formula is one element of shape arithmetic.
type formula struct {
	sym.Ratio
	// rounded is nil for an integer.
	rounded *rounding
}

// A rounding computes a float as the model does.
type rounding struct {
	// at returns a scalar, or nil for a length that float32 cannot count to.
	at    func(length int64) *pulse.Tensor
	nodes int
	fixed bool
}

const (
	// countable is the whole number up to which float32 has them all. Past it the fractions stand
	// alone, so that a long stream can end anywhere.
	countable = 1 << 24
	// maxRounded bounds the nodes that one check evaluates.
	maxRounded = 1000
)

func fixedRounding(scalar *pulse.Tensor) *rounding {
	return &rounding{at: func(int64) *pulse.Tensor { return scalar }, fixed: true}
}

// computation returns how the model computes a formula of this type.
func (f formula) computation(t pulse.DType) *rounding {
	if f.rounded != nil {
		return f.rounded
	}
	_, fixed := f.Top.Int()
	return &rounding{fixed: fixed, at: func(length int64) *pulse.Tensor {
		if whole := f.Top.At(length); fixed || max(whole, -whole) <= countable {
			return &pulse.Tensor{Type: t, Ints: []int64{whole}}
		}
		return nil
	}}
}

// computationOf returns how the node computes one element from these, by importing it on constants.
func (n *node) computationOf(arguments []formula) *rounding {
	result, parts := &rounding{nodes: 1, fixed: true}, make([]*rounding, len(arguments))
	for i, argument := range arguments {
		if n.has(i) {
			parts[i] = argument.computation(n.in(i).Type)
			result.nodes, result.fixed = result.nodes+parts[i].nodes, result.fixed && parts[i].fixed
		}
	}
	if result.nodes > maxRounded {
		n.fail(fault.ModelTooLarge, "it computes a length by more than %d operations on floats", maxRounded)
	}
	proto, opset := n.Node, n.opset
	result.at = func(length int64) *pulse.Tensor {
		alone := &node{Node: proto, scope: &scope{target: &target{g: pulse.NewGraph(), opset: opset}}, values: make([]*value, len(parts))}
		for i, part := range parts {
			if part == nil {
				continue
			}
			scalar := part.at(length)
			if scalar == nil {
				return nil
			}
			alone.values[i] = &value{Wire: alone.g.Const(scalar)}
		}
		return alone.onWires()[0].Value
	}
	return result
}

// withRounding returns the formula for an exact result of this type, which floats have had a part in.
func (n *node) withRounding(exact sym.Ratio, arguments []formula, t pulse.DType) formula {
	computed := n.computationOf(arguments)
	switch {
	case isReal(t):
		return formula{exact, computed}
	case computed.fixed:
		return formula{Ratio: sym.Whole(pulse.Size(clamp(computed.at(0).Ints[0])))}
	}
	n.requireAgreement(exact.Top, func(length int64) (float64, bool) {
		if scalar := computed.at(length); scalar != nil {
			return realsOf(scalar)[0], true
		}
		return 0, false
	})
	return formula{Ratio: exact}
}

// requireAgreement refuses the lengths at which a number that is computed in floats is not the exact one.
func (n *node) requireAgreement(exact pulse.Dim, computed func(length int64) (value float64, counts bool)) {
	if !exact.Known() {
		return
	}
	n.add(tensor.RequireThat(func(length int64) bool {
		value, counts := computed(length)
		return !counts || math.Abs(value) >= countable || value == float64(exact.At(length))
	}, "a length at which its floats round to the exact size; computing that size in integers suits every length"))
}

// rangeSteps returns how many values a Range of this type has.
func rangeSteps(start, limit, delta float64, t pulse.DType) float64 {
	if t == pulse.Float32 {
		return math.Ceil(float64(float32(limit-start)) / delta)
	}
	return math.Ceil((limit - start) / delta)
}

// requireRangeSteps is requireAgreement for the length of a Range of floats.
func (n *node) requireRangeSteps(exact pulse.Dim, bounds [3]formula) {
	t := n.in(0).Type
	n.requireAgreement(exact, func(length int64) (float64, bool) {
		var values [3]float64
		for i, bound := range bounds {
			scalar := bound.computation(t).at(length)
			if scalar == nil {
				return 0, false
			}
			values[i] = realsOf(scalar)[0]
		}
		return max(rangeSteps(values[0], values[1], values[2], t), 0), true
	})
}
