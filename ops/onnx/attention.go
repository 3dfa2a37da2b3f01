package onnx

import (
	"math"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// heads returns an input as [batch, heads, steps, size]. An attribute counts the heads of one with three axes.
func (n *node) heads(i int, attribute string) *pulse.Wire {
	x, count := n.in(i), n.int(attribute, 0)
	if len(x.Shape) == 4 {
		return x
	} else if len(x.Shape) != 3 || count < 1 {
		n.fail(fault.BadShape, "its input %d needs four axes, or three and %s", i, attribute)
	}
	return n.transpose(n.reshape(x, x.Shape[0], x.Shape[1], sym.Const(count), x.Shape[2].Div(count)), 0, 2, 1, 3)
}

// likeFirst undoes heads for a result.
func (n *node) likeFirst(y *pulse.Wire) *pulse.Wire {
	if n.rank(0) == 4 {
		return y
	}
	return n.reshape(n.transpose(y, 0, 2, 1, 3), y.Shape[0], y.Shape[2], y.Shape[1].Mul(y.Shape[3]))
}

func importAttention(n *node) []*pulse.Wire {
	q, k, v := n.heads(0, "q_num_heads"), n.heads(1, "kv_num_heads"), n.heads(2, "kv_num_heads")
	past := k.Shape[2].Times(-1)
	if n.has(4) {
		k, v = n.add(tensor.Concat(2), n.in(4), k), n.add(tensor.Concat(2), n.in(5), v)
	}
	past = past.Add(k.Shape[2])
	shared := func(w *pulse.Wire) *pulse.Wire {
		s, copies := w.Shape, q.Shape[1].Div(max(n.fixed(w.Shape[1]), 1))
		if copies == one {
			return w
		}
		return n.reshape(n.add(tensor.Expand(s[0], s[1], copies, s[2], s[3]), n.add(tensor.Unsqueeze(2), w)), s[0], q.Shape[1], s[2], s[3])
	}
	scale := n.float("scale", float32(1/math.Sqrt(float64(n.fixed(q.Shape[3])))))
	raw := n.add(tensor.MatMul(), n.by("Mul", q, scale), n.transpose(shared(k), 0, 1, 3, 2))
	capped := raw
	if limit := n.float("softcap", 0); limit != 0 {
		capped = n.activate("ScaledTanh", raw, limit, 1/limit)
	}
	scores := capped
	var hidden *pulse.Wire
	if bias := n.attentionBias(raw.Shape[2], raw.Shape[3], past); bias != nil {
		scores, hidden = n.apply("Add", capped, bias), n.by("Equal", bias, never)
	}
	weights := n.add(tensor.Softmax(-1), scores)
	if hidden != nil {
		// A row that sees no key gives zeros.
		weights = n.add(tensor.Where(), hidden, n.g.Scalar(0), weights)
	}
	stages := []*pulse.Wire{raw, capped, scores, weights}
	return []*pulse.Wire{n.likeFirst(n.add(tensor.MatMul(), weights, shared(v))), k, v, stages[n.int("qk_matmul_output_mode", 0)&3]}
}

var never = float32(math.Inf(-1))

// attentionBias returns what the mask, causality and the window add to the scores, or nil.
func (n *node) attentionBias(rows, columns, past pulse.Dim) (bias *pulse.Wire) {
	allow := func(allowed *pulse.Wire) {
		if bias == nil {
			bias = n.g.Scalar(0)
		}
		bias = n.add(tensor.Where(), allowed, bias, n.g.Scalar(never))
	}
	if n.has(3) {
		if mask := n.in(3); mask.Type == pulse.Bool {
			allow(mask)
		} else {
			bias = mask
		}
		if missing := columns.Sub(bias.Shape[n.axis(-1, len(bias.Shape))]); missing != zero && bias.Shape[len(bias.Shape)-1] != one {
			bias = n.add(tensor.Pad(-1, zero, missing, tensor.PadConstant), bias, n.g.Scalar(never))
		}
	}
	back, ahead := n.int("left_window_size", -1), n.int("right_window_size", -1)
	if n.flag("is_causal") {
		ahead = 0
	}
	keys, offset := n.add(tensor.Range(columns)), n.integer(n.fixed(past))
	if n.has(6) {
		valid := n.reshape(n.in(6), sym.Unknown(), one, one, one)
		allow(n.apply("Less", keys, valid))
		offset = n.apply("Sub", valid, n.integer(n.fixed(rows)))
	}
	if back < 0 && ahead < 0 {
		return bias
	}
	lead := n.apply("Sub", keys, n.apply("Add", n.add(tensor.Unsqueeze(1), n.add(tensor.Range(rows))), offset))
	if back >= 0 {
		allow(n.apply("GreaterOrEqual", lead, n.integer(-back)))
	}
	if ahead >= 0 {
		allow(n.apply("LessOrEqual", lead, n.integer(ahead)))
	}
	return bias
}

func importRotary(n *node) *pulse.Wire {
	x := n.heads(0, "num_heads")
	size := n.fixed(x.Shape[3])
	half := size / 2
	if turned := n.int("rotary_embedding_dim", 0); turned > 0 {
		half = min(turned, size) / 2
	}
	table := func(i int) *pulse.Wire {
		w := n.in(i)
		if n.has(3) {
			w = n.add(tensor.Gather(0), w, n.in(3))
		}
		return n.add(tensor.Unsqueeze(-3), n.part(w, -1, 0, half))
	}
	a, b, pairs := n.part(x, 3, 0, half), n.part(x, 3, half, half), 3
	if n.flag("interleaved") {
		a, b, pairs = n.add(tensor.Slice(3, 0, 2*half, 2), x), n.add(tensor.Slice(3, 1, 2*half, 2), x), 4
	}
	cos, sin := table(1), table(2)
	a, b = n.apply("Sub", n.apply("Mul", a, cos), n.apply("Mul", b, sin)), n.apply("Add", n.apply("Mul", a, sin), n.apply("Mul", b, cos))
	y := n.add(tensor.Concat(pairs), n.add(tensor.Unsqueeze(pairs), a), n.add(tensor.Unsqueeze(pairs), b))
	y = n.reshape(y, append(slices.Clone(x.Shape[:3]), sym.Const(2*half))...)
	if 2*half < size {
		y = n.add(tensor.Concat(3), y, n.part(x, 3, 2*half, size-2*half))
	}
	return n.likeFirst(y)
}
