package natsdurable

import (
	"strconv"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/stream"
)

// The faults of TestFaults rarely wake a former owner in the instant after the fence, so this does.
func TestAFormerOwnerCanStoreNothing(t *testing.T) {
	t.Parallel()
	for _, batchLimit := range []int{1000, 100, 2} {
		t.Run(strconv.Itoa(batchLimit), func(t *testing.T) {
			t.Parallel()
			_, s := openOnNewServer(t, server.JSLimitOpts{MaxBatchSize: batchLimit})
			requireFencing(t, s)
		})
	}
}

func requireFencing(t *testing.T, s *store) {
	ctx := t.Context()
	take := func() (*checkpoints, *output) {
		c := &checkpoints{store: s}
		var o *output
		require.Eventually(t, func() bool { // A request may time out on a busy machine.
			_, _, err := c.claim(ctx)
			if err == nil {
				o, err = openOutput(ctx, s, 0)
			}
			return err == nil
		}, servicetest.Patience, time.Millisecond)
		if len(o.receipts) > 0 { // It repeats the last place.
			<-(<-o.receipts).ack.Ok()
			<-o.slots
		}
		return c, o
	}
	stores := func(o *output, sequence uint64) bool {
		require.NoError(t, o.write(ctx, sequence, stream.Result{Stream: "a", Output: "y", Rows: 1, Shape: "1", Data: make([]byte, 4)}))
		require.NoError(t, o.flush(ctx))
		ack := (<-o.receipts).ack
		select {
		case <-ack.Ok():
			return true
		case err := <-ack.Err():
			require.ErrorContains(t, err, "wrong last sequence")
			return false
		}
	}

	_, first := take()
	require.True(t, stores(first, 1))
	take() // This one dies before it writes a result.
	formerCheckpoints, former := take()
	require.Equal(t, place{1, 1}, former.stored)

	take()
	for sequence := range uint64(cap(former.slots)) {
		require.False(t, stores(former, 2+sequence), "result %d of the window", sequence)
	}
	require.Error(t, formerCheckpoints.commit(ctx, manifest{position: position{Sequence: 1}}, []byte("stale")))
}

func TestOneAcknowledgementStandsForABurst(t *testing.T) {
	t.Parallel()
	_, s := openOnNewServer(t, server.JSLimitOpts{})
	o, err := openOutput(t.Context(), s, 0)
	require.NoError(t, err)
	o.askEach = false
	burst := func(from, count uint64) {
		for i := range count {
			require.NoError(t, o.write(t.Context(), from+i, stream.Result{Stream: "a", Output: "y", Rows: 1, Shape: "1", Data: []byte{byte(i), 0, 0, 0}}))
		}
		require.NoError(t, o.flush(t.Context()))
	}

	burst(1, 20)
	require.Len(t, o.receipts, 1)
	receipt := <-o.receipts
	require.Equal(t, 20, receipt.count)
	require.Equal(t, o.fenced+20, (<-receipt.ack.Ok()).Sequence)

	o.sequence++ // As if the next result were lost on its way.
	burst(22, 20)
	require.True(t, fencedOff(o.confirm(t.Context())))
	info, err := o.stream.Info(t.Context())
	require.NoError(t, err)
	require.Equal(t, o.fenced+20, info.State.LastSeq)
}
