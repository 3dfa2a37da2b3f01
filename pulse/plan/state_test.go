package plan

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/kernels"
	"github.com/pulsed/pulsed/pulse/strided"
	"github.com/pulsed/pulsed/pulse/sym"
)

// lastThree gives each row of n elements with the two before it. With flipped, the rows lie reversed in memory.
func lastThree(t *testing.T, n, size int, flipped bool) *Model {
	return planned(t, n, func(b *Builder, x View) View {
		row := integers(b, x, size)
		if reverse := strided.Steps(n-1, -1, n); flipped {
			row = b.Copy(row.Pick(reverse)).Pick(reverse)
		}
		fill := make([]byte, size)
		fill[0], fill[size-1] = 9, 9
		window := Window{Index: sym.T().Plus(-2), Size: 3, Dilation: 1}
		return floats(b, b.Taps(window, []Source{{everyStep, row, 2}}, fill))
	})
}

func TestHistoryOutlastsASnapshotIntoAnotherLayout(t *testing.T) {
	forEachSize(t, func(t *testing.T, size int) {
		for _, n := range []int{1, 5, 70} {
			x := wholeNumbers(seeded(4), 9*n)
			padded, want := slices.Concat(slices.Repeat([]float32{9}, 2*n), x), []float32(nil)
			for row := range 9 {
				want = append(want, padded[row*n:][:3*n]...)
			}
			for cut := range 6 {
				first, second := open(lastThree(t, n, size, false)), open(lastThree(t, n, size, true))
				require.NoError(t, first.Write(0, x[:cut*n]))
				snapshot, err := first.Snapshot(nil)
				require.NoError(t, err)
				require.NoError(t, second.Restore(snapshot))
				again, err := second.Snapshot(nil)
				require.NoError(t, err)
				require.Equal(t, snapshot, again)
				require.NoError(t, second.Write(0, x[cut*n:]))
				requireSame(t, want, slices.Concat(first.words, second.words), "%d elements, cut at %d", n, cut)
			}
		}
	})
}

func TestCarriedValuesAreReadBeforeTheyAreOverwritten(t *testing.T) {
	forEachSize(t, func(t *testing.T, size int) {
		for _, n := range []int{5, kernels.LargestShuffle + 3} {
			m := planned(t, 1, func(b *Builder, x View) View {
				newest := integers(b, x, size)
				down, up := b.Carry(make([]byte, n*size), size), b.Carry(make([]byte, n*size), size)
				down.KeepsTiny, up.KeepsTiny = true, true // These integers are no floats, whatever their size.
				out := floats(b, b.Copy(Concat(down.Before.Slice(n-2, 2), up.Before.Slice(0, 3))))
				b.Keep([]*Carried{down, up}, []View{
					Concat(down.Before.Slice(1, n-1), newest),
					Concat(down.Before.Slice(n-2, 1), up.Before.Slice(0, n-1)),
				})
				return out
			})
			got := run(t, m, []float32{1, 2, 3, 4, 5, 6})
			require.Equal(t, []float32{3, 4, 2, 1, 0, 4, 5, 3, 2, 1}, got[20:], "%d elements", n)
		}
	})
}

func TestOnlyStepsOnACycleTakeOneRowAtATime(t *testing.T) {
	m := planned(t, 1, func(b *Builder, x View) View {
		total := b.Carry(make([]byte, wordBytes), wordBytes)
		next := b.Binary("Add", kernels.Add, b.Unary("Abs", kernels.Abs, x), total.Before)
		out := b.Unary("Neg", kernels.Neg, b.Copy(next))
		b.Keep([]*Carried{total}, []View{next})
		return out
	})
	var looped []string
	for _, s := range m.Steps() {
		if s.Loop {
			looped = append(looped, s.Kernel)
		}
	}
	require.Equal(t, []string{"Add", "keep"}, looped)
	require.Equal(t, []float32{-1, -3, -6}, run(t, m, []float32{1, -2, 3}))
}
