package stream_test

import (
	"context"
	"fmt"
	"log"

	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
)

// A channel is a transport that takes messages from a Go channel, and prints the results.
type channel chan stream.Message

func (c channel) Receive(ctx context.Context, ready func(), deliver func(stream.Message)) error {
	ready()
	for ctx.Err() == nil || len(c) > 0 {
		select {
		case m := <-c:
			deliver(m)
		case <-ctx.Done():
		}
	}
	return nil
}

func (channel) Publish(r stream.Result) error {
	if r.Rows > 0 {
		fmt.Println(r.Stream, r.Output, r.Rows, "rows from step", r.Step)
	} else {
		fmt.Println(r.Stream, r.Output, string(r.Data))
	}
	return nil
}

func (channel) Flush() error { return nil }

// The loop on a transport of your own. Package natsio has the same on NATS.
func ExampleService() {
	g := pulse.NewGraph()
	g.Source("audio", pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(pulse.Time, 1)})
	g.Output("smooth", g.Chain(ops.FIR([]float64{0.5, 0.5})))
	model, err := ops.Compile(g)
	if err != nil {
		log.Fatal(err)
	}
	messages := make(channel, 1)
	messages <- stream.Message{Stream: "kitchen", Data: make([]byte, 320)}
	ctx, stop := context.WithCancel(context.Background())
	stop() // A daemon would stop on SIGTERM. The service drains what has arrived.

	service, err := stream.NewService(model, stream.Config{Inputs: []stream.Input{{Rate: 16000, Audio: true}}})
	if err == nil {
		err = service.Run(ctx, messages)
	}
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// kitchen smooth 160 rows from step 0
	// kitchen status {"event":"end","reason":"shutdown"}
}
