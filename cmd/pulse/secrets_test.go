//go:build unix

package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pulsed/pulsed/internal/embedded"
	"github.com/pulsed/pulsed/internal/natsconn"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
)

func TestNoFailureEchoesAPassword(t *testing.T) {
	t.Setenv("PULSE_OFFLINE", "1")
	for _, line := range []string{
		"sub URL", "URL", "pub URL", "models URL", "models pull URL", "sub -nats=URL", "sub --until-end=URL", "sub --id URL", "sub --out URL",
		"check URL", "run silero-vad a.wav --set URL", "serve silero-vad --idle URL", "sub ann:hunter2@127.0.0.1", "sub -password=hunter2",
		"inspect https://hunter2@127.0.0.1/m.onnx?key=hunter2", "run ../internal/demo/vibration.yaml a.csv URL",
	} {
		args := strings.Fields(line + " --verbose")
		for i := range args {
			args[i] = strings.Replace(args[i], "URL", `nats://ann:my "hunter2"@127.0.0.1:4222`, 1)
		}
		failed := startProcess(t, nil, append(args, ownServer(t, args[0])...)...).wait()
		assert.NotZero(t, failed.status, line)
		assert.NotContains(t, failed.stdout+failed.stderr, "hunter2", line)
	}
}

// ownServer keeps a client from the default port, where a stranger's server may be.
func ownServer(t *testing.T, command string) []string {
	if command != "sub" && command != "pub" {
		return nil
	}
	return []string{"--nats", servicetest.Server(t, embedded.Options{}).URL()}
}

func TestNoSuccessEchoesAPassword(t *testing.T) {
	pipeline := textOf(t, halving(t, "half"))
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(pipeline)) }))
	defer web.Close()
	model, cache := strings.Replace(web.URL, "://", "://ann:hunter2@", 1)+"/half.yaml?key=a.hunter2.c", "--cache="+t.TempDir()
	server := servicetest.Server(t, embedded.Options{Auth: natsconn.Auth{User: "ann", Password: "hunter2"}})
	url := "--nats=" + strings.Replace(server.URL(), "://", "://ann:hunter2@", 1)

	service := startProcess(t, nil, "serve", model, cache, url, "--verbose")
	service.stdout.await(t, "ready")
	sub := launch(t, nil, "sub", url, "--until-end", "--verbose")
	sub.stderr.await(t, "ready")
	for _, done := range []invocation{
		invoke(t, "check", model, cache), invoke(t, "inspect", model, cache), invoke(t, "inspect", model, cache, "--json"), invoke(t, "verify", model, cache),
		invoke(t, "pub", shortWAV(t, 0), url, "--wait=1h", "--verbose"), sub.wait(), service.stop(syscall.SIGTERM),
	} {
		assert.NotContains(t, done.succeeds()+done.stderr, "hunter2")
	}
}
