//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/convert"
	"github.com/pulsed/pulsed/stream/signal"
	"github.com/pulsed/pulsed/stream/wire"
)

func (v visitor) try(model string) shown {
	s := v.start("demo", model, "--http=127.0.0.1:0")
	v.Visit(s.page)
	v.AwaitText("#trial", "drop a")
	return s
}

// speak plays sound into the microphone, and returns the WAV file of what the page sent.
func (v visitor) speak(s shown, sound []float32, rate int) string {
	t := v.t
	wav, err := signal.Create(v.microphone, signal.WriteOptions{Rate: float64(rate), Encoding: signal.S16LE})
	require.NoError(t, err)
	require.NoError(t, wav.Write(sound))
	require.NoError(t, wav.Commit())
	conn := servicetest.Connect(t, s.nats)
	inputs, err := conn.SubscribeSync("signal.>")
	require.NoError(t, err)
	require.NoError(t, conn.Flush())

	v.Click("#microphone")
	var format signal.Format
	var sent []float32
	for stopped, ended := false, false; !ended; {
		msg, err := inputs.NextMsg(servicetest.Patience / 2)
		require.NoError(t, err, v.Text("#trial"))
		m := wire.DecodeInput("signal", msg)
		if m.Query {
			continue
		}
		format, err = signal.ParseFormat(m.Format)
		require.NoError(t, err)
		sent, ended = append(sent, servicetest.Decode(format.Encoding, m.Data)...), m.End
		// The sound may start a little late.
		if !stopped && float64(len(sent))/float64(format.Rate) > float64(len(sound))/float64(rate)+0.5 {
			v.AwaitText("#captions p", `\S`) // while the microphone is still open
			v.Click("#microphone")
			stopped = true
		}
	}
	v.AwaitText("#trial-note", "Heard")
	v.AwaitText("#state", "ended")
	require.Greater(t, slices.Max(sent), slices.Max(sound)/2, "the page sends what it hears")
	return wavAt(t, float64(format.Rate), sent...)
}

func (v visitor) finals() (captions []string) {
	for _, text := range v.Value(`[...document.querySelectorAll("#captions p")].map((p) => p.className + " " + p.lastChild.textContent)`).([]any) {
		captions = append(captions, text.(string))
	}
	return captions
}

func (v visitor) finalsOfRun(model, file string) (captions []string) {
	for line := range strings.Lines(v.command("run", model, file, "--to=jsonl")) {
		var event pulse.Event
		require.NoError(v.t, json.Unmarshal([]byte(line), &event))
		if event.Kind == "final" && event.Label != "" {
			captions = append(captions, "final "+event.Label)
		}
	}
	require.NotEmpty(v.t, captions)
	return captions
}

// The made recogniser's weights are random, so any shift of the sound changes its words. Its captions
// are therefore held to the recording as the browser's microphone delivered it.
func testTheMicrophoneGivesTheCaptionsOfRun(v visitor) {
	t, model := v.t, v.t.TempDir()
	require.NoError(t, os.CopyFS(model, os.DirFS(madeRecogniser)))
	tokens := strings.Split(strings.TrimSpace(textOf(t, filepath.Join(model, "tokens.txt"))), "\n")
	for i := 3; tokens[i][0] != '#'; i++ {
		tokens[i] = fmt.Sprintf("▁%s%d %d", markup, i, i)
	}
	require.NoError(t, os.WriteFile(filepath.Join(model, "tokens.txt"), []byte(strings.Join(tokens, "\n")), 0o600))
	sound := servicetest.Decode(signal.MuLaw, babble(0))[:3*phoneRate/2]
	sent := v.speak(v.try(model), sound, phoneRate)
	assert.Equal(t, v.finalsOfRun(model, sent), v.finals())
	assert.Contains(t, v.Text("#captions"), markup)
	assert.Equal(t, 0.0, v.Value(`document.querySelectorAll("main img, b").length`))
	assert.Equal(t, "undefined", v.Value("typeof window.injected"))

	t.Log("a dropped file is a stream of its own")
	file := wavAt(t, phoneRate, sound...)
	v.Drop(file)
	v.AwaitText("#watched", "take-2")
	v.AwaitText("#events", "end: request")
	assert.Equal(t, v.finalsOfRun(model, file), v.finals())

	t.Log("Stop closes the microphone, though the service does not answer")
	v.AwaitText("#trial-note", "Ran")
	v.Value(`{ const { mediaDevices: devices } = navigator, usual = devices.getUserMedia.bind(devices);
		devices.getUserMedia = async (wishes) => (window.opened = await usual(wishes)); window.fetch = () => new Promise(() => {}) }`)
	v.Click("#microphone")
	v.AwaitText("#microphone", "Stop")
	v.Click("#microphone")
	v.Await(`opened.getTracks()[0].readyState == "ended"`)
}

