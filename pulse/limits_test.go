package pulse_test

import (
	"fmt"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

func allocatedBy(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestLimitsRefuseBeforeAllocating(t *testing.T) {
	const typing, planning = "typing.too_large", "planning.too_large"
	none, manyAxes := pulse.Size(0), slices.Repeat([]int{1}, limit.Rank+1)
	spread := func(x *pulse.Wire, sizes ...int) *pulse.Wire { return x.Then(tensor.Expand(pulse.Sizes(sizes...)...)) }
	for name, c := range map[string]struct {
		code  pulse.Code
		build func(g *pulse.Graph, x *pulse.Wire) *pulse.Wire // x is [1, 1, T]
	}{
		"axes of a source":   {typing, func(g *pulse.Graph, _ *pulse.Wire) *pulse.Wire { return g.Source("z", floats(manyAxes...)) }},
		"axes of a constant": {typing, func(g *pulse.Graph, _ *pulse.Wire) *pulse.Wire { return g.Const(pattern(1, manyAxes...)) }},
		"axes of a result":   {typing, func(_ *pulse.Graph, x *pulse.Wire) *pulse.Wire { return spread(x, manyAxes...) }},
		"elements declared": {typing, func(g *pulse.Graph, x *pulse.Wire) *pulse.Wire {
			g.Declare(x, floats(1<<30, 1<<30, pulse.Time))
			return x
		}},
		"elements of a fold": {typing, func(g *pulse.Graph, _ *pulse.Wire) *pulse.Wire { return spread(g.Scalar(1), 1<<30, 1<<30, 1<<30) }},
		"bytes of a fold": {typing, func(g *pulse.Graph, _ *pulse.Wire) *pulse.Wire {
			return g.Add(tensor.Range(pulse.Size(limit.Elements)))
		}},
		"work of a fold": {typing, func(g *pulse.Graph, _ *pulse.Wire) *pulse.Wire {
			long := spread(g.Scalar(1), 1, 1, 1<<18)
			return long.Then(tensor.Conv(tensor.Geometry{}, 1), long.Then(tensor.Slice(2, 0, 1<<17, 1)))
		}},
		"one row": {planning, func(_ *pulse.Graph, x *pulse.Wire) *pulse.Wire { return spread(x, limit.WireElements+1, 1) }},
		"all rows": {planning, func(_ *pulse.Graph, x *pulse.Wire) *pulse.Wire {
			x = spread(x, limit.WireElements, 1)
			for range limit.PlannedElements / limit.WireElements {
				x = x.Then(tensor.Tanh())
			}
			return x
		}},
		"taps of a row": {planning, func(_ *pulse.Graph, x *pulse.Wire) *pulse.Wire {
			return spread(x.Then(tensor.Unsqueeze(3)), 1<<15).Then(tensor.MaxPool([]int{1, 1 << 14}, tensor.Geometry{}))
		}},
		"patches of a row": {planning, func(_ *pulse.Graph, x *pulse.Wire) *pulse.Wire {
			x = spread(x.Then(tensor.Unsqueeze(3)), 1<<8, 1, 1<<10)
			weights := x.Then(tensor.Slice(2, 0, 1, 1)).Then(tensor.Slice(3, 0, 1<<9, 1))
			return x.Then(tensor.Conv(tensor.Geometry{}, 1), weights)
		}},
		"state": {planning, func(_ *pulse.Graph, x *pulse.Wire) *pulse.Wire {
			return x.Then(tensor.MaxPool([]int{2}, tensor.Geometry{Dilations: []int{limit.StateBytes / 4 * 3 / 2}}))
		}},
		"state in many parts": {planning, func(_ *pulse.Graph, x *pulse.Wire) *pulse.Wire {
			for range 5 {
				x = x.Then(tensor.MaxPool([]int{2}, tensor.Geometry{Dilations: []int{limit.StateBytes / 16}}))
			}
			return x
		}},
		"scratch of a flush": {planning, func(_ *pulse.Graph, x *pulse.Wire) *pulse.Wire {
			return spread(x, 64, 1).Then(tensor.Pad(2, none, pulse.Size(1<<27), tensor.PadConstant))
		}},
		"hop": {planning, func(_ *pulse.Graph, x *pulse.Wire) *pulse.Wire { return x.Then(tensor.Slice(2, 0, tensor.End, 1<<25)) }},
	} {
		t.Run(name, func(t *testing.T) {
			var err error
			allocated := allocatedBy(func() {
				g := pulse.NewGraph()
				g.Output("y", c.build(g, g.Source("x", floats(1, 1, pulse.Time))))
				_, err = ops.Compile(g)
			})
			requireCode(t, err, c.code)
			require.Less(t, allocated, uint64(16<<20))
		})
	}
}

func TestTooManyAddressesAreRefusedBeforeTheyAreListed(t *testing.T) {
	const parts, channels, taps = 260, 6, 512 // Each part is a run of channels, with an address for each tap.
	g := pulse.NewGraph()
	runs := []*pulse.Wire{g.Source("x", floats(pulse.Time, 2*taps-1, channels))}
	for len(runs) < parts {
		runs = append(runs, runs[len(runs)-1].Then(tensor.Tanh()))
	}
	x := g.Add(tensor.Concat(2), runs...).Then(tensor.Transpose(0, 2, 1))
	g.Output("y", x.Then(tensor.Conv(tensor.Geometry{}, 1), g.Const(pattern(1, 1, parts*channels, taps))))
	var err error
	allocated := allocatedBy(func() { _, err = ops.Compile(g) })
	requireCode(t, err, "planning.too_large")
	require.ErrorContains(t, err, "addresses")
	require.Less(t, allocated, uint64(limit.Addresses), "each takes eight bytes")
}

func TestAnInputCannotRunAheadWithoutBound(t *testing.T) {
	s, half := compile(t, stateful()).Open(discard), make([]float32, limit.AheadBytes/8)
	require.NoError(t, s.Write(half))
	require.NoError(t, s.Write(half))
	var err error
	require.Less(t, allocatedBy(func() { err = s.Write(half) }), uint64(1<<20))
	requireCode(t, err, "input.ahead", `"x"`)
	require.NoError(t, s.WriteInput(1, half[:1]))
	require.NoError(t, s.Write(half[:2]), "the stream goes on once the other input has")
}

// BenchmarkLoad builds and compiles long graphs. The time per node should not grow with their length.
func BenchmarkLoad(b *testing.B) {
	weights, cell := pattern(1, 4, 4, 2), pattern(2, 12, 4)
	convolve := func(x *pulse.Wire, pads ...int) *pulse.Wire {
		return x.Then(tensor.Conv(tensor.Geometry{Pads: pads}, 1), x.Graph().Const(weights))
	}
	for _, kind := range []struct {
		name  string
		nodes int
		link  func(g *pulse.Graph, first, x *pulse.Wire, i int) *pulse.Wire
	}{
		{"elementwise", 2, func(g *pulse.Graph, _, x *pulse.Wire, i int) *pulse.Wire {
			return x.Then(tensor.Add(), g.Scalar(float32(i))).Then(tensor.Tanh())
		}},
		{"views", 1, func(_ *pulse.Graph, _, x *pulse.Wire, _ int) *pulse.Wire { return x.Then(tensor.Transpose(1, 0, 2)) }},
		{"causal", 2, func(_ *pulse.Graph, _, x *pulse.Wire, _ int) *pulse.Wire {
			return convolve(x, 1, 0).Then(tensor.Relu())
		}},
		{"unpadded", 1, func(_ *pulse.Graph, _, x *pulse.Wire, _ int) *pulse.Wire { return convolve(x) }},
		{"residual", 2, func(_ *pulse.Graph, _, x *pulse.Wire, _ int) *pulse.Wire {
			return convolve(x, 0, 1).Then(tensor.Add(), x)
		}},
		{"recurrent", 3, func(g *pulse.Graph, _, x *pulse.Wire, _ int) *pulse.Wire {
			h := x.Then(tensor.MoveAxis(2, 0)).Then(tensor.GRU(false), g.Const(cell), g.Const(cell), g.Const(pattern(3, 24)), g.Const(pattern(4, 1, 4)))
			return h.Then(tensor.MoveAxis(0, 2))
		}},
		{"fan", 3, func(g *pulse.Graph, first, x *pulse.Wire, i int) *pulse.Wire {
			return first.Then(tensor.Mul(), g.Scalar(float32(i))).Then(tensor.Tanh()).Then(tensor.Add(), x)
		}},
		{"branches", 2, func(g *pulse.Graph, first, x *pulse.Wire, i int) *pulse.Wire {
			return first.Then(tensor.Conv(tensor.Geometry{Pads: []int{1, 0}}, 1), g.Const(pattern(i, 4, 4, 2))).Then(tensor.Add(), x)
		}},
		{"masks", 4, func(g *pulse.Graph, _, x *pulse.Wire, i int) *pulse.Wire {
			return x.Then(tensor.Pad(1, pulse.Size(1), pulse.Size(0).Plus(-1), tensor.PadConstant)).Then(tensor.Elementwise("Greater"), g.Scalar(float32(i))).Then(tensor.Where(), x, x.Then(tensor.Tanh()))
		}},
		{"outputs", 1, func(g *pulse.Graph, _, x *pulse.Wire, i int) *pulse.Wire {
			g.Output(fmt.Sprint(i), x)
			return x.Then(tensor.Tanh())
		}},
	} {
		for _, nodes := range []int{1000, 10_000, 50_000} {
			b.Run(fmt.Sprint(kind.name, "/", nodes), func(b *testing.B) {
				for b.Loop() {
					g := pulse.NewGraph()
					first := g.Source("x", floats(1, 4, pulse.Time))
					x := first
					for i := range nodes / kind.nodes {
						x = kind.link(g, first, x, i)
					}
					g.Output("y", x)
					compile(b, g)
				}
				b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*nodes), "µs/node")
			})
		}
	}
}
