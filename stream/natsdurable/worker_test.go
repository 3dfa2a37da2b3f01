package natsdurable_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/embedded"
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/natsdurable"
	"github.com/pulsed/pulsed/stream/natsio"
	"github.com/pulsed/pulsed/stream/signal"
)

// A site is one JetStream server, and a client's connection to it.
type site struct {
	t    *testing.T
	url  string
	conn *nats.Conn
	js   jetstream.JetStream
	gain float32 // picks the model that workers start with
}

func newSite(t *testing.T) *site {
	t.Parallel()
	s := &site{t: t, gain: 1, url: servicetest.Server(t, embedded.Options{StoreDir: t.TempDir()}).URL()}
	s.conn = servicetest.Connect(t, s.url)
	var err error
	s.js, err = jetstream.New(s.conn, jetstream.WithDefaultTimeout(servicetest.Patience))
	require.NoError(t, err)
	return s
}

func (s *site) start(config natsdurable.Config) (worker *natsdurable.Worker, stop func()) {
	conn := servicetest.Connect(s.t, s.url)
	stop = servicetest.Start(s.t, func(ctx context.Context, ready func()) (err error) {
		config.Stream.Inputs, config.Stream.Hooks.Ready = servicetest.Audio(), ready
		if worker, err = natsdurable.NewWorker(conn, servicetest.Meter(s.gain), config); err != nil {
			return err
		}
		return worker.Run(ctx)
	})
	return worker, stop
}

func (s *site) refusal(model *pulse.Model, config natsdurable.Config) error {
	ctx, cancel := context.WithTimeout(s.t.Context(), servicetest.Patience)
	defer cancel()
	config.Stream.Inputs = servicetest.Audio()
	worker, err := natsdurable.NewWorker(servicetest.Connect(s.t, s.url), model, config)
	if err != nil {
		return err
	}
	return worker.Run(ctx)
}

func (s *site) producer(id string) *natsio.Producer {
	producer, err := natsio.NewProducer(s.conn, natsio.ProducerConfig{Stream: id, Durable: true})
	require.NoError(s.t, err)
	return producer
}

func (s *site) results() *natsio.Reader {
	return servicetest.Reader(s.t, s.conn, natsio.ReaderConfig{Durable: true, Replay: true})
}

func (s *site) waitFor(condition func() bool) {
	s.t.Helper()
	require.Eventually(s.t, condition, servicetest.Patience, 10*time.Millisecond)
}

func levels(data []byte) []float32 {
	return servicetest.Run(servicetest.Meter(1), servicetest.Decode(signal.S16LE, data), true)
}

var (
	patient   = natsdurable.Config{Partitions: 2, Stream: stream.Config{Limits: stream.Limits{Idle: time.Hour}}}
	requested = []stream.Status{{Event: stream.End, Reason: "request"}}
)

func TestStreamsMoveAsWorkersJoinAndLeave(t *testing.T) {
	const streams, pieces, piece = 12, 4, 1001
	s := newSite(t)
	config := natsdurable.Config{Stream: patient.Stream}
	first, stopFirst := s.start(config)
	live := servicetest.Reader(t, s.conn, natsio.ReaderConfig{})
	signals, producers := map[string][]byte{}, map[string]*natsio.Producer{}
	for i := range streams {
		id := "mic" + strconv.Itoa(i)
		signals[id], producers[id] = servicetest.Noise(uint64(i), pieces*piece/2), s.producer(id)
	}
	send := func(part int) {
		for id, producer := range producers {
			require.NoError(t, producer.Send(t.Context(), signals[id][part*piece:][:piece]))
		}
	}

	send(0)
	second, stopSecond := s.start(config)
	s.waitFor(func() bool {
		return first.Partitions() == 4 && second.Partitions() == 4 && len(first.IDs())+len(second.IDs()) == streams
	})
	send(1)
	stopFirst()
	s.waitFor(func() bool { return second.Load().Streams == streams })
	stopSecond()
	send(2) // No worker is running.
	s.start(config)
	send(3)
	for _, producer := range producers {
		require.NoError(t, producer.End(t.Context()))
	}

	for _, reader := range []*natsio.Reader{s.results(), live} {
		for id, heard := range servicetest.ReadEnds(t, reader, streams) {
			require.Equal(t, levels(signals[id]), heard.Values, id)
			require.Equal(t, requested, heard.Statuses, id)
		}
	}
}

func TestAnIdleStreamEndsWithNoFurtherInput(t *testing.T) {
	s := newSite(t)
	s.start(natsdurable.Config{Partitions: 2, Stream: stream.Config{Limits: stream.Limits{Idle: 200 * time.Millisecond}}})
	data := servicetest.Noise(1, 500)
	require.NoError(t, s.producer("quiet").Send(t.Context(), data))
	heard := servicetest.ReadEnds(t, s.results(), 1)["quiet"]
	require.Equal(t, levels(data), heard.Values)
	require.Equal(t, []stream.Status{{Event: stream.End, Reason: "idle"}}, heard.Statuses)
}

func TestInputThatLeftTheLogUnreadGivesAGap(t *testing.T) {
	s := newSite(t)
	config := patient
	config.Partitions = 1
	worker, stop := s.start(config)
	publish := func(seed uint64, header nats.Header) []byte { // With no offsets, only the log can show the loss.
		data := servicetest.Noise(seed, 320)
		_, err := s.js.PublishMsg(t.Context(), &nats.Msg{Subject: "signal.a", Header: header, Data: data})
		require.NoError(t, err)
		return data
	}
	publish(1, nil)
	s.waitFor(func() bool { return worker.Load().Streams == 1 })
	stop()
	publish(2, nil)
	input, err := s.js.Stream(t.Context(), "pulse_result_in")
	require.NoError(t, err)
	require.NoError(t, input.Purge(t.Context()))
	last := publish(3, nats.Header{"Pulse-End": {"1"}})

	s.start(config)
	heard := servicetest.ReadEnds(t, s.results(), 1)["a"]
	require.Len(t, heard.Statuses, 2)
	require.Equal(t, stream.Gap, heard.Statuses[0].Event)
	require.Equal(t, levels(last), heard.Values)
}

