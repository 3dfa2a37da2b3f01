package pulsing

import (
	"fmt"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/sym"
)

func timed(f pulse.Fact, ready, length sym.Dim) []pulse.Fact {
	f.Queue = &pulse.Queue{Axis: -1, Ready: ready, Length: length}
	return []pulse.Fact{f}
}

func timingOf(w *pulse.Wire) plan.Timing {
	return plan.Timing{Ready: w.Queue.Ready, Length: w.Queue.Length}
}

func noEval() error {
	return fault.New(fault.BadGraph, "a pulsed graph has no whole-sequence evaluation")
}

// taps is the queue: it picks rows by a window, and keeps the history that this needs.
type taps struct {
	plan.Window
	ready, length sym.Dim
	history       []int64
	fill          *pulse.Tensor
	stacked       bool
	state         string
}

func (taps) Name() string           { return "Taps" }
func (taps) TakesNarrow()           {}
func (taps) Eval(*pulse.Call) error { return noEval() }

func (t taps) String() string {
	text := fmt.Sprintf("Taps{from %v", t.Index.Add(t.Shift))
	if t.Size > 1 {
		text += fmt.Sprintf(", %d by %d", t.Size, t.Dilation)
	}
	return fmt.Sprintf("%s, history %v}", text, t.history)
}

func (t taps) Infer(in *pulse.Typing) ([]pulse.Fact, error) {
	f := in.In[0]
	if t.stacked {
		f.Shape = slices.Insert(slices.Clone(f.Shape), 0, sym.Const(t.Size))
	}
	return timed(f, t.ready, t.length), nil
}

func (t taps) Lower(l *Lowering) []plan.View {
	l.NameState(t.state)
	sources := make([]plan.Source, len(l.Node.Inputs))
	for i, in := range l.Node.Inputs {
		sources[i] = plan.Source{Timing: timingOf(in), Row: l.In(i), History: t.history[i]}
	}
	fill := t.fill
	if fill == nil {
		fill = pulse.NewTensor(l.Node.Inputs[0].Type)
	}
	return []plan.View{l.Taps(t.Window, sources, pulse.MemoryOf(fill))}
}

// SameQueue reports whether two ops are queues that give the same rows of the same inputs.
func SameQueue(x, y pulse.Op) bool {
	a, isQueue := x.(taps)
	b, bothAre := y.(taps)
	return isQueue && bothAre && a.Size == b.Size && a.Dilation == b.Dilation && a.Before == b.Before && a.After == b.After &&
		a.stacked == b.stacked && a.fill == b.fill &&
		a.Index.Equal(b.Index) && a.Shift.Equal(b.Shift) && a.ready.Equal(b.ready) && a.length.Equal(b.length)
}

// Stateless reports whether an op is a primitive that keeps nothing from row to row.
func Stateless(op pulse.Op) bool {
	switch op.(type) {
	case hold, unpack, retime:
		return true
	}
	return false
}

// Relays reports whether an op is a queue whose row i is its input's row i. Such a queue only waits
// for another branch, or changes where the rows end.
func Relays(op pulse.Op) bool {
	t, isQueue := op.(taps)
	return isQueue && len(t.history) == 1 && t.Size == 1 && t.Shift == zero && t.Index.Equal(sym.T())
}

// retime passes rows on as they come, but may drop some of those that the end releases.
type retime struct {
	length sym.Dim
	axis   int
}

func (retime) Name() string                  { return "Pass" }
func (retime) TakesNarrow()                  {}
func (retime) Eval(*pulse.Call) error        { return noEval() }
func (retime) Lower(l *Lowering) []plan.View { return []plan.View{l.In(0)} }

func (r retime) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	facts := timed(t.In[0], t.In[0].Queue.Ready, r.length)
	facts[0].Queue.Axis = r.axis
	return facts, nil
}

// hold makes rows of a constant.
type hold struct{ ready, length sym.Dim }

func (hold) Name() string                  { return "Hold" }
func (hold) TakesNarrow()                  {}
func (hold) Eval(*pulse.Call) error        { return noEval() }
func (hold) Lower(l *Lowering) []plan.View { return []plan.View{l.In(0)} }

func (h hold) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	return timed(t.In[0], h.ready, h.length), nil
}

