package ops_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// A recipe makes a random graph. Each stage has its own seed, so that shrinking can drop stages
// and leave the others much as they were.
type recipe struct {
	seed   uint64
	stages []stage
}

type stage struct {
	rule int
	seed uint64
}

// A graphRule takes a signal [batch, channels, time], and gives another.
type graphRule struct {
	name  string
	apply func(m *maker, x *pulse.Wire) *pulse.Wire
}

var graphRules = []graphRule{
	{"conv", (*maker).conv},
	{"pool", (*maker).pool},
	{"transposed conv", (*maker).convTranspose},
	{"2-D window", (*maker).window2D},
	{"pad", (*maker).pad},
	{"slice", (*maker).slice},
	{"concat", (*maker).concat},
	{"resize", (*maker).resize},
	{"split time", (*maker).splitTime},
	{"shuffle", (*maker).shuffle},
	{"fold time", (*maker).foldTime},
	{"spectrum", (*maker).spectrum},
	{"index arithmetic", (*maker).indexArithmetic},
	{"running statistic", (*maker).runningStatistic},
	{"recurrence in time", (*maker).recurInTime},
	{"recurrence across", (*maker).recurAcross},
	{"attention", (*maker).attention},
	{"scan", (*maker).scan},
	{"slide", (*maker).slide},
	{"skip", (*maker).skip},
	{"second input", (*maker).secondInput},
	{"token input", (*maker).tokenInput},
	{"extra output", (*maker).extraOutput},
	{"mask", (*maker).mask},
	{"epilogue", (*maker).epilogue},
	{"across channels", (*maker).acrossChannels},
}

// recipeFor takes the rules in turn, and then their pairs, as the start of every other recipe.
func recipeFor(seed uint64) recipe {
	r, n := rand.New(rand.NewPCG(seed, 0)), uint64(len(graphRules))
	c := recipe{seed: seed}
	for range 1 + r.IntN(6) {
		c.stages = append(c.stages, stage{r.IntN(len(graphRules)), r.Uint64()})
	}
	if seed%2 == 0 {
		c.stages = append([]stage{{int(seed / 2 % n), r.Uint64()}, {int(seed / 2 / n % n), r.Uint64()}}, c.stages[:r.IntN(2)]...)
	}
	return c
}

func (c recipe) String() string {
	var names []string
	for _, s := range c.stages {
		names = append(names, graphRules[s.rule].name)
	}
	return fmt.Sprintf("seed %d %q", c.seed, names)
}

// build makes the graph. A plain one computes the same, but spells out attention and sliding windows.
func (c recipe) build(plain bool) *maker {
	m := newMaker(c.seed)
	m.plain = plain
	x := m.input(pulse.Float32, oneOf(m, 1, 1, 1, 2), m.width(), oneOf(m, 1, 1, 1, 1, 1, 2, 3))
	for i, s := range c.stages {
		m.Rand, m.earlier = rand.New(rand.NewPCG(s.seed, 1)), append(m.earlier, x)
		x = graphRules[s.rule].apply(m, x)
		if m.g.Err() != nil {
			return m
		}
		if channelsOf(x) > 48 && i < len(c.stages)-1 {
			x = m.project(x, m.width())
		}
	}
	m.output(x)
	return m
}

type maker struct {
	*rand.Rand
	g       *pulse.Graph
	earlier []*pulse.Wire
	startUp int

	plain, hasPlainForm bool
}

func newMaker(seed uint64) *maker {
	return &maker{Rand: rand.New(rand.NewPCG(seed, 1)), g: pulse.NewGraph()}
}

func oneOf[T any](m *maker, choices ...T) T { return choices[m.IntN(len(choices))] }

func (m *maker) coin() bool                { return m.IntN(2) == 0 }
func (m *maker) between(low, high int) int { return low + m.IntN(high-low+1) }

// width lies on both sides of where queues stop copying rows, and of the vector sizes.
func (m *maker) width() int { return oneOf(m, 1, 2, 3, 4, 5, 8, 16, 17, 20) }

func sizeOf(x *pulse.Wire, axis int) int { return int(x.Shape[axis].At(0)) }
func channelsOf(x *pulse.Wire) int       { return sizeOf(x, 1) }
func lengthOf(x *pulse.Wire) pulse.Dim   { return x.Shape[2] }

