//go:build unix

package main

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit"
	"github.com/pulsed/pulsed/internal/testkit/browsertest"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
)

func testATourOfTwoPipelines(v visitor) {
	t := v.t
	s, conn := v.serve(gauge(t, "first", markup), gauge(t, "second", "high"), "--ui-token", pageToken)
	v.keepSending(conn, "signal.first.calm", 0.125, 0.125)
	v.keepSending(conn, "signal.first.wild", 0, 1, 1, 0, 0.25)
	v.keepSending(conn, "signal.second.faint", 0, 8e-6, 0, 0)

	t.Log("a token may be pasted with a space")
	v.Visit(s.page)
	v.Type("#token", "not-the-right-token")
	v.Press("Enter")
	v.AwaitText("#connection", "That token is wrong")
	assert.NotContains(t, v.Value("document.body.textContent"), "calm")
	v.Type("#token", pageToken+" ")
	v.Press("Enter")

	t.Log("the first stream is shown unasked, and names the tab")
	v.AwaitText("#connection", "Live")
	v.AwaitText("#plots", "latest 0.125")
	v.AwaitText("#ports", "100 Hz")
	assert.Equal(t, "calm · first · Pulsed", v.Value("document.title"))

	t.Log("the keyboard reaches another, whose markup stays text")
	v.AwaitText(link("wild"), "open")
	v.Click("#id")
	v.Press("Tab", "Tab", "ArrowDown", "Enter")
	v.AwaitText("#watched", "wild")
	v.AwaitText("#events", "start: "+markup)
	v.Await(ink + ".height > 0.8")
	assert.Equal(t, 0.0, v.Value(`document.querySelectorAll("main img, b").length`))

	t.Log("a tiny score lies flat, unless one zooms in")
	v.Value(`{ const menu = document.getElementById("pipeline"); menu.selectedIndex = 1; menu.dispatchEvent(new Event("change")) }`)
	v.AwaitText("#watched", "faint")
	v.Await(ink + ".cover > 0.01 && " + ink + ".height < 0.2")
	v.Click("#plots button")
	v.Await(ink + ".height > 0.8")

	t.Log("a hidden tab lets go of the feed")
	for feeds, hidden := range []string{"true", "false"} {
		v.Value(`Object.defineProperty(document, "hidden", {value: ` + hidden + `, configurable: true}).dispatchEvent(new Event("visibilitychange"))`)
		eventually(t, "hidden is "+hidden, func() bool { _, open := v.Requests(); return len(open) == feeds })
	}
	requested, _ := v.Requests()
	for _, url := range requested {
		assert.True(t, strings.HasPrefix(url, s.page), "it loads %s", url)
		assert.NotContains(t, url, pageToken)
	}
}

func testStreamsInTroubleSaySo(v visitor) {
	t := v.t
	s, conn := v.serve(halving(t, "half"))
	publishFloats(t, conn, "signal.fine", []float32{0, 0})
	publishFloats(t, conn, "signal.nan", []float32{float32(math.NaN())})
	require.NoError(t, conn.PublishMsg(&nats.Msg{Subject: "signal.slow", Header: nats.Header{"Pulse-Format": {"s16le;rate=10"}}, Data: []byte{0, 0}}))
	v.Visit(s.page)
	v.AwaitText("#watched", "fine")
	for id, cause := range map[string]string{"nan": `NaN.*\(input.non_finite\)`, "slow": `10 Hz.*\(input.rate\)`} {
		v.AwaitText(link(id), "failed|refused")
		v.Click(link(id))
		for _, then := range []func(){v.Reload, func() {}} {
			v.AwaitText("#cause", cause)
			v.AwaitText("#events", `\d\d:\d\d:\d\d\s+status\s+(error|refused): .*`+cause)
			assert.Regexp(t, "failed|refused", v.Text("#state"))
			assert.NotContains(t, v.Text("#stream-note"), "waiting")
			then()
		}
	}

	t.Log("on a phone an error leaves room in the log, and a finger finds each control")
	v.Resize(360, 740)
	v.Await(`innerWidth == 360 && document.documentElement.scrollWidth == 360`)
	assert.Less(t, v.Value(`document.querySelector("#events tr").offsetHeight`), 120.0)
	assert.GreaterOrEqual(t, v.Value(`Math.min(...[...document.querySelectorAll("a, button, input, summary")].filter((e) => e.checkVisibility()).map((e) => e.offsetHeight))`), 44.0)

	t.Log("a stream that recovers loses its mark")
	v.watch(s.page, "nan")
	publishFloats(t, conn, "signal.nan", []float32{0, 0})
	v.AwaitText("#state", "open")
	v.AwaitText(link("nan"), "open")
	assert.Empty(t, v.Text("#cause"))
}

func testAFileThatWasSentAtOnceIsAmongTheRecent(v visitor) {
	s, _ := v.serve(halving(v.t, "half"))
	v.command("pub", "--nats", s.nats, "--id=speech", wavAt(v.t, 1000, slices.Concat(make([]float32, 1500), []float32{1, 1, 0, 0})...))
	v.Visit(s.page)
	v.AwaitText(link("speech"), "ended")
	v.AwaitText("#watched", "speech")
	v.AwaitText("#events", `end: request[^]*1\.50 s\s+loud\s+trigger`)
	v.AwaitText("#state", "ended")
}

func (v visitor) requirePeakUnderMark(model, file, time string, flags ...string) {
	s, _ := v.serve(append(flags, model)...)
	v.watch(s.page, "a")
	v.command("pub", "--nats", s.nats, "--id=a", file)
	// After a reload, the plot is the one that the service has kept of the ended stream.
	for _, then := range []func(){v.Reload, func() {}} {
		v.AwaitText("#events", `end: request[^]*`+time+` s\s+wake\s+trigger`)
		v.Await(`((plot) => plot.height > 0.8 && Math.abs(plot.peak - plot.mark) < 0.03)(` + ink + `)`)
		then()
	}
}

