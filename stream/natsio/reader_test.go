package natsio_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/embedded"
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/natsdurable"
	"github.com/pulsed/pulsed/stream/natsio"
	"github.com/pulsed/pulsed/stream/wire"
)

var quiet = slog.New(slog.DiscardHandler)

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), servicetest.Patience)
	t.Cleanup(cancel)
	return ctx
}

func untilEnd(t *testing.T, reader *natsio.Reader) error {
	return reader.UntilEnd(patient(t), func(natsio.Reading) error { return nil })
}

func publishResult(t *testing.T, conn *nats.Conn, result stream.Result) {
	msg := nats.NewMsg("")
	result.Stream = "a"
	wire.EncodeResult(msg, "result", &result)
	require.NoError(t, conn.PublishMsg(msg))
}

func rowAt(step int64) stream.Result {
	return stream.Result{Output: "out", Step: step, Rows: 1, Shape: "1", Data: f32(1)}
}

func TestUntilEndSucceedsOnlyOnAWholeStream(t *testing.T) {
	event := func(total int64) stream.Result {
		return stream.Result{Output: "events", Data: []byte(`{"event":"trigger"}`), Total: total, HasTotal: true}
	}
	status := func(total int64, text string) stream.Result {
		return stream.Result{Output: "status", Data: []byte(text), Total: total, HasTotal: true}
	}
	ended := func(total int64, reason string) stream.Result {
		return status(total, fmt.Sprintf(`{"event":"end","reason":%q}`, reason))
	}
	conn := connected(t)
	for name, c := range map[string]struct {
		results []stream.Result
		want    string
	}{
		"whole":              {[]stream.Result{rowAt(0), event(1), ended(2, "request")}, ""},
		"joined late":        {[]stream.Result{rowAt(7), event(9), ended(10, "request")}, ""},
		"the last row":       {[]stream.Result{rowAt(0), ended(2, "request")}, "missed before its end"},
		"an event":           {[]stream.Result{event(0), event(2), ended(3, "request")}, "missed before step"},
		"an event, late":     {[]stream.Result{event(5), ended(7, "request")}, "missed"},
		"an end":             {[]stream.Result{event(0), event(0), ended(1, "request")}, "missed"},
		"a partial frame":    {[]stream.Result{status(0, `{"event":"end","reason":"request","dropped":1}`)}, "within a frame"},
		"restart":            {[]stream.Result{ended(0, "restart")}, "producer restarted"},
		"evicted":            {[]stream.Result{ended(0, "evicted")}, "evicted"},
		"a reason yet to be": {[]stream.Result{ended(0, "other")}, "cut short: other"},
	} {
		reader := servicetest.Reader(t, conn, natsio.ReaderConfig{Logger: quiet})
		for _, result := range c.results {
			publishResult(t, conn, result)
		}
		if err := untilEnd(t, reader); c.want == "" {
			assert.NoError(t, err, name)
		} else {
			assert.ErrorIs(t, err, fault.ResultsLost, name)
			assert.ErrorContains(t, err, c.want, name)
		}
		reader.Close()
	}
}

func TestUntilEndFailsIfTheServiceGoesBeforeAnyResult(t *testing.T) {
	t.Parallel()
	r := newRig(t, servicetest.Sum(1), stream.Config{})
	answers := must(r.conn.SubscribeSync(nats.InboxPrefix + ">"))
	require.NoError(t, r.conn.FlushTimeout(servicetest.Patience))
	conn := servicetest.Connect(t, r.server.URL())
	reader := servicetest.Reader(t, conn, natsio.ReaderConfig{Wait: time.Millisecond, Logger: quiet})
	outcome := make(chan error, 1)
	go func() { outcome <- untilEnd(t, reader) }()
	for range 3 { // On a busy machine the reader may give up on one.
		must(answers.NextMsg(servicetest.Patience))
	}
	r.stop()
	assert.ErrorIs(t, <-outcome, fault.NoService)
}

func TestUntilEndWaitsForAServiceThatHasYetToStart(t *testing.T) {
	t.Parallel()
	conn := connected(t)
	reader := servicetest.Reader(t, conn, natsio.ReaderConfig{Wait: time.Millisecond, Logger: quiet})
	ctx, cancel := context.WithTimeout(t.Context(), 1200*time.Millisecond) // for three queries
	defer cancel()
	assert.ErrorIs(t, reader.UntilEnd(ctx, nil), context.DeadlineExceeded)
}

