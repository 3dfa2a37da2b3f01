package main

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/natsio"
)

// documentedUsers returns the server configuration of docs/service.md, with each user's name as its password.
func documentedUsers(t *testing.T) string {
	config := regexp.MustCompile("(?s)```conf\n(authorization.*?)```").FindStringSubmatch(textOf(t, "../../docs/service.md"))[1]
	return regexp.MustCompile(`user: (\w+), password: \$\w+`).ReplaceAllString(config, "user: $1, password: $1")
}

func TestTheDocumentedPermissionsSuffice(t *testing.T) {
	server, model := servicetest.Configure(t, documentedUsers(t)), halving(t, "half")
	first, _ := launchServe(t, model, "--nats", server.URLOf("service"))
	second, _ := launchServe(t, model, "--nats", server.URLOf("service"))
	producer := servicetest.Connect(t, server.URLOf("producer"))
	reader := servicetest.Reader(t, servicetest.Connect(t, server.URLOf("reader")), natsio.ReaderConfig{})
	publishFloats(t, producer, "signal.a", []float32{0.5})
	first.stop().succeeds()
	publishFloats(t, producer, "signal.a", []float32{0.25}, "Pulse-End", "1")
	heard := servicetest.ReadEnds(t, reader, 1)["a"]
	assert.Equal(t, []float32{0.25, 0.375}, heard.Values)
	assert.Equal(t, []stream.Status{{Event: stream.End, Reason: stream.EndRequest}}, heard.Statuses)

	sub := launchSub(t, server.URLOf("reader"), "--id=b", "--port=mean", "--raw", "--until-end")
	launchPub(t, strings.NewReader(string(servicetest.F32(0.5, 0.25))), server.URLOf("producer"), "-", "--id=b", "--format=f32le;rate=1000").wait().succeeds()
	assert.Equal(t, string(servicetest.F32(0.25, 0.375)), sub.wait().succeeds())
	assert.NotRegexp(t, "WARN|ERROR", first.stderr.String()+second.stop().stderr)
}

func TestReadinessGivesItsReasonOnce(t *testing.T) {
	users := documentedUsers(t)
	server := servicetest.Configure(t, users)
	service, _ := launchServe(t, halving(t, "half"), "--nats", server.URLOf("service"), "--http=127.0.0.1:0")
	site, producer := service.stdout.await(t, `(http://\S+)/metrics`), servicetest.Connect(t, server.URLOf("producer"))
	shows := func(path string, status int, text string) {
		eventually(t, path+" "+text, func() bool {
			got, body := fetch(t, site+path)
			return got == status && strings.Contains(body, text)
		})
	}
	const labels = `pipeline="half",prefix="signal"`
	_, metrics := fetch(t, site+"/metrics")
	for _, line := range []string{
		`pulse_ready{` + labels + `} 1`, `pulse_standby{` + labels + `} 0`, `pulse_unsent_total{` + labels + `} 0`,
		`pulse_ends_total{` + labels + `,reason="idle"} 0`, `pulse_errors_total{code="input.non_finite",` + labels + `} 0`,
	} {
		assert.Contains(t, metrics, line+"\n")
	}

	server.Reconfigure(strings.Replace(users, `publish: ["result.>", `, `publish: [`, 1))
	publishFloats(t, producer, "signal.kitchen", []float32{0.5}, "Pulse-End", "1")
	shows("/readyz", http.StatusServiceUnavailable, "transport.unauthorized: half: the server denies the permission to publish on result.<id>.mean")
	shows("/metrics", http.StatusOK, `pulse_unsent_total{`+labels+"} 2\n")
	shows("/metrics", http.StatusOK, `pulse_ready{`+labels+"} 0\n")
	server.Reconfigure(users)
	shows("/readyz", http.StatusOK, "ok")
	logged := service.stop().stderr
	require.Equal(t, 1, strings.Count(logged, "denies"), logged)
	assert.NotContains(t, logged, "WARN")
}
