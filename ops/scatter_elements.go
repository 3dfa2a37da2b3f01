package ops

import (
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/plan"
	"github.com/pulsed/pulsed/internal/pulsing"
	"github.com/pulsed/pulsed/pulse"
)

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
	if s.combine != "" && !functions[s.combine].fast {
		return nil, fault.New(fault.Unsupported, "it cannot combine by %q; it can by Add, Mul, Min and Max", s.combine)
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
		switch to := target.within(out.Shape, len(out.Shape)); {
		case s.combine == "":
			transfer(out, to, updates, i, 1)
		case out.Type == pulse.Float32:
			out.Floats[to] = float32(merge.floats(float64(out.Floats[to]), float64(updates.Floats[i])))
		default:
			out.Ints[to] = narrow(merge.ints(out.Ints[to], updates.Ints[i]), out.Type)
		}
		place.next(updates.Shape)
	}
	return nil
}
