package kernels

import (
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
)

func TestChoose(t *testing.T) {
	names := Tiers()
	assert.Equal(t, "go", names[len(names)-1])
	best, err := choose("")
	require.NoError(t, err)
	assert.Equal(t, names[0], best.name)
	for _, name := range names {
		forced, err := choose(name)
		require.NoError(t, err)
		assert.Equal(t, name, forced.name)
		plain, err := choose(name + "-nodot")
		require.NoError(t, err)
		assert.Equal(t, name, plain.name)
		assert.False(t, plain.dot)
	}

	fallback, err := choose("gox")
	assert.Equal(t, "go", fallback.name)
	require.ErrorIs(t, err, fault.BadKernels)
	assert.ErrorContains(t, err, "one of: go")
	for _, name := range names {
		assert.ErrorContains(t, err, name)
	}
}

// TestDispatch is for emulated CPUs, whose tiers are known beforehand.
func TestDispatch(t *testing.T) {
	want := os.Getenv("PULSE_TEST_TIERS")
	if want == "" {
		t.Skip("PULSE_TEST_TIERS is not set")
	}
	assert.Equal(t, strings.Fields(want), Tiers())
	assert.Equal(t, Tiers()[0], Tier())
	assert.Equal(t, Tier()+os.Getenv("PULSE_TEST_INT_SUFFIX"), IntTier())
	_, err := choose("avx512")
	assert.ErrorIs(t, err, fault.BadKernels)
}

func TestPeakIsPlausible(t *testing.T) {
	inEveryTier(t, func(t *testing.T, _ *fixture) {
		peak := Peak()
		assert.Positive(t, peak)
		assert.Less(t, peak, 1e13)
	})
}

func TestIntPeakIsPlausible(t *testing.T) {
	inEveryIntTier(t, func(t *testing.T, _ *fixture) {
		peak := IntPeak()
		assert.Positive(t, peak)
		assert.Less(t, peak, 1e14)
	})
}

func TestCallsDoNotAllocate(t *testing.T) {
	inEveryTier(t, func(t *testing.T, f *fixture) {
		m, d := PackMatrix(f.floats(64*20), []int{64}, 20, Finish{Then: Tanh}), PackDepthwise(f.floats(20), 1, 20, Finish{})
		transpose := transposition(8, 8)
		s, fft, table := NewShuffle(transpose.to, transpose.from), NewFFT(64, nil), []*float32{&f.floats(66)[0]}
		scratch := make([]float32, fft.Scratch())
		assert.Zero(t, testing.AllocsPerRun(3, func() {
			var first, second [66]float32 // These move to the heap if any argument escapes.
			dst, src := Rows{first[:], 0}, Rows{second[:], 0}
			m.Apply(dst, table, src, 1)
			d.Apply(dst, table, src, 1)
			Unary(Exp, dst, src, 1, 20)
			Binary(Add, dst, src, src, SplatB, 1, 20)
			Reduce(Max, dst.Data, src, 1, 20)
			Softmax(dst, src, 1, 20)
			Normalize(dst, src, 1, 1, 20)
			DotProducts(dst.Data, src.Data, table)
			WeightedSum(dst.Data, src.Data, table)
			LSTMCell(dst, dst.from(0, 8), src, src, 1, 8)
			GRUCell(dst, src, src, src, 1, 8)
			s.Apply(dst, src, 1)
			fft.Forward(dst, table, scratch)
			fft.Inverse(dst, table, scratch)
		}))
	})
}

func TestMatrixIsSharedBetweenGoroutines(t *testing.T) {
	inEveryTier(t, func(t *testing.T, f *fixture) {
		const rows, depth, cols = 9, 40, 70
		m := PackMatrix(f.floats(depth*cols), []int{depth}, cols, Finish{})
		src, results := addresses(Rows{f.floats(rows * depth), depth}, rows), make([][]float32, 4)
		var group sync.WaitGroup
		for i := range results {
			group.Go(func() {
				results[i] = make([]float32, rows*cols)
				m.Apply(Rows{results[i], cols}, src, Rows{}, rows)
			})
		}
		group.Wait()
		for _, result := range results[1:] {
			expectSameBits(t, "shared", result, results[0])
		}
	})
}

func TestShortSlicesPanic(t *testing.T) {
	inEveryTier(t, func(t *testing.T, f *fixture) {
		short, long := Rows{f.floats(19), 10}, Rows{f.floats(80), 40}
		m := PackMatrix(f.floats(10), []int{1}, 10, Finish{})
		assert.Panics(t, func() { Unary(Abs, short, long, 2, 10) })
		assert.Panics(t, func() { Binary(Add, long, long, short, SplatNone, 2, 10) })
		assert.Panics(t, func() { GRUCell(long, long, short, long, 2, 4) })
		assert.Panics(t, func() { m.Apply(short, addresses(long, 2), Rows{}, 2) })
		assert.Panics(t, func() { m.Apply(long, addresses(long, 1), Rows{}, 2) })
		assert.Panics(t, func() { NewFFT(16, nil).Forward(long, addresses(long, 1), short.Data) })
	})
}
