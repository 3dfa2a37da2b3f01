package main

import (
	"encoding/json"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestNATSMeasuresARealService(t *testing.T) {
	for service, flags := range map[string]string{"core": "", "durable": "--durable"} {
		t.Run(service, func(t *testing.T) {
			t.Parallel()
			out, messages, status := benchTinyModel(t, strings.Fields("--nats --json --rate 1000 --pulse 20 --streams 3 --duration 500ms "+flags)...)
			require.Zero(t, status, messages)
			var r natsReport
			require.NoError(t, json.Unmarshal([]byte(out), &r))
			require.Equal(t, service, r.Service)
			require.Equal(t, 3, r.Streams)
			require.Positive(t, r.P50)
			require.Positive(t, r.PerPulse.P50)
			require.Zero(t, r.Unaccounted)
		})
	}
}

func TestAServiceThatStopsIsNotMeasured(t *testing.T) {
	t.Parallel()
	echo, err := exec.LookPath("echo")
	if err != nil {
		t.Skip("there is no echo to stand in for a service")
	}
	out, messages, status := benchTinyModel(t, append(strings.Fields("--nats --rate 1000 --pulse 20 --streams 1 --duration 50ms --peer"), echo+" ready")...)
	require.Equal(t, 1, status)
	require.Contains(t, messages, "transport.no_service: the service stopped while it was measured")
	require.NotContains(t, out, "peer")
}

func TestBadNATSFlagsGetCodedErrors(t *testing.T) {
	for args, want := range map[string]string{
		"--durable":                             "need --nats",
		"--nats":                                "see --rate",
		"--nats --rate 100 --surge 5":           "--surge needs --streams",
		"--nats --rate 100 --durable --peer sh": "--peer excludes --durable",
		"--nats --rate 100 --realtime":          "--realtime does not apply",
	} {
		_, messages, status := benchTinyModel(t, strings.Fields(args)...)
		require.Equal(t, 1, status, args)
		require.Contains(t, messages, "config.invalid")
		require.Contains(t, messages, want)
	}
}
