//go:build unix

package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/embedded"
	"github.com/pulsed/pulsed/internal/testkit/browsertest"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/stream/wire"
)

// spell is five seconds of a gauge, with one alarm.
var spell = slices.Concat(make([]float32, 100), slices.Repeat([]float32{1}, 100), make([]float32, 300))

func testARestartKeepsTheAddressTheLogAndThePlots(v visitor) {
	t := v.t
	// The first port is taken, as by another service. It lies below those that the system gives to connections.
	port := strconv.Itoa(20_000 + os.Getpid()%10_000)
	if other, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil {
		defer other.Close()
	}
	t.Setenv(firstPortVariable, port)
	server := servicetest.Server(t, embedded.Options{}).URL()
	conn, command := servicetest.Connect(t, server), []string{"serve", gauge(t, "gauge", "high"), "--ui", "--nats", server}
	first := v.start(command...)
	v.watch(first.page, "a")
	publishFloats(t, conn, "signal.a", spell, "Pulse-Offset", "0")
	v.AwaitText("#events", "end: high")
	v.Await(ink + ".height > 0.8")

	first.stop(syscall.SIGTERM).succeeds()
	v.AwaitText("#events", `^\d\d:\d\d:\d\d\s+status\s+end: shutdown`)
	v.AwaitText("#connection", "The service has stopped")

	require.Equal(t, first.page, v.start(command...).page)
	v.AwaitText("#connection", "Live")
	publishFloats(t, conn, "signal.a", slices.Repeat([]float32{0.125}, 100), "Pulse-Offset", strconv.Itoa(4*len(spell)))
	v.AwaitText("#plots", "latest 0.125")
	v.AwaitText("#events", `gap: [^]*end: shutdown[^]*end: high[^]*start: high`)
	assert.Equal(t, true, v.Value(ink+".height > 0.8"), "the alarm is still on the plot")
	assert.Equal(t, "open", v.Text("#state"), "a gap stops nothing")
}

func testAFrozenServiceIsLost(v visitor) {
	t := v.t
	s, conn := v.serve(gauge(t, "gauge", "high"))
	v.Resize(360, 500)
	v.watch(s.page, "a")
	publishFloats(t, conn, "signal.a", spell)
	v.keepSending(conn, "signal.a", 0)
	v.AwaitText("#events", "end: high")
	v.AwaitText("#load", `p50\s+[\d.]+ ms`)
	// The page's time-outs run four times as fast, from its next frame on.
	v.Value(`new Promise((resolve) => { window.usual = setTimeout; window.setTimeout = (act, ms) => (resolve(), usual(act, ms / 4)) })`)
	require.NoError(t, s.Process.Signal(syscall.SIGSTOP))
	v.AwaitText("#connection", "does not answer")
	v.Value(`window.setTimeout = usual.bind(window), scrollTo(0, 1e6)`)
	assert.Equal(t, true, v.Value(`scrollY > 200 && document.getElementById("connection").getBoundingClientRect().top > 0`))
	assert.NotRegexp(t, `\d ms`, v.Text("#load"))
	assert.Empty(t, v.Text("#state"))
	assert.Contains(t, v.Value("document.title"), "Offline")

	require.NoError(t, s.Process.Signal(syscall.SIGCONT))
	v.AwaitText("#connection", "Live")
	assert.Equal(t, 1, strings.Count(v.Text("#events"), "start: high"), "the history repeats nothing")
}

func testABookmarkOrAnOutageLeavesAWayOn(v visitor) {
	t, model := v.t, gauge(v.t, "gauge", "high")
	server := servicetest.Server(t, embedded.Options{})
	s := v.serveAt(server.URL(), model)
	publishFloats(t, servicetest.Connect(t, server.URL()), "signal.a", spell)
	v.Visit(s.page + "#pipeline=gone&stream=a")
	v.AwaitText("#notice", `No pipeline takes input under "gone"`)
	v.AwaitText("#events", "end: high")
	v.Visit(s.page + "#pipeline=signal&stream=line3.pump7")
	v.AwaitText("#notice", "line3.pump7")
	v.AwaitText("#watched", "^a$")

	server.Stop()
	v.Reload()
	v.AwaitText("#connection", "NATS is lost")
	v.AwaitText("#events", "end: high")
}

