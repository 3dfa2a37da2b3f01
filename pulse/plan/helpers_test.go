package plan

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/pulse/sym"
)

var everyStep = Timing{sym.T(), sym.T()}

// planned returns the plan of a function from a row of n floats to another row.
func planned(t *testing.T, n int, f func(b *Builder, x View) View) *Model {
	b := NewBuilder()
	y := f(b, b.Input(Port{Timing: everyStep, Name: "x"}, n, wordBytes))
	b.Output(Port{Timing: everyStep, Name: "y", Decision: NoDecision}, y)
	m, err := b.Finish([32]byte{}, nil, nil)
	require.NoError(t, err)
	return m
}

type recorder struct {
	Stream
	words []float32
}

func (r *recorder) Emit(_ int, _ int64, _ int, words []float32) { r.words = append(r.words, words...) }

func open(m *Model) *recorder {
	r := &recorder{}
	r.Init(m, r)
	return r
}

func run(t *testing.T, m *Model, rows []float32) []float32 {
	r := open(m)
	require.NoError(t, r.Write(0, rows))
	require.NoError(t, r.Flush())
	return r.words
}

func kernelsOf(m *Model) (names []string) {
	for _, s := range m.Steps() {
		names = append(names, s.Kernel)
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "output" })
}

// wholeNumbers are small, so that sums of their products are exact in any order.
func wholeNumbers(r *rand.Rand, n int) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(r.IntN(15) - 7)
	}
	return values
}

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

func requireSame(t *testing.T, want, got []float32, context ...any) {
	t.Helper()
	require.Len(t, got, len(want), context...)
	if !slices.Equal(want, got) {
		require.Equal(t, want[:min(len(want), 200)], got[:min(len(want), 200)], context...)
		require.Fail(t, "the values differ after the first 200", context...)
	}
}
