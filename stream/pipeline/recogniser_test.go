package pipeline

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit"
	"github.com/pulsed/pulsed/ops/dsp"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/signal"
)

// tools/export_recognisers.py writes these.
const smallRecognisers = "testdata/recognisers/"

var recogniserKinds = []string{"zipformer", "lstm", "zipformer2-whisper-ctc", "nemo-ctc", "nemo-transducer"}

// A transcript is what sherpa-onnx found. It shows the start of a word as a space.
type transcript struct {
	Tokens []string
	Times  []float64
}

// An expectation is what the peers make of a small recogniser. Int8Error is onnxruntime's, as a share of the float frames.
type expectation struct {
	Int8Error float64            `json:"int8_error"`
	ByRate    map[int]transcript `json:"by_rate"`
}

func readJSON[T any](t testing.TB, path string) (value T) {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &value))
	return value
}

func readSound(t testing.TB, path string) (samples []float32, rate int) {
	reader, err := signal.Open(path, signal.ReadOptions{})
	require.NoError(t, err)
	defer reader.Close()
	for block := make([]float32, 4096); ; {
		n, err := reader.Read(block)
		samples = append(samples, block[:n]...)
		if err != nil {
			require.ErrorIs(t, err, io.EOF)
			return samples, int(reader.Rate)
		}
	}
}

func smallSound(t testing.TB) []float32 {
	samples, _ := readSound(t, smallRecognisers+"sound.wav")
	return samples
}

func loadModel(t testing.TB, ref string, opts Options) *Pipeline {
	t.Helper()
	p, err := Load(t.Context(), ref, opts)
	require.NoError(t, err)
	return p
}

// hear streams sound at its own rate, in packets of 20 ms.
func hear(t testing.TB, p *Pipeline, samples []float32, rate int) results {
	t.Helper()
	r, receive := collect(p)
	s, err := p.Open(signal.Format{Encoding: signal.F32LE, Rate: rate}, receive)
	require.NoError(t, err)
	for packet := range slices.Chunk(samples, rate/50) {
		require.NoError(t, s.WriteFrames(packet))
	}
	require.NoError(t, s.Flush())
	return r
}

func assertTranscript(t testing.TB, want transcript, p *Pipeline, samples []float32, rate int) {
	t.Helper()
	var expected, got []string
	for i, token := range want.Tokens {
		expected = append(expected, fmt.Sprintf("%s@%.3f", strings.ReplaceAll(token, " ", "▁"), min(want.Times[i], float64(len(samples))/float64(rate))))
	}
	for _, e := range hear(t, p, samples, rate).events["tokens"] {
		got = append(got, fmt.Sprintf("%s@%.3f", e.Label, e.Time))
	}
	require.NotEmpty(t, expected)
	assert.Equal(t, strings.Join(expected, " "), strings.Join(got, " "))
}

func TestEveryKindGivesSherpaOnnxsTokens(t *testing.T) {
	for _, kind := range recogniserKinds {
		t.Run(kind, func(t *testing.T) {
			p := loadModel(t, smallRecognisers+kind, Options{})
			for rate, want := range readJSON[expectation](t, smallRecognisers+kind+"/expected.json").ByRate {
				assertTranscript(t, want, p, smallSound(t), rate)
			}
		})
	}
}

