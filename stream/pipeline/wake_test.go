package pipeline

import (
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit"
	"github.com/pulsed/pulsed/internal/testkit/onnxtest"
	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/models"
	"github.com/pulsed/pulsed/stream/signal"
)

func labelsAndSteps(events []pulse.Event) (heard [][2]any) {
	for _, e := range events {
		heard = append(heard, [2]any{e.Label, int(e.Step)})
	}
	return heard
}

func TestMicroWakeWordGivesItsAuthorsScoresAndFiresOnce(t *testing.T) {
	p, samples := loadPublished(t, "microwakeword", Options{Taps: []string{"features"}}), recording(t, "wakewords.wav")
	want, err := signal.ReadNPZ(testkit.Corpus(t, "published", "microwakeword", "expected.npz"))
	require.NoError(t, err)
	got := run(t, p, samples, every(160))
	require.Len(t, want, 5)
	require.NoError(t, streamtest.Identical(want, got.rows))
	require.Equal(t, [][2]any{{"alexa", 124}, {"hey_mycroft", 356}}, labelsAndSteps(got.events["wake"]))
	assert.True(t, assert.ObjectsAreEqual(got, runRestoring(t, p, p, samples, 9973)), "snapshots change the results")

	s := p.Model.Open(func(pulse.Output) {})
	assert.Zero(t, testing.AllocsPerRun(20, func() { _ = s.Write(samples[:1000]) }))

	alone := run(t, loadPublished(t, "microwakeword/hey_mycroft.json", Options{}), samples, every(4000))
	require.NoError(t, streamtest.Identical(alone.rows, want))
	require.Equal(t, got.events["wake"][1:], alone.events["wake"])
}

func TestMicroWakeWordHearsAStreamThatBeginsWithTheWord(t *testing.T) {
	got := run(t, loadPublished(t, "microwakeword", Options{}), recording(t, "alexa_at_once.wav"), every(160))
	require.Equal(t, [][2]any{{"alexa", 23}}, labelsAndSteps(got.events["wake"]))
}

// loudnessModel stands in for a wake word's: its score is high for a moment after a sound begins.
func loudnessModel(frames, bands int) string {
	m := &onnxtest.Model{Opset: 13}
	mean := m.Op("ReduceMean", onnxtest.Attrs{"axes": []int{1, 2}}, m.Input("features", 1, frames, bands))
	m.Output("score", m.Op("Mul", nil, mean, m.Float(1.0/20)))
	return string(m.Bytes())
}

const (
	manifestVersion1 = `{"type": "micro", "wake_word": "Hey, Ünit 7!", "model": "./loud.onnx", "version": 1,
"micro": {"probability_cutoff": 0.5, "sliding_window_average_size": 3}}`
	manifestVersion2 = `{"type": "micro", "wake_word": "Wake", "model": "loud.onnx", "version": 2, "trainer": {"own": [1]},
"micro": {"probability_cutoff": 0.5, "sliding_window_size": 2, "feature_step_size": 10, "tensor_arena_size": 30000}}`
)

// bursts returns six seconds of silence, with a fifth of a second of noise from each of the times.
func bursts(times ...float64) []float32 {
	samples, r := make([]float32, 6*16000), rand.New(rand.NewPCG(1, 2))
	for _, time := range times {
		copy(samples[int(time*16000):], streamtest.Random(r, 0.1, 3200).Floats)
	}
	return samples
}

