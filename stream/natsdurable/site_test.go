package natsdurable_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/ops/decision"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/internal/jslog"
	"github.com/pulsed/pulsed/stream/natsdurable"
	"github.com/pulsed/pulsed/stream/natsio"
	"github.com/pulsed/pulsed/stream/signal"
)

var (
	patient   = natsdurable.Config{Partitions: 2, Stream: stream.Config{Limits: stream.Limits{Idle: time.Hour}}}
	sensor    = []stream.Input{{Rate: 1}}
	requested = []stream.Status{{Event: stream.End, Reason: "request"}}
)

// A natsServer runs from a config file, in which STORE stands for its folder.
type natsServer struct {
	*server.Server
	t    *testing.T
	dir  string
	port int
}

func startServer(t *testing.T, config string) *natsServer {
	s := &natsServer{t: t, dir: t.TempDir(), port: server.RANDOM_PORT}
	s.write(config)
	s.start()
	t.Cleanup(s.stop)
	return s
}

func (s *natsServer) write(config string) {
	config = strings.ReplaceAll(config, "STORE", strconv.Quote(filepath.Join(s.dir, "store")))
	require.NoError(s.t, os.WriteFile(filepath.Join(s.dir, "nats.conf"), []byte(fmt.Sprintf("listen: \"127.0.0.1:%d\"\n%s", s.port, config)), 0o600))
}

func (s *natsServer) start() {
	options, err := server.ProcessConfigFile(filepath.Join(s.dir, "nats.conf"))
	require.NoError(s.t, err)
	options.NoSigs, options.Port, options.AuthTimeout = true, s.port, servicetest.Patience.Seconds()
	s.Server, err = server.NewServer(options)
	require.NoError(s.t, err)
	s.Start()
	require.True(s.t, s.ReadyForConnections(servicetest.Patience))
	s.port = s.Addr().(*net.TCPAddr).Port
}

func (s *natsServer) stop() {
	s.Shutdown()
	s.WaitForShutdown()
}

func (s *natsServer) reload(config string) {
	s.write(config)
	require.NoError(s.t, s.Reload())
}

const plainServer = "jetstream { store_dir: STORE }"

// mapping sends signal.<id> to the log of the only partition, and leaves signal.<id>.<input> to the shared log.
const mapping = `
mappings { "signal.*": "signal.{{wildcard(1)}}.result.{{partition(1,1)}}.of1" }`

func newMappedSite(t *testing.T) *site { return newSiteWithLogs(t, plainServer+mapping) }

// newSiteWithLogs stands in for a cluster. On one server, a worker gives the partitions logs only if it finds one.
func newSiteWithLogs(t *testing.T, config string) *site {
	s := newSiteOn(t, config)
	_, err := s.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "pulse_result_in_0", FirstSeq: 1<<52 + 1000, MaxAge: time.Hour})
	require.NoError(t, err)
	return s
}

// account is a server whose clients all land in an account with these JetStream limits.
func account(limits string) string {
	return plainServer + "\nno_auth_user: app\naccounts { APP { jetstream { " + limits + " }, users: [{user: app, password: app}] } }"
}

// A site is a JetStream server, a client's connection to it, and what workers start with.
type site struct {
	t      *testing.T
	server *natsServer
	url    string
	domain string
	conn   *nats.Conn
	js     jetstream.JetStream

	model  *pulse.Model
	inputs []stream.Input
	build  string
	login  []nats.Option
	// upgraded, if set, is given the worker that follows those of the release.
	upgraded func(*running)
}

func newSite(t *testing.T) *site { return newSiteOn(t, plainServer) }

func newSiteOn(t *testing.T, config string) *site {
	t.Parallel()
	return siteAt(t, startServer(t, config), "")
}

