package pipeline

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pulsed/pulsed/ops/decision"
	"github.com/pulsed/pulsed/pulse"
)

func TestEveryKeyInSecondsIsKnownAsADuration(t *testing.T) {
	for _, kind := range stageKinds {
		for _, field := range kind.fields {
			if field.Type.String() == seconds.String() {
				assert.True(t, decision.MeasuresSeconds(pulse.Settings{"stage." + field.Key: "2"}), field.Key)
				assert.False(t, decision.MeasuresSeconds(pulse.Settings{"stage." + field.Key: "0", "stage.threshold": "2"}), field.Key)
			}
		}
	}
}
