package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit"
	"github.com/pulsed/pulsed/internal/testkit/streamtest"
)

func TestRunMatchesTheExportedModels(t *testing.T) {
	var cases map[string]struct{ Streamable bool }
	require.NoError(t, json.Unmarshal([]byte(textOf(t, testkit.Corpus(t, "exported", "cases.json"))), &cases))
	require.NotEmpty(t, cases)
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			model, input := testkit.Corpus(t, "exported", name, "model.onnx"), testkit.Corpus(t, "exported", name, "input.npz")
			want := arraysOf(t, testkit.Corpus(t, "exported", name, "expected.npz"))
			if !c.Streamable {
				invoke(t, "run", model, input).fails(fault.Unbounded)
				require.NoError(t, streamtest.Close(want, runToArrays(t, model, input, "--whole")))
				return
			}
			first := runToArrays(t, model, input, "--pulse=1")
			require.NoError(t, streamtest.Close(want, first))
			require.NoError(t, streamtest.Identical(first, runToArrays(t, model, input, "--pulse=13")))
			require.NoError(t, streamtest.Identical(first, runToArrays(t, model, input, "--pulse=500")))
		})
	}
}

func TestWholeMatchesTheOperatorCases(t *testing.T) {
	cases, err := filepath.Glob(testkit.Corpus(t, "onnx-node", "*", "model.onnx"))
	require.NoError(t, err)
	require.NotEmpty(t, cases)
	for _, model := range cases {
		folder := filepath.Dir(model)
		t.Run(filepath.Base(folder), func(t *testing.T) {
			got := runToArrays(t, model, filepath.Join(folder, "input.npz"), "--whole")
			require.NoError(t, streamtest.Close(arraysOf(t, filepath.Join(folder, "expected.npz")), got))
		})
	}
}

func TestSpeechDecisionsSurviveConversion(t *testing.T) {
	speech, models := testkit.Corpus(t, "audio", "speech.wav"), testkit.Corpus(t, "published")
	if _, err := exec.LookPath("sox"); err != nil {
		t.Skip("sox is not installed")
	}
	want := runToArrays(t, "silero-vad", speech, "--models", models)["speech"].Floats
	for name, form := range map[string]string{"stereo.flac": "-r 44100 -c 2", "stereo.wav": "-r 44100 -c 2", "float.wav": "-r 48000 -e float -b 32"} {
		converted := scratchPath(t, name)
		sox := exec.Command("sox", append(append([]string{"-R", "-V1", speech}, strings.Fields(form)...), converted)...)
		sox.Stderr = os.Stderr
		require.NoError(t, sox.Run())
		got, same := runToArrays(t, "silero-vad", converted, "--models", models)["speech"].Floats, 0
		require.Len(t, got, len(want))
		for i := range want {
			if (got[i] >= 0.5) == (want[i] >= 0.5) {
				same++
			}
		}
		t.Logf("%s: %d of %d decisions are the same", name, same, len(want))
		require.GreaterOrEqual(t, float64(same), 0.97*float64(len(want)), name)
	}
}
