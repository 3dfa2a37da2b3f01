package timing

import (
	"slices"

	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/submodel"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

// afterScan returns the placement of an output of a step or window model.
func (known placer) afterScan(w *pulse.Wire, s *submodel.ScanOp) *placement {
	x, result := w.Node.Inputs[0], slices.Index(w.Node.Outputs, w)
	output := s.StepModel().Outputs()[s.Results[result]].Wire
	if s.Window != nil {
		for range s.Window.Depth {
			x = submodel.SignalBefore(x)
		}
		output = s.Window.Model.Outputs()[result].Wire
	}
	in := known.of(x)
	if in == nil || w.TimeAxis() != 0 {
		return nil
	}
	if s.Window != nil {
		in = in.afterFraming(s.Window.Framing, w.Shape[0])
	}
	if in.frames == nil || in.frames.spectral {
		return in
	}
	out := *in
	out.frames = in.frames.croppedTo(output)
	return &out
}

// croppedTo returns the part of each frame that a model's output covers. It is less than the whole if
// the model crops its window.
func (f *frameLayout) croppedTo(output *pulse.Wire) *frameLayout {
	sizes := opkit.StaticShape(output)
	if f.steps == 0 || slices.Contains(sizes, f.steps) {
		return f
	}
	narrow, rowsPerStep := *f, f.size/float64(f.steps)
	narrow.steps = 0
	for _, size := range sizes {
		if first, stride, traced := traceToWindow(output, size, f.steps); traced && size > 1 {
			narrow.steps, narrow.size = size, float64(size)*stride*rowsPerStep
			narrow.start = func(frame float64) float64 { return f.start(frame) + first*rowsPerStep }
			break
		}
	}
	return &narrow
}

// traceToWindow follows an axis of w back to the model's input window. The model has fixed shapes, so the
// axis is recognised by its size. It returns the sample of the window at which the axis starts, and its stride in samples.
func traceToWindow(w *pulse.Wire, size, window int) (first, stride float64, traced bool) {
	if size == window {
		return 0, 1, true
	}
	x := submodel.SignalBefore(w)
	if x == nil {
		return 0, 0, false
	}
	in, out := opkit.StaticShape(x), opkit.StaticShape(w)
	if slices.Contains(in, size) {
		return traceToWindow(x, size, window)
	}
	axis := slices.Index(out, size)
	if _, reshapes := w.Node.Op.(tensor.ReshapeOp); reshapes && axis >= 0 {
		axis = axisAfter(opkit.Elements(out[:axis]), in)
	}
	if axis < 0 || axis >= len(in) {
		return 0, 0, false
	}
	// Step i of the axis is step skipped+i×each of that of x.
	skipped, each := 0.0, float64(in[axis])/float64(size)
	switch op := tensor.PlainOf(w.Node).(type) {
	case tensor.SliceOp:
		from, _ := op.Resolve(pulse.Size(in[axis]))
		skipped, each = float64(from.At(0)), float64(op.Step)
	case tensor.PadOp:
		skipped, each = -float64(op.Before.At(0)), 1
	case tensor.ConvOp, tensor.PoolOp:
		if axis < 2 {
			return 0, 0, false
		}
		// A Pad before the node counts as the node's own padding.
		if x.Node != nil && x.Node.Op.Name() == "Pad" {
			x = x.Node.Inputs[0]
		}
		in, each = opkit.StaticShape(x), float64(tensor.AxisGeometries(w.Node)[axis-2].Stride)
		if each == 1 {
			skipped = float64((in[axis] - size) / 2)
		}
	case tensor.GatherOp:
		if from, step, even := asSlice(w.Node.Inputs[1], size, in[axis]); even {
			skipped, each = float64(from), float64(step)
		}
	case tensor.ConvTransposeOp, tensor.ReshapeOp:
	default:
		return 0, 0, false
	}
	first, stride, traced = traceToWindow(x, in[axis], window)
	return first + skipped*stride, each * stride, traced
}

// axisAfter returns the first axis longer than 1 that has the given number of elements before it, or -1.
// Axes on the two sides of a reshape correspond if they have equally many elements before them.
func axisAfter(elements int, shape []int) int {
	for axis, size := range shape {
		if size > 1 && opkit.Elements(shape[:axis]) == elements {
			return axis
		}
	}
	return -1
}

// asSlice reports whether the indices of a Gather are constant and evenly spaced, so that it is a slice.
func asSlice(indices *pulse.Wire, picks, size int) (first, step int, even bool) {
	if indices.Value == nil || len(indices.Value.Ints) != picks || picks < 2 {
		return 0, 0, false
	}
	pick := func(i int) int { return opkit.FromFront(int(indices.Value.Ints[i]), size) }
	first, step = pick(0), pick(1)-pick(0)
	for i := range picks {
		if pick(i) != first+i*step {
			return 0, 0, false
		}
	}
	return first, step, step > 0
}
