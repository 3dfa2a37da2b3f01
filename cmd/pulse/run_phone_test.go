package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/signal"
)

func TestAPhoneLineOnAPipe(t *testing.T) {
	wideband := filepath.Join(t.TempDir(), "wideband.yaml")
	require.NoError(t, os.WriteFile(wideband, []byte("version: 1\ninputs: {x: {rate: 16000, audio: true}}\nstages: {y: {type: scale}}\noutputs: [y]\n"), 0o644))
	run := func(flags ...string) invocation {
		return invokeWith(t.Context(), t, strings.NewReader("pknpvy{vokm}"), append([]string{"run", wideband, "-"}, flags...)...)
	}
	run().fails(fault.BadFormat, "--format 'mulaw;rate=8000'", "--columns")
	run("--format", "mulaw").fails(fault.BadFormat, "'mulaw;rate=8000'")
	run("--format", "alaw;rate=16000").succeeds()

	stated := run("--format", "mulaw;rate=8000")
	assert.Empty(t, stated.stderr)
	for _, name := range []string{"ulaw", "PCMU"} {
		assert.Equal(t, stated.succeeds(), run("--format", name+";rate=8000").succeeds())
	}
}

func TestOnePartyOfAStereoCall(t *testing.T) {
	folder := t.TempDir()
	mono, call := filepath.Join(folder, "mono.yaml"), filepath.Join(folder, "call.wav")
	require.NoError(t, os.WriteFile(mono, []byte("version: 1\ninputs: {x: {rate: 8000, audio: true}}\nstages: {y: {type: scale}}\noutputs: [y]\n"), 0o644))
	samples := []float32{0.25, 0.75}
	wav, err := signal.Create(call, signal.WriteOptions{Shape: []int{2}, Rate: 8000})
	require.NoError(t, err)
	require.NoError(t, wav.Write(samples))
	require.NoError(t, wav.Commit())
	run := func(input string, flags ...string) invocation {
		return invokeWith(t.Context(), t, bytes.NewReader(signal.AppendF32LE(nil, samples)), append([]string{"run", mono, input}, flags...)...)
	}
	assert.Equal(t, "time_s,y\n0,0.5\n", run(call).succeeds())
	assert.Equal(t, "time_s,y\n0,0.75\n", run(call, "--columns", "2").succeeds())
	assert.Equal(t, "time_s,y\n0,0.25\n", run("-", "--columns", "1", "--format", "f32le;channels=2").succeeds())
	run(call, "--columns", "3").fails(fault.UnknownName, "from 1 to 2")
	run(call, "--columns", "left").fails(fault.UnknownName, `"left"`)
	assert.Contains(t, run(call, "--format", "alaw").stderr, "the format alaw is ignored")
}

func TestSoundInAnArrayOfAnotherScaleOrLayout(t *testing.T) {
	mono := scratchFile(t, "mono.yaml", "version: 1\ninputs: {x: {rate: 8000, audio: true}}\nstages: {y: {type: scale}}\noutputs: [y]\n")
	npy := func(x *pulse.Tensor) string {
		path := scratchPath(t, "sound.npy")
		require.NoError(t, signal.WriteNPY(path, x))
		return path
	}
	assert.Empty(t, invoke(t, "run", mono, npy(pulse.Floats([]float32{0, -1.5, 1}))).stderr)
	integers := pulse.Ints([]int64{0, -9000, 300})
	for _, path := range []string{npy(integers), scratchArrays(t, arrays{"x": integers}), scratchFile(t, "sound.csv", "x\n0\n-9000\n300\n")} {
		invoke(t, "run", mono, path).fails(fault.BadScale, "-9000", "divide 16-bit samples by 32768", "--override x.audio=false")
		assert.Contains(t, invoke(t, "run", mono, path, "--override", "x.audio=false").succeeds(), "-9000")
	}
	invoke(t, "run", mono, npy(noiseOf(1, 400))).fails(fault.InputShape, "first axis")
	invoke(t, "run", mono, npy(noiseOf(400, 2))).succeeds()
}
