package natsio_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/embedded"
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/natsio"
	"github.com/pulsed/pulsed/stream/signal"
)

// Each stretch that arrived whole must give exactly what a new stream would, and each hole one gap.
func TestAnyLossBeforeAMessageGivesAGap(t *testing.T) {
	model := servicetest.Meter(1)
	r := newRig(t, model, stream.Config{Inputs: servicetest.Audio()})
	gaps := 0
	for seed := range uint64(30) {
		random, id, data := rand.New(rand.NewPCG(seed, 2)), fmt.Sprint(seed), servicetest.Noise(seed, 1500)
		stretches := [][2]int{{0, 0}} // The first is empty if the first message is lost.
		place := 0
		for _, piece := range servicetest.Cut(random, data, 4<<(4+seed%4)) {
			from := place
			place += len(piece)
			if random.IntN(6) == 0 {
				continue
			}
			if last := len(stretches) - 1; stretches[last][1] == from {
				from -= random.IntN(2) * random.IntN(from-stretches[last][0]+1) // It may repeat what has arrived.
				stretches[last][1] = place
			} else {
				stretches = append(stretches, [2]int{from, place})
			}
			r.send(id, at(from, data[from:place]))
		}
		r.send(id, bareEnd)
		story := r.await(id, len(stretches))
		require.Equal(t, strings.Repeat("gap ", len(stretches)-1)+"end request", story.Summary(), "seed %d", seed)
		for i, stretch := range stretches {
			last := i == len(stretches)-1
			samples := servicetest.Decode(signal.S16LE, data[stretch[0]+stretch[0]%2:stretch[1]])
			require.Equal(t, servicetest.Run(model, samples, last), story.Runs[i], "seed %d, stretch %v", seed, stretch)
			if !last {
				require.EqualValues(t, stretches[i+1][0], story.Statuses[i].Offset)
			}
			if !last && stretch[1] > 0 {
				require.EqualValues(t, stretches[i+1][0]-stretch[1], story.Statuses[i].Missing)
				gaps++
			}
		}
	}
	require.Greater(t, gaps, 50)
}

func TestAServerRestartGivesAGapAndTheServiceReconnects(t *testing.T) {
	r := newRig(t, servicetest.Sum(1), stream.Config{})
	unbuffered := servicetest.Connect(t, r.server.URL(), nats.ReconnectBufSize(-1))
	producer, err := natsio.NewProducer(unbuffered, natsio.ProducerConfig{Stream: "lossy"})
	require.NoError(t, err)
	require.NoError(t, producer.Send(t.Context(), f32(1)))
	r.send("whole", at(0, f32(1)))
	r.read()
	r.read()

	r.server.Stop()
	await := func(condition func() bool) { require.Eventually(t, condition, servicetest.Patience, time.Millisecond) }
	conns := []*nats.Conn{r.serviceConn, r.conn, unbuffered}
	await(func() bool { return !slices.ContainsFunc(conns, (*nats.Conn).IsConnected) })
	require.ErrorIs(t, producer.Send(t.Context(), f32(2)), fault.Disconnected)
	servicetest.Server(t, embedded.Options{Listen: strings.TrimPrefix(r.server.URL(), "nats://")})
	for _, conn := range conns {
		await(func() bool { return conn.IsConnected() && conn.Flush() == nil })
	}

	require.NoError(t, producer.Send(t.Context(), f32(3)))
	require.NoError(t, producer.End(t.Context()))
	r.play(map[string]script{
		"lossy": sends("[1] gap [3] end request"),
		"whole": sends("[1 3] end request", at(4, f32(2)), bareEnd),
	})
}

func TestAMinuteOfAudioSentAtOnceLosesNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("it is slow under the race detector")
	}
	model, data := servicetest.Sum(1), servicetest.Noise(1, 60*16000)
	r := newRig(t, model, stream.Config{Inputs: servicetest.Audio()})
	samples := servicetest.Decode(signal.S16LE, data)
	producer, err := natsio.NewProducer(r.conn, natsio.ProducerConfig{Stream: "a", Format: signal.Format{Encoding: signal.F32LE}})
	require.NoError(t, err)
	require.NoError(t, producer.Send(t.Context(), f32(samples...)))
	require.NoError(t, producer.End(t.Context()))
	story := r.await("a", 1)
	require.Equal(t, "end request", story.Summary())
	require.True(t, slices.Equal(servicetest.Run(model, samples, true), story.Runs[0]))
}
