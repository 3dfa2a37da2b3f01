package pipeline

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit"
	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/stream/models"
	"github.com/pulsed/pulsed/stream/pipeline/origin"
	"github.com/pulsed/pulsed/stream/signal"
)

func loadPublished(t testing.TB, name string, opts Options) *Pipeline {
	opts.Store = models.Store{Dir: testkit.Corpus(t, "published"), Cache: t.TempDir(), Offline: true}
	p, err := Load(t.Context(), name, opts)
	require.NoError(t, err)
	return p
}

func recording(t testing.TB, name string) (samples []float32) {
	reader, err := signal.Open(testkit.Corpus(t, "audio", name), signal.ReadOptions{})
	require.NoError(t, err)
	defer reader.Close()
	for block := make([]float32, 4096); ; {
		n, err := reader.Read(block)
		samples = append(samples, block[:n]...)
		if err != nil {
			require.ErrorIs(t, err, io.EOF)
			return samples
		}
	}
}

// prefilledRows counts the rows of openwakeword's outputs that come before the corpus's, which are of full windows.
var prefilledRows = map[string]int{"embedding": 9, "alexa": 24, "hey_mycroft": 24}

func rowsFrom(x *pulse.Tensor, first int) *pulse.Tensor {
	return pulse.Floats(x.Floats[first*x.Len()/x.Shape[0]:], append([]int{x.Shape[0] - first}, x.Shape[1:]...)...)
}

func TestBuiltinsMatchTheirAuthors(t *testing.T) {
	for _, c := range []struct {
		name, folder, recording string
		taps                    []string
		expected                map[string]string // the array for each output
	}{
		{"silero-vad", "silero-vad", "speech.wav", nil, map[string]string{"speech": "speech"}},
		{"silero-vad-8k", "silero-vad", "speech_8k_ulaw.wav", nil, map[string]string{"speech": "speech_8k"}},
		{"dtln", "dtln", "noisy.wav", nil, map[string]string{"audio": "audio"}},
		{"gtcrn", "gtcrn", "noisy.wav", nil, map[string]string{"audio": "audio"}},
		{"openwakeword", "openwakeword", "wakewords.wav", []string{"mel", "embedding"},
			map[string]string{"mel": "mel", "embedding": "embedding", "alexa": "alexa", "hey_mycroft": "hey_mycroft"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			p, samples := loadPublished(t, c.name, Options{Taps: c.taps}), recording(t, c.recording)
			arrays, err := signal.ReadNPZ(testkit.Corpus(t, "published", c.folder, "expected.npz"))
			require.NoError(t, err)
			got := run(t, p, samples, every(p.Model.Hop()))
			require.Len(t, got.rows, len(c.expected))
			for output, array := range c.expected {
				rows := rowsFrom(got.rows[output], prefilledRows[output])
				assert.NoError(t, streamtest.Close(streamtest.Tensors{output: arrays[array]}, streamtest.Tensors{output: rows}))
				t.Logf("%s: %v, worst error %.2g", output, rows.Shape, worstError(arrays[array], rows))
			}
			random := rand.New(rand.NewPCG(1, 2))
			assert.True(t, assert.ObjectsAreEqual(got, run(t, p, samples, func() int { return 1 + random.IntN(1<<random.IntN(15)) })), "other cuts give other results")
			assert.True(t, assert.ObjectsAreEqual(got, runRestoring(t, p, loadPublished(t, c.name, Options{Taps: c.taps}), samples, 9973)), "snapshots change the results")

			s, hop := p.Model.Open(func(pulse.Output) {}), p.Model.Hop()
			require.NoError(t, s.Write(samples[:40*hop]))
			at := 40 * hop
			assert.Zero(t, testing.AllocsPerRun(50, func() {
				_ = s.Write(samples[at : at+hop])
				at += hop
			}))
		})
	}
}

