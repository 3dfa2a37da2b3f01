package natsload_test

import (
	"context"
	"flag"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/bench/natsload"
	"github.com/pulsed/pulsed/internal/testkit"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/stream/pipeline"
)

var heavyModel = flag.String("heavy", "", "the model that BenchmarkLightBesideHeavy overloads (default the corpus's trained zipformer)")

// BenchmarkLightBesideHeavy reports the latency of 100 streams of silero-vad, alone and then while 500 streams
// overload a recogniser in the same process.
func BenchmarkLightBesideHeavy(b *testing.B) {
	const heavyStreams, heavyPeriod = 500, 320 * time.Millisecond
	if *heavyModel == "" {
		*heavyModel = testkit.Corpus(b, "recognisers", "zipformer-trained")
	}
	b.Setenv("PULSE_MODELS", testkit.Corpus(b, "published"))
	light, err := pipeline.Load(b.Context(), "silero-vad", pipeline.Options{})
	require.NoError(b, err)
	s := serve(b, *heavyModel, "--in=signal", "--out=result", "--in=heavy", "--out=heard")
	load := natsload.Load{URL: s.conn.ConnectedUrl(), Streams: 100, Duration: 3 * time.Second, Source: natsload.Source{
		Chunks: [][]byte{servicetest.Noise(1, 512)}, Period: 32 * time.Millisecond, Rows: 512, Output: light.Model.Outputs()[0],
	}}
	measure := func(name string) {
		result, err := load.Run(b.Context())
		require.NoError(b, err)
		require.Zero(b, result.Gaps+result.Refusals+result.Unaccounted)
		b.ReportMetric(result.P50.Seconds()*1e3, "ms-p50-"+name)
		b.ReportMetric(result.P99.Seconds()*1e3, "ms-p99-"+name)
	}
	measure("alone")

	ctx, stop := context.WithCancel(b.Context())
	var sending sync.WaitGroup
	defer sending.Wait()
	defer stop()
	sending.Go(func() {
		const atOnce = 10
		data, ticks := servicetest.Noise(2, int(16000*heavyPeriod/time.Second)), time.Tick(heavyPeriod*atOnce/heavyStreams)
		for i := 0; ctx.Err() == nil; i++ {
			if i%atOnce == 0 {
				<-ticks
			}
			_ = s.conn.Publish("heavy."+strconv.Itoa(i%heavyStreams), data) // Its rate below shows a failure.
		}
	})
	time.Sleep(time.Second)
	const hops = `pulse_pulses_total{.*prefix="heavy"}`
	before, start := s.metric(hops), time.Now()
	measure("beside")
	b.ReportMetric((s.metric(hops)-before)/time.Since(start).Seconds(), "heavy-hops/s")
}