func testThePageBehindATLSProxy(v visitor) {
	t := v.t
	s, conn := v.serve(gauge(t, "gauge", "high"), "--ui-token", pageToken)
	target, err := url.Parse(s.page)
	require.NoError(t, err)
	quiet := log.New(io.Discard, "", 0)
	proxy := httptest.NewUnstartedServer(http.StripPrefix("/pulse", &httputil.ReverseProxy{
		ErrorLog: quiet,
		Rewrite:  func(r *httputil.ProxyRequest) { r.SetURL(target); r.Out.Host = "monitoring.example" },
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) {
			w.Header().Set("Content-Type", "text/html")
			w.WriteHeader(http.StatusBadGateway)
			fmt.Fprint(w, "<h1>Bad Gateway</h1>")
		},
	}))
	proxy.EnableHTTP2, proxy.Config.ErrorLog = true, quiet
	proxy.StartTLS()
	defer proxy.Close()
	v.Call("Security.setIgnoreCertificateErrors", browsertest.Params{"ignore": true}, nil) // The test made the certificate.
	v.Visit(proxy.URL + "/pulse/#stream=a")
	v.Type("#token", pageToken)
	v.Press("Enter")
	v.AwaitText("#watched", "^a$")
	publishFloats(t, conn, "signal.a", spell)
	v.AwaitText("#events", "end: high")
	v.Await(ink + ".height > 0.8")

	s.stop(syscall.SIGKILL)
	v.Value(`window.statuses = []; window.fetch = ((usual) => (...args) => usual(...args).then((r) => (statuses.push(r.status), r)))(fetch)`)
	v.Await("statuses.length > 1 && statuses[0] == 502")
	assert.Equal(t, "The service does not answer. Trying again…", v.Text("#connection"))
}

func testThePageOfOneOfSeveralWorkers(v visitor) {
	t := v.t
	server, model := servicetest.Server(t, embedded.Options{StoreDir: t.TempDir()}).URL(), gauge(t, "gauge", "high")
	ours, theirs := v.serveAt(server, model, "--durable", "--partitions=2"), v.serveAt(server, model, "--durable")
	for _, worker := range []shown{ours, theirs} {
		awaitMetric(t, &worker.stdout, "pulse_partitions", func(n int) bool { return n == 1 })
	}
	conn, ids := servicetest.Connect(t, server), []string{"a", "b"}
	require.NotEqual(t, wire.PartitionOf(ids[0], 2), wire.PartitionOf(ids[1], 2))
	var foreign string
	for _, id := range ids {
		v.watch(ours.page, id)
		publishFloats(t, conn, "signal."+id, spell)
		v.AwaitText("#events", "end: high")
		v.Await(ink + ".height > 0.8")
		if strings.Contains(v.Text("#stream-note"), "another process") {
			foreign += id
		}
	}
	require.Len(t, foreign, 1)

	t.Log("a stream that comes to this worker is shown once")
	v.watch(ours.page, foreign)
	theirs.stop(syscall.SIGTERM).succeeds()
	v.AwaitText(link(foreign), "open")
	before := strings.Count(v.Text("#events"), "start: high")
	publishFloats(t, conn, "signal."+foreign, spell, "Pulse-End", "1")
	v.AwaitText("#events", "end: request")
	v.AwaitText(link(foreign), "ended")
	assert.Equal(t, before+1, strings.Count(v.Text("#events"), "start: high"))
}

func testThePageOfAUserWithNarrowPermissions(v visitor) {
	t := v.t
	server, model := servicetest.Configure(t, documentedUsers(t)), gauge(t, "gauge", "high")
	owner := v.serveAt(server.URLOf("service"), model)
	v.watch(owner.page, "a")
	publishFloats(t, servicetest.Connect(t, server.URLOf("producer")), "signal.a", spell)
	v.AwaitText("#events", "end: high")
	v.Await(ink + ".height > 0.8")
	assert.Empty(t, owner.stderr.String())

	t.Log("a standby may not read the owner's results, and says so")
	v.watch(v.serveAt(server.URLOf("service"), model).page, "b")
	v.AwaitText("#connection", "Standing by")
	v.AwaitText("#cause", regexp.QuoteMeta("may not subscribe to result.b.*"))
}

func testThePageOfADurableWorkerWithNarrowPermissions(v visitor) {
	t := v.t
	users := regexp.MustCompile("(?s)```conf\n(authorization.*?)```").FindStringSubmatch(textOf(t, "../../docs/durable.md"))[1]
	users = regexp.MustCompile(`user: (\w+), password: \$\w+`).ReplaceAllString(users, "user: $1, password: $1")
	server, model := servicetest.Configure(t, users+"jetstream { store_dir: "+strconv.Quote(t.TempDir())+" }"), gauge(t, "gauge", "high")
	ours := v.serveAt(server.URLOf("worker"), model, "--durable", "--partitions=2")
	v.watch(ours.page, "a")
	publishFloats(t, servicetest.Connect(t, server.URLOf("producer")), "signal.a", spell)
	v.AwaitText("#events", "end: high")
	v.Await(ink + ".height > 0.8")

	t.Log("it may not read another worker's results, says so, and serves on")
	v.serveAt(server.URLOf("worker"), model, "--durable")
	awaitMetric(t, &ours.stdout, "pulse_partitions", func(n int) bool { return n == 1 })
	denied := 0
	for _, id := range []string{"a", "b"} {
		v.watch(ours.page, id)
		publishFloats(t, servicetest.Connect(t, server.URLOf("producer")), "signal."+id, spell, "Pulse-End", "1")
		v.AwaitText("body", "end: request|may not subscribe")
		if strings.Contains(v.Text("#stream-note"), "another process") {
			v.AwaitText("#cause", regexp.QuoteMeta("may not subscribe to result."+id+".*"))
			denied++
		}
	}
	require.Equal(t, 1, denied)
}
