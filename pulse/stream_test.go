package pulse_test

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

func discard(pulse.Output) {}

func TestPortsDescribeRatesAndLookahead(t *testing.T) {
	model := compile(t, stateful())
	x, y := model.Inputs()[0], model.Outputs()[0]
	require.Equal(t, []any{"x", []int{1, 2}, 2, 2}, []any{x.Name, x.Row, x.Axis, x.Width()})
	require.Equal(t, []any{"y", []int{1, 4}, 0}, []any{y.Name, y.Row, y.Axis})
	require.Equal(t, []int64{1, 2, 3}, []int64{y.Rows, y.Per, y.Lookahead})
	require.Equal(t, []int64{0, 1, 1, 2}, []int64{y.Ready(5), y.Ready(6), y.Ready(7), y.Ready(8)})
	require.Equal(t, pulse.Int64, model.Outputs()[1].Type)
	require.Equal(t, 2, model.Hop())
}

func TestBadWritesAreRefusedAndChangeNothing(t *testing.T) {
	model := compile(t, stateful())
	r := midway(t, model)
	before := snapshotOf(t, r.Stream)
	requireCode(t, r.Write([]float32{1, 2, 3}), "input.shape", "whole rows")
	requireCode(t, r.WriteInput(2, nil), "input.shape", "no input 2")
	requireCode(t, r.WriteInput(-1, nil), "input.shape")
	requireCode(t, r.WriteInts(0, []int64{1, 2}), "input.shape", "f32")
	requireCode(t, compile(t, stateful()).NewBatch().Add(r.Stream, 0, []float32{1, 2}), "config.invalid", "another model")
	require.NoError(t, r.Write(nil))
	require.NoError(t, r.Err())
	require.Equal(t, before, snapshotOf(t, r.Stream))
}

func TestFlushEndsAStreamUntilItIsReset(t *testing.T) {
	rows := 0
	s := compile(t, smoothing()).Open(func(out pulse.Output) { rows += out.Rows })
	require.NoError(t, s.Flush(), "an empty input is no error")
	requireCode(t, s.Write([]float32{1, 2}), "running.ended")

	s.Reset()
	require.NoError(t, s.Write(make([]float32, 4)))
	requireCode(t, s.Flush(), "input.length", "2 steps is too short", "is 3")
	require.Zero(t, rows)

	s.Reset()
	require.NoError(t, s.Write(make([]float32, 6)))
	require.NoError(t, s.Flush())
	require.NoError(t, s.Flush())
	require.Equal(t, 6, rows)
}

func TestTheLengthThatIsProposedSuitsEveryNode(t *testing.T) {
	g := pulse.NewGraph()
	g.Source("x", floats(1, 1, pulse.Time))
	g.Chain(tensor.MaxPool([]int{4}, tensor.Geometry{Strides: []int{4}}))
	g.Output("y", g.Chain(tensor.MaxPool([]int{3}, tensor.Geometry{})))
	s := compile(t, g).Open(discard)
	require.NoError(t, s.Write([]float32{1}))
	requireCode(t, s.Flush(), "input.length", "suits the model is 12")
	_, err := g.Eval(streamtest.Tensors{"x": pattern(1, 1, 1, 1)})
	requireCode(t, err, "input.length", "suits the model is 12")
}

func TestInputsMustEndTogether(t *testing.T) {
	requireCode(t, midway(t, compile(t, stateful())).Flush(), "input.length", `"gain"`, "2 rows left over")
}

func TestErrorsSuitIsAndAs(t *testing.T) {
	err := fmt.Errorf("in my program: %w", compile(t, stateful()).Open(discard).Write([]float32{1}))
	coded, ok := errors.AsType[*pulse.Error](err)
	require.True(t, ok)
	require.Equal(t, pulse.Code("input.shape"), coded.Code)
	require.ErrorIs(t, err, coded.Code)
	require.NotErrorIs(t, err, pulse.Code("input.length"))
}

func TestABatchOfMoreStreamsThanARoundHoldsKeepsThemApart(t *testing.T) {
	model := compile(t, stateful())
	poisoned := statefulInputs(signalLength)
	poisoned["x"].Floats[3] = float32(math.NaN())
	batch := model.NewBatch()
	var recorders []*streamtest.Recorder
	for i := range 1200 {
		r := streamtest.Open(model, []streamtest.Tensors{statefulInputs(signalLength), poisoned}[i%2])
		require.NoError(t, r.Feed(1+i/600*(i%7), batch))
		recorders = append(recorders, r)
	}
	for _, r := range recorders {
		require.NoError(t, r.Feed(20, batch))
	}
	batch.Run()
	want, err := streamtest.Run(model, statefulInputs(signalLength), 1)
	require.NoError(t, err)
	for i := 0; i < len(recorders); i += 2 {
		got, err := recorders[i].Finish(signalLength)
		require.NoError(t, err)
		require.NoError(t, streamtest.Identical(want, got))
	}
}

