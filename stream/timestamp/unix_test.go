package timestamp

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestTheShortCutForUnixTimesAgreesWithTheLongWay(t *testing.T) {
	random, taken := rand.New(rand.NewPCG(1, 2)), 0
	for range 20_000 {
		text := make([]byte, 8+random.IntN(13))
		for i := range text {
			text[i] = byte('0' + random.IntN(10))
		}
		if random.IntN(4) == 0 {
			text[random.IntN(len(text))] = byte(random.IntN(256))
		}
		p := Parser{Options: Options{Unit: []time.Duration{0, time.Second, time.Millisecond}[random.IntN(3)]}}
		if nanos, ok := p.wholeUnixTime(text); ok {
			want, cause := p.read(text)
			require.Empty(t, cause)
			require.Equal(t, want, Time{Nanos: nanos, Dated: true}, "%q", text)
			taken++
		}
	}
	require.Greater(t, taken, 300)
}
