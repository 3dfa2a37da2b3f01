package pipeline

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/stream/signal"
)

// The service counts an output's rows on from its start, and `pulse run` asks for the place of each.
func TestTheServiceAndRunPlaceEveryRowOfAWindowAlike(t *testing.T) {
	for _, stages := range []string{
		"y: {type: frames, size: 8, hop: 2}",
		"w: {type: frames, size: 8, hop: 3}, y: {type: frames, size: 4, hop: 2}",
		"y: {type: stft, size: 16, hop: 4}",
	} {
		p := pipelineOf(t, "x: {rate: 100}", stages, "y")
		start, place := p.ServedOutputs()[0].Start, RowPlaces(p, 0)
		require.NotNil(t, place, stages)
		for step := range int64(50) {
			assert.InDelta(t, place(step), start+float64(step)*100/p.Outputs[0].Rate, 1e-9, stages)
		}
	}
}

func TestASteadySignalOfBytesIsNoJSON(t *testing.T) {
	var r record
	s := r.open(t, pipelineOf(t, "x: {rate: 100}", "y: {type: scale}", "y"), signal.Format{Encoding: signal.U8})
	require.NoError(t, s.WriteInput(0, []byte(strings.Repeat("[", 20))))
	assert.Len(t, r.rows, 20)
}
