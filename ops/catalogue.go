package ops

import (
	"github.com/pulsed/pulsed/ops/dsp"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

// Elementwise returns the element-wise function that has this name in ONNX, such as Add, Tanh or
// Greater. [tensor.Elementwise] lists them.
func Elementwise(name string) pulse.Op { return tensor.Elementwise(name) }

// Sub subtracts the second input from the first.
func Sub() pulse.Op { return tensor.Sub() }

// Mul multiplies two inputs.
func Mul() pulse.Op { return tensor.Mul() }

// Geometry holds the strides, dilations and padding of a convolution or a pool.
type Geometry = tensor.Geometry

// Conv convolves [batch, channels, …] with weights [outputs, channels/groups, kernel…].
// A third input is a bias per output.
func Conv(geometry Geometry, groups int) pulse.Op { return tensor.Conv(geometry, groups) }

// AveragePool takes the mean of each window over [batch, channels, …]. Padding counts as zeros if
// countPadding is set, and otherwise not at all.
func AveragePool(kernel []int, geometry Geometry, countPadding bool) pulse.Op {
	return tensor.AveragePool(kernel, geometry, countPadding)
}

// Reduce takes the Sum, Mean, Prod, Min or Max over some axes, which stay with size 1.
func Reduce(kind string, axes ...int) pulse.Op { return tensor.Reduce(kind, axes...) }

// CumSum gives running sums along an axis: without the current value if exclusive, and from the end if reverse.
func CumSum(axis int, exclusive, reverse bool) pulse.Op {
	return tensor.CumSum(axis, exclusive, reverse)
}

// End is the end of an axis for Slice, however long.
const End = tensor.End

// Slice takes every step-th place along an axis, from start up to but not including end.
// Negative bounds count from the end, and bounds are clamped to the axis.
func Slice(axis, start, end, step int) pulse.Op { return tensor.Slice(axis, start, end, step) }

// FIR filters each channel of a signal, [T, channels]: y[t] is the sum of taps[k]×x[t−k], with zeros before the start.
func FIR(taps []float64) pulse.Op { return dsp.FIR(taps) }
