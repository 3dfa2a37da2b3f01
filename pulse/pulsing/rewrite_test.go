package pulsing_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/pulsing"
	"github.com/pulsed/pulsed/pulse/sym"
)

func TestBranchesWaitForTheSlowest(t *testing.T) {
	m := compiled(t, func(x *pulse.Wire) *pulse.Wire {
		return x.Then(axisWise{independent: true}, x.Then(shifted(2)), x.Then(shifted(-1)))
	})
	require.EqualValues(t, 2, m.Outputs()[0].Lookahead)
	require.Equal(t, [][]float32{nil, nil, {1 + 3}, {2 + 4 + 1}, {3 + 2, 4 + 3}}, pulses(t, m, 4))
}

func TestAQueueKeepsOnlyWhatItWillRead(t *testing.T) {
	for by, rows := range map[int64]int{-7: 7, -1: 1, 0: 0, 3: 0} {
		m := compiled(t, func(x *pulse.Wire) *pulse.Wire { return x.Then(shifted(by)) })
		require.Equal(t, 4*rows, m.StateBytes(), "shifted by %d", by)
	}
}

func TestEdges(t *testing.T) {
	for _, c := range []struct {
		edge plan.Edge
		by   int64
		want [][]float32
	}{
		{plan.Fill, -2, [][]float32{{9}, {9}, {1}, {2}, nil}},
		{plan.Repeat, -2, [][]float32{{1}, {1}, {1}, {2}, nil}},
		{plan.Reflect, -2, [][]float32{nil, nil, {3, 2, 1}, {2}, nil}},
		{plan.Fill, 2, [][]float32{nil, nil, {3}, {4}, {9, 9}}},
		{plan.Repeat, 2, [][]float32{nil, nil, {3}, {4}, {4, 4}}},
		{plan.Reflect, 2, [][]float32{nil, nil, {3}, {4}, {3, 2}}},
	} {
		m := compiled(t, func(x *pulse.Wire) *pulse.Wire {
			return x.Then(ruled{rule: func(r *pulsing.Rule) *pulse.Wire {
				window := pulsing.Rows(c.by, 1)
				window.Before, window.After = c.edge, c.edge
				return r.Select(window, sym.T(), pulse.Floats([]float32{9}), r.In[0])
			}})
		})
		require.Equal(t, c.want, pulses(t, m, 4), "edge %d, shifted by %d", c.edge, c.by)
	}
}

var runningSum = ruled{rule: func(r *pulsing.Rule) *pulse.Wire {
	before := r.Carry(pulse.Floats([]float32{10}, 1), r.In[0])
	total := r.Apply(sum{}, before, r.In[0])
	r.Keep(before, total)
	return r.Release(total)
}}

func TestCarryGivesTheRowBefore(t *testing.T) {
	m := compiled(t, func(x *pulse.Wire) *pulse.Wire { return x.Then(runningSum) })
	require.Equal(t, []float32{11, 13, 16}, slices.Concat(pulses(t, m, 3)...))
}

func TestStateIsNamedAfterTheTypedNodes(t *testing.T) {
	m := compiled(t, func(x *pulse.Wire) *pulse.Wire {
		x.Graph().Label("delay")
		x = x.Then(shifted(-1)).Then(shifted(-2))
		x.Graph().Label("total")
		return x.Then(runningSum)
	})
	var names []string
	for _, state := range (*plan.Model)(m).State() {
		names = append(names, state.Name)
	}
	require.Equal(t, []string{"delay#1", "delay:2#1", "total#1"}, names)
}

func TestRefusalsNameTheNodeAndTheReason(t *testing.T) {
	selecting := func(window plan.Window, length sym.Dim) pulse.Op {
		return ruled{rule: func(r *pulsing.Rule) *pulse.Wire { return r.Select(window, length, nil, r.In[0]) }}
	}
	for reason, c := range map[string]struct {
		code pulse.Code
		op   pulse.Op
	}{
		"no rule for streaming":      {fault.NoRule, sum{}},
		"across the whole time axis": {fault.Unbounded, axisWise{}},
		"ever more of the signal's":  {fault.Unbounded, selecting(plan.Window{Index: sym.T().Div(2), Size: 1, Dilation: 1}, sym.T())},
		"known only at the end":      {fault.Unbounded, selecting(plan.Window{Shift: sym.T().Plus(-1), Size: 1, Dilation: 1}, sym.T())},
		"do not make up its output":  {fault.NoRule, selecting(pulsing.Rows(0, 2), sym.T().Div(2))},
	} {
		_, err := rewritten(func(x *pulse.Wire) *pulse.Wire {
			x.Graph().Label("culprit")
			return x.Then(c.op)
		})
		require.ErrorIs(t, err, c.code, reason)
		require.ErrorContains(t, err, reason)
		require.ErrorContains(t, err, "culprit")
	}
}

func TestAPortCannotBeNarrow(t *testing.T) {
	typed := pulse.NewGraph()
	typed.Output("y", typed.Source("x", pulse.Fact{Type: pulse.Int8, Shape: pulse.Sizes(pulse.Time)}))
	g, err := pulsing.Rewrite(typed)
	require.NoError(t, err)
	_, err = modelOf(g)
	require.ErrorIs(t, err, fault.BadType)
}
