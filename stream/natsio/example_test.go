package natsio_test

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/pulsed/pulsed/internal/embedded"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/natsio"
	"github.com/pulsed/pulsed/stream/signal"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A daemon serves a model, here a running sum, and a client sends it one stream.
func Example() {
	server, model := must(embedded.Start(embedded.Options{})), servicetest.Sum(1) // Any server and model will do.
	defer server.Stop()

	ctx, stop := context.WithCancel(context.Background())
	conn := must(nats.Connect(server.URL(), nats.MaxReconnects(-1)))
	defer conn.Close()
	ready, done := make(chan struct{}), make(chan error)
	service := must(stream.NewService(model, stream.Config{Hooks: stream.Hooks{Ready: func() { close(ready) }}}))
	go func() { done <- service.Run(ctx, must(natsio.NewTransport(conn, "signal", "result"))) }()
	<-ready

	reader := must(natsio.NewReader(ctx, conn, natsio.ReaderConfig{Stream: "fan"}))
	defer reader.Close()
	producer := must(natsio.NewProducer(conn, natsio.ProducerConfig{Stream: "fan"}))
	must(0, producer.Send(ctx, signal.AppendF32LE(nil, []float32{1, 2, 3})))
	must(0, producer.End(ctx))
	fmt.Println(must(reader.Next(ctx)).Values)
	fmt.Println(must(reader.Next(ctx)).Status.Event)

	stop()
	must(0, <-done)
	// Output:
	// [1 3 6]
	// end
}
