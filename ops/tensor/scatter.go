package tensor

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/pulsing"
)

// ScatterND writes its third input into a copy of its first, where GatherND would read by its second.
// If combine names an Elementwise function, that merges old and new values.
func ScatterND(combine string) pulse.Op { return &ScatterNDOp{combine, functions[combine]} }

// ScatterNDOp is the op of ScatterND.
type ScatterNDOp struct {
	Combine string
	function
}

func (*ScatterNDOp) Name() string { return "ScatterND" }

func (s *ScatterNDOp) Lower(l *pulsing.Lowering) []plan.View {
	if s.Combine != "" {
		return nil
	}
	return l.Move(0, 2)
}

func (*ScatterNDOp) IndependentAlong(in []pulse.Fact, input, axis int) bool {
	depth, _ := IndexDepth(in[1])
	return (input == 0 && axis >= depth) || (input == 2 && axis >= len(in[1].Shape)-1)
}

func (s *ScatterNDOp) String() string { return "ScatterND" + s.Combine }

func (s *ScatterNDOp) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	if err := opkit.CheckArity(t.In, 3, 3); err != nil {
		return nil, err
	}
	if err := checkCombine(s.Combine); err != nil {
		return nil, err
	}
	read, err := GatherNDOp{}.Infer(&pulse.Typing{In: t.In[:2]})
	if err != nil || read[0].Type != t.In[2].Type || len(read[0].Shape) != len(t.In[2].Shape) {
		return nil, cmp.Or(err, opkit.BadShape("its updates do not fit its indices"))
	}
	for i, d := range read[0].Shape {
		err = cmp.Or(err, t.Same(d, t.In[2].Shape[i]))
	}
	return opkit.OneOutput(t.In[0].Type, t.In[0].Shape...), err
}

func (s *ScatterNDOp) Eval(c *pulse.Call) error {
	out, updates := c.Out[0], c.In[2]
	opkit.CopyElements(out, 0, c.In[0], 0, out.Len())
	return eachSlice(out, c.In[1], 0, func(i, offset, size int) {
		for j := range size {
			scatterOne(&s.function, out, offset+j, updates, i*size+j)
		}
	})
}

// ScatterElements is to GatherElements what ScatterND is to GatherND.
func ScatterElements(axis int, combine string) pulse.Op { return ScatterElementsOp{axis, combine} }

// ScatterElementsOp is the op of ScatterElements.
type ScatterElementsOp struct {
	Axis    int
	Combine string
}

func (ScatterElementsOp) Name() string { return "ScatterElements" }

// Attributes goes into the hash of a graph.
func (s ScatterElementsOp) Attributes() string { return fmt.Sprint(s.Axis, s.Combine) }

func (s ScatterElementsOp) Lower(l *pulsing.Lowering) []plan.View {
	if s.Combine != "" {
		return nil
	}
	return l.Move(0, 2)
}

func (s ScatterElementsOp) IndependentAlong(in []pulse.Fact, _, axis int) bool {
	return GatherElementsOp{s.Axis}.IndependentAlong(in, 0, axis)
}

func (s ScatterElementsOp) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	if err := opkit.CheckArity(t.In, 3, 3); err != nil {
		return nil, err
	}
	if err := checkCombine(s.Combine); err != nil {
		return nil, err
	}
	all := t.In
	t.In = all[:2]
	read, err := GatherElementsOp{s.Axis}.Infer(t)
	t.In = all
	if err != nil || read[0].Type != all[2].Type || !slices.EqualFunc(read[0].Shape, all[2].Shape, func(a, b pulse.Dim) bool { return t.Same(a, b) == nil }) {
		return nil, cmp.Or(err, opkit.BadShape("its updates do not fit its indices"))
	}
	return opkit.OneOutput(all[0].Type, all[0].Shape...), nil
}

func (s ScatterElementsOp) Eval(c *pulse.Call) (err error) {
	out, updates, merge := c.Out[0], c.In[2], functions[s.Combine]
	axis := opkit.FromFront(s.Axis, len(out.Shape))
	opkit.CopyElements(out, 0, c.In[0], 0, out.Len())
	var place opkit.Index
	for i, picked := range c.In[1].Ints {
		target := place
		target[axis], err = placeOf(picked, out.Shape[axis])
		if err != nil {
			return err
		}
		scatterOne(&merge, out, target.Offset(out.Shape, len(out.Shape)), updates, i)
		place.Next(updates.Shape)
	}
	return nil
}

func checkCombine(name string) error {
	if name != "" && !functions[name].fast {
		return fault.New(fault.Unsupported, "it cannot combine by %q; it can by Add, Mul, Min and Max", name)
	}
	return nil
}

// scatterOne merges one update into out. The zero function replaces the old value.
func scatterOne(merge *function, out *pulse.Tensor, to int, updates *pulse.Tensor, from int) {
	switch {
	case !merge.fast:
		opkit.CopyElements(out, to, updates, from, 1)
	case opkit.IsFloat(out.Type):
		opkit.SetFloat(out, to, merge.OnFloats(opkit.FloatAt(out, to), opkit.FloatAt(updates, from)))
	default:
		out.Ints[to] = wrapTo(merge.OnInts(out.Ints[to], updates.Ints[from]), out.Type)
	}
}
