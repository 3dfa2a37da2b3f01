package demo

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/pulsed/pulsed/stream/natsio"
	"github.com/pulsed/pulsed/stream/signal"
)

// publish sends count messages of each machine, one per interval, and then ends their streams. It
// calls sending before each message.
func publish(ctx context.Context, conn *nats.Conn, count int64, interval time.Duration, sending func(machine, int64)) (err error) {
	producers, format := make([]*natsio.Producer, len(machines)), signal.Format{Encoding: signal.F32LE, Rate: rate, Channels: channels}
	for i, m := range machines {
		producers[i], err = natsio.NewProducer(conn, natsio.ProducerConfig{Stream: m.name, Format: format})
		if err != nil {
			return err
		}
	}
	random, start := rand.New(rand.NewPCG(1, 2)), time.Now()
	for message := range count {
		time.Sleep(time.Until(start.Add(time.Duration(message+1) * interval)))
		if err := ctx.Err(); err != nil {
			return err
		}
		for i, m := range machines {
			data := signal.AppendF32LE(nil, m.frames(message, random))
			sending(m, message)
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
