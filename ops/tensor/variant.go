package tensor

import (
	"github.com/pulsed/pulsed/kernels"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/pulsing"
)

// A Variant has the shapes and the timing of a plain op, and an arithmetic of its own, as a quantised
// convolution has. It hands its nodes to the plain op's Pulse and Lower, which ask it where they differ.
type Variant interface {
	pulse.Op
	// Plain returns the op that it varies, and Of the same variant of another.
	Plain() pulse.Op
	Of(plain pulse.Op) pulse.Op
	// Padding returns the scalar that lies beyond the ends of its first input.
	Padding() *pulse.Tensor
}

// PlainOf returns the op that says how a node moves over its input.
func PlainOf(n *pulse.Node) pulse.Op {
	if variant, varies := n.Op.(Variant); varies {
		return variant.Plain()
	}
	return n.Op
}

// Like gives a plain op the arithmetic of a node.
func Like(n *pulse.Node, plain pulse.Op) pulse.Op {
	if variant, varies := n.Op.(Variant); varies {
		return variant.Of(plain)
	}
	return plain
}

// paddingOf returns nil for zeros.
func paddingOf(n *pulse.Node) *pulse.Tensor {
	if variant, varies := n.Op.(Variant); varies {
		return variant.Padding()
	}
	return nil
}

// paddingView returns so many elements of the padding of the node that is being lowered.
func paddingView(l *pulsing.Lowering, n int) plan.View {
	size := l.Node.Inputs[0].Type.Size()
	if padding := paddingOf(l.Node); padding != nil && n > 0 {
		return l.Constant(pulse.MemoryOf(padding), size).Repeat(n)
	}
	return plan.Zeros(n, size)
}

// ByteWeighted is a Variant of a product whose weights are bytes.
type ByteWeighted interface {
	// Arithmetic describes the product with the weights in one input, whose columns are the given output channels.
	Arithmetic(l *pulsing.Lowering, weights int, channels []int) *kernels.IntProduct
}

func hasByteWeights(l *pulsing.Lowering) bool {
	_, has := l.Node.Op.(ByteWeighted)
	return has
}

// arithmeticOf returns nil for float weights. The product's columns are so many channels from first on, sets times over.
func arithmeticOf(l *pulsing.Lowering, weights, first, cols, sets int) *kernels.IntProduct {
	op, has := l.Node.Op.(ByteWeighted)
	if !has {
		return nil
	}
	channels := make([]int, sets*cols)
	for i := range channels {
		channels[i] = first + i%cols
	}
	return op.Arithmetic(l, weights, channels)
}
