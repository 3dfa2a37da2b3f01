package fixed

import (
	"fmt"
	"math"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

// positionBits is the number of fractional bits in a place between two pixels.
const positionBits = 10

// Bilinear says how to resize the middle axes of [batch, height, width, channels].
type Bilinear struct {
	Sizes                   [2]pulse.Dim
	AlignCorners, HalfPixel bool
}

// Resize interpolates counts, and keeps their format.
func (b Bilinear) Resize() pulse.Op {
	return opkit.Compose("FixedResize", func(x *pulse.Wire) (*pulse.Wire, error) {
		if len(x.Shape) != 4 {
			return nil, opkit.BadShape("its input needs four axes")
		}
		r := &resize{Bilinear: b}
		for i, size := range b.Sizes {
			in, fixedIn := x.Shape[1+i].Int()
			out, fixedOut := size.Int()
			switch {
			case size.Equal(x.Shape[1+i]):
			case !fixedIn || !fixedOut:
				return b.inTime(x)
			case in < 1 || out < 1 || max(in, out) > limit.RowElements:
				return nil, opkit.BadShape("it cannot resize %d steps to %d", in, out)
			default:
				r.sources[i] = b.sources(in, out, x.Type != pulse.Uint8)
			}
		}
		return x.Then(r), nil
	})
}

// inTime resizes a signal. Positions are rounded, and so drift along it, unless its length grows by
// a power of two. Then nothing is rounded but the result, and float32 is exact.
func (b Bilinear) inTime(x *pulse.Wire) (*pulse.Wire, error) {
	how, out, spare := tensor.Interpolation{Linear: true, Coordinates: "asymmetric"}, x.Then(AsFloats()), 23-8*x.Type.Size()
	if b.HalfPixel {
		how.Coordinates = "half_pixel"
	}
	for i, size := range b.Sizes {
		doublings := 0
		for doublings < positionBits && !x.Shape[1+i].Times(1<<doublings).Equal(size) {
			doublings++
		}
		spare -= doublings + min(doublings, 1)
		if b.AlignCorners || spare < 0 || doublings == positionBits {
			return nil, fault.New(fault.Unsupported, "in fixed point it streams only if each size grows by a small power of two, without align_corners; convert the model with a fixed length")
		}
		out = out.Then(tensor.Resize(1+i, size, how))
	}
	return out.Then(AsCounts(x.Type)), nil
}

// A source is where an output lies between two inputs.
type source struct {
	low, high int
	share     float32 // of high
}

// sources places the outputs of one axis, in fixed point or in float32.
func (b Bilinear) sources(in, out int, fixed bool) []source {
	from, to := int64(in), int64(out)
	if b.AlignCorners && out > 1 {
		from, to = from-1, to-1
	}
	sources, step, halves := make([]source, out), (from<<positionBits+to/2)/to, opkit.Bit[int64](b.HalfPixel)
	for i := range sources {
		offset := float32(halves) / 2
		at := float64(float32((float32(i)+offset)*(float32(from)/float32(to))) - offset)
		if fixed {
			at = float64(int64(i)*step+halves*(step/2-1<<(positionBits-1))) / (1 << positionBits)
		}
		low := min(max(int(math.Floor(at)), 0), in-1)
		sources[i] = source{low, min(int(math.Ceil(at)), in-1), float32(at - float64(low))}
	}
	return sources
}

type resize struct {
	Bilinear
	// sources is nil for an axis that keeps its size.
	sources [2][]source
}

func (*resize) TakesNarrow()     {}
func (*resize) Name() string     { return "FixedResize" }
func (r *resize) String() string { return fmt.Sprintf("FixedResize%+v", r.Bilinear) }

func (r *resize) IndependentAlong(_ []pulse.Fact, _, axis int) bool {
	return axis == 0 || axis == 3 || r.sources[axis-1] == nil
}

func (r *resize) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	shape := t.In[0].Shape
	for i, sources := range r.sources {
		if sources != nil {
			shape = opkit.ReplaceAxis(shape, 1+i, r.Sizes[i])
		}
	}
	return opkit.OneOutput(t.In[0].Type, shape...), checkCounts(t.In, t.In[0].Type)
}

func (r *resize) source(axis, i int) source {
	if r.sources[axis] == nil {
		return source{low: i, high: i}
	}
	return r.sources[axis][i]
}

func (r *resize) Eval(c *pulse.Call) error {
	in, out := c.In[0], c.Out[0]
	height, width, channels := in.Shape[1], in.Shape[2], in.Shape[3]
	var place opkit.Index
	for pixel := range opkit.Elements(out.Shape[:3]) {
		y, x := r.source(0, place[1]), r.source(1, place[2])
		corner := func(y, x int) int { return ((place[0]*height+y)*width + x) * channels }
		corners := [4]int{corner(y.low, x.low), corner(y.high, x.low), corner(y.low, x.high), corner(y.high, x.high)}
		down, across := [2]float32{1 - y.share, y.share}, [2]float32{1 - x.share, x.share}
		for channel := range channels {
			exact, rounded := 0.0, float32(0)
			for i, at := range corners {
				value := float32(in.Int(at + channel))
				exact += float64(value) * float64(down[i%2]) * float64(across[i/2])
				rounded += float32(value * down[i%2] * across[i/2])
			}
			if in.Type == pulse.Uint8 {
				exact = math.Floor(float64(rounded + 0.5))
			}
			out.SetInt(pixel*channels+channel, int64(nearest(exact)))
		}
		place.Next(out.Shape[:3])
	}
	return nil
}
