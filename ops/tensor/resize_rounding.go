package tensor

import "math"

// Other runtimes find nearest neighbours in float32. Where an output falls on the border between two
// inputs, the rounding of a scale such as 0.3 then decides. A fixed axis is resized as they do it.
// A stream repeats the exact ratio's pattern, and so needs proof that float32 keeps to it.

// nearestInFloat32 returns an output's nearest neighbour as onnxruntime finds it.
func (how Interpolation) nearestInFloat32(s axisScale, output int64) int64 {
	const tieTolerance = 1e-6
	i, in, out, scale := float32(output), float32(s.in), float32(s.out), float32(s.up/s.down)
	var at float32
	switch how.Coordinates {
	case "asymmetric":
		at = i / scale
	case "tf_half_pixel_for_nn":
		at = (i + 0.5) / scale
	case "align_corners":
		at = i * (in - 1) / max(out-1, 1)
	case "half_pixel_symmetric":
		offset := float32(in / 2 * (1 - out/float32(scale*in)))
		at = float32(float64(offset) + (float64(i)+0.5)/float64(scale) - 0.5)
	case "pytorch_half_pixel":
		if out == 1 {
			return 0
		}
		fallthrough
	default:
		at = (i+0.5)/scale - 0.5
	}
	place := float64(at)
	if tie := math.Floor(place) + 0.5; math.Abs(place-tie) <= tieTolerance {
		place = tie
	}
	return int64(roundings[how.Rounding](place))
}

const (
	// unitRoundoff bounds the relative error of rounding to float32. Half of it never moves a float.
	unitRoundoff = 0x1p-24
	// minExactSteps is the steps for which float32 must keep to a stream's pattern. With simple ratios it
	// does so until it runs out of digits, after which the stream stays exact.
	minExactSteps = 1 << 19
)

// exactSteps returns for how many steps float32 is sure to pick the same neighbours as the exact ratio does.
// It counts the steps of the input or of the output, whichever has more.
func (how Interpolation) exactSteps(s axisScale) float64 {
	scaleError := float64(float32(s.up/s.down))*s.down/s.up - 1
	border := 0.5
	if how.Rounding == "floor" || how.Rounding == "ceil" {
		border = 0
	}
	// Places are multiples of 1/(2×up), so each is on a border or has a margin from the next.
	margin := 1.0
	for i := range int(s.up) {
		place := coordinates[how.Coordinates](s, float64(i)) - border
		if distance := math.Abs(place - math.Round(place)); distance > 0.25/s.up {
			margin = min(margin, distance)
		} else if how.leavesBorder(scaleError) {
			return 0
		}
	}
	return margin / (math.Abs(scaleError) + unitRoundoff) * max(1, s.up/s.down)
}

// leavesBorder reports whether the scale's rounding error moves an output that lies exactly between two
// inputs to the other neighbour.
func (how Interpolation) leavesBorder(scaleError float64) bool {
	switch {
	case how.Coordinates == "half_pixel_symmetric":
		return scaleError != 0 // It shifts every place by an amount that depends on the length.
	case how.Rounding == "floor" || how.Rounding == "round_prefer_ceil":
		return scaleError > unitRoundoff/2
	}
	return scaleError < -unitRoundoff/2
}

// endsAlike reports whether float32 picks the last outputs as the pattern does. If the sizes fall one
// short of the ratio, places drift toward a border, and the last come closest.
func (how Interpolation) endsAlike(pattern axisScale, in, out int64) bool {
	if how.Linear || float64(out)*pattern.down == float64(in)*pattern.up || out > 1/unitRoundoff {
		return true
	}
	actual := axisScale{float64(out), float64(in), float64(in), float64(out)}
	for i := max(out-2*int64(pattern.up), 0); i < out; i++ {
		if min(how.nearestInFloat32(actual, i), in-1) != i/int64(pattern.up) {
			return false
		}
	}
	return true
}
