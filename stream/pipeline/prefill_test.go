package pipeline

import (
	"crypto/sha256"
	"encoding/binary"
	"hash/crc32"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/pulse"
)

func TestAPrefillGivesResultsFromTheFirstHop(t *testing.T) {
	x := values{4, 8, 12, 16, 20, 24, 28}
	for settings, want := range map[string]values{
		"hop: 1, prefill: 4":             {4, 5, 7, 10, 14, 18, 22},
		"hop: 1, prefill: 4, mute: 2":    {0, 0, 7, 10, 14, 18, 22},
		"hop: 3, prefill: 8":             {7, 10, 22},
		"hop: 3, prefill: 8, mode: step": {7, 10, 22},
		"hop: 4, prefill: 8":             {10},
		"hop: 2, mute: 9":                {0, 0},
	} {
		p := small("", "y: {type: model, file: mean.onnx, window: 4, "+settings+"}").mustLoad(t, Options{})
		got := run(t, p, x, every(1))
		assert.Equal(t, want, got.rows["y"].Floats, settings)
		assert.Equal(t, got, runRestoring(t, p, p, x, 2), settings)
	}
	p := small("rate: 10", "m: {type: model, file: mean.onnx, window: 4, hop: 1, prefill: 0}", "y: {type: triggers}").mustLoad(t, Options{})
	assert.Equal(t, []pulse.Event{{Kind: "trigger", Label: "m", Step: 1, Time: 0.1, Score: 1}}, run(t, p, values{0, 4}, every(1)).events["y"])
	assert.Empty(t, run(t, p, nil, every(1)).events["y"])
}

func TestAPrefillOfNoisePassesThroughTheStagesBefore(t *testing.T) {
	f := small("", "a: {type: apply, function: abs}", "b: {type: scale, offset: 10}", "y: {type: model, file: centre.onnx, window: 2001, hop: 1, prefill_noise: 2}")
	first := run(t, f.mustLoad(t, Options{}), values{1}, every(1)).rows["y"]
	require.Equal(t, []int{1, 2001}, first.Shape)
	// The window holds values from 10 to 12, less their mean.
	assert.InDelta(t, -1, slices.Min(first.Floats), 0.05)
	assert.InDelta(t, 1, slices.Max(first.Floats), 0.05)
	assert.InDelta(t, 0, first.Floats[2000], 0.05)
	assert.Equal(t, first, run(t, f.mustLoad(t, Options{}), values{1}, every(1)).rows["y"], "each load has the same noise")
}

func TestFaultsOfAPrefill(t *testing.T) {
	for stages, want := range map[string]string{
		"y: {type: model, file: centre.onnx, prefill: 1}":                                                                   "y.prefill: found it without window",
		"y: {type: model, file: centre.onnx, window: 4, prefill: 1, prefill_noise: 1}":                                      "found it with prefill",
		"y: {type: model, file: centre.onnx, window: 4, prefill: 1, padded: true}":                                          "y.padded: found it with a prefill",
		"a: {type: frames, size: 1, hop: 9999}; y: {type: model, file: centre.onnx, window: 999, hop: 1, prefill_noise: 1}": "values of noise; expected at most 4194304",
	} {
		_, err := small("", strings.Split(stages, "; ")...).load(t, Options{})
		assert.ErrorContains(t, err, want)
	}
}

// asFirstVersion returns the snapshot of p after some samples, under the hash that the first version gave p.
func asFirstVersion(t *testing.T, p *Pipeline, samples []float32) []byte {
	const hashAt = 8 // Package plan's doc comment has the format.
	s := p.Model.Open(func(pulse.Output) {})
	require.NoError(t, s.Write(samples))
	snapshot, err := s.Snapshot(nil)
	require.NoError(t, err)
	for identity := range pulse.EarlierIdentities(p.Graph) {
		hash := sha256.Sum256([]byte(identity))
		copy(snapshot[hashAt:], hash[:])
		break
	}
	return resealed(snapshot)
}

func resealed(snapshot []byte) []byte {
	body := snapshot[:len(snapshot)-crc32.Size]
	return binary.LittleEndian.AppendUint32(body, crc32.Checksum(body, crc32.MakeTable(crc32.Castagnoli)))
}

