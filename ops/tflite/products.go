package tflite

import (
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/quant"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/ops/tflite/internal/schema"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

func importQuantize(n *node) *pulse.Wire {
	from, to := n.format(0), n.outFormat(0)
	switch from {
	case to:
		return n.in(0)
	case quant.Float:
		return n.quantize(n.in(0), to)
	}
	return n.add(quant.Requantize(from, to, quant.LiteRT), n.in(0))
}

// counted is a wire of counts, with their format.
type counted struct {
	*pulse.Wire
	quant.Format
}

// quantize undoes dequantize, where the formats are the same.
func (n *node) quantize(x *pulse.Wire, to quant.Format) *pulse.Wire {
	if before := n.countsOf[x]; before.Format == to {
		return before.Wire
	}
	return n.add(quant.Quantize(to, quant.LiteRT), x)
}

func (n *node) dequantize(counts *pulse.Wire, from quant.Format) *pulse.Wire {
	x := n.add(quant.Dequantize(from), counts)
	n.countsOf[x] = counted{counts, from}
	return x
}

func importDequantize(n *node) []*value {
	x := n.in(0)
	switch {
	case x.Type == pulse.Float32: // Half floats are widened as they are read.
		return n.values[:1]
	case x.Value == nil:
		return []*value{{Wire: n.dequantize(x, n.format(0))}}
	}
	declared := n.tensor(0)
	if declared.Buffer == nil || x.Type.Size() != 1 {
		return []*value{{Wire: n.real(x, declared)}}
	}
	if n.dequantised[declared] == nil {
		n.dequantised[declared] = &value{Wire: n.real(x, declared), packed: declared}
	}
	return []*value{n.dequantised[declared]}
}

// real returns the floats that a tensor stands for. Its scales may be for each channel.
func (n *node) real(counts *pulse.Wire, declared *schema.Tensor) *pulse.Wire {
	if counts.Type == pulse.Float32 {
		return counts
	} else if len(declared.Scales) <= 1 {
		return n.add(quant.Dequantize(n.formatOf(declared)), counts)
	}
	rank := len(counts.Shape)
	shape := opkit.ReplaceAxis(slices.Repeat([]int{1}, max(rank, 1)), n.axis(declared.Axis, rank), len(declared.Scales))
	zeros := pulse.NewTensor(pulse.Float32, shape...)
	for i := range zeros.Floats {
		zeros.Floats[i] = float32(first(declared.Zeros[min(i, max(len(declared.Zeros)-1, 0)):], 0))
	}
	return n.apply("Mul", n.apply("Sub", n.cast(counts, pulse.Float32), n.g.Const(zeros)), n.g.Const(pulse.Floats(declared.Scales, shape...)))
}

func importEmbedding(n *node) *pulse.Wire {
	table := n.in(1)
	if n.outTensor(0).Type == schema.Float32 {
		table = n.real(table, n.tensor(1))
	}
	return n.add(tensor.Gather(0), table, n.in(0))
}

// weights are those of a product, as the file holds them.
type weights struct {
	*pulse.Wire
	// arithmetic is nil for floats.
	arithmetic *quant.Product
}

// weights returns an input that x is to be multiplied by. Its outputs lie along the given axis.
func (n *node) weights(input, outputAxis int, x *pulse.Wire) weights {
	w, declared := n.in(input), n.tensor(input)
	p := &quant.Product{In: quant.Float, Out: quant.Float, Rules: quant.LiteRT, Dynamic: true}
	if packed := n.values[input].packed; packed != nil && x.Type == pulse.Float32 && (len(packed.Scales) == 1 || packed.Axis == outputAxis) {
		w, declared, p.Dynamic = n.constantOf(packed).Wire, packed, false
	}
	if !w.Type.Narrow() {
		return weights{Wire: w}
	} else if len(declared.Scales) == 0 {
		n.fail(fault.Malformed, "its weights are %v, and have no scale", declared.Type)
	}
	p.Scales = declared.Scales
	if x.Type == pulse.Float32 && p.Dynamic && w.Type == pulse.Uint8 {
		// Early hybrid files call their signed weights uint8.
		return weights{n.cast(w, pulse.Int8), p}
	}
	if slices.ContainsFunc(declared.Zeros, func(zero int64) bool { return zero != 0 }) {
		for _, zero := range declared.Zeros {
			p.Zeros = append(p.Zeros, int32(zero))
		}
	}
	return weights{w, p}
}

// product applies a convolution or a matrix product to x, with weights whose axes it takes in this
// order, the bias at an input if there is one, and the node's fused activation.
func (n *node) product(op pulse.Op, x *pulse.Wire, w weights, order []int, bias int, declared *schema.Tensor) *pulse.Wire {
	inputs := []*pulse.Wire{x, n.transpose(w.Wire, order...)}
	if n.has(bias) {
		inputs = append(inputs, n.reshape(n.in(bias), sym.Unknown()))
	}
	if x.Type == pulse.Float32 {
		return n.activated(n.floatProduct(op, w, inputs...))
	} else if w.arithmetic == nil {
		n.fail(fault.Unsupported, "it multiplies %v by %v", x.Type, w.Type)
	}
	p := *w.arithmetic
	p.In, p.Out, p.Dynamic = n.formatOf(declared), n.outFormat(0), false
	p.Clamp = n.flag("fused_activation_function")
	if p.Clamp {
		p.Min, p.Max = n.activationRange()
	}
	return n.add(p.Of(op), inputs...)
}

// floatProduct takes an input of floats, weights that may be quantised, and perhaps a bias.
func (n *node) floatProduct(op pulse.Op, w weights, inputs ...*pulse.Wire) *pulse.Wire {
	switch {
	case w.arithmetic != nil:
		return n.add(w.arithmetic.Of(op), inputs...)
	case op.Name() == "MatMul" && len(inputs) == 3:
		return n.apply("Add", n.add(op, inputs[:2]...), inputs[2])
	}
	return n.add(op, inputs...)
}

// timesTransposed multiplies floats by an input that has a row for each output.
func (n *node) timesTransposed(x *pulse.Wire, input int, bias ...*pulse.Wire) *pulse.Wire {
	n.shaped(input, 2)
	w := n.weights(input, 0, x)
	return n.floatProduct(tensor.MatMulOp{}, w, append([]*pulse.Wire{x, n.transpose(w.Wire, 1, 0)}, bias...)...)
}

func importFullyConnected(n *node) *pulse.Wire {
	if n.flag("weights_format") {
		n.fail(fault.Unsupported, "its weights are shuffled for one kind of processor; convert the model again")
	}
	x, size := n.in(0), n.shaped(1, 2).Shape
	if !n.flag("keep_num_dims") || len(x.Shape) < 2 {
		x = n.reshape(x, sym.Unknown(), size[1])
	}
	y := n.product(tensor.MatMulOp{}, x, n.weights(1, 0, x), []int{1, 0}, 2, n.tensor(0))
	if n.flag("keep_num_dims") && n.rank(0) == 1 {
		return n.reshape(y, size[0])
	}
	return y
}

func importBatchMatMul(n *node) *pulse.Wire {
	adjoint := func(input int, flag string) []int {
		order := opkit.Iota(n.rank(input))
		if len(order) < 2 {
			n.fail(fault.BadShape, "its input %d has fewer than two axes", input)
		} else if n.flag(flag) {
			slices.Reverse(order[len(order)-2:])
		}
		return order
	}
	x, order := n.transpose(n.in(0), adjoint(0, "adj_x")...), adjoint(1, "adj_y")
	if w := n.in(1); x.Type == pulse.Float32 && (w.Value == nil || len(order) > 2) {
		return n.add(tensor.MatMul(), x, n.transpose(n.real(w, n.tensor(1)), order...))
	}
	size, w := n.shaped(1, 2).Shape, n.weights(1, order[1], x)
	if x.Type == pulse.Float32 {
		return n.product(tensor.MatMulOp{}, x, w, order, len(n.values), n.tensor(0))
	}
	// It rescales as a convolution does, and not as a fully connected layer.
	w.Wire = n.reshape(w.Wire, size[0], size[1], one)
	rows := n.reshape(x, sym.Unknown(), size[order[0]], one)
	y := n.product(tensor.Conv(tensor.Geometry{}, 1), rows, w, []int{order[1], order[0], 2}, len(n.values), n.tensor(0))
	return n.reshape(y, opkit.ReplaceAxis(x.Shape, len(x.Shape)-1, size[order[1]])...)
}

func (n *node) channelsFirst(x *pulse.Wire) *pulse.Wire { return n.add(tensor.MoveAxis(-1, 1), x) }
func (n *node) channelsLast(x *pulse.Wire) *pulse.Wire  { return n.add(tensor.MoveAxis(1, -1), x) }

// geometry returns the strides, dilations and padding of a node with so many axes in space.
func (n *node) geometry(axes int) tensor.Geometry {
	var w tensor.Geometry
	if !n.flag("padding") {
		w.Same = "upper"
	}
	for _, axis := range []string{"d", "h", "w"}[3-axes:] {
		dilation, stated := n.op.Options.Numbers["dilation_"+axis+"_factor"]
		if !stated {
			dilation = 1
		}
		w.Strides, w.Dilations = append(w.Strides, n.int("stride_"+axis)), append(w.Dilations, int(dilation))
	}
	return w
}

// filterOrders says, for each convolution, where the axes of tensor.Conv's or ConvTranspose's weights lie in the file's.
var filterOrders = map[string][]int{
	"CONV_2D": {0, 3, 1, 2}, "DEPTHWISE_CONV_2D": {3, 0, 1, 2}, "CONV_3D": {4, 3, 0, 1, 2},
	"TRANSPOSE_CONV": {3, 0, 1, 2}, "CONV_3D_TRANSPOSE": {4, 3, 0, 1, 2},
}

func importConv(n *node) *pulse.Wire {
	order := filterOrders[n.op.Name]
	geometry := n.geometry(len(order) - 2)
	geometry.Pads = n.op.Options.Lists[explicitPads]
	if geometry.Pads != nil && n.rank(0) == 3 {
		return n.add(tensor.Squeeze(1), n.convolved(n.add(tensor.Unsqueeze(1), n.in(0)), order, geometry))
	}
	return n.convolved(n.shaped(0, len(order)), order, geometry)
}

func (n *node) convolved(x *pulse.Wire, order []int, geometry tensor.Geometry) *pulse.Wire {
	x = n.channelsFirst(x)
	groups := n.fixed(x.Shape[1]) / max(n.fixed(n.shaped(1, len(order)).Shape[order[1]]), 1)
	return n.channelsLast(n.product(tensor.Conv(geometry, groups), x, n.weights(1, order[0], x), order, 2, n.tensor(0)))
}

func importTransposeConv(n *node) *pulse.Wire {
	order := filterOrders[n.op.Name]
	axes := len(order) - 2
	x, filter, shape := n.channelsFirst(n.shaped(2, len(order))), n.shaped(1, len(order)), listing(n, n.sizes(0), len(order))
	w := n.geometry(axes)
	w.Pads = make([]int, 2*axes)
	for i, stride := range w.Strides {
		if stride < 1 {
			n.fail(fault.Malformed, "its stride is %d", stride)
		}
		span, want := filter.Shape[order[2+i]].Plus(-1).Times(w.Dilations[i]).Plus(1), shape[1+i]
		// The padding is that of the convolution which would turn the output into the input.
		before := zero
		if w.Same != "" {
			before = want.CeilDiv(stride).Plus(-1).Times(stride).Add(span).Sub(want).Max(zero).Div(2)
		}
		after := x.Shape[2+i].Plus(-1).Times(stride).Add(span).Sub(before).Sub(want)
		w.Pads[i], w.Pads[axes+i] = n.settled(before), n.settled(after)
	}
	w.Same = ""
	return n.channelsLast(n.product(tensor.ConvTranspose(w, 1), x, n.weights(1, order[1], x), order, 3, n.tensor(2)))
}

// settled returns the value that a size has for long signals, and refuses the lengths at which it has another.
func (n *node) settled(d pulse.Dim) int {
	size, settles := sym.Limit(d)
	if !settles {
		n.fail(fault.NotConstant, "its padding is %v, and must not depend on the signal's length", d)
	}
	n.requireEqual(d, sym.Const(size), "the padding that it has for a long signal")
	return int(min(max(size, -tensor.End), tensor.End))
}
