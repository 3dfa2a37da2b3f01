package kernels

import (
	"fmt"
	"math"
	"slices"
	"testing"
)

type mapping struct {
	name     string
	to, from []int32
}

func mapOf(name string, n int, pair func(i int) (to, from int)) mapping {
	m := mapping{name: name}
	for i := range n {
		to, from := pair(i)
		m.to, m.from = append(m.to, int32(to)), append(m.from, int32(from))
	}
	return m
}

func transposition(rows, cols int) mapping {
	return mapOf(fmt.Sprintf("transpose%dx%d", rows, cols), rows*cols, func(i int) (int, int) { return i, i%rows*cols + i/rows })
}

func typicalMappings() []mapping {
	return []mapping{
		transposition(16, 33), transposition(33, 16), transposition(9, 129), transposition(129, 9),
		transposition(2, 257), transposition(3, 129), transposition(257, 2), transposition(129, 3),
		mapOf("slice8of16", 264, func(i int) (int, int) { return i, i/8*16 + i%8 + 8 }),
		mapOf("widen8to16", 264, func(i int) (int, int) { return i/8*16 + i%8, i }),
		mapOf("everyOther", 257, func(i int) (int, int) { return 2*i + 1, i }),
		mapOf("column", 33, func(i int) (int, int) { return 16 * i, i }),
		mapOf("reflect", 640, func(i int) (int, int) { return i, min(i, 1150-i) }),
		mapOf("runs24", 240, func(i int) (int, int) { return i, i + i/24*5 + 3 }),
		mapOf("runs300", 900, func(i int) (int, int) { return i, i + i/300*7 + 1 }),
		mapOf("repeat16", 528, func(i int) (int, int) { return i, i / 16 }),
		mapOf("repeatFew", 48, func(i int) (int, int) { return i, 2 + i/16 }),
		mapOf("oneRun", 11, func(i int) (int, int) { return i + 2, i + 5 }),
	}
}

func (m mapping) check(f fence, rows int) {
	cols := int(max(slices.Max(m.to), slices.Max(m.from))) + 1
	dst, src := f.blank(rows, int(slices.Max(m.to))+1, 1), f.blank(rows, int(slices.Max(m.from))+1, 0)
	for i := range src.Data {
		src.Data[i] = math.Float32frombits(f.Uint32() | 0x7f800000*f.Uint32N(2)) // NaN payloads must survive too.
	}
	want, shiftsDown := slices.Clone(dst.Data), true
	for r := range rows {
		for i, to := range m.to {
			want[r*dst.Stride+int(to)] = src.Data[r*src.Stride+int(m.from[i])]
			shiftsDown = shiftsDown && m.from[i] >= to
		}
	}
	s := NewShuffle(m.to, m.from)
	s.Apply(dst, src, rows)
	expectSameBits(f.t, m.name, dst.Data, want)

	if shiftsDown {
		row := Rows{src.row(rows-1, cols), 0}
		want = slices.Clone(row.Data)
		for i, to := range m.to {
			want[to] = row.Data[m.from[i]]
		}
		s.Apply(row, row, 1)
		expectSameBits(f.t, m.name+" in place", row.Data, want)
	}
}

func TestShuffleTypical(t *testing.T) {
	inEveryTier(t, func(_ *testing.T, f *fixture) {
		for _, m := range typicalMappings() {
			f.each(func(f fence) { m.check(f, 3) })
		}
		f.each(func(f fence) { transposition(16, 33).check(f, longCall/500) })
		NewShuffle(nil, nil).Apply(Rows{}, Rows{}, 3)
	})
}

func TestShuffleRandom(t *testing.T) {
	inEveryTier(t, func(_ *testing.T, f *fixture) {
		for trial := range 300 {
			span, holes, run, down := 1+f.IntN(1<<f.IntN(10)), f.IntN(3), 1+f.IntN(1<<f.IntN(6)), f.IntN(2)
			to, from := -1, f.IntN(span)
			m := mapOf(fmt.Sprint("trial ", trial), 1+f.IntN(150), func(int) (int, int) {
				to, from = to+1, from+1
				if f.IntN(run) == 0 {
					to += f.IntN(1 + holes*holes)
					from = down*to + f.IntN(span)
				}
				return to, from
			})
			f.each(func(f fence) { m.check(f, 2) })
		}
	})
}