func testTheMicrophoneIsUnderstood(v visitor) {
	const rate, takes = 44100, 5 // At the rate of Chromium's microphone, its own resampler stays out.
	t, model := v.t, testkit.Corpus(v.t, "recognisers", "zipformer-trained")
	_, samples, _ := strings.Cut(textOf(t, testkit.Corpus(t, "speech", "read_0880.wav")), "data")
	resampler, err := convert.New(convert.Source{Rate: signal.NewRate(16000, 1), Channels: 1}, convert.Target{Rate: signal.NewRate(rate, 1), Width: 1, Audio: true})
	require.NoError(t, err)
	sound, err := resampler.Append(make([]float32, rate/2), servicetest.Decode(signal.S16LE, []byte(samples[4:])))
	require.NoError(t, err)
	s, want := v.try(model), v.finalsOfRun(model, wavAt(t, rate, sound...))
	// A browser that is starved of the processor drops some of the microphone's sound.
	for take := 0; take < takes && !slices.Equal(want, v.finals()); take++ {
		v.speak(s, sound, rate)
	}
	assert.Equal(t, want, v.finals())
}

func testADroppedFileIsPlayedBack(v visitor) {
	t := v.t
	v.try(scratchFile(t, "quieter.yaml", "version: 1\ninputs:\n  audio: {rate: 16000, audio: true}\nstages:\n  quiet: {type: scale, factor: 0.5}\noutputs: [quiet]\n"))
	v.Drop(scratchFile(t, "notes.wav", "This is no sound."))
	v.AwaitText("#trial-note.problem", `notes\.wav`)

	v.Drop(wavAt(t, 16000))
	v.AwaitText("#trial-note.problem", "^Ran .*, but the signal is empty")

	v.Value(`URL.createObjectURL = ((usual) => (blob) => usual(window.played = blob))(URL.createObjectURL)`)
	sound := sineAt(16000, 8000)
	v.Drop(wavAt(t, 16000, sound...))
	v.Await(`document.getElementById("result").checkVisibility() && document.getElementById("result").duration == 0.5`)
	played := v.Value(`played.arrayBuffer().then((wav) => new OfflineAudioContext(1, 1, 16000).decodeAudioData(wav)).then((sound) => [...sound.getChannelData(0)])`).([]any)
	require.Len(t, played, len(sound))
	for i, sample := range played {
		require.Equal(t, sound[i]/2, float32(sample.(float64)))
	}
	v.Await(ink + ".cover > 0.8")

	t.Log("the browser decodes what the service does not")
	v.Drop(scratchFile(t, "renamed.mp3", textOf(t, wavAt(t, 8000, sineAt(8000, 2000)...))))
	v.Await(`document.getElementById("result").duration == 0.25`)
}

func testADroppedTableGivesItsEvents(v visitor) {
	model := hotAlarm(v.t, "period: 5m, columns: [heat]", "")
	s := v.try(model)
	assert.NotContains(v.t, v.Text("#trial"), "microphone")
	lines := inLayout("2006-01-02 15:04", ",3,")
	v.Drop(fileOf(v.t, "day.csv", "time,load,heat", lines))
	v.AwaitText("#events", `end: request[^]*37200.00 s\s+alarm\s+end: hot[^]*30000.00 s\s+alarm\s+start: hot`)

	v.t.Log("the first take of a restarted demo has the same id, and nothing else of the last")
	s.stop(syscall.SIGTERM).succeeds()
	v.AwaitText("#connection", "stopped")
	v.start("demo", model, "--http="+strings.TrimSuffix(strings.TrimPrefix(s.page, "http://"), "/"))
	v.AwaitText("#connection", "Live")
	v.Drop(fileOf(v.t, "night.csv", "time,load,heat", slices.Concat(lines[:10], []string{",3,70"}, lines[10:12])))
	v.AwaitText("#trial-note", "^Ran night.csv, but .*line 12.* left out")
	v.AwaitText("#events", `^[^\n]*end: request\s*$`)
	assert.Equal(v.t, "take-1", v.Text("#watched"))
}

func testOnlyThePageItselfFeedsAStream(v visitor) {
	t, model := v.t, halving(v.t, "half")
	s := v.start("demo", model, "--http=127.0.0.1:0")
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<p id=other>another site") }))
	defer other.Close()
	v.Visit(other.URL)
	v.AwaitText("#other", "another site")
	v.Value(fmt.Sprintf(`fetch(%q, {method: "POST", mode: "no-cors"}).catch(() => {})`, s.page+"trial/"))
	post := func(url string, headers ...string) int {
		request, err := http.NewRequest(http.MethodPost, url, nil)
		require.NoError(t, err)
		for header := range slices.Chunk(headers, 2) {
			request.Header.Set(header[0], header[1])
		}
		request.Host = request.Header.Get("Host")
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		return response.StatusCode
	}
	assert.Equal(t, http.StatusForbidden, post(s.page+"trial/", "Origin", other.URL), "an older browser")
	assert.Equal(t, http.StatusForbidden, post(s.page+"trial/", "Host", "rebound.example"))

	v.Visit(s.page)
	v.AwaitText("#trial", "drop a")
	assert.Equal(t, "take-1", v.Value(`fetch("trial/", {method: "POST"}).then((r) => r.json()).then((take) => take.stream)`), "none came before")
	assert.Equal(t, http.StatusNotFound, post(s.page+"trial/take-1/samples?rate=1000"), "an id is no key")

	guarded := v.start("demo", model, "--http=127.0.0.1:0", "--ui-token", pageToken)
	assert.Equal(t, http.StatusUnauthorized, post(guarded.page+"trial/"))
	served, _ := v.serve(model)
	assert.Equal(t, http.StatusMethodNotAllowed, post(served.page+"trial/"))
}
