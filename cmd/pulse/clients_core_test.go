//go:build unix

package main

import (
	"strings"
	"syscall"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/stream/natsio"
)

// killableService starts a core service as a process of its own.
func killableService(t *testing.T, url string, flags ...string) *process {
	service := startProcess(t, nil, append([]string{"serve", halving(t, "half"), "--nats", url, "--idle=1h"}, flags...)...)
	service.stdout.await(t, "ready")
	return service
}

func TestClientsFailAfterACrash(t *testing.T) {
	t.Parallel()
	url := configuredServer(t, server.Options{})
	service, c := killableService(t, url), startCall(t, url, "--wait=1s")
	service.stop(syscall.SIGKILL)
	c.hangUp().fails(fault.NoService, "has not ended", "no service takes input")
	c.sub.wait().fails(fault.NoService, "crashed or stopped")
}

func TestClientsFailAfterACrashAndARestart(t *testing.T) {
	t.Parallel()
	url := configuredServer(t, server.Options{})
	service, silent, talking := killableService(t, url), startCall(t, url, "--id=a", "--wait=1h"), startCall(t, url, "--id=b", "--wait=1h")
	service.stop(syscall.SIGKILL)
	killableService(t, url)
	talking.speak()
	talking.hangUp().fails(fault.ResultsLost)
	talking.sub.wait().fails(fault.ResultsLost)
	silent.hangUp().fails(fault.ResultsLost)
	silent.sub.wait().fails(fault.ResultsLost)
}

func TestSubFailsWhenTheEmbeddedServerCrashesWithItsService(t *testing.T) {
	t.Parallel()
	service, url := serveProcess(t, halving(t, "half"))
	c := startCall(t, url, "--wait=1s")
	require.NoError(t, service.Process.Kill())
	c.sub.wait().fails(fault.ResultsLost, "lost its connection")
}

func TestClientsFailAfterAShutdownOrAnIdleEnd(t *testing.T) {
	t.Parallel()
	url := configuredServer(t, server.Options{})
	service, _ := launchServe(t, halving(t, "half"), "--nats", url)
	c := startCall(t, url)
	service.stop().succeeds()
	c.sub.wait().fails(fault.ResultsLost, "the service shut down")
	c.hangUp().fails(fault.ResultsLost, "the service shut down")

	for _, mode := range [][]string{{}, {"--durable"}} {
		_, url = launchService(t, append(mode, "--idle=200ms")...)
		c = startCall(t, url, mode...)
		c.sub.wait().fails(fault.ResultsLost, "idle")
		c.hangUp().fails(fault.ResultsLost, "idle")
	}
}

func TestAHandOverIsNoFailure(t *testing.T) {
	t.Parallel()
	url := configuredServer(t, server.Options{})
	first := killableService(t, url)
	c := startCall(t, url, "--id=live")
	second := launch(t, nil, "serve", halving(t, "half"), "--nats", url, "--idle=1h")
	second.stderr.await(t, "(?i)stand")
	reader := servicetest.Reader(t, servicetest.Connect(t, url), natsio.ReaderConfig{Stream: "long"})
	long := launchPub(t, nil, url, silence(t, 1_000_000), "--id=long")
	rows := len(servicetest.Next(t, reader).Values)
	first.stop(syscall.SIGTERM).succeeds()
	c.speak()
	c.hangUp().succeeds()
	assert.Equal(t, 40, strings.Count(c.sub.wait().succeeds(), " mean "))
	long.wait().succeeds()
	assert.Equal(t, 1_000_000, rows+len(servicetest.ReadEnds(t, reader, 1)["long"].Values))
}

func TestARestartFromAStateFolderIsNoFailure(t *testing.T) {
	t.Parallel()
	url, state := configuredServer(t, server.Options{}), "--state="+t.TempDir()
	service, c := killableService(t, url, state), startCall(t, url, "--wait=1h")
	service.stop(syscall.SIGTERM).succeeds()
	killableService(t, url, state)
	c.speak()
	c.hangUp().succeeds()
	assert.Equal(t, 40, strings.Count(c.sub.wait().succeeds(), " mean "))
}

