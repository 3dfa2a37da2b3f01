package ops_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/ops/submodel"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// These are the graphs that TestRandomGraphs has found, shrunk, and some that it cannot make.

// requirePromises checks the graph that build makes of a signal [1, 3, T].
func requirePromises(t *testing.T, build func(m *maker, x *pulse.Wire) *pulse.Wire) {
	t.Helper()
	m := newMaker(1)
	m.g.Output("y", build(m, m.source("x", 1, 3, pulse.Time)))
	for seed := range uint64(20) {
		require.NoError(t, (&trial{graph: m.g, plain: m.g}).run(seed))
	}
}

func TestAnExclusiveSumDoesNotWaitForTheRowItLeavesOut(t *testing.T) {
	requirePromises(t, func(_ *maker, x *pulse.Wire) *pulse.Wire {
		return x.Then(tensor.Pad(2, sym.Const(0), sym.Const(2), tensor.PadEdge)).Then(tensor.CumSum(2, true, false))
	})
}

func TestALengthThatRisesAndFallsHoldsBackNoMoreThanItMust(t *testing.T) {
	requirePromises(t, func(_ *maker, x *pulse.Wire) *pulse.Wire {
		return x.Then(tensor.Pad(2, sym.Const(2), lengthOf(x).Mod(5).Plus(-1), tensor.PadConstant))
	})
}

// delayLine runs a step model that keeps its last frame, and gives what reads make of that.
func (m *maker) delayLine(x *pulse.Wire, reads ...func(body *maker, state *pulse.Wire) *pulse.Wire) []*pulse.Wire {
	body := m.nested()
	frame, state := body.source("frame", 1, 3), body.source("state", 1, 3)
	body.g.Output("next", frame)
	for i, read := range reads {
		body.g.Output(string(rune('a'+i)), read(body, state))
	}
	outs := m.g.AddAll(submodel.Scan(body.g, submodel.Carry{Pairs: map[string]string{"next": "state"}}), x.Then(tensor.MoveAxis(2, 0)))
	for i, out := range outs {
		outs[i] = out.Then(tensor.MoveAxis(0, 2))
	}
	return outs
}

func delayed(x *pulse.Wire) *pulse.Wire {
	return x.Then(tensor.Pad(2, sym.Const(1), sym.Const(-1), tensor.PadConstant))
}

func TestASkipConnectionAfterAScanThatGivesItsState(t *testing.T) {
	requirePromises(t, func(m *maker, x *pulse.Wire) *pulse.Wire {
		y := m.delayLine(x, func(_ *maker, state *pulse.Wire) *pulse.Wire { return state })[0]
		return y.Then(tensor.Concat(1), delayed(y))
	})
}

func TestAProductInAScanAbsorbsNothingFromAfterIt(t *testing.T) {
	product := func(body *maker, state *pulse.Wire) *pulse.Wire {
		return state.Then(tensor.MatMul(), body.weights(3, 3, 3))
	}
	requirePromises(t, func(m *maker, x *pulse.Wire) *pulse.Wire {
		outs := m.delayLine(x, product, product)
		return outs[0].Then(tensor.Add(), delayed(outs[1]))
	})
}

func TestPortsThatNoOpStandsBetween(t *testing.T) {
	requirePromises(t, func(m *maker, x *pulse.Wire) *pulse.Wire {
		m.source("unread", pulse.Time, 2)
		m.g.Output("same", x)
		m.g.Output("constant", m.random(1, 2, 3))
		m.g.Output("positions", m.g.Add(tensor.Range(lengthOf(x).Plus(2))))
		return x
	})
}

func TestAScanOfInputsWithUnequalLookahead(t *testing.T) {
	requirePromises(t, func(m *maker, x *pulse.Wire) *pulse.Wire {
		body := m.nested()
		early, late, state := body.source("early", 1, 3), body.source("late", 1, 3), body.source("state", 1, 3)
		body.g.Output("next", state.Then(tensor.Add(), early).Then(tensor.Tanh()))
		body.g.Output("y", state.Then(tensor.Sub(), late))
		body.g.Output("fixed", body.random(1, 2))
		steps := x.Then(tensor.MoveAxis(2, 0))
		ahead := steps.Then(tensor.Pad(0, sym.Const(-2), sym.Const(2), tensor.PadReflect))
		outs := m.g.AddAll(submodel.Scan(body.g, submodel.Carry{Pairs: map[string]string{"next": "state"}}), steps, ahead)
		m.g.Output("fixed", outs[1])
		return outs[0].Then(tensor.Slice(0, 0, -1, 1))
	})
}

func TestSlidingOverInputsAtTwoRates(t *testing.T) {
	for _, padded := range []bool{false, true} {
		build := func(plain bool) *pulse.Graph {
			m := newMaker(1)
			body, slow, fast := m.nested(), m.source("slow", 1, 3, pulse.Time), m.input(pulse.Float32, 1, 3, 2)
			a := body.source("slow", 1, 3, 6).Then(tensor.Conv(tensor.Geometry{}, 1), body.weights(6, 2, 3, 2))
			b := body.source("fast", 1, 3, 12).Then(tensor.Conv(tensor.Geometry{Strides: []int{2}}, 1), body.weights(9, 2, 3, 3))
			body.g.Output("y", a.Then(tensor.Add(), b).Then(tensor.Softmax(2)))
			framed := func(x *pulse.Wire, rate int) *pulse.Wire {
				return x.Then(tensor.Frames(2, tensor.Framing{Size: 6 * rate, Hop: 2 * rate, Padded: padded})).Then(tensor.MoveAxis(2, 0))
			}
			if plain {
				m.g.Output("y", framed(slow, 1).Then(submodel.Scan(body.g, submodel.Carry{}), framed(fast, 2)))
			} else {
				m.g.Output("y", slow.Then(submodel.Slide(body.g, 2, tensor.Framing{Size: 6, Hop: 2, Padded: padded}), fast))
			}
			return m.g
		}
		for seed := range uint64(20) {
			require.NoError(t, (&trial{graph: build(false), plain: build(true)}).run(seed))
		}
	}
}
