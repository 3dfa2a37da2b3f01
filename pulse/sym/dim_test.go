package sym

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

type plain func(int64) int64

func randomDim(r *rand.Rand, depth int) (Dim, plain) {
	if depth == 0 {
		if n := int64(r.IntN(60) - 20); r.IntN(3) == 0 {
			return Const(n), func(int64) int64 { return n }
		}
		return T(), func(t int64) int64 { return t }
	}
	a, f := randomDim(r, depth-1)
	b, g := randomDim(r, r.IntN(depth))
	n := int64(r.IntN(6) + 1)
	switch r.IntN(9) {
	case 0:
		return a.Add(b), func(t int64) int64 { return f(t) + g(t) }
	case 1:
		return a.Sub(b), func(t int64) int64 { return f(t) - g(t) }
	case 2:
		return a.Times(int(n - 3)), func(t int64) int64 { return f(t) * (n - 3) }
	case 3:
		return a.Div(int(n)), func(t int64) int64 { return FloorDiv(f(t), n) }
	case 4:
		return a.Mod(int(n)), func(t int64) int64 { return f(t) - FloorDiv(f(t), n)*n }
	case 5:
		return a.Min(b), func(t int64) int64 { return min(f(t), g(t)) }
	case 6:
		return a.Max(b), func(t int64) int64 { return max(f(t), g(t)) }
	case 7:
		return Compose(a, b.Max(Const(0))), func(t int64) int64 { return f(max(g(t), 0)) }
	}
	return a.Plus(int(n * 7)), func(t int64) int64 { return f(t) + n*7 }
}

func TestArithmeticAgreesWithIntegers(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for round := range 20000 {
		d, f := randomDim(r, 1+round%5)
		require.True(t, d.Known(), "round %d", round)
		low, hasLow := Least(d)
		for i := range int64(260) {
			at := i
			if i > 200 {
				at = r.Int64N(1 << 36)
			}
			if d.At(at) != f(at) || (hasLow && f(at) < low) {
				t.Fatalf("round %d: %v at %d is %d, not %d", round, d, at, d.At(at), f(at))
			}
		}
	}
}

func TestCountBelowInvertsRunningMax(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for round := range 3000 {
		d, f := randomDim(r, 1+round%4)
		if !Grows(d) {
			continue
		}
		counts := CountBelow(RunningMax(d))
		var want int64
		for n := range int64(300) {
			for f(want) < n {
				want++
			}
			require.Equal(t, want, counts.At(n), "round %d: %v below %d", round, d, n)
		}
	}
}

func TestLeastToComeAgreesWithASearch(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	for round := range 3000 {
		d, f := randomDim(r, 1+round%4)
		if !Grows(d) {
			continue
		}
		head, period, _ := Tail(d)
		least, want := LeastToCome(d), f(head+2*period+100)
		for at := head + 2*period + 100; at >= 0; at-- {
			want = min(want, f(at))
			if at <= head+period+100 && least.At(at) != want {
				t.Fatalf("round %d: %v from %d on is at least %d, not %d", round, d, at, want, least.At(at))
			}
		}
	}
}

func TestSpellingsOfOneLengthAreEqual(t *testing.T) {
	require.True(t, T().Div(2).Div(2).Equal(T().Div(4)))
	require.True(t, T().Add(Const(5).Sub(T().Mod(5)).Mod(5)).Equal(T().CeilDiv(5).Times(5)))
	require.False(t, T().Div(2).Times(2).Equal(T()))
	require.False(t, T().Mul(T()).Known())
}

func TestLongDelaysStayCheap(t *testing.T) {
	late := T().Div(160).Plus(-1 << 24).Max(Const(0))
	require.Equal(t, int64(5), late.At(160*(1<<24+5)))
}

func TestText(t *testing.T) {
	for want, d := range map[string]Dim{
		"T-4": T().Plus(-4).Max(Const(0)), "8*((T+3)/8)": T().Plus(3).Div(8).Times(8), "T/160+1": T().Div(160).Plus(1),
		"0..4": T().Mod(5), "7": Const(7), "?": Unknown(), "160*T": T().Times(160),
	} {
		require.Equal(t, want, d.String())
	}
}