func TestAManifestRunsAsAModel(t *testing.T) {
	sound := bursts(0.3, 1.5, 3, 3.6, 5.6)
	for _, c := range []struct {
		manifest, name string
		frames         int
		rate           float64
		heard          []float64
	}{
		{manifestVersion1, "hey_ünit_7", 1, 50, []float64{0.3, 3, 5.6}},
		{manifestVersion2, "wake_word", 3, 100.0 / 3, []float64{0.3, 1.5, 3, 5.6}},
	} {
		f := files{"word.json": c.manifest, "loud.onnx": loudnessModel(c.frames, 40)}
		folder, elsewhere := f.write(t), t.TempDir()
		server := httptest.NewServer(http.FileServer(http.Dir(folder)))
		defer server.Close()
		draft, err := Draft(t.Context(), filepath.Join(folder, "word.json"), elsewhere, Options{}, Hints{})
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(elsewhere, "p.yaml"), draft, 0o644))
		for ref, opts := range map[string]Options{
			filepath.Join(folder, "word.json"): {},
			filepath.Join(elsewhere, "p.yaml"): {},
			server.URL + "/word.json":          {Store: models.Store{Cache: t.TempDir()}},
			"in/word.json":                     {FS: fstest.MapFS{"in/word.json": {Data: []byte(c.manifest)}, "in/loud.onnx": {Data: []byte(f["loud.onnx"])}}},
		} {
			p, err := Load(t.Context(), ref, opts)
			require.NoError(t, err, ref)
			require.Equal(t, c.name, p.Model.Outputs()[0].Name)
			require.InDelta(t, c.rate, p.Outputs[0].Rate, 1e-9)
			events := run(t, p, sound, every(1000)).events["wake"]
			require.Len(t, events, len(c.heard), "%s: %+v", ref, events)
			for i, e := range events {
				assert.Equal(t, c.name, e.Label)
				assert.InDelta(t, c.heard[i]+0.06, e.Time, 0.06)
			}
		}
	}
}

func TestAFaultyManifestNamesItsFault(t *testing.T) {
	for want, change := range map[string][2]string{
		"2:33: manifest.micro.probability_cutoff: found 97; expected a number from 0 to 1": {"0.5", "97"},
		"manifest.micro: found no key sliding_window_size":                                 {"window_size", "window_average_size"},
		"sliding_window_size: found 0; expected a whole number from 1 to 64":               {`size": 2`, `size": 0`},
		"feature_step_size: found 12.5":                                                    {"10", "12.5"},
		"manifest.version: found 3; expected a whole number from 1 to 2":                   {`n": 2`, `n": 3`},
		"manifest.type: found":                {`"micro",`, `"open",`},
		"found no key micro":                  {`"micro":`, `"mikro":`},
		"found no key wake_word":              {"wake_word", "word"},
		"manifest.model: ":                    {"loud", "missing"},
		"expected one input of [1 frames 40]": {"loud", "narrow"},
	} {
		f := files{"word.json": strings.Replace(manifestVersion2, change[0], change[1], 1), "loud.onnx": loudnessModel(3, 40), "narrow.onnx": loudnessModel(3, 32)}
		_, err := Load(t.Context(), filepath.Join(f.write(t), "word.json"), Options{})
		assert.ErrorContains(t, err, want)
	}
}

func TestWakeWordsTakeTheirSettingsFromManifestsUnlessGiven(t *testing.T) {
	load := func(keys string) (*Pipeline, error) {
		f := small("rate: 10, channels: 2", "y: {type: wake_words, labels: [a, b]"+keys+"}")
		f["1.json"], f["2.json"] = manifestVersion1, strings.Replace(manifestVersion2, "0.5", "0.75", 1)
		return f.load(t, Options{})
	}
	hashes := map[[32]byte]bool{}
	for keys, want := range map[string][2]string{
		", manifests: [1.json, 2.json]":              {"[0.5,0.75]", "[3,2]"},
		", manifests: [1.json, 2.json], cutoff: 0.9": {"[0.9]", "[3,2]"},
		", cutoff: [0.1, 0.2]":                       {"[0.1,0.2]", "[1]"},
	} {
		p, err := load(keys)
		require.NoError(t, err)
		assert.Equal(t, want, [2]string{p.Model.Settings()["y.cutoff"], p.Model.Settings()["y.window"]})
		hashes[p.Model.Hash()] = true
	}
	assert.Len(t, hashes, 1, "snapshots must outlast a change of settings")
	for keys, want := range map[string]string{
		"":                                 "found neither cutoff nor manifests",
		", manifests: 1.json":              "y.manifests: found 1; expected one for each of the 2 scores",
		", cutoff: 0.5, window: [1, 2, 3]": "y.window: found 3",
		", manifests: [1.json, p.yaml]":    "found no key micro",
	} {
		_, err := load(keys)
		require.ErrorIs(t, err, fault.BadPipeline)
		assert.ErrorContains(t, err, want)
	}
}
