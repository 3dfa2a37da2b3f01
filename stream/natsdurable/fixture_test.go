package natsdurable_test

import (
	"encoding/json"
	"errors"
	"flag"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/kernels"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/natsdurable"
)

var newFixture = flag.String("new-fixture", "", "write a store in today's format to this file")

// A storedStream is a JetStream stream as a fixture holds it. A message that was removed is nil.
type storedStream struct {
	Config   jetstream.StreamConfig
	Messages []*storedMessage
}

type storedMessage struct {
	Subject string
	Header  nats.Header `json:",omitempty"`
	Data    []byte      `json:",omitempty"`
}

// The fixture's stream stops mid-sample, and is to stay open however old the fixture grows.
const fixtureCut = 333

var (
	fixtureSignal = servicetest.Noise(7, 400)
	fixtureConfig = natsdurable.Config{Partitions: 1, Stream: stream.Config{Limits: stream.Limits{Idle: 200 * 365 * 24 * time.Hour}}}
)

// Every later release must pass this with the files unchanged. A new format adds a file.
func TestAStoreOfEachFormatResumes(t *testing.T) {
	t.Parallel()
	for _, file := range []string{"store-v1.json", "store-v2.json", "store-v2-mapped.json"} {
		t.Run(file, func(t *testing.T) {
			s := newSite(t)
			for _, stored := range readFixture(t, file) {
				s.restore(stored)
			}
			s.resumeFixture()
		})
	}
}

// A server before 2.12 drops the setting that it does not know.
func TestAStoreMadeOnAnOldServerIsRepaired(t *testing.T) {
	s := newSite(t)
	for _, stored := range readFixture(t, "store-v1.json") {
		stored.Config.AllowAtomicPublish, stored.Config.Metadata["_nats.req.level"] = false, "0"
		s.restore(stored)
	}
	s.resumeFixture()
}

func TestAStoreOfFormat1ResumesInAnAccountWithNoRoomToSetAside(t *testing.T) {
	s := newSiteOn(t, account("max_file: 64MB"))
	for _, stored := range readFixture(t, "store-v1.json") {
		s.restore(stored)
	}
	_, err := s.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "other", MaxBytes: 64<<20 - 1000})
	require.NoError(t, err)
	s.resumeFixture()
}

func readFixture(t *testing.T, file string) (streams []storedStream) {
	text, err := os.ReadFile("testdata/" + file)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &streams))
	return streams
}

func (s *site) resumeFixture() {
	s.start(fixtureConfig)
	s.publish("signal.old", fixtureSignal[fixtureCut:], "Pulse-Offset", strconv.Itoa(fixtureCut), "Pulse-End", "1")
	heard := servicetest.ReadEnds(s.t, s.results(), 1)["old"]
	require.Equal(s.t, requested, heard.Statuses)
	require.InDeltaSlice(s.t, levels(fixtureSignal), heard.Values, 1e-4) // The first rows come from another kernel tier.
}

func (s *site) restore(stored storedStream) {
	ctx := s.t.Context()
	restored, err := s.js.CreateStream(ctx, stored.Config)
	require.NoError(s.t, err)
	for i, msg := range stored.Messages {
		if msg == nil {
			msg = &storedMessage{Subject: strings.Replace(stored.Config.Subjects[0], ">", "removed", 1)}
		}
		ack, err := s.js.PublishMsg(ctx, &nats.Msg{Subject: msg.Subject, Header: msg.Header, Data: msg.Data})
		require.NoError(s.t, err)
		require.Equal(s.t, max(stored.Config.FirstSeq, 1)+uint64(i), ack.Sequence)
		if stored.Messages[i] == nil {
			require.NoError(s.t, restored.DeleteMsg(ctx, ack.Sequence))
		}
	}
}

func TestWriteFixture(t *testing.T) {
	if *newFixture == "" {
		t.Skip("-new-fixture is not given")
	}
	require.Equal(t, "go", kernels.Tier(), "set PULSE_KERNELS=go")
	s := newMappedSite(t)
	worker := s.start(fixtureConfig)
	require.NoError(t, s.producer("old").Send(t.Context(), fixtureSignal[:fixtureCut]))
	s.waitFor(func() bool { return worker.Load().Streams == 1 })
	worker.stop()
	text, err := json.Marshal([]storedStream{s.dump("pulse_result_state"), s.dump("pulse_result_in"), s.dump("pulse_result_in_0"), s.dump("pulse_result_out_0")})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(*newFixture, text, 0o600))
}

func (s *site) dump(name string) storedStream {
	source, err := s.js.Stream(s.t.Context(), name)
	require.NoError(s.t, err)
	first := max(source.CachedInfo().Config.FirstSeq, 1)
	stored := storedStream{Config: source.CachedInfo().Config, Messages: make([]*storedMessage, source.CachedInfo().State.LastSeq+1-first)}
	for i := range stored.Messages {
		msg, err := source.GetMsg(s.t.Context(), first+uint64(i))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			continue
		}
		require.NoError(s.t, err)
		kept := &storedMessage{Subject: msg.Subject, Header: nats.Header{}, Data: msg.Data}
		if strings.HasPrefix(msg.Subject, "signal.old.") {
			kept.Data = nil // Emptied, so that only the checkpoint can give the state.
		}
		for key, values := range msg.Header {
			if !strings.HasPrefix(key, "Nats-") {
				kept.Header[key] = values
			}
		}
		stored.Messages[i] = kept
	}
	return stored
}
