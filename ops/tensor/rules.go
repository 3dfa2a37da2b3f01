package tensor

import (
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/pulsing"
	"github.com/pulsed/pulsed/pulse/sym"
)

// tapsAlong returns rows in which a window's taps lie along the time axis.
func tapsAlong(r *pulsing.Rule, x *pulse.Wire, axis int, window plan.Window, length pulse.Dim, fill *pulse.Tensor) *pulse.Wire {
	if window.Size == 1 {
		return r.Select(window, length, fill, x)
	}
	return r.Taps(window, length, fill, x.Then(Squeeze(axis))).Then(MoveAxis(0, axis))
}

// unpackAlong makes a row of each place along an axis.
func unpackAlong(r *pulsing.Rule, x *pulse.Wire, axis int) *pulse.Wire {
	return r.Unpack(x.Then(MoveAxis(axis, 0))).Then(Unsqueeze(axis))
}

// lastRow returns the last row of a signal, which comes once, at its end.
func lastRow(r *pulsing.Rule, x *pulse.Wire) *pulse.Wire {
	if x.Queue == nil {
		return x
	}
	return r.Select(plan.Window{Shift: x.Queue.Length.Plus(-1), Size: 1, Dilation: 1}, one, nil, x)
}

// CarryFrom returns a carried value for the rows of like, and the state that each row starts from:
// initial at the first row and every period rows, if period > 0. Initial is aligned with like.
func CarryFrom(r *pulsing.Rule, initial, like *pulse.Wire, period int) (carried, state *pulse.Wire) {
	if initial.Value != nil {
		carried = r.Carry(initial.Value, like)
		if period == 0 {
			return carried, carried
		}
	} else {
		carried = r.Carry(pulse.NewTensor(initial.Type, opkit.StaticShape(initial)...), like)
	}
	sinceStart := sym.T().Min(one)
	if period > 0 {
		sinceStart = sym.T().Mod(period)
	}
	return carried, r.PositionsOf(like, sinceStart).Then(Cast(pulse.Bool)).Then(Where(), carried, initial)
}
