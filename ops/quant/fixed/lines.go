package fixed

import (
	"fmt"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/memory"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/quant"
	"github.com/pulsed/pulsed/pulse"
)

// A lineFunc computes a line of results from one of counts.
type lineFunc func(out, in []byte)

// onLines makes a lineFunc of a function of typed lines.
func onLines[In, Out count](f func(out []Out, in []In)) lineFunc {
	return func(out, in []byte) { f(memory.As[Out](out), memory.As[In](in)) }
}

// A linewise op works along the last axis, and keeps the shape.
type linewise struct {
	name       string
	from, to   pulse.DType
	parameters any
	// line is nil if the op does not have these types.
	line lineFunc
}

// types is the type that an op takes, and the one that it gives.
type types [2]pulse.DType

// newLinewise chooses among the op's functions by its formats.
func newLinewise(name string, from, to quant.Format, parameter any, lines map[types]lineFunc) pulse.Op {
	return &linewise{name, from.Type, to.Type, []any{from, to, parameter}, lines[types{from.Type, to.Type}]}
}

func (*linewise) TakesNarrow()     {}
func (l *linewise) Name() string   { return l.name }
func (l *linewise) String() string { return fmt.Sprint(l.name, l.parameters) }

func (*linewise) IndependentAlong(in []pulse.Fact, _, axis int) bool {
	return axis < len(in[0].Shape)-1
}

func (l *linewise) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	if err := checkCounts(t.In, l.from); err != nil {
		return nil, err
	}
	if l.line == nil {
		return nil, fault.New(fault.BadType, "it cannot give %v from %v", l.to, l.from)
	}
	_, err := opkit.ResolveAxis(-1, len(t.In[0].Shape))
	return opkit.OneOutput(l.to, t.In[0].Shape...), err
}

func (l *linewise) Eval(c *pulse.Call) error {
	in, out, width := c.In[0].Bytes, c.Out[0].Bytes, c.In[0].Shape[len(c.In[0].Shape)-1]
	for inBytes, outBytes := width*l.from.Size(), width*l.to.Size(); len(in) > 0; in, out = in[inBytes:], out[outBytes:] {
		l.line(out[:outBytes], in[:inBytes])
	}
	return nil
}

// L2Normalize divides bytes by the length of their line along the last axis. The result is in 128ths.
func L2Normalize(from, to quant.Format) pulse.Op {
	return newLinewise("FixedL2Normalize", from, to, nil, map[types]lineFunc{
		{pulse.Int8, pulse.Int8}:   onLines(func(out, in []int8) { normalize(out, in, from.Zero, -128) }),
		{pulse.Uint8, pulse.Uint8}: onLines(func(out, in []uint8) { normalize(out, in, from.Zero, 0) }),
	})
}

func normalize[T int8 | uint8](out, in []T, zero, least int32) {
	var squares int64
	for _, x := range in {
		squares += int64(int32(x)-zero) * int64(int32(x)-zero)
	}
	// The factor of 128 goes into the multiplier's shift for int8, and into the value for uint8.
	factor, up := inverseRoot(long.saturated(squares)), 7
	if least < 0 {
		factor.Shift, up = factor.Shift+up, 0
	}
	for i, x := range in {
		out[i] = T(min(max(factor.Apply((int32(x)-zero)<<up)+128, 0), 255) + least)
	}
}
