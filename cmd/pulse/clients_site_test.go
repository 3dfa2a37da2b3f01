package main

import (
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/servicetest"
)

// configuredServer starts a server on a free loopback port, and returns its URL.
func configuredServer(t *testing.T, options server.Options) string {
	options.Host, options.Port, options.NoSigs, options.AuthTimeout = "127.0.0.1", server.RANDOM_PORT, true, servicetest.Patience.Seconds()
	running, err := server.NewServer(&options)
	require.NoError(t, err)
	running.Start()
	t.Cleanup(func() { running.Shutdown(); running.WaitForShutdown() })
	require.True(t, running.ReadyForConnections(servicetest.Patience))
	return running.ClientURL()
}

// permitted is a user who may publish and subscribe on just these subjects, given with spaces between.
func permitted(name, publish, subscribe string) *server.User {
	return &server.User{Username: name, Password: "p", Permissions: &server.Permissions{
		Publish: &server.SubjectPermission{Allow: strings.Fields(publish)}, Subscribe: &server.SubjectPermission{Allow: strings.Fields(subscribe)},
	}}
}

func asUser(url, name string) string { return strings.Replace(url, "://", "://"+name+":p@", 1) }

// A call is a pub that reads a pipe, and a sub that waits for the stream's end.
type call struct {
	t        *testing.T
	pub, sub *launched
	line     *io.PipeWriter
}

// startCall returns once the first results have been read. The flags go to both clients.
func startCall(t *testing.T, url string, flags ...string) *call {
	pipe, line := io.Pipe()
	t.Cleanup(func() { line.Close() })
	c := &call{t: t, line: line, sub: launchSub(t, url, append(flags, "--until-end")...)}
	c.pub = launchPub(t, pipe, url, append(flags, "-", "--format=u8;rate=1000")...)
	c.speak()
	c.sub.stdout.await(t, " mean 19 ")
	return c
}

// speak sends 20 samples.
func (c *call) speak() {
	_, err := c.line.Write([]byte(strings.Repeat("\x80", 20)))
	require.NoError(c.t, err)
}

// hangUp ends the input, and returns what became of pub.
func (c *call) hangUp() invocation {
	require.NoError(c.t, c.line.Close())
	return c.pub.wait()
}

// silence writes a recording of so many samples at 1 kHz.
func silence(t *testing.T, samples int) string { return shortWAV(t, make([]float32, samples)...) }

// launchService is launchServe for either mode.
func launchService(t *testing.T, flags ...string) (service *launched, url string) {
	if !slices.Contains(flags, "--nats") {
		flags = append(flags, "--listen=127.0.0.1:0", "--state", t.TempDir())
	}
	if slices.Contains(flags, "--durable") {
		flags = append(flags, "--partitions=2")
	}
	service = launch(t, nil, append([]string{"serve", halving(t, "half"), "--idle=1h"}, flags...)...)
	return service, service.stdout.await(t, `ready: .*<output> at ([^;\s]+)`)
}
