package estimator

import (
	"fmt"
	"math"
	"slices"
	"unsafe"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/internal/memory"
	"github.com/pulsed/pulsed/pulse"
)

// Forest is the op that walks trees, and gives a row of their targets for each row of features.
// Its second output is working memory.
//
// A branch of the CPU would be mispredicted at every other node. So each test is the same
// subtraction and comparison, whose result is added to an index, and several trees are walked side by
// side to hide the wait for each load.
type Forest struct {
	onRows
	forks []fork
	// The first forks are the roots. depths holds the longest walk in each group of lanes.
	trees  int
	depths []int
	// The votes of leaf i are votes[starts[i]:starts[i+1]].
	votes  []vote
	starts []uint32

	features, targets int
	combine           Combination
	digest            string
}

// A fork leads to the one at next if its feature's key lies from first to first+span, and otherwise to
// the one after that. A leaf spans every key and leads to itself, and its first is its number.
type fork struct{ first, span, feature, next uint32 }

type vote struct {
	target uint32
	weight float32
}

const (
	lanes    = 16
	leafSpan = math.MaxUint32
)

// NewForest checks trees and lays them out.
func NewForest(t Trees) (*Forest, error) {
	if t.Targets < 1 || t.Targets > limit.RowElements || len(t.Roots) == 0 {
		return nil, malformed("it has %d trees for %d targets", len(t.Roots), t.Targets)
	}
	t = t.withArcsOnly()
	depths, err := t.depths()
	if err != nil {
		return nil, err
	}
	f := &Forest{trees: len(t.Roots), targets: t.Targets, combine: t.Combine, starts: []uint32{0}}
	fullest := slices.MaxFunc(t.Nodes, func(a, b Node) int { return len(a.Votes) - len(b.Votes) })
	steps := int64(len(t.Roots)) * int64(len(fullest.Votes))
	for group := range slices.Chunk(t.Roots, lanes) {
		deepest := 0
		for _, root := range group {
			deepest = max(deepest, depths[root])
		}
		f.depths, steps = append(f.depths, deepest), steps+int64(deepest)*int64(len(group))
	}
	if steps > maxSteps {
		return nil, fault.New(fault.ModelTooLarge, "a row could take %d tests and votes, past the limit of %d", steps, maxSteps)
	}
	f.layOut(t)
	f.digest = digest(bytesOf(f.forks), bytesOf(f.votes), bytesOf(f.starts))
	return f, nil
}

func bytesOf[T fork | vote | uint32](table []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(table))), uintptr(len(table))*unsafe.Sizeof(table[0]))
}

// layOut gives each test a pair of places for the nodes after it, tree by tree and level by level.
// A node that several lead to is copied into each place.
func (f *Forest) layOut(t Trees) {
	type visit struct{ node, place int }
	laid, seen := make([]fork, len(t.Nodes)), make([]bool, len(t.Nodes))
	f.forks = make([]fork, len(t.Roots), len(t.Roots)+len(t.Nodes))
	for place, root := range t.Roots {
		for queue := []visit{{root, place}}; len(queue) > 0; queue = queue[1:] {
			at, n := queue[0], &t.Nodes[queue[0].node]
			switch {
			case seen[at.node]:
			case n.Test == Leaf:
				laid[at.node] = f.addLeaf(n.Votes)
			default:
				var yes, no int
				laid[at.node], yes, no = f.addTest(n)
				queue = append(queue, visit{yes, len(f.forks) - 2}, visit{no, len(f.forks) - 1})
			}
			f.forks[at.place], seen[at.node] = laid[at.node], true
			if n.Test == Leaf {
				f.forks[at.place].next = uint32(at.place)
			}
		}
	}
}

