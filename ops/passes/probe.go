package passes

import (
	"errors"
	"slices"
	"sort"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/position"
	"github.com/pulsed/pulsed/pulse/sym"
)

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

// eachAncestor visits some wires and all that they are computed from, once each.
func eachAncestor(from []*pulse.Wire, visit func(w *pulse.Wire)) {
	seen := map[*pulse.Wire]bool{}
	for waiting := slices.Clone(from); len(waiting) > 0; waiting = waiting[1:] {
		if w := waiting[0]; !seen[w] {
			seen[w] = true
			visit(w)
			if w.Node != nil {
				waiting = append(waiting, w.Node.Inputs...)
			}
		}
	}
}

// computesWithLength reports whether a wire is computed from the signal's length. That may come from a
// Shape, or from summing or slicing time away, as when a model counts a mask of ones.
func computesWithLength(from *pulse.Wire) (found bool) {
	isTimed := func(w *pulse.Wire) bool { return w.TimeAxis() >= 0 }
	eachAncestor(opkit.Wires(from), func(w *pulse.Wire) {
		if w.Node != nil && !isTimed(w) {
			found = found || w.Node.Op.Name() == (tensor.LengthsOp{}).Name() || slices.ContainsFunc(w.Node.Inputs, isTimed)
		}
	})
	return found
}

// allowedLengths returns a function of T that is negative exactly where T fails one of the graph's demands.
func allowedLengths(g *pulse.Graph) pulse.Dim {
	margin := zero
	for _, demand := range g.Demands() {
		margin = margin.Min(sym.Holds(demand.Margin).Plus(-1))
	}
	return margin
}

// A probe evaluates positional wires for one length.
type probe struct {
	t      int64
	values map[*pulse.Wire]*pulse.Tensor
	held   int64 // the elements of values
	// known holds values that another probe of this length has found.
	known map[*pulse.Wire]*pulse.Tensor
}

const (
	probeElements = 1 << 26 // in one wire
	proofElements = 1 << 28 // in all wires, over all the lengths of a proof: a few seconds' work
	nodeElements  = 50      // as costly as calling a node at all
	proofLengths  = 1 << 20
)

// probes holds, by length, the values that probes have found. The layers of a model mostly share one mask.
type probes map[int64]map[*pulse.Wire]*pulse.Tensor

func newProbe(t int64) *probe { return &probe{t: t, values: map[*pulse.Wire]*pulse.Tensor{}} }

// lengthWith returns the first length from some length on that the graph takes, and at which size ≥ rows.
func lengthWith(g *pulse.Graph, from int64, size pulse.Dim, rows int) (int64, bool) {
	return sym.Next(sym.Holds(size.Plus(-rows)).Plus(-1).Min(allowedLengths(g)), from)
}

// probeOf evaluates wires at the first length from t on that the graph takes. A model that reads a
// stored table may end before that. The probe is then at its longest length, and last is set.
// It takes over what it needs from the earlier probes, which may be nil.
func probeOf(g *pulse.Graph, t int64, earlier probes, list ...*pulse.Wire) (p *probe, last bool, err error) {
	allowed := allowedLengths(g)
	at := func(t int64) (*probe, error) {
		t, _ = sym.Next(allowed, t)
		p := newProbe(t)
		p.known = earlier[t]
		return p, p.evaluate(list)
	}
	if end, ends := longestForTables(g, list); ends && end <= t {
		t, last = end, true
	}
	p, err = at(t)
	if err == nil || errors.Is(err, fault.TensorTooLarge) {
		return p, last, err
	}
	works := sort.Search(int(t), func(shorter int) bool {
		_, err := at(int64(shorter) + 1)
		return err != nil
	})
	p, err = at(max(int64(works), 1))
	return p, true, err
}

// longestForTables returns the longest signal that the wires allow, if they slice a stored table to its length.
func longestForTables(g *pulse.Graph, list []*pulse.Wire) (longest int64, ends bool) {
	fits := allowedLengths(g)
	eachAncestor(list, func(w *pulse.Wire) {
		if w.Node == nil {
			return
		}
		if cut, isSlice := w.Node.Op.(tensor.SliceOp); isSlice && cut.Step > 0 {
			size := w.Node.Inputs[0].Shape[opkit.FromFront(cut.Axis, len(w.Shape))]
			if first, length := cut.Resolve(size); !sym.Grows(size) && sym.Grows(length) {
				left := size.Sub(first).Sub(length.Plus(-1).Times(cut.Step)).Plus(-1)
				fits = fits.Min(sym.Holds(first).Plus(-1)).Min(sym.Holds(left).Plus(-1))
			}
		}
	})
	if !fits.Known() || sym.Recurs(fits) {
		return 0, false
	}
	head, _, _ := sym.Tail(fits)
	longest = int64(sort.Search(int(min(head, tensor.End)), func(t int) bool {
		_, later := sym.Next(fits, int64(t)+1)
		return !later
	}))
	return longest, true
}

