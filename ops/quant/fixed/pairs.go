package fixed

import (
	"cmp"
	"fmt"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/memory"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/quant"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/pulsing"
)

// A pairwise op is a function of two counts of one type, which broadcast.
type pairwise struct {
	name string
	Binary
	at func(a, b int32) int32
	// kernel, if set, returns what stands in for at in a plan.
	kernel func() plan.MapFunc
}

func (*pairwise) TakesNarrow()                                 {}
func (p *pairwise) Name() string                               { return p.name }
func (p *pairwise) String() string                             { return fmt.Sprintf("%s%+v", p.name, p.Binary) }
func (*pairwise) IndependentAlong([]pulse.Fact, int, int) bool { return true }

// op returns p or, for bytes, a table if one side turns out to be a single constant.
func (p *pairwise) op() pulse.Op {
	return opkit.ComposeMany(p.name, 2, 2, 1, func(g *pulse.Graph, in []*pulse.Wire) ([]*pulse.Wire, error) {
		for side, w := range in {
			other := in[1-side]
			if w.Value == nil || w.Value.Len() != 1 || len(w.Shape) > len(other.Shape) || w.Type != p.A.Type || w.Type.Size() > 1 || p.Out.Type != w.Type {
				continue
			}
			return g.AddAll(quant.Table(p.A.Type, p.Out.Type, func(count int32) int32 {
				pair := [2]int32{count, count}
				pair[side] = int32(w.Value.Int(0))
				return p.at(pair[0], pair[1])
			}), other), nil
		}
		return g.AddAll(p, in...), nil
	})
}

// checkCounts returns an error unless the inputs have the given types, of which the first is one that the ops here take.
func checkCounts(in []pulse.Fact, types ...pulse.DType) error {
	if err := opkit.CheckArity(in, len(types), len(types)); err != nil {
		return err
	}
	for i, t := range types {
		if in[i].Type != t || !types[0].Narrow() || t == pulse.Uint16 {
			return fault.New(fault.BadType, "it does not take these element types")
		}
	}
	return nil
}

func (p *pairwise) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	if err := checkCounts(t.In, p.A.Type, p.A.Type); err != nil {
		return nil, err
	}
	shape, err := opkit.Broadcast(t, t.In[0].Shape, t.In[1].Shape)
	return opkit.OneOutput(p.Out.Type, shape...), cmp.Or(err, checkResult(p.Out.Type, p.A.Type, pulse.Bool))
}

// checkResult returns an error unless an op can give the type.
func checkResult(t, one, other pulse.DType) error {
	if t != one && t != other {
		return fault.New(fault.BadType, "it cannot give %v from these inputs", t)
	}
	return nil
}

func (p *pairwise) Eval(c *pulse.Call) error {
	a, b, out := c.In[0], c.In[1], c.Out[0]
	var place opkit.Index
	for i := range out.Len() {
		x, y := a.Int(place.Offset(a.Shape, len(out.Shape))), b.Int(place.Offset(b.Shape, len(out.Shape)))
		out.SetInt(i, int64(p.at(int32(x), int32(y))))
		place.Next(out.Shape)
	}
	return nil
}

func (p *pairwise) Lower(l *pulsing.Lowering) []plan.View {
	input := func(i int) plan.View { return l.In(i).Broadcast(l.Shape(i), l.OutShape()) }
	if p.kernel != nil {
		return []plan.View{l.Map(p.name, p.kernel(), p.Out.Type.Size(), input(0), input(1))}
	}
	run := map[pulse.DType]func(*pairwise) plan.MapFunc{pulse.Int8: mapOf[int8], pulse.Uint8: mapOf[uint8], pulse.Int16: mapOf[int16]}[p.A.Type](p)
	return []plan.View{l.Map("go:"+p.name, run, p.Out.Type.Size(), input(0), input(1))}
}

// count is the type of a narrow wire's elements.
type count interface{ int8 | uint8 | int16 }

func mapOf[T count](p *pairwise) plan.MapFunc {
	if p.Out.Type == pulse.Bool {
		return mapTo[T, int64](p.at)
	}
	return mapTo[T, T](p.at)
}

func mapTo[T count, R count | int64](at func(a, b int32) int32) plan.MapFunc {
	return func(out []byte, in [3][]byte) {
		results := memory.As[R](out)
		a, b := memory.As[T](in[0])[:len(results)], memory.As[T](in[1])[:len(results)]
		for i := range results {
			results[i] = R(at(int32(a[i]), int32(b[i])))
		}
	}
}
