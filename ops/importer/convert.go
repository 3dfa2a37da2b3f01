package importer

import (
	"slices"

	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

// An Adder is an importer's own way of adding a node.
type Adder func(op pulse.Op, in ...*pulse.Wire) *pulse.Wire

// Cast adds no node if the wire has the type already.
func Cast(add Adder, w *pulse.Wire, to pulse.DType) *pulse.Wire {
	if w.Type == to {
		return w
	}
	return add(tensor.Cast(to), w)
}

// Reshape adds no node if the wire has the shape already.
func Reshape(add Adder, w *pulse.Wire, shape []pulse.Dim) *pulse.Wire {
	if slices.Equal(w.Shape, shape) {
		return w
	}
	return add(tensor.Reshape(shape...), w)
}
