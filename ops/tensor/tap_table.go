package tensor

import (
	"slices"

	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/pulsing"
	"github.com/pulsed/pulsed/pulse/strided"
)

// overhang returns how far the windows along an axis reach before its start and past its end.
func (s AxisGeometry) overhang(size, windows int) (before, after int) {
	padding, _ := s.Before.Int()
	return max(padding, 0), max((windows-1)*s.Stride+s.Span()-padding-size, 0)
}

// overhangs reports whether some window reaches past the input.
func overhangs(axes []AxisGeometry, inShape, outShape []int) bool {
	for k, s := range axes {
		if before, after := s.overhang(inShape[2+k], outShape[2+k]); before+after > 0 {
			return true
		}
	}
	return false
}

// tapTable gives the input pixel, or plan.Padding, for each tap of each output pixel, over the whole batch.
func tapTable(axes []AxisGeometry, inShape, outShape []int) strided.Seq {
	if overhangs(axes, inShape, outShape) {
		return paddedTapTable(axes, inShape, outShape)
	}
	windows, taps := make([]strided.Axis, len(axes)), make([]strided.Axis, len(axes))
	first, pitch := int64(0), int64(1)
	for k, s := range slices.Backward(axes) {
		windows[k] = strided.Axis{Size: outShape[2+k], Stride: int64(s.Stride) * pitch}
		taps[k] = strided.Axis{Size: s.kernel, Stride: int64(s.dilation) * pitch}
		first, pitch = first-s.Before.At(0)*pitch, pitch*int64(inShape[2+k])
	}
	return strided.New(first, slices.Concat([]strided.Axis{{Size: inShape[0], Stride: pitch}}, windows, taps)...)
}

func paddedTapTable(axes []AxisGeometry, inShape, outShape []int) strided.Seq {
	var table strided.Builder
	for n := range inShape[0] {
		first := n * opkit.Elements(inShape[2:])
		eachTap(axes, inShape[2:], outShape[2:], func(_, _, source int) {
			if source < 0 {
				table.Append(plan.Padding)
			} else {
				table.Append(int64(first + source))
			}
		})
	}
	return table.Seq()
}

// manyTaps is the size of a tap table past which a copy of the input is cheaper than addressing it where it lies.
const manyTaps = 1 << 18

const fewChannels = 8

// convolutionInput returns a convolution's input, channels last, and its tap table. For a large table, the input
// is written out with its padding. The table then has strides, and neighbouring taps share an address.
func convolutionInput(l *pulsing.Lowering, axes []AxisGeometry) (plan.View, strided.Seq) {
	in, out := l.Shape(0), l.OutShape()
	x, taps := channelsLast(l.In(0), in), opkit.Elements(kernelOf(axes))
	entries, paddedPixels := opkit.Elements(out)/out[1]*taps, float64(in[0])
	for k, s := range axes {
		before, after := s.overhang(in[2+k], out[2+k])
		paddedPixels *= float64(before + in[2+k] + after)
	}
	// A few bytes are too little for an address of their own, and gathering them for each tap is slow.
	fewBytes := x.Size < 4 && in[1] < fewChannels && l.Shape(1)[1] == in[1] && int(paddedPixels) > opkit.Elements(in)/in[1]
	if (entries <= manyTaps && !fewBytes) || paddedPixels >= float64(entries) || paddedPixels*float64(in[1]) > 2*limit.WireElements {
		return x, tapTable(axes, in, out)
	}
	for k := range axes {
		before, after := axes[k].overhang(in[2+k], out[2+k])
		outer, inner := in[0]*opkit.Elements(in[2:2+k]), opkit.Elements(in[3+k:])*in[1]
		x = plan.Interleave(outer, paddingView(l, outer*before*inner), x, paddingView(l, outer*after*inner))
		in[2+k], axes[k].Before = before+in[2+k]+after, axes[k].Before.Plus(-before)
	}
	if !x.Contiguous(x.Len()) {
		x = l.Copy(x)
	}
	return x, tapTable(axes, in, out)
}
