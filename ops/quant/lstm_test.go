package quant_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/ops/quant"
	"github.com/pulsed/pulsed/pulse"
)

// The last step's number times the input's elements is past 32 bits.
func TestAnLSTMReadsEveryStepOfALongInput(t *testing.T) {
	const steps, inputs = 3000, 256
	g, format := pulse.NewGraph(), quant.Weights{Scales: slices.Repeat([]float32{1}, 4), Zeros: make([]int32, 4)}
	w := pulse.NewTensor(pulse.Int8, 4, inputs)
	w.Bytes = slices.Repeat([]byte{1}, w.Len())
	state := g.Const(pulse.NewTensor(pulse.Float32, 1, 1))
	g.Output("y", g.AddAll(quant.LSTM(false, format, format),
		g.Source("x", pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(pulse.Time, 1, inputs)}),
		g.Const(w), g.Const(pulse.NewTensor(pulse.Int8, 4, 1)), g.Const(pulse.NewTensor(pulse.Float32, 8)), state, state)[0])
	x := pulse.NewTensor(pulse.Float32, steps, 1, inputs)
	x.Floats[x.Len()-1] = 100 // It opens every gate, so the output is tanh(1).
	out, err := g.Eval(map[string]*pulse.Tensor{"x": x})
	require.NoError(t, err)
	require.InDeltaSlice(t, []float32{0, 0.7616}, out["y"].Floats[steps-2:], 1e-4)
}
