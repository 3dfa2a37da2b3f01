package ops

import (
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/pulsing"
)

// ScatterND writes its third input into a copy of its first, where GatherND would read by its second.
// If combine names an Elementwise function, that merges old and new values.
func ScatterND(combine string) pulse.Op { return &scatterND{combine, functions[combine]} }

type scatterND struct {
	combine string
	function
}

func (*scatterND) Name() string { return "ScatterND" }

func (s *scatterND) Lower(l *pulsing.Lowering) []plan.View {
	if s.combine != "" {
		return nil
	}
	return l.Move(0, 2)
}

func (*scatterND) Separates(in []pulse.Fact, input, axis int) bool {
	depth, _ := depthOf(in[1])
	return (input == 0 && axis >= depth) || (input == 2 && axis >= len(in[1].Shape)-1)
}

func (s *scatterND) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	if err := arity(t.In, 3, 3); err != nil {
		return nil, err
	}
	if err := checkCombine(s.combine); err != nil {
		return nil, err
	}
	read, err := gatherND{}.Infer(&pulse.Typing{In: t.In[:2]})
	if err != nil || read[0].Type != t.In[2].Type || len(read[0].Shape) != len(t.In[2].Shape) {
		return nil, orElse(err, badShape("its updates do not fit its indices"))
	}
	for i, d := range read[0].Shape {
		err = orElse(err, t.Same(d, t.In[2].Shape[i]))
	}
	return fact(t.In[0].Type, t.In[0].Shape...), err
}

func (s *scatterND) Eval(c *pulse.Call) error {
	out, updates := c.Out[0], c.In[2]
	transfer(out, 0, c.In[0], 0, out.Len())
	return eachSlice(out, c.In[1], 0, func(i, offset, size int) {
		for j := range size {
			scatterOne(&s.function, out, offset+j, updates, i*size+j)
		}
	})
}

// ScatterElements is to GatherElements what ScatterND is to GatherND.
func ScatterElements(axis int, combine string) pulse.Op { return scatterElements{axis, combine} }

type scatterElements struct {
	axis    int
	combine string
}

func (scatterElements) Name() string { return "ScatterElements" }

func (s scatterElements) Lower(l *pulsing.Lowering) []plan.View {
	if s.combine != "" {
		return nil
	}
	return l.Move(0, 2)
}

func (s scatterElements) Separates(in []pulse.Fact, _, axis int) bool {
	return gatherElements{s.axis}.Separates(in, 0, axis)
}

func (s scatterElements) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	if err := arity(t.In, 3, 3); err != nil {
		return nil, err
	}
	if err := checkCombine(s.combine); err != nil {
		return nil, err
	}
	all := t.In
	t.In = all[:2]
	read, err := gatherElements{s.axis}.Infer(t)
	if t.In = all; err != nil || read[0].Type != all[2].Type || !slices.EqualFunc(read[0].Shape, all[2].Shape, func(a, b pulse.Dim) bool { return t.Same(a, b) == nil }) {
		return nil, orElse(err, badShape("its updates do not fit its indices"))
	}
	return fact(all[0].Type, all[0].Shape...), nil
}

func (s scatterElements) Eval(c *pulse.Call) (err error) {
	out, updates, merge := c.Out[0], c.In[2], functions[s.combine]
	axis := fromFront(s.axis, len(out.Shape))
	transfer(out, 0, c.In[0], 0, out.Len())
	var place index
	for i, picked := range c.In[1].Ints {
		target := place
		if target[axis], err = placeOf(picked, out.Shape[axis]); err != nil {
			return err
		}
		scatterOne(&merge, out, target.within(out.Shape, len(out.Shape)), updates, i)
		place.next(updates.Shape)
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
		transfer(out, to, updates, from, 1)
	case isReal(out.Type):
		setReal(out, to, merge.floats(realAt(out, to), realAt(updates, from)))
	default:
		out.Ints[to] = narrow(merge.ints(out.Ints[to], updates.Ints[from]), out.Type)
	}
}
