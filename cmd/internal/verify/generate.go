package verify

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/pulse/sym"
)

// The bounds on a generated input's default length. Plain evaluation is slow, and that of attention
// is quadratic in the length.
const (
	minHops          = 48
	maxHops          = 5000
	maxAttentionHops = 500
	maxSteps         = 64_000
	workBudget       = 1.5e8 // multiply-adds
)

// Generate returns time-major rows for each input: seeded noise whose level swells and fades, or
// zeros and ones for an integer input. The first input has at least so many steps, and as many more
// as the model demands. With 0 steps, it is long enough for the model to settle.
func Generate(g *pulse.Graph, model *pulse.Model, steps int, seed uint64) ([]*pulse.Tensor, error) {
	wanted := int64(steps)
	if wanted == 0 {
		wanted = settledLength(g, model) + unitOf(g)*suitableLength(g.Demands(), 1)
	}
	inputs, err := emptyInputs(g, model, wanted)
	random := rand.New(rand.NewPCG(seed, 0))
	for _, x := range inputs {
		for i := range x.Floats {
			rows := x.Shape[0]
			level := 0.3 + 0.25*math.Sin(20*float64(i/(len(x.Floats)/rows))/float64(rows))
			x.Floats[i] = float32(level * random.NormFloat64())
		}
		for i := range x.Ints {
			x.Ints[i] = random.Int64N(2)
		}
	}
	return inputs, err
}

// unitOf returns the steps of the first input in one unit of T.
func unitOf(g *pulse.Graph) int64 {
	first := g.Sources()[0]
	return first.Shape[first.TimeAxis()].At(1)
}

func settledLength(g *pulse.Graph, model *pulse.Model) int64 {
	work := 1.0
	for _, step := range (*plan.Model)(model).Steps() {
		work += step.Work
	}
	hop := int64(model.Hop())
	hops := min(int64(workBudget/work), maxHops, maxSteps/hop)
	if slices.ContainsFunc(g.Nodes(), isQuadratic) {
		hops = min(hops, maxAttentionHops)
	}
	steps := hop * max(hops, minHops)
	for _, port := range model.Outputs() {
		if port.Rows > 0 {
			steps = max(steps, 4*port.Lookahead*port.Per/port.Rows)
		}
	}
	return steps + hop/2 // which leaves a partial hop
}

func isQuadratic(n *pulse.Node) bool {
	out := n.Outputs[0]
	_, restIsFixed := pulse.Fact{Shape: out.Shape[out.TimeAxis()+1:]}.Static()
	return !restIsFixed
}

// suitableLength returns the first length from t on that meets all demands, if it is found soon.
func suitableLength(demands []pulse.Demand, t int64) int64 {
	const rounds = 1000
	for range rounds {
		before := t
		for _, demand := range demands {
			if next, ok := sym.Next(demand.Margin, t); ok {
				t = next
			}
		}
		if t == before {
			break
		}
	}
	return t
}
