package natsdurable_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/natsdurable"
	"github.com/pulsed/pulsed/stream/natsio"
)

func TestStreamsMoveAsWorkersJoinAndLeave(t *testing.T) {
	const streams = 12
	s := newSite(t)
	config := natsdurable.Config{Stream: patient.Stream}
	first := s.start(config)
	live, calls := servicetest.Reader(t, s.conn, natsio.ReaderConfig{}), s.calls(streams, 4)

	calls.sendPart()
	second := s.start(config)
	s.waitFor(func() bool {
		return first.Partitions() == 4 && second.Partitions() == 4 && len(first.IDs())+len(second.IDs()) == streams
	})
	calls.sendPart()
	first.stop()
	s.waitFor(func() bool { return second.Load().Streams == streams })
	second.stop()
	calls.sendPart() // No worker is running.
	s.start(config)
	calls.end()

	calls.requireWhole(s.results())
	calls.requireWhole(live)
}

func TestAWorkerThatHearsNoOtherSubscribesAgain(t *testing.T) {
	s := newSite(t)
	worker := s.start(patient)
	subscription := func() (id string) {
		found, err := s.server.Subsz(&server.SubszOptions{Subscriptions: true, Test: "_PULSE.result.beat"})
		if err == nil && len(found.Subs) == 1 {
			id = found.Subs[0].Sid
		}
		return id
	}
	seen := map[string]bool{"": true}
	s.waitFor(func() bool { seen[subscription()] = true; return len(seen) == 3 })
	s.start(patient)
	s.waitFor(func() bool { return worker.Partitions() == 1 })
}

func TestAnOutageOfTheStoreIsNotIdleTime(t *testing.T) {
	const idle = 4 * time.Second
	s := newSite(t)
	worker := s.start(natsdurable.Config{Partitions: 2, Stream: stream.Config{Limits: stream.Limits{Idle: idle}}})
	s.conn = servicetest.Connect(t, s.url, nats.CustomReconnectDelay(func(int) time.Duration { return 20 * time.Millisecond }))
	calls := s.calls(4, 2)
	calls.sendPart()
	s.server.stop()
	worker.await(fault.Disconnected, "down")
	time.Sleep(idle + time.Second)
	s.server.start()
	calls.end()
	calls.requireWhole(s.results())
}

func TestTheOnlyInputMayBeNamedOrNot(t *testing.T) {
	const streams = 16
	s := newSite(t)
	s.start(natsdurable.Config{})
	data := servicetest.Noise(1, 600)
	for i := range streams {
		subject := "signal.mic" + strconv.Itoa(i)
		s.publish(subject+".audio", data[:333])
		s.publish(subject, data[333:777])
		s.publish(subject+".audio", data[777:], "Pulse-End", "1")
	}
	reader := s.results()
	for id, heard := range servicetest.ReadEnds(t, reader, streams) {
		require.Equal(t, requested, heard.Statuses, id)
		require.Equal(t, levels(data), heard.Values, id)
	}
	s.publish("signal.a.video", data)
	require.Equal(t, fault.UnknownInput, servicetest.Next(t, reader).Status.Code)
}

func TestAMessageThatNamesNoneOfSeveralInputsIsRefused(t *testing.T) {
	s := newSite(t)
	s.model, s.inputs = servicetest.Difference("y"), nil
	s.start(patient)
	s.publish("signal.a.left", servicetest.F32(5))
	s.publish("signal.a", servicetest.F32(9))
	s.publish("signal.a.right", servicetest.F32(3), "Pulse-End", "1")
	s.publish("signal.a.left", nil, "Pulse-End", "1")
	require.Equal(t, "REFUSED 2 END:request", story(t, s.results()))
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
	worker := s.start(config)
	publish := func(seed uint64, header nats.Header) []byte { // With no offsets, only the log can show the loss.
		data := servicetest.Noise(seed, 320)
		_, err := s.js.PublishMsg(t.Context(), &nats.Msg{Subject: "signal.a", Header: header, Data: data})
		require.NoError(t, err)
		return data
	}
	publish(1, nil)
	s.waitFor(func() bool { return worker.Load().Streams == 1 })
	worker.stop()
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

func TestCheckpointsComeWithinTheStoresRetention(t *testing.T) {
	s := newSite(t)
	s.start(natsdurable.Config{Partitions: 1, Retention: 2 * time.Second, Checkpoint: time.Second}).stop()
	s.start(natsdurable.Config{Checkpoint: time.Hour})
	s.publish("signal.a", make([]byte, 2))
	s.awaitCheckpoint()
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

func TestAWorkerThatDoesNotFitTheStoreChangesNothing(t *testing.T) {
	s := newSite(t)
	s.start(patient)
	for want, config := range map[string]natsdurable.Config{"partitions 2": {Partitions: 3}, "input prefix": {In: "other"}} {
		config.Retention = time.Hour
		err := s.refusal(config)
		require.ErrorIs(t, err, fault.OtherStore)
		require.ErrorContains(t, err, want)
	}
	require.Equal(t, 10*time.Minute, s.stream("in").CachedInfo().Config.MaxAge)
}

func TestAnUnusableCheckpointStopsTheWorkerAndIsKept(t *testing.T) {
	s := newSite(t)
	s.start(patient).stop()
	const subject, newer = "_PULSE.result.state.0.manifest", `{"Version":3}`
	_, err := s.js.Publish(t.Context(), subject, []byte(newer))
	require.NoError(t, err)

	err = s.refusal(patient)
	require.ErrorIs(t, err, fault.BadSnapshot)
	require.ErrorContains(t, err, "format version 3")
	state, err := s.js.Stream(t.Context(), "pulse_result_state")
	require.NoError(t, err)
	kept, err := state.GetLastMsgForSubject(t.Context(), subject)
	require.NoError(t, err)
	require.Equal(t, newer, string(kept.Data))
}
