package natsload_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/embedded"
	"github.com/pulsed/pulsed/internal/natstap"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/natsio"
)

// BenchmarkReading reports how many messages a second one connection can take from its socket to the streams'
// queues. They are Silero's size. They bypass the server, and the worker is held meanwhile, so that neither sets the pace.
func BenchmarkReading(b *testing.B) {
	b.Run("client", func(b *testing.B) { benchmarkReading(b) })
	b.Run("tap", func(b *testing.B) { benchmarkReading(b, natstap.Install) })
}

func benchmarkReading(b *testing.B, options ...nats.Option) {
	const streams, size = 2000, 1024
	server := servicetest.Server(b, embedded.Options{})
	url, injector := relay(b, strings.TrimPrefix(server.URL(), "nats://"))
	conn := servicetest.Connect(b, url, options...)
	transport, err := natsio.NewTransport(conn, "", "")
	require.NoError(b, err)
	model := servicetest.Sum(size / 2)
	var held sync.Mutex
	var unfinished sync.WaitGroup
	servicetest.Start(b, func(ctx context.Context, ready func()) error {
		service, err := stream.NewService(model, stream.Config{
			Format: "s16le", Workers: 1, Limits: stream.Limits{Lag: -1},
			Hooks: stream.Hooks{Ready: ready, Batch: func(_, rows int) {
				held.Lock()
				defer held.Unlock()
				unfinished.Add(-rows)
			}},
		})
		if err != nil {
			return err
		}
		return service.Run(ctx, transport)
	})
	asker := servicetest.Connect(b, server.URL())
	answers, err := asker.SubscribeSync("_INBOX.done")
	require.NoError(b, err)
	require.NoError(b, asker.Flush())

	socket, data := <-injector, servicetest.Noise(1, size/2)
	var round []byte
	var times []time.Duration
	message := func(route, header string, data []byte) {
		header = "NATS/1.0\r\n" + header + "\r\n\r\n"
		round = fmt.Appendf(round, "HMSG %s %d %d\r\n%s%s\r\n", route, len(header), len(header)+len(data), header, data)
	}
	for offset := 0; b.Loop(); offset += size {
		round = round[:0]
		for id := range streams { // The input is the connection's first subscription.
			message(fmt.Sprintf("signal.device-%d 1", id), fmt.Sprint("Pulse-Offset: ", offset), data)
		}
		message("signal.device-0 1 _INBOX.done", "Pulse-Query: 1", nil)
		unfinished.Add(streams)
		held.Lock()

		start := time.Now()
		_, err := socket.Write(round)
		require.NoError(b, err)
		_, err = answers.NextMsg(servicetest.Patience)
		require.NoError(b, err)
		times = append(times, time.Since(start))

		held.Unlock()
		unfinished.Wait()
		require.NoError(b, conn.Flush()) // The server is done with the results.
	}
	slices.Sort(times)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(streams/times[len(times)/2].Seconds(), "messages/s")
	b.ReportMetric(streams/times[0].Seconds(), "best-messages/s")
}

// relay leads one client to a server, and gives the socket on which to write to that client as the server.
func relay(b *testing.B, address string) (url string, socket <-chan net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(b, err)
	far, err := net.Dial("tcp", address)
	require.NoError(b, err)
	b.Cleanup(func() { _, _ = listener.Close(), far.Close() })
	accepted := make(chan net.Conn, 1)
	go func() {
		if near, err := listener.Accept(); err == nil {
			accepted <- near
			go func() { _, _ = io.Copy(far, near) }()
			_, _ = io.Copy(struct{ io.Writer }{near}, struct{ io.Reader }{far}) // Plain writes, which each stay whole.
		}
	}()
	return "nats://" + listener.Addr().String(), accepted
}
