package offline

import (
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/importer"
	"github.com/pulsed/pulsed/pulse"
)

// takesFrames reports whether the model is a bare one that is called once for each frame, as a TFLite file is.
func (s *session) takesFrames() bool { return s.file != nil && importer.TakesFrames(s.file) }

// fitRows decides by the channels of a signal's file whether each of its rows is a frame, or frames are windows over them.
func fitRows(file *importer.File, options importer.Options, channels int) importer.Options {
	lead, _ := importer.LeadFrame(file, options)
	size, axis := importer.FrameSize(lead), importer.AxisForRows(lead, channels)
	if axis < 0 && (channels < size/2 || options.Hop > 0) {
		axis = importer.WindowAxis(lead) // It will not fit, and the refusal should name the nearer width.
	}
	if axis >= 0 {
		return importer.Windowed(file, options, lead, axis)
	}
	return importer.Stacked(options)
}

// fitFrames is fitOptions for a model that takes frames.
func (f *fitter) fitFrames() {
	f.Counts = importer.AreCounts(f.file, f.arrays)
	signals := slices.DeleteFunc(f.file.Inputs(), func(in importer.Port) bool {
		return f.arrays[in.Name] == nil || f.Set[in.Name] != nil || importer.IsState(f.Options, in.Name)
	})
	if len(signals) == 0 {
		return
	}
	lead, uncut := importer.LeadFrame(f.file, f.Options)
	x := f.arrays[lead.Name]
	if uncut && x != nil && len(signals) == 1 && len(x.Shape) > 0 && len(x.Shape) < len(lead.Shape) {
		x = inLayoutOf(lead, x)
		f.arrays[lead.Name] = x
	}
	stacked := func(in importer.Port) bool { return len(f.arrays[in.Name].Shape) == len(in.Shape)+1 }
	switch {
	case slices.ContainsFunc(signals, stacked):
		f.fitStacks(signals)
	case !uncut || x == nil || len(x.Shape) != len(lead.Shape):
	case len(differingAxes(lead, x)) == 1:
		f.Options = importer.Windowed(f.file, f.Options, lead, differingAxes(lead, x)[0])
	case len(openAxes(lead)) > 0 && len(f.Carry) == 0 && !importer.HasVariables(f.file) && f.Hop == 0:
		for _, in := range signals { // Each place of the batch is a frame.
			if slices.Contains(openAxes(in), 0) {
				f.Axes[in.Name] = 0
			}
		}
	case f.Hop == 0:
		for _, in := range signals { // It is one frame.
			f.arrays[in.Name] = reshaped(f.arrays[in.Name], slices.Insert(slices.Clone(f.arrays[in.Name].Shape), 0, 1))
		}
		f.fitStacks(signals)
	}
}

// fitStacks takes arrays with a frame for each call. One that has no more axes than its input is the same in every call.
func (f *fitter) fitStacks(signals []importer.Port) {
	f.Options = importer.Stacked(f.Options)
	f.Counts = !slices.ContainsFunc(signals, func(in importer.Port) bool { return in.Quantised() && f.arrays[in.Name].Type == pulse.Float32 })
	for _, in := range signals {
		if x := f.arrays[in.Name]; len(x.Shape) == len(in.Shape)+1 {
			f.Shapes[in.Name] = openSizes(in, x.Shape[1:])
		} else {
			f.Set[in.Name] = x
		}
	}
}

// inLayoutOf gives a time-major array the axes of size 1 that it lacks to be a stack of an input's frames, or a longer frame.
func inLayoutOf(in importer.Port, x *pulse.Tensor) *pulse.Tensor {
	frame, row := openSizes(in, slices.Repeat([]int{1}, len(in.Shape))), squeezed(x.Shape[1:])
	switch axis := importer.WindowAxis(in); {
	case slices.Equal(row, squeezed(frame)), slices.Equal(row, []int{importer.FrameSize(in)}):
		return reshaped(x, slices.Insert(frame, 0, x.Shape[0]))
	case axis >= 0 && slices.Equal(row, squeezed(frame[axis+1:])):
		return reshaped(x, slices.Replace(frame, axis, axis+1, x.Shape[0]))
	}
	return x
}

func reshaped(x *pulse.Tensor, shape []int) *pulse.Tensor {
	return &pulse.Tensor{Type: x.Type, Shape: shape, Floats: x.Floats, Ints: x.Ints}
}

// storedType returns the narrow type in which a bare model's file declares a port, or 0.
func storedType(ports []importer.Port, name string) pulse.DType {
	for _, port := range ports {
		if port.Name == name {
			return port.Stored
		}
	}
	return 0
}

// checkCounts refuses integers that an input's own type cannot hold.
func (s *session) checkCounts(input string, x *pulse.Tensor) error {
	if s.file == nil || storedType(s.file.Inputs(), input) == 0 {
		return nil
	}
	stored := storedType(s.file.Inputs(), input)
	narrow := narrowed(x, stored)
	for i, value := range x.Ints {
		if narrow.Int(i) != value {
			return fault.New(fault.InputShape, "it holds %d, and the model takes %v; give it in that type, or as floats to have them quantised", value, stored)
		}
	}
	return nil
}

// narrowed gives integers a narrow type, unless that is 0.
func narrowed(x *pulse.Tensor, to pulse.DType) *pulse.Tensor {
	if to == 0 || x.Type == pulse.Float32 {
		return x
	}
	result := pulse.NewTensor(to, x.Shape...)
	for i, value := range x.Ints {
		result.SetInt(i, value)
	}
	return result
}
