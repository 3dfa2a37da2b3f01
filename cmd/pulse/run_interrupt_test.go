//go:build unix

package main

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/cmd/internal/cli"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
)

// A process is the command as a program of its own, which a test can signal or kill.
type process struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr transcript
}

func startProcess(t *testing.T, stdin io.Reader, args ...string) *process {
	ctx, cancel := context.WithTimeout(t.Context(), servicetest.Patience)
	p := &process{Cmd: exec.CommandContext(ctx, os.Args[0], args...), t: t}
	p.Env, p.Stdin, p.Stdout, p.Stderr = append(os.Environ(), asCommand+"=1"), stdin, &p.stdout, &p.stderr
	require.NoError(t, p.Start())
	t.Cleanup(func() { cancel(); _ = p.Wait() })
	return p
}

func (p *process) wait() invocation {
	_ = p.Wait() // The status tells.
	return invocation{p.t, p.ProcessState.ExitCode(), p.stdout.String(), p.stderr.String()}
}

func (p *process) stop(with os.Signal) invocation {
	require.NoError(p.t, p.Process.Signal(with))
	return p.wait()
}

// openPipe returns a pipe that holds data, and stays open.
func openPipe(t *testing.T, data string) (read, write *os.File) {
	read, write, err := os.Pipe()
	require.NoError(t, err)
	t.Cleanup(func() { read.Close(); write.Close() })
	_, err = write.WriteString(data)
	require.NoError(t, err)
	return read, write
}

func TestAnInterruptKeepsTheOutputOfALiveInput(t *testing.T) {
	// The resampler holds the last samples back, so only a flush gives the whole output.
	const format = "--format=s16le;rate=2000"
	model, sound := halving(t, "half"), strings.Repeat("\x00\x70", 1000)
	recording := scratchFile(t, "sound.raw", sound)
	for i, name := range []string{"a.wav", "a.raw", "a.csv", "a.jsonl", "a.npy", "a.npz", "a.svg"} {
		flag := "--output"
		if name == "a.svg" {
			flag = "--plot"
		}
		want, got := scratchPath(t, name), scratchFile(t, name, "older")
		invoke(t, "run", model, recording, format, flag, want).succeeds()
		microphone, _ := openPipe(t, sound+"\x00") // with half a sample
		run := startProcess(t, microphone, "run", model, "-", format, flag, got)
		run.stdout.await(t, "trigger")
		stopped := run.stop([]os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP}[i%3])
		assert.Equal(t, cli.ExitInterrupted, stopped.status, stopped.stderr)
		assert.Contains(t, stopped.stderr, "is kept")
		assert.Equal(t, textOf(t, want), textOf(t, got), name)
	}
}

func TestASignalThatComesTwiceAtOnceKeepsTheOutput(t *testing.T) {
	output := scratchPath(t, "a.csv")
	microphone, _ := openPipe(t, strings.Repeat("\xff", 100))
	run := startProcess(t, microphone, "run", halving(t, "half"), "-", "--format=u8", "-o", output)
	run.stdout.await(t, "trigger")
	require.NoError(t, run.Process.Signal(syscall.SIGINT))
	time.Sleep(20 * time.Millisecond) // Two signals in the same instant would merge.
	_ = run.Process.Signal(syscall.SIGINT)
	assert.Contains(t, run.wait().stderr, "is kept")
	assert.Equal(t, 101, strings.Count(textOf(t, output), "\n"))
}

func TestAnInterruptKeepsTheOutputWhenItStopsTheRecorderFirst(t *testing.T) {
	model, output := halving(t, "half"), scratchPath(t, "a.csv")
	wav := textOf(t, shortWAV(t, 0.75, 0.75, 0.75, 0.75, 0.75))
	microphone, recorder := openPipe(t, wav[:len(wav)-3]) // Its header declares more than comes.
	run := startProcess(t, microphone, "run", model, "-", "-o", output)
	run.stdout.await(t, "trigger")
	require.NoError(t, recorder.Close())
	assert.Contains(t, run.stop(syscall.SIGINT).stderr, "is kept")
	assert.Equal(t, 4, strings.Count(textOf(t, output), "\n"))
}

func TestAnInterruptKeepsTheOutputWhenEventsCannotBeShown(t *testing.T) {
	model, output := scratchFile(t, "alarm.yaml", `version: 1
inputs:
  audio: {rate: 1000, audio: true}
stages:
  mean: {type: fir, taps: [0.5, 0.5]}
  loud: {type: segments, threshold: 0.7}
outputs: [mean, loud]
`), scratchPath(t, "a.csv")
	microphone, _ := openPipe(t, strings.Repeat("\xff", 1000))
	terminal, screen := openPipe(t, "")
	ctx, cancel := context.WithTimeout(t.Context(), servicetest.Patience)
	defer cancel()
	run := &process{Cmd: exec.CommandContext(ctx, os.Args[0], "run", model, "-", "--format=u8", "-o", output), t: t}
	run.Env, run.Stdin, run.Stdout, run.Stderr = append(os.Environ(), asCommand+"=1"), microphone, screen, &run.stderr
	require.NoError(t, run.Start())
	require.NoError(t, screen.Close())
	started, _ := bufio.NewReader(terminal).ReadString('\n')
	require.Contains(t, started, "start")
	require.NoError(t, terminal.Close()) // The flush ends the segment, with nobody to show that to.
	assert.Contains(t, run.stop(syscall.SIGHUP).stderr, "is kept")
	assert.Equal(t, 1001, strings.Count(textOf(t, output), "\n"))
}

func TestAnInterruptEndsANamedPipeOnAWholeLine(t *testing.T) {
	pipe, output := scratchPath(t, "sensor.csv"), scratchPath(t, "a.csv")
	require.NoError(t, syscall.Mkfifo(pipe, 0o600))
	run := startProcess(t, nil, "run", halving(t, "half"), pipe, "--whole", "-o", output)
	sensor, err := os.OpenFile(pipe, os.O_WRONLY, 0) // This waits until the model is loaded.
	require.NoError(t, err)
	defer sensor.Close()
	// More than a pipe holds, so that the command is surely reading.
	_, err = sensor.WriteString("x\n" + strings.Repeat("0.25\n", 20_000) + "0.2")
	require.NoError(t, err)
	assert.Contains(t, run.stop(syscall.SIGINT).stderr, "is kept")
	assert.Equal(t, 20_001, strings.Count(textOf(t, output), "\n"))
}

func TestAnInterruptLeavesAnOlderOutputWholeUnlessLiveInputCame(t *testing.T) {
	model := halving(t, "half")
	silent, _ := openPipe(t, "")
	long, err := os.Create(scratchFile(t, "long.raw", ""))
	require.NoError(t, err)
	defer long.Close()
	require.NoError(t, long.Truncate(1<<32))
	for name, c := range map[string]struct {
		input string
		stdin io.Reader
	}{"a file": {long.Name(), nil}, "a redirected file": {"-", long}, "a silent pipe": {"-", silent}} {
		output := scratchFile(t, "a.raw", "older")
		run := launch(t, c.stdin, "run", model, c.input, "--format=s16le", "-o", output)
		require.Eventually(t, func() bool {
			files, _ := os.ReadDir(filepath.Dir(output))
			return len(files) > 1 || c.stdin == silent
		}, servicetest.Patience, time.Millisecond)
		assert.Equal(t, cli.ExitInterrupted, run.stop().status, name)
		assert.Equal(t, "older", textOf(t, output), name)
	}
}
