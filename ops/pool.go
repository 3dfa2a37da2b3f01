package ops

import (
	"math"
	"slices"

	"github.com/pulsed/pulsed/kernels"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/pulsing"
)

// MaxPool takes the greatest value in each window over [batch, channels, …].
func MaxPool(kernel []int, geometry Geometry) pulse.Op {
	return pool{geometry, slices.Clone(kernel), true}
}

// AveragePool takes the mean of each window over [batch, channels, …]. Padding counts as zeros if
// countPadding is set, and otherwise not at all.
func AveragePool(kernel []int, geometry Geometry, countPadding bool) pulse.Op {
	sum := pool{geometry, slices.Clone(kernel), false}
	return compose("AveragePool", func(x *pulse.Wire) (*pulse.Wire, error) {
		slides, err := geometry.over(&pulse.Typing{}, x.Shape, sum.kernel)
		if err != nil {
			return nil, err
		}
		g, sums := x.Graph(), x.Then(sum)
		if !geometry.Ceil && (countPadding || !slices.ContainsFunc(slides, func(s slide) bool { return s.before != zero || s.after != zero })) {
			return sums.Then(Div(), inPrecisionOf(x, g.Scalar(float32(count(sum.kernel))))), nil
		}
		// The divisor is the same pool over ones.
		ones, counter := g.Scalar(1).Then(Expand(slices.Concat(pulse.Sizes(1, 1), x.Shape[2:])...)), sum
		if countPadding {
			counter.Pads, counter.Same = nil, ""
			for i, s := range slides {
				ones = ones.Then(Pad(2+i, s.before, s.after, PadConstant), g.Scalar(1))
			}
		}
		counts := ones.Then(counter)
		for i, s := range slides {
			counts = counts.Then(SliceBetween(2+i, zero, s.out, 1))
		}
		return sums.Then(Div(), inPrecisionOf(x, counts)), nil
	})
}

// A pool takes the greatest value or the sum of each window.
type pool struct {
	Geometry
	kernel   []int
	greatest bool
}

func (pool) Separates(_ []pulse.Fact, _, axis int) bool { return axis < 2 }

func (p pool) Name() string {
	if p.greatest {
		return "MaxPool"
	}
	return "AveragePool"
}

func (p pool) neutral() float32 {
	if p.greatest {
		return float32(math.Inf(-1))
	}
	return 0
}

func (p pool) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	if err := realInputs(t, 1, 1); err != nil {
		return nil, err
	}
	in := t.In[0].Shape
	slides, err := p.over(t, in, p.kernel)
	if err != nil {
		return nil, err
	}
	shape := outputShape(in[0], in[1], slides)
	t.Work = workOf(slices.Concat(shape, pulse.Sizes(p.kernel...)), 1)
	return fact(t.In[0].Type, shape...), nil
}

func (p pool) Eval(c *pulse.Call) error {
	x, y := c.In[0], c.Out[0]
	inPixels, outPixels := count(x.Shape[2:]), count(y.Shape[2:])
	results := slices.Repeat([]float64{float64(p.neutral())}, y.Len())
	eachTap(p.overStatic(x.Shape, p.kernel), x.Shape[2:], y.Shape[2:], func(pixel, _, source int) {
		for plane := 0; source >= 0 && plane < x.Shape[0]*x.Shape[1]; plane++ {
			if result, value := &results[plane*outPixels+pixel], realAt(x, plane*inPixels+source); p.greatest {
				*result = max(*result, value)
			} else {
				*result += value
			}
		}
	})
	for i, result := range results {
		setReal(y, i, result)
	}
	return nil
}

func (p pool) Pulse(r *pulsing.Rule) []*pulse.Wire {
	if r.Axis(0) < 2 {
		return nil
	}
	outside := pulse.NewTensor(r.In[0].Type)
	setReal(outside, 0, float64(p.neutral()))
	rows, window, ok := slideInTime(r, p.Geometry, p.kernel, outside)
	if !ok {
		return nil
	}
	return wires(rows.Then(pool{window, p.kernel, p.greatest}))
}

func (p pool) Lower(l *pulsing.Lowering) []plan.View {
	if l.Node.Inputs[0].Type != pulse.Float32 {
		return nil
	}
	in, out, taps := l.Shape(0), l.OutShape(), count(p.kernel)
	if !l.Fits(int64(count(out)) * int64(taps)) {
		return []plan.View{{}}
	}
	x, outside := channelsLast(l.In(0), in), filled(l, p.neutral(), in[1])
	var all plan.View // [pixel][tap][channel]
	for _, source := range tapTable(p.overStatic(in, p.kernel), in, out) {
		if pixel := outside; source < 0 {
			all.Refs = append(all.Refs, pixel.Refs...)
		} else {
			all.Refs = append(all.Refs, x.Slice(int(source)*in[1], in[1]).Refs...)
		}
	}
	op := kernels.Add
	if p.greatest {
		op = kernels.Max
	}
	lines := transpose{order: []int{0, 2, 1}}.view(all, []int{count(out) / out[1], taps, in[1]})
	return []plan.View{channelsSecond(reduceLines(l, p.Name(), op, lines, taps), out)}
}
