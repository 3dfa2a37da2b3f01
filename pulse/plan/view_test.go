package plan

import (
	"fmt"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/memory"
	"github.com/pulsed/pulsed/kernels"
	"github.com/pulsed/pulsed/pulse/strided"
	"github.com/pulsed/pulsed/pulse/sym"
)

func TestMovingDataAddsNoStep(t *testing.T) {
	m := planned(t, 6, func(b *Builder, x View) View {
		return b.Unary("Neg", kernels.Neg, x.Transpose([]int{2, 3}, 1, 0)).Transpose([]int{3, 2}, 1, 0)
	})
	require.Equal(t, []string{"Neg"}, kernelsOf(m))
	require.Equal(t, []float32{-1, -2, -3, -4, -5, -6}, run(t, m, []float32{1, 2, 3, 4, 5, 6}))
}

func TestOneCopyServesEqualViews(t *testing.T) {
	m := planned(t, 4, func(b *Builder, x View) View {
		reversed := b.Copy(x.Pick(strided.Steps(3, -1, 4)))
		return b.Binary("Mul", kernels.Mul, reversed, b.Copy(Concat(x.Slice(3, 1), x.Pick(strided.Of([]int{2, 1, 0})))))
	})
	require.Equal(t, []string{"copy", "Mul"}, kernelsOf(m))
	require.Equal(t, []float32{16, 9, 4, 1}, run(t, m, []float32{1, 2, 3, 4}))
}

// integers gives x elements of another size, and floats undoes that.
func integers(b *Builder, x View, size int) View {
	return b.Map("integers", func(out []byte, in [3][]byte) {
		clear(out)
		for i, value := range memory.As[float32](in[0]) {
			out[i*size], out[(i+1)*size-1] = byte(int8(value)), byte(int8(value))
		}
	}, size, x)
}

func floats(b *Builder, x View) View {
	return b.Map("floats", func(out []byte, in [3][]byte) {
		for i := range memory.As[float32](out) {
			memory.As[float32](out)[i] = (float32(int8(in[0][i*x.Size])) + float32(int8(in[0][(i+1)*x.Size-1]))) / 2
		}
	}, wordBytes, x)
}

func forEachSize(t *testing.T, test func(t *testing.T, size int)) {
	for _, size := range []int{1, 2, 4, 8} {
		t.Run(fmt.Sprint(size), func(t *testing.T) { test(t, size) })
	}
}

func TestCopiesOfAnySizeAndPattern(t *testing.T) {
	forEachSize(t, func(t *testing.T, size int) {
		for _, side := range []int{3, 37, 301} {
			n, r := side*side, seeded(uint64(side))
			for name, places := range map[string]strided.Seq{
				"transposed": strided.Transposed([]int{side, side}, []int{1, 0}).Plus(1),
				"padded":     strided.Interleave(side, strided.Steps(0, 0, side), strided.Steps(n, -1, n)),
				"broadcast":  strided.Broadcast([]int{side, 1}, []int{side, side}),
				"odd start":  strided.Steps(2, 1, n-1),
				"scattered":  strided.Of(r.Perm(n)),
			} {
				m := planned(t, n, func(b *Builder, x View) View {
					return floats(b, b.Copy(Concat(Zeros(1, size), integers(b, x, size)).Pick(places)))
				})
				var want []float32
				x := wholeNumbers(r, 2*n)
				for row := range slices.Chunk(x, n) {
					row = slices.Concat([]float32{0}, row)
					for _, place := range places.All() {
						want = append(want, row[place])
					}
				}
				requireSame(t, want, run(t, m, x), "%s, side %d", name, side)
			}
		}
	})
}

func TestALongRowIsPlannedInLittleMemory(t *testing.T) {
	const side = 2000
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	planned(t, side*side, func(b *Builder, x View) View {
		bias := b.Floats(wholeNumbers(seeded(1), side)...).Repeat(side)
		sum := b.Binary("Add", kernels.Add, b.Binary("Add", kernels.Add, x, bias), x.Transpose([]int{side, side}, 1, 0))
		return b.Lines("Softmax", sum, side, false, kernels.Softmax)
	})
	runtime.ReadMemStats(&after)
	require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(side*side/10))
}

func TestConstantsRepeatAlongLongRows(t *testing.T) {
	for _, shape := range [][2]int{{2000, 3}, {9, 700}, {4099, 2}, {2, 5000}} {
		r, n := seeded(2), shape[0]*shape[1]
		x, c := wholeNumbers(r, 3*n), wholeNumbers(r, shape[1])
		m := planned(t, n, func(b *Builder, x View) View {
			repeated := b.Floats(c...).Repeat(shape[0])
			y := b.Unary("Relu", kernels.Relu, b.Binary("Add", kernels.Add, b.Binary("Sub", kernels.Sub, repeated, x), repeated))
			return b.Map("times", func(out []byte, in [3][]byte) {
				for i := range memory.As[float32](out) {
					memory.As[float32](out)[i] = memory.As[float32](in[0])[i] * memory.As[float32](in[1])[i] * memory.As[float32](in[2])[i]
				}
			}, wordBytes, y, repeated, b.Floats(2).Repeat(n))
		})
		want := make([]float32, len(x))
		for i := range want {
			want[i] = max(2*c[i%len(c)]-x[i], 0) * c[i%len(c)] * 2
		}
		requireSame(t, want, run(t, m, x), "shape %v", shape)
	}
}

func TestUnpackMakesRowsOfAnySize(t *testing.T) {
	forEachSize(t, func(t *testing.T, size int) {
		b, doubled := NewBuilder(), Timing{sym.T().Times(2), sym.T().Times(2)}
		x := integers(b, b.Input(Port{Timing: everyStep}, 6, wordBytes), size)
		b.Enter("unpack", doubled)
		b.Output(Port{Timing: doubled, Decision: NoDecision}, floats(b, b.Unpack(x.Transpose([]int{3, 2}, 1, 0), everyStep, 2)))
		m, err := b.Finish([32]byte{}, nil, nil)
		require.NoError(t, err)
		require.Equal(t, []float32{1, 3, 5, 2, 4, 6, 7, 9, 11, 8, 10, 12}, run(t, m, []float32{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}))
	})
}

func TestAConstantForEachLineIsNotWrittenOut(t *testing.T) {
	const lines, line = 7, 1000
	r := seeded(5)
	x, c := wholeNumbers(r, 2*lines*line), wholeNumbers(r, lines)
	want := make([]float32, len(x))
	for i := range want {
		want[i] = x[i] - c[i/line%lines]
	}
	for _, afterProduct := range []bool{false, true} {
		m := planned(t, lines*line, func(b *Builder, x View) View {
			if afterProduct {
				x = dense(b, x, []float32{1, 0, 0, 1}, 2)
			}
			return b.Binary("Sub", kernels.Sub, x, b.Floats(c...).Broadcast([]int{lines, 1}, []int{lines, line}))
		})
		requireSame(t, want, run(t, m, x))
		steps := m.phases[0].steps
		require.Len(t, steps[len(steps)-2].action.(*binary).y.data, lines)
	}
}
