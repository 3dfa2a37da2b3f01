package phrase

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func randomTokens(random *rand.Rand, length int, vocabulary int32) []int32 {
	tokens := make([]int32, length)
	for i := range tokens {
		tokens[i] = random.Int32N(vocabulary)
	}
	return tokens
}

// plainSearch returns the ids of the phrases that text ends with, longest first.
func plainSearch(phrases [][]int32, text []int32) []int32 {
	ids := []int32{}
	for start := range text {
		for i, phrase := range phrases {
			if slices.Equal(phrase, text[start:]) {
				ids = append(ids, int32(i+1))
			}
		}
	}
	return ids
}

func TestStepEqualsPlainSearch(t *testing.T) {
	for seed := range uint64(400) {
		random := rand.New(rand.NewPCG(seed, 0))
		vocabulary, spread := 1+random.Int32N(4), []int32{1, 64, -7}[seed%3]
		draw := func(length int) []int32 {
			tokens := randomTokens(random, length, vocabulary)
			for i := range tokens {
				tokens[i] *= spread
			}
			return tokens
		}
		phrases := make([][]int32, random.IntN(30))
		for i := range phrases {
			phrases[i] = draw(random.IntN(7))
		}
		limit := Limit{Matches: []int{3, 20, 10_000}[random.IntN(3)], Span: 1 + random.IntN(12)}
		a, state, text := New(phrases, limit), make([]int64, StateLen), draw(50)
		room, dropped := 0, 0
		for i, token := range text {
			if i%limit.Span == 0 {
				room = limit.Matches
			}
			all := plainSearch(phrases, text[:i+1])
			want := all[:min(len(all), room)]
			room, dropped = room-len(want), dropped+len(all)-len(want)
			require.Equal(t, want, a.Step(state, token, []int32{}), "seed %d, token %d", seed, i)
			require.LessOrEqual(t, len(want), a.MaxMatches())
		}
		require.EqualValues(t, dropped, state[DroppedSlot], "seed %d", seed)
	}
}

func TestDefaultLimitAndNoAllocation(t *testing.T) {
	a := New([][]int32{{1}, {1, 1}, {2, 1}}, Limit{})
	require.Equal(t, 2, a.MaxMatches())
	state, ids, matches := make([]int64, StateLen), make([]int32, 0, 2), 0
	assert.Zero(t, testing.AllocsPerRun(DefaultSpan-1, func() { matches += len(a.Step(state, 1, ids)) }))
	assert.Equal(t, DefaultMatches, matches)
}

func TestDamagedStateStartsAfresh(t *testing.T) {
	assert.Equal(t, []int32{1}, New([][]int32{{5}}, Limit{}).Step([]int64{-9, 0, 0, 0}, 5, nil))
}

// BenchmarkStep feeds the same text, half of it phrases that every lexicon holds, to each size.
func BenchmarkStep(b *testing.B) {
	for _, vocabulary := range []int32{30, 5000} {
		random := rand.New(rand.NewPCG(1, 0))
		phrases := make([][]int32, 100_000)
		for i := range phrases {
			phrases[i] = randomTokens(random, 4+random.IntN(8), vocabulary)
		}
		var text []int32
		for len(text) < 1<<16 {
			text = append(append(text, phrases[random.IntN(10)]...), randomTokens(random, 8, vocabulary)...)
		}
		for _, count := range []int{10, 1000, 100_000} {
			b.Run(fmt.Sprintf("tokens=%d/phrases=%d", vocabulary, count), func(b *testing.B) {
				a, state := New(phrases[:count], Limit{}), make([]int64, StateLen)
				ids := make([]int32, 0, a.MaxMatches())
				for i := 0; b.Loop(); i++ {
					a.Step(state, text[i%(1<<16)], ids)
				}
			})
		}
	}
}
