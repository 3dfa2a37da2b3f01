package main

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/embedded"
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/stream/natsio"
)

// publishFloats sends f32le samples, with pairs of header names and values.
func publishFloats(t *testing.T, conn *nats.Conn, subject string, samples []float32, headers ...string) {
	msg := &nats.Msg{Subject: subject, Data: servicetest.F32(samples...), Header: nats.Header{"Pulse-Format": {"f32le"}}}
	for i := 0; i < len(headers); i += 2 {
		msg.Header.Set(headers[i], headers[i+1])
	}
	require.NoError(t, conn.PublishMsg(msg))
	require.NoError(t, conn.FlushTimeout(servicetest.Patience))
}

func fetch(t *testing.T, url string) (status int, body string) {
	response, err := http.Get(url)
	require.NoError(t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(data)
}

// eventually polls on the test's own goroutine.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(5 * time.Millisecond) {
		require.Less(t, time.Since(start), servicetest.Patience/2, what)
	}
}

func TestServeRefusesBadFlags(t *testing.T) {
	model := halving(t, "half")
	for flags, code := range map[string]fault.Code{
		"--in=a --out=a.b": fault.PrefixOverlap, "--out=signal": fault.PrefixOverlap, "--in=../a": fault.PrefixOverlap,
		"--in=a --in=b": fault.BadOption, "--replicas=3": fault.BadOption, "--idle=0s": fault.BadOption, "--max-streams=-1": fault.BadOption,
		"--password=p": fault.BadOption, "--max-queue=lots": fault.Usage, "--http=127.0.0.1:65536": fault.CannotListen,
		"--state=" + model: fault.CannotSave, model: fault.PrefixOverlap,
	} {
		launch(t, nil, append([]string{"serve", model, "--listen=127.0.0.1:0"}, strings.Fields(flags)...)...).wait().fails(code)
	}
}

func TestServeSeveralPipelines(t *testing.T) {
	negating := scratchFile(t, "negate.yaml", "version: 1\ninputs: {in: {}}\nstages:\n  minus: {type: fir, taps: [-1]}\noutputs: [minus]\n")
	for flags, prefixes := range map[string][4]string{
		"":                                  {"signal.half", "result.half", "signal.negate", "result.negate"},
		"--in=a --out=b --in=c.d --out=c.e": {"a", "b", "c.d", "c.e"},
	} {
		_, url := launchServe(t, append(strings.Fields(flags), halving(t, "half"), negating)...)
		conn := servicetest.Connect(t, url)
		for i, want := range [][]float32{{0.25, 0.375}, {-0.5, -0.25}} {
			reader := servicetest.Reader(t, conn, natsio.ReaderConfig{Prefix: prefixes[2*i+1]})
			publishFloats(t, conn, prefixes[2*i]+".same", []float32{0.5, 0.25}, "Pulse-End", "1")
			assert.Equal(t, want, servicetest.ReadEnds(t, reader, 1)["same"].Values)
		}
	}
}

func TestServeResumesFromItsStateFolder(t *testing.T) {
	url, folder := servicetest.Server(t, embedded.Options{}).URL(), scratchPath(t, "state")
	conn, model := servicetest.Connect(t, url), halving(t, "half")
	reader := servicetest.Reader(t, conn, natsio.ReaderConfig{})
	service, _ := launchServe(t, model, "--nats", url, "--state", folder)
	publishFloats(t, conn, "signal.a", []float32{0.5})
	publishFloats(t, conn, "signal./x", []float32{0.5})
	service.stop().succeeds()
	saved, err := filepath.Glob(filepath.Join(folder, "*.streams"))
	require.NoError(t, err)
	require.Equal(t, []string{filepath.Join(folder, "signal.streams")}, saved, "no id has a say in a path")

	other := scratchFile(t, "other.yaml", strings.Replace(textOf(t, model), "0.7", "0.8", 1))
	// A second pipeline that is refused must not cost the first its streams.
	require.NoError(t, os.WriteFile(filepath.Join(folder, "b.streams"), []byte("rubbish"), 0o600))
	launch(t, nil, "serve", model, other, "--in=signal", "--in=b", "--out=result", "--out=c", "--nats", url, "--state", folder).wait().fails(fault.BadSnapshot, "b.streams")

	launchServe(t, other, "--nats", url, "--state", folder) // Its threshold differs.
	publishFloats(t, conn, "signal.a", []float32{0.25}, "Pulse-End", "1")
	heard := servicetest.ReadEnds(t, reader, 1)["a"]
	assert.Equal(t, []float32{0.25, 0.375}, heard.Values)
	assert.Equal(t, "request", heard.Statuses[0].Reason)
}

