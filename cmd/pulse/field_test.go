package main

import (
	"encoding/json"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit"
	"github.com/pulsed/pulsed/internal/testkit/streamtest"
)

// These mark, in the corpus's list, the models that invite a wrong result with exit code 0, and those with control flow.
const silentlyWrong, controlFlow = 8, 11

func TestFieldModelsAreRightOrRefused(t *testing.T) {
	var cases map[string]struct {
		Flags  []string
		MustBe string `json:"must_be"`
		Issue  int
	}
	require.NoError(t, json.Unmarshal([]byte(textOf(t, testkit.Corpus(t, "field", "cases.json"))), &cases))
	require.NotEmpty(t, cases)
	for name, c := range cases {
		if c.Issue != silentlyWrong && c.Issue != controlFlow {
			continue
		}
		folder := testkit.Corpus(t, "field", name)
		for _, size := range []string{"1", "37"} {
			t.Run(name+"/"+size, func(t *testing.T) {
				output := scratchPath(t, "output.npz")
				args := []string{"run", filepath.Join(folder, "model.onnx"), filepath.Join(folder, "input.npz"), "-o", output, "--pulse", size}
				run := invoke(t, append(args, c.Flags...)...)
				if run.status != 0 && c.MustBe == "equal or refused" {
					require.Regexp(t, `pulse: \w+\.\w+: .*(node|input) "`, run.stderr)
					require.NotContains(t, run.stderr, string(fault.Internal))
					require.NoFileExists(t, output)
					return
				}
				run.succeeds()
				require.NoError(t, streamtest.Close(arraysOf(t, filepath.Join(folder, "expected.npz")), arraysOf(t, output)))
			})
		}
	}
}
