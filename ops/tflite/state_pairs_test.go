package tflite_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/ops/tflite"
	"github.com/pulsed/pulsed/ops/tflite/internal/schema"
)

// stackedCells has two layers that are wired as LSTMs are, written out or each in a loop. All its ports have one shape.
func stackedCells(inputs []string, looped bool) *subgraph {
	s := &subgraph{}
	for _, name := range inputs {
		s.input(name, schema.Float32, 1, 4)
	}
	x, results := s.Inputs[0], []int{0}
	for layer := range 2 {
		h, c := s.Inputs[1+2*layer], s.Inputs[2+2*layer]
		if looped {
			loop := s.effect("WHILE", nil, x, h, c)
			for range loop.Inputs {
				loop.Outputs = append(loop.Outputs, s.tensor(schema.Tensor{}))
			}
			x, h, c = loop.Outputs[0], loop.Outputs[1], loop.Outputs[2]
		} else {
			gate := s.float("LOGISTIC", s.float("ADD", x, h))
			c = s.float("ADD", s.float("MUL", c, gate), gate)
			h = s.float("MUL", s.float("TANH", c), gate)
			x = h
		}
		results = append(results, h, c)
	}
	results[0] = s.float("RELU", x)
	for i, place := range results {
		s.Tensors[place].Shape = []int{1, 4}
		s.output(fmt.Sprint("StatefulPartitionedCall:", i), place)
	}
	return s
}

func TestStateIsPairedWhateverTheOrderOfPorts(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, inputs := range [][]string{
		{"audio", "h1", "c1", "h2", "c2"},
		{"x", "state_h_a", "state_c_a", "state_h_b", "state_c_b"},
		{"keras_tensor_7", "keras_tensor_8", "keras_tensor_9", "keras_tensor_10", "keras_tensor_11"},
	} {
		want := map[string]string{}
		for i, name := range inputs[1:] {
			want[fmt.Sprint("StatefulPartitionedCall:", i+1)] = name
		}
		for round := range 20 {
			s := stackedCells(inputs, round%2 == 0)
			for _, ports := range [][]int{s.Inputs, s.Outputs} {
				random.Shuffle(len(ports), func(i, j int) { ports[i], ports[j] = ports[j], ports[i] })
			}
			f, err := tflite.Parse(encode(modelOf(s)))
			require.NoError(t, err)
			require.Equal(t, want, f.LikelyCarry(), "round %d", round)
		}
	}
}
