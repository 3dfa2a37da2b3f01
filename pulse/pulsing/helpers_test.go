package pulsing_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/pulsing"
)

// sum adds its inputs, row by row. With no other method, it knows nothing of time.
type sum struct{}

func (sum) Name() string { return "Sum" }

func (sum) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	return []pulse.Fact{{Type: pulse.Float32, Shape: t.In[0].Shape}}, nil
}

func (sum) Eval(c *pulse.Call) error {
	clear(c.Out[0].Floats)
	for _, in := range c.In {
		for i, value := range in.Floats {
			c.Out[0].Floats[i] += value
		}
	}
	return nil
}

// axisWise is a sum that says whether it may be cut along time.
type axisWise struct {
	sum
	independent bool
}

func (a axisWise) IndependentAlong([]pulse.Fact, int, int) bool { return a.independent }

// ruled keeps its input's shape, and streams by the given rule.
type ruled struct {
	sum
	rule func(r *pulsing.Rule) *pulse.Wire
}

func (op ruled) Pulse(r *pulsing.Rule) []*pulse.Wire { return []*pulse.Wire{op.rule(r)} }

// shifted gives the row that lies so many steps later.
func shifted(by int64) pulse.Op {
	return ruled{rule: func(r *pulsing.Rule) *pulse.Wire {
		return r.Select(pulsing.Rows(by, 1), r.In[0].Queue.Length, nil, r.In[0])
	}}
}

func rewritten(f func(x *pulse.Wire) *pulse.Wire) (*pulse.Graph, error) {
	g := pulse.NewGraph()
	g.Output("y", f(g.Source("x", pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(pulse.Time)})))
	return pulsing.Rewrite(g)
}

func modelOf(g *pulse.Graph) (*pulse.Model, error) {
	return pulsing.Lower(g, [32]byte{}, nil, nil, func() {})
}

func compiled(t *testing.T, f func(x *pulse.Wire) *pulse.Wire) *pulse.Model {
	g, err := rewritten(f)
	require.NoError(t, err)
	m, err := modelOf(g)
	require.NoError(t, err)
	return m
}

// pulses writes 1, 2, … n one by one and flushes, and returns what each call delivered.
func pulses(t *testing.T, m *pulse.Model, n int) [][]float32 {
	delivered, call := make([][]float32, n+1), 0
	s := m.Open(func(out pulse.Output) { delivered[call] = append(delivered[call], out.Floats...) })
	for ; call < n; call++ {
		require.NoError(t, s.Write([]float32{float32(call + 1)}))
	}
	require.NoError(t, s.Flush())
	return delivered
}