func TestAReaderThatDropsResultsDoesNotWaitForTheEnd(t *testing.T) {
	if testing.Short() {
		t.Skip("it is slow under the race detector")
	}
	t.Parallel()
	conn := connected(t)
	reader := servicetest.Reader(t, conn, natsio.ReaderConfig{Wait: time.Millisecond, Logger: quiet})
	for step := range int64(140_000) { // more than a reader holds
		publishResult(t, conn, rowAt(step))
	}
	require.NoError(t, conn.FlushTimeout(servicetest.Patience))
	assert.ErrorContains(t, untilEnd(t, reader), "too slow")
}

// A gate keeps a client from connecting while it is shut.
type gate struct{ shut atomic.Bool }

func (g *gate) Dial(network, address string) (net.Conn, error) {
	if g.shut.Load() {
		return nil, errors.New("the gate is shut")
	}
	return net.Dial(network, address)
}

// A durableRig is a JetStream server with a worker for a running sum.
type durableRig struct {
	t    *testing.T
	url  string
	conn *nats.Conn
	js   jetstream.JetStream
	stop func()
}

func newDurableRig(t *testing.T, partitions int) *durableRig {
	t.Parallel()
	r := &durableRig{t: t, url: servicetest.Server(t, embedded.Options{StoreDir: t.TempDir()}).URL()}
	r.conn = servicetest.Connect(t, r.url)
	r.js = must(jetstream.New(r.conn, jetstream.WithDefaultTimeout(servicetest.Patience)))
	workerConn := servicetest.Connect(t, r.url)
	r.stop = servicetest.Start(t, func(ctx context.Context, ready func()) error {
		config := natsdurable.Config{Partitions: partitions, Stream: stream.Config{Hooks: stream.Hooks{Ready: ready}}}
		return must(natsdurable.NewWorker(workerConn, servicetest.Sum(1), config)).Run(ctx)
	})
	return r
}

// sendWhole returns once the stream's results are stored.
func (r *durableRig) sendWhole(id string) {
	reader := servicetest.Reader(r.t, r.conn, natsio.ReaderConfig{Durable: true, Stream: id})
	defer reader.Close()
	producer := must(natsio.NewProducer(r.conn, natsio.ProducerConfig{Stream: id, Durable: true, Logger: quiet}))
	require.NoError(r.t, errors.Join(producer.Send(patient(r.t), f32(1, 2)), producer.End(patient(r.t)), untilEnd(r.t, reader)))
}

func (r *durableRig) expireResults() {
	require.NoError(r.t, must(r.js.Stream(r.t.Context(), "pulse_result_out_0")).Purge(r.t.Context()))
}

func TestAReaderOfOneIDFindsItsPartition(t *testing.T) {
	r := newDurableRig(t, 3)
	for i := range 10 {
		r.sendWhole(fmt.Sprint("call-", i))
	}
}

func TestResultsThatExpireUnreadAreAnError(t *testing.T) {
	for name, later := range map[string]bool{"the last ones": false, "with later ones kept": true} {
		t.Run(name, func(t *testing.T) {
			r, way := newDurableRig(t, 1), &gate{}
			conn := servicetest.Connect(t, r.url, nats.SetCustomDialer(way))
			all := servicetest.Reader(t, conn, natsio.ReaderConfig{Durable: true, Logger: quiet})
			one := servicetest.Reader(t, conn, natsio.ReaderConfig{Durable: true, Logger: quiet, Stream: "a"})
			way.shut.Store(true)
			require.NoError(t, conn.ForceReconnect())
			r.sendWhole("a")
			r.expireResults()
			if later {
				r.sendWhole("a")
			}
			way.shut.Store(false)
			assert.ErrorContains(t, untilEnd(t, all), "expired before they were read")
			assert.ErrorContains(t, untilEnd(t, one), "expired before they were read")
			if !later {
				r.sendWhole("a")
			}
			assert.NoError(t, untilEnd(t, all), "the reader goes on")
			assert.NoError(t, untilEnd(t, one))
		})
	}
}

func TestResultsThatExpireOnceReadAreNoLoss(t *testing.T) {
	r := newDurableRig(t, 1)
	all := servicetest.Reader(t, r.conn, natsio.ReaderConfig{Durable: true})
	r.sendWhole("other")
	require.NoError(t, untilEnd(t, all))
	one := servicetest.Reader(t, r.conn, natsio.ReaderConfig{Durable: true, Stream: "a"})
	r.expireResults()
	r.sendWhole("other")
	r.sendWhole("a")
	assert.NoError(t, errors.Join(untilEnd(t, all), untilEnd(t, all), untilEnd(t, one)))
}