func siteAt(t *testing.T, server *natsServer, domain string) *site {
	s := &site{t: t, server: server, url: server.ClientURL(), domain: domain, model: servicetest.Meter(1), inputs: servicetest.Audio()}
	s.conn = servicetest.Connect(t, s.url)
	var err error
	s.js, err = jslog.Connect(s.conn, domain, jetstream.WithDefaultTimeout(servicetest.Patience))
	require.NoError(t, err)
	return s
}

// A running worker has its own connection and log.
type running struct {
	*natsdurable.Worker
	t      *testing.T
	conn   *nats.Conn
	cancel context.CancelFunc
	ready  chan struct{}
	done   chan struct{}
	err    error

	mu  sync.Mutex
	log strings.Builder
}

func (r *running) Write(text []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(text)
}

func (r *running) logged() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.String()
}

// launch starts a worker, and does not wait for it to be ready.
func (s *site) launch(config natsdurable.Config) *running {
	r := &running{t: s.t, conn: servicetest.Connect(s.t, s.url, s.login...), ready: make(chan struct{}), done: make(chan struct{})}
	config.Domain, config.Logger = s.domain, slog.New(slog.NewTextHandler(r, nil))
	config.Stream.Inputs, config.Stream.Hooks.Ready = s.inputs, func() { close(r.ready) }
	var ctx context.Context
	ctx, r.cancel = context.WithCancel(context.Background())
	r.Worker, r.err = natsdurable.NewWorker(r.conn, s.model, config)
	go func() {
		defer close(r.done)
		if r.err == nil {
			r.PoseAsBuild(s.build)
			r.err = r.Run(ctx)
		}
	}()
	s.t.Cleanup(func() {
		r.cancel()
		<-r.done
		if s.t.Failed() {
			s.t.Logf("a worker logged:\n%s", r.logged())
		}
	})
	return r
}

func (s *site) start(config natsdurable.Config) *running {
	s.t.Helper()
	r := s.launch(config)
	select {
	case <-r.ready:
	case <-r.done:
		s.t.Fatalf("the worker stopped before it was ready: %v", r.err)
	case <-time.After(servicetest.Patience):
		s.t.Fatalf("the worker is not ready: %v", r.Problem())
	}
	return r
}

func (r *running) stop() {
	r.cancel()
	<-r.done
	require.NoError(r.t, r.err)
}

// crash ends a worker with no hand-over.
func (r *running) crash() {
	r.conn.Close()
	<-r.done
}

// await waits until the worker has a problem with this code and text, or with a nil code until it has none.
func (r *running) await(code error, text string) {
	r.t.Helper()
	require.EventuallyWithT(r.t, func(t *assert.CollectT) {
		err := r.Problem()
		if assert.ErrorIs(t, err, code) && code != nil {
			assert.ErrorContains(t, err, text)
		}
	}, servicetest.Patience, 10*time.Millisecond)
}

func (s *site) refusal(config natsdurable.Config) error {
	s.t.Helper()
	r := s.launch(config)
	select {
	case <-r.done:
	case <-time.After(servicetest.Patience):
		s.t.Fatalf("the worker was not refused: %v", r.Problem())
	}
	return r.err
}

func (s *site) producer(id string) *natsio.Producer {
	producer, err := natsio.NewProducer(s.conn, natsio.ProducerConfig{Stream: id, Durable: true, Domain: s.domain})
	require.NoError(s.t, err)
	return producer
}

// publish stores a message with the given names and values of headers.
func (s *site) publish(subject string, data []byte, headers ...string) {
	s.t.Helper()
	msg := &nats.Msg{Subject: subject, Header: nats.Header{}, Data: data}
	for i := 0; i < len(headers); i += 2 {
		msg.Header.Set(headers[i], headers[i+1])
	}
	_, err := s.js.PublishMsg(s.t.Context(), msg)
	require.NoError(s.t, err)
}

func (s *site) results() *natsio.Reader {
	return servicetest.Reader(s.t, s.conn, natsio.ReaderConfig{Durable: true, Replay: true, Domain: s.domain})
}