// down and up return a change of rate that keeps the signal's length near the input's.
func (m *maker) down(x *pulse.Wire) int {
	rows, per := sym.Rate(lengthOf(x))
	return m.between(1, int(min(max(12*rows/per, 1), 4)))
}

func (m *maker) up(x *pulse.Wire) int {
	rows, per := sym.Rate(lengthOf(x))
	return m.between(1, int(min(max(6*per/rows, 1), 4)))
}

func (m *maker) random(scale float64, shape ...int) *pulse.Wire {
	return m.g.Const(streamtest.Random(m.Rand, scale, shape...))
}

// weights keep values near 1, where the tolerance means most.
func (m *maker) weights(fanIn int, shape ...int) *pulse.Wire {
	return m.random(0.8/math.Sqrt(float64(fanIn)), shape...)
}

func (m *maker) integer(n int) *pulse.Wire { return m.g.Const(pulse.Ints([]int64{int64(n)})) }

// input adds a source with its axes in any order.
func (m *maker) input(t pulse.DType, batch, channels, rate int) *pulse.Wire {
	shape, order := []pulse.Dim{pulse.Size(batch), pulse.Size(channels), sym.T().Times(rate)}, m.Perm(3)
	declared := make([]pulse.Dim, 3)
	for i, axis := range order {
		declared[axis] = shape[i]
	}
	return m.g.Source("x"+strconv.Itoa(len(m.g.Sources())), pulse.Fact{Type: t, Shape: declared}).Then(tensor.Transpose(order...))
}

func (m *maker) output(x *pulse.Wire) {
	m.g.Output("y"+strconv.Itoa(len(m.g.Outputs())), x.Then(tensor.Transpose(m.Perm(len(x.Shape))...)))
}

// anyLayout applies an op along time with the axes in a random order.
func (m *maker) anyLayout(x *pulse.Wire, apply func(x *pulse.Wire, timeAxis int) *pulse.Wire) *pulse.Wire {
	axis := m.IntN(3)
	return apply(x.Then(tensor.MoveAxis(2, axis)), axis).Then(tensor.MoveAxis(axis, 2))
}

func (m *maker) project(x *pulse.Wire, channels int) *pulse.Wire {
	in := channelsOf(x)
	switch m.IntN(3) {
	case 0:
		return x.Then(tensor.Conv(tensor.Geometry{}, 1), m.weights(in, channels, in, 1), m.random(0.5, channels))
	case 1:
		return m.weights(in, channels, in).Then(tensor.MatMul(), x)
	}
	return swapped(swapped(x).Then(tensor.MatMul(), m.weights(in, in, channels)).Then(tensor.Add(), m.random(0.5, channels)))
}

func swapped(x *pulse.Wire) *pulse.Wire { return x.Then(tensor.Transpose(0, 2, 1)) }

// flattened makes channels of all axes but the first and time.
func flattened(x *pulse.Wire) *pulse.Wire {
	if x.Graph().Err() != nil {
		return x
	}
	x = x.Then(tensor.MoveAxis(x.TimeAxis(), -1))
	channels := 1
	for axis := 1; axis < len(x.Shape)-1; axis++ {
		channels *= sizeOf(x, axis)
	}
	return x.Then(tensor.Reshape(x.Shape[0], pulse.Size(channels), x.Shape[len(x.Shape)-1]))
}

// fitted pads or cuts the end of x to a length.
func fitted(x *pulse.Wire, length pulse.Dim) *pulse.Wire {
	return x.Then(tensor.Pad(2, pulse.Size(0), length.Sub(lengthOf(x)), tensor.PadConstant))
}

// divisible gives x a length that is a multiple of n, or leaves that to the caller's input.
func (m *maker) divisible(x *pulse.Wire, n int) *pulse.Wire {
	length := lengthOf(x)
	for t := int64(500); t < 512 && m.IntN(3) == 0; t++ {
		if takesLength(m.g, t) && length.At(t)%int64(n) == 0 {
			return x
		}
	}
	if m.coin() {
		return x.Then(tensor.SliceBetween(2, pulse.Size(0), length.Div(n).Times(n), 1))
	}
	return fitted(x, length.CeilDiv(n).Times(n))
}

func takesLength(g *pulse.Graph, t int64) bool {
	return !slices.ContainsFunc(g.Demands(), func(d pulse.Demand) bool { return d.Margin.At(t) < 0 })
}