type unpack struct{}

func (unpack) Name() string           { return "Unpack" }
func (unpack) TakesNarrow()           {}
func (unpack) Eval(*pulse.Call) error { return noEval() }

func (unpack) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	f := t.In[0]
	parts := f.Shape[0]
	f.Shape = f.Shape[1:]
	return timed(f, f.Queue.Ready.Mul(parts), f.Queue.Length.Mul(parts)), nil
}

func (unpack) Lower(l *Lowering) []plan.View {
	if parts := l.Shape(0)[0]; parts > 1 {
		return []plan.View{l.Unpack(l.In(0), timingOf(l.Node.Inputs[0]), parts)}
	}
	return []plan.View{l.In(0)}
}

// carry gives its second input's row before. Its first input only lends its timing.
type carry struct {
	initial *pulse.Tensor
	state   string
}

func (carry) Name() string           { return "Carry" }
func (carry) TakesNarrow()           {}
func (carry) Eval(*pulse.Call) error { return noEval() }
func (carry) FeedsBack()             {}

func (c carry) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	f := c.initial.Fact()
	if len(t.In) > 1 && (t.In[1].Type != f.Type || !slices.Equal(t.In[1].Shape, f.Shape)) {
		return nil, fault.New(fault.BadShape, "state goes in as %v and comes out as %v", f, t.In[1])
	}
	return []pulse.Fact{f}, nil
}

func (c carry) Lower(l *Lowering) []plan.View {
	l.NameState(c.state)
	if delays := l.delays[l.Node]; delays != nil {
		delayed := l.Delay(pulse.MemoryOf(c.initial), delays)
		l.pushes = append(l.pushes, push{l.Node, delayed})
		return []plan.View{delayed.Before}
	}
	carried := l.Carry(pulse.MemoryOf(c.initial), c.initial.Type.Size())
	l.carried, l.carries = append(l.carried, carried), append(l.carries, l.Node)
	return []plan.View{carried.Before}
}

// release copies a row out of a loop of carried values.
type release struct{}

func (release) Name() string                                { return "Release" }
func (release) TakesNarrow()                                {}
func (release) Eval(*pulse.Call) error                      { return noEval() }
func (release) Infer(t *pulse.Typing) ([]pulse.Fact, error) { return t.In, nil }
func (release) Lower(l *Lowering) []plan.View               { return []plan.View{l.Copy(l.In(0))} }

// stepping marks an op that runs by Step, and not by Eval on each row.
type stepping struct {
	pulse.Stepper
	state string
}

// TakesNarrow is safe to claim, since the typed graph has checked the op's own inputs.
func (stepping) TakesNarrow() {}

// Lower leaves the op to opaque, unless it lowers itself.
func (s stepping) Lower(l *Lowering) []plan.View {
	op, lowers := s.Stepper.(stepLowerer)
	if !lowers {
		return nil
	}
	l.NameState(s.state)
	return op.LowerSteps(l)
}

// A stepLowerer is a Lowerer for an op that runs by Step. It must add the same state.
type stepLowerer interface {
	LowerSteps(l *Lowering) []plan.View
}

func (s stepping) String() string { return "Step{" + s.Name() + "}" }

// position gives each row a function of its index.
type position struct{ value sym.Dim }

func (position) Name() string                       { return "Position" }
func (position) TakesNarrow()                       {}
func (position) Eval(*pulse.Call) error             { return noEval() }
func (position) State([]pulse.Fact) []*pulse.Tensor { return nil }

func (position) Infer(*pulse.Typing) ([]pulse.Fact, error) {
	return []pulse.Fact{{Type: pulse.Int64}}, nil
}

func (p position) LowerSteps(l *Lowering) []plan.View {
	return []plan.View{l.Runs("go:Position", plan.View{}, plan.Result{Elements: 1, Size: pulse.Int64.Size()}, nil, func(r plan.Run) {
		values, out := sym.WalkFrom(p.value, r.First), plan.Ints(r.Out)
		for i := range out {
			out[i] = values.Next()
		}
	})}
}

func (p position) Step(c *pulse.Call) error {
	c.Out[0].Ints[0] = p.value.At(c.Row)
	return nil
}
