package live

import (
	"encoding/json"
	"math"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/cmd/internal/inspect"
	"github.com/pulsed/pulsed/stream/signal"
)

func TestTheMeterCountsOnlyWhileSomeoneLooks(t *testing.T) {
	var meter Meter
	passedOn := 0
	hook := meter.Tap(func(time.Duration) { passedOn++ })
	assert.Zero(t, testing.AllocsPerRun(9, func() { hook(time.Second) }))
	assert.Equal(t, 10, passedOn)
	assert.Zero(t, meter.tally().counts)
}

func TestTheMeterGivesEachIntervalsQuantiles(t *testing.T) {
	var meter Meter
	hook, reader := meter.Tap(func(time.Duration) {}), meter.open()
	for i := range 1000 {
		hook(time.Duration(i+1) * time.Millisecond)
	}
	measured := reader.next()
	for exact, shown := range map[float64]float64{500: measured.P50, 990: measured.P99, 1000: measured.Max} {
		assert.True(t, shown >= exact && shown < 1.1*exact, "%v ms is shown as %v", exact, shown)
	}
	assert.Zero(t, reader.next())
	assert.Equal(t, measured.P50, reader.recent().P50)

	hook(-time.Second)
	hook(time.Hour)
	extremes := reader.next()
	assert.Equal(t, 0.001, extremes.P50)
	assert.Greater(t, extremes.Max, 60_000.0)

	reader.close()
	hook(time.Second)
	assert.Zero(t, reader.next())
}

func TestPointsBreakAtAGapAndSurviveNaN(t *testing.T) {
	var points []*point
	r := newReducer(3*pointsPerSecond, func(p *point) { points = append(points, p.clone()) })
	r.add(0, 4, signal.AppendF32LE(nil, []float32{2, -1, 5, 7}))
	r.add(10, 3, signal.AppendF32LE(nil, []float32{1, float32(math.NaN()), 1}))
	text, err := json.Marshal(points)
	require.NoError(t, err)
	assert.JSONEq(t, `[{"step": 0, "rows": 3, "low": [-1], "high": [5]}, {"step": 3, "rows": 1, "low": [7], "high": [7]},
		{"step": 10, "rows": 3, "low": [null], "high": [null]}]`, string(text))
}

func TestAWideRowKeepsItsPeak(t *testing.T) {
	var last *point
	row := make([]float32, 1000)
	row[999] = 3
	newReducer(0, func(p *point) { last = p.clone() }).add(0, 1, signal.AppendF32LE(nil, row))
	require.Len(t, last.High, maxColumns)
	assert.Equal(t, []value{0, 3}, last.High[maxColumns-2:])
}

func TestABacklogIsBoundedAndKeepsTheNewest(t *testing.T) {
	w := newWatch(&view{Pipeline: Pipeline{Out: "result"}, model: inspect.Summary{Outputs: map[string]inspect.Port{"level": {}, "loud": {}}}}, "a")
	w.elsewhere = true
	deliver := func(output, shape string, data []byte) {
		w.takeForeign(&nats.Msg{Subject: "result.a." + output, Header: nats.Header{"Pulse-Step": {"0"}, "Pulse-Shape": {shape}}, Data: data})
	}
	deliver("level", "2", []byte("not rows of two"))
	deliver("loud", "", []byte("not JSON"))
	deliver("status", "", []byte("not JSON"))
	deliver("unknown", "1", make([]byte, 4))
	require.Empty(t, w.backlog)

	const rows = 2 * backlogPoints
	deliver("level", "1", make([]byte, 4*rows))
	require.Len(t, w.backlog, backlogPoints)
	assert.EqualValues(t, rows-1, w.backlog[backlogPoints-1].Point.Step)
	for range 2*backlogEntries - 1 {
		deliver("loud", "", []byte(`{"label": "x`+strings.Repeat("é", longestText)+`"}`))
	}
	deliver("status", "", []byte(`{"event": "end"}`))
	require.Len(t, w.backlog, backlogPoints+backlogEntries)
	assert.NotNil(t, w.backlog[len(w.backlog)-1].Status, "a flood does not hide the end")
	assert.Equal(t, backlogPoints+backlogEntries, w.skipped)
	label := w.backlog[backlogPoints].Event.Label
	assert.True(t, utf8.ValidString(label) && len(label) <= longestText+len("…"), label)
}
