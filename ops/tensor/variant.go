package tensor

import "github.com/pulsed/pulsed/pulse"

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
