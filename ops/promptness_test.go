package ops_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/pulse"
)

// prompt checks that the stream has emitted the rows that no continuation changes or removes. It
// finds them by evaluating the structure on longer inputs that go on with NaN.
func (c *trial) prompt(t int) error {
	inputs := c.signal(t)
	r := streamtest.Open(c.model, inputs)
	if err := r.Feed(r.Left(), nil); err != nil {
		return err
	}
	structure := structureOf(c.plain)
	ended, err := structure.Eval(inputs)
	if err != nil {
		return err
	}
	for i, port := range c.model.Outputs() {
		if counted := port.Ready(int64(r.Fed[0])); counted != int64(r.Rows[i]) {
			return fmt.Errorf("%s has had %d rows, and its port says %d", port.Name, r.Rows[i], counted)
		}
		whole := ended[port.Name]
		if len(rowOf(whole, port.Axis, r.Rows[i])) == 0 || (port.Axis < 0 && r.Rows[i] > 0) {
			continue
		}
		changed, err := c.changes(structure, inputs, t, port, r.Rows[i], rowOf(whole, port.Axis, r.Rows[i]))
		if err != nil {
			return err
		} else if !changed {
			return fmt.Errorf("after %d steps, %s has had %d rows, and the next is determined", t, port.Name, r.Rows[i])
		}
	}
	return nil
}

// changes reports whether some continuation of the inputs gives another row, or none.
func (c *trial) changes(structure *pulse.Graph, inputs streamtest.Tensors, t int, port pulse.Port, index int, row []float64) (bool, error) {
	for longer := c.nextLength(t + 1); longer <= t+64+2*c.model.Hop(); longer = c.nextLength(longer + 1) {
		continued := c.signal(longer)
		for _, source := range c.graph.Sources() {
			x, head := continued[source.Name], inputs[source.Name]
			outer := (&pulse.Tensor{Shape: x.Shape[:source.TimeAxis()]}).Len()
			for i := range x.Floats {
				x.Floats[i] = float32(math.NaN())
			}
			for o := range outer {
				copy(x.Floats[o*len(x.Floats)/outer:], head.Floats[o*len(head.Floats)/outer:][:len(head.Floats)/outer])
				copy(x.Ints[o*len(x.Ints)/outer:], head.Ints[o*len(head.Ints)/outer:][:len(head.Ints)/outer])
			}
		}
		outputs, err := structure.Eval(continued)
		if err != nil || !slices.Equal(row, rowOf(outputs[port.Name], port.Axis, index)) {
			return true, err
		}
	}
	return false, nil
}

// rowOf returns one time step of x, or nil if it has not so many.
func rowOf(x *pulse.Tensor, axis, index int) (row []float64) {
	_, locate := alongTime(x, axis)
	for i := range x.Len() {
		if step, _ := locate(i); step != index {
			continue
		} else if x.Type == pulse.Float32 {
			row = append(row, float64(x.Floats[i]))
		} else {
			row = append(row, float64(x.Ints[i]))
		}
	}
	return row
}

// structureOf returns a graph whose outputs depend on the input as g's do by its structure: on every
// wire, time steps come whole and in order, and no two are known to be equal.
func structureOf(g *pulse.Graph) *pulse.Graph {
	twin, copies := pulse.NewGraph(), map[*pulse.Wire]*pulse.Wire{}
	copyOf := func(w *pulse.Wire) *pulse.Wire {
		if w.Value != nil {
			return twin.Const(w.Value)
		}
		return copies[w]
	}
	for _, source := range g.Sources() {
		copies[source] = twin.Source(source.Name, source.Fact)
	}
	for _, n := range g.Nodes() {
		var inputs []*pulse.Wire
		for _, in := range n.Inputs {
			inputs = append(inputs, copyOf(in))
		}
		for i, out := range twin.AddAll(n.Op, inputs...) {
			copies[n.Outputs[i]] = out
			if out.Type != pulse.Float32 {
				continue
			}
			causes := []*pulse.Wire{out}
			if slices.Contains(mayHideInput, n.Op.Name()) {
				causes = append(causes, slices.DeleteFunc(slices.Clone(inputs), func(w *pulse.Wire) bool { return w.TimeAxis() < 0 })...)
			}
			var mark inOrder
			for _, w := range causes {
				mark.axes = append(mark.axes, w.TimeAxis())
			}
			copies[n.Outputs[i]] = twin.Add(mark, causes...)
		}
	}
	for _, out := range g.Outputs() {
		twin.Output(out.Name, copyOf(out.Wire))
	}
	return twin
}

// mayHideInput names the ops on single steps whose result may stay the same when their input changes.
var mayHideInput = []string{"Min", "Max", "Softmax", "Normalize", "Scan"}

// inOrder makes each time step of its first input a hash of all inputs up to that step. Later steps
// are greater, so that a pool's maximum cannot hide them.
type inOrder struct{ axes []int }

func (inOrder) Name() string                                { return "InOrder" }
func (inOrder) Infer(t *pulse.Typing) ([]pulse.Fact, error) { return t.In[:1], nil }

func (o inOrder) Eval(c *pulse.Call) error {
	steps, _ := alongTime(c.In[0], o.axes[0])
	sums := make([]float64, steps)
	for k, x := range c.In {
		_, locate := alongTime(x, o.axes[k])
		for i, value := range x.Floats {
			step, place := locate(i)
			sums[step] += float64(value) * (1 + noise(float64(place)))
		}
	}
	for step := 1; step < steps; step++ {
		sums[step] += sums[step-1]
	}
	_, locate := alongTime(c.In[0], o.axes[0])
	for i := range c.Out[0].Floats {
		step, place := locate(i)
		c.Out[0].Floats[i] = float32((float64(step) + noise(sums[step]+float64(place))) / 256)
	}
	return nil
}

// alongTime returns the time steps of x, and a function that says where in them an element lies.
func alongTime(x *pulse.Tensor, axis int) (steps int, locate func(i int) (step, place int)) {
	steps, inner := 1, x.Len()
	if axis >= 0 {
		steps, inner = x.Shape[axis], (&pulse.Tensor{Shape: x.Shape[axis+1:]}).Len()
	}
	return steps, func(i int) (int, int) { return i / inner % steps, i/inner/steps*inner + i%inner }
}

// noise scrambles x into [0, 1), but keeps NaN.
func noise(x float64) float64 {
	return float64(rand.NewPCG(math.Float64bits(x), 1).Uint64()>>11)/(1<<53) + 0*x
}
