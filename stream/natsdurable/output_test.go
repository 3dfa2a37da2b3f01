package natsdurable

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/embedded"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/stream"
)

// The faults of TestFaults rarely wake a former owner in the instant after the fence, so this does.
func TestAFormerOwnerCanStoreNothing(t *testing.T) {
	t.Parallel()
	ctx, conn := t.Context(), servicetest.Connect(t, servicetest.Server(t, embedded.Options{StoreDir: t.TempDir()}).URL())
	config, err := Config{Partitions: 1}.resolve()
	require.NoError(t, err)
	s, err := openStore(ctx, conn, config, settingsFor(servicetest.Meter(1), config, conn.MaxPayload()))
	require.NoError(t, err)
	take := func() (*checkpoints, *output) {
		c := &checkpoints{store: s}
		_, _, err := c.claim(ctx)
		require.NoError(t, err)
		o, err := openOutput(ctx, s, 0)
		require.NoError(t, err)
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
	for sequence := range uint64(window) {
		require.False(t, stores(former, 2+sequence), "result %d of the window", sequence)
	}
	require.Error(t, formerCheckpoints.commit(ctx, position{Sequence: 1}, []byte("stale")))
}
