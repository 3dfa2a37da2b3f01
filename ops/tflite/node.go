package tflite

import (
	"fmt"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/ops/importer"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/quant"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/ops/tflite/internal/schema"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// A node is an operator that is being imported. Its methods end the import if they fail.
type node struct {
	*scope
	op     *schema.Operator
	label  string
	values []*value // its inputs; nil where one is left out
}

var zero, one = sym.Const(0), sym.Const(1)

func (n *node) fail(code fault.Code, text string, args ...any) {
	n.refuse(fault.New(code, "node %q: %s", n.label, fmt.Sprintf(text, args...)))
}

// must fails if there is an error.
func (n *node) must(err error) {
	n.check()
	if err != nil {
		n.refuse(fault.Wrap(err, fault.Malformed, "node %q", n.label))
	}
}

func (n *node) add(op pulse.Op, in ...*pulse.Wire) *pulse.Wire {
	defer n.check()
	return n.shapes.Add(n.g, op, in...)
}

func (n *node) apply(function string, in ...*pulse.Wire) *pulse.Wire {
	return n.add(tensor.Elementwise(function), in...)
}

// by applies a function of x and a number.
func (n *node) by(function string, x *pulse.Wire, number float32) *pulse.Wire {
	return n.apply(function, x, n.cast(n.g.Scalar(number), x.Type))
}

func (n *node) has(i int) bool { return i < len(n.values) && n.values[i] != nil }

func (n *node) value(i int) *value {
	if !n.has(i) {
		n.fail(fault.Malformed, "its input %d is missing", i)
	}
	return n.values[i]
}

func (n *node) in(i int) *pulse.Wire {
	if v := n.value(i); v.Wire == nil || v.imaginary != nil {
		n.fail(fault.Unsupported, "its input %d is %v, which it cannot take", i, n.tensor(i).Type)
	}
	return n.values[i].Wire
}

// shaped returns an input that must have so many axes.
func (n *node) shaped(i, rank int) *pulse.Wire {
	if n.rank(i) != rank {
		n.fail(fault.BadShape, "its input %d must have %d axes, and is %v", i, rank, n.in(i).Fact)
	}
	return n.in(i)
}

func (n *node) all() []*pulse.Wire {
	inputs := []*pulse.Wire{n.in(0)}
	for i := 1; i < len(n.values); i++ {
		inputs = append(inputs, n.in(i))
	}
	return inputs
}

func (n *node) rank(i int) int { return len(n.in(i).Shape) }

// tensor returns the declaration of an input.
func (n *node) tensor(i int) *schema.Tensor { return n.listed(n.op.Inputs, i, "input") }

func (n *node) outTensor(i int) *schema.Tensor { return n.listed(n.op.Outputs, i, "output") }

// intermediate returns one of the tensors that hold the scales of an operator's inner values.
func (n *node) intermediate(i int) *schema.Tensor {
	return n.listed(n.op.Intermediates, i, "intermediate")
}

func (n *node) listed(places []int, i int, what string) *schema.Tensor {
	if i >= len(places) || places[i] == schema.Absent {
		n.fail(fault.Malformed, "its %s %d is missing", what, i)
	}
	return n.Tensors[places[i]]
}

func (n *node) format(i int) quant.Format    { return n.formatOf(n.tensor(i)) }
func (n *node) outFormat(i int) quant.Format { return n.formatOf(n.outTensor(i)) }

func (n *node) formatOf(x *schema.Tensor) quant.Format {
	format, err := formatOf(x)
	n.must(fault.Wrap(err, fault.Malformed, "tensor %q", x.Name))
	return format
}

// These return options, by their names in the schema.
func (n *node) int(name string) int       { return int(n.op.Options.Numbers[name]) }
func (n *node) float(name string) float32 { return float32(n.op.Options.Numbers[name]) }
func (n *node) flag(name string) bool     { return n.int(name) != 0 }

// axis counts an axis from the front.
func (n *node) axis(axis, rank int) int {
	if axis < -rank || axis >= rank {
		n.fail(fault.BadShape, "there is no axis %d among %d", axis, rank)
	}
	return opkit.FromFront(axis, rank)
}

// constant returns an input that must be known at load.
func (n *node) constant(i int) *pulse.Tensor {
	if n.in(i).Value == nil {
		n.fail(fault.NotConstant, "its input %d must be known at load, and depends on %s", i, importer.WhyUnknown(n.in(i), n.opts))
	}
	return n.in(i).Value
}

// sizes returns an input that lists integers. They may depend on T.
func (n *node) sizes(i int) []pulse.Dim {
	if x := n.in(i).Value; x != nil && x.Len() > limit.Nodes {
		n.fail(fault.TensorTooLarge, "its input %d has %d values", i, x.Len())
	}
	sizes, known := n.shapes.Sizes(n.in(i))
	if !known {
		n.constant(i)
		n.fail(fault.BadType, "its input %d must hold integers", i)
	}
	return sizes
}

// ints is sizes for a list that must not depend on T.
func (n *node) ints(i int) (list []int) {
	for _, d := range n.sizes(i) {
		list = append(list, n.fixed(d))
	}
	return list
}

// number returns an input that is one integer.
func (n *node) number(i int) int { return listing(n, n.ints(i), 1)[0] }

// listing checks the length of a list.
func listing[T any](n *node, list []T, want int) []T {
	if len(list) != want {
		n.fail(fault.Malformed, "it lists %d values where %d are needed", len(list), want)
	}
	return list
}

func (n *node) fixed(d pulse.Dim) int {
	size, fixed := d.Int()
	if !fixed {
		n.fail(fault.NotConstant, "a size or axis that must be fixed is %v", d)
	}
	return size
}

func (n *node) integer(value int) *pulse.Wire { return n.g.Const(pulse.Ints([]int64{int64(value)})) }

// zeroOf returns the scalar that stands for 0 in a tensor.
func (n *node) zeroOf(x *schema.Tensor) *pulse.Wire {
	if isQuantised(x) {
		return n.cast(n.integer(int(n.formatOf(x).Zero)), wireTypes[x.Type])
	}
	return n.cast(n.integer(0), max(wireTypes[x.Type], pulse.Float32))
}

func (n *node) cast(w *pulse.Wire, to pulse.DType) *pulse.Wire { return importer.Cast(n.add, w, to) }

func (n *node) reshape(w *pulse.Wire, shape ...pulse.Dim) *pulse.Wire {
	return importer.Reshape(n.add, w, shape)
}

// A transposition names a constant with its axes in another order.
type transposition struct {
	*pulse.Tensor
	order string
}

func (n *node) transpose(w *pulse.Wire, order ...int) *pulse.Wire {
	if slices.Equal(order, opkit.Iota(len(w.Shape))) {
		return w
	} else if w.Value == nil {
		return n.add(tensor.Transpose(order...), w)
	}
	key := transposition{w.Value, fmt.Sprint(order)}
	if n.transposed[key] == nil {
		n.transposed[key] = n.add(tensor.Transpose(order...), w)
	}
	return n.transposed[key]
}

// part returns size places along an axis.
func (n *node) part(w *pulse.Wire, axis, start, size int) *pulse.Wire {
	return n.add(tensor.Slice(axis, start, start+size, 1), w)
}

// pick returns one place along an axis, without that axis.
func (n *node) pick(w *pulse.Wire, axis, place int) *pulse.Wire {
	return n.add(tensor.Squeeze(axis), n.part(w, axis, place, 1))
}

func (n *node) reversed(w *pulse.Wire, axis int) *pulse.Wire {
	if w.Shape[axis] == one {
		return w
	}
	return n.add(tensor.Slice(axis, -1, -tensor.End, -1), w)
}
