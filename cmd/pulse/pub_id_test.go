package main

import (
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/assert"

	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/stream/naming"
	"github.com/pulsed/pulsed/stream/natsio"
)

func TestAFilesNameIsItsID(t *testing.T) {
	for path, want := range map[string]string{"call.wav": "call", "a/b/Call-2.flac": "Call-2", "my call.wav": "my_call", "a.b.wav": "a_b", "-": "stdin"} {
		assert.Equal(t, want, idOf(path))
	}
	long, seen := strings.Repeat("a", 70), map[string]bool{}
	for _, name := range []string{"通话", "会议", "звонок1", "вызов1", "café", "cafè", "(+)", "(=)", long + "1", long + "2"} {
		id := idOf(name + ".wav")
		assert.True(t, naming.Plain(id) && !seen[id], "%s gives %s", name, id)
		seen[id] = true
	}
}

func TestFilesOfOneNameAreSeparateStreams(t *testing.T) {
	t.Parallel()
	for _, mode := range [][]string{{}, {"--durable"}} {
		_, url := launchService(t, mode...)
		reader := servicetest.Reader(t, servicetest.Connect(t, url), natsio.ReaderConfig{})
		var pubs []*launched
		for i := range 4 { // Each lasts until all have begun.
			pubs = append(pubs, launchPub(t, nil, url, append(mode, silence(t, 100_000+i), "--realtime")...))
		}
		ids := map[string]bool{}
		for len(ids) < len(pubs) {
			reading := servicetest.Next(t, reader)
			assert.NoError(t, reading.Loss())
			assert.Regexp(t, `^my_call(-\w{8})?$`, reading.Stream)
			ids[reading.Stream] = true
		}
		for _, pub := range pubs {
			pub.stop()
		}
	}
}

func TestAnIDIsTakenOnlyWhileItIsInUse(t *testing.T) {
	t.Parallel()
	url := configuredServer(t, server.Options{Users: []*server.User{permitted("any", ">", ">"), permitted("narrow", "signal.>", "result.>")}})
	launchServe(t, halving(t, "half"), "--nats", asUser(url, "any"))
	for _, user := range []string{"any", "narrow"} {
		url := asUser(url, user)
		first := startCall(t, url, "--id=my_call")
		second := launchPub(t, nil, url, silence(t, 1)).wait()
		assert.Contains(t, second.succeeds()+second.stderr, "id=my_call-")
		first.speak()
		first.hangUp().succeeds()
		assert.Equal(t, 40, strings.Count(first.sub.wait().succeeds(), " mean "))

		sub := launchSub(t, url, "--id=my_call", "--until-end")
		launchPub(t, nil, url, silence(t, 1)).wait().succeeds()
		sub.wait().succeeds()
	}
}
