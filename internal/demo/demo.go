// Package demo serves a vibration fault detector to generated machines, through an embedded NATS server.
package demo

import (
	"context"
	"io"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/pulsed/pulsed/internal/embedded"
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/natsconn"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/natsio"
	"github.com/pulsed/pulsed/stream/pipeline"
	"github.com/pulsed/pulsed/stream/signal"
)

// RealTime is the time from one message of a live machine to its next.
const RealTime = time.Second * hop / rate

const (
	messages = seconds * rate / hop
	patience = time.Minute
)

// Run feeds each machine's signal to the detector, a message per interval, and prints what comes
// back as it arrives. It returns once every stream has ended.
func Run(ctx context.Context, detector *pipeline.Pipeline, interval time.Duration, w io.Writer) error {
	server, err := embedded.Start(embedded.Options{})
	if err != nil {
		return err
	}
	defer server.Stop()
	var conns [2]*nats.Conn
	for i := range conns {
		if conns[i], err = natsconn.Connect(server.URL(), natsconn.Auth{}, slog.New(slog.DiscardHandler)); err != nil {
			return err
		}
		defer conns[i].Close()
	}
	serviceConn, clientConn := conns[0], conns[1]

	// The first failure of any part ends the others, and is the context's cause.
	var parts sync.WaitGroup
	defer parts.Wait()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	timer := time.AfterFunc(patience, func() { fail(fault.New(fault.ResultsLost, "the streams have not ended after %v", patience)) })
	defer timer.Stop()
	spawn := func(part func() error) {
		parts.Go(func() {
			if err := part(); err != nil {
				fail(err)
			}
		})
	}

	reader, err := natsio.NewReader(ctx, clientConn, natsio.ReaderConfig{})
	if err != nil {
		return err
	}
	defer reader.Close()
	screen, ready := newScreen(w, detector.Model), make(chan struct{})
	screen.introduce(detector.Name, server.URL())
	spawn(func() error { return serve(ctx, serviceConn, detector, func() { close(ready) }) })
	spawn(func() error {
		select {
		case <-ready:
			return publish(ctx, clientConn, interval, screen)
		case <-ctx.Done():
			return nil
		}
	})
	for open := len(machines); open > 0; {
		reading, err := reader.Next(ctx)
		if err != nil {
			return causeOf(ctx, err)
		}
		if status := reading.Status; status == nil {
			screen.show(reading)
		} else if open--; status.Event != stream.End {
			return fault.New(fault.ResultsLost, "stream %s has the status %s: %s", reading.Stream, status.Event, status.Reason)
		}
	}
	screen.conclude()
	return nil
}

// causeOf prefers the failure that ended ctx to the error that followed from it.
func causeOf(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); fault.CodeOf(cause, "") != "" {
		return cause
	}
	return err
}

func serve(ctx context.Context, conn *nats.Conn, detector *pipeline.Pipeline, ready func()) error {
	transport, err := natsio.NewTransport(conn, "", "")
	if err != nil {
		return err
	}
	// A busy computer may stall the demo, which should then catch up and not shed input.
	limits := stream.Limits{Lag: -1, Idle: patience}
	service, err := stream.NewService(detector.Model, stream.Config{Inputs: detector.Inputs, Limits: limits, Hooks: stream.Hooks{Ready: ready}})
	if err != nil {
		return err
	}
	return service.Run(ctx, transport)
}

func publish(ctx context.Context, conn *nats.Conn, interval time.Duration, screen *screen) (err error) {
	producers, format := make([]*natsio.Producer, len(machines)), signal.Format{Encoding: signal.F32LE, Rate: rate, Channels: channels}
	for i, m := range machines {
		if producers[i], err = natsio.NewProducer(conn, natsio.ProducerConfig{Stream: m.name, Format: format}); err != nil {
			return err
		}
	}
	random, start := rand.New(rand.NewPCG(1, 2)), time.Now()
	for message := range messages {
		time.Sleep(time.Until(start.Add(time.Duration(message+1) * interval)))
		for i, m := range machines {
			data := signal.AppendF32LE(nil, m.frames(message, random))
			screen.sending(m, message)
			if err := producers[i].Send(ctx, data); err != nil {
				return err
			}
		}
	}
	for _, producer := range producers {
		if err := producer.End(ctx); err != nil {
			return err
		}
	}
	return nil
}
