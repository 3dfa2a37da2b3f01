package pulse_test

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

var update = flag.Bool("update", false, "rewrite the golden text in testdata")

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func floats(sizes ...int) pulse.Fact {
	return pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(sizes...)}
}

// pattern returns values in [-0.5, 0.5] that are the same on every platform.
func pattern(seed int, shape ...int) *pulse.Tensor {
	x := pulse.NewTensor(pulse.Float32, shape...)
	for i := range x.Floats {
		x.Floats[i] = float32((i%101*(i%103)+7*i+13*seed)%65-32) / 64
	}
	return x
}

func compile(t testing.TB, g *pulse.Graph) *pulse.Model {
	t.Helper()
	model, err := ops.Compile(g)
	require.NoError(t, err)
	return model
}

func requireCode(t testing.TB, err error, code pulse.Code, mentions ...string) {
	t.Helper()
	require.ErrorIs(t, err, code)
	for _, text := range mentions {
		require.ErrorContains(t, err, text)
	}
}

// requireStreams checks that g streams to what it evaluates to, and returns that.
func requireStreams(t *testing.T, g *pulse.Graph, inputs streamtest.Tensors) streamtest.Tensors {
	t.Helper()
	want, err := g.Eval(inputs)
	require.NoError(t, err)
	for _, size := range []int{1, 3, 1000} {
		got, err := streamtest.Run(compile(t, g), inputs, size)
		require.NoError(t, err)
		require.NoError(t, streamtest.Close(want, got))
	}
	return want
}

func requireGolden(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join("testdata", name)
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(got), 0o644))
	}
	want, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, string(want), got, "if the change is meant, run the test with -update")
}

// stateful has every kind of state: narrow and wide queues, carried values, a stepper's own, and
// rows that wait for a second input. testdata/v1.snapshot is of this graph, so it must not change.
func stateful() *pulse.Graph {
	g := pulse.NewGraph()
	x, gain := g.Source("x", floats(1, 2, pulse.Time)), g.Source("gain", floats(pulse.Time))
	g.Label("narrow")
	x = x.Then(tensor.Mul(), gain).Then(tensor.Conv(tensor.Geometry{Strides: []int{2}, Pads: []int{2, 1}}, 1), g.Const(pattern(1, 16, 2, 4)))
	g.Label("wide")
	x = x.Then(tensor.Conv(tensor.Geometry{Dilations: []int{2}, Pads: []int{2, 2}}, 1), g.Const(pattern(2, 3, 16, 3))).Then(tensor.MoveAxis(2, 0))
	g.Label("lstm")
	state := g.Const(pattern(3, 1, 4))
	x = x.Then(tensor.LSTM(false), g.Const(pattern(4, 16, 3)), g.Const(pattern(5, 16, 4)), g.Const(pattern(6, 32)), state, state)
	g.Label("sum")
	g.Output("y", x.Then(tensor.CumSum(0, false, false)))
	g.Output("position", g.Add(tensor.Range(x.Shape[0])))
	return g
}

func statefulInputs(length int) streamtest.Tensors {
	return streamtest.Tensors{"x": pattern(7, 1, 2, length), "gain": pattern(8, length)}
}
