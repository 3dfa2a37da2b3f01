package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
)

func TestAPhoneLineOnAPipe(t *testing.T) {
	wideband := filepath.Join(t.TempDir(), "wideband.yaml")
	require.NoError(t, os.WriteFile(wideband, []byte("version: 1\ninputs: {x: {rate: 16000, audio: true}}\nstages: {y: {type: scale}}\noutputs: [y]\n"), 0o644))
	run := func(flags ...string) invocation {
		return invokeWith(t.Context(), t, strings.NewReader("pknpvy{vokm}"), append([]string{"run", wideband, "-"}, flags...)...)
	}
	run().fails(fault.BadFormat, "--format 'mulaw;rate=8000'", "--from csv")
	assert.Contains(t, run("--format", "mulaw").stderr, "the model's 16000 Hz is assumed")

	stated := run("--format", "mulaw;rate=8000")
	assert.Empty(t, stated.stderr)
	for _, name := range []string{"ulaw", "PCMU"} {
		assert.Equal(t, stated.succeeds(), run("--format", name+";rate=8000").succeeds())
	}
}
