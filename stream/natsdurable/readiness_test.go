package natsdurable_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/stream/natsdurable"
	"github.com/pulsed/pulsed/stream/natsio"
)

func TestTooFewConsumersAreSaidOnceAndShowAsLag(t *testing.T) {
	s := newSiteOn(t, account("max_consumers: 8"))
	s.start(natsdurable.Config{}).stop()
	s.server.reload(account("max_consumers: 4"))
	worker, calls := s.launch(natsdurable.Config{}), s.calls(16, 2)
	calls.end()
	worker.await(fault.NoJetStream, "max_consumers")
	s.waitFor(func() bool { return worker.Partitions() == 4 && worker.Load().Lag > 2*time.Second })
	require.Equal(t, 1, strings.Count(worker.logged(), "max_consumers"))
	select {
	case <-worker.ready:
		t.Fatal("the worker said that it was ready")
	default:
	}

	s.server.reload(account("max_consumers: 8"))
	<-worker.ready
	calls.requireWhole(s.results())
	s.waitFor(func() bool { return worker.Load().Lag == 0 })
}

func TestAFullAccountIsNotReadyUntilThereIsRoom(t *testing.T) {
	s := newSiteOn(t, account("max_file: 8MB"))
	worker, calls := s.start(patient), s.calls(4, 2)
	calls.sendPart()
	other, err := s.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "other"})
	for err == nil {
		_, err = s.js.Publish(t.Context(), "other", make([]byte, 64<<10))
	}
	worker.await(fault.StoreFull, "max_file")
	require.NoError(t, other.Purge(t.Context()))
	worker.await(nil, "")
	calls.end()
	calls.requireWhole(s.results())
	require.Equal(t, 1, strings.Count(worker.logged(), "max_file"))
}

func TestAFullLogRefusesInputAndLosesNone(t *testing.T) {
	const piece, pieces = 16 << 10, 150 // The log holds 25.
	s := newSite(t)
	config := patient
	config.MaxBytes = 1 << 20
	s.start(config).stop()
	data := servicetest.Noise(1, piece*pieces/2)
	reader := servicetest.Reader(t, s.conn, natsio.ReaderConfig{})
	sent := 0
	send := func() error {
		_, err := s.js.PublishMsg(t.Context(), &nats.Msg{Subject: "signal.a", Data: data[sent : sent+piece]})
		if err == nil {
			sent += piece
		}
		return err
	}
	for send() == nil {
	}
	require.ErrorContains(t, send(), "maximum bytes")
	for err := error(nil); err == nil; { // Not even a tick fits.
		_, err = s.js.Publish(t.Context(), "signal.a", nil)
	}

	s.start(config)
	for sent < len(data) {
		s.waitFor(func() bool { return send() == nil })
	}
	require.NoError(t, s.producer("a").End(t.Context()))
	heard := servicetest.ReadEnds(t, reader, 1)["a"]
	require.Equal(t, requested, heard.Statuses)
	require.Equal(t, levels(data), heard.Values)
	var stored uint64
	for _, info := range s.streams() {
		stored += info.State.Bytes
	}
	require.LessOrEqual(t, stored, uint64(config.MaxBytes))
}

func TestCheckpointsThatDoNotFitAreSaidOnceUntilTheStoreGrows(t *testing.T) {
	s := newSite(t)
	config := natsdurable.Config{Partitions: 1, MaxBytes: 256 << 10, Checkpoint: 2 * time.Second, Stream: patient.Stream}
	worker, live, calls := s.start(config), servicetest.Reader(t, s.conn, natsio.ReaderConfig{}), s.calls(150, 2)
	for id, producer := range calls.producers {
		require.NoError(t, producer.Send(t.Context(), calls.signals[id][:2]))
	}
	calls.sent = 2
	worker.await(fault.StoreFull, "--max-store")
	require.Never(t, func() bool { return worker.Problem() == nil }, config.Checkpoint, 10*time.Millisecond)

	config.MaxBytes = 64 << 20
	s.start(config)
	worker.await(nil, "")
	calls.end()
	calls.requireWhole(live)
	require.Equal(t, 1, strings.Count(worker.logged(), "--max-store"))
}

