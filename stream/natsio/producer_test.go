package natsio_test

import (
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/natsio"
	"github.com/pulsed/pulsed/stream/signal"
)

var floats = signal.Format{Encoding: signal.F32LE, Rate: servicetest.Rate, Channels: 1}

func TestARecordingIsNotLateOnAServiceSlowerThanRealTime(t *testing.T) {
	t.Parallel()
	// Each turn takes as long as its 100 rows would play, and more.
	slow := stream.Hooks{Batch: func(_, rows int) { time.Sleep(time.Duration(rows) * 2 * time.Second / servicetest.Rate) }}
	model, samples := servicetest.Sum(1), servicetest.Decode(signal.S16LE, servicetest.Noise(1, servicetest.Rate))
	r := newRig(t, model, stream.Config{Inputs: servicetest.Audio(), Pulse: 100, Hooks: slow, Limits: stream.Limits{QueueBytes: 40 << 10, Lag: 500 * time.Millisecond}})
	producer := must(natsio.NewProducer(r.conn, natsio.ProducerConfig{Stream: "a", Format: floats, Wait: servicetest.Patience}))
	require.NoError(t, errors.Join(producer.Send(t.Context(), f32(samples...)), producer.End(t.Context())))
	story := r.await("a", 1)
	require.Equal(t, "end request", story.Summary())
	require.True(t, slices.Equal(servicetest.Run(model, samples, true), story.Runs[0]))
}

func TestAnInputThatIsAheadWaitsForTheOther(t *testing.T) {
	t.Parallel()
	const samples = 100_000
	model := servicetest.Difference("out")
	r := newRig(t, model, stream.Config{Limits: stream.Limits{QueueBytes: 128 << 10}})
	var senders sync.WaitGroup
	for i, input := range model.Inputs() {
		producer := must(natsio.NewProducer(r.conn, natsio.ProducerConfig{Stream: "a", Input: input.Name, Wait: servicetest.Patience, Logger: quiet}))
		senders.Go(func() {
			assert.NoError(t, errors.Join(producer.Send(patient(t), make([]byte, 4*samples)), producer.End(t.Context())))
		})
		for i == 0 && must(must(natsio.NewProducer(r.conn, natsio.ProducerConfig{Stream: "a", Input: input.Name})).Progress(t.Context())).Room > 16<<10 {
			time.Sleep(time.Millisecond)
		}
	}
	story := r.await("a", 1)
	senders.Wait()
	require.Equal(t, "end request", story.Summary())
	require.Len(t, story.Runs[0], samples)
}

func TestOneGoroutineCanSendSeveralInputs(t *testing.T) {
	t.Parallel()
	const bytes = 3 << 20 // most of the default queue
	model := servicetest.Difference("out")
	r := newRig(t, model, stream.Config{})
	for id, chunk := range map[string]int{"in-turn": 64 << 10, "one-after-the-other": bytes} {
		var producers []*natsio.Producer
		for _, input := range model.Inputs() {
			producers = append(producers, must(natsio.NewProducer(r.conn, natsio.ProducerConfig{Stream: id, Input: input.Name, Wait: servicetest.Patience})))
		}
		for range bytes / chunk {
			for _, producer := range producers {
				require.NoError(t, producer.Send(patient(t), make([]byte, chunk)), id)
			}
		}
		require.NoError(t, errors.Join(producers[0].End(t.Context()), producers[1].End(t.Context())))
		story := r.await(id, 1)
		require.Equal(t, "end request", story.Summary(), id)
		require.Equal(t, bytes/4, len(story.Runs[0]), id)
	}
}

func TestARecordingReachesAListenerThatNeverAnswers(t *testing.T) {
	t.Parallel()
	const bytes = 2 << 20
	conn := connected(t)
	listener := must(conn.SubscribeSync("signal.>"))
	producer := must(natsio.NewProducer(conn, natsio.ProducerConfig{Stream: "a", Format: floats}))
	require.NoError(t, producer.Send(patient(t), make([]byte, bytes)))
	for heard := 0; heard < bytes; {
		heard += len(must(listener.NextMsg(servicetest.Patience)).Data)
	}
}

func TestOnlyAProducerThatIsAheadNeedsTheService(t *testing.T) {
	conn := connected(t)
	producer := must(natsio.NewProducer(conn, natsio.ProducerConfig{Stream: "a", Format: floats}))
	assert.NoError(t, producer.Send(t.Context(), f32(1, 2, 3)))
	assert.ErrorIs(t, producer.Send(t.Context(), make([]byte, 1<<20)), fault.NoService)
}

func TestARecordingFailsWhenItsServiceGoes(t *testing.T) {
	r := newRig(t, servicetest.Sum(1), stream.Config{})
	producer := must(natsio.NewProducer(r.conn, natsio.ProducerConfig{Stream: "a", Wait: 50 * time.Millisecond}))
	require.NoError(t, producer.Send(t.Context(), make([]byte, 64<<10)))
	r.stop()
	assert.ErrorIs(t, producer.Send(t.Context(), make([]byte, 1<<20)), fault.NoService)
}

func TestAnArchiveOfTheInputIsNotTakenForTheService(t *testing.T) {
	r := newDurableRig(t, 1)
	must(r.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "archive", Subjects: []string{"mic.>"}}))
	_, err := must(natsio.NewProducer(r.conn, natsio.ProducerConfig{Stream: "a", Prefix: "mic"})).Progress(t.Context())
	assert.ErrorIs(t, err, natsio.ErrUnanswered)
	_, err = must(natsio.NewProducer(r.conn, natsio.ProducerConfig{Stream: "a"})).Progress(t.Context())
	assert.ErrorIs(t, err, natsio.ErrDurable)
}

func TestAProducerNamesAFullOrRenewedStore(t *testing.T) {
	r := newDurableRig(t, 1)
	r.stop()
	var log strings.Builder
	producer := must(natsio.NewProducer(r.conn, natsio.ProducerConfig{Stream: "a", Durable: true, Wait: time.Millisecond, Logger: slog.New(slog.NewTextHandler(&log, nil))}))
	require.NoError(t, errors.Join(producer.Send(patient(t), f32(1)), producer.Send(patient(t), f32(2))))

	config := must(r.js.Stream(t.Context(), "pulse_result_in")).CachedInfo().Config
	config.MaxBytes, config.Discard = 1024, jetstream.DiscardNew
	require.NoError(t, r.js.DeleteStream(t.Context(), config.Name))
	assert.ErrorIs(t, producer.Send(patient(t), f32(3)), fault.ResultsLost)
	must(r.js.CreateStream(t.Context(), config))
	assert.ErrorContains(t, producer.Send(patient(t), f32(3)), "made anew")
	require.NoError(t, producer.Send(patient(t), make([]byte, 600)))
	for range 2 {
		assert.ErrorIs(t, producer.Send(patient(t), make([]byte, 600)), fault.StoreFull)
	}
	assert.LessOrEqual(t, strings.Count(log.String(), "the store is full"), 1)
}