func TestEachWakeWordFiresOnce(t *testing.T) {
	p, samples := loadPublished(t, "openwakeword", Options{}), recording(t, "wakewords.wav")
	expected, err := signal.ReadNPZ(testkit.Corpus(t, "published", "openwakeword", "expected.npz"))
	require.NoError(t, err)
	events := run(t, p, samples, every(1280)).events["wake"]
	t.Logf("%+v", events)
	var labels []string
	for _, event := range events {
		labels = append(labels, event.Label)
		scores := expected[event.Label].Floats
		assert.Equal(t, slices.IndexFunc(scores, func(score float32) bool { return score >= 0.5 }), int(event.Step)-prefilledRows[event.Label])
		assert.InDelta(t, 0.08*float64(event.Step), event.Time, 1e-9)
	}
	assert.ElementsMatch(t, []string{"alexa", "hey_mycroft"}, labels)
	assert.Equal(t, events, run(t, p, samples, every(1)).events["wake"])
}

func TestTheEmbeddingModelRunsIncrementally(t *testing.T) {
	var work float64
	for _, step := range (*plan.Model)(loadPublished(t, "openwakeword", Options{}).Model).Steps() {
		if strings.HasPrefix(step.Node, "embedding/") {
			work += step.Work
		}
	}
	assert.InDelta(t, 5.6e6, work, 0.3e6, "multiply-adds per hop; whole windows take 42 million")
}

func TestDraftsOfExportedModelsGiveTheirWholeSequenceOutput(t *testing.T) {
	for _, name := range []string{"crn", "dscnn", "gru_denoiser", "local_attention", "logmel", "lstm_sensor", "marblenet", "seanet", "tasnet", "tcn", "unet1d", "wavenet"} {
		t.Run(name, func(t *testing.T) {
			model := testkit.Corpus(t, "exported", name, "model.onnx")
			bare, err := Load(t.Context(), model, Options{})
			require.NoError(t, err)
			inputs, err := signal.ReadNPZ(testkit.Corpus(t, "exported", name, "input.npz"))
			require.NoError(t, err)
			expected, err := signal.ReadNPZ(testkit.Corpus(t, "exported", name, "expected.npz"))
			require.NoError(t, err)
			timeMajor := func(x *pulse.Tensor, port pulse.Port) []float32 {
				return pulse.NewGraph().Const(x).Then(tensor.MoveAxis(port.Axis, 0)).Value.Floats
			}
			in := bare.Model.Inputs()[0]
			got := run(t, loadDraft(t, model, Options{}), timeMajor(inputs[in.Name], in), every(37))
			for _, port := range bare.Model.Outputs() {
				assertRows(t, timeMajor(expected[port.Name], port), got.rows[port.Name])
			}
		})
	}
}

func BenchmarkBuiltins(b *testing.B) {
	for _, name := range origin.Builtins() {
		b.Run(name, func(b *testing.B) {
			p, samples := loadPublished(b, name, Options{}), recording(b, "noisy.wav")
			s, hop := p.Model.Open(func(pulse.Output) {}), p.Model.Hop()
			for i := 0; b.Loop(); i = (i + 1) % (len(samples) / hop) {
				_ = s.Write(samples[i*hop:][:hop])
			}
		})
	}
}

// Users' saved streams name a built-in's hash and state. Change either only with a test that resumes those.
func TestBuiltinsKeepTheirSnapshotLayout(t *testing.T) {
	for name, want := range map[string]string{
		"silero-vad": "22fba558", "silero-vad-8k": "808d6c55", "dtln": "4f3cc42f", "gtcrn": "918ed98a", "openwakeword": "44a29af9",
		"microwakeword": "5371092c",
	} {
		const entriesAt = 49 // Package plan's doc comment has the format.
		s := loadPublished(t, name, Options{}).Model.Open(func(pulse.Output) {})
		require.NoError(t, s.Write(make([]float32, 48000)))
		snapshot, err := s.Snapshot(nil)
		require.NoError(t, err)
		var layout []string
		for rest := snapshot[entriesAt : len(snapshot)-crc32.Size]; len(rest) > 0; {
			wordsAt := 8 + int(binary.LittleEndian.Uint32(rest))
			layout, rest = append(layout, string(rest[:wordsAt])), rest[wordsAt+4*int(binary.LittleEndian.Uint32(rest[wordsAt-4:])):]
		}
		slices.Sort(layout)
		got := crc32.ChecksumIEEE(append(snapshot[:entriesAt], strings.Join(layout, "")...))
		assert.Equal(t, want, fmt.Sprintf("%08x", got), name)
	}
}
