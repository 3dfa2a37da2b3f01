package pipeline

import (
	"encoding/json"
	"math"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit"
	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/pulse"
)

func segmentsOf(t *testing.T, events []pulse.Event) (segments [][2]float64) {
	require.Zero(t, len(events)%2)
	for i := 0; i < len(events); i += 2 {
		require.Equal(t, "start end", events[i].Kind+" "+events[i+1].Kind)
		segments = append(segments, [2]float64{events[i].Time, events[i+1].Time})
	}
	return segments
}

func TestSileroGivesItsAuthorsSegments(t *testing.T) {
	text, err := os.ReadFile(testkit.Corpus(t, "published", "silero-vad", "segments.json"))
	require.NoError(t, err)
	var want map[string][][2]float64
	require.NoError(t, json.Unmarshal(text, &want))
	p, samples := loadPublished(t, "silero-vad", Options{}), recording(t, "speech.wav")
	require.Len(t, want["speech.wav"], 19)
	assert.Equal(t, want["speech.wav"], segmentsOf(t, run(t, p, samples, every(37)).events["segments"]))

	// A recording that stops within a word, and within a frame.
	assert.Equal(t, [][2]float64{{0.002, 1.0000625}}, segmentsOf(t, run(t, p, samples[:16001], every(37)).events["segments"]))
}

// The authors' get_speech_timestamps (silero-vad 6.3) gave these, from onnxruntime's scores.
func TestSileroGivesItsAuthorsSegmentsAt8kHz(t *testing.T) {
	for threshold, want := range map[string][][2]float64{
		"0.5": {{0.002, 2.078}, {2.658, 4.734}, {4.962, 6.91}, {9.314, 13.374}, {13.506, 15.134}, {15.298, 15.87}, {16.226, 17.918}, {18.37, 19.614}},
		"0.9": {{0.066, 2.014}, {2.69, 4.638}, {4.994, 6.878}, {9.314, 13.31}, {13.538, 15.102}, {15.33, 15.806}, {16.29, 17.886}, {18.37, 19.582}},
	} {
		p := loadPublished(t, "silero-vad-8k", Options{Overrides: []string{"segments.threshold=" + threshold}})
		assert.Equal(t, want, segmentsOf(t, run(t, p, recording(t, "speech_8k_ulaw.wav"), every(160)).events["segments"]))
	}
}

// vowels gives two seconds of a gliding voice, which Silero takes for speech, and one of silence.
func vowels(rate int) []float32 {
	samples, phase := make([]float32, 3*rate), 0.0
	for i := range 2 * rate {
		time := float64(i) / float64(rate)
		pitch := 130 + 25*math.Sin(5*time)
		formants := []float64{550 + 200*math.Sin(19*time), 1500 + 500*math.Sin(13*time), 2600}
		phase += 2 * math.Pi * pitch / float64(rate)
		for harmonic := 1.0; harmonic*pitch < 3800; harmonic++ {
			for _, formant := range formants {
				distance := (harmonic*pitch - formant) / 70
				samples[i] += float32(0.2 * (1.1 + math.Sin(25*time)) * math.Sin(harmonic*phase) / harmonic / (1 + distance*distance))
			}
		}
	}
	return samples
}

// The first version wrote these snapshots, within a segment and within a frame. Never write them anew.
func TestTheFirstVersionsSileroStreamsResume(t *testing.T) {
	for name, rate := range map[string]int{"silero-vad": 16000, "silero-vad-8k": 8000} {
		for _, overrides := range [][]string{nil, {"segments.threshold=0.3", "segments.min_silence=0.2"}} {
			p, samples := loadPublished(t, name, Options{Overrides: overrides}), vowels(rate)
			continued := func(snapshot []byte) results {
				got, receive := collect(p)
				s := p.Model.Open(receive)
				require.NoError(t, s.Restore(snapshot))
				require.NoError(t, s.Write(samples[rate/2:]))
				require.NoError(t, s.Flush())
				return got
			}
			s := p.Model.Open(func(pulse.Output) {})
			require.NoError(t, s.Write(samples[:rate/2]))
			fresh, err := s.Snapshot(nil)
			require.NoError(t, err)
			stored, err := os.ReadFile("testdata/builtin/" + name + ".snapshot")
			require.NoError(t, err)

			want, got := continued(fresh), continued(stored)
			require.NoError(t, streamtest.Close(want.rows, got.rows))
			require.Len(t, got.events["segments"], len(want.events["segments"]))
			require.Equal(t, "end", got.events["segments"][0].Kind)
			for i, event := range got.events["segments"] {
				assert.Equal(t, want.events["segments"][i].Time, event.Time)
			}
		}
	}
}
