package ops

import (
	"fmt"

	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/pulsing"
	"github.com/pulsed/pulsed/pulse/sym"
)

// Framing says how a signal is cut into frames.
type Framing struct {
	Size, Hop int
	// Padded gives one frame per hop, which ends with that hop: zeros lie before the signal and
	// complete its last hop. Otherwise there are only full frames, and there must be one.
	Padded bool
}

// Frames cuts an axis into frames, and puts two axes in its place: the frames, and their steps.
func Frames(axis int, f Framing) pulse.Op {
	return compose("Frames", func(x *pulse.Wire) (*pulse.Wire, error) {
		at, err := axisIn(axis, len(x.Shape))
		if err != nil {
			return nil, err
		}
		cut, err := f.along(at, x.Shape[at])
		if err != nil {
			return nil, err
		}
		return x.Then(cutting{cut, f}), nil
	})
}

func (f Framing) along(axis int, size pulse.Dim) (frames, error) {
	if f.Size < 1 || f.Hop < 1 {
		return frames{}, badShape("a frame's size and hop must be at least 1, and are %d and %d", f.Size, f.Hop)
	}
	window := plan.Window{Index: sym.T().Times(f.Hop), Size: f.Size, Dilation: 1}
	if f.Padded {
		window.Index = window.Index.Plus(f.Hop - f.Size)
		return frames{axis, window, size.CeilDiv(f.Hop), 0}, nil
	}
	return frames{axis, window, size.Plus(f.Hop - f.Size).Div(f.Hop).Max(zero), f.Size}, nil
}

// frames applies any window along an axis. A second input is the constant beyond its ends.
type frames struct {
	axis   int
	window plan.Window
	length pulse.Dim
	least  int // the size that the axis must have
}

func (frames) Name() string                                 { return "Frames" }
func (frames) TakesNarrow()                                 {}
func (frames) Lower(l *pulsing.Lowering) []plan.View        { return l.Move(0, 1) }
func (f frames) Separates(_ []pulse.Fact, _, axis int) bool { return axis != f.axis }

func (f frames) String() string {
	return fmt.Sprintf("Frames{axis %d, from %v, %d by %d}", f.axis, f.window.Index, f.window.Size, f.window.Dilation)
}

func (f frames) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	in := t.In[0]
	err := t.Demand(in.Shape[f.axis].Plus(-f.least), fmt.Sprintf("at least %d steps", f.least))
	return fact(in.Type, with(in.Shape, f.axis, f.length, sym.Const(f.window.Size))...), err
}

func (f frames) Eval(c *pulse.Call) error {
	size, w := int64(c.In[0].Shape[f.axis]), &f.window
	var fill *pulse.Tensor
	if len(c.In) > 1 {
		fill = c.In[1]
	}
	pickAlong(c.Out[0], c.In[0], f.axis, c.Out[0].Shape[f.axis]*w.Size, fill, func(i int) int {
		row := w.Index.At(int64(i/w.Size)) + int64(i%w.Size*w.Dilation)
		if row < 0 || row >= size {
			row = w.Beyond(row, size)
		}
		return int(row)
	})
	return nil
}

func (f frames) Pulse(r *pulsing.Rule) []*pulse.Wire {
	if f.axis != r.Axis(0) || !r.OwnAxis(0) {
		return nil
	}
	var fill *pulse.Tensor
	if len(r.In) > 1 {
		fill = r.In[1].Value
	}
	return wires(tapsAlong(r, r.In[0], f.axis, f.window, f.length, fill).Then(Unsqueeze(f.axis)))
}
