//go:build unix

package main

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/embedded"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
)

func TestTheGuideToProduction(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs several processes")
	}
	t.Parallel()
	guide := textOf(t, "../../docs/guides/production.md")
	// This server stands in for the guide's nats-server.
	d := desk{t, t.TempDir(), servicetest.Server(t, embedded.Options{}).URL()}
	pipeline := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindStringSubmatch(guide)[1]
	require.NoError(t, os.WriteFile(filepath.Join(d.folder, "level.yaml"), []byte(pipeline), 0o600))
	commands := regexp.MustCompile(`(?m)^(?:yes 8 \| )?(pulse .*)`).FindAllStringSubmatch(regexp.MustCompile(`:909\d`).ReplaceAllString(guide, ":0"), -1)
	require.Len(t, commands, 4)
	serve, sub, pub, update := commands[0][1], commands[1][1], commands[2][1], commands[3][1]

	first, firstSays := d.start(serve)
	site := firstSays.await(t, `(http://\S+)/metrics`)
	status, _ := fetch(t, site+"/readyz")
	assert.Equal(t, http.StatusOK, status)
	_, metrics := fetch(t, site+"/metrics")
	for _, name := range regexp.MustCompile(`pulse_\w+`).FindAllString(guide, -1) {
		assert.Contains(t, metrics, "\n"+name+"{")
	}

	_, printed := d.start(sub)
	producer := d.command(pub)
	producer.Stdin = strings.NewReader(strings.Repeat("8\n", 10_000))
	require.NoError(t, producer.Start())
	t.Cleanup(func() { _ = producer.Process.Kill(); _ = producer.Wait() })
	printed.await(t, `tank alarm start "too high"`)

	_, secondSays := d.start(update)
	secondSays.await(t, "stands by")
	require.NoError(t, first.Process.Signal(os.Interrupt))
	require.NoError(t, first.Wait())
	printed.await(t, `tank alarm end "too high"`)
	awaitMetric(t, secondSays, "pulse_streams", func(n int) bool { return n == 1 })
	assert.NotContains(t, printed.String(), "tank status")
}
