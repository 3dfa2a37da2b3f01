package ops

import (
	"math"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/plan"
	"github.com/pulsed/pulsed/internal/pulsing"
	"github.com/pulsed/pulsed/pulse"
)

// bandAttention rewrites weights×values, where the weights are T×T but zero outside a band, so that
// every T×T wire behind them holds only the band: T×K, with tap k of row i for column Index(i)+k.
func bandAttention(g *pulse.Graph, n *pulse.Node) *pulse.Wire {
	if _, multiplies := n.Op.(matMul); !multiplies || !square(n.Inputs[0]) {
		return nil
	}
	weights, values := n.Inputs[0], n.Inputs[1]
	b := &band{g: g, weights: weights, positions: map[*pulse.Wire]bool{}, banded: map[*pulse.Wire]*pulse.Wire{}}
	b.rows, b.columns = weights.Shape[len(weights.Shape)-2], weights.Shape[len(weights.Shape)-1]
	if !b.survey(weights, map[*pulse.Wire]bool{}) {
		return nil
	}
	if problem := b.find(); problem != "" {
		culprit := n
		if len(b.softmaxes) > 0 {
			culprit = b.softmaxes[0].Node
		}
		return g.Fail(pulsing.Refusal(fault.Unbounded, culprit, "%s", problem))
	}
	taps := b.narrow(weights)
	if taps == nil {
		return g.Fail(pulsing.Refusal(fault.NoRule, n, "within its band, the mask or bias follows no repeating pattern"))
	}
	return taps.Then(Unsqueeze(-2)).Then(matMul{}, b.framed(values, len(values.Shape)-2)).Then(Squeeze(-2))
}

type band struct {
	g             *pulse.Graph
	weights       *pulse.Wire
	rows, columns pulse.Dim
	positions     map[*pulse.Wire]bool
	masks         []*pulse.Wire // the positional wires that enter
	softmaxes     []*pulse.Wire

	window plan.Window
	probes []*probe // the first is the one that patterns are fitted to
	banded map[*pulse.Wire]*pulse.Wire
}

// timed reports whether an axis, counted from the end, depends on T.
func timed(w *pulse.Wire, fromEnd int) bool {
	if len(w.Shape) < fromEnd {
		return false
	}
	_, fixed := w.Shape[len(w.Shape)-fromEnd].Int()
	return !fixed
}

func square(w *pulse.Wire) bool { return timed(w, 1) && w.TimeAxis() == len(w.Shape)-2 }

// survey reports whether w is made by ops that can work on a band.
func (b *band) survey(w *pulse.Wire, seen map[*pulse.Wire]bool) bool {
	if seen[w] {
		return true
	}
	if seen[w] = true; positional(w, b.positions) {
		b.masks = append(b.masks, w)
		return true
	}
	if !square(w) || w.Node == nil {
		return w.Type == pulse.Float32 && !square(w)
	}
	rank := len(w.Shape)
	switch op := w.Node.Op.(type) {
	case matMul:
		return !square(w.Node.Inputs[0]) && !square(w.Node.Inputs[1])
	case softmax:
		if b.softmaxes = append(b.softmaxes, w); fromFront(op.axis, rank) != rank-1 {
			return false
		}
	case *elementwise:
		// A mask that depends on the scores could reach anywhere.
		if op.test && op.name != "IsNaN" {
			return false
		}
	case transpose:
		if op.order[rank-1] != rank-1 || op.order[rank-2] != rank-2 {
			return false
		}
	case reshape:
		if !square(w.Node.Inputs[0]) {
			return false
		}
	case where, cast:
	default:
		return false
	}
	return !slices.ContainsFunc(w.Node.Inputs, func(in *pulse.Wire) bool { return !b.survey(in, seen) })
}

func (b *band) framed(w *pulse.Wire, axis int, fill ...*pulse.Wire) *pulse.Wire {
	return w.Then(frames{axis: axis, window: b.window, length: b.rows}, fill...)
}

// narrow returns w with the band in place of its columns, or nil.
func (b *band) narrow(w *pulse.Wire) *pulse.Wire {
	if _, done := b.banded[w]; !done {
		b.banded[w] = b.narrowAnew(w)
	}
	return b.banded[w]
}

func (b *band) narrowAnew(w *pulse.Wire) *pulse.Wire {
	rank := len(w.Shape)
	switch {
	case !timed(w, 1):
		return w
	case !square(w):
		if rank > 1 {
			w, rank = w.Then(Squeeze(-2)), rank-1
		}
		return b.framed(w, rank-1)
	case positional(w, b.positions):
		return b.patternOf(w)
	}
	defer b.g.Label(b.g.Label(w.Node.Name))
	if _, multiplies := w.Node.Op.(matMul); multiplies {
		queries, keys := w.Node.Inputs[0], w.Node.Inputs[1]
		keys = b.framed(keys, len(keys.Shape)-1).Then(MoveAxis(-2, -3))
		return queries.Then(Unsqueeze(-2)).Then(matMul{}, keys).Then(Squeeze(-2))
	}
	var inputs []*pulse.Wire
	for _, in := range w.Node.Inputs {
		if inputs = append(inputs, b.narrow(in)); b.narrow(in) == nil {
			return nil
		}
	}
	switch w.Node.Op.(type) {
	case reshape:
		return inputs[0].Then(reshape{with(w.Shape, rank-1, pulse.Size(b.window.Size))})
	case softmax:
		// Taps that fall outside the signal must get no weight.
		outside := b.framed(b.g.Scalar(0).Then(Expand(b.columns)), 0, b.g.Scalar(float32(math.Inf(-1))))
		inputs[0] = inputs[0].Then(Add(), outside)
	}
	return b.g.Add(w.Node.Op, inputs...)
}
