package stream_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
)

func TestAMessageThatRunsInPiecesIsTimedOnceAfterItsLastResult(t *testing.T) {
	const rows = 1 << 14
	var published, batches atomic.Int64
	timed := make(chan int64, rows)
	d := servicetest.Serve(t, servicetest.Sum(1), stream.Config{Pulse: 256, Hooks: stream.WithResultHook(stream.Hooks{
		Batch:   func(int, int) { batches.Add(1) },
		Latency: func(time.Duration) { timed <- published.Load() },
	}, func(r stream.Result) { published.Add(int64(r.Rows)) })})
	d.Deliver(stream.Message{Stream: "a", Data: make([]byte, 4*rows)})
	assert.EqualValues(t, rows, <-timed)
	d.Stop()
	assert.Empty(t, timed)
	assert.Greater(t, batches.Load(), int64(10))
}

func TestAServiceTellsTheSettingsInForce(t *testing.T) {
	const threshold = "Segments.6.threshold"
	config := stream.Config{Inputs: servicetest.Audio(), Settings: map[string]pulse.Settings{"listed": {threshold: "9"}}}
	d := servicetest.Serve(t, servicetest.Meter(1), config)
	assert.Equal(t, servicetest.Meter(1).Settings(), d.Settings("other"))
	assert.Equal(t, "9", d.Settings("listed")[threshold])
	d.Deliver(stream.Message{Stream: "listed", Set: threshold + "=10"})
	require.Eventually(t, func() bool { return d.Settings("listed")[threshold] == "10" }, servicetest.Patience, time.Millisecond)
}
