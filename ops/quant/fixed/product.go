package fixed

import (
	"fmt"
	"math"
	"slices"

	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/quant"
	"github.com/pulsed/pulsed/pulse"
)

// Prod multiplies along some axes, counted from the first, which stay with size 1.
func Prod(from, to quant.Format, axes []int) pulse.Op { return prod{from, to, axes} }

type prod struct {
	from, to quant.Format
	axes     []int
}

func (prod) TakesNarrow() {}
func (prod) Name() string { return "FixedProd" }
func (p prod) String() string {
	return fmt.Sprintf("FixedProd{%v to %v, axes %v}", p.from, p.to, p.axes)
}

func (p prod) IndependentAlong(_ []pulse.Fact, _, axis int) bool {
	return !slices.Contains(p.axes, axis)
}

func (p prod) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	if err := checkCounts(t.In, p.from.Type); err != nil {
		return nil, err
	}
	shape := slices.Clone(t.In[0].Shape)
	for _, axis := range p.axes {
		if axis < 0 || axis >= len(shape) {
			return nil, opkit.BadShape("it has no axis %d", axis)
		}
		shape[axis] = pulse.Size(1)
	}
	return opkit.OneOutput(p.to.Type, shape...), nil
}

// Eval rescales after each factor, by an equal share of the output's scale, so that nothing overflows.
func (p prod) Eval(c *pulse.Call) error {
	in, out := c.In[0], c.Out[0]
	var place, reduced opkit.Index
	for axis, size := range in.Shape {
		reduced[axis] = size / max(out.Shape[axis], 1)
	}
	rank := len(in.Shape)
	factors := opkit.Elements(reduced[:rank])
	share := quant.NewMultiplier(float64(p.from.Scale) / math.Pow(float64(p.to.Scale), 1/float64(factors)))
	least, most := p.to.Range()
	for i := range out.Len() {
		var step opkit.Index
		product := int64(1)
		for j := range factors {
			product *= in.Int(place.Offset(in.Shape, rank)+step.Offset(in.Shape, rank)) - int64(p.from.Zero)
			if j > 0 {
				product = int64(share.ApplyWide(product))
			}
			step.Next(reduced[:rank])
		}
		out.SetInt(i, min(max(int64(share.ApplyWide(product))+int64(p.to.Zero), int64(least)), int64(most)))
		place.Next(out.Shape)
	}
	return nil
}
