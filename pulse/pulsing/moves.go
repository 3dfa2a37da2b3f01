package pulsing

import (
	"slices"

	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/strided"
)

// MovesRows reports whether an op is a primitive that passes rows on with their values unchanged.
func MovesRows(op pulse.Op) bool {
	switch op.(type) {
	case taps, retime, unpack, carry, release:
		return true
	}
	return false
}

// Move lowers an op that only rearranges the elements of the given inputs, by evaluating it on their
// numbers. It returns nil if some other input is not a constant. It takes time for each element, so it
// is for true gathers.
func (l *Lowering) Move(data ...int) []plan.View {
	in, sources, numbered := make([]*pulse.Tensor, len(l.Node.Inputs)), []plan.View{l.zeros(1)}, 1
	for i := range in {
		in[i] = l.Value(i)
		if slices.Contains(data, i) {
			x := l.In(i)
			in[i] = &pulse.Tensor{Type: pulse.Int64, Shape: l.Shape(i), Ints: strided.Steps(numbered, 1, x.Len()).List()}
			sources, numbered = append(sources, x), numbered+x.Len()
		} else if in[i] == nil {
			return nil
		}
	}
	return []plan.View{plan.Concat(sources...).Pick(l.evaluate(in, l.OutShape()))}
}

// MoveAlong lowers an op that picks places along one axis of its first input, alike for all places on the
// other axes. It evaluates the op on that axis alone. Where the op picks none, it gives 0, or its second input.
func (l *Lowering) MoveAlong(axis int) []plan.View {
	shape, out := l.Shape(0), l.OutShape()
	axis = (axis + len(shape)) % len(shape)
	size, after := shape[axis], len(shape)-1-axis
	line, picked := slices.Repeat([]int{1}, len(shape)), slices.Repeat([]int{1}, len(out))
	line[axis] = size
	copy(picked[axis:], out[axis:len(out)-after])
	numbers := l.evaluate([]*pulse.Tensor{{Type: pulse.Int64, Shape: line, Ints: strided.Steps(1, 1, size).List()}}, picked)
	if l.err != nil {
		return []plan.View{{}}
	}

	x, inner := l.In(0), (&pulse.Tensor{Shape: shape[axis+1:]}).Len()
	outer := x.Len() / (size * inner)
	if least, _ := numbers.Bounds(); least > 0 {
		return []plan.View{x.Pick(strided.Along(outer, size, inner, numbers.Plus(-1)))}
	}
	outside := l.zeros(outer * inner)
	if len(l.Node.Inputs) > 1 {
		outside = l.In(1).Repeat(outer * inner)
	}
	return []plan.View{plan.Interleave(outer, outside, x).Pick(strided.Along(outer, 1+size, inner, numbers))}
}

func (l *Lowering) zeros(n int) plan.View { return plan.Zeros(n, l.Node.Outputs[0].Type.Size()) }

func (l *Lowering) evaluate(in []*pulse.Tensor, shape []int) strided.Seq {
	out := pulse.NewTensor(pulse.Int64, shape...)
	l.err = l.Node.Op.Eval(&pulse.Call{In: in, Out: []*pulse.Tensor{out}})
	return strided.Of(out.Ints)
}
