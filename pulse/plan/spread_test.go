package plan

import (
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/kernels"
	"github.com/pulsed/pulsed/pulse/strided"
)

const spreadWidth = 520

func useCores(t *testing.T, cores int) {
	before := runtime.GOMAXPROCS(cores)
	t.Cleanup(func() { runtime.GOMAXPROCS(before) })
}

// wideModel has products of floats and of bytes, a recurrence, and a long row. Their sums are not exact, so any other order would show.
func wideModel(t *testing.T) *Model {
	const hidden, repeats = 260, 32
	r := seeded(1)
	weights := func(b *Builder, n int) View {
		values := make([]float32, n)
		for i := range values {
			values[i] = (r.Float32() - 0.5) / 8
		}
		return b.Floats(values...)
	}
	m := planned(t, spreadWidth, func(b *Builder, x View) View {
		bytes := make([]byte, 4*hidden*spreadWidth)
		for i := range bytes {
			bytes[i] = byte(r.Uint32())
		}
		gates := b.Product(Product{Input: x, Channels: spreadWidth, Pixels: strided.Range(1), Taps: 1, Weights: b.Constant(bytes, 1), Cols: 4 * hidden,
			Bytes: &kernels.IntProduct{WeightType: kernels.Int8, Input: kernels.Float32, Result: kernels.Rescale{Type: kernels.Float32, Scales: slices.Repeat([]float64{1e-4}, 4*hidden)}}})
		h, c := b.Carry(make([]byte, hidden*wordBytes), wordBytes), b.Carry(make([]byte, hidden*wordBytes), wordBytes)
		y, cell := b.Recur(Recurrence{LSTM: true, Gates: gates, Lanes: 1, Steps: 1, Hidden: hidden, H: h.Before, C: c.Before, Weights: weights(b, 4*hidden*hidden)})
		b.Keep([]*Carried{h, c}, []View{y, cell})
		y = b.Product(Product{Input: y, Channels: hidden, Pixels: strided.Range(1), Taps: 1, Weights: weights(b, hidden*spreadWidth), Cols: spreadWidth})
		return b.Binary("Mul", kernels.Mul, y.Repeat(repeats), weights(b, repeats*spreadWidth))
	})
	require.False(t, m.large)
	m.large = true // A test of the real size would be slow.
	return m
}

func TestSpreadStreamsGiveTheSameBits(t *testing.T) {
	useCores(t, 3)
	m, x := wideModel(t), wholeNumbers(seeded(2), 14*spreadWidth)
	want := run(t, m, x)
	for _, cores := range []int{2, 1000} {
		for _, rows := range []int{1, 5, 14} {
			s, w := open(m), m.NewWorker()
			s.SetCores(cores)
			for piece := range slices.Chunk(x, rows*spreadWidth) {
				require.NoError(t, w.Add(&s.Stream, 0, piece))
				w.Run()
				w.spreading.restUntil = 0 // The machine may be busy.
			}
			requireSame(t, want, s.words, cores, rows)
			require.Len(t, w.spreading.helpers, min(cores, 3)-1)
			require.NotNil(t, w.spreading.task)
		}
	}
}

func TestOneLongRowIsSpreadInPieces(t *testing.T) {
	useCores(t, 3)
	const heads, steps, depth = 5, 101, 80
	m := planned(t, heads*steps*depth, func(b *Builder, x View) View {
		x = b.Unary("Tanh", kernels.Tanh, x)
		return b.Pairwise(b.Lines("Softmax", b.Pairwise(x, x, heads, depth, true), steps, false, kernels.Softmax), x, heads, steps, false)
	})
	m.large = true
	x := wholeNumbers(seeded(1), heads*steps*depth)
	s, w := open(m), m.NewWorker()
	s.SetCores(3)
	require.NoError(t, w.Add(&s.Stream, 0, x))
	w.Run()
	requireSame(t, run(t, m, x), s.words)
	require.NotNil(t, w.spreading.step.step)
}

func TestOnlyALargeModelWithCoresToSpareGetsHelpers(t *testing.T) {
	m, x := wideModel(t), wholeNumbers(seeded(2), spreadWidth)
	for _, c := range []struct {
		procs, cores int
		large        bool
	}{{1, 4, true}, {2, 1, true}, {2, -1, true}, {2, 2, false}} {
		useCores(t, c.procs)
		m.large = c.large
		s, w := open(m), m.NewWorker()
		s.SetCores(c.cores)
		require.NoError(t, w.Add(&s.Stream, 0, x))
		w.Run()
		require.Nil(t, w.spreading, "%+v", c)
	}
}

func TestASpreadPulseAllocatesNothingAndItsHelperEnds(t *testing.T) {
	useCores(t, 2)
	m, x := wideModel(t), wholeNumbers(seeded(2), spreadWidth)
	s, w := open(m), m.NewWorker()
	s.SetCores(2)
	require.Zero(t, testing.AllocsPerRun(20, func() {
		s.words = s.words[:0]
		_ = w.Add(&s.Stream, 0, x)
		w.Run()
		w.spreading.restUntil = 0
	}))
	require.NotEmpty(t, s.words)
	h := w.spreading.helpers[0]
	require.NotNil(t, w.spreading.task)
	require.Eventually(t, func() bool { return h.state.Load() == gone }, time.Minute, 10*time.Millisecond)
}

type taskFunc func(w *Worker, part int)

func (f taskFunc) runPart(w *Worker, part, _ int) { f(w, part) }

func TestAHelpersPanicReachesTheWorker(t *testing.T) {
	c, leader := newCrew(), &Worker{}
	c.hire(&Worker{})
	c.wanted.Store(1)
	var taken atomic.Bool
	require.PanicsWithValue(t, "in the helper", func() {
		c.do(leader, taskFunc(func(w *Worker, _ int) {
			if w != leader {
				taken.Store(true)
				panic("in the helper")
			}
			for !taken.Load() {
				c.helpers[0].rouse()
				runtime.Gosched()
			}
		}), 2)
	})
}

func TestACrewRestsLongerWhileHelpLosesTime(t *testing.T) {
	c := newCrew()
	c.judge(time.Second)
	c.judge(-3 * time.Millisecond)
	require.Zero(t, c.restUntil, "one stall in a long spell")
	c.judge(-10 * time.Millisecond)
	require.NotZero(t, c.restUntil)
	require.Equal(t, shortestRest, c.rest, "the spell paid off")

	// A helper on the worker's own core never holds a task up for long, but costs a little in each.
	for range 200 {
		c.judge(-patience)
	}
	require.Equal(t, longestRest, c.rest)
}
