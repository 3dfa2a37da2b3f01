package pipeline

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit"
	"github.com/pulsed/pulsed/pulse"
)

func TestSoundAtTheVeryEndReachesAModelWithLongSteps(t *testing.T) {
	folder := testkit.Corpus(t, "recognisers", "nemo-transducer")
	usual := loadModel(t, folder, Options{})
	// The second step ends at 2.33 s, and a tail of 0.99 s does not complete the third.
	sound := slices.Concat(smallSound(t), smallSound(t)[4000:])[:speechRate*244/100]
	inThirdStep := func(e pulse.Event) bool { return e.Step >= 2*14 }
	heard := hear(t, usual, sound, speechRate).events["tokens"]
	require.True(t, slices.ContainsFunc(heard, inThirdStep))
	assert.Equal(t, hear(t, loadModel(t, folder, Options{Overrides: []string{"tail.seconds=1.12"}}), sound, speechRate).events["tokens"], heard)

	clear(sound[speechRate*230/100:])
	assert.False(t, slices.ContainsFunc(hear(t, usual, sound, speechRate).events["tokens"], inThirdStep), "sherpa-onnx has no such step")
}

func TestABeamHearsNothingBeforeTheFirstSound(t *testing.T) {
	for _, kind := range []string{"zipformer", "nemo-transducer", "nemo-ctc"} {
		p := loadModel(t, smallRecognisers+kind, Options{Beam: 4})
		tokens := hear(t, p, append(make([]float32, 2*speechRate), smallSound(t)...), speechRate).events["tokens"]
		require.NotEmpty(t, tokens, kind)
		assert.Greater(t, tokens[0].Time, 1.7, kind)
	}
	p := loadModel(t, testkit.Corpus(t, "recognisers", "zipformer-trained"), Options{Beam: 4})
	speech, _ := readSound(t, testkit.Corpus(t, "speech", "read_0880.wav"))
	assert.Regexp(t, "^ ?HE WAS NOT", finals(hear(t, p, append(make([]float32, speechRate), speech[:speechRate*3/2]...), speechRate).events["captions"]))
}

// sherpa-onnx gives the same tokens with this metadata as without.
func TestNeMoRunsWhateverItsNormalizeType(t *testing.T) {
	folder := files{"model.onnx": withMetadata(fixture(t, "nemo-ctc/model.onnx"), "normalize_type", "per_feature"), "tokens.txt": fixture(t, "nemo-ctc/tokens.txt")}
	want := readJSON[expectation](t, smallRecognisers+"nemo-ctc/expected.json").ByRate[speechRate]
	assertTranscript(t, want, loadModel(t, folder.write(t), Options{}), smallSound(t), speechRate)
}
