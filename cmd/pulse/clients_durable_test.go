package main

import (
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/cmd/internal/cli"
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
)

// A durableSite is a JetStream server with a worker.
type durableSite struct {
	t      *testing.T
	url    string
	js     jetstream.JetStream
	worker *launched
}

func newDurableSite(t *testing.T, users ...*server.User) *durableSite {
	t.Parallel()
	options := server.Options{JetStream: true, StoreDir: t.TempDir(), Users: append(users, permitted("any", ">", ">"))}
	s := &durableSite{t: t, url: asUser(configuredServer(t, options), "any")}
	var err error
	s.js, err = jetstream.New(servicetest.Connect(t, s.url), jetstream.WithDefaultTimeout(servicetest.Patience))
	require.NoError(t, err)
	s.startWorker()
	return s
}

func (s *durableSite) startWorker() {
	s.worker, _ = launchService(s.t, "--nats", s.url, "--durable")
}

func (s *durableSite) as(user string) string { return strings.Replace(s.url, "any:", user+":", 1) }

func (s *durableSite) streams() (all []jetstream.Stream) {
	for name := range s.js.StreamNames(s.t.Context()).Name() {
		found, err := s.js.Stream(s.t.Context(), name)
		require.NoError(s.t, err)
		all = append(all, found)
	}
	return all
}

func TestDurableClientsRideOutAWorkersRestart(t *testing.T) {
	s := newDurableSite(t)
	c := startCall(t, s.url, "--durable")
	s.worker.stop().succeeds()
	c.speak()
	stored := launchPub(t, nil, s.url, silence(t, 5), "--durable", "--wait=1ms", "--out=elsewhere").wait()
	assert.Contains(t, stored.succeeds()+stored.stderr, "the input is stored, and no worker has ended the stream yet")
	s.startWorker()
	c.hangUp().succeeds()
	replayed := launchSub(t, s.url, "--durable", "--replay", "--id=stdin", "--until-end")
	assert.Equal(t, 40, strings.Count(replayed.wait().succeeds(), " mean "))
	c.sub.wait().succeeds()
}

func TestPlainClientsOfADurableService(t *testing.T) {
	s := newDurableSite(t)
	sub := launchSub(t, s.url, "--until-end", "--id=my_call", "--raw", "--port=mean")
	sent := launchPub(t, nil, s.url, silence(t, 2000)).wait()
	assert.Empty(t, sent.succeeds()+sent.stderr)
	assert.Len(t, sub.wait().succeeds(), 4*2000)
}

func TestAReplayFailsIfTheStreamsStartHasExpired(t *testing.T) {
	s := newDurableSite(t)
	launchPub(t, nil, s.url, silence(t, 100), "--durable").wait().succeeds()
	for _, keep := range []uint64{3, 1} { // rows and the end, or the end alone
		for _, stored := range s.streams() {
			if strings.Contains(stored.CachedInfo().Config.Name, "_out_") {
				require.NoError(t, stored.Purge(t.Context(), jetstream.WithPurgeKeep(keep)))
			}
		}
		launchSub(t, s.url, "--durable", "--replay", "--until-end").wait().fails(fault.ResultsLost, "were missed")
	}
}

func TestDurableClientsTellOfAStoreMadeAnew(t *testing.T) {
	s := newDurableSite(t)
	endless, c := launchSub(t, s.url, "--durable"), startCall(t, s.url, "--durable")
	s.worker.stop().succeeds()
	for _, stored := range s.streams() {
		require.NoError(t, s.js.DeleteStream(t.Context(), stored.CachedInfo().Config.Name))
	}
	s.startWorker()
	launchPub(t, nil, s.url, silence(t, 3), "--durable").wait().succeeds()
	c.sub.wait().fails(fault.ResultsLost, "made anew")
	c.pub.stderr.await(t, "made anew")
	c.hangUp().fails(fault.ResultsLost, "made anew")
	endless.stderr.await(t, "made anew")
	endless.stdout.await(t, "(?s)my_call mean 0 .*my_call status end")
}

func TestDurablePubSaysThatTheStoreIsFull(t *testing.T) {
	s := newDurableSite(t)
	s.worker.stop().succeeds()
	input, err := s.js.Stream(t.Context(), "pulse_result_in")
	require.NoError(t, err)
	roomy, full := input.CachedInfo().Config, input.CachedInfo().Config
	full.MaxBytes, full.Discard = 4096, jetstream.DiscardNew
	_, err = s.js.UpdateStream(t.Context(), full)
	require.NoError(t, err)

	patient, stopped := launchPub(t, nil, s.url, silence(t, 2000), "--durable", "--id=a"), launchPub(t, nil, s.url, silence(t, 2000), "--durable", "--id=b")
	patient.stderr.await(t, "the store is full")
	stopped.stderr.await(t, "the store is full")
	stopped.interrupt()
	_, err = s.js.UpdateStream(t.Context(), roomy)
	require.NoError(t, err)
	s.startWorker()
	patient.wait().succeeds()
	assert.Equal(t, cli.ExitInterrupted, stopped.wait().status)
}

func TestDurableClientsNameADeniedSubject(t *testing.T) {
	s := newDurableSite(t, permitted("mute", "none", ">"), permitted("deaf", ">", "none"), permitted("producer", "signal.>", "_INBOX.>"))
	mute, deaf := launchPub(t, nil, s.as("mute"), silence(t, 1), "--durable", "--id=a"), launchPub(t, nil, s.as("deaf"), silence(t, 1), "--durable", "--id=b")
	launchPub(t, nil, s.as("producer"), silence(t, 1), "--durable").wait().succeeds()
	launch(t, nil, "sub", "--nats", s.as("producer"), "--durable").wait().fails(fault.Unauthorized, "$JS.API.STREAM.INFO")
	launch(t, nil, "sub", "--nats", s.as("deaf"), "--durable").wait().fails(fault.Unauthorized, "_INBOX")
	mute.wait().fails(fault.Unauthorized, "signal.a")
	deaf.wait().fails(fault.Unauthorized, "_INBOX")
}
