//go:build unix

package main

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/embedded"
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/natsio"
)

func serveAt(t *testing.T, url string, args ...string) *process {
	p := startProcess(t, nil, append([]string{"serve", "--nats", url, "--idle=1h", "--max-lag=0"}, args...)...)
	p.stdout.await(t, "ready: ")
	return p
}

// A site is a server, with a client that reads all results.
type site struct {
	url    string
	conn   *nats.Conn
	reader *natsio.Reader
}

func newSite(t *testing.T, options embedded.Options) site {
	url := servicetest.Server(t, options).URL()
	conn := servicetest.Connect(t, url)
	return site{url, conn, servicetest.Reader(t, conn, natsio.ReaderConfig{})}
}

// readAll returns the text of each output of each stream, until so many have ended.
func readAll(t *testing.T, reader *natsio.Reader, ends int) map[string][]string {
	outputs := map[string][]string{}
	for ends > 0 {
		reading := servicetest.Next(t, reader)
		key := reading.Stream + "." + reading.Output
		require.False(t, reading.Missed, key)
		for _, value := range reading.Values {
			outputs[key] = append(outputs[key], fmt.Sprint(value))
		}
		if reading.Event != nil {
			outputs[key] = append(outputs[key], fmt.Sprint(*reading.Event))
		}
		if status := reading.Status; status != nil {
			require.Equal(t, stream.Status{Event: stream.End, Reason: stream.EndRequest}, *status, key)
			ends--
		}
	}
	return outputs
}

func rollRestart(t *testing.T, chunk int, model ...string) {
	streams := 200
	if testing.Short() { // The race detector makes so many an overload.
		streams = 40
	}
	s := newSite(t, embedded.Options{})
	owner := serveAt(t, s.url, model...)
	conns := []*nats.Conn{servicetest.Connect(t, s.url), servicetest.Connect(t, s.url), servicetest.Connect(t, s.url), s.conn}
	fleet := servicetest.StartFleet(t, conns, streams, chunk, 32*time.Millisecond)
	for range 3 {
		next := serveAt(t, s.url, model...)
		require.Contains(t, next.stdout.String(), "stands by")
		fleet.Pass(2)
		owner.stop(syscall.SIGTERM).succeeds()
		owner = next
	}
	fleet.Pass(2)
	sent := fleet.End()
	rolled := readAll(t, s.reader, streams)

	for id, data := range sent {
		require.NoError(t, s.conn.PublishMsg(&nats.Msg{Subject: "signal." + id, Data: data, Header: nats.Header{"Pulse-End": {"1"}}}))
	}
	undisturbed := readAll(t, s.reader, streams)
	require.GreaterOrEqual(t, len(undisturbed), streams)
	require.Len(t, rolled, len(undisturbed))
	for key, want := range undisturbed {
		require.Equal(t, want, rolled[key], key)
	}
}

func TestARollingRestartUnder200LiveStreamsChangesNoResult(t *testing.T) {
	t.Run("a filter and its events", func(t *testing.T) {
		rollRestart(t, 9, scratchFile(t, "smooth.yaml", `version: 1
inputs:
  audio: {rate: 1000, audio: true}
stages:
  mean: {type: fir, taps: [0.5, 0.25, 0.25]}
  loud: {type: segments, threshold: 0.1}
outputs: [mean, loud]
`))
	})
	t.Run("silero-vad", func(t *testing.T) { rollRestart(t, 500, "silero-vad", "--models", testkit.Corpus(t, "published")) })
}

func TestAFrozenOwnerComesBackAsAStandby(t *testing.T) {
	t.Parallel()
	s, model := newSite(t, embedded.Options{}), halving(t, "half")
	first, second := serveAt(t, s.url, model), serveAt(t, s.url, model)
	publishFloats(t, s.conn, "signal.a", []float32{0.5}, "Pulse-Offset", "0")
	require.Equal(t, []float32{0.25}, servicetest.Next(t, s.reader).Values)
	require.NoError(t, first.Process.Signal(syscall.SIGSTOP))
	second.stderr.await(t, "took over")
	publishFloats(t, s.conn, "signal.a", []float32{0.25}, "Pulse-Offset", "8")
	require.NoError(t, first.Process.Signal(syscall.SIGCONT))
	first.stderr.await(t, "standing by")
	second.stop(syscall.SIGTERM).succeeds()
	publishFloats(t, s.conn, "signal.a", []float32{0.5}, "Pulse-Offset", "12", "Pulse-End", "1")
	heard := servicetest.ReadEnds(t, s.reader, 1)["a"]
	assert.Equal(t, []float32{0.125, 0.375}, heard.Values)
	require.Len(t, heard.Statuses, 2)
	assert.Equal(t, stream.Gap, heard.Statuses[0].Event)
}

