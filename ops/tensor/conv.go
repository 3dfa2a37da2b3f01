package tensor

import (
	"fmt"
	"slices"

	"github.com/pulsed/pulsed/kernels"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/pulsing"
	"github.com/pulsed/pulsed/pulse/sym"
)

// Conv convolves [batch, channels, …] with weights [outputs, channels/groups, kernel…].
// A third input is a bias per output.
func Conv(geometry Geometry, groups int) pulse.Op { return ConvOp{geometry, groups} }

type ConvOp struct {
	Geometry
	Groups int
}

func (ConvOp) Name() string                                          { return "Conv" }
func (ConvOp) IndependentAlong(_ []pulse.Fact, input, axis int) bool { return input == 0 && axis == 0 }

// checkFilter checks the weights and bias of either kind of convolution, and returns the weights' shape.
func checkFilter(t *pulse.Typing, groups int, transposed bool) (weights []int, outputs int, err error) {
	if err := opkit.CheckFloats(t, 2, 3); err != nil {
		return nil, 0, err
	}
	weights, static := t.In[1].Static()
	if !static || len(weights) < 3 || len(weights) != len(t.In[0].Shape) || groups < 1 || weights[0]%groups != 0 || opkit.Elements(weights) == 0 {
		return nil, 0, opkit.BadShape("its weights do not suit its input and %d groups", groups)
	}
	inputs, outputs := weights[1]*groups, weights[0]
	if transposed {
		inputs, outputs = outputs, inputs
	}
	if t.In[0].Shape[1] != sym.Const(inputs) {
		return nil, 0, opkit.BadShape("its input has %v channels, and its weights take %d", t.In[0].Shape[1], inputs)
	}
	if len(t.In) == 3 && !slices.Equal(t.In[2].Shape, pulse.Sizes(outputs)) {
		return nil, 0, opkit.BadShape("its bias must have one value for each of %d outputs", outputs)
	}
	return weights, outputs, nil
}

func (c ConvOp) String() string { return fmt.Sprintf("Conv{%s, groups %d}", c.text(), c.Groups) }

func (c ConvOp) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	weights, outputs, err := checkFilter(t, c.Groups, false)
	if err != nil {
		return nil, err
	}
	slides, err := c.over(t, t.In[0].Shape, weights[2:])
	shape := outputShape(t.In[0].Shape[0], sym.Const(outputs), slides)
	t.Work = opkit.Work(shape, opkit.Elements(weights[1:]))
	return opkit.OneOutput(t.In[0].Type, shape...), err
}

func (c ConvOp) Eval(call *pulse.Call) error {
	if x, w := call.In[0], call.In[1]; x.Type == pulse.Float32 {
		evalConv(c, call, x.Floats, w.Floats)
	} else {
		evalConv(c, call, opkit.Doubles(x.Ints), opkit.Doubles(w.Ints))
	}
	return nil
}

// evalConv takes the elements of the call's first two inputs in their own type.
func evalConv[F float32 | float64](c ConvOp, call *pulse.Call, values, weights []F) {
	x, w, y := call.In[0], call.In[1], call.Out[0]
	channels, outputs := w.Shape[1], w.Shape[0]
	inPixels, outPixels, taps := opkit.Elements(x.Shape[2:]), opkit.Elements(y.Shape[2:]), opkit.Elements(w.Shape[2:])
	patch := make([]F, x.Shape[1]*taps)
	for n := range x.Shape[0] {
		eachTap(c.overStatic(x.Shape, w.Shape[2:]), x.Shape[2:], y.Shape[2:], func(pixel, tap, source int) {
			for channel := range x.Shape[1] {
				if patch[channel*taps+tap] = 0; source >= 0 {
					patch[channel*taps+tap] = values[(n*x.Shape[1]+channel)*inPixels+source]
				}
			}
			for o := 0; tap == taps-1 && o < outputs; o++ {
				sum := opkit.Dot(weights[o*channels*taps:][:channels*taps], patch[o/(outputs/c.Groups)*channels*taps:], 1)
				if len(call.In) == 3 {
					sum += opkit.FloatAt(call.In[2], o)
				}
				opkit.SetFloat(y, (n*outputs+o)*outPixels+pixel, sum)
			}
		})
	}
}

func (c ConvOp) Pulse(r *pulsing.Rule) []*pulse.Wire {
	if r.Axis(0) < 2 {
		return nil
	}
	rows, window, ok := slideInTime(r, c.Geometry, opkit.StaticShape(r.In[1])[2:], paddingOf(r.Node))
	if !ok {
		return nil
	}
	return r.ApplyAll(Like(r.Node, ConvOp{window, c.Groups}), append(opkit.Wires(rows), r.In[1:]...)...)
}

