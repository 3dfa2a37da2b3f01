// Package phrase finds phrases in a stream of tokens, with an Aho-Corasick automaton.
package phrase

import (
	"cmp"
	"math/bits"
)

// The default Limit.
const (
	DefaultMatches = 128
	DefaultSpan    = 128
)

// Limit caps the matches in each span of tokens. Spans follow one another from the stream's start.
// A field that is 0 takes its default.
type Limit struct{ Matches, Span int }

// The slots of a stream's state, which starts as zeros.
const (
	nodeSlot = iota
	spanTokensSlot
	spanMatchesSlot
	// DroppedSlot counts the matches that the limit has held back.
	DroppedSlot
	// StateLen is the number of values in a stream's state.
	StateLen
)

// Automaton is immutable, so any number of streams can share one.
type Automaton struct {
	// edges is an open-addressed hash table, which unlike a table of nodes by tokens stays small
	// for any vocabulary. A slot that leads to the root is empty.
	edges []edge
	shift int
	nodes []node
	// endings is indexed by phrase id.
	endings    []ending
	limit      Limit
	maxMatches int
}

type edge struct{ from, token, to int32 }

type node struct {
	// tokens has a bit for each edge's token, modulo 64, which spares most failing look-ups.
	tokens uint64
	// fallback is the node of the longest proper suffix.
	fallback int32
	// longest is the id of the longest phrase that ends here, or 0.
	longest int32
}

// An ending links a phrase to the next that ends with it, and counts the chain from itself on.
type ending struct{ next, count int32 }

// New builds the automaton in which phrases[i] has id i+1. An empty phrase never matches.
func New(phrases [][]int32, limit Limit) *Automaton {
	total := 0
	var growing []int32
	for i, tokens := range phrases {
		total += len(tokens)
		if len(tokens) > 0 {
			growing = append(growing, int32(i))
		}
	}
	tableBits := bits.Len(uint(total+total/2) | 1)
	a := &Automaton{
		edges: make([]edge, 1<<tableBits), shift: 64 - tableBits,
		nodes: make([]node, 1), endings: make([]ending, len(phrases)+1),
		limit: Limit{cmp.Or(max(limit.Matches, 0), DefaultMatches), cmp.Or(max(limit.Span, 0), DefaultSpan)},
	}
	// Growing all phrases a token at a time means that a new node's fallback is already complete,
	// and keeps the shallow nodes, which are visited most, together in memory.
	reached := make([]int32, len(phrases))
	for depth := 0; len(growing) > 0; depth++ {
		var complete []int32
		longer := growing[:0]
		for _, i := range growing {
			reached[i] = a.child(reached[i], phrases[i][depth])
			if depth+1 == len(phrases[i]) {
				complete = append(complete, i)
			} else {
				longer = append(longer, i)
			}
		}
		// Backwards, so that equal phrases are chained by rising id.
		for k := len(complete) - 1; k >= 0; k-- {
			a.end(reached[complete[k]], complete[k]+1)
		}
		growing = longer
	}
	return a
}

func (a *Automaton) child(from, token int32) int32 {
	slot := a.slot(from, token)
	if slot.to == 0 {
		var fallback int32
		if from != 0 {
			fallback = a.follow(a.nodes[from].fallback, token)
		}
		*slot = edge{from, token, int32(len(a.nodes))}
		a.nodes[from].tokens |= 1 << (token & 63)
		a.nodes = append(a.nodes, node{fallback: fallback, longest: a.nodes[fallback].longest})
	}
	return slot.to
}

func (a *Automaton) end(at, id int32) {
	next := a.nodes[at].longest
	a.endings[id] = ending{next, a.endings[next].count + 1}
	a.nodes[at].longest = id
	a.maxMatches = max(a.maxMatches, int(a.endings[id].count))
}

// slot returns the edge, or the empty slot where it belongs.
func (a *Automaton) slot(from, token int32) *edge {
	const goldenRatio = 0x9E3779B97F4A7C15
	key := (uint64(from)<<32 | uint64(uint32(token))) * goldenRatio
	for i := int((key ^ key>>32) * goldenRatio >> a.shift); ; i = (i + 1) & (len(a.edges) - 1) {
		if e := &a.edges[i]; e.to == 0 || e.from == from && e.token == token {
			return e
		}
	}
}

// follow falls back at most once per token on average, since each fallback undoes an earlier step.
func (a *Automaton) follow(at, token int32) int32 {
	for ; ; at = a.nodes[at].fallback {
		if a.nodes[at].tokens>>(token&63)&1 != 0 {
			if to := a.slot(at, token).to; to != 0 {
				return to
			}
		}
		if at == 0 {
			return 0
		}
	}
}

// MaxMatches returns the most ids that one Step can yield.
func (a *Automaton) MaxMatches() int { return min(a.maxMatches, a.limit.Matches) }

// Step advances state, which has StateLen values, by one token. It appends to ids the phrases that
// end at that token, longest first, and allocates nothing if ids has room for MaxMatches more.
func (a *Automaton) Step(state []int64, token int32, ids []int32) []int32 {
	if uint64(state[nodeSlot]) >= uint64(len(a.nodes)) || state[spanMatchesSlot] < 0 {
		clear(state[:StateLen]) // Only a damaged snapshot holds such values.
	}
	at := a.follow(int32(state[nodeSlot]), token)
	state[nodeSlot] = int64(at)
	for id := a.nodes[at].longest; id != 0; id = a.endings[id].next {
		if state[spanMatchesSlot] >= int64(a.limit.Matches) {
			state[DroppedSlot] += int64(a.endings[id].count)
			break
		}
		state[spanMatchesSlot]++
		ids = append(ids, id)
	}
	state[spanTokensSlot]++
	if state[spanTokensSlot] >= int64(a.limit.Span) {
		state[spanTokensSlot], state[spanMatchesSlot] = 0, 0
	}
	return ids
}