func testAScorePeaksUnderItsTrigger(v visitor) {
	model, sound := scratchFile(v.t, "late.yaml", `version: 1
inputs:
  audio: {rate: 1000, audio: true}
stages:
  score: {type: statistics, size: 2000, hop: 80, measures: max}
  wake: {type: triggers, threshold: 0.5, refractory: 5}
outputs: [score, wake]
`), make([]float32, 8000)
	sound[3500] = 1 // The first score comes after two seconds.
	v.requirePeakUnderMark(model, wavAt(v.t, 1000, sound...), "3.52")
}

func testAWakeWordPeaksUnderItsTrigger(v visitor) {
	v.requirePeakUnderMark("openwakeword", testkit.Corpus(v.t, "audio", "wakewords.wav"), "3.52", "--models", testkit.Corpus(v.t, "published"))
}

func testALongMessageCountsOnce(v visitor) {
	t := v.t
	s, conn := v.serve(halving(t, "half"), "--pulse=32")
	v.watch(s.page, "a")
	// The figures pass after a few seconds, so the page notes them.
	v.Value(`new MutationObserver(() => window.figures ||= /p50\s+\d/.test(load.innerText) && load.innerText).observe(load, {childList: true})`)
	publishFloats(t, conn, "signal.a", make([]float32, 1000))
	v.Await("window.figures")
	figures := regexp.MustCompile(`p50\s+(\S+) ms\s+p99\s+\S+ ms\s+Slowest\s+(\S+) ms\s+Messages a second\s+(\S+)`).FindStringSubmatch(v.Value("figures").(string))
	require.NotNil(t, figures)
	assert.Equal(t, figures[2], figures[1], "one message has one latency")
	perSecond, err := strconv.ParseFloat(figures[3], 64)
	require.NoError(t, err)
	assert.True(t, perSecond > 0 && perSecond <= 1, perSecond)
	_, metrics := fetch(t, s.page+"metrics")
	assert.Regexp(t, `pulse_latency_seconds_count\{.*\} 1\n`, metrics)
}

func testASearchCoversEveryStream(v visitor) {
	s, conn := v.serve(gauge(v.t, "calls", "high"))
	for i := range 1100 {
		require.NoError(v.t, conn.Publish(fmt.Sprintf("signal.call-%04d", i), servicetest.F32(0)))
	}
	v.watch(s.page, "call-0000")
	v.AwaitText("#open", "1100 open")
	v.Type("#id", "1043")
	v.AwaitText("#streams", `^call-1043\s+open$`)
	v.Press("Enter")
	v.AwaitText("#watched", "call-1043")
	v.AwaitText("#state", "open")

	v.t.Log("an id that is part of another can still be awaited")
	v.Type("#id", "call-1")
	v.AwaitText("#await", "call-1”")
	v.Click("#await")
	v.AwaitText("#watched", "^call-1$")
	v.AwaitText("#stream-note", "waiting")
}

func testTheDemosLegendHasItsLabels(v visitor) {
	v.Visit(v.start("demo", "--ui", "--http=127.0.0.1:0").page)
	v.AwaitText("#plots", `healthy[^]*imbalance[^]*misalignment[^]*bearing`)
	assert.NotContains(v.t, v.Text("#plots"), "column")
	assert.Equal(v.t, true, v.Value(`document.getElementById("trial").hidden`))
}

func testASensorHasDatesAndSettings(v visitor) {
	t := v.t
	table := scratchFile(t, "limits.csv", "id,alarm.threshold\nline3.pump7,90\n")
	model := hotAlarm(t, "period: 5m, columns: [heat]", "release: 80")
	s, conn := v.serve(model, "--tap=heat", "--in=plant.*.*.heat", "--accept=json", "--settings", table)
	v.Call("Emulation.setTimezoneOverride", browsertest.Params{"timezoneId": "Europe/Berlin"}, nil)
	v.Call("Page.addScriptToEvaluateOnNewDocument", browsertest.Params{"source": `window.written = new Set();
		const { fillText } = CanvasRenderingContext2D.prototype;
		CanvasRenderingContext2D.prototype.fillText = function (text, x, y) { written.add(text); fillText.call(this, text, x, y) }`}, nil)
	v.watch(s.page, "line3.pump7")
	start := time.Date(2026, 1, 15, 7, 0, 0, 0, time.UTC)
	for i, heat := range []int{70, 88, 88, 70, 99, 99, 99} {
		reading := fmt.Appendf(nil, `{"ts":%d,"heat":%d}`, start.Add(time.Duration(i)*5*time.Minute).Unix(), heat)
		require.NoError(t, conn.Publish("plant.line3.pump7.heat", reading))
	}
	v.AwaitText("#events", `^2026-01-15 08:20:00\s+1200.00 s\s+alarm\s+start: hot\s+99.00$`)
	v.AwaitText("#plots", "latest 99")
	v.Await(`written.has("12:00")`)
	v.AwaitText("#settings-note", "^alarm.threshold 90$")

	require.NoError(t, conn.PublishMsg(&nats.Msg{Subject: "plant.line3.pump7.heat", Header: nats.Header{"Pulse-Set": {"alarm.threshold=95"}}}))
	v.Click("summary")
	v.AwaitText("#settings", `alarm.threshold\s+95 \(pipeline: 85\)[^]*alarm.release\s+80`)
}
