package live_test

import (
	"math"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/cmd/internal/daemon"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/ops/decision"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/signal"
)

const markup = `<img src=x onerror="window.injected=1"><b>loud</b>`

// marked returns a pipeline at 100 Hz whose name and label are markup. Its outputs are its input as
// "level", a wide row, and the segments in which the input is high.
func marked(t *testing.T) daemon.Pipeline {
	g := pulse.NewGraph()
	x := g.Source("x", pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(pulse.Time, 1)})
	gains := make([]float32, 100)
	for i := range gains {
		gains[i] = float32(math.Sin(float64(i) / 10))
	}
	g.Output("level", x.Then(tensor.Mul(), g.Scalar(1)))
	g.Output("wide", x.Then(tensor.Mul(), g.Const(pulse.Floats(gains, len(gains)))))
	g.Output("alarms", x.Then(decision.Segments(decision.TimeBase{Rate: 100}, []string{markup}, decision.SegmentRule{On: 0.5, Off: 0.2})))
	model, err := ops.Compile(g)
	require.NoError(t, err)
	return daemon.Pipeline{Name: markup, Model: model, Inputs: []stream.Input{{Rate: 100}}}
}

// keepSending publishes each subject's payload 20 times a second, until the test ends.
func keepSending(t *testing.T, conn *nats.Conn, payloads map[string][]byte) {
	var sending sync.WaitGroup
	t.Cleanup(sending.Wait)
	ctx := t.Context()
	sending.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			for subject, payload := range payloads {
				assert.NoError(t, conn.Publish(subject, payload))
			}
		}
	})
}

// inked is true once the plot at an index has pixels in the first line's colour, which its grid has not.
func inked(index string) string {
	return `((c) => c.getContext("2d").getImageData(0, 0, c.width, c.height).data.some((blue, i, all) => i % 4 == 2 && blue > all[i - 2] + 100))` +
		`(document.querySelectorAll("#plots canvas")[` + index + `])`
}

func TestInChromium(t *testing.T) {
	b := openTab(t)
	s := serve(t, daemon.Options{
		UI: true, UIToken: secret, Pipelines: []daemon.Pipeline{marked(t), meter()},
		In: []string{"in.a", "in.b"}, Out: []string{"out.a", "out.b"},
	})
	keepSending(t, s.conn, map[string][]byte{
		"in.a.calm":  signal.AppendF32LE(nil, []float32{0.125, 0.125}),
		"in.a.wild":  signal.AppendF32LE(nil, []float32{0, 1, 1, 0, 0.25}),
		"in.b.phone": servicetest.Noise(1, 800),
	})

	b.visit(s.url)
	b.submit("token", "not-the-right-token")
	b.awaitText("connection", "That token is wrong")
	assert.NotContains(t, b.value("document.body.textContent"), "calm")
	b.submit("token", secret)

	t.Log("the first stream is shown unasked, with the model and the latency")
	b.awaitText("connection", "Live")
	b.awaitText("watched", "calm")
	b.awaitText("plots", "now 0.125")
	b.awaitText("model-name", markup)
	b.awaitText("ports", "100 Hz")
	b.await(`/^[\d.]+ ms$/.test(document.querySelector("#load dd").innerText)`)

	t.Log("a click shows another, and its events keep coming")
	b.click(`[...document.querySelectorAll("#streams button")].find((button) => button.innerText == "wild")`)
	b.awaitText("watched", "wild")
	b.awaitText("plots", "now 0.250")
	b.awaitText("events", markup)
	b.await(`document.getElementById("events").rows.length >= 20`)
	b.await(inked("0"))
	b.await(inked("1"))

	t.Log("markup stays text")
	assert.Equal(t, 0.0, b.value(`document.querySelectorAll("img, b").length`))
	assert.Equal(t, "undefined", b.value("typeof window.injected"))

	t.Log("the other pipeline has its own streams, and one can be awaited by its id")
	b.value(`{ const menu = document.getElementById("pipeline"); menu.selectedIndex = 1; menu.dispatchEvent(new Event("change")) }`)
	b.awaitText("watched", "phone")
	assert.Equal(t, "phone", b.value(`document.getElementById("streams").innerText`))
	b.submit("id", "later")
	b.awaitText("watched", "later")
	send(t, s.conn, "in.b", "later", servicetest.Noise(2, 1600), true)
	b.awaitText("stream-note", "has stopped")

	t.Log("a hidden tab lets go of the feed")
	b.awaitOpenFeeds(1)
	var window struct{ WindowID int }
	b.call("Browser.getWindowForTarget", nil, &window)
	for feeds, state := range []string{"minimized", "normal"} {
		b.call("Browser.setWindowBounds", params{"windowId": window.WindowID, "bounds": params{"windowState": state}}, nil)
		b.awaitOpenFeeds(feeds)
	}

	t.Log("it says when the service has gone")
	s.stop()
	b.awaitText("connection", "does not answer")

	assert.Empty(t, b.complaints)
	require.NotEmpty(t, b.requested)
	for _, url := range b.requested {
		assert.True(t, strings.HasPrefix(url, s.url), "it loads %s", url)
		assert.NotContains(t, url, secret)
	}
}