func TestAStoreThatIsLostIsMadeAgainAndStreamsAnnounceIt(t *testing.T) {
	t.Parallel()
	remove := func(kind string) func(*site) {
		return func(s *site) { require.NoError(s.t, s.js.DeleteStream(s.t.Context(), "pulse_result_"+kind)) }
	}
	for name, c := range map[string]struct {
		lose func(*site)
		want string
	}{
		"the input log": {remove("in"), "end@1 GAP 2 END:request"},
		"everything": {func(s *site) {
			s.server.stop()
			require.NoError(s.t, os.RemoveAll(filepath.Join(s.server.dir, "store")))
			s.server.start()
		}, "end@1 GAP 2 END:request"},
		"every message": {func(s *site) {
			for _, kind := range []string{"in", "out_0", "state"} {
				require.NoError(s.t, s.stream(kind).Purge(s.t.Context()))
			}
		}, "end@1 GAP 2 END:request"},
		"the state":   {remove("state"), "11 end@1 END:request"},
		"the results": {remove("out_0"), "11 end@1 END:request"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.model, s.inputs = alarm(5), sensor
			s.start(natsdurable.Config{Partitions: 1, Retention: time.Hour, Checkpoint: 50 * time.Millisecond}).stop()
			worker, reader := s.start(natsdurable.Config{Checkpoint: 50 * time.Millisecond}), s.results()
			s.publish("signal.a", servicetest.F32(9)) // With no offsets, only the worker can tell of the loss.
			require.NotNil(t, servicetest.Next(t, reader).Values)
			require.NotNil(t, servicetest.Next(t, reader).Event)
			reader.Close()
			s.awaitCheckpoint()

			live := servicetest.Reader(t, s.conn, natsio.ReaderConfig{})
			takeovers := strings.Count(worker.logged(), "took a partition")
			c.lose(s)
			switch name {
			case "the results": // That shows when there is one to store.
			case "every message":
				s.waitFor(func() bool { return strings.Count(worker.logged(), "took a partition") > takeovers })
			default:
				s.waitFor(func() bool { return strings.Contains(worker.logged(), "made anew") })
				worker.await(nil, "")
			}
			require.NoError(t, s.conn.FlushTimeout(servicetest.Patience))
			s.publish("signal.a", servicetest.F32(2), "Pulse-End", "1")
			require.Equal(t, c.want, story(t, live))
			require.Len(t, s.streams(), 3)
			require.Equal(t, time.Hour, s.stream("in").CachedInfo().Config.MaxAge)
		})
	}
}

// awaitCheckpoint waits until partition 0 has stored the state that follows from all input so far.
func (s *site) awaitCheckpoint() {
	last := s.stream("in").CachedInfo().State.LastSeq
	s.waitFor(func() bool { return s.checkpointed() >= last })
}

// checkpointed returns the sequence of partition 0's checkpoint.
func (s *site) checkpointed() uint64 {
	msg, err := s.stream("state").GetLastMsgForSubject(s.t.Context(), "_PULSE.result.state.0.manifest")
	require.NoError(s.t, err)
	var manifest struct{ Sequence uint64 }
	require.NoError(s.t, json.Unmarshal(msg.Data, &manifest))
	return manifest.Sequence
}

func TestAWorkerRecoversFromPermissionsThatAreRevokedAndRestored(t *testing.T) {
	t.Parallel()
	allowing := func(permissions string) string {
		return plainServer + "\nno_auth_user: admin\nauthorization { users: [{user: admin, password: secret}, {user: worker, password: secret, permissions {" + permissions + "}}] }"
	}
	const all = `publish: ">", subscribe: ">"`
	for name, revoked := range map[string]string{
		"every subscription": `publish: ">", subscribe: "nothing"`,
		"the heartbeat":      `publish: ">", subscribe: "_INBOX.>"`,
		"results":            `publish: {deny: "_PULSE.result.out.*.result.>"}, subscribe: ">"`,
		"everything":         `publish: "nothing", subscribe: "nothing"`,
	} {
		t.Run(name, func(t *testing.T) {
			s := newSiteOn(t, allowing(all))
			s.login = []nats.Option{nats.UserInfo("worker", "secret")}
			var unsent atomic.Int32
			config := patient
			config.Stream.Hooks.Unsent = func(error) { unsent.Add(1) }
			worker, calls := s.start(config), s.calls(4, 3)
			calls.sendPart()

			s.server.reload(allowing(revoked))
			calls.sendPart()
			worker.await(fault.Unauthorized, "Permissions Violation")
			if name == "results" {
				require.Positive(t, unsent.Load())
				s.waitFor(func() bool { return worker.Load().Lag > time.Second })
			}
			s.server.reload(allowing(all))
			calls.end()
			calls.requireWhole(s.results())
			worker.await(nil, "")
			require.Equal(t, 1, strings.Count(worker.logged(), "Permissions Violation"))
		})
	}
}
