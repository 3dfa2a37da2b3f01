package live_test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/cmd/internal/live"
	"github.com/pulsed/pulsed/internal/embedded"
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/natsio"
	"github.com/pulsed/pulsed/stream/signal"
)

// A rig is a page on a service whose connection and listings a test can count.
type rig struct {
	*stream.Service
	listings     atomic.Int32
	page         *live.Page
	url          string
	conn, client *nats.Conn
}

func (r *rig) IDs() []string {
	r.listings.Add(1)
	return r.Service.IDs()
}

func (r *rig) Settings(id string) pulse.Settings {
	if id == "elsewhere" {
		return nil
	}
	return r.Service.Settings(id)
}

func newRig(t *testing.T) *rig {
	url, p := servicetest.Server(t, embedded.Options{}).URL(), meter()
	r := &rig{conn: servicetest.Connect(t, url), client: servicetest.Connect(t, url)}
	transport, err := natsio.NewTransport(r.conn, "", "")
	require.NoError(t, err)
	journal := new(live.Journal)
	servicetest.Start(t, func(ctx context.Context, ready func()) (err error) {
		config := stream.Config{Inputs: p.Inputs, Limits: stream.Limits{Lag: -1}, Hooks: stream.WithResultHook(stream.Hooks{Ready: ready}, journal.Note)}
		r.Service, err = stream.NewService(p.Model, config)
		if err != nil {
			return err
		}
		return r.Run(ctx, transport)
	})
	r.page, err = live.New("127.0.0.1:0", "", nil)
	require.NoError(t, err)
	r.page.Show(live.Pipeline{
		Model: p.Model, Inputs: p.Inputs, In: "signal", Out: "result", Conn: r.conn,
		Service: r, Problem: r.Problem, StandingBy: r.StandingBy, Meter: new(live.Meter), Journal: journal,
	})
	server := httptest.NewServer(r.page)
	t.Cleanup(server.Close)
	r.url = server.URL + "/"
	return r
}

func TestOnlyAStreamThatIsServedElsewhereCostsASubscription(t *testing.T) {
	r := newRig(t)
	own := r.conn.NumSubscriptions()
	require.Equal(t, http.StatusOK, ask(t, http.MethodGet, r.url).StatusCode)
	require.Equal(t, http.StatusOK, ask(t, http.MethodHead, r.url+"feed?stream=a").StatusCode)
	assert.Equal(t, 4, own, "the service has one for its input, and three for other services")
	assert.Equal(t, own, r.conn.NumSubscriptions())
	assert.Zero(t, r.listings.Load())

	openFeed(t, r.url+"feed?stream=a")
	assert.Equal(t, own, r.conn.NumSubscriptions())
	f, _ := openFeed(t, r.url+"feed?stream=elsewhere")
	assert.Equal(t, own+1, r.conn.NumSubscriptions())
	assert.NotZero(t, r.listings.Load())
	require.NoError(t, f.Close())
	require.Eventually(t, func() bool { return r.conn.NumSubscriptions() == own }, servicetest.Patience, 10*time.Millisecond)
}

func TestViewersAreLimited(t *testing.T) {
	r := newRig(t)
	var last feed
	for range 8 {
		last, _ = openFeed(t, r.url+"feed")
	}
	requireRefusal(t, ask(t, http.MethodGet, r.url+"feed"), http.StatusServiceUnavailable, fault.TooManyViewers)
	require.NoError(t, last.Close())
	for start := time.Now(); ask(t, http.MethodGet, r.url+"feed").StatusCode != http.StatusOK; time.Sleep(10 * time.Millisecond) {
		require.Less(t, time.Since(start), servicetest.Patience, "the seat was not given back")
	}
}

// A narrowLink is a connection to a browser with no buffer, so that a write lasts until it is read.
type narrowLink struct {
	*io.PipeWriter
	deadline atomic.Pointer[time.Time]
}

func (*narrowLink) Header() http.Header { return http.Header{} }
func (*narrowLink) WriteHeader(int)     {}
func (*narrowLink) Flush()              {}

func (l *narrowLink) SetWriteDeadline(deadline time.Time) error {
	l.deadline.Store(&deadline)
	return nil
}

func TestAStalledBrowserHoldsNothingUp(t *testing.T) {
	r := newRig(t)
	browser, writer := io.Pipe()
	defer browser.Close()
	defer time.AfterFunc(2*servicetest.Patience, func() { browser.Close() }).Stop()
	link := &narrowLink{PipeWriter: writer}
	go r.page.ServeHTTP(link, httptest.NewRequest(http.MethodGet, "http://localhost/feed?stream=a", nil))
	_, err := browser.Read(nil) // The first frame is being written, and stays so.
	require.NoError(t, err)

	reader, audio := servicetest.Reader(t, r.client, natsio.ReaderConfig{}), servicetest.Noise(1, 60*servicetest.Rate)
	send(t, r.client, "", "a", audio, true)
	expected := servicetest.Run(meter().Model, servicetest.Decode(signal.S16LE, audio), true)
	require.Equal(t, expected, servicetest.ReadEnds(t, reader, 1)["a"].Values)
	assert.Less(t, time.Until(*link.deadline.Load()), time.Minute, "a real connection would be dropped")

	for f, skipped := (feed{t, json.NewDecoder(browser), browser}), 0; skipped == 0; {
		next := f.next()
		require.LessOrEqual(t, len(next.Results), 4096+2048, "the backlog is bounded")
		skipped = next.Skipped
	}
}