func TestStateOutlastsAHangUpAndAKill(t *testing.T) {
	t.Parallel()
	s, model, folder := newSite(t, embedded.Options{}), halving(t, "half"), scratchPath(t, "state")
	file := filepath.Join(folder, "signal.streams")
	service := serveAt(t, s.url, model, "--state", folder)
	publishFloats(t, s.conn, "signal.hung-up", []float32{0.5})
	service.stop(syscall.SIGHUP).succeeds()

	service = serveAt(t, s.url, model, "--state", folder, "--max-streams=9")
	publishFloats(t, s.conn, "signal.hung-up", []float32{0.25}, "Pulse-End", "1")
	assert.Equal(t, []float32{0.25, 0.375}, servicetest.ReadEnds(t, s.reader, 1)["hung-up"].Values)
	for _, id := range []string{"unbroken", "lost-some", "no-offsets"} {
		headers := []string{"Pulse-Offset", "0"}
		if id == "no-offsets" {
			headers = nil
		}
		publishFloats(t, s.conn, "signal."+id, []float32{0.5}, headers...)
		eventually(t, "a checkpoint holds "+id, func() bool { return strings.Contains(textOf(t, file), id) })
	}
	service.stop(syscall.SIGKILL)
	for path, mode := range map[string]os.FileMode{folder: 0o700, file: 0o600} {
		info, err := os.Stat(path)
		require.NoError(t, err)
		assert.Equal(t, mode, info.Mode().Perm(), path)
	}

	serveAt(t, s.url, model, "--state", folder)
	publishFloats(t, s.conn, "signal.unbroken", []float32{0.25}, "Pulse-Offset", "4", "Pulse-End", "1")
	publishFloats(t, s.conn, "signal.lost-some", []float32{0.25}, "Pulse-Offset", "8", "Pulse-End", "1")
	publishFloats(t, s.conn, "signal.no-offsets", []float32{0.25}, "Pulse-End", "1")
	heard := servicetest.ReadEnds(t, s.reader, 3)
	assert.Equal(t, []float32{0.25, 0.375}, heard["unbroken"].Values)
	assert.Len(t, heard["unbroken"].Statuses, 1)
	for _, id := range []string{"lost-some", "no-offsets"} {
		assert.Equal(t, stream.Gap, heard[id].Statuses[0].Event, id)
		assert.Equal(t, []float32{0.125}, heard[id].Values, id)
	}
}

func TestAFolderServesOneProcess(t *testing.T) {
	t.Parallel()
	model := halving(t, "half")
	for _, mode := range []string{"--durable=false", "--durable"} {
		folder := scratchPath(t, "state")
		first := startProcess(t, nil, "serve", model, mode, "--listen=127.0.0.1:0", "--state", folder)
		address := first.stdout.await(t, `at nats://(\S+)`)
		for _, listen := range []string{address, "127.0.0.1:0"} {
			launch(t, nil, "serve", model, mode, "--listen", listen, "--state", folder, "--in=other").wait().fails(fault.InUse, folder, "--state")
		}
		other := scratchPath(t, "other")
		launch(t, nil, "serve", model, mode, "--listen", address, "--state", other).wait().fails(fault.CannotListen, "--nats", "--state")
		assert.NoDirExists(t, filepath.Join(other, "jetstream"), "a store is not opened unless the port is free")

		first.stop(syscall.SIGKILL)
		startProcess(t, nil, "serve", model, mode, "--listen=127.0.0.1:0", "--state", folder).stdout.await(t, "ready: ")
	}
}

func TestACoreServiceGivesWayToADurableOne(t *testing.T) {
	t.Parallel()
	s, model := newSite(t, embedded.Options{StoreDir: t.TempDir()}), halving(t, "half")
	earlier := serveAt(t, s.url, model, "--http=127.0.0.1:0")
	publishFloats(t, s.conn, "signal.a", []float32{0.5})
	durable := startProcess(t, nil, "serve", model, "--nats", s.url, "--durable", "--partitions=1")
	assert.Equal(t, stream.EndShutdown, servicetest.ReadEnds(t, s.reader, 1)["a"].Statuses[0].Reason)
	durable.stdout.await(t, "ready: ")
	later := serveAt(t, s.url, model, "--http=127.0.0.1:0")
	for _, core := range []*process{earlier, later} {
		status, reason := fetch(t, core.stdout.await(t, `(http://\S+)/metrics`)+"/readyz")
		assert.Equal(t, http.StatusServiceUnavailable, status)
		assert.Contains(t, reason, "a durable service publishes")
		assert.Equal(t, 1, strings.Count(core.stderr.String(), "a durable service publishes"))
	}
	publishFloats(t, s.conn, "signal.b", []float32{0.5})
	earlier.stop(syscall.SIGTERM).succeeds()
	later.stop(syscall.SIGTERM).succeeds()
	publishFloats(t, s.conn, "signal.b", []float32{0.25}, "Pulse-End", "1")
	assert.Equal(t, []float32{0.25, 0.375}, servicetest.ReadEnds(t, s.reader, 1)["b"].Values)
}

func TestTheSystemdUnitSurvivesALateServer(t *testing.T) {
	t.Parallel()
	unit := textOf(t, "../../tools/packaging/pulse@.service")
	assert.Contains(t, unit, "\nStartLimitIntervalSec=0\n", "systemd would give up after five failures")
	// The port is held, and closes each connection, until the server takes it.
	late, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	go func() {
		for conn, err := late.Accept(); err == nil; conn, err = late.Accept() {
			conn.Close()
		}
	}()
	command := strings.NewReplacer(
		"%i", halving(t, "half"), "${STATE_DIRECTORY}", t.TempDir(), "${CACHE_DIRECTORY}", t.TempDir(),
		"$PULSE_FLAGS", "--nats nats://"+late.Addr().String(),
	).Replace(regexp.MustCompile(`ExecStart=\S+ (.*)`).FindStringSubmatch(unit)[1])
	stopped := startProcess(t, nil, strings.Fields(command+" --durable")...) // The unit serves in either mode.
	stopped.stderr.await(t, "waiting for NATS")
	stopped.stop(syscall.SIGTERM).succeeds()

	service := startProcess(t, nil, strings.Fields(command)...)
	service.stderr.await(t, "waiting for NATS")
	require.NoError(t, late.Close())
	s := newSite(t, embedded.Options{Listen: late.Addr().String()})
	service.stdout.await(t, "ready: ")
	publishFloats(t, s.conn, "signal.a", []float32{0.5}, "Pulse-End", "1")
	assert.Equal(t, []float32{0.25}, servicetest.ReadEnds(t, s.reader, 1)["a"].Values)
}
