package quant

import (
	"math"

	"github.com/pulsed/pulsed/kernels"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/pulse"
)

// Eval has the plain op add up in float64, which holds every sum of counts exactly. With the zero
// points taken off first, the plain op's padding is right too.
func (p product) Eval(c *pulse.Call) error {
	x, w, y := c.In[0], c.In[1], c.Out[0]
	_, channels, inner := opkit.SplitAt(y.Shape, p.channelAxis(len(y.Shape)))
	weights := p.centredWeights(w, channels)
	sums := pulse.NewTensor(pulse.Float64, y.Shape...)
	if err := p.plain.Eval(&pulse.Call{In: []*pulse.Tensor{p.centred(x, w.Shape), weights}, Out: []*pulse.Tensor{sums}, T: c.T}); err != nil {
		return err
	}
	bias := biasOf(c.In)
	rounding := p.rounding(bias)
	for i, sum := range opkit.Doubles(sums.Ints) {
		channel := i / inner % channels
		if p.takesFloats() {
			y.Floats[i] = float32(sum * p.factor(channel))
			if bias != nil {
				y.Floats[i] += bias.Floats[channel]
			}
			continue
		}
		total := int64(sum)
		if bias != nil {
			total += bias.Ints[channel]
		}
		if p.In.Type.Size() == 1 {
			total = int64(int32(total))
		}
		if p.Out == Float {
			y.Floats[i] = float32(total) * float32(p.factor(channel))
		} else {
			y.SetInt(i, int64(p.clamped(p.Out.offset(rescaled(total, p.factor(channel), rounding)))))
		}
	}
	return nil
}

func biasOf(inputs []*pulse.Tensor) *pulse.Tensor {
	if len(inputs) < 3 {
		return nil
	}
	return inputs[2]
}

func (p Product) clamped(count int32) int32 {
	if p.Clamp {
		return min(max(count, p.Min), p.Max)
	}
	return count
}

func rescaled(sum int64, factor float64, rounding kernels.Rounding) float64 {
	switch rounding {
	case kernels.RoundTwice:
		return float64(NewMultiplier(factor).Apply(saturate(sum)))
	case kernels.RoundOnce:
		return float64(NewMultiplier(factor).ApplyWide(sum))
	case kernels.RoundAway:
		return math.Round(float64(sum) * factor)
	case kernels.RoundEven:
		return math.RoundToEven(float64(float32(sum) * float32(factor)))
	}
	return float64(sum)
}

// centredWeights returns the weights as float64, less their zero points. A step model does this at every step.
func (p product) centredWeights(w *pulse.Tensor, channels int) *pulse.Tensor {
	out := pulse.NewTensor(pulse.Float64, w.Shape...)
	values := opkit.Doubles(out.Ints)
	var counts [256]float64
	for b := range counts {
		counts[b] = float64(b)
		if w.Type == pulse.Int8 {
			counts[b] = float64(int8(b))
		}
	}
	for i, b := range w.Bytes {
		values[i] = counts[b]
	}
	if len(p.Zeros) > 0 {
		channelOf := p.outputChannels(w.Shape, channels)
		for i := range values {
			values[i] -= float64(ofChannel(p.Zeros, channelOf(i)))
		}
	}
	return out
}

// centred returns the input as float64, less its zero point.
func (p product) centred(x *pulse.Tensor, weights []int) *pulse.Tensor {
	out := pulse.NewTensor(pulse.Float64, x.Shape...)
	values := opkit.Doubles(out.Ints)
	for i := range values {
		if p.takesFloats() {
			values[i] = float64(x.Floats[i])
		} else {
			values[i] = float64(x.Int(i) - int64(p.In.Zero))
		}
	}
	if p.roundsRows(weights) {
		outer, size, inner := opkit.SplitAt(x.Shape, p.channelAxis(len(x.Shape)))
		for row := range outer * inner {
			roundRow(values[row/inner*size*inner+row%inner:], size, inner)
		}
	}
	return out
}

// roundRow moves so many evenly spaced values onto 256 levels that span them and 0.
func roundRow(values []float64, count, stride int) {
	var low, high float32
	for i := range count {
		low, high = min(low, float32(values[i*stride])), max(high, float32(values[i*stride]))
	}
	scale := max(high/255-low/255, 0x1p-120)
	level := func(value float32) float64 { return math.RoundToEven(float64(value * (1 / scale))) }
	for i := range count {
		value := &values[i*stride]
		*value = min(level(float32(*value)), level(low)+255) * float64(scale)
	}
}
