package estimator

import (
	"math"
	"slices"
)

// Trees is a set of decision trees, as a file states it. Nodes may be shared, but form no cycle.
type Trees struct {
	Nodes []Node
	Roots []int
	// Targets is the number of results, which the leaves vote for.
	Targets int
	Combine Combination
}

// Node is a leaf, or a test of one feature.
type Node struct {
	Test      Test
	Feature   int
	Threshold float64
	// Yes and No are the places of the next nodes. A NaN passes the test if MissingPasses is set, and
	// otherwise passes only NotEqual.
	Yes, No       int
	MissingPasses bool
	Votes         []Vote
}

// Vote is what a leaf gives one target.
type Vote struct {
	Target int
	Weight float32
}

// Test compares a feature with a threshold.
type Test uint8

// The tests.
const (
	Leaf Test = iota
	AtMost
	Less
	AtLeast
	Greater
	Equal
	NotEqual
)

// Combination says how the votes for a target become its result. With no vote, that is 0.
type Combination uint8

// The combinations. Sum adds in float32, in the order of the trees.
const (
	Sum Combination = iota
	Least
	Greatest
)

// maxSteps bounds the tests and votes of all trees together, and so the time that a row takes.
const maxSteps = 1 << 24

// depths checks every node that a root leads to, and returns the most tests from each to a leaf.
func (t Trees) depths() ([]int, error) {
	const unseen, open = -1, -2
	depths := slices.Repeat([]int{unseen}, len(t.Nodes))
	for _, root := range t.Roots {
		if root < 0 || root >= len(t.Nodes) {
			return nil, malformed("a tree starts at node %d of %d", root, len(t.Nodes))
		}
		for path := []int{root}; len(path) > 0; {
			at := path[len(path)-1]
			n := &t.Nodes[at]
			if err := t.check(n); err != nil {
				return nil, err
			}
			depths[at] = open
			switch {
			case n.Test == Leaf:
				depths[at], path = 0, path[:len(path)-1]
			case depths[n.Yes] == open || depths[n.No] == open:
				return nil, malformed("a branch leads back to a node above it, so its tree has no end")
			case depths[n.Yes] == unseen:
				path = append(path, n.Yes)
			case depths[n.No] == unseen:
				path = append(path, n.No)
			default:
				depths[at], path = 1+max(depths[n.Yes], depths[n.No]), path[:len(path)-1]
			}
		}
	}
	return depths, nil
}

func (t Trees) check(n *Node) error {
	for _, vote := range n.Votes {
		if vote.Target < 0 || vote.Target >= t.Targets {
			return malformed("a leaf votes for target %d of %d", vote.Target, t.Targets)
		}
	}
	switch {
	case n.Test == Leaf:
	case n.Test > NotEqual:
		return malformed("a node has an unknown test")
	case n.Feature < 0 || n.Feature >= math.MaxInt32:
		return malformed("a node tests feature %d", n.Feature)
	case min(n.Yes, n.No) < 0 || max(n.Yes, n.No) >= len(t.Nodes):
		return malformed("a branch leads to a node that is not there")
	}
	return nil
}

// keyOf orders float32 values as integers. The NaNs lie at both ends, and so side by side if the
// integers are seen as a circle.
func keyOf(x float32) uint32 {
	bits := math.Float32bits(x)
	return bits ^ (uint32(int32(bits)>>31) | 1<<31)
}

var (
	lowestKey  = keyOf(float32(math.Inf(-1)))
	highestKey = keyOf(float32(math.Inf(1)))
)

// keysAround returns the first key whose value is at least the threshold, and the first whose value is more.
func keysAround(threshold float64) (atLeast, above uint32) {
	nearest := float32(threshold)
	atLeast, above = keyOf(nearest), keyOf(nearest)+1
	if nearest == 0 { // which has two keys
		atLeast, above = keyOf(0)-1, keyOf(0)+1
	}
	switch {
	case float64(nearest) < threshold:
		return above, above
	case float64(nearest) > threshold:
		return atLeast, atLeast
	}
	return atLeast, above
}

// An arc is so many keys from a first, around the circle. Every test but Equal with MissingPasses is one.
type arc struct {
	first uint32
	count uint64
}

const wholeCircle = 1 << 32

func between(first, end uint32) arc { return arc{first, uint64(end - first)} }

func (a arc) complement() arc { return arc{a.first + uint32(a.count), wholeCircle - a.count} }

// passing returns the keys that pass a node's test.
func (n *Node) passing() arc {
	missing := between(highestKey+1, lowestKey)
	if math.IsNaN(n.Threshold) {
		if n.Test == NotEqual {
			return arc{count: wholeCircle}
		} else if n.MissingPasses {
			return missing
		}
		return arc{}
	}
	atLeast, above := keysAround(n.Threshold)
	var passes, fails arc
	switch n.Test {
	case AtMost:
		passes, fails = between(lowestKey, above), between(above, highestKey+1)
	case Less:
		passes, fails = between(lowestKey, atLeast), between(atLeast, highestKey+1)
	case AtLeast:
		passes, fails = between(atLeast, highestKey+1), between(lowestKey, atLeast)
	case Greater:
		passes, fails = between(above, highestKey+1), between(lowestKey, above)
	case Equal:
		return between(atLeast, above)
	default:
		return between(atLeast, above).complement()
	}
	if n.MissingPasses {
		return fails.complement()
	}
	return passes
}

// withArcsOnly splits each test that is no arc into one for NaN and one for the rest.
func (t Trees) withArcsOnly() Trees {
	splits := func(n Node) bool { return n.Test == Equal && n.MissingPasses && !math.IsNaN(n.Threshold) }
	if !slices.ContainsFunc(t.Nodes, splits) {
		return t
	}
	t.Nodes = slices.Clone(t.Nodes)
	for i, n := range t.Nodes {
		if splits(n) {
			t.Nodes[i].Threshold, t.Nodes[i].No = math.NaN(), len(t.Nodes)
			n.MissingPasses = false
			t.Nodes = append(t.Nodes, n)
		}
	}
	return t
}
