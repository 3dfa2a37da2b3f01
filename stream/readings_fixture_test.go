package stream_test

import (
	"flag"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/ops/decision"
	"github.com/pulsed/pulsed/pulse"
)

var newReadingsFixture = flag.String("new-readings-fixture", "", "write a saved stream of readings to this file")

// Every later release must pass this with the file unchanged. In it, a stream of JSON has had its threshold
// raised by a header, and one reading from before that and two from after it wait for a late one.
func TestSavedReadingsOfVersion2KeepTheirSettings(t *testing.T) {
	model := compiled(t, func(g *pulse.Graph) {
		g.Label("alarm")
		g.Output("alarm", g.Source("in", mono).Then(decision.Segments(decision.TimeBase{Rate: 1}, []string{"hot"}, decision.SegmentRule{On: 5, Off: 5})))
		g.Identity = "readings fixture"
	})
	config := gaugeConfig()
	if *newReadingsFixture != "" {
		config.Settings = thresholdOf("a", "2")
		l := newLogbook(t, model, config)
		l.send(append(steadily(4, 1), reading(5, 3), set("alarm.release=3.5, alarm.threshold=4"), reading(6, 3), reading(7, 4))...)
		require.NoError(t, os.WriteFile(*newReadingsFixture, l.snapshot(), 0o600))
	}
	stored, err := os.ReadFile("testdata/v2-readings.streams")
	require.NoError(t, err)
	config.Settings = map[string]pulse.Settings{"a": {"alarm.min_duration": "60"}}
	l := newLogbook(t, model, config)
	require.NoError(t, l.Restore(stored))
	l.send(reading(4, 1))
	assert.Equal(t, "start@5s end@6s start@7s", l.withoutRows())
}
