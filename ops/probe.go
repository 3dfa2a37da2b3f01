package ops

import (
	"math"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/sym"
	"github.com/pulsed/pulsed/pulse"
)

// Masks and indices that depend only on position can be spelled in countless ways. So the passes
// that recover their structure do not read the spelling: they evaluate it at several lengths, fit a
// periodic pattern, and check that against the other lengths.

// positional reports whether w depends on no input's values. It notes its findings in known.
func positional(w *pulse.Wire, known map[*pulse.Wire]bool) bool {
	if w.Node == nil {
		return w.Value != nil
	}
	if _, seen := known[w]; !seen {
		known[w] = !slices.ContainsFunc(w.Node.Inputs, func(in *pulse.Wire) bool { return !positional(in, known) })
	}
	return known[w]
}

// scaleOf returns the largest constant behind a positional wire that could be a distance in time.
// A pattern may change that far out, so probes must go further.
func scaleOf(w *pulse.Wire, seen map[*pulse.Wire]bool) (largest int64) {
	if seen[w] {
		return 0
	}
	seen[w] = true
	if w.Node != nil {
		for _, in := range w.Node.Inputs {
			largest = max(largest, scaleOf(in, seen))
		}
	} else if w.Value != nil && w.Value.Len() <= 16 {
		for _, value := range w.Value.Ints {
			if value > -End && value < End {
				largest = max(largest, value, -value)
			}
		}
		for _, value := range w.Value.Floats {
			if value > masked && value < -masked {
				largest = max(largest, int64(math.Abs(float64(value))))
			}
		}
	}
	return largest
}

// A probe evaluates positional wires for one length.
type probe struct {
	t      int64
	values map[*pulse.Wire]*pulse.Tensor
}

const probeElements = 1 << 26

// probeAt returns a probe for the first length that the graph takes and at which size ≥ rows, or nil.
func probeAt(g *pulse.Graph, size pulse.Dim, rows int64) *probe {
	margin := size.Sub(sym.Const(rows))
	for _, demand := range g.Demands() {
		margin = margin.Min(sym.Holds(demand.Margin).Plus(-1))
	}
	t, found := sym.Next(margin, 1)
	if !found {
		return nil
	}
	return &probe{t, map[*pulse.Wire]*pulse.Tensor{}}
}

func (p *probe) shapeOf(w *pulse.Wire) []int {
	shape := make([]int, len(w.Shape))
	for i, d := range w.Shape {
		shape[i] = int(d.At(p.t))
	}
	return shape
}

func (p *probe) value(w *pulse.Wire) (*pulse.Tensor, error) {
	if w.Value != nil {
		return w.Value, nil
	}
	if p.values[w] == nil {
		call := &pulse.Call{T: p.t}
		for _, in := range w.Node.Inputs {
			value, err := p.value(in)
			if err != nil {
				return nil, err
			}
			call.In = append(call.In, value)
		}
		for _, out := range w.Node.Outputs {
			if workOf(pulse.Sizes(p.shapeOf(out)...), 1) > probeElements {
				return nil, fault.New(fault.TensorTooLarge, "it is too large to examine")
			}
			p.values[out] = pulse.NewTensor(out.Type, p.shapeOf(out)...)
			call.Out = append(call.Out, p.values[out])
		}
		if err := w.Node.Op.Eval(call); err != nil {
			return nil, err
		}
	}
	return p.values[w], nil
}

// periodOf finds how n entries repeat, leaving out the last quarter, which the end may disturb.
// Alike says whether entries i and i+period are related as the middle entry and its partner are.
func periodOf(n int, alike func(i, period int) bool) (head, period int, found bool) {
	for period = 1; period <= n/8; period++ {
		head = n - n/4 - period
		for head > 0 && alike(head-1, period) {
			head--
		}
		if head <= n/3 {
			return head, period, true
		}
	}
	return 0, 0, false
}

// trendOf returns the growing function that values follow.
func trendOf(values []int64) (pulse.Dim, bool) {
	middle := len(values) / 2
	rise := func(i, period int) int64 { return values[i+period] - values[i] }
	head, period, found := periodOf(len(values), func(i, period int) bool { return rise(i, period) == rise(middle, period) })
	if !found || rise(middle, period) <= 0 {
		return zero, false
	}
	return sym.Table(values[:head+period], period, rise(middle, period)), true
}
