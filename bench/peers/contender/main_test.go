package main

import (
	"bytes"
	"encoding/json"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/onnxtest"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/signal"
)

func TestEachRequestGetsItsAnswer(t *testing.T) {
	var m onnxtest.Model
	m.Output("y", m.Op("Conv", onnxtest.Attrs{"pads": []int{0, 1}}, m.Input("x", 1, 1, "T"), m.Const(pulse.Floats([]float32{1, 10}, 1, 1, 2))))
	model, input, output := m.Write(t), filepath.Join(t.TempDir(), "in.npy"), filepath.Join(t.TempDir(), "out.npz")
	require.NoError(t, signal.WriteNPY(input, pulse.Floats([]float32{1, 2, 3})))

	var in, out bytes.Buffer
	tasks := [][2]string{{"describe", "tier"}, {"measure", "ns_per_pulse"}, {"whole", "ns"}, {"load", "ns"}, {"product", "ns"}, {"read", "ns"}, {"work", "multiply_adds"}, {"dance", "error"}, {"outputs", ""}}
	tasks = append(tasks, [2]string{"peak", "per_second"}, [2]string{"product", "ns"})
	for i, task := range tasks {
		require.NoError(t, json.NewEncoder(&in).Encode(map[string]any{
			"task": task[0], "model": model, "input": input, "output": output, "pulse": 2, "pulses": 5, "shape": []int{2, 3, 4}, "bytes": 4096,
			"int8": i >= len(tasks)-2,
		}))
	}
	require.NoError(t, serve(&in, &out))
	answers := json.NewDecoder(&out)
	for _, task := range tasks {
		var answer map[string]any
		require.NoError(t, answers.Decode(&answer))
		if task[1] != "" {
			assert.Contains(t, answer, task[1])
		}
	}
	arrays, err := signal.ReadNPZ(output)
	require.NoError(t, err)
	assert.Equal(t, []float32{21, 32, 3}, arrays["y"].Floats, "the last step needs the flush")
}
