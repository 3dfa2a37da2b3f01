package fixed

import (
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/quant"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

// AveragePool takes the mean count of each window over [batch, channels, …], without the padding.
// Its sums are a depthwise convolution with ones, which reads the counts in place.
func AveragePool(kernel []int, geometry tensor.Geometry) pulse.Op {
	return opkit.Compose("AveragePool", func(x *pulse.Wire) (*pulse.Wire, error) {
		if len(x.Shape) != len(kernel)+2 || slices.Min(kernel) < 1 {
			return nil, opkit.BadShape("its window %v does not suit its input", kernel)
		}
		g, taps := x.Graph(), opkit.Work(pulse.Sizes(kernel...), 1)
		channels, fixed := x.Shape[1].Int()
		if !fixed || taps*float64(channels) > limit.RowElements {
			return nil, fault.New(fault.TensorTooLarge, "its window, over all channels, is past the limit of %d elements", limit.RowElements)
		}
		ones := func(t pulse.DType, shape ...pulse.Dim) *pulse.Wire {
			return g.Scalar(1).Then(tensor.Cast(t)).Then(tensor.Expand(shape...))
		}
		filters := func(t pulse.DType, n int) *pulse.Wire {
			return ones(t, pulse.Sizes(append([]int{n, 1}, kernel...)...)...)
		}
		divisor := g.Scalar(float32(taps))
		if geometry.Same != "" || geometry.Pads != nil {
			divisor = ones(pulse.Float32, slices.Concat(pulse.Sizes(1, 1), x.Shape[2:])...).Then(tensor.Conv(geometry, 1), filters(pulse.Float32, 1))
		}
		counts := quant.Format{Type: x.Type, Scale: 1}
		adding := quant.Product{In: counts, Out: quant.Float, Scales: []float32{1}, Rules: quant.LiteRT}
		// A mean lies on a half, or 1/(2×taps) from it, and the quotient must tell those apart.
		if 2*taps*reach(counts) <= exactInFloat32 {
			return x.Then(adding.Conv(geometry, channels), filters(pulse.Int8, channels)).Then(tensor.Div(), divisor).Then(AsCounts(x.Type)), nil
		}
		adding.Out = quant.Format{Type: pulse.Int32, Scale: 1}
		sums := x.Then(adding.Conv(geometry, channels), filters(pulse.Int8, channels)).Then(tensor.Cast(pulse.Float64))
		return sums.Then(tensor.Div(), divisor.Then(tensor.Cast(pulse.Float64))).Then(&rescaling{out: counts, rounding: plain}), nil
	})
}
