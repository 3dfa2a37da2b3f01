package onnx

import (
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/onnx/internal/format"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

// onnxruntime's optimiser joins nodes into operators of its own. They are taken apart again here, so
// that the passes and the planner meet what they would in the original model.

func fusedOperators() map[string]operator {
	all := inDomain("com.microsoft", map[string]operator{
		"FusedConv": single(importFusedConv), "FusedGemm": single(importFusedGemm),
		"FusedMatMul": single(importFusedMatMul), "TransposeMatMul": single(importFusedMatMul),
		"Gelu": single(importBiasGelu), "BiasGelu": single(importBiasGelu), "FastGelu": single(importBiasGelu),
		"QuickGelu":              single(func(n *node) *pulse.Wire { return n.activate("Swish", n.in(0), n.float("alpha", 1.702), 0) }),
		"SkipLayerNormalization": importSkipLayerNorm, "SkipSimplifiedLayerNormalization": importSkipLayerNorm,
		"Attention": importPackedAttention, "MultiHeadAttention": importMultiHeadAttention, "RotaryEmbedding": single(importOffsetRotary),
	})
	all["SimplifiedLayerNormalization"] = single(importRMSNorm)
	return all
}

// standard returns a node of ONNX's own domain that has the name of n. A nil input is left out.
func (n *node) standard(kind string, attributes map[string]*format.Attribute, inputs ...*pulse.Wire) *node {
	other := &node{Node: &format.Node{Name: nameOf(n.Node), Type: kind, Attributes: attributes}, scope: n.scope, values: make([]*value, len(inputs))}
	for i, w := range inputs {
		if w != nil {
			other.values[i] = &value{Wire: w}
		}
	}
	return other
}

// optional returns an input, or nil if it is left out.
func (n *node) optional(i int) *pulse.Wire {
	if !n.has(i) {
		return nil
	}
	return n.in(i)
}

// plusInput adds an input, unless it is left out.
func (n *node) plusInput(x *pulse.Wire, i int) *pulse.Wire {
	if !n.has(i) {
		return x
	}
	return n.apply("Add", x, n.in(i))
}

// fusedActivation applies the function that the node names. Its parameters are those given, and then its defaults.
func (n *node) fusedActivation(x *pulse.Wire, given []float32) *pulse.Wire {
	name := n.text("activation", "")
	defaults := slices.Concat(activationDefaults[name], []float32{0, 0})
	copy(defaults, given)
	alpha, beta := n.float("activation_alpha", defaults[0]), n.float("activation_beta", n.float("activation_gamma", defaults[1]))
	switch {
	case name == "":
		return x
	case name == "Clip" && len(given) == 2:
		return n.by("Min", n.by("Max", x, alpha), beta)
	case name == "ParametricSoftplus":
		return n.by("Mul", n.apply("Softplus", n.by("Mul", x, beta)), alpha)
	case activationDefaults[name] == nil && !slices.Contains([]string{"Relu", "Tanh", "Sigmoid", "Softplus", "Softsign", "HardSwish"}, name):
		n.fail(fault.Unsupported, "the activation %q, with %d parameters, is not supported", name, len(given))
	}
	return n.activate(name, x, alpha, beta)
}

func importFusedConv(n *node) *pulse.Wire {
	return n.fusedActivation(n.plusInput(importConv(n), 3), n.attribute("activation_params").Floats)
}

func importFusedGemm(n *node) *pulse.Wire { return n.fusedActivation(importGemm(n), nil) }

func importFusedMatMul(n *node) *pulse.Wire {
	operand := func(i int, side string) *pulse.Wire {
		order := upTo(n.rank(i))
		last := len(order) - 1
		if n.flag("transBatch"+side) && last > 1 {
			order = append(slices.Insert(order[1:last:last], last-1, 0), last)
		}
		if n.flag("trans"+side) && last > 0 {
			order[last-1], order[last] = order[last], order[last-1]
		}
		return n.transpose(n.in(i), order...)
	}
	return n.by("Mul", n.add(tensor.MatMul(), operand(0, "A"), operand(1, "B")), n.float("alpha", 1))
}

func importBiasGelu(n *node) *pulse.Wire {
	attributes := map[string]*format.Attribute{}
	if n.Type == "FastGelu" {
		attributes["approximate"] = &format.Attribute{Strings: []string{"tanh"}}
	}
	return importActivation(n.standard("Gelu", attributes, n.plusInput(n.in(0), 1)))
}

// importSkipLayerNorm gives the normalised sum, its mean and inverse deviation, and the sum.
func importSkipLayerNorm(n *node) []*pulse.Wire {
	bias, shift := 4, n.optional(3)
	if n.Type == "SkipSimplifiedLayerNormalization" {
		bias = 3
	}
	sum := n.apply("Add", n.plusInput(n.in(0), bias), n.in(1))
	norm := n.standard("LayerNormalization", map[string]*format.Attribute{"epsilon": {Floats: []float32{n.float("epsilon", 1e-12)}}}, sum, n.in(2), shift)
	norm.Outputs = n.Outputs
	if n.Type == "SkipSimplifiedLayerNormalization" {
		return []*pulse.Wire{importRMSNorm(norm), norm.meanOfLastAxes(sum), n.apply("Div", n.g.Scalar(1), norm.rootMeanSquare(sum)), sum}
	}
	return append(importLayerNorm(norm), sum)
}