func (c ConvOp) Lower(l *pulsing.Lowering) []plan.View {
	if l.Node.Inputs[0].Type != pulse.Float32 {
		return nil
	}
	in, w, out := l.Shape(0), l.Shape(1), l.OutShape()
	taps := opkit.Elements(w[2:])
	if !l.Fits(int64(opkit.Elements(out)/out[1]) * int64(taps)) {
		return []plan.View{{}}
	}
	f := filter{l: l, groups: c.Groups, channels: w[1], cols: w[0] / c.Groups, taps: opkit.Iota(taps)}
	f.weightAt = func(group, tap, channel, col int) int { return ((group*f.cols+col)*w[1]+channel)*taps + tap }
	pixels := f.apply(channelsLast(l.In(0), in), tapTable(c.overStatic(in, w[2:]), in, out))
	return []plan.View{channelsSecond(pixels, out)}
}

func channelsLast(v plan.View, shape []int) plan.View {
	return moveAxis(len(shape), 1, len(shape)-1).view(v, shape)
}

func channelsSecond(v plan.View, shape []int) plan.View {
	return moveAxis(len(shape), len(shape)-1, 1).view(v, append(opkit.DropAxis(shape, 1), shape[1]))
}

// A filter lowers the grouped products of a convolution node, whose inputs 1 and 2 are its weights and bias.
type filter struct {
	l                      *pulsing.Lowering
	groups, channels, cols int // the last two per group
	// taps names the kernel's taps in use. It may hold several sets, which share their input pixels.
	taps     []int
	sets     int
	weightAt func(group, tap, channel, col int) int
}

// apply takes pixels with all their channels, and returns [pixel][set][output].
func (f filter) apply(x plan.View, pixels []int32) plan.View {
	f.sets = max(f.sets, 1)
	l, taps := f.l, len(f.taps)/f.sets
	weights := l.Value(1)
	var bias []float32
	if len(l.Node.Inputs) == 3 && l.Value(2) != nil && weights != nil {
		bias = l.Value(2).Floats
	}
	outputs, outPixels := f.groups*f.cols, len(pixels)/taps
	var out plan.View
	if f.groups > 1 && f.channels == 1 && f.cols == 1 && f.sets == 1 && weights != nil {
		p := plan.Product{Input: x, Channels: f.groups, Pixels: pixels, Taps: taps, Bias: bias, Cols: f.groups, Depthwise: true}
		for _, tap := range f.taps {
			for group := range f.groups {
				p.Weights = append(p.Weights, weights.Floats[f.weightAt(group, tap, 0, 0)])
			}
		}
		out = product(l, p)
	} else {
		out.Refs = make([]int64, outPixels*f.sets*outputs)
		for group := range f.groups {
			for i, refs := range slices.Collect(slices.Chunk(f.group(group, x, pixels, bias).Refs, f.cols)) {
				copy(out.Refs[i*outputs+group*f.cols:], refs)
			}
		}
	}
	if len(l.Node.Inputs) == 3 && bias == nil {
		out = l.Binary("Add", kernels.Add, out, plan.View{Refs: slices.Repeat(l.In(2).Refs, outPixels*f.sets)})
	}
	return out
}

func (f filter) group(group int, x plan.View, pixels []int32, bias []float32) plan.View {
	p := plan.Product{Channels: f.channels, Pixels: pixels, Taps: len(f.taps) / f.sets, Cols: f.sets * f.cols}
	for pixel := range slices.Chunk(x.Refs, f.groups*f.channels) {
		p.Input.Refs = append(p.Input.Refs, pixel[group*f.channels:][:f.channels]...)
	}
	if bias != nil {
		p.Bias = slices.Repeat(bias[group*f.cols:][:f.cols], f.sets)
	}
	var places []int32
	for tap := range p.Taps {
		for channel := range f.channels {
			for col := range p.Cols {
				places = append(places, int32(f.weightAt(group, f.taps[col/f.cols*p.Taps+tap], channel, col%f.cols)))
			}
		}
	}
	if weights := f.l.Value(1); weights != nil {
		for _, place := range places {
			p.Weights = append(p.Weights, weights.Floats[place])
		}
		return product(f.l, p)
	}
	return f.l.Pairwise(p.Patches(), f.l.In(1).Pick(places), 1, p.Taps*p.Channels, false)
}
