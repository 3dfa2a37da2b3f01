package tensor

import (
	"slices"

	"github.com/pulsed/pulsed/kernels"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/pulsing"
	"github.com/pulsed/pulsed/pulse/strided"
)

func channelsLast(v plan.View, shape []int) plan.View {
	return v.Transpose(shape, moveAxis(len(shape), 1, len(shape)-1).Order...)
}

func channelsSecond(v plan.View, shape []int) plan.View {
	return v.Transpose(append(opkit.DropAxis(shape, 1), shape[1]), moveAxis(len(shape), len(shape)-1, 1).Order...)
}

// A filter lowers the grouped products of a convolution node, whose inputs 1 and 2 are its weights and bias.
type filter struct {
	l                      *pulsing.Lowering
	groups, channels, cols int // the last two per group
	// taps names the kernel's taps in use. It may hold several sets, which share their input pixels.
	taps []int
	sets int
	// The strides of the weights. A tap's is 1.
	groupStride, channelStride, colStride int
}

// apply takes pixels with all their channels, and returns [pixel][set][output].
func (f filter) apply(x plan.View, pixels strided.Seq) plan.View {
	f.sets = max(f.sets, 1)
	l, taps, weights := f.l, len(f.taps)/f.sets, f.l.In(1)
	var bias []float32
	if len(l.Node.Inputs) == 3 && l.Value(2) != nil && l.Value(1) != nil {
		bias = l.Value(2).Floats
	}
	outPixels := pixels.Len() / taps
	var out plan.View
	if f.groups > 1 && f.channels == 1 && f.cols == 1 && f.sets == 1 && l.Value(1) != nil {
		weights = weights.Pick(strided.Nest(strided.Of(f.taps), strided.Steps(0, f.groupStride, f.groups)))
		out = product(l, plan.Product{
			Input: x, Channels: f.groups, Pixels: pixels, Taps: taps, Weights: weights, Bias: bias, Cols: f.groups, Depthwise: true,
			Bytes: arithmeticOf(l, 1, 0, f.groups, 1),
		})
	} else {
		groups, places := make([]plan.View, f.groups), f.weightPlaces()
		for group := range groups {
			groups[group] = f.applyGroup(group, x, pixels, weights.Pick(places.Plus(group*f.groupStride)), bias)
		}
		out = plan.Interleave(outPixels*f.sets, groups...)
	}
	if len(l.Node.Inputs) == 3 && bias == nil && !hasByteWeights(l) {
		out = l.Binary("Add", kernels.Add, out, l.In(2).Repeat(outPixels*f.sets))
	}
	return out
}

// weightPlaces returns where the first group's weights lie, as [tap][channel][set][column].
func (f filter) weightPlaces() strided.Seq {
	all, taps := strided.Of(f.taps), make([]strided.Seq, len(f.taps)/f.sets)
	for tap := range taps {
		ofSets := all.Pick(strided.Steps(tap, len(taps), f.sets))
		taps[tap] = strided.Nest(strided.Steps(0, f.channelStride, f.channels), strided.Nest(ofSets, strided.Steps(0, f.colStride, f.cols)))
	}
	return strided.Concat(taps...)
}

func (f filter) applyGroup(group int, x plan.View, pixels strided.Seq, weights plan.View, bias []float32) plan.View {
	p := plan.Product{Channels: f.channels, Pixels: pixels, Taps: len(f.taps) / f.sets, Weights: weights, Cols: f.sets * f.cols}
	p.Input = x.Pick(strided.Along(x.Len()/(f.groups*f.channels), f.groups, f.channels, strided.New(int64(group))))
	if f.l.Value(1) == nil {
		if !f.l.Fits(int64(pixels.Len()) * int64(p.Channels)) {
			return plan.Zeros(pixels.Len()/p.Taps*p.Cols, x.Size)
		}
		return f.l.Pairwise(p.Patches(), weights, 1, p.Taps*p.Channels, false)
	}
	if bias != nil {
		p.Bias = slices.Repeat(bias[group*f.cols:][:f.cols], f.sets)
	}
	p.Bytes = arithmeticOf(f.l, 1, group*f.cols, f.cols, f.sets)
	return product(f.l, p)
}
