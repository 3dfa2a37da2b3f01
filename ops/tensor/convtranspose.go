package tensor

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/pulsing"
	"github.com/pulsed/pulsed/pulse/strided"
	"github.com/pulsed/pulsed/pulse/sym"
)

// ConvTranspose spreads [batch, channels, …] with weights [channels, outputs/groups, kernel…].
// A third input is a bias per output. Pads cut the result, and negative ones extend it.
func ConvTranspose(geometry Geometry, groups int) pulse.Op { return ConvTransposeOp{geometry, groups} }

// ConvTransposeOp is the op of ConvTranspose.
type ConvTransposeOp struct {
	Geometry
	groups int
}

func (ConvTransposeOp) Name() string { return "ConvTranspose" }
func (ConvTransposeOp) IndependentAlong(_ []pulse.Fact, input, axis int) bool {
	return input == 0 && axis == 0
}

func (c ConvTransposeOp) resolveTransposed(shape []pulse.Dim, kernel []int) ([]AxisGeometry, error) {
	axes, err := c.statedAxes(kernel)
	for i := range axes {
		s := &axes[i]
		if c.Same != "" {
			s.Before, s.After = c.splitPadding(sym.Const(s.Span() - s.Stride))
		}
		s.out = shape[2+i].Plus(-1).Times(s.Stride).Plus(s.Span()).Sub(s.Before).Sub(s.After).Max(zero)
	}
	return axes, err
}

func (c ConvTransposeOp) String() string {
	return fmt.Sprintf("ConvTranspose{%s, groups %d}", c.text(), c.groups)
}

func (c ConvTransposeOp) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	weights, outputs, err := checkFilter(t, c.groups, true)
	if err != nil {
		return nil, err
	}
	axes, err := c.resolveTransposed(t.In[0].Shape, weights[2:])
	for i, s := range axes {
		err = cmp.Or(err, t.Demand(s.out.Min(t.In[0].Shape[2+i]).Plus(-1), "more steps than it cuts off"))
	}
	t.Work = opkit.Work(t.In[0].Shape, opkit.Elements(weights[1:]))
	return opkit.OneOutput(t.In[0].Type, outputShape(t.In[0].Shape[0], sym.Const(outputs), axes)...), err
}

func (c ConvTransposeOp) Eval(call *pulse.Call) error {
	x, w, y := call.In[0], call.In[1], call.Out[0]
	axes, _ := c.resolveTransposed(pulse.Sizes(x.Shape...), w.Shape[2:])
	channels, cols := x.Shape[1], w.Shape[1]
	inPixels, outPixels, taps := opkit.Elements(x.Shape[2:]), opkit.Elements(y.Shape[2:]), opkit.Elements(w.Shape[2:])
	sums := make([]float64, y.Len())
	// Each input pixel adds to the pixels that a convolution would have read for it.
	eachTap(axes, y.Shape[2:], x.Shape[2:], func(pixel, tap, target int) {
		for i := 0; target >= 0 && i < x.Shape[0]*channels; i++ {
			n, channel := i/channels, i%channels
			first := n*y.Shape[1] + channel/(channels/c.groups)*cols
			for col := range cols {
				sums[(first+col)*outPixels+target] += opkit.FloatAt(x, i*inPixels+pixel) * opkit.FloatAt(w, (channel*cols+col)*taps+tap)
			}
		}
	})
	for i, sum := range sums {
		if len(call.In) == 3 {
			sum += opkit.FloatAt(call.In[2], i/outPixels%y.Shape[1])
		}
		opkit.SetFloat(y, i, sum)
	}
	return nil
}

// Pulse lets each input row complete the stride's worth of output rows that start at it.
func (c ConvTransposeOp) Pulse(r *pulsing.Rule) []*pulse.Wire {
	axis := r.Axis(0)
	if axis < 2 || !r.OwnAxis(0) {
		return nil
	}
	axes, _ := c.resolveTransposed(r.Node.Inputs[0].Shape, opkit.StaticShape(r.In[1])[2:])
	s := axes[axis-2]
	cut, _ := s.Before.Int()
	row, window := AxisGeometry{kernel: s.kernel, Stride: s.Stride, dilation: s.dilation}, plan.Window{Dilation: 1}
	if s.Stride == 1 {
		row.dilation, window.Dilation = 1, s.dilation
	}
	window.Size = (row.Span() + s.Stride - 1) / s.Stride
	window.Index = sym.T().Plus(-(window.Size - 1) * window.Dilation)
	row.Before, row.After = sym.Const((window.Size-1)*s.Stride), sym.Const(row.Span()-s.Stride)
	axes[axis-2] = row

	// Output that starts before the first input row comes from rows of zeros.
	early := max(s.Stride-1-cut, 0) / s.Stride
	window.Index, cut = window.Index.Plus(-early), cut+early*s.Stride
	rows := tapsAlong(r, r.In[0], axis, window, s.out.Plus(cut).CeilDiv(s.Stride), paddingOf(r.Node))
	steps := unpackAlong(r, r.Apply(Like(r.Node, ConvTransposeOp{GeometryOf(axes, false), c.groups}), append(opkit.Wires(rows), r.In[1:]...)...), axis)
	return opkit.Wires(r.Select(pulsing.Rows(int64(cut), 1), s.out, nil, steps))
}