// requireGoesOn checks that a stream which began in plain goes on in prefilled as it would have in
// plain, with the same steps, also after a further snapshot.
func requireGoesOn(t *testing.T, plain, prefilled *Pipeline, samples []float32, cut int) {
	t.Helper()
	stored := asFirstVersion(t, plain, samples[:cut])
	continued := func(p *Pipeline) (got results, steps map[int][]int64) {
		got, receive := collect(p)
		steps = map[int][]int64{}
		s := p.Model.Open(func(out pulse.Output) {
			for row := range out.Rows {
				steps[out.Port] = append(steps[out.Port], out.Step+int64(row))
			}
			receive(out)
		})
		require.NoError(t, s.Restore(stored), "at %d", cut)
		require.NoError(t, s.Write(samples[cut:][:1]))
		again, err := s.Snapshot(nil)
		require.NoError(t, err)
		require.NoError(t, s.Restore(again))
		require.NoError(t, s.Write(samples[cut+1:]))
		require.NoError(t, s.Flush())
		return got, steps
	}
	want, wantSteps := continued(plain)
	got, steps := continued(prefilled)
	require.NoError(t, streamtest.Close(want.rows, got.rows), "at %d", cut)
	require.Equal(t, wantSteps, steps, "at %d", cut)
	require.Equal(t, want.events, got.events, "at %d", cut)
}

func TestTheFirstVersionsStreamsResumeWithAPrefill(t *testing.T) {
	f := small("rate: 10",
		"a: {type: model, file: mean.onnx, window: 4, hop: 2}", "b: {type: model, file: mean.onnx, window: 4, hop: 1}", "smooth: {type: fir, taps: [1, 0]}",
		"fired: {type: triggers, from: b, refractory: 2.5}", "spans: {type: segments, from: b, min_duration: 0.3, min_silence: 0.4}", "y: {type: merge, from: [fired, spans]}")
	plain := f.mustLoad(t, Options{Taps: []string{"a", "smooth"}})
	prefilled := f.mustLoad(t, Options{Taps: []string{"a", "smooth"}, Overrides: []string{"a.prefill=0", "b.prefill_noise=0.1", "b.mute=2"}})
	samples := make([]float32, 90)
	for _, at := range []int{20, 36, 60} {
		copy(samples[at:], values{1, 1, 1, 1, 1, 1, 1, 1})
	}
	require.Len(t, run(t, plain, samples, every(1)).events["y"], 8, "three segments, and two triggers")
	for cut := 1; cut < len(samples); cut++ {
		requireGoesOn(t, plain, prefilled, samples, cut)
	}

	s := prefilled.Model.Open(func(pulse.Output) {})
	aged := asFirstVersion(t, plain, samples[:3])
	binary.LittleEndian.PutUint64(aged[40:], 1<<40)
	assert.ErrorIs(t, s.Restore(resealed(aged)), fault.BadSnapshot, "only a young stream may lack rows")

	require.NoError(t, s.Restore(asFirstVersion(t, plain, samples[:30])))
	s.Reset()
	reset, err := s.Snapshot(nil)
	require.NoError(t, err)
	fresh, err := prefilled.Model.Open(func(pulse.Output) {}).Snapshot(nil)
	require.NoError(t, err)
	assert.Equal(t, fresh, reset)
}

func TestOpenWakeWordHearsFromTheStart(t *testing.T) {
	p, word := loadPublished(t, "openwakeword", Options{}), recording(t, "alexa_at_once.wav")
	for _, samples := range [][]float32{word, word[:12000]} {
		got := run(t, p, samples, every(37))
		require.Len(t, got.events["wake"], 1)
		assert.Equal(t, "alexa", got.events["wake"][0].Label)
		assert.Less(t, got.events["wake"][0].Time, 0.75)
		assert.Len(t, got.rows["alexa"].Floats, (len(samples)+1279)/1280)
		assert.Equal(t, make([]float32, 5), got.rows["alexa"].Floats[:5])
		assert.Equal(t, make([]float32, 5), got.rows["hey_mycroft"].Floats[:5])
	}
	assert.Equal(t, values{0}, run(t, p, word[:1], every(1)).rows["alexa"].Floats)
	assert.Empty(t, run(t, p, recording(t, "speech.wav"), every(1280)).events["wake"])
	assert.Empty(t, run(t, p, make([]float32, 48000), every(1280)).events["wake"])
}

// The stream package resumes one that the first version's own program has saved.
func TestOpenWakeWordStreamsOfAnyAgeResume(t *testing.T) {
	text, err := os.ReadFile("origin/builtin/openwakeword.yaml")
	require.NoError(t, err)
	text = regexp.MustCompile(`, (prefill|prefill_noise|mute): [\d.]+`).ReplaceAll(text, nil)
	plain := loadPublished(t, filepath.Join(files{"p.yaml": string(text)}.write(t), "p.yaml"), Options{})
	prefilled, samples := loadPublished(t, "openwakeword", Options{}), recording(t, "wakewords.wav")[:64000]
	require.Len(t, run(t, plain, samples, every(1280)).events["wake"], 1)
	for _, cut := range []int{1, 3000, 12000, 13000, 29000, 31000, 57700} {
		requireGoesOn(t, plain, prefilled, samples, cut)
	}
}
