package tensor

import (
	"maps"
	"math"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/pulsing"
	"github.com/pulsed/pulsed/pulse/sym"
)

// Interpolation says how Resize finds its values. The names are those of ONNX.
type Interpolation struct {
	// Linear mixes the two neighbours. Otherwise the nearest is taken, by Rounding:
	// round_prefer_floor, round_prefer_ceil, floor or ceil.
	Linear   bool
	Rounding string
	// Coordinates is half_pixel, half_pixel_symmetric, pytorch_half_pixel, tf_half_pixel_for_nn,
	// asymmetric or align_corners.
	Coordinates string
	// Scale is output steps per input step. If it is 0, it follows from the sizes.
	Scale float64
}

var roundings = map[string]func(float64) float64{
	"round_prefer_floor": func(x float64) float64 { return math.Ceil(x - 0.5) },
	"round_prefer_ceil":  func(x float64) float64 { return math.Floor(x + 0.5) },
	"floor":              math.Floor,
	"ceil":               math.Ceil,
}

// An axisScale is one axis's scale, as up/down, and its sizes.
type axisScale struct{ up, down, in, out float64 }

func (s axisScale) centre(i float64) float64 { return (i+0.5)*s.down/s.up - 0.5 }

var coordinates = map[string]func(s axisScale, i float64) float64{
	"half_pixel":           axisScale.centre,
	"tf_half_pixel_for_nn": func(s axisScale, i float64) float64 { return s.centre(i) + 0.5 },
	"asymmetric":           func(s axisScale, i float64) float64 { return i * s.down / s.up },
	"pytorch_half_pixel":   func(s axisScale, i float64) float64 { return s.centre(i) * opkit.Bit[float64](s.out != 1) },
	"half_pixel_symmetric": func(s axisScale, i float64) float64 { return s.centre(i) + (s.in-s.out*s.down/s.up)/2 },
	"align_corners": func(s axisScale, i float64) float64 {
		return i * (s.in - 1) / max(s.out-1, 1)
	},
}

// Resize interpolates along one axis to a new size.
func Resize(axis int, size pulse.Dim, how Interpolation) pulse.Op {
	return opkit.Compose("Resize", func(x *pulse.Wire) (*pulse.Wire, error) {
		axis, err := opkit.ResolveAxis(axis, len(x.Shape))
		switch {
		case err != nil:
			return nil, err
		case coordinates[how.Coordinates] == nil:
			return nil, unknownChoice(how.Coordinates, coordinates)
		case !how.Linear && roundings[how.Rounding] == nil:
			return nil, unknownChoice(how.Rounding, roundings)
		case size.Equal(x.Shape[axis]) && (how.Scale == 0 || how.Scale == 1):
			return x, nil
		}
		in, fixedIn := x.Shape[axis].Int()
		out, fixedOut := size.Int()
		if !fixedIn || !fixedOut {
			return how.inTime(x, axis, size), nil
		}
		if in < 1 || out < 0 || out > limit.RowElements {
			return nil, opkit.BadShape("it cannot resize %d steps to %d", in, out)
		}
		s := axisScale{float64(out), float64(in), float64(in), float64(out)}
		if how.Scale != 0 {
			s.up, s.down = how.Scale, 1
		}
		lower, weights := how.sample(s, out)
		for i := 0; !how.Linear && i < out; i++ {
			lower[i] = how.nearestInFloat32(s, int64(i))
		}
		pick := func(offset int64) *pulse.Wire {
			places := make([]int64, out)
			for i := range places {
				places[i] = min(max(lower[i]+offset, 0), int64(in-1))
			}
			return x.Then(Gather(axis), x.Graph().Const(pulse.Ints(places, out)))
		}
		return how.mix(pick, x.Graph().Const(pulse.Floats(weights, out)), axis), nil
	})
}

func unknownChoice[T any](name string, choices map[string]T) error {
	return fault.New(fault.Unsupported, "it has no mode %q; it has: %s", name, fault.Alternatives(name, slices.Collect(maps.Keys(choices))))
}

// sample returns the first n outputs' nearest or lower neighbours, and the upper ones' weights.
func (how Interpolation) sample(s axisScale, n int) (lower []int64, weights []float32) {
	round := roundings[how.Rounding]
	if how.Linear {
		round = math.Floor
	}
	for i := range n {
		at := coordinates[how.Coordinates](s, float64(i))
		lower, weights = append(lower, int64(round(at))), append(weights, float32(at-round(at)))
	}
	return lower, weights
}

