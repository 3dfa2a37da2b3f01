package flow

import (
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// takesIndices reports whether an op reads or writes its first input where its second says.
func takesIndices(op pulse.Op) bool {
	switch op.(type) {
	case tensor.GatherOp, tensor.GatherElementsOp, tensor.GatherNDOp, sliceFrom:
		return true
	}
	return writes(op)
}

func writes(op pulse.Op) bool {
	switch op.(type) {
	case *tensor.ScatterNDOp, tensor.ScatterElementsOp, put:
		return true
	}
	return false
}

// An access is the run of time steps that a node reads or writes at each step of a loop.
type access struct {
	// first is the earliest of them, as a function of the loop's step.
	first pulse.Dim
	span  int
	// indices are the node's, with time counted from first. Every stride-th of them, from offset on, is a time.
	indices        *pulse.Tensor
	offset, stride int
}

// from returns the node's indices into a window that starts so many steps before the access does.
func (a access) from(before int) *pulse.Tensor {
	indices := &pulse.Tensor{Type: a.indices.Type, Shape: a.indices.Shape, Ints: slices.Clone(a.indices.Ints)}
	for i := a.offset; i < len(indices.Ints); i += a.stride {
		indices.Ints[i] += int64(before)
	}
	return indices
}

// timeIndices says which of a node's indices are times, and how many steps each stands for, or 0 if none is.
func timeIndices(n *pulse.Node) (offset, stride, extent int) {
	data := n.Inputs[0]
	time := data.TimeAxis()
	along := func(axis, extent int) (int, int, int) {
		if opkit.FromFront(axis, len(data.Shape)) != time {
			return 0, 0, 0
		}
		return 0, 1, extent
	}
	coordinates := func(batch int) (int, int, int) {
		if depth, _ := tensor.IndexDepth(n.Inputs[1].Fact); time >= batch && time < batch+depth {
			return time - batch, depth, 1
		}
		return 0, 0, 0
	}
	switch op := n.Op.(type) {
	case tensor.GatherOp:
		return along(op.Axis, 1)
	case tensor.GatherElementsOp:
		return along(op.Axis, 1)
	case tensor.ScatterElementsOp:
		return along(op.Axis, 1)
	case sliceFrom:
		return along(op.axis, op.size)
	case put:
		count, _ := n.Inputs[2].Shape[time].Int()
		return along(op.axis, count)
	case tensor.GatherNDOp:
		return coordinates(op.Batch)
	case *tensor.ScatterNDOp:
		return coordinates(0)
	}
	return 0, 0, 0
}

func picksTimeSteps(n *pulse.Node) bool {
	if !takesIndices(n.Op) || !isTimed(n.Inputs[0]) {
		return false
	}
	_, _, extent := timeIndices(n)
	return extent > 0
}

// accessOf proves where a node, whose first input has a time axis, reads or writes it.
func (known *terms) accessOf(n *pulse.Node) (access, error) {
	var a access
	var extent int
	a.offset, a.stride, extent = timeIndices(n)
	if extent == 0 || len(known.of(n.Inputs[1])) == 0 {
		return a, refusal(n, "takes the whole signal at every step")
	}
	indices := known.of(n.Inputs[1])
	lead, onlyStep := indices[a.offset].inStep()
	if slope, _ := slopeOf(indices[a.offset].ofStep); slope < 0 {
		return a, refusal(n, "goes backward in time, so the first step depends on the end of the signal")
	}
	a.indices = pulse.NewTensor(n.Inputs[1].Type, opkit.StaticShape(n.Inputs[1])...)
	var earliest, latest int64
	for i, index := range indices {
		if i%a.stride == a.offset {
			index = index.plus(-1, indices[a.offset])
		}
		value, fixed := index.constant()
		if !fixed || !onlyStep || max(value, -value) > limit.Elements {
			return a, refusal(n, "picks time steps by indices that do not follow from the loop's counter alone")
		} else if i%a.stride == a.offset {
			earliest, latest = min(earliest, value), max(latest, value)
		}
		a.indices.Ints[i] = value
	}
	a.first, a.span, a.indices = lead.Add(sym.Const(earliest)), int(latest-earliest)+extent, a.from(int(-earliest))
	if least, bounded := sym.Least(a.first); !bounded || least < 0 {
		return a, refusal(n, "has a negative index, which counts from the end of the signal")
	}
	return a, nil
}

// refusal blames a node of a loop's body.
func refusal(n *pulse.Node, reason string) error {
	return fault.New(fault.Unbounded, "in its body, %v %s", n, reason)
}