func (s *site) stream(kind string) jetstream.Stream {
	found, err := s.js.Stream(s.t.Context(), "pulse_result_"+kind)
	require.NoError(s.t, err)
	return found
}

func (s *site) streams() (all []*jetstream.StreamInfo) {
	list := s.js.ListStreams(s.t.Context())
	for info := range list.Info() {
		all = append(all, info)
	}
	require.NoError(s.t, list.Err())
	return all
}

func (s *site) waitFor(condition func() bool) {
	s.t.Helper()
	require.Eventually(s.t, condition, servicetest.Patience, 10*time.Millisecond)
}

// Calls are streams that are sent part by part, so that things can happen in between.
type calls struct {
	site      *site
	signals   map[string][]byte
	producers map[string]*natsio.Producer
	sent      int
}

// callPart ends mid-sample.
const callPart = 1001

func (s *site) calls(count, parts int) *calls {
	c := &calls{site: s, signals: map[string][]byte{}, producers: map[string]*natsio.Producer{}}
	for i := range count {
		id := "mic" + strconv.Itoa(i)
		c.signals[id], c.producers[id] = servicetest.Noise(uint64(i), parts*callPart/2), s.producer(id)
	}
	return c
}

func (c *calls) sendPart() {
	c.site.t.Helper()
	for id, producer := range c.producers {
		require.NoError(c.site.t, producer.Send(c.site.t.Context(), c.signals[id][c.sent:][:callPart]))
	}
	c.sent += callPart
}

func (c *calls) end() {
	c.site.t.Helper()
	for id, producer := range c.producers {
		require.NoError(c.site.t, producer.Send(c.site.t.Context(), c.signals[id][c.sent:]))
		require.NoError(c.site.t, producer.End(c.site.t.Context()))
	}
}

// requireWhole reads the calls' results, and holds them to an undisturbed run.
func (c *calls) requireWhole(reader *natsio.Reader) {
	c.site.t.Helper()
	for id, heard := range servicetest.ReadEnds(c.site.t, reader, len(c.signals)) {
		require.Equal(c.site.t, requested, heard.Statuses, id)
		require.Equal(c.site.t, levels(c.signals[id]), heard.Values, id)
	}
}

var meter = sync.OnceValue(func() *pulse.Model { return servicetest.Meter(1) })

func levels(data []byte) []float32 {
	return servicetest.Run(meter(), servicetest.Decode(signal.S16LE, data), true)
}

// alarm returns a model of one sensor, with its running sum and an alarm on its readings.
func alarm(threshold float32) *pulse.Model { return scaledAlarm(1, threshold) }

// scaledAlarm is another model for each scale of the sum.
func scaledAlarm(scale, threshold float32) *pulse.Model {
	g := pulse.NewGraph()
	readings := g.Source("reading", pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(pulse.Time, 1)})
	g.Output("sum", readings.Then(tensor.Mul(), g.Const(pulse.Floats([]float32{scale}))).Then(tensor.CumSum(0, false, false)))
	g.Output("alarm", readings.Then(decision.Segments(decision.TimeBase{Rate: 1}, []string{"hot"}, decision.SegmentRule{On: threshold, Off: threshold})))
	model, err := ops.Compile(g)
	if err != nil {
		panic(err)
	}
	return model
}

// story returns a stream's results in brief, up to its end.
func story(t *testing.T, reader *natsio.Reader) string {
	t.Helper()
	var told []string
	for {
		switch reading := servicetest.Next(t, reader); {
		case reading.Event != nil:
			told = append(told, fmt.Sprintf("%s@%v", reading.Event.Kind, reading.Event.Time))
		case reading.Status == nil:
			told = append(told, strings.Trim(fmt.Sprint(reading.Values), "[]"))
		case reading.Status.Event == stream.End:
			return strings.Join(append(told, "END:"+reading.Status.Reason), " ")
		default:
			told = append(told, strings.ToUpper(string(reading.Status.Event)))
		}
	}
}
