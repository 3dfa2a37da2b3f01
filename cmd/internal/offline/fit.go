package offline

import (
	"maps"
	"slices"

	"github.com/pulsed/pulsed/ops/importer"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/feed"
)

// A fitter takes from the arrays what a model's file and the flags leave open.
type fitter struct {
	file   *onnx.File
	arrays map[string]*pulse.Tensor
	onnx.Options
}

// fitOptions completes options with the arrays' sizes, time axes and fixed values. It may give an
// array another layout. Whatever stays unclear is left for the importer to refuse.
func fitOptions(file *onnx.File, options onnx.Options, arrays map[string]*pulse.Tensor) onnx.Options {
	f := fitter{file, arrays, options}
	f.Axes, f.Set, f.Shapes = ownCopy(f.Axes), ownCopy(f.Set), ownCopy(f.Shapes)
	if importer.TakesFrames(file) {
		f.fitFrames()
	}
	states := slices.Collect(maps.Values(f.Carry))
	var timeless []string
	signals := 0
	for _, in := range file.Inputs() {
		switch x := arrays[in.Name]; {
		case x == nil || f.Set[in.Name] != nil:
		case slices.Contains(states, in.Name):
			f.Set[in.Name] = x
			if len(x.Shape) == len(in.Shape) && f.Shapes[in.Name] == nil {
				f.Shapes[in.Name] = openSizes(in, x.Shape)
			}
		case importer.IsStacked(f.Options) || f.fitSignal(in, x):
			signals++
		default:
			timeless = append(timeless, in.Name)
		}
	}
	for _, name := range timeless {
		if signals > 0 {
			f.Set[name] = arrays[name]
		} else if len(states) > 0 && f.Window == 0 {
			// A step model was given one frame.
			f.Shapes[name], arrays[name] = arrays[name].Shape, feed.TimeMajor(arrays[name], -1)
		}
	}
	return f.Options
}

// fitChannels gives the channels of a signal's file to the one symbolic axis that could hold them.
func fitChannels(file *onnx.File, options onnx.Options, channels int) onnx.Options {
	states := slices.Collect(maps.Values(options.Carry))
	signals := slices.DeleteFunc(file.Inputs(), func(in onnx.Port) bool { return options.Set[in.Name] != nil || slices.Contains(states, in.Name) })
	if len(signals) != 1 || len(signals[0].Shape) == 0 || options.Shapes[signals[0].Name] != nil {
		return options
	}
	in, rank := signals[0], len(signals[0].Shape)
	time, timed := options.Axes[in.Name]
	if !timed {
		time, timed = file.TimeAxis(in.Name)
	}
	time = (time + rank) % rank
	shape := openSizes(in, slices.Repeat([]int{1}, rank))
	// A first axis is the batch.
	open := slices.DeleteFunc(openAxes(in), func(axis int) bool { return axis == time || axis == 0 })
	fixed := (&pulse.Tensor{Shape: shape}).Len() / shape[time]
	if !timed || len(open) == 0 || channels%fixed != 0 || len(open) > 1 && channels > fixed {
		return options
	}
	shape[open[0]] = channels / fixed
	options.Shapes = ownCopy(options.Shapes)
	options.Shapes[in.Name] = shape
	return options
}

func ownCopy[V any](m map[string]V) map[string]V {
	own := map[string]V{}
	maps.Copy(own, m)
	return own
}

// fitSignal notes the shape of an input whose array runs along time, and reports whether it does.
func (f *fitter) fitSignal(in onnx.Port, x *pulse.Tensor) bool {
	rank, framed := len(in.Shape), len(f.Carry) > 0 || f.Window > 0
	axis, timed := f.Axes[in.Name]
	if !timed {
		axis, timed = f.file.TimeAxis(in.Name)
	}
	switch {
	case in.Shape == nil:
		if timed {
			f.Shapes[in.Name] = x.Shape
		}
		return timed
	case len(f.Carry) > 0 && f.Window == 0 && len(x.Shape) == rank+1 && x.Len() > 1:
		f.fitStacked(in, x, axis, timed)
		return true
	case len(x.Shape) != rank:
		return timed || x.Len() > 1
	}
	differing := differingAxes(in, x)
	if !timed && framed && len(differing) == 1 {
		axis, timed = differing[0], true
		f.Axes[in.Name] = axis
	}
	if timed {
		shape := openSizes(in, x.Shape)
		if axis >= -rank && axis < rank && !in.Shape[(axis+rank)%rank].Known() {
			shape[(axis+rank)%rank] = 1
		}
		f.Shapes[in.Name] = shape
	}
	return timed || len(differing) > 0 || len(openAxes(in)) > 1
}

// fitStacked takes an array of a step model's frames. The importer would read a symbolic axis of the
// frame as time, so such frames are laid end to end along it, and cut again by a window.
func (f *fitter) fitStacked(in onnx.Port, x *pulse.Tensor, axis int, timed bool) {
	frame, open := x.Shape[1:], openAxes(in)
	f.Shapes[in.Name] = openSizes(in, frame)
	if !timed && len(open) > 1 {
		axis, timed = open[len(open)-1], true
	}
	if rank := len(frame); timed && axis >= -rank && axis < rank {
		axis = (axis + rank) % rank
		joined := feed.OwnLayout(x, axis)
		joined.Shape = slices.Replace(joined.Shape, axis, axis+2, x.Shape[0]*frame[axis])
		f.arrays[in.Name], f.Axes[in.Name], f.Window = joined, axis, frame[axis]
	}
}

// openSizes returns the declared shape, with sizes from shape where it has none.
func openSizes(in onnx.Port, shape []int) []int {
	shape = slices.Clone(shape)
	for axis, d := range in.Shape {
		if size, fixed := d.Int(); fixed {
			shape[axis] = size
		}
	}
	return shape
}

func openAxes(in onnx.Port) (axes []int) {
	for axis, d := range in.Shape {
		if !d.Known() {
			axes = append(axes, axis)
		}
	}
	return axes
}

// differingAxes lists where x, of the same rank, departs from the declared sizes.
func differingAxes(in onnx.Port, x *pulse.Tensor) (axes []int) {
	for axis, size := range openSizes(in, x.Shape) {
		if size != x.Shape[axis] {
			axes = append(axes, axis)
		}
	}
	return axes
}
