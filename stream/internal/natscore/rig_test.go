package natscore_test

import (
	"context"
	"flag"
	"io"
	"log/slog"
	"net"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/natstap"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/natsio"
	"github.com/pulsed/pulsed/stream/wire"
)

// The scenarios mostly wait for heartbeats, so all run at once, however few cores there are.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "64") // The flag exists in every test binary.
	os.Exit(m.Run())
}

func sideBySide(t *testing.T, scenarios map[string]func(*testing.T)) {
	t.Parallel()
	for name, scenario := range scenarios {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scenario(t)
		})
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(5 * time.Millisecond) {
		require.Less(t, time.Since(start), servicetest.Patience/2, what)
	}
}

// A service is a running core service, with what it has logged and failed to publish.
type service struct {
	*stream.Service
	conn   *nats.Conn
	stop   func()
	unsent atomic.Int64

	mu  sync.Mutex
	log strings.Builder
}

func (s *service) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.Write(line)
}

func (s *service) logged(phrase string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Count(s.log.String(), phrase)
}

// serve starts a service of the running sum, which shows any message lost or repeated.
func serve(t *testing.T, url string) *service {
	return serveModel(t, servicetest.Connect(t, url, natstap.Install), "", servicetest.Sum(1), stream.Config{})
}

func serveMeter(t *testing.T, url string, model *pulse.Model) *service {
	return serveModel(t, servicetest.Connect(t, url, natstap.Install), "", model, stream.Config{Inputs: servicetest.Audio(), Limits: stream.Limits{Idle: time.Hour}})
}

func serveModel(t *testing.T, conn *nats.Conn, in string, model *pulse.Model, config stream.Config) *service {
	s := &service{conn: conn}
	transport, err := natsio.NewTransport(conn, in, "")
	require.NoError(t, err)
	config.Limits.Lag, config.Logger = -1, slog.New(slog.NewTextHandler(s, nil))
	config.Hooks.Unsent = func(error) { s.unsent.Add(1) }
	s.stop = servicetest.Start(t, func(ctx context.Context, ready func()) (err error) {
		config.Hooks.Ready = ready
		s.Service, err = stream.NewService(model, config)
		if err != nil {
			return err
		}
		return s.Run(ctx, transport)
	})
	return s
}

func (s *service) awaitOwning(t *testing.T) {
	t.Helper()
	eventually(t, "it takes over", func() bool { return !s.StandingBy() })
}

func (s *service) awaitProblem(t *testing.T, phrase string) {
	t.Helper()
	eventually(t, "it is not ready: "+phrase, func() bool { err := s.Problem(); return err != nil && strings.Contains(err.Error(), phrase) })
}

func (s *service) awaitReady(t *testing.T) {
	t.Helper()
	eventually(t, "it is ready", func() bool { return s.Problem() == nil })
}

// A client sends single values with their offsets, and keeps the story of each stream.
type client struct {
	t       *testing.T
	conn    *nats.Conn
	reader  *natsio.Reader
	offsets map[string]int64
	stories map[string]*servicetest.Story
}

func newClient(t *testing.T, url string) *client {
	conn := servicetest.Connect(t, url)
	return &client{t, conn, servicetest.Reader(t, conn, natsio.ReaderConfig{}), map[string]int64{}, map[string]*servicetest.Story{}}
}

func (c *client) publish(m stream.Message) {
	m.Offset, m.HasOffset = c.offsets[m.Stream], true
	c.offsets[m.Stream] += int64(len(m.Data))
	require.NoError(c.t, c.conn.PublishMsg(wire.EncodeInput("signal", m)))
	require.NoError(c.t, c.conn.FlushTimeout(servicetest.Patience))
}

func (c *client) send(id string, value float32) {
	c.publish(stream.Message{Stream: id, Data: servicetest.F32(value)})
}

func (c *client) end(id string) { c.publish(stream.Message{Stream: id, End: true}) }

// expect reads until the id's story is the one wanted, and fails as soon as it cannot become that.
func (c *client) expect(id, want string) {
	c.t.Helper()
	for c.story(id).String() != want {
		require.True(c.t, strings.HasPrefix(want, strings.TrimSuffix(c.story(id).String(), "]")), "%s is not the start of %s", c.story(id), want)
		if reading := servicetest.Next(c.t, c.reader); reading.Status != nil {
			c.story(reading.Stream).AddStatus(*reading.Status)
		} else {
			c.story(reading.Stream).AddRows(reading.Values)
		}
	}
}

func (c *client) story(id string) *servicetest.Story {
	if c.stories[id] == nil {
		c.stories[id] = &servicetest.Story{}
	}
	return c.stories[id]
}

// A cable leads to a server, and can be stalled or unplugged.
type cable struct {
	url     string
	stalled sync.RWMutex

	mu        sync.Mutex
	conns     []net.Conn
	unplugged bool
}

func newCable(t *testing.T, to string) *cable {
	server, err := url.Parse(to)
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	c := &cable{url: strings.Replace(to, server.Host, listener.Addr().String(), 1)}
	t.Cleanup(func() {
		listener.Close()
		c.plug(false)
	})
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			c.join(near, server.Host)
		}
	}()
	return c
}

func (c *cable) join(near net.Conn, host string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	far, err := net.Dial("tcp", host)
	if err != nil {
		near.Close()
		return
	}
	c.conns = append(c.conns, near, far)
	if c.unplugged {
		far.Close()
	}
	go c.carry(near, far)
	go c.carry(far, near)
}

func (c *cable) carry(to io.WriteCloser, from io.Reader) {
	defer to.Close()
	for buffer := make([]byte, 1<<15); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		c.stalled.RLock()
		_, _ = to.Write(buffer[:n])
		c.stalled.RUnlock()
	}
}

func (c *cable) plug(in bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unplugged = !in
	for _, conn := range c.conns {
		conn.Close()
	}
	c.conns = nil
}
