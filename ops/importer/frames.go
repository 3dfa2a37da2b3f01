package importer

import (
	"slices"

	"github.com/pulsed/pulsed/pulse"
)

// A model that takes frames has no time axis of its own, and its frames can come in two ways: one in
// each row of a signal, or as windows over rows that are narrower.

// soundRate is the least rate that is taken for sound.
const soundRate = 8000

// FrameSize returns the values in one frame of a port, or 0 if it has a time axis or another open size that is no batch.
func FrameSize(port Port) int {
	if len(timeAxes(port)) > 0 {
		return 0
	}
	size, _ := volume(OpenAsOne(port.Shape)).Int()
	return size
}

// WindowAxis returns the axis along which a frame most likely runs in time, or −1. In TensorFlow's
// layout that is the first that is longer than 1.
func WindowAxis(port Port) int {
	return slices.IndexFunc(port.Shape, func(d pulse.Dim) bool { return d.Known() && d != one })
}

// AxisForRows returns the first axis along which several rows of so many values make up a frame, or −1.
func AxisForRows(port Port, width int) int {
	return slices.IndexFunc(port.Shape, func(d pulse.Dim) bool {
		size, fixed := d.Int()
		return fixed && size > 1 && int64(size)*int64(width) == int64(FrameSize(port))
	})
}

// AxisAtRate returns the axis of a frame whose steps a rate most likely counts, or −1 if it counts whole
// frames. A last axis holds features, unless the rate is that of sound.
func AxisAtRate(port Port, rate int) int {
	if axis := WindowAxis(port); FrameSize(port) > 0 && (axis < len(port.Shape)-1 || rate >= soundRate) {
		return axis
	}
	return -1
}

// LeadFrame returns the first signal of a model that takes frames, unless it has a time axis or the
// options say how its frames are cut.
func LeadFrame(f *File, opts Options) (lead Port, uncut bool) {
	opts = Resolve(f, opts)
	signals := f.signals(opts)
	if !TakesFrames(f) || opts.stacked || opts.Window != 0 || len(signals) == 0 {
		return Port{}, false
	}
	_, named := opts.Axes[signals[0].Name]
	return signals[0], !named && FrameSize(signals[0]) > 0
}

// Windowed returns options that cut the frames of a port from a signal, along one of its fixed axes.
func Windowed(f *File, opts Options, port Port, axis int) Options {
	opts = Resolve(f, opts)
	opts.Axes[port.Name] = axis
	opts.Window, _ = port.Shape[axis].Int()
	return opts
}

// AtRate completes the options of a model that takes frames, for a signal of so many rows a second.
func AtRate(f *File, opts Options, rate int) Options {
	lead, uncut := LeadFrame(f, opts)
	if axis := AxisAtRate(lead, rate); uncut && rate > 0 && axis >= 0 {
		return Windowed(f, opts, lead, axis)
	}
	return opts
}

// withFraming completes the options of a model that takes frames. Without a hop, each row is one frame.
func (f *File) withFraming(opts Options) Options {
	signals := f.signals(opts)
	if !TakesFrames(f) || opts.stacked || opts.Window != 0 || len(signals) == 0 || len(opts.Lengths) > 0 {
		return opts
	}
	lead := signals[0]
	axis, err := axisOf(lead, len(lead.Shape), opts)
	switch {
	case err != nil:
	case axis >= 0 && (opts.Hop > 0 || HasVariables(f)):
		return Windowed(f, opts, lead, axis)
	case axis < 0 && opts.Hop > 0 && WindowAxis(lead) >= 0:
		return Windowed(f, opts, lead, WindowAxis(lead))
	case axis < 0:
		opts.stacked = true
	}
	return opts
}
