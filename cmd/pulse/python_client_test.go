package main

import (
	"os/exec"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/embedded"
	"github.com/pulsed/pulsed/internal/testkit"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
)

func pythonClient(t *testing.T, args ...string) *exec.Cmd {
	if exec.Command("python3", "-c", "import nats").Run() != nil {
		t.Skip("python3 cannot import nats; install nats-py")
	}
	return exec.CommandContext(t.Context(), "python3", append([]string{"../../examples/python/client.py"}, args...)...)
}

func pythonClientFails(t *testing.T, file, url, complaint string) {
	printed, err := pythonClient(t, file, url).CombinedOutput()
	assert.Error(t, err)
	assert.Contains(t, string(printed), complaint)
}

func TestThePythonClient(t *testing.T) {
	t.Parallel()
	_, url := launchServe(t, halving(t, "half"), "--max-message=10")
	assert.Equal(t, `mean 0 0.375 0.75 0.5
loud {"event": "trigger", "label": "mean", "step": 1, "time": 0.001, "score": 0.75}
status {"event": "end", "reason": "request"}
`, testkit.Output(t, pythonClient(t, shortWAV(t, 0.75, 0.75, 0.25), url)))
	pythonClientFails(t, shortWAV(t, make([]float32, 6)...), url, "lost input")
	pythonClientFails(t, scratchPath(t, "absent.wav"), url, "absent.wav")

	_, url = launchServe(t, halving(t, "half"), "--max-queue=4KiB")
	assert.Contains(t, testkit.Output(t, pythonClient(t, shortWAV(t, make([]float32, 20_000)...), url)), `"request"`)
}

func TestThePythonClientFailsOnAnyLoss(t *testing.T) {
	t.Parallel()
	for complaint, last := range map[string]*nats.Msg{
		"no service":        nil,
		"never came":        {Data: []byte(`{"event":"start"}`), Subject: ".loud"},
		"end: idle":         {Data: []byte(`{"event":"end","reason":"idle"}`), Subject: ".status"},
		"lost on their way": {Data: []byte(`{"event":"end","reason":"request"}`), Subject: ".status", Header: nats.Header{"Pulse-Total": {"1"}}},
	} {
		url := servicetest.Server(t, embedded.Options{}).URL()
		if conn := servicetest.Connect(t, url); last != nil {
			_, err := conn.Subscribe("signal.*", func(msg *nats.Msg) {
				if msg.Header.Get("Pulse-End") != "" {
					_ = conn.PublishMsg(&nats.Msg{Subject: "result" + msg.Subject[len("signal"):] + last.Subject, Header: last.Header, Data: last.Data})
				}
				_ = msg.Respond([]byte(`{"open":false,"queued":0,"room":1000}`))
			})
			require.NoError(t, err)
			require.NoError(t, conn.FlushTimeout(servicetest.Patience))
		}
		pythonClientFails(t, shortWAV(t, 0), url, complaint)
	}
}
