package strided

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// A twin is a sequence beside the plain list that it must equal.
type twin struct {
	Seq
	list []int64
}

func randomBlock(r *rand.Rand, below int) twin {
	for {
		start, axes := int64(r.IntN(below)), make([]Axis, r.IntN(4))
		list := []int64{start}
		for i := range axes {
			axes[i] = Axis{1 + r.IntN(6), int64([]int{0, 1, 1, -1, 2, 3, 4, 6, -6, 12, 24, r.IntN(below)}[r.IntN(12)])}
			var longer []int64
			for _, offset := range list {
				for step := range axes[i].Size {
					longer = append(longer, offset+int64(step)*axes[i].Stride)
				}
			}
			list = longer
		}
		if slices.Min(list) >= 0 && slices.Max(list) < int64(below) {
			return twin{New(start, axes...), list}
		}
	}
}

func randomShape(r *rand.Rand, n int) (shape []int) {
	for n > 1 && len(shape) < 4 {
		if size := 1 + r.IntN(min(n, 12)); n%size == 0 {
			shape, n = append(shape, size), n/size
		}
	}
	return append(shape, n)
}

func (x twin) pick(places Seq) twin {
	var list []int64
	for _, place := range places.All() {
		list = append(list, x.list[place])
	}
	return twin{x.Pick(places), list}
}

func (x twin) changed(r *rand.Rand) twin {
	n := len(x.list)
	switch choice := r.IntN(8); {
	case choice == 0 && n < 3000:
		other := randomBlock(r, 500)
		return twin{Concat(x.Seq, other.Seq, x.Seq), slices.Concat(x.list, other.list, x.list)}
	case choice == 1 && n < 100:
		inner, list := randomBlock(r, 50).changed(r), []int64(nil)
		for _, a := range x.list {
			for _, b := range inner.list {
				list = append(list, 7*a+b)
			}
		}
		return twin{Nest(x.Times(7), inner.Seq), list}
	case choice == 2:
		start := r.IntN(n)
		size := 1 + r.IntN(n-start)
		return twin{x.Slice(start, size), x.list[start:][:size]}
	case choice == 3:
		return x.pick(randomBlock(r, n).Seq)
	case choice == 5 && n < 3000:
		rows, other := randomShape(r, n)[0], twin{Steps(9, 2, n*r.IntN(3)), nil}
		var list []int64
		for row := range rows {
			list = slices.Concat(list, x.list[row*n/rows:][:n/rows], other.List()[row*other.Len()/rows:][:other.Len()/rows])
		}
		return twin{Interleave(rows, x.Seq, other.Seq), list}
	case choice == 4:
		return x.pick(Of(r.Perm(n)))
	}
	shape := randomShape(r, n)
	return x.pick(Transposed(shape, r.Perm(len(shape))))
}

func TestSequencesEqualTheirLists(t *testing.T) {
	lists := 0
	for seed := range uint64(600) {
		r := rand.New(rand.NewPCG(seed, 0))
		x := randomBlock(r, 1000)
		for range 6 {
			x = x.changed(r)
			checkTwin(t, x)
			lists += min(len(x.Seq.list), 1)
		}
	}
	require.Greater(t, lists, 5)
}

func checkTwin(t *testing.T, x twin) {
	n := len(x.list)
	require.True(t, slices.Equal(x.list, x.List()))
	require.True(t, x.Equal(Of(x.list)))
	require.False(t, x.Equal(Of(append(slices.Clone(x.list[:n-1]), -1))))
	require.True(t, slices.Equal(x.list[x.Period():], x.list[:n-x.Period()]))
	require.True(t, x.Equal(Nest(x.Pick(Steps(0, x.Plateau(), n/x.Plateau())), Steps(0, 0, x.Plateau()))))
	least, most := x.Bounds()
	require.Equal(t, [2]int64{slices.Min(x.list), slices.Max(x.list)}, [2]int64{least, most})

	order := Range(n).List()
	slices.SortStableFunc(order, func(i, j int64) int { return cmp.Compare(x.list[i], x.list[j]) })
	require.True(t, slices.Equal(order, x.Order().List()))
	require.True(t, slices.Equal(x.list, x.Pick(x.Order()).Unpick(x.Order()).List()))

	var breaks []int
	for i := 1; i < n; i++ {
		if x.list[i] != x.list[i-1]+1 {
			breaks = append(breaks, i)
		}
	}
	require.True(t, slices.Equal(breaks, slices.Collect(x.Breaks(1))))

	if most < 5000 {
		gathered, all := make([]int64, n), Range(int(most)+1).List()
		for block := range x.Blocks() {
			Gather(gathered, all, block)
		}
		require.True(t, slices.Equal(x.list, gathered))
	}
}

func TestRegularViewsOfHugeArraysAreOneBlock(t *testing.T) {
	shape := []int{6, 4000, 5000}
	swapped := Range(6 * 4000 * 5000).Times(4).Pick(Transposed(shape, []int{2, 0, 1}))
	for name, s := range map[string]Seq{
		"transposed":       swapped,
		"transposed again": swapped.Pick(Transposed([]int{50, 100, 6, 4000}, []int{3, 1, 0, 2})),
		"sorted":           swapped.Pick(swapped.Order()),
		"sliced":           swapped.Pick(Along(5000, 6, 4000, Steps(5, -2, 3))),
		"broadcast":        Range(4000).Pick(Broadcast([]int{4000, 1}, shape)).Order(),
		"rejoined":         Concat(swapped.Slice(0, 24000), swapped.Slice(24000, 48000)),
	} {
		require.Equal(t, 1, s.Pieces(), name)
	}
}

func TestGatherTransposesInStrips(t *testing.T) {
	places := Transposed([]int{70, 40}, []int{1, 0})
	gathered, all := make([]int64, 2800), Range(2800).List()
	require.Zero(t, testing.AllocsPerRun(1, func() { Gather(gathered, all, places.blocks[0]) }))
	require.Equal(t, []int64{0, 40, 80}, gathered[:3])
	require.Equal(t, places.List(), gathered)
}
