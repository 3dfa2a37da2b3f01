//go:build unix

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/cmd/internal/cli"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
)

func closedPipe(t *testing.T) *os.File {
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	require.NoError(t, reader.Close())
	t.Cleanup(func() { writer.Close() })
	return writer
}

func TestAClosedPipeFailsARunAloudAndLeavesNoTemporaryFile(t *testing.T) {
	var stderr transcript
	folder := t.TempDir()
	process := exec.Command(os.Args[0], "run", scratchFile(t, "alarm.yaml", alarmPipeline), scratchFile(t, "in.csv", alarmReadings),
		"-o", filepath.Join(folder, "out.jsonl"))
	process.Env, process.Stdout, process.Stderr = append(os.Environ(), asCommand+"=1"), closedPipe(t), &stderr
	require.Error(t, process.Run())
	require.Equal(t, cli.ExitFailure, process.ProcessState.ExitCode())
	stderr.await(t, `(saving.failed): .*broken pipe`)
	left, err := os.ReadDir(folder)
	require.NoError(t, err)
	require.Empty(t, left)
}

func TestTheServiceOutlivesTheReaderOfItsLog(t *testing.T) {
	var stdout transcript
	process := exec.Command(os.Args[0], "serve", "--listen=127.0.0.1:0", "--verbose", halving(t, "half"))
	process.Env, process.Stdout, process.Stderr = append(os.Environ(), asCommand+"=1"), &stdout, closedPipe(t)
	require.NoError(t, process.Start())
	t.Cleanup(func() { _ = process.Process.Kill() })
	conn := servicetest.Connect(t, stdout.await(t, `ready: .* at (nats://[\d.:]+)`))
	require.NoError(t, conn.Publish("signal.a", make([]byte, 2))) // Its end is logged.
	require.NoError(t, conn.FlushTimeout(servicetest.Patience))
	require.NoError(t, process.Process.Signal(syscall.SIGTERM))
	require.NoError(t, process.Wait())
}
