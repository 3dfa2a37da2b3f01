package flow

import (
	"bytes"
	"slices"

	"github.com/pulsed/pulsed/pulse"
)

// minShared is the fewest elements of a constant that is worth sharing.
const minShared = 16

// A sharing lets the steps of an unrolled loop use one copy of their weights. Each step transposes or
// splits them anew, and the plan packs a matrix once for each copy that it meets.
type sharing struct {
	// first holds the constants behind the first step, by their number of elements.
	first map[int][]*pulse.Wire
}

// share gives the nodes that a step has added the first step's constants, where they are equal.
func (s *sharing) share(step Step, inStep func(*pulse.Wire) bool) {
	isFirst, seen := s.first == nil, map[*pulse.Node]bool{}
	if isFirst {
		s.first = map[int][]*pulse.Wire{}
	}
	for waiting := slices.Concat(step.Next, step.Rows); len(waiting) > 0; waiting = waiting[1:] {
		n := waiting[0].Node
		if !inStep(waiting[0]) || seen[n] {
			continue
		}
		seen[n], waiting = true, append(waiting, n.Inputs...)
		for slot, in := range n.Inputs {
			if in.Value == nil || in.Value.Len() < minShared {
				continue
			} else if isFirst {
				s.first[in.Value.Len()] = append(s.first[in.Value.Len()], in)
			} else if twin := s.twinOf(in); twin != in {
				in.Graph().Plug(n, slot, twin)
			}
		}
	}
}

func (s *sharing) twinOf(w *pulse.Wire) *pulse.Wire {
	candidates := s.first[w.Value.Len()]
	if slices.Contains(candidates, w) {
		return w
	}
	for _, other := range candidates {
		if other.Type == w.Type && slices.Equal(other.Shape, w.Shape) && bytes.Equal(pulse.MemoryOf(other.Value), pulse.MemoryOf(w.Value)) {
			return other
		}
	}
	return w
}
