package tensor

import (
	"fmt"
	"math"
	"slices"

	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/kernels"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/pulsing"
	"github.com/pulsed/pulsed/pulse/strided"
)

// MaxPool takes the greatest value in each window over [batch, channels, …].
func MaxPool(kernel []int, geometry Geometry) pulse.Op {
	return PoolOp{geometry, slices.Clone(kernel), true}
}

// AveragePool takes the mean of each window over [batch, channels, …]. Padding counts as zeros if
// countPadding is set, and otherwise not at all.
func AveragePool(kernel []int, geometry Geometry, countPadding bool) pulse.Op {
	sum := PoolOp{geometry, slices.Clone(kernel), false}
	return opkit.Compose("AveragePool", func(x *pulse.Wire) (*pulse.Wire, error) {
		axes, err := geometry.resolve(&pulse.Typing{}, x.Shape, sum.Kernel)
		if err != nil {
			return nil, err
		}
		g, sums := x.Graph(), x.Then(sum)
		if !geometry.Ceil && (countPadding || !slices.ContainsFunc(axes, func(s AxisGeometry) bool { return s.Before != zero || s.After != zero })) {
			return sums.Then(Div(), inPrecisionOf(x, g.Scalar(float32(opkit.Elements(sum.Kernel))))), nil
		}
		// The divisor is the same pool over ones.
		ones, counter := g.Scalar(1).Then(Expand(slices.Concat(pulse.Sizes(1, 1), x.Shape[2:])...)), sum
		if countPadding {
			counter.Pads, counter.Same = nil, ""
			for i, s := range axes {
				ones = ones.Then(Pad(2+i, s.Before, s.After, PadConstant), g.Scalar(1))
			}
		}
		counts := ones.Then(counter)
		for i, s := range axes {
			counts = counts.Then(SliceBetween(2+i, zero, s.out, 1))
		}
		return sums.Then(Div(), inPrecisionOf(x, counts)), nil
	})
}

// A PoolOp takes the greatest value or the sum of each window.
type PoolOp struct {
	Geometry
	Kernel []int
	Max    bool
}

func (PoolOp) IndependentAlong(_ []pulse.Fact, _, axis int) bool { return axis < 2 }

func (p PoolOp) Name() string {
	if p.Max {
		return "MaxPool"
	}
	return "AveragePool"
}

func (p PoolOp) neutral() float32 {
	if p.Max {
		return float32(math.Inf(-1))
	}
	return 0
}

func (p PoolOp) String() string { return fmt.Sprintf("%s{%v, %s}", p.Name(), p.Kernel, p.text()) }

func (p PoolOp) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	if err := opkit.CheckFloats(t, 1, 1); err != nil {
		return nil, err
	}
	in := t.In[0].Shape
	axes, err := p.resolve(t, in, p.Kernel)
	if err != nil {
		return nil, err
	}
	shape := outputShape(in[0], in[1], axes)
	t.Work = opkit.Work(slices.Concat(shape, pulse.Sizes(p.Kernel...)), 1)
	return opkit.OneOutput(t.In[0].Type, shape...), nil
}

func (p PoolOp) Eval(c *pulse.Call) error {
	x, y := c.In[0], c.Out[0]
	inPixels, outPixels := opkit.Elements(x.Shape[2:]), opkit.Elements(y.Shape[2:])
	results := slices.Repeat([]float64{float64(p.neutral())}, y.Len())
	eachTap(p.resolveStatic(x.Shape, p.Kernel), x.Shape[2:], y.Shape[2:], func(pixel, _, source int) {
		for plane := 0; source >= 0 && plane < x.Shape[0]*x.Shape[1]; plane++ {
			if result, value := &results[plane*outPixels+pixel], opkit.FloatAt(x, plane*inPixels+source); p.Max {
				*result = max(*result, value)
			} else {
				*result += value
			}
		}
	})
	for i, result := range results {
		opkit.SetFloat(y, i, result)
	}
	return nil
}

func (p PoolOp) Pulse(r *pulsing.Rule) []*pulse.Wire {
	if r.Axis(0) < 2 {
		return nil
	}
	outside := pulse.NewTensor(r.In[0].Type)
	opkit.SetFloat(outside, 0, float64(p.neutral()))
	rows, window, ok := windowInTime(r, p.Geometry, p.Kernel, outside)
	if !ok {
		return nil
	}
	return opkit.Wires(rows.Then(PoolOp{window, p.Kernel, p.Max}))
}

// manyReads is the number of values in all of a pool's windows past which it is slow to list those that are padding.
const manyReads = 1 << 20

func (p PoolOp) Lower(l *pulsing.Lowering) []plan.View {
	if l.Node.Inputs[0].Type != pulse.Float32 {
		return nil
	}
	in, out, taps := l.Shape(0), l.OutShape(), opkit.Elements(p.Kernel)
	x, axes, reads := channelsLast(l.In(0), in), p.resolveStatic(in, p.Kernel), int64(opkit.Elements(out))*int64(taps)
	if reads > limit.WireElements || (reads > manyReads && overhangs(axes, in, out)) {
		return []plan.View{p.axisByAxis(l, x, axes)}
	}
	// The first pixel stands for what lies outside.
	x = plan.Concat(l.Floats(p.neutral()).Repeat(in[1]), x)
	return []plan.View{channelsSecond(p.reduceWindows(l, x, tapTable(axes, in, out).Plus(1), taps, in[1]), out)}
}

// axisByAxis pools x, which has its channels last, along one axis at a time and with the padding written out.
func (p PoolOp) axisByAxis(l *pulsing.Lowering, x plan.View, axes []AxisGeometry) plan.View {
	shape, out := l.Shape(0), l.OutShape()
	for k, s := range axes {
		size, windows := shape[2+k], out[2+k]
		before, after := s.overhang(size, windows)
		if s.kernel == 1 && s.Stride == 1 && s.Before == zero && windows == size {
			continue
		}
		outer, inner := shape[0]*opkit.Elements(shape[2:2+k]), opkit.Elements(shape[3+k:])*shape[1]
		lines := int64(outer) * int64(inner)
		if !l.Fits(lines*int64(windows)*int64(s.kernel)) || !l.Fits(lines*(int64(before)+int64(size)+int64(after))) {
			return plan.View{}
		}
		outside := l.Floats(p.neutral())
		x = plan.Interleave(outer, outside.Repeat(outer*before*inner), x, outside.Repeat(outer*after*inner))
		if !x.Contiguous(x.Len()) {
			x = l.Copy(x)
		}
		s.Before = s.Before.Plus(-before)
		table := tapTable([]AxisGeometry{s}, []int{outer, inner, before + size + after}, []int{outer, inner, windows})
		x, shape[2+k] = p.reduceWindows(l, x, table, s.kernel, inner), windows
	}
	return channelsSecond(x, out)
}

// reduceWindows takes pixels of so many channels, and a table of the pixels in each window.
func (p PoolOp) reduceWindows(l *pulsing.Lowering, x plan.View, table strided.Seq, taps, channels int) plan.View {
	op := kernels.Add
	if p.Max {
		op = kernels.Max
	}
	lines, _ := swapLast(x.Pick(strided.Nest(table.Times(channels), strided.Range(channels))), table.Len()/taps, taps, channels)
	return reduceLines(l, p.Name(), op, lines, taps)
}
