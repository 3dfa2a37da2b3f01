package natsload_test

import (
	"bufio"
	"flag"
	"io"
	"math/rand/v2"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
)

var givenBinary = flag.String("pulse", "", "the command that the benchmarks serve with (default one built from this tree)")

// A served process is `pulse serve silero-vad` with its embedded server, watched through its metrics.
type served struct {
	b       *testing.B
	conn    *nats.Conn
	metrics string
}

func serve(b *testing.B, flags ...string) *served {
	models, binary := testkit.Corpus(b, "published"), *givenBinary
	if binary == "" {
		binary = filepath.Join(b.TempDir(), "pulse")
		require.NoError(b, exec.Command("go", "build", "-o", binary, "../../cmd/pulse").Run())
	}
	command := exec.CommandContext(b.Context(), binary,
		append([]string{"serve", "silero-vad", "--models", models, "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"}, flags...)...)
	output, err := command.StdoutPipe()
	require.NoError(b, err)
	require.NoError(b, command.Start())
	b.Cleanup(func() { _ = command.Wait() })
	ready, err := bufio.NewReader(output).ReadString('\n')
	require.NoError(b, err)
	return &served{b, servicetest.Connect(b, regexp.MustCompile(`nats://[\d.:]+`).FindString(ready)), regexp.MustCompile(`http://\S+/metrics`).FindString(ready)}
}

func (s *served) metric(name string) float64 {
	response, err := http.Get(s.metrics) //nolint:noctx // It is a benchmark's own child.
	require.NoError(s.b, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(s.b, err)
	match := regexp.MustCompile(`(?m)^` + name + `(?:{.*})? (\S+)$`).FindSubmatch(text)
	require.NotNil(s.b, match, name)
	value, err := strconv.ParseFloat(string(match[1]), 64)
	require.NoError(s.b, err)
	return value
}

func (s *served) send(id int, header nats.Header, data []byte) {
	require.NoError(s.b, s.conn.PublishMsg(&nats.Msg{Subject: "signal.s" + strconv.Itoa(id), Header: header, Data: data}))
}

// BenchmarkIdleStreams reports what 10,000 open streams add to the process, and its CPU time meanwhile.
func BenchmarkIdleStreams(b *testing.B) {
	const streams, messages, rest = 10_000, 15, 10 * time.Second
	s, data := serve(b, "--idle", "1h"), servicetest.Noise(1, 800)
	before := s.metric("process_resident_memory_bytes")
	for i := range messages * streams { // Enough for the collector to reach its usual pace.
		s.send(i%streams, nil, data)
		if i%100 == 0 {
			time.Sleep(10 * time.Millisecond)
		}
	}
	time.Sleep(time.Second)
	require.EqualValues(b, streams, s.metric("pulse_streams"))
	cpu := s.metric("process_cpu_seconds_total")
	time.Sleep(rest)
	b.ReportMetric(100*(s.metric("process_cpu_seconds_total")-cpu)/rest.Seconds(), "%CPU")
	b.ReportMetric((s.metric("process_resident_memory_bytes")-before)/1e6, "MB-added")
}

// BenchmarkSoak plays 200 real-time streams for ten minutes. Each lasts about two seconds, in one of
// three formats, and then ends, restarts, fails or falls silent. It logs each minute's memory.
func BenchmarkSoak(b *testing.B) {
	const lanes, period, minutes = 200, 32 * time.Millisecond, 10
	b.Setenv("GOGC", "100") // The service's own floor under its heap would hide a slow leak.
	s, data, random := serve(b, "--idle", "2s"), servicetest.Noise(1, 1536), rand.New(rand.NewPCG(1, 1))
	formats := []struct {
		name  string
		bytes int
	}{{"s16le", 1024}, {"mulaw;rate=8000", 256}, {"s16le;rate=48000", 3072}}
	endings := []nats.Header{{"Pulse-End": {"1"}}, {"Pulse-Start": {"1"}}, {"Pulse-Offset": {"x"}}, nil}
	ids, opened, ticks := random.Perm(lanes), lanes, time.Tick(period)
	var heaps, goroutines []float64
	for minute := range minutes {
		for range time.Minute / period {
			<-ticks
			for lane, id := range ids {
				format := formats[id%len(formats)]
				s.send(id, nats.Header{"Pulse-Format": {format.name}}, data[:format.bytes])
				if random.IntN(60) == 0 {
					s.send(id, endings[random.IntN(len(endings))], nil)
					ids[lane], opened = opened, opened+1
				}
			}
		}
		// The collector's goal is twice the heap that was live, with none of the garbage since.
		heaps, goroutines = append(heaps, s.metric("go_memstats_next_gc_bytes")/2e6), append(goroutines, s.metric("go_goroutines"))
		b.Logf("minute %2d: %6d streams so far, %3.0f open, live heap %.1f MB, resident %.0f MB, %.0f goroutines",
			minute+1, opened, s.metric("pulse_streams"), heaps[minute], s.metric("process_resident_memory_bytes")/1e6, goroutines[minute])
	}
	for unit, values := range map[string][]float64{"MB-heap-growth": heaps, "goroutine-growth": goroutines} {
		b.ReportMetric(slices.Min(values[minutes/2:])-slices.Min(values[:minutes/2]), unit)
	}
}
