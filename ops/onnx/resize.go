package onnx

import (
	"math"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

func importResize(n *node) *pulse.Wire {
	x := n.in(0)
	how := tensor.Interpolation{
		Linear:      n.text("mode", "nearest") != "nearest",
		Rounding:    n.text("nearest_mode", "round_prefer_floor"),
		Coordinates: n.text("coordinate_transformation_mode", "half_pixel"),
	}
	axes := n.ints("axes")
	if axes == nil {
		axes = upTo(len(x.Shape))
	}
	for i, axis := range axes {
		axes[i] = n.axis(axis, len(x.Shape))
	}
	sizes, scales := n.resized(axes)

	// A tensor that keeps its shape is copied, whatever the scales.
	change, longest := zero, zero
	for i, axis := range axes {
		if !sizes[i].Equal(x.Shape[axis]) {
			change, longest = change.Add(sym.Abs(sizes[i].Sub(x.Shape[axis]))), longest.Max(x.Shape[axis])
		}
	}
	if change.Equal(zero) {
		return x
	} else if change.Known() && slices.Max(scales) > 1 {
		n.add(tensor.Require(change.Plus(-1).Max(one.Sub(longest)), "enough steps for its scale to add one"))
	}
	for i, axis := range axes {
		how.Scale = scales[i]
		if n.isOldResize() {
			how.Rounding, how.Coordinates = "floor", "asymmetric"
			if how.Scale < 1 {
				how.Rounding = "ceil"
			}
		}
		x = n.add(tensor.Resize(axis, sizes[i], how), x)
	}
	return x
}

func (n *node) isOldResize() bool { return n.Type == "Upsample" || n.opset < 11 }

// resized returns each axis's new size, and its scale or 0 if that follows from the size.
func (n *node) resized(axes []int) (sizes []pulse.Dim, scales []float64) {
	scalesAt, stated := 2, n.attribute("scales").Floats
	if n.isOldResize() {
		scalesAt = 1
	}
	if n.has(scalesAt) {
		stated = n.constant(scalesAt).Floats
	}
	if len(stated) == 0 {
		sizes = listing(n, n.sizes(3, ""), len(axes))
		return sizes, slices.Repeat([]float64{n.keepAspect(sizes, axes)}, len(axes))
	}
	for i, scale := range listing(n, stated, len(axes)) {
		if !(scale > 0 && scale < 1<<24) {
			n.fail(fault.Malformed, "its scale %g is out of range", scale)
		}
		meant := float64(scale)
		r := sym.RatioOf(scale)
		if r.Known() {
			meant = float64(r.Top.At(0)) / float64(r.Bottom)
		}
		sizes, scales = append(sizes, n.scaledSize(n.in(0).Shape[axes[i]], scale, r)), append(scales, meant)
	}
	return sizes, scales
}

// scaledSize multiplies a size by a scale in float32, for which the fraction r stands along time.
func (n *node) scaledSize(size pulse.Dim, scale float32, r sym.Ratio) pulse.Dim {
	inFloat32 := func(steps int64) int64 { return int64(float32(steps) * scale) }
	if fixed, static := size.Int(); static {
		return sym.Const(clamp(inFloat32(int64(fixed))))
	}
	scaled := r.Times(sym.Whole(size)).Floor()
	if r.Bottom > 1 {
		n.requireAgreement(scaled, func(length int64) (float64, bool) {
			return float64(inFloat32(size.At(length))), size.At(length) <= countable
		})
	}
	return scaled
}

// keepAspect changes the sizes to suit keep_aspect_ratio_policy, and returns the one scale, or 0.
func (n *node) keepAspect(sizes []pulse.Dim, axes []int) float64 {
	policy := n.text("keep_aspect_ratio_policy", "stretch")
	if policy == "stretch" || len(axes) == 0 {
		return 0
	}
	var scales []float64
	for i, axis := range axes {
		scales = append(scales, float64(n.fixed(sizes[i]))/float64(max(n.fixed(n.in(0).Shape[axis]), 1)))
	}
	scale := slices.Max(scales)
	if policy == "not_larger" {
		scale = slices.Min(scales)
	}
	for i, axis := range axes {
		sizes[i] = sym.Const(clamp(int64(math.Floor(scale*float64(n.fixed(n.in(0).Shape[axis])) + 0.5))))
	}
	return scale
}
