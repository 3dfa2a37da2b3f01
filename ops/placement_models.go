package ops

import (
	"slices"

	"github.com/pulsed/pulsed/pulse"
)

// A sliding says that a scan is what remains of a window model, after Slide has taken out the nodes
// that it computes on the whole signal. The scan's rows lie where the whole model's windows do.
type sliding struct {
	model *pulse.Graph
	// The signal that framing cuts lies so many nodes before the scan's first input.
	depth   int
	framing Framing
}

// signalBefore returns the first input, of the node that makes w, that is not a constant.
func signalBefore(w *pulse.Wire) *pulse.Wire {
	if w.Node != nil {
		for _, x := range w.Node.Inputs {
			if x.Value == nil {
				return x
			}
		}
	}
	return nil
}

// afterScan returns the placement of an output of a step or window model.
func (known placer) afterScan(w *pulse.Wire, s *scan) *placement {
	x, result := w.Node.Inputs[0], slices.Index(w.Node.Outputs, w)
	output := s.model.Outputs()[s.results[result]].Wire
	if s.slid != nil {
		for range s.slid.depth {
			x = signalBefore(x)
		}
		output = s.slid.model.Outputs()[result].Wire
	}
	in := known.of(x)
	if in == nil || w.TimeAxis() != 0 {
		return nil
	}
	if s.slid != nil {
		in = in.framed(s.slid.framing, w.Shape[0])
	}
	if in.frames == nil || in.frames.spectral {
		return in
	}
	out := *in
	out.frames = in.frames.narrowedTo(output)
	return &out
}

// narrowedTo returns what a model's output covers, given the frames that the model takes.
func (f *frameLayout) narrowedTo(output *pulse.Wire) *frameLayout {
	sizes := staticShape(output)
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

// traceToWindow follows an axis of a wire, known by its size, back to a model's window. It returns
// where in the window the axis starts, and how far each of its steps goes.
func traceToWindow(w *pulse.Wire, size, window int) (first, stride float64, traced bool) {
	if size == window {
		return 0, 1, true
	}
	x := signalBefore(w)
	if x == nil {
		return 0, 0, false
	}
	in, out := staticShape(x), staticShape(w)
	if slices.Contains(in, size) {
		return traceToWindow(x, size, window)
	}
	axis := slices.Index(out, size)
	if _, reshapes := w.Node.Op.(reshape); reshapes && axis >= 0 {
		axis = outermostAfter(count(out[:axis]), in)
	}
	if axis < 0 || axis >= len(in) {
		return 0, 0, false
	}
	// The axis starts skipped steps into that of x, and goes on by each steps of it.
	skipped, each := 0.0, float64(in[axis])/float64(size)
	switch op := w.Node.Op.(type) {
	case slice:
		from, _ := op.resolve(pulse.Size(in[axis]))
		skipped, each = float64(from.At(0)), float64(op.step)
	case pad:
		skipped, each = -float64(op.before.At(0)), 1
	case conv, pool:
		if axis < 2 {
			return 0, 0, false
		}
		// Padding goes with the kernel that it serves, wherever it stands.
		if x.Node != nil && x.Node.Op.Name() == "Pad" {
			x = x.Node.Inputs[0]
		}
		if in, each = staticShape(x), float64(slidesOf(w.Node)[axis-2].stride); each == 1 {
			skipped = float64((in[axis] - size) / 2)
		}
	case gather:
		if from, step, even := evenPicks(w.Node.Inputs[1], size, in[axis]); even {
			skipped, each = float64(from), float64(step)
		}
	case convTranspose, reshape:
	default:
		return 0, 0, false
	}
	first, stride, traced = traceToWindow(x, in[axis], window)
	return first + skipped*stride, each * stride, traced
}

// outermostAfter returns the first axis longer than 1 before which a shape has so many elements, or -1.
// A reshape splits it into, or merges it with, the axis that has as many before it in the other shape.
func outermostAfter(elements int, shape []int) int {
	for axis, size := range shape {
		if size > 1 && count(shape[:axis]) == elements {
			return axis
		}
	}
	return -1
}

// evenPicks reports whether so many constant indices go evenly along an axis of the given size, as a slice does.
func evenPicks(indices *pulse.Wire, picks, size int) (first, step int, even bool) {
	if indices.Value == nil || len(indices.Value.Ints) != picks || picks < 2 {
		return 0, 0, false
	}
	pick := func(i int) int { return fromFront(int(indices.Value.Ints[i]), size) }
	first, step = pick(0), pick(1)-pick(0)
	for i := range picks {
		if pick(i) != first+i*step {
			return 0, 0, false
		}
	}
	return first, step, step > 0
}
