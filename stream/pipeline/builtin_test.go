package pipeline

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/internal/settings"
	"github.com/pulsed/pulsed/stream/models"
	"github.com/pulsed/pulsed/stream/pipeline/origin"
)

func TestBuiltinsStandForTheirStages(t *testing.T) {
	var faults settings.Faults
	root, err := settings.Read(strings.NewReader(`
inputs: {audio: {rate: 8000, audio: true}}
stages:
  quiet: {type: builtin, name: gtcrn}
  heard: {type: builtin, name: silero-vad, override: segments.threshold=0.7}
  spectrum: {type: scale}
  raw: {type: builtin, name: silero-vad-8k, from: audio}
`), "p.yaml", &faults)
	require.NoError(t, err)
	expandBuiltins(root, &faults)
	require.NoError(t, faults.Err())
	var wiring []string
	for _, entry := range root.Get("stages").Entries {
		wiring = append(wiring, entry.Key.Text+"<"+strings.Join(entry.Value.Get("from").Texts(), ","))
	}
	assert.Equal(t, "quiet_audio<audio quiet_spectrum<quiet_audio enhanced<quiet_spectrum quiet<enhanced heard_audio<quiet heard<heard_audio segments<heard "+
		"spectrum<heard raw_audio<audio raw<raw_audio raw_segments<raw", strings.Join(wiring, " "))
	assert.Equal(t, "0.7", root.Get("stages").Get("segments").Get("threshold").Text)
	assert.Equal(t, "16000", root.Get("stages").Get("quiet_audio").Get("rate").Text)

	_, err = small("rate: 16000, audio: true", "y: {type: builtin, name: silero}").load(t, Options{})
	assert.ErrorContains(t, err, "silero-vad")
}

func TestABuiltinAsAStageGivesItsOwnRows(t *testing.T) {
	opts := Options{Store: models.Store{Dir: testkit.Corpus(t, "published"), Cache: t.TempDir(), Offline: true}}
	samples := testkit.Vibration()[:7680]
	for _, name := range origin.Builtins() {
		alone, err := Load(t.Context(), name, opts)
		require.NoError(t, err)
		within, err := Load(t.Context(), small("rate: "+stream.RateOf(alone.Inputs[0]).String()+", audio: true", "y: {type: builtin, name: "+name+"}").write(t)+"/p.yaml", opts)
		require.NoError(t, err)
		want := run(t, alone, samples, every(512)).rows[alone.Model.Outputs()[0].Name]
		require.NotEmpty(t, want.Floats, name)
		assert.Equal(t, want.Floats, run(t, within, samples, every(512)).rows["y"].Floats, name)
	}
}