// A phase is the output pixels that the same taps of the kernel reach.
type phase struct {
	taps    []int
	targets [][]int // per set of taps
	sources []int32
}

func (c ConvTransposeOp) Lower(l *pulsing.Lowering) []plan.View {
	if l.Node.Inputs[0].Type != pulse.Float32 && !hasByteWeights(l) {
		return nil
	}
	in, w, out := l.Shape(0), l.Shape(1), l.OutShape()
	taps := opkit.Elements(w[2:])
	if !l.Fits(int64(opkit.Elements(out)/out[1]) * int64(taps)) {
		return []plan.View{{}}
	}
	axes, _ := c.resolveTransposed(pulse.Sizes(in...), w[2:])
	f := filter{l: l, groups: c.groups, channels: w[0] / c.groups, cols: w[1]}
	f.groupStride, f.channelStride, f.colStride = f.channels*f.cols*taps, f.cols*taps, taps
	x, unreached := channelsLast(l.In(0), in), plan.Zeros(out[1], l.In(0).Size)
	if len(l.Node.Inputs) == 3 {
		unreached = l.In(2)
	}
	var results []plan.View
	var targets strided.Builder // the output pixel that each pixel of the results is
	for _, p := range phasesOf(axes, in, out, f.channels > 1 || f.groups == 1) {
		f.taps, f.sets = p.taps, len(p.targets)
		switch {
		case p.taps != nil:
			results = append(results, f.apply(x, strided.Of(p.sources)))
		case hasByteWeights(l):
			// The bias must be rescaled like any sum, so it is that of one tap on padding.
			f.taps, f.sets = []int{0}, 1
			results = append(results, f.apply(x, strided.New(plan.Padding)).Repeat(len(p.targets)*len(p.targets[0])))
		default:
			results = append(results, unreached.Repeat(f.sets*len(p.targets[0])))
		}
		for i := range p.targets[0] {
			for _, set := range p.targets {
				targets.Append(int64(set[i]))
			}
		}
	}
	pixels := plan.Concat(results...).Pick(strided.Nest(targets.Seq().Order().Times(out[1]), strided.Range(out[1])))
	return []plan.View{channelsSecond(pixels, out)}
}

// phasesOf sorts the output pixels by their taps. With merge, phases that read the same input
// pixels become sets of one phase, and so one wider product.
func phasesOf(axes []AxisGeometry, in, out []int, merge bool) (merged []*phase) {
	var phases []*phase
	byTaps, kernel := map[string]*phase{}, kernelOf(axes)
	var at opkit.Index
	for target := range opkit.Elements(out) / out[1] {
		var taps []int
		var sources []int32
		var k opkit.Index
		for tap := range opkit.Elements(kernel) {
			source, reaches, inside := at[0], true, true
			for axis, s := range axes {
				i := at[1+axis] + int(s.Before.At(0)) - k[axis]*s.dilation
				reaches, inside = reaches && i%s.Stride == 0, inside && i >= 0 && i/s.Stride < in[2+axis]
				source = source*in[2+axis] + i/s.Stride
			}
			if !inside {
				source = plan.Padding
			}
			k.Next(kernel)
			if reaches {
				taps, sources = append(taps, tap), append(sources, int32(source))
			}
		}
		// Later taps read earlier pixels; in reverse, neighbours in memory join into one segment.
		slices.Reverse(taps)
		slices.Reverse(sources)
		key := fmt.Sprint(taps)
		if byTaps[key] == nil {
			byTaps[key] = &phase{taps: taps, targets: [][]int{nil}}
			phases = append(phases, byTaps[key])
		}
		p := byTaps[key]
		p.targets[0], p.sources = append(p.targets[0], target), append(p.sources, sources...)
		at.Next(opkit.DropAxis(out, 1))
	}
	for _, p := range phases {
		if last := len(merged) - 1; merge && last >= 0 && len(merged[last].targets[0]) == len(p.targets[0]) && slices.Equal(merged[last].sources, p.sources) {
			merged[last].taps, merged[last].targets = append(merged[last].taps, p.taps...), append(merged[last].targets, p.targets[0])
		} else {
			merged = append(merged, p)
		}
	}
	return merged
}
