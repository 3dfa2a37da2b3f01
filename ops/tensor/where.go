package tensor

import (
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/pulsing"
)

// Where takes its second input where its first is true, and its third elsewhere.
func Where() pulse.Op { return WhereOp{} }

type WhereOp struct{ pointwise }

func (WhereOp) Name() string { return "Where" }
func (WhereOp) TakesNarrow() {}

func (WhereOp) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	if err := opkit.CheckArity(t.In, 3, 3); err != nil {
		return nil, err
	}
	if t.In[0].Type != pulse.Bool || t.In[1].Type != t.In[2].Type {
		return nil, fault.New(fault.BadType, "it takes a bool, and two inputs of one type")
	}
	shape, err := opkit.Broadcast(t, t.In[0].Shape, t.In[1].Shape, t.In[2].Shape)
	return opkit.OneOutput(t.In[1].Type, shape...), err
}

func (WhereOp) Eval(c *pulse.Call) error {
	out := c.Out[0]
	readers := [3]reader{readerOf(c.In[0], out), readerOf(c.In[1], out), readerOf(c.In[2], out)}
	var place opkit.Index
	for i := range out.Len() {
		side := 2 - int(c.In[0].Ints[readers[0].at(i, &place, len(out.Shape))]&1)
		opkit.CopyElements(out, i, c.In[side], readers[side].at(i, &place, len(out.Shape)), 1)
		place.Next(out.Shape)
	}
	return nil
}

func (WhereOp) Lower(l *pulsing.Lowering) []plan.View {
	if l.Value(0) != nil {
		return l.Move(1, 2)
	}
	wide := l.Node.Outputs[0].Type != pulse.Float32
	choose := func(out []float32, in [3][]float32) { chooseEach(out, plan.Ints(in[0]), in[1], in[2]) }
	if wide {
		choose = func(out []float32, in [3][]float32) {
			chooseEach(plan.Ints(out), plan.Ints(in[0]), plan.Ints(in[1]), plan.Ints(in[2]))
		}
	}
	// Exporters guard attention with Where(IsNaN(x), c, x), which needs no mask in memory.
	if test := l.Node.Inputs[0].Node; test != nil && test.Op.Name() == "IsNaN" && test.Inputs[0] == l.Node.Inputs[2] && !wide {
		return []plan.View{l.Map("go:ReplaceNaN", replaceNaN, false, spreadInput(l, 2), spreadInput(l, 1))}
	}
	return []plan.View{l.Map("go:Where", choose, wide, spreadInput(l, 0), spreadInput(l, 1), spreadInput(l, 2))}
}

func chooseEach[N float32 | int64](out []N, tests []int64, yes, no []N) {
	for i := range out {
		if out[i] = no[i]; tests[i] != 0 {
			out[i] = yes[i]
		}
	}
}

func replaceNaN(out []float32, in [3][]float32) {
	copy(out, in[0])
	for i, value := range out {
		if value != value {
			out[i] = in[1][i]
		}
	}
}