func TestServeMetrics(t *testing.T) {
	service, url := launchServe(t, halving(t, "half"), "--http=127.0.0.1:0", "--max-streams=3", "--max-message=1kB")
	page, conn := service.stdout.await(t, `(http://\S+/metrics)`), servicetest.Connect(t, url)
	publishFloats(t, conn, "signal.kitchen", make([]float32, 10), "Pulse-Offset", "0")
	publishFloats(t, conn, "signal.kitchen", make([]float32, 20), "Pulse-Offset", "80")
	publishFloats(t, conn, "signal.kitchen", make([]float32, 257), "Pulse-End", "1")
	publishFloats(t, conn, "signal.kitchen", make([]float32, 5))
	publishFloats(t, conn, "signal.hall", nil, "Pulse-Offset", "x")
	publishFloats(t, conn, "signal.cellar", nil)
	publishFloats(t, conn, "signal.attic", nil)
	publishFloats(t, conn, "signal.*", nil)

	const labels = `pipeline="half",prefix="signal"`
	for _, line := range []string{
		`pulse_streams{` + labels + `} 3`, `pulse_pulses_total{` + labels + `} 35`, `pulse_gaps_total{` + labels + `} 1`,
		`pulse_queued_bytes{` + labels + `} 0`, `pulse_lag_seconds{` + labels + `} 0`, `pulse_unsent_total{` + labels + `} 1`,
		`pulse_latency_seconds_count{` + labels + `} 3`, `pulse_ends_total{` + labels + `,reason="request"} 1`,
		`pulse_errors_total{code="input.header",` + labels + `} 1`, `pulse_refusals_total{code="running.lag",` + labels + `} 0`,
		`pulse_refusals_total{code="running.streams",` + labels + `} 1`, `pulse_refusals_total{code="input.message_size",` + labels + `} 1`,
	} {
		eventually(t, line, func() bool {
			_, body := fetch(t, page)
			return strings.Contains(body, line+"\n")
		})
	}
	_, body := fetch(t, page)
	assert.Regexp(t, `pulse_batch_streams_count\S+ [1-9]`, body)
	assert.NotContains(t, body, "kitchen")
	assert.Contains(t, service.stderr.String(), "stream=kitchen event=gap")
}

func TestServeIsReadyOnlyWhileConnectedAndLogsNoSecret(t *testing.T) {
	options := embedded.Options{}
	options.Auth.User, options.Auth.Password = "ann", "hunter2"
	server := servicetest.Server(t, options)
	options.Listen = strings.TrimPrefix(server.URL(), "nats://")
	service, _ := launchServe(t, halving(t, "half"), "--nats=nats://ann:hunter2@"+options.Listen, "--http=127.0.0.1:0", "--log-json", "--verbose")
	site := service.stdout.await(t, `(http://\S+)/metrics`)
	answers := func(path string, want int) {
		eventually(t, path, func() bool {
			status, _ := fetch(t, site+path)
			return status == want
		})
	}
	answers("/readyz", http.StatusOK)
	server.Stop()
	answers("/readyz", http.StatusServiceUnavailable)
	answers("/healthz", http.StatusOK)
	server = servicetest.Server(t, options)
	answers("/readyz", http.StatusOK)
	service.stderr.await(t, `"msg":"reconnected to NATS"`)

	t.Setenv("NATS_PASSWORD", "hunter2")
	wrong := launch(t, nil, "sub", "--nats", server.URL(), "--user=bob", "--verbose").wait()
	wrong.fails(fault.Unauthorized)
	launchSub(t, server.URL(), "--user=ann").stop().succeeds()
	ended := service.stop()
	assert.NotContains(t, ended.succeeds()+ended.stderr+wrong.stderr+launch(t, nil, "serve", "--help").wait().succeeds(), "hunter2")
}

func TestTheServicePageGivesEachLimitsDefault(t *testing.T) {
	page, limits := textOf(t, "../../docs/service.md"), 0
	serveCommand().Flags().VisitAll(func(flag *pflag.Flag) {
		if strings.HasPrefix(flag.Name, "max-") && !strings.Contains(flag.Usage, "--durable") {
			assert.Contains(t, page, "| `--"+flag.Name+"` | "+flag.DefValue+" |")
			limits++
		}
	})
	assert.Equal(t, 7, limits)
}
