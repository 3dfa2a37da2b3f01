package tensor

import (
	"fmt"
	"slices"

	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/pulsing"
	"github.com/pulsed/pulsed/pulse/sym"
)

// Conv convolves [batch, channels, …] with weights [outputs, channels/groups, kernel…].
// A third input is a bias per output.
func Conv(geometry Geometry, groups int) pulse.Op { return ConvOp{geometry, groups} }

// ConvOp is the op of Conv.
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
	axes, err := c.resolve(t, t.In[0].Shape, weights[2:])
	shape := outputShape(t.In[0].Shape[0], sym.Const(outputs), axes)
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
		eachTap(c.resolveStatic(x.Shape, w.Shape[2:]), x.Shape[2:], y.Shape[2:], func(pixel, tap, source int) {
			for channel := range x.Shape[1] {
				patch[channel*taps+tap] = 0
				if source >= 0 {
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
	rows, window, ok := windowInTime(r, c.Geometry, opkit.StaticShape(r.In[1])[2:], paddingOf(r.Node))
	if !ok {
		return nil
	}
	return r.ApplyAll(Like(r.Node, ConvOp{window, c.Groups}), append(opkit.Wires(rows), r.In[1:]...)...)
}

func (c ConvOp) Lower(l *pulsing.Lowering) []plan.View {
	if l.Node.Inputs[0].Type != pulse.Float32 && !hasByteWeights(l) {
		return nil
	}
	in, w, out := l.Shape(0), l.Shape(1), l.OutShape()
	taps := opkit.Elements(w[2:])
	if !l.Fits(int64(opkit.Elements(out)/out[1]) * int64(taps)) {
		return []plan.View{{}}
	}
	f := filter{l: l, groups: c.Groups, channels: w[1], cols: w[0] / c.Groups, taps: opkit.Iota(taps)}
	f.groupStride, f.channelStride, f.colStride = f.cols*f.channels*taps, taps, f.channels*taps
	return []plan.View{channelsSecond(f.apply(convolutionInput(l, c.resolveStatic(in, w[2:]))), out)}
}