func (how Interpolation) mix(pick func(offset int64) *pulse.Wire, weights *pulse.Wire, axis int) *pulse.Wire {
	lower := pick(0)
	if !how.Linear {
		return lower
	}
	weights = weights.Then(Reshape(opkit.ReplaceAxis(slices.Repeat([]pulse.Dim{one}, len(lower.Shape)), axis, lower.Shape[axis])...))
	return pick(1).Then(Sub(), lower).Then(Mul(), inPrecisionOf(lower, weights)).Then(Add(), lower)
}

const maxPhases = 1 << 16

func (how Interpolation) inTime(x *pulse.Wire, axis int, size pulse.Dim) *pulse.Wire {
	g, in := x.Graph(), x.Shape[axis]
	rise, per := sym.Rate(size)
	inRise, inPer := sym.Rate(in)
	common := max(sym.GCD(rise*inPer, per*inRise), 1)
	up, down := rise*inPer/common, per*inRise/common
	exact := sym.Abs(size.Mul(sym.Const(down)).Sub(in.Mul(sym.Const(up)))).Times(-1)
	if !how.Linear && how.Coordinates == "asymmetric" && how.Rounding == "floor" && down == 1 {
		// One step fewer, as when a skip connection's length is odd, still picks the same neighbours.
		exact = exact.Max(sym.Abs(size.Plus(1).Sub(in.Mul(sym.Const(up)))).Times(-1))
	}
	needsExact := how.Scale == 0 || how.Coordinates == "half_pixel_symmetric"
	if up < 1 || down < 1 || up > maxPhases || how.Coordinates == "align_corners" || (needsExact && !sym.Recurs(exact)) {
		return x.Then(wholeResize{axis, size, how})
	}
	s := axisScale{up: float64(up), down: float64(down)}
	if !how.Linear && how.exactSteps(s) < minExactSteps {
		return x.Then(driftingResize{wholeResize{axis, size, how}, up, down})
	}
	lower, weights := how.sample(s, int(up))
	if needsExact {
		g.Add(Require(exact, "a length at which it resizes by the same ratio as at any other"))
		g.Add(RequireThat(func(t int64) bool { return how.endsAlike(s, in.At(t), size.At(t)) }, "a length at which float32 picks the same last steps as at any other"))
	} else if how.Coordinates == "pytorch_half_pixel" && up < down && (how.Linear || lower[0] != 0) {
		g.Add(Require(size.Plus(-2), "at least two output steps"))
	}
	return how.mix(func(offset int64) *pulse.Wire {
		index := slices.Clone(lower)
		for i := range index {
			// An output that falls on an input step does not wait for the next one.
			index[i] += offset * opkit.Bit[int64](weights[i] != 0)
		}
		window := plan.Window{Index: sym.Table(index, int(up), down), Size: 1, Dilation: 1, Before: plan.Repeat, After: plan.Repeat}
		return x.Then(FramesOp{axis, window, size, 1}).Then(Squeeze(axis + 1))
	}, Periodic(g, pulse.Floats(weights, int(up)), int(up), size), axis)
}

// wholeResize is a Resize whose places depend on the signal's length.
type wholeResize struct {
	axis int
	size pulse.Dim
	how  Interpolation
}

func (wholeResize) Name() string { return "Resize" }

func (w wholeResize) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	return opkit.OneOutput(t.In[0].Type, opkit.ReplaceAxis(t.In[0].Shape, w.axis, w.size)...), nil
}

func (w wholeResize) Eval(c *pulse.Call) error {
	return Resize(w.axis, sym.Const(w.size.At(c.T)), w.how).Eval(c)
}

func (wholeResize) Pulse(r *pulsing.Rule) []*pulse.Wire {
	return r.Unbounded("where it samples depends on the signal's length, as with align_corners or a size that is no fixed multiple")
}

// driftingResize is a nearest Resize whose picks follow no repeating pattern.
type driftingResize struct {
	wholeResize
	up, down int64
}

func (d driftingResize) Pulse(r *pulsing.Rule) []*pulse.Wire {
	return r.Unsupported("its ratio of %d/%d is too fine for float32, so rounding decides which steps it picks; "+
		"repeat each step %d times and then slice with a step of %d, or interpolate linearly", d.up, d.down, d.up, d.down)
}
