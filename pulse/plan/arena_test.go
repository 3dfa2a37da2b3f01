package plan

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/kernels"
)

func TestBuffersThatLiveTogetherNeverOverlap(t *testing.T) {
	for seed := range uint64(50) {
		r := seeded(seed)
		var lives []*life
		for from := range 40 {
			lives = append(lives, &life{&buffer{words: r.IntN(100)}, from, from + r.IntN(1+r.IntN(20))})
		}
		total := place(lives, func(buf *buffer) int64 { return int64(buf.words) }, lineWords)
		for i, later := range lives {
			require.LessOrEqual(t, int64(later.offset+later.words), total)
			require.False(t, slices.ContainsFunc(lives[:i], func(l *life) bool {
				return l.to >= later.from && max(l.offset, later.offset) < min(l.offset+l.words, later.offset+later.words)
			}), "seed %d", seed)
		}
	}
}

func TestAChainNeedsRoomForTwoRows(t *testing.T) {
	const n = 1 << 21
	m := planned(t, n, func(b *Builder, x View) View {
		for range 20 {
			x = b.Unary("Neg", kernels.Neg, x)
		}
		return x
	})
	require.Equal(t, 2*n, m.sizes.arena)
}
