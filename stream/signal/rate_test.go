package signal_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/stream/signal"
)

func TestRatesAreExactFractions(t *testing.T) {
	for text, want := range map[string]string{
		"rate=16000": "16000", "rate=12.5": "12.5", "rate=22050/256": "11025/128", "rate=100.2": "100.2", "rate=1e3": "1000",
		"rate=010/3": "10/3", "rate=33.333333333333336": "100/3", "rate=.5": "0.5",
		"period=5m": "1/300", "period=5 min": "1/300", "period=20ms": "50", "period=1h30m": "1/5400", "period=1d": "1/86400", "period=0.3": "10/3",
	} {
		format, err := signal.ParseFormat("f32le;" + text)
		require.NoError(t, err, text)
		assert.Equal(t, "f32le;rate="+want, format.String(), text)
		again, err := signal.ParseFormat(format.String())
		require.NoError(t, err)
		assert.Equal(t, format, again)
		assert.Equal(t, signal.RateOf(format), signal.RateNear(signal.RateOf(format).Hertz()), text)
	}
	for _, text := range []string{"rate=0", "rate=1/0", "rate=-2", "rate=1e-30", "rate=1e99", "rate=12,5", "rate=nan", "period=0s", "period=1ns", "period=soon", "rate=1;period=1s"} {
		_, err := signal.ParseFormat("f32le;" + text)
		assert.Error(t, err, text)
	}
}
