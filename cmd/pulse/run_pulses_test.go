package main

import (
	"bufio"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/stream/signal"
)

// Its outputs have three rates, and its hop is 12 rows.
const unevenPipeline = `version: 1
inputs:
  sensor: {rate: 10}
stages:
  threes: {type: frames, size: 3, hop: 3}
  short: {type: mix}
  fours: {type: frames, from: sensor, size: 8, hop: 4}
  long: {type: mix}
  alarm: {type: segments, from: sensor, labels: [high], threshold: 1}
  slow: {type: segments, from: long, labels: [high], threshold: 1}
outputs: [slow, long, short, alarm]
`

func TestTheOutputIsTheSameTextForAnyPulseOrPipe(t *testing.T) {
	model, readings := scratchFile(t, "uneven.yaml", unevenPipeline), levels(700, 11)
	input := scratchFile(t, "in.csv", readings)
	for _, flags := range [][]string{nil, {"--to", "jsonl"}} {
		want := invoke(t, append([]string{"run", model, input, "--pulse", "1"}, flags...)...).succeeds()
		require.Greater(t, strings.Count(want, "\n"), 100)
		for _, pulse := range [][]string{nil, {"--pulse", "12"}, {"--pulse", "97"}} {
			require.Equal(t, want, invoke(t, append(append([]string{"run", model, input}, pulse...), flags...)...).succeeds(), pulse)
		}
		piped := invokeWith(t.Context(), t, iotest.OneByteReader(strings.NewReader(readings)), append([]string{"run", model, "-", "--from", "csv"}, flags...)...)
		require.Equal(t, want, piped.succeeds())
	}
}

func TestWhatHasArrivedOnAPipeIsWrittenAtOnce(t *testing.T) {
	input, feed := io.Pipe()
	output, screen := io.Pipe()
	root := rootCommand()
	root.SetArgs([]string{"run", scratchFile(t, "uneven.yaml", unevenPipeline), "-", "--format", "f32le"})
	root.SetIn(input)
	root.SetOut(screen)
	done := make(chan error)
	go func() { done <- root.ExecuteContext(t.Context()) }()

	// The event lies within the first hop, and the pipe stays open.
	_, err := feed.Write(signal.AppendF32LE(nil, []float32{0, 0, 0, 2, 2}))
	require.NoError(t, err)
	line, err := bufio.NewReader(output).ReadString('\n')
	require.NoError(t, err)
	require.Contains(t, line, "0.300 s  start")
	go io.Copy(io.Discard, output) //nolint:errcheck // It ends when the pipe is closed.
	_, err = feed.Write(signal.AppendF32LE(nil, make([]float32, 7)))
	require.NoError(t, err)
	feed.Close()
	require.NoError(t, <-done)
	screen.Close()
}

func TestTheRowsBeforeAFaultAreStillPrinted(t *testing.T) {
	run := invoke(t, "run", scratchFile(t, "alarm.yaml", alarmPipeline), scratchFile(t, "in.csv", levels(200, 5)+"oops\n"), "--port", "score")
	require.NotZero(t, run.status)
	require.Equal(t, 1+200, strings.Count(run.stdout, "\n"))
}
