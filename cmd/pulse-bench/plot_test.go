package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/bench"
	"github.com/pulsed/pulsed/cmd/internal/chart"
	"github.com/pulsed/pulsed/kernels"
)

func TestPlotDrawsEveryTierOnce(t *testing.T) {
	path := filepath.Join(t.TempDir(), "latency.svg")
	out, messages, status := benchTinyModel(t, "--json", "--kernels", "all", "--streams", "1,3", "--plot", path)
	require.Zero(t, status, messages)
	assert.Equal(t, 2*len(kernels.Tiers()), strings.Count(out, "\n"))
	svg, err := os.ReadFile(path)
	require.NoError(t, err)
	for _, words := range append(kernels.Tiers(), "Latency by percentile", "Latency against streams", "p99.9", "3 streams") {
		assert.Contains(t, string(svg), words)
	}
}

func TestPlotFailsBeforeMeasuringAndLeavesNoFile(t *testing.T) {
	folder := t.TempDir()
	for want, args := range map[string][]string{
		"config.invalid: cannot draw": {"--plot", filepath.Join(folder, "latency.gif")},
		"saving.failed: ":             {"--plot", filepath.Join(folder, "missing", "latency.png")},
		"real time needs":             {"--plot", filepath.Join(folder, "latency.png"), "--realtime"},
	} {
		out, messages, status := benchTinyModel(t, args...)
		assert.Equal(t, 1, status)
		assert.Contains(t, messages, want)
		assert.Empty(t, out)
	}
	entries, _ := os.ReadDir(folder)
	assert.Empty(t, entries)
}

func TestPlottedLatencyIsThatOfTheWholeBatch(t *testing.T) {
	times := bench.Times{Mean: 2, P50: 1, P90: 2, P99: 3, P999: 4, Max: 5}
	shared := report{Result: bench.Result{Kernels: "go", Pulse: 4, Streams: 20, Cores: 2, PerPulse: times}}
	paced := shared
	paced.Pulse, paced.Paced = 8, &bench.Paced{Latency: bench.Times{P50: 6, P90: 7, P99: 8, P999: 9, Max: 10}}
	figure := latencies([]report{shared, paced})
	assert.Equal(t, []chart.Trial{
		{Series: "pulse 4", Streams: 20, Nanoseconds: []float64{10, 20, 30, 40, 50}, PerStream: 2},
		{Series: "pulse 8", Streams: 20, Nanoseconds: []float64{6, 7, 8, 9, 10}, PerStream: 2},
	}, figure.Trials)
	assert.Contains(t, figure.Meaning, "go, cores 2. ")
}

func TestPlotOfServicesMarksLoss(t *testing.T) {
	p := plotter{path: filepath.Join(t.TempDir(), "nats.svg")}
	r := natsReport{Service: "core"}
	r.Streams, r.P50, r.P99, r.Max, r.Gaps = 100, time.Millisecond, 2*time.Millisecond, time.Second, 1
	require.NoError(t, p.measureAndDraw(func() error { p.addNATS(r); return nil }))
	assert.Equal(t, []chart.Trial{{Series: "core", Streams: 100, Nanoseconds: []float64{1e6, 2e6, 1e9}, Lossy: true}}, servedLatencies(p.served).Trials)
	svg, err := os.ReadFile(p.path)
	require.NoError(t, err)
	assert.Contains(t, string(svg), "core, 100 streams")
}
