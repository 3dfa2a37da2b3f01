package natsdurable

import (
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/stream/internal/jslog"
)

// A consumer reads megabytes ahead, so the test hands the owner its records.
func TestAPurgeOfInputThatALaggingOwnerHasNotReadIsALoss(t *testing.T) {
	t.Parallel()
	worker, s := openOnNewServer(t, server.JSLimitOpts{})
	for range 3 {
		_, err := s.shared.appendTick(t.Context())
		require.NoError(t, err)
	}
	o := worker.newOwner(s, 0)
	require.NoError(t, o.restore(nil))
	o.at = position{Sequence: 1, Time: time.Now().Add(-time.Minute)}
	next := jslog.Record{Msg: &nats.Msg{}, Sequence: 4, Time: time.Now()}
	require.NoError(t, o.checkForLoss(next))
	require.Nil(t, o.takeover, "the entries between are still there")

	require.NoError(t, s.input.Purge(t.Context()))
	require.NoError(t, o.checkForLoss(next))
	require.Equal(t, &takeover{damaged: true}, o.takeover)
}

// openOnNewServer makes a store of one partition. Its worker does not run.
func openOnNewServer(t *testing.T, limits server.JSLimitOpts) (*Worker, *store) {
	running, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, JetStream: true, StoreDir: t.TempDir(), JetStreamLimits: limits,
	})
	require.NoError(t, err)
	running.Start()
	t.Cleanup(func() { running.Shutdown(); running.WaitForShutdown() })
	require.True(t, running.ReadyForConnections(servicetest.Patience))
	worker, err := NewWorker(servicetest.Connect(t, running.ClientURL()), servicetest.Meter(1), Config{Partitions: 1})
	require.NoError(t, err)
	s, err := worker.openStore(t.Context(), true)
	require.NoError(t, err)
	return worker, s
}
