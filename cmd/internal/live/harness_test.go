package live_test

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/cmd/internal/daemon"
	"github.com/pulsed/pulsed/internal/embedded"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/natsio"
	"github.com/pulsed/pulsed/stream/wire"
)

const secret = "a-token-for-the-tests"

func meter() daemon.Pipeline {
	return daemon.Pipeline{Name: "meter", Model: servicetest.Meter(1), Inputs: servicetest.Audio()}
}

// A served is `pulse serve` on free loopback ports.
type served struct {
	url, ready, logFile string
	conn                *nats.Conn
	stop                func()
}

func serve(t *testing.T, o daemon.Options) *served {
	var broker embedded.Options
	if o.Durable {
		broker.StoreDir = t.TempDir()
	}
	server := servicetest.Server(t, broker)
	for i := 0; i < len(o.Pipelines) && !o.Durable && o.Store.Partitions > 1; i++ {
		for _, mapping := range wire.PartitionMappings("signal."+o.Pipelines[i].Name, o.Store.Partitions, false) {
			require.NoError(t, server.Map(mapping.From, mapping.To))
		}
	}
	o.URL, o.Stream.Limits = server.URL(), stream.Limits{Lag: -1, Idle: servicetest.Patience}
	o.HTTP = "127.0.0.1:0"
	s := &served{conn: servicetest.Connect(t, o.URL), logFile: filepath.Join(t.TempDir(), "log")}
	log, err := os.Create(s.logFile)
	require.NoError(t, err)
	t.Cleanup(func() { log.Close() })
	o.Log = slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	if o.Pipelines == nil {
		o.Pipelines = []daemon.Pipeline{meter()}
	}
	s.stop = servicetest.Start(t, func(ctx context.Context, ready func()) error {
		o.Ready = func(description string) {
			s.ready = description
			ready()
		}
		return daemon.Run(ctx, o)
	})
	s.url = regexp.MustCompile(`http://[^/]+/`).FindString(s.ready)
	return s
}

func send(t *testing.T, conn *nats.Conn, prefix, id string, data []byte, end bool) {
	producer, err := natsio.NewProducer(conn, natsio.ProducerConfig{Prefix: prefix, Stream: id})
	require.NoError(t, err)
	for piece := range slices.Chunk(data, 1<<16) {
		require.NoError(t, producer.Send(t.Context(), piece))
	}
	if end {
		require.NoError(t, producer.End(t.Context()))
	}
}

// ask makes a request with headers given as names and values. Its body is closed when the test ends.
func ask(t *testing.T, method, url string, headers ...string) *http.Response {
	request, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	require.NoError(t, err)
	for header := range slices.Chunk(headers, 2) {
		request.Header.Set(header[0], header[1])
	}
	request.Host = request.Header.Get("Host")
	response, err := (&http.Client{Timeout: servicetest.Patience}).Do(request)
	require.NoError(t, err)
	t.Cleanup(func() { response.Body.Close() })
	return response
}

func requireRefusal(t *testing.T, response *http.Response, status int, code pulse.Code) {
	t.Helper()
	require.Equal(t, status, response.StatusCode)
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Contains(t, string(text), string(code))
	require.NotContains(t, string(text), secret)
}

// A frame is a line of the feed, as the page's scripts read it.
type frame struct {
	Greeting struct {
		Stream, Notice string
		Pipelines      []struct {
			In      string
			Durable bool
			Model   struct{ Name string }
		}
	}
	Overview *struct {
		Open    int
		Streams []listed
		Latency struct {
			P50 float64 `json:"p50_ms"`
		}
	}
	Results []result
	Skipped int
}

type listed struct{ ID, State string }

type result struct {
	Output string
	Point  *struct {
		Step, Rows int
		Clock      float64
		Low, High  []float32
	}
	Event  *pulse.Event
	Status *stream.Status
}

type feed struct {
	t     *testing.T
	lines *json.Decoder
	io.Closer
}

// openFeed also returns the first frame, after which no result is missed.
func openFeed(t *testing.T, url string) (feed, frame) {
	response := ask(t, http.MethodGet, url)
	require.Equal(t, http.StatusOK, response.StatusCode)
	f := feed{t, json.NewDecoder(response.Body), response.Body}
	return f, f.next()
}

func (f feed) next() (next frame) {
	f.t.Helper()
	require.NoError(f.t, f.lines.Decode(&next))
	return next
}
