package onnx

import (
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/onnx/internal/format"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

// onnxruntime's transformer tools write attention in two forms of their own, which become ONNX's.

// importPackedAttention projects one input to queries, keys and values. Its cache stacks keys on values.
func importPackedAttention(n *node) []*pulse.Wire {
	if n.flag("do_rotary") || n.flag("past_present_share_buffer") {
		n.fail(fault.Unsupported, "rotary positions within it, and a cache that shares its buffer, are not supported")
	}
	projected := n.plusInput(n.add(tensor.MatMul(), n.in(0), n.in(1)), 2)
	parts := n.split(projected, len(projected.Shape)-1, pulse.Sizes(n.listOr("qkv_hidden_sizes", 3, n.lastSize(projected)/3)...))
	var pastKeys, pastValues *pulse.Wire
	if n.has(4) {
		pastKeys, pastValues = n.pick(n.in(4), 0, 0), n.pick(n.in(4), 0, 1)
	}
	results := n.attend(parts, n.optional(3), n.optional(5), pastKeys, pastValues)
	if !n.hasOutput(1) {
		return results[:1]
	}
	return []*pulse.Wire{results[0], n.add(tensor.Concat(0), n.add(tensor.Unsqueeze(0), results[1]), n.add(tensor.Unsqueeze(0), results[2]))}
}

func importMultiHeadAttention(n *node) []*pulse.Wire {
	if !n.has(2) || n.rank(0) != 3 || n.has(8) {
		n.fail(fault.Unsupported, "packed queries, keys and values, and a cache that shares its buffer, are not supported")
	}
	parts, start := []*pulse.Wire{n.in(0), n.in(1), n.in(2)}, 0
	for i, x := range parts {
		// Keys and values that are split into heads have their bias already.
		if n.has(3) && len(x.Shape) == 3 {
			parts[i], start = n.apply("Add", x, n.part(n.in(3), 0, start, n.lastSize(x))), start+n.lastSize(x)
		}
	}
	return n.attend(parts, n.optional(4), n.optional(5), n.optional(6), n.optional(7))[:3]
}

// attend takes queries, keys and values, and returns the outputs of ONNX's Attention. Any other argument may be nil.
func (n *node) attend(parts []*pulse.Wire, mask, bias, pastKeys, pastValues *pulse.Wire) []*pulse.Wire {
	heads := n.attribute("num_heads")
	attributes := map[string]*format.Attribute{"q_num_heads": heads, "kv_num_heads": heads, "is_causal": n.attribute("unidirectional")}
	if n.float("scale", 0) != 0 {
		attributes["scale"] = n.attribute("scale")
	}
	if mask != nil {
		keys := parts[1].Shape[n.axis(-2, len(parts[1].Shape))]
		if pastKeys != nil {
			keys = keys.Add(pastKeys.Shape[n.axis(-2, len(pastKeys.Shape))])
		}
		fill := n.add(tensor.Where(), n.visibleKeys(mask, parts[0].Shape[0], keys), n.g.Scalar(0), n.g.Scalar(n.float("mask_filter_value", -10000)))
		if bias != nil {
			fill = n.apply("Add", bias, fill)
		}
		bias = fill
	}
	return importAttention(n.standard("Attention", attributes, parts[0], parts[1], parts[2], bias, pastKeys, pastValues))
}

// visibleKeys reads a mask that is a length for each of a batch, or a flag for each key, or for each query and key.
func (n *node) visibleKeys(mask *pulse.Wire, batch, keys pulse.Dim) *pulse.Wire {
	mask = n.cast(mask, pulse.Int64)
	switch rank := len(mask.Shape); {
	case rank == 1 && mask.Shape[0] == batch:
		return n.apply("Less", n.add(tensor.Range(keys)), n.reshape(mask, batch, one, one, one))
	case rank == 2:
		mask = n.add(tensor.Unsqueeze(1), mask)
	case rank != 3:
		n.fail(fault.Unsupported, "a mask of %v is not supported", mask.Fact)
	}
	return n.apply("Greater", n.add(tensor.Unsqueeze(1), mask), n.integer(0))
}

// importOffsetRotary is ONNX's RotaryEmbedding with its inputs in another order. A single position is that of the first step.
func importOffsetRotary(n *node) *pulse.Wire {
	if n.flag("is_packed_batching") || n.float("scale", 1) != 1 {
		n.fail(fault.Unsupported, "packed batches and scaled positions are not supported")
	}
	x, positions := n.in(0), n.in(1)
	if len(positions.Shape) < 2 && volume(positions.Shape) == one {
		steps := x.Shape[n.axis(-2, len(x.Shape))]
		positions = n.add(tensor.Unsqueeze(0), n.apply("Add", n.add(tensor.Range(steps)), n.reshape(positions)))
	}
	heads := n.int("num_heads", 0)
	if heads == 0 {
		heads = n.lastSize(x) / max(2*n.lastSize(n.in(2)), 1)
	}
	return importRotary(n.standard("RotaryEmbedding", map[string]*format.Attribute{
		"num_heads": {Ints: []int64{int64(heads)}}, "interleaved": n.attribute("interleaved"), "rotary_embedding_dim": n.attribute("rotary_embedding_dim"),
	}, x, n.in(2), n.in(3), positions))
}
