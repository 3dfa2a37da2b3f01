package onnx_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/onnx"
)

// TestKeras streams what tools/export_keras.py wrote: the few models that are kept here, and a whole sweep if there is one.
func TestKeras(t *testing.T) {
	eachCaseIn(t, filepath.Join("testdata", "keras"), requireExported)
	t.Run("sweep", func(t *testing.T) { eachGenerated(t, "PULSE_KERAS", requireExported) })
}

// TestPyTorchLoops streams what tools/export_loops.py wrote.
func TestPyTorchLoops(t *testing.T) {
	eachCaseIn(t, filepath.Join("testdata", "loops"), requireExported)
}

func TestALoopOfTheExportedLengthIsRefusedAlongTime(t *testing.T) {
	f, _, _ := readCase(t, filepath.Join("testdata", "keras", "gru_last.keras_fixed"))
	_, err := compile(f, onnx.Options{Axes: map[string]int{"x": 1}})
	require.ErrorContains(t, err, "export the model with a free length")
}

// inPhases runs a body on [phases, 4, steps] of [T, 4], as tf2onnx writes a dilation.
func inPhases(phases, before int, slide body) body {
	return func(m model, x string) string {
		added := m.op("Mod", m.op("Neg", m.op("Add", m.size(x, 0), before)), phases)
		padded := m.op("Pad", x, m.vector(before, 0, added, 0))
		lanes := m.op("Transpose", m.op("Reshape", padded, ints{-1, int64(phases), 4}), attrs{"perm": []int{1, 2, 0}})
		joined := m.op("Reshape", m.op("Transpose", slide(m, lanes), attrs{"perm": []int{2, 0, 1}}), ints{-1, 4})
		return m.op("Slice", joined, ints{0}, m.vector(m.op("Where", m.op("Equal", added, 0), 1_000_000_000, m.op("Neg", added))))
	}
}

// overlapAdded is tf.signal.overlap_and_add on frames of 4, with so many frames of a value put after them.
func overlapAdded(hop, added int, value float64) body {
	return func(m model, x string) string {
		parts := (4 + hop - 1) / hop
		padded := m.op("Pad", x, ints{0, 0, int64(added), int64(parts*hop - 4)}, value)
		joined := m.op("Reshape", m.op("Transpose", m.op("Reshape", padded, ints{-1, int64(parts), int64(hop)}), attrs{"perm": []int{1, 0, 2}}), ints{-1, int64(hop)})
		cut := m.op("Slice", joined, ints{0}, m.vector(m.op("Mul", m.op("Add", m.size(x, 0), added-1), parts)))
		return m.op("ReduceSum", m.op("Reshape", cut, ints{int64(parts), -1, int64(hop)}), ints{0}, attrs{"keepdims": 0})
	}
}

func TestTensorFlowSpellingsArePrompt(t *testing.T) {
	conv := call("Conv", noise(4, 4, 3), noise(4))
	for name, c := range map[string]struct {
		lookahead int64
		body      body
	}{
		"a causal convolution":   {0, inPhases(4, 8, conv)},
		"a pool":                 {0, inPhases(3, 3, call("MaxPool", attrs{"kernel_shape": []int{2}}))},
		"two with an activation": {0, inPhases(2, 8, then(then(conv, call("PRelu", noise(4, 1))), conv))},
		"padding of its own":     {0, inPhases(3, 0, call("Conv", noise(4, 4, 2), attrs{"pads": []int{1, 0}}))},
		// The rest are no dilation, and wait for whole rounds of phases.
		"a gain for each phase": {3, inPhases(4, 8, then(conv, call("Mul", noise(4, 1, 1))))},
		"mixed phases":          {3, inPhases(4, 8, then(conv, call("Softmax", attrs{"axis": 0})))},
		"overlap-add":           {3, overlapAdded(1, 4, 0)},
		"a hop that leaves a gap in the last part": {1, overlapAdded(3, 2, 0)},
	} {
		t.Run(name, func(t *testing.T) {
			f := c.body.build(18, "T", 4).file(t)
			model, err := compile(f, onnx.Options{})
			require.NoError(t, err)
			require.Equal(t, c.lookahead, model.Outputs()[0].Lookahead)
			requireLikeWhole(t, f, model, 4, 1, 2, 3, 4, 5, 6, 7, 30)
		})
	}
}

func TestASkewThatWrapsTheEndAroundIsRefused(t *testing.T) {
	for _, b := range []body{overlapAdded(1, 2, 0), overlapAdded(1, 4, 1)} {
		_, err := compile(b.build(18, "T", 4).file(t), onnx.Options{})
		require.ErrorIs(t, err, fault.NoRule)
	}
}
