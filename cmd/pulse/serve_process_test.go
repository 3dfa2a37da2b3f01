//go:build unix

package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	ossignal "os/signal"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/natsio"
	"github.com/pulsed/pulsed/stream/signal"
)

// asCommand makes the test binary the command itself, so that a test can send it a real signal.
const asCommand = "PULSE_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
	}
	if ossignal.Ignored(syscall.SIGHUP) { // Under nohup the commands would inherit that, unless it is handled here.
		ossignal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	os.Exit(m.Run())
}

// serveProcess starts `pulse serve` with its embedded server.
func serveProcess(t *testing.T, args ...string) (process *exec.Cmd, url string) {
	var out transcript
	process = exec.Command(os.Args[0], append([]string{"serve", "--listen=127.0.0.1:0"}, args...)...)
	process.Env, process.Stdout, process.Stderr = append(os.Environ(), asCommand+"=1"), &out, &out
	require.NoError(t, process.Start())
	t.Cleanup(func() { _ = process.Process.Kill(); _ = process.Wait() })
	return process, out.await(t, `ready: .* at (nats://[\d.:]+)`)
}

func TestSIGTERMDrainsEveryStream(t *testing.T) {
	process, url := serveProcess(t, halving(t, "half"), "--idle=1h", "--max-lag=0")
	conn := servicetest.Connect(t, url)
	reader := servicetest.Reader(t, conn, natsio.ReaderConfig{})
	for i := range 20 {
		require.NoError(t, conn.Publish(fmt.Sprint("signal.", i), make([]byte, 2*5000)))
	}
	require.NoError(t, conn.FlushTimeout(servicetest.Patience))
	require.NoError(t, process.Process.Signal(syscall.SIGTERM))
	for id, heard := range servicetest.ReadEnds(t, reader, 20) {
		require.Len(t, heard.Values, 5000, id)
		require.Equal(t, []stream.Status{{Event: "end", Reason: "shutdown"}}, heard.Statuses, id)
	}
	require.NoError(t, process.Wait())
}

func TestFourSileroStreamsCutAtRandomBytes(t *testing.T) {
	want := arraysOf(t, testkit.Corpus(t, "published", "silero-vad", "expected.npz"))["speech"].Floats
	recording, err := signal.Open(testkit.Corpus(t, "audio", "speech.wav"), signal.ReadOptions{})
	require.NoError(t, err)
	defer recording.Close()
	var data []byte
	for block := make([]float32, 4096); len(data) < 2*int(recording.Frames); {
		n, err := recording.Read(block)
		require.NoError(t, err)
		data, _ = signal.AppendS16LE(data, block[:n])
	}

	_, url := serveProcess(t, "silero-vad", "--models", testkit.Corpus(t, "published"), "--idle=1h", "--max-lag=0")
	conn, random := servicetest.Connect(t, url), rand.New(rand.NewPCG(2, 6))
	reader := servicetest.Reader(t, conn, natsio.ReaderConfig{})
	var producers [4]*natsio.Producer
	var left [4][]byte
	for i := range producers {
		producers[i], err = natsio.NewProducer(conn, natsio.ProducerConfig{Stream: fmt.Sprint(i)})
		require.NoError(t, err)
		left[i] = data
	}
	for open := len(producers); open > 0; {
		i := random.IntN(len(producers))
		n := min(1+random.IntN(1000<<(2*i)), len(left[i]))
		require.NoError(t, producers[i].Send(t.Context(), left[i][:n]))
		left[i] = left[i][n:]
		if n > 0 && len(left[i]) == 0 {
			require.NoError(t, producers[i].End(t.Context()))
			open--
		}
	}

	streams := servicetest.ReadEnds(t, reader, len(producers))
	require.Len(t, streams["0"].Values, 1875)
	require.NoError(t, streamtest.Close(arrays{"speech": pulse.Floats(want)}, arrays{"speech": pulse.Floats(streams["0"].Values)}))
	require.Equal(t, []stream.Status{{Event: "end", Reason: "request"}}, streams["0"].Statuses)
	require.Positive(t, streams["0"].Events)
	for id, heard := range streams {
		require.Equal(t, streams["0"], heard, id)
	}
}