func TestABatchIsEmptyAfterAReceiverPanics(t *testing.T) {
	model, rows := compile(t, smoothing()), 0
	batch, other := model.NewBatch(), model.Open(func(out pulse.Output) { rows += out.Rows })
	require.NoError(t, batch.Add(other, 0, make([]float32, 8)))
	require.NoError(t, batch.Add(model.Open(func(pulse.Output) { panic("the caller's bug") }), 0, make([]float32, 8)))
	require.Panics(t, batch.Run)
	require.Equal(t, 6, rows)
	batch.Run()
	require.Equal(t, 6, rows, "the rows ran twice")
}

func TestGoroutinesShareAModel(t *testing.T) {
	model, inputs := compile(t, stateful()), statefulInputs(300)
	want, err := streamtest.Run(model, inputs, 1)
	require.NoError(t, err)
	var group sync.WaitGroup
	for i := range 16 {
		group.Go(func() {
			got, err := streamtest.Run(model, inputs, 1+i)
			assert.NoError(t, errors.Join(err, streamtest.Identical(want, got)))
		})
	}
	group.Wait()
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// flatBytes is less than one byte for each turn of the tests that use it.
const flatBytes = 64 << 10

// TestMain checks that no goroutine is left.
func TestOpeningAndDroppingStreamsLeavesTheHeapFlat(t *testing.T) {
	model, rows := compile(t, stateful()), pattern(1, 8).Floats
	batch := model.NewBatch()
	cycle := func(streams int) int64 {
		for i := range streams {
			s := model.Open(discard)
			err := errors.Join(s.WriteInput(1, rows[:4]), batch.Add(s, 0, rows))
			batch.Run()
			if i%2 == 0 {
				err = errors.Join(err, s.Flush())
			}
			require.NoError(t, err)
		}
		return liveHeap()
	}
	before := cycle(10)
	require.Less(t, cycle(100_000)-before, int64(flatBytes))
	runtime.KeepAlive(batch)
}

// pulses returns a function that writes so many pulses of one hop.
func pulses(t testing.TB, s *pulse.Stream) func(n int) {
	rows := pattern(1, 4).Floats
	return func(n int) {
		for range n {
			if err := errors.Join(s.Write(rows), s.WriteInput(1, rows[:2])); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func TestMemoryIsTheSameAfterTenTimesTheInput(t *testing.T) {
	s := compile(t, stateful()).Open(discard)
	require.NoError(t, s.WriteInput(1, make([]float32, 3)), "one input stays ahead throughout")
	write := pulses(t, s)
	write(10_000)
	size, heap := len(snapshotOf(t, s)), liveHeap()
	write(90_000)
	require.Less(t, liveHeap()-heap, int64(flatBytes))
	require.Len(t, snapshotOf(t, s), size)
	require.Zero(t, testing.AllocsPerRun(3, func() { write(1000) }))
}

// BenchmarkPulseAfter times the same pulses after ever more input.
func BenchmarkPulseAfter(b *testing.B) {
	const timed = 10_000
	for _, behind := range []int{10_000, 100_000, 1_000_000} {
		b.Run(fmt.Sprint(behind), func(b *testing.B) {
			s := compile(b, stateful()).Open(discard)
			write := pulses(b, s)
			write(behind)
			snapshot := snapshotOf(b, s)
			for b.Loop() {
				require.NoError(b, s.Restore(snapshot))
				write(timed)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*timed), "ns/pulse")
		})
	}
}

func TestABatchAllocatesNothing(t *testing.T) {
	g := pulse.NewGraph()
	g.Output("y", g.Source("x", floats(1, 1, pulse.Time)).Then(tensor.Conv(tensor.Geometry{}, 1), g.Const(pattern(1, 4, 1, 3))))
	model, rows := compile(t, g), make([]float32, 5)
	batch, streams := model.NewBatch(), make([]*pulse.Stream, 2000)
	for i := range streams {
		streams[i] = model.Open(discard)
	}
	var err error
	require.Zero(t, testing.AllocsPerRun(5, func() {
		for i, s := range streams {
			err = errors.Join(err, batch.Add(s, 0, rows[:i%6]))
		}
		batch.Run()
	}))
	require.NoError(t, err)
}