// addTest reserves the places of the two nodes that follow a test, and returns those nodes.
func (f *Forest) addTest(n *Node) (test fork, yes, no int) {
	passing, yes, no := n.passing(), n.Yes, n.No
	// No span stands for a test that always fails, and the one that always passes marks a leaf.
	switch passing.count {
	case 0:
		passing.count, yes = 1, no
	case wholeCircle:
		passing.count, no = 1, yes
	}
	test = fork{passing.first, uint32(passing.count - 1), uint32(n.Feature), uint32(len(f.forks))}
	f.forks, f.features = append(f.forks, fork{}, fork{}), max(f.features, n.Feature+1)
	return test, yes, no
}

func (f *Forest) addLeaf(votes []Vote) fork {
	for _, v := range votes {
		if v.Weight != 0 || f.combine != Sum {
			f.votes = append(f.votes, vote{uint32(v.Target), v.Weight})
		}
	}
	f.starts = append(f.starts, uint32(len(f.votes)))
	return fork{first: uint32(len(f.starts) - 2), span: leafSpan}
}

// Name implements pulse.Op.
func (*Forest) Name() string { return "Forest" }

// Outputs counts the working memory.
func (*Forest) Outputs() int { return 2 }

func (f *Forest) String() string {
	return fmt.Sprintf("Forest{%d trees, %d targets, combination %d, %s}", f.trees, f.targets, f.combine, f.digest)
}

// Infer implements pulse.Op.
func (f *Forest) Infer(t *pulse.Typing) ([]pulse.Fact, error) {
	width, err := rowWidth(t)
	if err != nil {
		return nil, err
	} else if width < f.features {
		return nil, fault.New(fault.BadShape, "it tests feature %d, counted from 0, and has rows of %d", f.features-1, width)
	}
	t.Work = workOf(t, f.trees*(1+slices.Max(f.depths)))
	return []pulse.Fact{rowsOf(t, pulse.Float32, f.targets), rowsOf(t, pulse.Float32, max(f.features, 1))}, nil
}

// Eval implements pulse.Op.
func (f *Forest) Eval(c *pulse.Call) error {
	for row := range len(c.Out[0].Floats) / f.targets {
		keys := memory.As[uint32](rowAt(c.Out[1], row))
		for i, x := range rowAt(c.In[0], row)[:len(keys)] {
			keys[i] = keyOf(x)
		}
		f.predict(rowAt(c.Out[0], row), keys)
	}
	return nil
}

func (f *Forest) predict(results []float32, keys []uint32) {
	clear(results)
	for i := 0; f.combine != Sum && i < len(results); i++ {
		results[i] = float32(math.NaN())
	}
	var places [lanes]uint32
	for group, depth := range f.depths {
		at := places[:min(lanes, f.trees-group*lanes)]
		for i := range at {
			at[i] = uint32(group*lanes + i)
		}
		for depth > 0 && advance(at, f.forks, keys) {
			depth--
		}
		f.count(results, at)
	}
	for i := 0; f.combine != Sum && i < len(results); i++ {
		if results[i] != results[i] {
			results[i] = 0
		}
	}
}

// advance takes one step in each tree, and reports whether any was not at a leaf already.
func advance(at []uint32, forks []fork, keys []uint32) bool {
	spans := uint32(leafSpan)
	for i, place := range at {
		n := &forks[place]
		fails := (uint64(n.span) - uint64(keys[n.feature]-n.first)) >> 63
		at[i], spans = n.next+uint32(fails), spans&n.span
	}
	return spans != leafSpan
}

// count adds the votes of leaves to the results. Unless they are summed, NaN stands for no vote yet.
func (f *Forest) count(results []float32, leaves []uint32) {
	for _, place := range leaves {
		leaf := f.forks[place].first
		for _, v := range f.votes[f.starts[leaf]:f.starts[leaf+1]] {
			switch result := &results[v.target]; {
			case f.combine == Sum:
				*result += v.weight
			case *result != *result || (v.weight < *result) == (f.combine == Least):
				*result = v.weight
			}
		}
	}
}
