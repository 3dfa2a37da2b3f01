package tflite

import (
	"math"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

// pool returns the window of a pooling node.
func (n *node) pool() (kernel []int, geometry tensor.Geometry) {
	return []int{n.int("filter_height"), n.int("filter_width")}, n.geometry(2)
}

func importPool(n *node) *pulse.Wire {
	x := n.channelsFirst(n.shaped(0, 4))
	kernel, geometry := n.pool()
	switch n.op.Name {
	case "MAX_POOL_2D":
		x = n.add(tensor.MaxPool(kernel, geometry), x)
	case "L2_POOL_2D":
		x = n.apply("Sqrt", n.add(tensor.AveragePool(kernel, geometry, false), n.squared(x)))
	default:
		x = n.add(tensor.AveragePool(kernel, geometry, false), x)
	}
	return n.channelsLast(n.activated(x))
}

func importResizeBilinear(n *node) *pulse.Wire {
	x, how := n.shaped(0, 4), tensor.Interpolation{Linear: true, Coordinates: "asymmetric"}
	if n.flag("align_corners") {
		how.Coordinates = "align_corners"
	} else if n.flag("half_pixel_centers") {
		how.Coordinates = "half_pixel"
	}
	for i, size := range listing(n, n.sizes(1), 2) {
		x = n.add(tensor.Resize(1+i, size, how), x)
	}
	return x
}

func importResizeNearest(n *node) *pulse.Wire {
	x, how := n.shaped(0, 4), tensor.Interpolation{Rounding: "floor", Coordinates: "asymmetric"}
	if n.flag("align_corners") {
		how.Rounding, how.Coordinates = "round_prefer_ceil", "align_corners"
	} else if n.flag("half_pixel_centers") {
		how.Coordinates = "tf_half_pixel_for_nn"
	}
	for i, size := range listing(n, n.sizes(1), 2) {
		from, fixed := x.Shape[1+i].Int()
		if !fixed {
			x = n.add(tensor.Resize(1+i, size, how), x)
		} else if to := n.fixed(size); to != from {
			x = n.add(tensor.Gather(1+i), x, n.g.Const(n.nearestPlaces(from, to)))
		}
	}
	return x
}

// nearestPlaces follows LiteRT's arithmetic in float32, whose rounding decides between neighbours.
func (n *node) nearestPlaces(from, to int) *pulse.Tensor {
	if from < 1 || to < 1 || to > limit.RowElements {
		n.fail(fault.BadShape, "it cannot resize %d steps to %d", from, to)
	}
	scale, offset, round := float32(from)/float32(to), float32(0), math.Floor
	if n.flag("half_pixel_centers") {
		offset = 0.5
	}
	if n.flag("align_corners") {
		round = math.Round
		if to > 1 {
			scale = float32(from-1) / float32(to-1)
		}
	}
	places, err := n.allocate(pulse.Int64, to)
	n.must(err)
	for i := range places.Ints {
		places.Ints[i] = min(int64(round(float64((float32(i)+offset)*scale))), int64(from-1))
	}
	return places
}
