package servicetest

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/embedded"
	"github.com/pulsed/pulsed/internal/natsconn"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/natsio"
)

// Patience is how long a test waits for what should happen at once. It is long, for loaded machines.
const Patience = 90 * time.Second

// Server starts a real NATS server for the length of a test, by default on a free loopback port.
func Server(t testing.TB, options embedded.Options) *embedded.Server {
	t.Helper()
	server, err := embedded.Start(options)
	require.NoError(t, err)
	t.Cleanup(server.Stop)
	return server
}

// Connect connects as the commands do, for the length of a test.
func Connect(t testing.TB, url string, options ...nats.Option) *nats.Conn {
	t.Helper()
	conn, err := natsconn.Connect(url, natsconn.Auth{}, slog.New(slog.DiscardHandler), append(options, nats.Timeout(Patience))...)
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	return conn
}

// Start calls run in the background, and returns once it has called ready. The result, which is also
// called when the test ends, stops it and requires that it succeeded.
func Start(t testing.TB, run func(ctx context.Context, ready func()) error) (stop func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	ready, done := make(chan struct{}), make(chan struct{})
	var err error
	go func() {
		defer close(done)
		err = run(ctx, func() { close(ready) })
	}()
	stop = func() {
		cancel()
		<-done
		require.NoError(t, err)
	}
	t.Cleanup(stop)
	select {
	case <-ready:
	case <-done:
		t.Fatalf("it stopped before it was ready: %v", err)
	}
	return stop
}

// Reader reads results for the length of a test.
func Reader(t testing.TB, conn *nats.Conn, config natsio.ReaderConfig) *natsio.Reader {
	t.Helper()
	reader, err := natsio.NewReader(t.Context(), conn, config)
	require.NoError(t, err)
	t.Cleanup(reader.Close)
	return reader
}

// Next returns the reader's next result.
func Next(t testing.TB, reader *natsio.Reader) natsio.Reading {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	reading, err := reader.Next(ctx)
	require.NoError(t, err)
	return reading
}

// Heard is all that was read of one stream.
type Heard struct {
	// Values holds the rows since the last reset.
	Values   []float32
	Events   int
	Statuses []stream.Status
}

// ReadEnds reads until so many streams have ended or failed, and requires that no rows were missed.
func ReadEnds(t testing.TB, reader *natsio.Reader, ends int) map[string]*Heard {
	t.Helper()
	streams := map[string]*Heard{}
	for ends > 0 {
		reading := Next(t, reader)
		require.False(t, reading.Missed, "rows before step %d of %s", reading.Step, reading.Stream)
		if streams[reading.Stream] == nil {
			streams[reading.Stream] = &Heard{}
		}
		switch heard, status := streams[reading.Stream], reading.Status; {
		case status != nil:
			heard.Statuses = append(heard.Statuses, *status)
			if status.Event == stream.Gap && !status.Filled {
				heard.Values = nil
			} else if status.Event == stream.End || status.Event == stream.Failed {
				ends--
			}
		case reading.Event != nil:
			heard.Events++
		default:
			heard.Values = append(heard.Values, reading.Values...)
		}
	}
	return streams
}
