package natsdurable_test

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/stream/internal/jslog"
	"github.com/pulsed/pulsed/stream/natsdurable"
	"github.com/pulsed/pulsed/stream/natsio"
)

// serveAcrossARestart requires whole results with a default config, and returns the bytes that the store may take.
func (s *site) serveAcrossARestart(partitions int) (bound int64) {
	worker := s.start(natsdurable.Config{})
	require.Equal(s.t, partitions, worker.Partitions())
	calls := s.calls(16, 2)
	calls.sendPart()
	worker.stop()
	s.start(natsdurable.Config{Retention: time.Hour})
	calls.end()
	calls.requireWhole(s.results())
	for _, info := range s.streams() {
		require.Positive(s.t, info.Config.MaxBytes, info.Config.Name)
		bound += info.Config.MaxBytes
	}
	return bound
}

func TestOrdinarySetUpsWork(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		config     string
		partitions int
		maxBytes   int64
	}{
		"max_bytes_required": {account("max_bytes_required: true, max_file: 1GB"), 8, 512 << 20},
		"a limit per stream": {account("max_bytes_required: true, disk_max_stream_bytes: 10MB"), 8, 10 << 20},
		"a small server":     {"jetstream { store_dir: STORE, max_file_store: 8MB }", 8, 4 << 20},
		"duplicate_window":   {"jetstream { store_dir: STORE, limits { duplicate_window: 30s } }", 8, 4 << 30},
		"batches of 100":     {"jetstream { store_dir: STORE, limits { batch { max_msgs: 100 } } }", 8, 4 << 30},
		"5 streams":          {account("max_streams: 5"), 3, 4 << 30},
		"4 consumers":        {account("max_consumers: 4"), 4, 4 << 30},
	} {
		t.Run(name, func(t *testing.T) {
			require.LessOrEqual(t, newSiteOn(t, c.config).serveAcrossARestart(c.partitions), c.maxBytes)
		})
	}
}

func TestABoundThatDoesNotFitLeavesTheStoreAsItWas(t *testing.T) {
	s := newSiteOn(t, account("max_file: 100MB"))
	s.start(natsdurable.Config{MaxBytes: 20 << 20}).stop()
	bounds := func() (total int64) {
		for _, info := range s.streams() {
			total += info.Config.MaxBytes
		}
		return total
	}
	before := bounds()
	require.ErrorIs(t, s.refusal(natsdurable.Config{MaxBytes: 200 << 20}), fault.StoreFull)
	require.Equal(t, before, bounds())
	s.start(natsdurable.Config{MaxBytes: 90 << 20})
	require.InDelta(t, 90<<20, bounds(), 100)
}

func TestADomainBehindALeafNodeWorks(t *testing.T) {
	t.Parallel()
	hub := startServer(t, `jetstream { store_dir: STORE, domain: hub }, leafnodes { listen: "127.0.0.1:-1" }`)
	about, err := hub.Varz(nil)
	require.NoError(t, err)
	leaf := startServer(t, fmt.Sprintf(`leafnodes { remotes: [{url: "nats://127.0.0.1:%d"}] }`, about.LeafNode.Port))

	err = siteAt(t, leaf, "").refusal(natsdurable.Config{})
	require.ErrorIs(t, err, fault.NoJetStream)
	require.ErrorContains(t, err, "--js-domain")
	s := siteAt(t, leaf, "hub")
	s.serveAcrossARestart(8)
	_, err = natsio.NewReader(t.Context(), s.conn, natsio.ReaderConfig{Durable: true})
	require.ErrorContains(t, err, "--js-domain")
}

func TestWhatTheServerCannotDoIsRefusedBeforeAnythingIsCreated(t *testing.T) {
	t.Parallel()
	for cause, c := range map[string]struct {
		server string
		config natsdurable.Config
		code   fault.Code
	}{
		"needs 10 JetStream streams": {account("max_streams: 5"), natsdurable.Config{Partitions: 8}, fault.NoJetStream},
		"has 2 of its 2 free":        {account("max_streams: 2"), natsdurable.Config{}, fault.NoJetStream},
		"needs 8 consumers":          {account("max_consumers: 4"), natsdurable.Config{Partitions: 8}, fault.NoJetStream},
		"cannot set aside room":      {account("max_file: 64MB"), natsdurable.Config{MaxBytes: 100 << 20}, fault.StoreFull},
		"max_file_store":             {"jetstream { store_dir: STORE, max_file_store: 100KB }", natsdurable.Config{}, fault.StoreFull},
		"disk_max_stream_bytes":      {account("disk_max_stream_bytes: 1MB"), natsdurable.Config{MaxBytes: 100 << 20}, fault.StoreFull},
		"not in a cluster":           {plainServer, natsdurable.Config{Replicas: 3}, fault.NoJetStream},
		"at least twice":             {plainServer, natsdurable.Config{Retention: time.Second}, fault.BadOption},
		"allow at least":             {plainServer, natsdurable.Config{MaxBytes: 1000}, fault.BadOption},
		"overlap":                    {plainServer, natsdurable.Config{In: "a", Out: "a.b"}, fault.PrefixOverlap},
	} {
		t.Run(cause, func(t *testing.T) {
			s := newSiteOn(t, c.server)
			err := s.refusal(c.config)
			require.ErrorIs(t, err, c.code)
			require.ErrorContains(t, err, cause)
			require.NotContains(t, err.Error(), "2.12")
			require.Empty(t, s.streams())
		})
	}
}

