package pipeline

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/signal"
)

func TestTuningAStreamJudgesNoReadingThatWaits(t *testing.T) {
	p := pipelineOf(t, "x: {rate: 1}", "alarm: {type: segments, threshold: 5}", "alarm")
	var starts []float64
	s, err := p.Open(signal.Format{}, func(out pulse.Output) { starts = append(starts, out.Event.Time) })
	require.NoError(t, err)
	write := func(seconds ...int) {
		for _, second := range seconds {
			require.NoError(t, s.WriteInput(0, fmt.Appendf(nil, `{"ts":%d,"v":3}`, 1767600000+second)))
		}
	}
	lower, err := p.Model.Tune(pulse.Settings{"alarm.threshold": "2"})
	require.NoError(t, err)
	write(0, 1, 2, 4)
	require.NoError(t, s.Tune(lower))
	write(3, 5)
	s.Reset()
	write(0)
	assert.Equal(t, []float64{5, 0}, starts)
}
