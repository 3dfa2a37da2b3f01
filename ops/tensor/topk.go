package tensor

import (
	"cmp"
	"fmt"

	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// TopK gives the places of the k greatest or least values along an axis, best first.
// Among equal values, the earlier comes first. NaN is the greatest.
func TopK(axis, k int, greatest bool) pulse.Op { return topK{axis, k, greatest} }

type topK struct {
	axis, k  int
	greatest bool
}

func (topK) Name() string         { return "TopK" }
func (k topK) Attributes() string { return fmt.Sprint(k.axis, k.k, k.greatest) }

func (k topK) IndependentAlong(in []pulse.Fact, _, axis int) bool {
	return axis != opkit.FromFront(k.axis, len(in[0].Shape))
}

func (k topK) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	axis, err := opkit.CheckAxis(t, k.axis, 1, 1)
	if err != nil {
		return nil, err
	}
	t.Work = opkit.Work(t.In[0].Shape, k.k)
	return opkit.OneOutput(pulse.Int64, opkit.ReplaceAxis(t.In[0].Shape, axis, sym.Const(k.k))...), t.Demand(t.In[0].Shape[axis].Plus(-k.k), "as many values as it picks")
}

func (k topK) Eval(c *pulse.Call) error {
	switch in := c.In[0]; in.Type {
	case pulse.Float32:
		topPlaces(k, c.Out[0].Ints, in.Floats, in.Shape)
	case pulse.Float64:
		topPlaces(k, c.Out[0].Ints, opkit.Doubles(in.Ints), in.Shape)
	default:
		topPlaces(k, c.Out[0].Ints, in.Ints, in.Shape)
	}
	return nil
}

func compareNaNLast[N float32 | float64 | int64](a, b N) int {
	if a != a || b != b {
		return cmp.Compare(b, a)
	}
	return cmp.Compare(a, b)
}

// topPlaces sorts by insertion, which needs no memory beyond the result.
func topPlaces[N float32 | float64 | int64](k topK, places []int64, values []N, shape []int) {
	outer, size, inner := opkit.SplitAt(shape, k.axis)
	direction := int(2*opkit.Bit[int64](k.greatest) - 1)
	for i := 0; k.k > 0 && i < outer*inner; i++ {
		line, best := values[i/inner*size*inner+i%inner:], places[i/inner*k.k*inner+i%inner:]
		for j := range size {
			at := min(j, k.k)
			for ; at > 0 && compareNaNLast(line[j*inner], line[int(best[(at-1)*inner])*inner]) == direction; at-- {
				if at < k.k {
					best[at*inner] = best[(at-1)*inner]
				}
			}
			if at < k.k {
				best[at*inner] = int64(j)
			}
		}
	}
}
