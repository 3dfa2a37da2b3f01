package estimator

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
)

// corners are both features and thresholds, so that ties are common.
var corners = []float64{
	0, math.Copysign(0, -1), 1, -1, 0.1, float64(float32(0.1)), -0.1, 1e-50, -1e-50, math.SmallestNonzeroFloat32,
	math.MaxFloat32, 1e300, -1e300, math.Inf(1), math.Inf(-1), math.NaN(), math.Copysign(math.NaN(), -1),
}

func pick[T any](r *rand.Rand, list []T) T { return list[r.IntN(len(list))] }

// randomTrees share their nodes, each of which leads to later ones.
func randomTrees(r *rand.Rand, features int) Trees {
	const tests, leaves = 30, 10
	t := Trees{Targets: 1 + r.IntN(3), Combine: Combination(r.IntN(3))}
	for i := range tests {
		later := func() int { return i + 1 + r.IntN(tests+leaves-i-1) }
		t.Nodes = append(t.Nodes, Node{Test: Test(1 + r.IntN(6)), Feature: r.IntN(features), Threshold: pick(r, corners), Yes: later(), No: later(), MissingPasses: r.IntN(2) == 0})
	}
	for range leaves {
		var votes []Vote
		for range r.IntN(3) {
			votes = append(votes, Vote{r.IntN(t.Targets), float32(r.IntN(9)-4) / 10})
		}
		t.Nodes = append(t.Nodes, Node{Votes: votes})
	}
	for range 1 + r.IntN(2*lanes+2) {
		t.Roots = append(t.Roots, r.IntN(len(t.Nodes)))
	}
	return t
}

func plainWalk(t Trees, row []float32) []float32 {
	votes, results := make([][]float32, t.Targets), make([]float32, t.Targets)
	for _, at := range t.Roots {
		for t.Nodes[at].Test != Leaf {
			n := t.Nodes[at]
			x, limit := float64(row[n.Feature]), n.Threshold
			passes := []bool{AtMost: x <= limit, Less: x < limit, AtLeast: x >= limit, Greater: x > limit, Equal: x == limit, NotEqual: x != limit}
			at = n.No
			if passes[n.Test] || (n.MissingPasses && math.IsNaN(x)) {
				at = n.Yes
			}
		}
		for _, vote := range t.Nodes[at].Votes {
			votes[vote.Target] = append(votes[vote.Target], vote.Weight)
			results[vote.Target] += vote.Weight
		}
	}
	for target, weights := range votes {
		if weights != nil && t.Combine == Least {
			results[target] = slices.Min(weights)
		} else if weights != nil && t.Combine == Greatest {
			results[target] = slices.Max(weights)
		}
	}
	return results
}

func TestForestEqualsAPlainWalk(t *testing.T) {
	const rows, features = 20, 3
	r := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		trees, x := randomTrees(r, features), pulse.NewTensor(pulse.Float32, rows, features)
		var want []float32
		for row := range rows {
			for i := range features {
				rowAt(x, row)[i] = float32(pick(r, corners))
			}
			want = append(want, plainWalk(trees, rowAt(x, row))...)
		}
		forest, err := NewForest(trees)
		require.NoError(t, err)
		g := pulse.NewGraph()
		got := g.Const(x).Then(forest).Value
		require.NoError(t, g.Err())
		require.Equal(t, want, got.Floats)
	}
}

func TestDamagedTreesAreRefused(t *testing.T) {
	for want, damage := range map[string]func(*Trees){
		"leads back":       func(t *Trees) { t.Nodes[1].No = 0 },
		"has no end":       func(t *Trees) { t.Nodes[1].Yes = 1 },
		"is not there":     func(t *Trees) { t.Nodes[1].Yes = 3 },
		"not there":        func(t *Trees) { t.Nodes[0].No = -1 },
		"starts at node 7": func(t *Trees) { t.Roots = []int{0, 7} },
		"target 1 of 1":    func(t *Trees) { t.Nodes[2].Votes[0].Target = 1 },
		"tests feature -2": func(t *Trees) { t.Nodes[1].Feature = -2 },
		"0 trees":          func(t *Trees) { t.Roots = nil },
		"for 0 targets":    func(t *Trees) { t.Targets = 0 },
		"an unknown test":  func(t *Trees) { t.Nodes[0].Test = 9 },
	} {
		trees := Trees{Nodes: []Node{{Test: Less, Yes: 1, No: 2}, {Test: Less, Yes: 2, No: 2}, {Votes: []Vote{{0, 1}}}}, Roots: []int{0}, Targets: 1}
		damage(&trees)
		_, err := NewForest(trees)
		require.ErrorIs(t, err, fault.Malformed, want)
		require.ErrorContains(t, err, want)
	}
}

func TestASmallFileCannotAskForEndlessWork(t *testing.T) {
	const depth = 5000
	trees := Trees{Roots: make([]int, depth), Targets: 1}
	for i := range depth {
		trees.Nodes = append(trees.Nodes, Node{Test: Less, Yes: i + 1, No: i + 1})
	}
	trees.Nodes = append(trees.Nodes, Node{})
	_, err := NewForest(trees)
	require.ErrorIs(t, err, fault.ModelTooLarge)

	trees = Trees{Roots: make([]int, depth), Targets: 1, Nodes: []Node{{Votes: slices.Repeat([]Vote{{0, 1}}, depth)}}}
	_, err = NewForest(trees)
	require.ErrorIs(t, err, fault.ModelTooLarge)
}
