package fixed

import (
	"fmt"

	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/quant"
	"github.com/pulsed/pulsed/pulse"
)

// FilterMemory is the second half of an SVDF. It takes memories and weights of [batch, units, taps] and
// [units, taps] in int16, and an int32 bias of [units]. It gives each unit's dot product, times factor.
func FilterMemory(factor float64, out quant.Format) pulse.Op {
	return memoryFilter{quant.NewMultiplier(factor), out}
}

type memoryFilter struct {
	factor quant.Multiplier
	out    quant.Format
}

func (memoryFilter) TakesNarrow()     {}
func (memoryFilter) Name() string     { return "FilterMemory" }
func (f memoryFilter) String() string { return fmt.Sprintf("FilterMemory{%v, %v}", f.factor, f.out) }

func (memoryFilter) IndependentAlong(in []pulse.Fact, input, axis int) bool {
	return input == 0 && axis < len(in[0].Shape)-2
}

func (f memoryFilter) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	if err := checkCounts(t.In, pulse.Int16, pulse.Int16, pulse.Int32); err != nil {
		return nil, err
	}
	memories, weights, bias := t.In[0].Shape, t.In[1].Shape, t.In[2].Shape
	last := len(memories) - 1
	if last < 1 || len(weights) != 2 || len(bias) != 1 || weights[0] != bias[0] || weights[0] != memories[last-1] || weights[1] != memories[last] {
		return nil, opkit.BadShape("its weights and its bias do not suit its memory")
	}
	return opkit.OneOutput(f.out.Type, memories[:last]...), checkResult(f.out.Type, pulse.Int8, pulse.Int8)
}

func (f memoryFilter) Eval(c *pulse.Call) error {
	memories, weights, bias := pulse.Elements[int16](c.In[0]), pulse.Elements[int16](c.In[1]), c.In[2].Ints
	taps := c.In[1].Shape[1]
	for out := pulse.Elements[int8](c.Out[0]); len(out) > 0; out = out[len(bias):] {
		for unit, start := range bias {
			sum, memory := int32(start), memories[:taps]
			for i, weight := range weights[unit*taps:][:taps] {
				sum += int32(weight) * int32(memory[i])
			}
			out[unit], memories = clampedToInt8(f.factor.Apply(sum), f.out.Zero), memories[taps:]
		}
	}
	return nil
}

// clampedToInt8 adds a zero point, and saturates.
func clampedToInt8(x, zero int32) int8 { return int8(min(max(x, -128-zero), 127-zero) + zero) }
