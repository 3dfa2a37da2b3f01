package quant

import (
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
)

// Table computes any function of a narrow wire by looking it up. It calls entry at once for every
// count, and saturates the results.
func Table(from, to pulse.DType, entry func(count int32) int32) pulse.Op {
	t := table{from: from, entries: pulse.NewTensor(to, 0)}
	if !from.Narrow() || !to.Narrow() {
		return t
	}
	t.entries = pulse.NewTensor(to, 1<<(8*from.Size()))
	for count, most := (Format{Type: from}).Range(); count <= most; count++ {
		t.entries.SetInt(t.place(int64(count)), int64(Format{Type: to}.offset(float64(entry(count)))))
	}
	return t
}

type table struct {
	pointwise
	from pulse.DType
	// entries are in the order of the counts' bits, so negative counts come last.
	entries *pulse.Tensor
}

func (table) Name() string { return "Table" }

func (t table) String() string { return "Table{" + digest(t.entries.Bytes) + "}" }

func (t table) place(count int64) int { return int(count) & (t.entries.Shape[0] - 1) }

func (t table) Infer(in *pulse.Typing) ([]pulse.Fact, error) {
	if t.entries.Len() == 0 {
		return nil, fault.New(fault.BadType, "it takes and gives integers of one or two bytes")
	}
	return converted(in, t.from, t.entries.Type)
}

func (t table) Eval(c *pulse.Call) error {
	for i := range c.In[0].Len() {
		c.Out[0].SetInt(i, t.entries.Int(t.place(c.In[0].Int(i))))
	}
	return nil
}
