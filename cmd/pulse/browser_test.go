//go:build unix

package main

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/cmd/internal/daemon"
	"github.com/pulsed/pulsed/internal/embedded"
	"github.com/pulsed/pulsed/internal/testkit/browsertest"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
)

const (
	markup = `<img/src=x/onerror=window.injected=1><b>loud</b>`
	// firstPortVariable moves a command's default page away from a port that a user may be using.
	firstPortVariable = "PULSE_TEST_PAGE_PORT"
)

func init() {
	if port, err := strconv.Atoi(os.Getenv(firstPortVariable)); err == nil {
		daemon.FirstPagePort = port
	}
}

// TestThePageInChromium shares one browser, which is dear to start.
func TestThePageInChromium(t *testing.T) {
	browser := browsertest.Start(t)
	run := func(name string, parallel bool, test func(visitor)) {
		t.Run(name, func(t *testing.T) {
			if parallel {
				t.Parallel()
			}
			test(visitor{Tab: browser.Open(t), t: t, microphone: browser.Microphone})
		})
	}
	// There is one microphone, and one environment.
	run("microphone", false, testTheMicrophoneGivesTheCaptionsOfRun)
	run("trained microphone", false, testTheMicrophoneIsUnderstood)
	run("restart", false, testARestartKeepsTheAddressTheLogAndThePlots)
	for name, test := range map[string]func(visitor){
		"tour":         testATourOfTwoPipelines,
		"trouble":      testStreamsInTroubleSaySo,
		"recent":       testAFileThatWasSentAtOnceIsAmongTheRecent,
		"peak":         testAScorePeaksUnderItsTrigger,
		"wake word":    testAWakeWordPeaksUnderItsTrigger,
		"latency":      testALongMessageCountsOnce,
		"freeze":       testAFrozenServiceIsLost,
		"search":       testASearchCoversEveryStream,
		"way on":       testABookmarkOrAnOutageLeavesAWayOn,
		"legend":       testTheDemosLegendHasItsLabels,
		"sensor":       testASensorHasDatesAndSettings,
		"proxy":        testThePageBehindATLSProxy,
		"workers":      testThePageOfOneOfSeveralWorkers,
		"permissions":  testThePageOfAUserWithNarrowPermissions,
		"durable user": testThePageOfADurableWorkerWithNarrowPermissions,
		"denoiser":     testADroppedFileIsPlayedBack,
		"readings":     testADroppedTableGivesItsEvents,
		"other site":   testOnlyThePageItselfFeedsAStream,
	} {
		run(name, true, test)
	}
}

// A visitor has a tab, and starts real commands to look at.
type visitor struct {
	*browsertest.Tab
	t          *testing.T
	microphone string
}

// A shown is a running command with a page.
type shown struct {
	*process
	page, nats string
}

// start returns once the command's page answers.
func (v visitor) start(args ...string) shown {
	p := startProcess(v.t, nil, args...)
	eventually(v.t, "it starts", func() bool {
		require.NotContains(v.t, p.stderr.String(), "pulse: ")
		return p.stdout.String() != ""
	})
	return shown{p, p.stdout.await(v.t, `live page at (http://[^/]+/)`), p.stdout.await(v.t, `ready: [^;\n]* at ([^;\n]+)`)}
}

func (v visitor) serveAt(url string, args ...string) shown {
	return v.start(append([]string{"serve", "--ui", "--http=127.0.0.1:0", "--nats", url, "--idle=1h"}, args...)...)
}

// serve also returns a client of the service's NATS server.
func (v visitor) serve(args ...string) (shown, *nats.Conn) {
	url := servicetest.Server(v.t, embedded.Options{}).URL()
	return v.serveAt(url, append(args, "--max-lag=0")...), servicetest.Connect(v.t, url)
}

func (v visitor) command(args ...string) string {
	return startProcess(v.t, nil, args...).wait().succeeds()
}

// watch returns once no result of the stream will be missed.
func (v visitor) watch(page, id string) {
	v.Visit(page + "#stream=" + id)
	v.AwaitText("#watched", "^"+regexp.QuoteMeta(id)+"$")
}

func link(id string) string { return fmt.Sprintf(`#streams a[href$="stream=%s"]`, id) }

// keepSending publishes floats on a subject ten times a second, until the test ends.
func (v visitor) keepSending(conn *nats.Conn, subject string, values ...float32) {
	var sending sync.WaitGroup
	v.t.Cleanup(sending.Wait)
	sending.Go(func() {
		for ; v.t.Context().Err() == nil; time.Sleep(100 * time.Millisecond) {
			assert.NoError(v.t, conn.Publish(subject, servicetest.F32(values...)))
		}
	})
}

// gauge returns a pipeline at 100 Hz. Its outputs are its input as "level", and the segments in which that is high.
func gauge(t *testing.T, name, label string) string {
	return scratchFile(t, name+".yaml", `version: 1
inputs:
  x: {rate: 100}
stages:
  level: {type: scale, factor: 1}
  alarm: {type: segments, labels: ['`+label+`'], threshold: 0.5, release: 0.2}
outputs: [level, alarm]
`)
}

// ink describes the first plot that is in sight by its pixels, in shares of its size: where the first line is
// highest and how high, how much of the width that line covers, and where the first mark stands.
const ink = `(() => {
	const canvas = [...document.querySelectorAll("#plots canvas")].find((c) => c.checkVisibility()), { width, height } = canvas;
	const { data } = canvas.getContext("2d").getImageData(0, 0, width, height), at = (x, y, channel) => data[4 * (y * width + x) + channel];
	const line = (x, y) => at(x, y, 3) > 99 && at(x, y, 2) > at(x, y, 0) + 100, columns = [...Array(width).keys()], rows = [...Array(height).keys()];
	const top = rows.find((y) => columns.some((x) => line(x, y)));
	const covered = columns.filter((x) => rows.some((y) => line(x, y)));
	return { peak: columns.find((x) => line(x, top + 1)) / width, height: 1 - top / height, cover: covered.length / width,
		mark: columns.find((x) => x > 46 && at(x, 14, 3) > 250 && !line(x, 14)) / width };
})()`