func TestOddMessagesHarmNoOtherStream(t *testing.T) {
	s := newSite(t)
	config := patient
	config.Partitions = 1
	s.start(config)
	data, good := servicetest.Noise(1, 400), s.producer("good")
	require.NoError(t, good.Send(t.Context(), data[:333]))
	for subject, header := range map[string]nats.Header{
		"signal.a":     {"Pulse-Offset": {"-1"}},
		"signal.b":     {"Status": {"100"}},
		"signal.c":     {"Pulse-Format": {"opus"}},
		"signal.d":     {"Pulse-Place": {"999999.1"}},
		"signal.e":     {"Nats-Rollup": {"all"}},
		"signal.é{{}}": nil,
	} {
		for _, payload := range [][]byte{nil, data} {
			_, err := s.conn.RequestMsg(&nats.Msg{Subject: subject, Header: header, Data: payload}, servicetest.Patience)
			require.NoError(t, err)
		}
	}
	require.NoError(t, good.Send(t.Context(), data[333:]))
	require.NoError(t, good.End(t.Context()))
	reader := servicetest.Reader(t, s.conn, natsio.ReaderConfig{Stream: "good", Durable: true, Replay: true})
	heard := servicetest.ReadEnds(t, reader, 1)["good"]
	require.Equal(t, levels(data), heard.Values)
	require.Equal(t, requested, heard.Statuses)
}

func TestAWorkerThatCannotRepeatTheResultsIsRefused(t *testing.T) {
	s := newSite(t)
	s.start(patient)
	for want, change := range map[string]func(*natsdurable.Config){
		"partitions 2": func(c *natsdurable.Config) { c.Partitions = 3 },
		"input prefix": func(c *natsdurable.Config) { c.In = "other" },
		"same limits":  func(c *natsdurable.Config) { c.Stream.Limits.Idle = time.Minute },
	} {
		config := patient
		change(&config)
		err := s.refusal(servicetest.Meter(1), config)
		require.ErrorIs(t, err, fault.OtherStore)
		require.ErrorContains(t, err, want)
	}

	config := patient
	config.Retention = time.Hour
	err := s.refusal(servicetest.Meter(2), config)
	require.ErrorIs(t, err, fault.OtherStore)
	require.ErrorContains(t, err, "Changing the model")
	input, err := s.js.Stream(t.Context(), "pulse_result_in")
	require.NoError(t, err)
	require.Equal(t, 10*time.Minute, input.CachedInfo().Config.MaxAge, "the refused worker changed the store")
}

func TestAnUnusableCheckpointStopsTheWorkerAndIsKept(t *testing.T) {
	s := newSite(t)
	_, stop := s.start(patient)
	stop()
	const subject, newer = "_PULSE.result.state.0.manifest", `{"Version":2}`
	_, err := s.js.Publish(t.Context(), subject, []byte(newer))
	require.NoError(t, err)

	err = s.refusal(servicetest.Meter(1), patient)
	require.ErrorIs(t, err, fault.BadSnapshot)
	require.ErrorContains(t, err, "format version 2")
	state, err := s.js.Stream(t.Context(), "pulse_result_state")
	require.NoError(t, err)
	kept, err := state.GetLastMsgForSubject(t.Context(), subject)
	require.NoError(t, err)
	require.Equal(t, newer, string(kept.Data))
}

func TestWhatTheServerCannotDoIsRefusedAtStart(t *testing.T) {
	s := newSite(t)
	require.ErrorIs(t, s.refusal(servicetest.Meter(1), natsdurable.Config{Replicas: 3}), fault.NoJetStream)
	require.ErrorIs(t, s.refusal(servicetest.Meter(1), natsdurable.Config{Retention: time.Second}), fault.BadOption)
	require.ErrorIs(t, s.refusal(servicetest.Meter(1), natsdurable.Config{In: "a", Out: "a.b"}), fault.PrefixOverlap)
	require.ErrorIs(t, s.producer("early").Send(t.Context(), []byte{1, 2}), fault.NoJetStream)

	s.url = servicetest.Server(t, embedded.Options{}).URL()
	require.ErrorIs(t, s.refusal(servicetest.Meter(1), natsdurable.Config{}), fault.NoJetStream)
}

func TestBothWaysOfChangingTheModelWork(t *testing.T) {
	s := newSite(t)
	_, stop := s.start(patient)
	s.gain = 2
	serves := func(in, out string) {
		config := patient
		config.In, config.Out = in, out
		s.start(config)
		producer, err := natsio.NewProducer(s.conn, natsio.ProducerConfig{Prefix: in, Stream: "a", Durable: true})
		require.NoError(t, err)
		data := servicetest.Noise(1, 200)
		require.NoError(t, producer.Send(t.Context(), data))
		require.NoError(t, producer.End(t.Context()))
		heard := servicetest.ReadEnds(t, servicetest.Reader(t, s.conn, natsio.ReaderConfig{Prefix: out, Durable: true, Replay: true}), 1)
		require.Equal(t, servicetest.Run(servicetest.Meter(2), servicetest.Decode(signal.S16LE, data), true), heard["a"].Values)
	}
	serves("signal2", "result2")

	stop()
	for _, name := range []string{"in", "state", "out_0", "out_1"} {
		require.NoError(t, s.js.DeleteStream(t.Context(), "pulse_result_"+name))
	}
	serves("signal", "result")
}
