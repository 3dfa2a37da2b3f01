package ops

import (
	"errors"
	"slices"
	"sort"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/sym"
	"github.com/pulsed/pulsed/pulse"
)

// Masks and indices that depend only on position can be spelled in countless ways. So the passes
// that recover their structure do not read the spelling: they evaluate it at several lengths, fit a
// periodic pattern, and check that against the other lengths.

// positionals remembers which wires are positional: they depend on no input's values.
type positionals map[*pulse.Wire]bool

func (known positionals) has(w *pulse.Wire) bool {
	if w.Node == nil {
		return w.Value != nil
	}
	if _, seen := known[w]; !seen {
		known[w] = !slices.ContainsFunc(w.Node.Inputs, func(in *pulse.Wire) bool { return !known.has(in) })
	}
	return known[w]
}

// probing returns the pass for a rule that asks which wires are positional.
func probing(rule func(g *pulse.Graph, n *pulse.Node, known positionals) *pulse.Wire) func(*pulse.Graph) (*pulse.Graph, error) {
	return func(g *pulse.Graph) (*pulse.Graph, error) {
		known := positionals{}
		return rewriting(func(g *pulse.Graph, n *pulse.Node) *pulse.Wire { return rule(g, n, known) })(g)
	}
}

// eachBehind visits some wires and all that they are computed from, once each.
func eachBehind(from []*pulse.Wire, visit func(w *pulse.Wire)) {
	seen := map[*pulse.Wire]bool{}
	for waiting := slices.Clone(from); len(waiting) > 0; waiting = waiting[1:] {
		if w := waiting[0]; !seen[w] {
			seen[w] = true
			if visit(w); w.Node != nil {
				waiting = append(waiting, w.Node.Inputs...)
			}
		}
	}
}

// settledFrom returns what size is once every length behind a positional wire has begun to repeat.
// Slices and padding change a pattern up to there.
func settledFrom(from *pulse.Wire, size pulse.Dim) int64 {
	var last int64
	eachBehind(wires(from), func(w *pulse.Wire) {
		sizes := w.Shape
		if w.Node != nil {
			switch op := w.Node.Op.(type) {
			case lengths:
				sizes = op.sizes
			case slice:
				first, length := op.resolve(w.Node.Inputs[0].Shape[fromFront(op.axis, len(w.Shape))])
				sizes = []pulse.Dim{first, length}
			}
		}
		for _, d := range sizes {
			head, _, _ := sym.Tail(d)
			last = max(last, head)
		}
	})
	return size.At(last)
}

// storedRows returns up to what size positional wires read new places of stored tables, and whether
// a table ends there, so that the model takes no longer signal. It looks no further than limit.
func storedRows(g *pulse.Graph, size pulse.Dim, limit int, from ...*pulse.Wire) (rows int64, ends bool) {
	eachBehind(from, func(w *pulse.Wire) {
		if w.Node == nil || w.TimeAxis() < 0 {
			return
		}
		var axis int
		switch op := w.Node.Op.(type) {
		case slice:
			axis = op.axis
		case gather:
			axis = op.axis
		default:
			return
		}
		shape := w.Node.Inputs[0].Shape
		entries, stored := shape[fromFront(axis, len(shape))].Int()
		if _, cuts := w.Node.Op.(slice); cuts {
			_, fixed := w.Shape[fromFront(axis, len(shape))].Int()
			stored = stored && !fixed
		}
		fails := func(rows int) bool {
			p := probeAt(g, size, int64(rows+1))
			if p == nil {
				return true
			}
			_, err := p.value(w)
			return err != nil && !errors.Is(err, fault.TensorTooLarge)
		}
		switch most := min(entries, limit); {
		case !stored:
		case fails(most):
			if last := int64(sort.Search(most, fails)); !ends || last < rows {
				rows, ends = last, true
			}
		case !ends:
			rows = max(rows, int64(most))
		}
	})
	return rows, ends
}

// A probe evaluates positional wires for one length.
type probe struct {
	t      int64
	values map[*pulse.Wire]*pulse.Tensor
	held   int64 // the elements of values
	// ifSmall marks a further check, which is left out where it would take too much memory.
	ifSmall bool
}

func (p *probe) excuses(err error) bool { return p.ifSmall && errors.Is(err, fault.TensorTooLarge) }

const (
	probeElements = 1 << 26
	// mostIndexScale bounds the constants behind indices, and how much of a stored table of them is examined.
	mostIndexScale = 1 << 16
)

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
	return &probe{t: t, values: map[*pulse.Wire]*pulse.Tensor{}}
}

func (p *probe) shapeOf(w *pulse.Wire) []int {
	shape := make([]int, len(w.Shape))
	for i, d := range w.Shape {
		shape[i] = int(d.At(p.t))
	}
	return shape
}

func (p *probe) fits(w *pulse.Wire) error {
	elements := 1.0
	for _, d := range w.Shape {
		elements *= float64(max(d.At(p.t), 1))
	}
	if elements > probeElements || elements+float64(p.held) > 2*probeElements {
		return fault.New(fault.TensorTooLarge, "it is too large to examine")
	}
	return nil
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
			if err := p.fits(out); err != nil {
				return nil, err
			}
			call.Out = append(call.Out, pulse.NewTensor(out.Type, p.shapeOf(out)...))
		}
		if err := w.Node.Op.Eval(call); err != nil {
			return nil, err
		}
		for i, out := range w.Node.Outputs {
			p.values[out] = call.Out[i]
			p.held += int64(call.Out[i].Len())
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
