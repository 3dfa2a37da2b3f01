package passes

import (
	"slices"

	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/pulsing"
)

// RecoverDilation turns TensorFlow's spelling of a dilated convolution or pool into the op itself.
// That spelling deals the steps out to several phases, slides over each as a lane of the batch, and
// interleaves the results. It would stream, but every step would wait for a whole round of phases.
//
// It changes the state of a graph that streams without it, so it is not among ops.Passes. An importer
// calls it only for files of which the first release can have no snapshot.
func RecoverDilation(g *pulse.Graph) (*pulse.Graph, error) { return rewrite(g, recoverDilation) }

func recoverDilation(_ *pulse.Graph, n *pulse.Node) *pulse.Wire {
	if _, reshapes := n.Op.(tensor.ReshapeOp); !reshapes {
		return nil
	}
	p, interleaves := phasesBetween(n.Inputs[0], n.Outputs[0])
	if !interleaves {
		return nil
	}
	if whole := p.interleaved(n.Inputs[0], false); whole != nil {
		return whole.Then(tensor.Reshape(n.Outputs[0].Shape...))
	}
	return nil
}

// phases says where a wire holds the phases of time: step t of phase i is step t×count + i of the signal.
type phases struct {
	count int
	// stride is how many elements of one step lie between a phase and the next.
	stride int
}

// aroundTime returns the elements before a wire's one time axis, its length, and the elements after it.
func aroundTime(w *pulse.Wire) (before int, length pulse.Dim, after int, ok bool) {
	axis := w.TimeAxis()
	if len(timeAxes(w)) != 1 {
		return 0, zero, 0, false
	}
	before, _, after = opkit.SplitAt(stepShape(w), axis)
	return before, w.Shape[axis], after, before*after > 0
}

// stepShape returns the shape of one step of a wire with one time axis.
func stepShape(w *pulse.Wire) []int {
	shape, _ := pulse.Fact{Type: w.Type, Shape: opkit.ReplaceAxis(w.Shape, w.TimeAxis(), one)}.Static()
	return shape
}

// phasesBetween reports whether split is a reshape of whole in which several steps have become one.
func phasesBetween(split, whole *pulse.Wire) (phases, bool) {
	before, rounds, after, timed := aroundTime(split)
	wholeBefore, length, stride, wholeTimed := aroundTime(whole)
	if !timed || !wholeTimed || before != wholeBefore || after <= stride || after%stride != 0 {
		return phases{}, false
	}
	return phases{after / stride, stride}, rounds.Times(after / stride).Equal(length)
}

// keepsTime reports whether a reshape leaves every element in its time step.
func keepsTime(from, to *pulse.Wire) bool {
	before, length, _, timed := aroundTime(from)
	beforeNow, lengthNow, _, timedNow := aroundTime(to)
	return timed && timedNow && before == beforeNow && length.Equal(lengthNow)
}

// axisIn returns the axis of a wire that holds the phases, and their stride along it, or -1.
func (p phases) axisIn(w *pulse.Wire) (axis, stride int) {
	shape := stepShape(w)
	for axis := range shape {
		if _, size, after := opkit.SplitAt(shape, axis); p.stride%after == 0 && size*after%(p.stride*p.count) == 0 {
			return axis, p.stride / after
		}
	}
	return -1, 0
}

// interleaved returns a wire with its phases back in time, computed without ever splitting them, or nil.
// That is only worth it if something slides along time on the way.
func (p phases) interleaved(w *pulse.Wire, slid bool) *pulse.Wire {
	if w.Node == nil || len(timeAxes(w)) != 1 || len(w.Node.Inputs) == 0 || len(w.Node.Outputs) != 1 {
		return nil
	}
	n, x, time := w.Node, w.Node.Inputs[0], w.TimeAxis()
	axis, stride := p.axisIn(w)
	if axis < 0 || len(timeAxes(x)) != 1 || slices.ContainsFunc(n.Inputs[1:], func(in *pulse.Wire) bool { return in.Value == nil }) {
		return nil
	}
	shape := slices.Clone(w.Shape)
	shape[axis], shape[time] = shape[axis].Div(p.count), shape[time].Times(p.count)
	op, earlier := n.Op, p
	// Where the op keeps the axis of the phases, only what follows that axis may change.
	alongAxis := func(axis int) phases {
		_, _, after := opkit.SplitAt(stepShape(x), axis)
		return phases{p.count, stride * after}
	}
	switch own := op.(type) {
	case tensor.ReshapeOp:
		if split, splits := phasesBetween(w, x); splits && split == p && slid {
			return x.Then(tensor.Reshape(shape...))
		} else if !keepsTime(x, w) {
			return nil
		}
		op = tensor.Reshape(shape...)
	case tensor.TransposeOp:
		earlier = alongAxis(own.Order[axis])
	case tensor.Dilatable:
		op = own.Dilated(n, time, p.count)
		if op == nil || axis != 0 {
			return nil
		}
		earlier, slid = alongAxis(0), true
	default:
		if !ignoresAxes(n, axis, time) {
			return nil
		}
	}
	x = earlier.interleaved(x, slid)
	if x == nil {
		return nil
	}
	return x.Then(op, n.Inputs[1:]...)
}

// ignoresAxes reports whether a node, whose other inputs are constants, does the same at every place along some axes.
func ignoresAxes(n *pulse.Node, axes ...int) bool {
	op, ok := n.Op.(pulsing.AxisWise)
	if _, ruled := n.Op.(pulsing.Ruled); !ok || ruled || !slices.Equal(n.Inputs[0].Shape, n.Outputs[0].Shape) {
		return false
	}
	for _, axis := range axes {
		varies := func(in *pulse.Wire) bool {
			at := axis - len(n.Outputs[0].Shape) + len(in.Shape)
			return at >= 0 && in.Shape[at] != one
		}
		if !op.IndependentAlong(pulsing.Facts(n.Inputs), 0, axis) || slices.ContainsFunc(n.Inputs[1:], varies) {
			return false
		}
	}
	return true
}