// eachLength evaluates a positional wire at every length of signal that a proof of the given reach needs,
// the longest first, and stops if visit returns false. Axis is the size that the wire's values refer to.
// It reports whether all those lengths were visited. It skips those at which the model itself fails.
func eachLength(g *pulse.Graph, w *pulse.Wire, axis pulse.Dim, reach position.Reach, visit func(t int64, value *pulse.Tensor) bool) bool {
	if reach.Obstacle != "" || reach.Sufficient() > proofLengths {
		return false
	}
	if !reach.ReadsLength {
		p, _, err := probeOf(g, reach.Sufficient(), nil, w)
		if err != nil {
			return false
		}
		value, _ := p.value(w)
		return visit(p.t, value)
	}
	lengths, cost := distinctLengths(g, append(sizesOfAncestors(w), axis), reach.Sufficient()), 0.0
	eachAncestor(opkit.Wires(w), func(w *pulse.Wire) {
		for i := 0; i < len(lengths) && w.Node != nil && cost <= proofElements; i++ {
			cost += elementsAt(w, lengths[i]) + nodeElements
		}
	})
	if cost > proofElements {
		return false
	}
	for _, t := range slices.Backward(lengths) {
		value, err := newProbe(t).value(w)
		if errors.Is(err, fault.TensorTooLarge) || (err == nil && !visit(t, value)) {
			return false
		}
	}
	return true
}

// distinctLengths returns the lengths that a graph takes, until one reaches last. It leaves out those that change no size.
func distinctLengths(g *pulse.Graph, sizes []pulse.Dim, last int64) (lengths []int64) {
	allowed := allowedLengths(g)
	last, _ = sym.Next(allowed, last)
	for t := int64(1); t <= last; t++ {
		changes := func(size pulse.Dim) bool { return size.At(t) != size.At(lengths[len(lengths)-1]) }
		if allowed.At(t) >= 0 && (lengths == nil || slices.ContainsFunc(sizes, changes)) {
			lengths = append(lengths, t)
		}
	}
	return lengths
}

// sizesOfAncestors returns the functions of T by which a positional wire depends on it.
func sizesOfAncestors(from *pulse.Wire) (sizes []pulse.Dim) {
	eachAncestor(opkit.Wires(from), func(w *pulse.Wire) {
		sizes = append(sizes, w.Shape...)
		if w.Node == nil {
			return
		}
		switch op := w.Node.Op.(type) {
		case tensor.LengthsOp:
			sizes = append(sizes, op.Sizes...)
		case tensor.SliceOp:
			sizes = append(sizes, op.Start, op.End)
		case tensor.PadOp:
			sizes = append(sizes, op.Before)
		}
	})
	return slices.DeleteFunc(sizes, func(size pulse.Dim) bool {
		_, fixed := size.Int()
		return fixed
	})
}

func (p *probe) shapeOf(w *pulse.Wire) []int {
	shape := make([]int, len(w.Shape))
	for i, d := range w.Shape {
		shape[i] = int(d.At(p.t))
	}
	return shape
}

func elementsAt(w *pulse.Wire, t int64) float64 {
	elements := 1.0
	for _, d := range w.Shape {
		elements *= float64(max(d.At(t), 1))
	}
	return elements
}

func (p *probe) fits(w *pulse.Wire) error {
	elements := elementsAt(w, p.t)
	if elements > probeElements || elements+float64(p.held) > 2*probeElements {
		return fault.New(fault.TensorTooLarge, "it is too large to examine")
	}
	return nil
}

func (p *probe) evaluate(list []*pulse.Wire) error {
	for _, w := range list {
		if _, err := p.value(w); err != nil {
			return err
		}
	}
	return nil
}

func (p *probe) value(w *pulse.Wire) (*pulse.Tensor, error) {
	if w.Value != nil {
		return w.Value, nil
	}
	if p.values[w] == nil && p.known[w] != nil {
		p.values[w] = p.known[w]
		p.held += int64(p.known[w].Len())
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
