package natsdurable

import (
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/stream"
)

// The faults of TestFaults rarely wake a former owner in the instant after the fence, so this does.
func TestAFormerOwnerCanStoreNothing(t *testing.T) {
	t.Parallel()
	for _, batchLimit := range []int{1000, 100, 2} {
		running, err := server.NewServer(&server.Options{
			Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, JetStream: true, StoreDir: t.TempDir(), JetStreamLimits: server.JSLimitOpts{MaxBatchSize: batchLimit},
		})
		require.NoError(t, err)
		running.Start()
		t.Cleanup(func() { running.Shutdown(); running.WaitForShutdown() })
		require.True(t, running.ReadyForConnections(servicetest.Patience))
		requireFencing(t, servicetest.Connect(t, running.ClientURL()))
	}
}

func requireFencing(t *testing.T, conn *nats.Conn) {
	ctx := t.Context()
	worker, err := NewWorker(conn, servicetest.Meter(1), Config{Partitions: 1})
	require.NoError(t, err)
	s, err := worker.openStore(ctx, true)
	require.NoError(t, err)
	take := func() (*checkpoints, *output) {
		c := &checkpoints{store: s}
		_, _, err := c.claim(ctx)
		require.NoError(t, err)
		o, err := openOutput(ctx, s, 0)
		require.NoError(t, err)
		if len(o.receipts) > 0 { // It repeats the last place.
			<-(<-o.receipts).ack.Ok()
			<-o.slots
		}
		return c, o
	}
	stores := func(o *output, sequence uint64) bool {
		require.NoError(t, o.write(ctx, sequence, stream.Result{Stream: "a", Output: "y", Rows: 1, Shape: "1", Data: make([]byte, 4)}))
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
	require.Error(t, formerCheckpoints.commit(ctx, position{Sequence: 1}, engine{}, []byte("stale")))
}
