package fixed_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/quant"
	"github.com/pulsed/pulsed/ops/quant/fixed"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

// The cases of ops/tflite hold these ops to LiteRT. The tests here are for what it does not compute.

// apply returns an op's results for lists of counts.
func apply(t *testing.T, op pulse.Op, kind pulse.DType, inputs ...[]int64) []int64 {
	t.Helper()
	g := pulse.NewGraph()
	var wires []*pulse.Wire
	for _, counts := range inputs {
		wires = append(wires, g.Const(pulse.Ints(counts)).Then(tensor.Cast(kind)))
	}
	g.Output("y", g.Add(op, wires...).Then(tensor.Cast(pulse.Int64)))
	out, err := g.Eval(nil)
	require.NoError(t, err)
	return out["y"].Ints
}

func TestValuesOutsideAFunctionsDomainSaturate(t *testing.T) {
	f := quant.Format{Type: pulse.Int8, Scale: 0.25, Zero: 10}
	divide := fixed.Binary{A: f, B: f, Out: f, Least: -100, Most: 127}.Div()
	require.Equal(t, []int64{127, -100, 10, 18}, apply(t, divide, pulse.Int8, []int64{50, -50, 10, 26}, []int64{10, 10, 10, 18}))
	require.Equal(t, []int64{10, 18}, apply(t, fixed.Root(f, f), pulse.Int8, []int64{-128, 26}))
	require.Equal(t, []int64{127, 12}, apply(t, fixed.InverseRoot(f, f), pulse.Int8, []int64{-128, 26}))
	require.Equal(t, []int64{127, 14}, apply(t, fixed.Exp(f, f), pulse.Int8, []int64{127, 10}))
}

func TestFunctionsOnTypesThatLiteRTLacksAreNearTheTruth(t *testing.T) {
	short, unsigned := quant.Format{Type: pulse.Int16, Scale: 1.0 / 4096}, quant.Format{Type: pulse.Uint8, Scale: 1.0 / 16, Zero: 100}
	for _, c := range []struct {
		op     func(from, to quant.Format) pulse.Op
		format quant.Format
		truth  func(x float64) float64
	}{
		{fixed.HardSwish, short, func(x float64) float64 { return x * min(max(x+3, 0), 6) / 6 }},
		{fixed.Elu, short, func(x float64) float64 { return max(x, math.Expm1(min(x, 0))) }},
		{fixed.Neg, unsigned, func(x float64) float64 { return -x }},
		{fixed.Abs, unsigned, math.Abs},
	} {
		var counts []int64
		for count, most := c.format.Range(); count <= most; count += 1 + most/500 {
			counts = append(counts, int64(count))
		}
		for i, got := range apply(t, c.op(c.format, c.format), c.format.Type, counts) {
			want := c.format.Count(float32(c.truth(float64(c.format.Real(int32(counts[i]))))), quant.LiteRT)
			// The straight pieces of a 16-bit curve cost a count, beside the rounding.
			require.InDelta(t, want, got, float64(c.format.Type.Size()), "%v at %d", c.format, counts[i])
		}
	}
}

func TestALongSoftmaxOfEqualValuesDoesNotOverflow(t *testing.T) {
	in, out := quant.Format{Type: pulse.Int8, Scale: 0.1}, quant.Format{Type: pulse.Int8, Scale: 1.0 / 256, Zero: -128}
	for _, share := range apply(t, fixed.Softmax(in, out, 1), pulse.Int8, make([]int64, 10000)) {
		require.EqualValues(t, -128, share)
	}
}

func TestWhatCannotBeExactAlongTimeIsRefused(t *testing.T) {
	f := quant.Format{Type: pulse.Int8, Scale: 1}
	refusal := func(op func(length pulse.Dim) pulse.Op) error {
		g := pulse.NewGraph()
		x := g.Source("x", pulse.Fact{Type: pulse.Int32, Shape: pulse.Sizes(1, pulse.Time, 1, 2)}).Then(tensor.Cast(f.Type))
		x.Then(op(x.Shape[1]))
		return g.Err()
	}
	resize := func(factor int) func(pulse.Dim) pulse.Op {
		return func(length pulse.Dim) pulse.Op {
			return fixed.Bilinear{Sizes: [2]pulse.Dim{length.Times(factor), pulse.Size(1)}}.Resize()
		}
	}
	require.NoError(t, refusal(resize(4)))
	require.ErrorContains(t, refusal(resize(3)), "small power of two")
	require.ErrorIs(t, refusal(func(pulse.Dim) pulse.Op { return fixed.Mean(f, f, []int{1}) }), fault.Unbounded)
}