func TestSubFailsWhenItIsCutOffAsSlow(t *testing.T) {
	t.Parallel()
	url := configuredServer(t, server.Options{MaxPending: 2 << 20})
	launchServe(t, halving(t, "half"), "--nats", url)
	conn, sub := servicetest.Connect(t, url), startProcess(t, nil, "sub", "--nats", url, "--until-end", "--port=loud")
	sub.stderr.await(t, "ready")
	publishFloats(t, conn, "signal.a", []float32{1, 1})
	sub.stdout.await(t, "trigger")
	require.NoError(t, sub.Process.Signal(syscall.SIGSTOP))
	// More than the server and the sockets hold. The end is lost with it.
	launchPub(t, nil, url, silence(t, 4_000_000), "--id=b", "--chunk=10s").wait().succeeds()
	publishFloats(t, conn, "signal.a", nil, "Pulse-End", "1")
	sub.stop(syscall.SIGCONT).fails(fault.ResultsLost, "cut off as slow")
}

func TestAnInterruptedPubEndsItsStreamWithNoGap(t *testing.T) {
	t.Parallel()
	_, url := launchService(t)
	c := startCall(t, url) // Ctrl-C stops the pipe's writer too.
	c.line.Close()
	c.pub.stop()
	c.sub.wait().succeeds()

	sub, pub := launchSub(t, url, "--until-end"), launchPub(t, nil, url, silence(t, 500_000))
	sub.stdout.await(t, " mean 0 ")
	pub.stop()
	sub.wait().succeeds()
}

func TestPubFailsIfNoServiceTakesTheStream(t *testing.T) {
	t.Parallel()
	url := configuredServer(t, server.Options{})
	short, long := launchPub(t, nil, url, silence(t, 1), "--id=a"), launchPub(t, nil, url, silence(t, 10_000), "--id=b")
	short.wait().fails(fault.NoService, "no service takes input on signal.a")
	long.wait().fails(fault.NoService, "no service takes input on signal.b")
}

func TestALongFileGoesAtTheServicesPace(t *testing.T) {
	t.Parallel()
	// The last service may not answer an inbox, and its clients may not have one.
	url := configuredServer(t, server.Options{Users: []*server.User{
		permitted("any", ">", ">"), permitted("service", "narrow.>", "line.>"), permitted("client", "line.>", "narrow.>"),
	}})
	const samples = 60_000
	for _, c := range []struct{ service, client, in, out string }{{"any", "any", "signal", "result"}, {"any", "any", "mic", "vad"}, {"service", "client", "line", "narrow"}} {
		launchServe(t, halving(t, "half"), "--nats", asUser(url, c.service), "--max-queue=16KiB", "--in", c.in, "--out", c.out)
		sub := launchSub(t, asUser(url, c.client), "--out", c.out, "--id=my_call", "--until-end", "--raw", "--port=mean")
		args := []string{silence(t, samples), "--in", c.in}
		if c.client != "any" { // Otherwise the service tells it.
			args = append(args, "--out", c.out)
		}
		sent := launchPub(t, nil, asUser(url, c.client), args...).wait()
		assert.Empty(t, sent.succeeds()+sent.stderr)
		assert.Len(t, sub.wait().succeeds(), 4*samples)
	}
}

func TestPubSaysWhatItsCredentialsDoNotAllow(t *testing.T) {
	t.Parallel()
	url := configuredServer(t, server.Options{Users: []*server.User{permitted("any", ">", ">"), permitted("mute", "none", ">"), permitted("deaf", "signal.>", "none")}})
	launchServe(t, halving(t, "half"), "--nats", asUser(url, "any"))
	launchPub(t, nil, asUser(url, "mute"), silence(t, 1)).wait().fails(fault.Unauthorized, "signal.my_call")
	sent := launchPub(t, nil, asUser(url, "deaf"), silence(t, 1)).wait()
	assert.Contains(t, sent.succeeds()+sent.stderr, "a loss would not show")
}
