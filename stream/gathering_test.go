package stream_test

import (
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/stream"
)

// paced plays streams whose messages are spread evenly over a period. Past each one's first, it returns
// the mean streams in a batch, and the longest wait.
func paced(t *testing.T, streams int, period time.Duration) (perBatch int, longest time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		const rounds = 3
		var batches int
		var waits []time.Duration
		service := servicetest.Serve(t, servicetest.Sum(1), stream.Config{Workers: 1, Hooks: stream.Hooks{
			Batch:   func(int, int) { batches++ },
			Latency: func(wait time.Duration) { waits = append(waits, wait) },
		}})
		for i := range (1 + rounds) * streams {
			service.Deliver(stream.Message{Stream: strconv.Itoa(i % streams), Data: f32(1)})
			time.Sleep(period / time.Duration(streams))
		}
		time.Sleep(time.Second) // The last have nothing behind them.
		synctest.Wait()
		assert.Len(t, waits, (1+rounds)*streams)
		assert.Zero(t, slices.Max(waits[:streams]), "a stream's first message does not wait")
		perBatch, longest = rounds*streams/(batches-streams), slices.Max(waits)
	})
	return perBatch, longest
}

func TestOnlyABusyServiceGathersBatches(t *testing.T) {
	for name, c := range map[string]struct {
		streams         int
		period, longest time.Duration
		perBatch        int
	}{
		"few streams":       {100, 32 * time.Millisecond, 0, 1},
		"seldom a message":  {200, time.Second, 0, 1},
		"many streams":      {320, 32 * time.Millisecond, 2 * time.Millisecond, 20},
		"a long period":     {400, 200 * time.Millisecond, 2 * time.Millisecond, 4},
		"a short period":    {160, 8 * time.Millisecond, 500 * time.Microsecond, 10},
		"enough for a turn": {1600, 32 * time.Millisecond, 2 * time.Millisecond, 64},
	} {
		perBatch, longest := paced(t, c.streams, c.period)
		assert.Equal(t, c.perBatch, perBatch, name)
		assert.LessOrEqual(t, longest, c.longest, name)
	}
}
