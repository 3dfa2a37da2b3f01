package ops

import (
	"fmt"
	"slices"

	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/pulsing"
	"github.com/pulsed/pulsed/pulse/sym"
)

// ConvTranspose spreads [batch, channels, …] with weights [channels, outputs/groups, kernel…].
// A third input is a bias per output. Pads cut the result, and negative ones extend it.
func ConvTranspose(geometry Geometry, groups int) pulse.Op { return convTranspose{geometry, groups} }

type convTranspose struct {
	Geometry
	groups int
}

func (convTranspose) Name() string                                   { return "ConvTranspose" }
func (convTranspose) Separates(_ []pulse.Fact, input, axis int) bool { return input == 0 && axis == 0 }

func (c convTranspose) spread(shape []pulse.Dim, kernel []int) ([]slide, error) {
	slides, err := c.slides(kernel)
	for i := range slides {
		s := &slides[i]
		if c.Same != "" {
			s.before, s.after = c.share(sym.Const(s.span() - s.stride))
		}
		s.out = shape[2+i].Plus(-1).Times(s.stride).Plus(s.span()).Sub(s.before).Sub(s.after).Max(zero)
	}
	return slides, err
}

func (c convTranspose) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	weights, outputs, err := checkFilter(t, c.groups, true)
	if err != nil {
		return nil, err
	}
	slides, err := c.spread(t.In[0].Shape, weights[2:])
	for i, s := range slides {
		err = orElse(err, t.Demand(s.out.Min(t.In[0].Shape[2+i]).Plus(-1), "more steps than it cuts off"))
	}
	t.Work = workOf(t.In[0].Shape, count(weights[1:]))
	return fact(t.In[0].Type, outputShape(t.In[0].Shape[0], sym.Const(outputs), slides)...), err
}

func (c convTranspose) Eval(call *pulse.Call) error {
	x, w, y := call.In[0], call.In[1], call.Out[0]
	slides, _ := c.spread(pulse.Sizes(x.Shape...), w.Shape[2:])
	channels, cols := x.Shape[1], w.Shape[1]
	inPixels, outPixels, taps := count(x.Shape[2:]), count(y.Shape[2:]), count(w.Shape[2:])
	sums := make([]float64, y.Len())
	// Each input pixel adds to the pixels that a convolution would have read for it.
	eachTap(slides, y.Shape[2:], x.Shape[2:], func(pixel, tap, target int) {
		for i := 0; target >= 0 && i < x.Shape[0]*channels; i++ {
			n, channel := i/channels, i%channels
			first := n*y.Shape[1] + channel/(channels/c.groups)*cols
			for col := range cols {
				sums[(first+col)*outPixels+target] += realAt(x, i*inPixels+pixel) * realAt(w, (channel*cols+col)*taps+tap)
			}
		}
	})
	for i, sum := range sums {
		if len(call.In) == 3 {
			sum += realAt(call.In[2], i/outPixels%y.Shape[1])
		}
		setReal(y, i, sum)
	}
	return nil
}

// Pulse lets each input row complete the stride's worth of output rows that start at it.
func (c convTranspose) Pulse(r *pulsing.Rule) []*pulse.Wire {
	axis := r.Axis(0)
	if axis < 2 || !r.OwnAxis(0) {
		return nil
	}
	slides, _ := c.spread(r.Node.Inputs[0].Shape, staticShape(r.In[1])[2:])
	s := slides[axis-2]
	cut, _ := s.before.Int()
	row, window := slide{kernel: s.kernel, stride: s.stride, dilation: s.dilation}, plan.Window{Dilation: 1}
	if s.stride == 1 {
		row.dilation, window.Dilation = 1, s.dilation
	}
	window.Size = (row.span() + s.stride - 1) / s.stride
	window.Index = sym.T().Plus(-(window.Size - 1) * window.Dilation)
	row.before, row.after = sym.Const((window.Size-1)*s.stride), sym.Const(row.span()-s.stride)
	slides[axis-2] = row

	// Output that starts before the first input row comes from rows of zeros.
	early := max(s.stride-1-cut, 0) / s.stride
	window.Index, cut = window.Index.Plus(-early), cut+early*s.stride
	rows := tapsAlong(r, r.In[0], axis, window, s.out.Plus(cut).CeilDiv(s.stride), nil)
	steps := unpackAlong(r, r.Apply(convTranspose{geometryOf(slides, false), c.groups}, with(r.In, 0, rows)...), axis)
	return wires(r.Select(pulsing.Rows(int64(cut), 1), s.out, nil, steps))
}

// A phase is the output pixels that the same taps of the kernel reach.
type phase struct {
	taps    []int
	targets [][]int // per set of taps
	sources []int32
}

func (c convTranspose) Lower(l *pulsing.Lowering) []plan.View {
	if l.Node.Inputs[0].Type != pulse.Float32 {
		return nil
	}
	in, w, out := l.Shape(0), l.Shape(1), l.OutShape()
	taps := count(w[2:])
	if !l.Fits(int64(count(out)/out[1]) * int64(taps)) {
		return []plan.View{{}}
	}
	slides, _ := c.spread(pulse.Sizes(in...), w[2:])
	x, result := channelsLast(l.In(0), in), plan.View{Refs: make([]int64, count(out))}
	f := filter{l: l, groups: c.groups, channels: w[0] / c.groups, cols: w[1]}
	f.weightAt = func(group, tap, channel, col int) int { return ((group*f.channels+channel)*f.cols+col)*taps + tap }
	for _, p := range phasesOf(slides, in, out, f.channels > 1 || f.groups == 1) {
		var pixels plan.View
		if f.taps, f.sets = p.taps, len(p.targets); p.taps != nil {
			pixels = f.apply(x, p.sources)
		} else if pixels.Refs = make([]int64, out[1]*f.sets*len(p.targets[0])); len(l.Node.Inputs) == 3 {
			pixels.Refs = slices.Repeat(l.In(2).Refs, f.sets*len(p.targets[0]))
		}
		for set, targets := range p.targets {
			for i, target := range targets {
				copy(result.Refs[target*out[1]:], pixels.Slice((i*f.sets+set)*out[1], out[1]).Refs)
			}
		}
	}
	return []plan.View{channelsSecond(result, out)}
}

// phasesOf sorts the output pixels by their taps. With merge, phases that read the same input
// pixels become sets of one phase, and so one wider product.
func phasesOf(slides []slide, in, out []int, merge bool) (merged []*phase) {
	var phases []*phase
	byTaps, kernel := map[string]*phase{}, kernelOf(slides)
	var at index
	for target := range count(out) / out[1] {
		var taps []int
		var sources []int32
		var k index
		for tap := range count(kernel) {
			source, reaches, inside := at[0], true, true
			for axis, s := range slides {
				i := at[1+axis] + int(s.before.At(0)) - k[axis]*s.dilation
				reaches, inside = reaches && i%s.stride == 0, inside && i >= 0 && i/s.stride < in[2+axis]
				source = source*in[2+axis] + i/s.stride
			}
			if !inside {
				source = -1
			}
			if k.next(kernel); reaches {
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
		at.next(with(out, 1))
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
