package examples

import (
	"bytes"
	"context"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/embedded"
	"github.com/pulsed/pulsed/internal/testkit"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/natsio"
	"github.com/pulsed/pulsed/stream/signal"
)

func build(t *testing.T, example string) string {
	if testing.Short() {
		t.Skip("it builds a program")
	}
	program := filepath.Join(t.TempDir(), example+".exe")
	testkit.Output(t, exec.Command("go", "build", "-o", program, "./"+example))
	return program
}

func TestByHand(t *testing.T) {
	out := testkit.Output(t, exec.Command(build(t, "byhand")))
	require.Contains(t, out, "hop: 200 look-ahead: 1\n")
	// A tone of amplitude 0.5 has a level of 0.35, and the swell adds a little.
	require.Contains(t, out, "step 2: 0.36\n")
	require.Equal(t, 5, strings.Count(out, "step"))
}

func TestCustomOp(t *testing.T) {
	require.Equal(t, "from step 0 [1 8 4]\nfrom step 3 [2 1 3]\n", testkit.Output(t, exec.Command(build(t, "customop"))))
}

func TestEmbedded(t *testing.T) {
	program := exec.Command(build(t, "embedded"))
	program.Stdin = bytes.NewReader(signal.AppendF32LE(nil, testkit.Vibration()))
	require.Regexp(t, `healthy\n(.*\n)*step 5\d: imbalance\n$`, testkit.Output(t, program))
}

func TestPhoneGate(t *testing.T) {
	reader, err := signal.Open(testkit.Corpus(t, "audio", "speech.wav"), signal.ReadOptions{})
	require.NoError(t, err)
	defer reader.Close()
	const second, silence = 8000, 0xFF
	var speech []byte
	for pair := make([]float32, 2); len(speech) < 2*second; speech = append(speech, muLaw(pair[0])) {
		_, err := reader.Read(pair)
		require.NoError(t, err)
	}
	pause := bytes.Repeat([]byte{silence}, 3*second)

	program := exec.Command(build(t, "phonegate"))
	program.Env = append(os.Environ(), "PULSE_MODELS="+testkit.Corpus(t, "published"))
	program.Stdin = bytes.NewReader(slices.Concat(pause, speech, pause, speech))
	kept := []byte(testkit.Output(t, program))
	require.InDelta(t, 2*len(speech), len(kept), second/2)
	require.Equal(t, 2, bytes.Count(kept, speech[second/4:]), "each utterance passes unchanged")
}

func muLaw(sample float32) byte {
	code := byte(127 * math.Log1p(255*math.Abs(float64(sample))) / math.Log(256))
	if sample < 0 {
		code |= 0x80
	}
	return ^code
}

func TestOnNATS(t *testing.T) {
	program := build(t, "onnats")
	server, err := embedded.Start(embedded.Options{})
	require.NoError(t, err)
	defer server.Stop()
	testkit.StartUntil(t, exec.Command(program, server.URL(), "embedded/vibration.onnx"), "ready")

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	conn, err := server.Connect()
	require.NoError(t, err)
	defer conn.Close()
	reader, err := natsio.NewReader(ctx, conn, natsio.ReaderConfig{Stream: "fan"})
	require.NoError(t, err)
	defer reader.Close()
	producer, err := natsio.NewProducer(conn, natsio.ProducerConfig{Stream: "fan"})
	require.NoError(t, err)
	require.NoError(t, producer.Send(ctx, signal.AppendF32LE(nil, testkit.Vibration())))
	require.NoError(t, producer.End(ctx))

	var scores []float32
	for {
		reading, err := reader.Next(ctx)
		require.NoError(t, err)
		scores = append(scores, reading.Values...)
		if reading.Status != nil {
			require.Equal(t, stream.End, reading.Status.Event)
			break
		}
	}
	require.Len(t, scores, 100*4)
	require.Greater(t, scores[99*4+1], float32(0.8), "the last step's score for imbalance")
}

// The README's program, in a module of its own, streams a model and stays small.
func TestSeparateModule(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds a program")
	}
	root, err := filepath.Abs("..")
	require.NoError(t, err)
	read := func(name string) string {
		text, err := os.ReadFile(filepath.Join(root, name))
		require.NoError(t, err)
		return string(text)
	}
	source := regexp.MustCompile("(?s)```go\n(package main.*?)```").FindStringSubmatch(read("README.md"))[1]
	require.Less(t, strings.Count(source, "\n"), 25)

	const module = "github.com/pulsed/pulsed"
	folder := t.TempDir()
	for name, text := range map[string]string{
		"main.go": source, "go.sum": read("go.sum"), "model.onnx": read("examples/embedded/vibration.onnx"),
		"go.mod": strings.Replace(read("go.mod"), module, "daemon", 1) + "\nrequire " + module + " v0.0.0\nreplace " + module + " => " + strconv.Quote(root) + "\n",
	} {
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600))
	}
	there := func(name string, args ...string) string {
		program := exec.Command(name, args...)
		program.Dir, program.Env = folder, append(os.Environ(), "CGO_ENABLED=0")
		return testkit.Output(t, program)
	}
	program := filepath.Join(folder, "daemon.exe")
	there("go", "build", "-ldflags=-s -w", "-o", program, ".")
	require.Regexp(t, `^0 \[`, there(program))
	require.NotRegexp(t, "nats|yaml", there("go", "list", "-deps", "."))
	info, err := os.Stat(program)
	require.NoError(t, err)
	t.Logf("the program has %d bytes", info.Size())
	require.Less(t, info.Size(), int64(10e6))
}
