package natsload_test

import (
	"bytes"
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/bench/natsload"
	"github.com/pulsed/pulsed/internal/embedded"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/natsio"
)

// A faulty transport loses the messages and results that its functions pick.
type faulty struct {
	*natsio.Transport
	loseMessage func(stream.Message) bool
	loseResult  func(stream.Result) bool
}

func (f faulty) Receive(ctx context.Context, ready func(), deliver func(stream.Message)) error {
	return f.Transport.Receive(ctx, ready, func(m stream.Message) {
		if f.loseMessage == nil || !f.loseMessage(m) {
			deliver(m)
		}
	})
}

func (f faulty) Publish(r stream.Result) error {
	if f.loseResult != nil && f.loseResult(r) {
		return nil
	}
	return f.Transport.Publish(r)
}

func play(t *testing.T, transport faulty) natsload.Result {
	t.Parallel()
	const rows = 20 * servicetest.Hop
	url, model := servicetest.Server(t, embedded.Options{}).URL(), servicetest.Meter(1)
	var err error
	transport.Transport, err = natsio.NewTransport(servicetest.Connect(t, url), "", "")
	require.NoError(t, err)
	servicetest.Start(t, func(ctx context.Context, ready func()) error {
		service, err := stream.NewService(model, stream.Config{Inputs: servicetest.Audio(), Limits: stream.Limits{Lag: -1}, Hooks: stream.Hooks{Ready: ready}})
		if err != nil {
			return err
		}
		return service.Run(ctx, transport)
	})
	source := natsload.Source{
		Chunks: slices.Collect(slices.Chunk(servicetest.Noise(1, 4*rows), 2*rows)), Period: 20 * time.Millisecond, Rows: rows, Output: model.Outputs()[0],
	}
	result, err := natsload.Load{Source: source, URL: url, Streams: 3, Duration: 500 * time.Millisecond}.Run(t.Context())
	require.NoError(t, err)
	return result
}

func TestASoundServiceHolds(t *testing.T) {
	result := play(t, faulty{})
	require.True(t, result.Holds(servicetest.Patience), "%+v", result)
	require.Positive(t, result.P50)
	require.False(t, result.Holds(result.P99))
}

func TestLatencyCountsFromWhenAChunkWasDue(t *testing.T) {
	const stall = 300 * time.Millisecond
	var stalled atomic.Bool
	result := play(t, faulty{loseMessage: func(m stream.Message) bool {
		if m.Offset >= 55*int64(len(m.Data)) && !stalled.Swap(true) {
			time.Sleep(stall)
		}
		return false
	}})
	require.GreaterOrEqual(t, result.Max, stall)
	require.GreaterOrEqual(t, result.P50, stall/10, "the chunks behind the stall must count too")
}

func TestAnAnnouncedLossIsAccountedFor(t *testing.T) {
	var count atomic.Int32
	result := play(t, faulty{loseMessage: func(stream.Message) bool { return count.Add(1) == 10 }})
	require.Equal(t, 1, result.Gaps)
	require.Zero(t, result.Unaccounted)
	require.False(t, result.Holds(servicetest.Patience))
}

func TestASilentLossIsFound(t *testing.T) {
	var count atomic.Int32
	result := play(t, faulty{loseResult: func(r stream.Result) bool { return r.Rows > 0 && count.Add(1) == 2 }})
	require.Equal(t, 1, result.Unaccounted)
}

func TestAStreamThatIsCutShortDoesNotHold(t *testing.T) {
	result := play(t, faulty{loseResult: func(r stream.Result) bool {
		if at := bytes.Index(r.Data, []byte(`"request"`)); r.Output == stream.StatusOutput && at >= 0 {
			copy(r.Data[at:], `"idle"   `)
		}
		return false
	}})
	require.Equal(t, 3, result.Unaccounted)
}

func TestCapacityIsFoundThroughAStall(t *testing.T) {
	for _, truth := range []int{0, 1, 31, 1000, 5000} {
		trials := 0
		found, err := natsload.Capacity(5000, func(streams int) (bool, error) {
			trials++
			return streams <= truth && trials%3 != 0, nil
		})
		require.NoError(t, err)
		require.LessOrEqual(t, found, truth)
		require.GreaterOrEqual(t, found, truth*92/100)
	}
}
