package pipeline

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/onnxtest"
	"github.com/pulsed/pulsed/pulse"
)

func recurrentModel(op string, gates int) string {
	m := &onnxtest.Model{}
	weights := func(shape ...int) string {
		x := pulse.NewTensor(pulse.Float32, shape...)
		for i := range x.Floats {
			x.Floats[i] = float32(math.Sin(float64(3*i + len(shape))))
		}
		return m.Const(x)
	}
	m.Output("h", m.Op(op, onnxtest.Attrs{"hidden_size": 2}, m.Input("x", "T", 1, 1),
		weights(1, 2*gates, 1), weights(1, 2*gates, 2), weights(1, 4*gates)), "T", 1, 1, 2)
	return string(m.Bytes())
}

func TestAResetRestartsTheLayersOfASequenceModel(t *testing.T) {
	x := values{1, -1, 0.5, 0.2, -0.3, 0.9, 0.4, -0.7}
	for op, gates := range map[string]int{"RNN": 1, "GRU": 3, "LSTM": 4} {
		load := func(more string) *Pipeline {
			f := small("", "y: {type: model, file: layer.onnx"+more+"}")
			f["layer.onnx"] = recurrentModel(op, gates)
			return f.mustLoad(t, Options{})
		}
		plain, resetting := load(""), load(", reset_every: 3")
		var want values
		for part := range slices.Chunk(x, 3) {
			want = append(want, run(t, plain, part, every(1)).rows["y"].Floats...)
		}
		require.NotEqual(t, want, run(t, plain, x, every(1)).rows["y"].Floats)
		assertRows(t, want, run(t, resetting, x, every(5)).rows["y"])
		assertRows(t, want, runRestoring(t, resetting, resetting, x, 1).rows["y"])
		whole, err := resetting.Graph.Eval(map[string]*pulse.Tensor{"x": pulse.Floats(x, len(x))})
		require.NoError(t, err)
		assertRows(t, want, whole["y"])
	}
	_, err := small("channels: 3", "y: {type: model, file: sum.onnx, reset_every: 3}").load(t, Options{})
	assert.ErrorContains(t, err, "found no RNN, GRU or LSTM")
}
