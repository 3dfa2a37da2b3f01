package verify

import (
	"math"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/pulsed/pulsed/ops/quant"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/feed"
)

// Rule says how an output is judged.
type Rule string

// The rules.
const (
	// Equal is for integer arithmetic: no value may differ.
	Equal Rule = "equal"
	// Tolerance is for floats.
	Tolerance Rule = "tolerance"
	// Bound is for a model that rounds floats, where the last bit of one can move a result by whole counts.
	Bound Rule = "bound"
)

const (
	// leastBound is a share of an output's largest magnitude.
	leastBound = 0.02
	// boundOnExpected is a share of its swing. Another engine's output may be that of the float model,
	// and so differ by all that quantising has cost.
	boundOnExpected = 0.25
)

// A judge is a rule with its limit.
type judge struct {
	rule Rule
	// A bound is the greatest of these: a distance, a share of the largest magnitude, and a share of the swing.
	distance, share, ofSwing float64
}

// limit takes the least and the greatest of the right values.
func (j judge) limit(least, most float64) float64 {
	largest := max(-least, most, 0)
	// An offset is no part of the swing, or a constant would pass for an output that stays far from 0.
	swing := min(largest, max(most-least, 0))
	switch j.rule {
	case Equal:
		return 0
	case Bound:
		return max(j.distance, j.share*largest, j.ofSwing*swing)
	}
	return relativeTolerance * max(1, largest)
}

// A lineage is what the nodes before a wire do to its values.
type lineage struct {
	quantised, loose bool
	// inexact is set after float arithmetic, and jumps once that has been rounded.
	inexact, jumps bool
	// whole is set for floats that come from counts alone, on which some of LiteRT's integer operators are computed.
	whole bool
}

func (a lineage) join(b lineage) lineage {
	return lineage{a.quantised || b.quantised, a.loose || b.loose, a.inexact || b.inexact, a.jumps || b.jumps, a.whole && b.whole}
}

// ofConstants is what joins with any lineage, and leaves it unchanged.
var ofConstants = lineage{whole: true}

// rule is that for the whole sequence or, with foreign, for another engine's output.
func (a lineage) rule(foreign bool) Rule {
	switch {
	case a.jumps || (foreign && a.loose):
		return Bound
	case a.quantised && !a.inexact:
		return Equal
	}
	return Tolerance
}

// lineagesOf returns that of each output of a graph, given that of all its inputs.
func lineagesOf(g *pulse.Graph, inputs lineage) (outputs []lineage) {
	known := map[*pulse.Wire]lineage{}
	for _, source := range g.Sources() {
		known[source] = inputs
	}
	for _, n := range g.Nodes() {
		before := ofConstants
		for _, in := range n.Inputs {
			if found, varies := known[in]; varies {
				before = before.join(found)
			}
		}
		after := before.through(n)
		for _, out := range n.Outputs {
			known[out] = after
		}
	}
	for _, out := range g.Outputs() {
		outputs = append(outputs, known[out.Wire])
	}
	return outputs
}

func (a lineage) through(n *pulse.Node) lineage {
	if op, steps := n.Op.(stepModel); steps {
		// The second round follows state into the next step.
		for range 2 {
			for _, out := range lineagesOf(op.StepModel(), a) {
				a = a.join(out)
			}
		}
		return a
	}
	traits := quant.TraitsOf(n)
	if op, tells := n.Op.(interface{ InFixedPoint() bool }); tells && op.InFixedPoint() {
		traits = quant.Traits{Quantised: true, Exact: true, Rounds: true}
	}
	a.jumps = a.jumps || (traits.Rounds && (a.inexact || traits.Recurs))
	a.quantised, a.loose = a.quantised || traits.Quantised, a.loose || traits.Loose
	_, onlyMoves := n.Op.(interface{ TakesNarrow() })
	onFloats := slices.ContainsFunc(n.Inputs, func(w *pulse.Wire) bool { return w.Type == pulse.Float32 })
	switch {
	case traits.Quantised:
		a.inexact, a.whole = a.inexact || !traits.Exact, traits.Whole && !a.loose
	case onFloats && !onlyMoves && !a.whole:
		a.inexact = true
	}
	return a
}

// judgesOf returns the judge of each output against the whole sequence's.
func judgesOf(g *pulse.Graph, rows, whole []*pulse.Tensor) []judge {
	// A model may refuse the other input, and then has the least bound.
	other := sync.OnceValues(func() ([]*pulse.Tensor, error) { return feed.Whole(g, dithered(rows)) })
	judges := make([]judge, len(whole))
	for i, origin := range lineagesOf(g, lineage{}) {
		judges[i] = judge{rule: origin.rule(false), share: leastBound}
		if judges[i].rule != Bound || whole[i].Type == pulse.Events {
			continue
		}
		if moved, err := other(); err == nil {
			if apart, _ := judges[i].compareFloats(asFloats(moved[i]).Floats, asFloats(whole[i]).Floats); !math.IsInf(apart.Error, 0) {
				judges[i].distance = 2 * apart.Error
			}
		}
	}
	return judges
}

// dithered returns rows whose floats are off by about a hundredth. That changes more roundings than the
// order of a sum ever does, so the distance that it makes measures what they can do to an output.
func dithered(rows []*pulse.Tensor) (moved []*pulse.Tensor) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, x := range rows {
		twin := *x
		twin.Floats = slices.Clone(x.Floats)
		for i := range twin.Floats {
			twin.Floats[i] *= 1 + (random.Float32()-0.5)/64
		}
		moved = append(moved, &twin)
	}
	return moved
}