func TestCorpusRecognisersGiveSherpaOnnxsTokens(t *testing.T) {
	paths, err := filepath.Glob(testkit.Corpus(t, "recognisers", "*", "expected.json"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(filepath.Base(filepath.Dir(path)), func(t *testing.T) {
			want := readJSON[struct {
				transcript
				Audio string
			}](t, path)
			samples, rate := readSound(t, testkit.Corpus(t, "audio", want.Audio))
			assertTranscript(t, want.transcript, loadModel(t, filepath.Dir(path), Options{Weights: "float"}), samples, rate)
		})
	}
}

func TestTrainedRecogniserGivesSherpaOnnxsTokens(t *testing.T) {
	p := loadModel(t, testkit.Corpus(t, "recognisers", "zipformer-trained"), Options{Weights: "float"})
	for name, want := range readJSON[map[string]transcript](t, testkit.Corpus(t, "speech", "clips.json")) {
		if testing.Short() && name != "read_0880.wav" && name != "phone_conf_invalid.wav" {
			continue
		}
		t.Run(name, func(t *testing.T) {
			samples, rate := readSound(t, testkit.Corpus(t, "speech", name))
			assertTranscript(t, want, p, samples, rate)
		})
	}
}

func TestFilterBankEqualsTheCorpus(t *testing.T) {
	want, err := signal.ReadNPZ(testkit.Corpus(t, "speech", "fbank.npz"))
	require.NoError(t, err)
	samples, _ := readSound(t, testkit.Corpus(t, "speech", "read_0880.wav"))
	for form, stage := range map[string]string{"centred": "y: {type: fbank}", "snipped": "y: {type: fbank, snip_edges: true}"} {
		p := small("rate: 16000, audio: true", stage).mustLoad(t, Options{})
		assertRows(t, want[form].Floats, run(t, p, samples, every(999)).rows["y"])
	}
}

// Random weights give no words to compare, so int8 is held to about onnxruntime's distance from the float frames.
func TestInt8EncodersStayNearTheFloatOnes(t *testing.T) {
	for _, kind := range recogniserKinds {
		var frames [2][]float32
		for i, weights := range []string{"float", "int8"} {
			r := hear(t, loadModel(t, smallRecognisers+kind, Options{Weights: weights, Taps: []string{"encoder"}}), smallSound(t), speechRate)
			assert.NotEmpty(t, r.events["tokens"], kind)
			frames[i] = r.rows["encoder"].Floats
		}
		require.Len(t, frames[1], len(frames[0]))
		var miss, size float64
		for i, value := range frames[0] {
			miss, size = miss+math.Pow(float64(value-frames[1][i]), 2), size+math.Pow(float64(value), 2)
		}
		assert.Positive(t, miss, "%s ran its float file", kind)
		assert.Less(t, math.Sqrt(miss/size), 1.25*readJSON[expectation](t, smallRecognisers+kind+"/expected.json").Int8Error, kind)
	}
}

func TestRecognisersRepeatAcrossCutsAndSnapshots(t *testing.T) {
	for _, kind := range recogniserKinds {
		p := loadModel(t, smallRecognisers+kind, Options{})
		assert.Equal(t, run(t, p, smallSound(t), every(1<<20)).events, runRestoring(t, p, p, smallSound(t), 1237).events, kind)
	}
}

func TestRecognisersTakeInputOfAnyLength(t *testing.T) {
	for _, kind := range recogniserKinds {
		p := loadModel(t, smallRecognisers+kind, Options{})
		assert.Empty(t, hear(t, p, nil, speechRate).events, kind)
		for _, length := range []int{1, 79, 80, 399, 3000} {
			for _, e := range hear(t, p, smallSound(t)[:length], speechRate).events["tokens"] {
				assert.LessOrEqual(t, e.Time, float64(length)/speechRate, kind)
			}
		}
	}
}

func TestTailIsSherpaOnnxsUnlessThatCouldLoseAWord(t *testing.T) {
	assert.InDelta(t, 0.99, (&encoderLayout{window: 121, hop: 112, style: dsp.NeMoStyle}).tailSeconds(), 0)
	assert.InDelta(t, 2.24, (&encoderLayout{window: 233, hop: 224, style: dsp.NeMoStyle}).tailSeconds(), 0)
	assert.InDelta(t, 1.41, (&encoderLayout{window: 141, hop: 128, style: dsp.KaldiStyle}).tailSeconds(), 0)

	samples, rate := readSound(t, testkit.Corpus(t, "speech", "phone_auth_incorrect.wav"))
	p := loadModel(t, testkit.Corpus(t, "recognisers", "nemo-transducer"), Options{})
	assert.Len(t, hear(t, p, samples, rate).events["tokens"], 22, "as sherpa-onnx has; one more step would give 25")
}

func finals(events []pulse.Event) (text string) {
	for _, e := range events {
		if e.Kind == "final" {
			text += " " + e.Label
		}
	}
	return strings.TrimSpace(text)
}

// withStages returns the draft of a recogniser, with stages ahead of its own.
func withStages(t testing.TB, folder, stages string) files {
	absolute, err := filepath.Abs(folder)
	require.NoError(t, err)
	text, err := Draft(t.Context(), absolute, "/nowhere/near/it", Options{}, Hints{})
	require.NoError(t, err)
	return files{"p.yaml": strings.Replace(string(text), "stages:\n", "stages:\n"+stages, 1)}
}

func TestDenoiserOrVoiceDetectorGoesAhead(t *testing.T) {
	if testing.Short() {
		t.Skip("it loads five models")
	}
	samples, rate := readSound(t, testkit.Corpus(t, "speech", "read_0930.wav"))
	folder, published := testkit.Corpus(t, "recognisers", "zipformer-trained"), testkit.Corpus(t, "published")
	want := hear(t, loadModel(t, folder, Options{}), samples, rate)
	for _, stages := range []string{
		"  spectrum: {type: stft, size: 512, hop: 256, centred: true, taper: sqrt-hann}\n" +
			"  enhanced: {type: model, file: " + published + "/gtcrn/gtcrn.onnx, carry: {conv_cache_out: conv_cache, tra_cache_out: tra_cache, inter_cache_out: inter_cache}}\n" +
			"  clean: {type: istft, size: 512, hop: 256, centred: true, taper: sqrt-hann}\n",
		"  speech: {type: model, file: " + published + "/silero-vad/silero_vad.onnx, window: 576, hop: 512, padded: true, axes: {input: 1}, set: {sr: 16000}, carry: {stateN: state}}\n" +
			"  voice: {type: gate, from: [audio, speech]}\n",
	} {
		got := hear(t, withStages(t, folder, stages).mustLoad(t, Options{}), samples, rate)
		assert.Equal(t, finals(want.events["captions"]), finals(got.events["captions"]))
		assert.InDelta(t, want.events["tokens"][0].Time, got.events["tokens"][0].Time, 0.1)
	}
}
