package kernels

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// edgeSizes straddles every vector width and unrolling.
var edgeSizes = []int{1, 2, 3, 4, 5, 7, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33, 47, 48, 63, 64, 65, 72, 96, 127, 129, 257}

var (
	inf = float32(math.Inf(1))
	nan = float32(math.NaN())
	// untouched is a NaN that no arithmetic makes. Reading it spoils a result.
	untouched = math.Float32frombits(0x7fc5a5a5)
)

func useTier(tb testing.TB, t tier) {
	previous := active
	active = t
	tb.Cleanup(func() { active = previous })
}

func inEveryTier(t *testing.T, test func(*testing.T, *fixture)) {
	for _, each := range available {
		inTier(t, each.name, each, test)
	}
}

func inTier(t *testing.T, name string, chosen tier, test func(*testing.T, *fixture)) {
	t.Run(name, func(t *testing.T) {
		useTier(t, chosen)
		test(t, &fixture{t: t, Rand: rand.New(rand.NewPCG(1, 2))})
	})
}

// fenced stands in for guarded where there are no guard pages. It catches only stray writes.
func fenced(t *testing.T, n int, _ bool) (data []float32, release func()) {
	fence := slices.Repeat([]float32{untouched}, 64)
	memory := slices.Concat(fence, make([]float32, n), fence)
	return memory[len(fence):][:n:n], func() {
		expectSameBits(t, "fence before", memory, fence)
		expectSameBits(t, "fence after", memory[len(fence)+n:], fence)
	}
}

// fixture makes a test's data.
type fixture struct {
	t *testing.T
	*rand.Rand
	releases []func()
}

// each runs one case twice: with its slices just after an unreadable page, and just before one.
func (f *fixture) each(run func(fence)) {
	f.t.Helper()
	for _, atEnd := range []bool{true, false} {
		run(fence{f, atEnd})
		for _, release := range f.releases {
			release()
		}
		f.releases = nil
		if f.t.Failed() {
			f.t.FailNow()
		}
	}
}

type fence struct {
	*fixture
	atEnd bool
}

// blank returns rows, with gap floats between them, that hold only untouched.
func (f fence) blank(rows, cols, gap int) Rows {
	data, release := guarded(f.t, (rows-1)*(cols+gap)+cols, f.atEnd)
	f.releases = append(f.releases, release)
	for i := range data {
		data[i] = untouched
	}
	return Rows{data, cols + gap}
}

func (f fence) random(rows, cols, gap int) Rows {
	r := f.blank(rows, cols, gap)
	for i := range rows {
		copy(r.row(i, cols), f.floats(cols))
	}
	return r
}

func (f *fixture) floats(n int) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = 4*f.Float32() - 2
	}
	return values
}

func addresses(r Rows, rows int) []*float32 {
	table := make([]*float32, rows)
	for i := range table {
		table[i] = &r.Data[i*r.Stride]
	}
	return table
}

func at(r Rows, row, col int) float64 { return float64(r.Data[row*r.Stride+col]) }

// near applies the tolerance to max(1, |want|), and wants non-finite values to match.
func near(got float32, want, tolerance float64) bool {
	if rounded := float64(float32(want)); math.IsNaN(want) || math.IsInf(rounded, 0) {
		return float64(got) == rounded || math.IsNaN(want) && math.IsNaN(float64(got))
	}
	return math.Abs(float64(got)-want) <= tolerance*max(1, math.Abs(want))
}

// expect compares every value with want, and checks that the gaps between rows are untouched.
func expect(t *testing.T, what any, got Rows, cols int, tolerance float64, want func(row, col int) float64) {
	t.Helper()
	for i, value := range got.Data {
		row, col := i/got.Stride, i%got.Stride
		if col >= cols {
			if math.Float32bits(value) != math.Float32bits(untouched) {
				t.Fatalf("%+v: wrote %v past the end of row %d", what, value, row)
			}
		} else if w := want(row, col); !near(value, w, tolerance) {
			t.Fatalf("%+v: row %d, column %d is %v, want %v", what, row, col, value, w)
		}
	}
}

func expectSameBits(t *testing.T, what any, got, want []float32) {
	t.Helper()
	for i := range want {
		if math.Float32bits(got[i]) != math.Float32bits(want[i]) {
			t.Fatalf("%+v: value %d is %v (%#x), want %v (%#x)",
				what, i, got[i], math.Float32bits(got[i]), want[i], math.Float32bits(want[i]))
		}
	}
}

// expectRepeatable checks that making each row alone gives the same bits.
func expectRepeatable(t *testing.T, what any, together Rows, rows, cols int, alone func(dst Rows, row int)) {
	t.Helper()
	dst := Rows{make([]float32, cols), cols}
	for r := range rows {
		alone(dst, r)
		expectSameBits(t, what, dst.Data, together.row(r, cols))
	}
}