func TestAnInputPrefixThatAnotherStoreHasIsRefusedBeforeAnythingIsCreated(t *testing.T) {
	s := newSite(t)
	s.start(patient)
	err := s.refusal(natsdurable.Config{Out: "other"})
	require.ErrorIs(t, err, fault.PrefixOverlap)
	require.ErrorContains(t, err, "pulse_result_in")
	require.Len(t, s.streams(), 4)
}

func TestStoresWithNestedInputPrefixesBothWork(t *testing.T) {
	t.Parallel()
	for _, prefixes := range [][]string{{"signal", "signal.b"}, {"signal.b", "signal"}} {
		t.Run(prefixes[0]+" first", func(t *testing.T) {
			s := newSite(t)
			s.model, s.inputs = alarm(5), sensor
			outs := map[string]string{"signal": "outer", "signal.b": "inner"}
			for _, in := range prefixes {
				s.start(natsdurable.Config{In: in, Out: outs[in], Partitions: 1})
			}
			s.publish("signal.b.a", servicetest.F32(1), "Pulse-End", "1")
			s.publish("signal.a", servicetest.F32(2), "Pulse-End", "1")
			for out, want := range map[string]string{"inner": "1 END:request", "outer": "2 END:request"} {
				require.Equal(t, want, story(t, servicetest.Reader(t, s.conn, natsio.ReaderConfig{Prefix: out, Durable: true, Replay: true})))
			}
		})
	}
}

func TestAServerWithoutJetStreamIsRefused(t *testing.T) {
	s := newSiteOn(t, "")
	err := s.refusal(natsdurable.Config{})
	require.ErrorIs(t, err, fault.NoJetStream)
	require.ErrorContains(t, err, "-js")
}

func TestAnOldServerIsRefusedBeforeAnythingIsCreated(t *testing.T) {
	s := newSiteOn(t, "")
	requests, err := s.conn.SubscribeSync("$JS.API.STREAM.CREATE.>")
	require.NoError(t, err)
	for subject, reply := range map[string]string{ // as 2.11 answers
		"$JS.API.INFO":          `{"api":{"level":1}}`,
		"$JS.API.STREAM.INFO.*": `{"error":{"code":404,"err_code":10059,"description":"stream not found"}}`,
	} {
		_, err := s.conn.Subscribe(subject, func(msg *nats.Msg) { _ = msg.Respond([]byte(reply)) })
		require.NoError(t, err)
	}
	require.NoError(t, s.conn.Flush())
	require.ErrorContains(t, s.refusal(natsdurable.Config{}), "2.12 or later")
	created, _, _ := requests.Pending()
	require.Zero(t, created)
}

// documentedUsers returns a server with the users of docs/durable.md, and one that may do anything.
func documentedUsers(t *testing.T) string {
	manual, err := os.ReadFile("../../docs/durable.md")
	require.NoError(t, err)
	users := regexp.MustCompile("(?s)```conf\n(authorization.*?)```").FindSubmatch(manual)[1]
	config := regexp.MustCompile(`password: \$\w+`).ReplaceAllString(string(users), "password: secret")
	return plainServer + "\nno_auth_user: admin\n" + strings.Replace(config, "users: [", "users: [\n{user: admin, password: secret}", 1)
}

// as returns the site as one of the documented users has it.
func (s *site) as(user string) *site {
	client := *s
	client.login = []nats.Option{nats.UserInfo(user, "secret")}
	client.conn = servicetest.Connect(s.t, s.url, client.login...)
	return &client
}

func TestTheDocumentedPermissionsSuffice(t *testing.T) {
	s := newSiteOn(t, documentedUsers(t))
	workers, producers, readers := s.as("worker"), s.as("producer"), s.as("reader")
	config := natsdurable.Config{MaxBytes: 4 << 20}
	first := workers.start(config)
	calls := producers.calls(8, 4)
	calls.sendPart()
	s.waitFor(func() bool { return first.Load().Streams == 8 })
	first.crash()

	workers.build, config.Retention = "next", time.Hour // It reads the stored results, and updates the store.
	second := workers.start(config)
	calls.end()
	calls.requireWhole(readers.results())

	// This much needs flow control and trimming.
	reader := servicetest.Reader(t, readers.conn, natsio.ReaderConfig{Durable: true, Stream: "long"})
	long, data := producers.producer("long"), servicetest.Noise(1, 50_000)
	for range 30 {
		require.NoError(t, long.Send(t.Context(), data))
		for servicetest.Next(t, reader).Values == nil {
		}
	}
	for _, conn := range []*nats.Conn{second.conn, producers.conn, readers.conn} {
		require.NoError(t, conn.LastError())
	}
}

// The live page subscribes to results on the worker's connection, which the documented user may not.
func TestADeniedPageIsNotBlamedForAServerThatIsSlow(t *testing.T) {
	conn := newSiteOn(t, documentedUsers(t)).as("worker").conn
	for subject, blamed := range map[string]bool{"result.a.*": false, "_PULSE.other.beat": true} {
		_, err := conn.SubscribeSync(subject)
		require.NoError(t, err)
		require.NoError(t, conn.FlushTimeout(servicetest.Patience))
		require.ErrorContains(t, conn.LastError(), subject)
		require.Equal(t, blamed, errors.Is(jslog.Explain(conn, nats.ErrTimeout), fault.Unauthorized), subject)
	}
}
