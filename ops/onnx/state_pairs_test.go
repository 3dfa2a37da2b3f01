package onnx_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit"
	"github.com/pulsed/pulsed/ops/onnx"
)

func TestLikelyStatePairs(t *testing.T) {
	// Each output is "name:input", computed from the signal and that input. All have one shape.
	for outputs, want := range map[string]map[string]string{
		"hn:h0 cn:c0": {"hn": "h0", "cn": "c0"},
		"present.1.key:past.1.key present.0.key:past.0.key": {"present.0.key": "past.0.key", "present.1.key": "past.1.key"},
		"memOut:memIn":                                             {"memOut": "memIn"},
		"Identity_1:input_3 Identity_2:input_2":                    {"Identity_1": "input_3", "Identity_2": "input_2"},
		"encoded_lengths:length":                                   {},
		"out_lens:x_lens 57:hidden":                                {"57": "hidden"},
		"output_lengths:lengths new_processed_lens:processed_lens": {"new_processed_lens": "processed_lens"},
		"encoded_lengths:cache_len cache_next_len:cache_len":       {"cache_next_len": "cache_len"},
		"embedding:speaker":                                        {},
		"y1:speaker":                                               {},
	} {
		m, inputs := newModel(18), map[string]bool{}
		m.Output("scores", m.Input("x", 4), 4)
		for output := range strings.FieldsSeq(outputs) {
			name, input, _ := strings.Cut(output, ":")
			if !inputs[input] {
				inputs[m.Input(input, 4)] = true
			}
			m.Output(name, m.op("Add", "x", input), 4)
		}
		assert.Equal(t, want, m.file(t).LikelyCarry(), outputs)
	}
}

func TestASecondSignalIsNoState(t *testing.T) {
	m := newModel(18)
	m.Output("clean", m.op("Sub", m.Input("mic", "T"), m.Input("echo", "T")), "T")
	m.Output("echo_out", m.op("Neg", "echo"), "T")
	require.Empty(t, m.file(t).LikelyCarry())
}

func TestStatePairsOfPublishedModels(t *testing.T) {
	for path, want := range map[string]map[string]string{
		"published/silero-vad/silero_vad.onnx": {"stateN": "state"},
		"published/dtln/model_1.onnx":          {"tf_op_layer_stack_2": "input_3"},
		"published/gtcrn/gtcrn.onnx":           {"conv_cache_out": "conv_cache", "tra_cache_out": "tra_cache", "inter_cache_out": "inter_cache"},
		"field/carried_offset/model.onnx":      {"offset_next": "offset", "cache_next": "cache"},
		"field/lengths_are_not_state/model.onnx": {
			"cache_last_channel_next": "cache_last_channel", "cache_last_time_next": "cache_last_time", "cache_last_channel_len_next": "cache_last_channel_len",
		},
	} {
		folder, name, _ := strings.Cut(path, "/")
		f, err := onnx.Read(filepath.Join(testkit.Corpus(t, folder), name))
		require.NoError(t, err)
		assert.Equal(t, want, f.LikelyCarry(), path)
	}
}
