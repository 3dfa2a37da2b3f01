package natscore

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// overlap sends a message every period, which reaches the heir later than the owner by skew, compared
// with the marks. It returns how many messages both had, and how many the heir leaves out.
func overlap(random *rand.Rand, period, skew time.Duration, content func(i int) uint32) (both, skipped int) {
	const start = time.Second
	ran, kept := &trail{Tracks: map[subjectHash]*track{1: {}}}, &trail{Tracks: map[subjectHash]*track{1: {}}}
	for i := range marks {
		ran.Marks[i] = start + leadTime + time.Duration(i+1)*markInterval
		kept.Marks[i] = ran.Marks[i]
	}
	cut := ran.Marks[marks-1] + leadTime
	for i, at := 0, time.Duration(random.Int64N(int64(period))); at < cut+start; i, at = i+1, at+period {
		had := 0
		for side, has := range map[*trail]bool{ran: at >= start && at < cut, kept: at+skew >= start+leadTime} {
			if one, arrival := side.Tracks[1], at; has {
				if side == kept {
					arrival += skew
				}
				one.Contents, one.Times, had = append(one.Contents, content(i)), append(one.Times, arrival), had+1
			}
		}
		both += had / 2
	}
	return both, repeats(ran, kept)[1]
}

func TestTheHeirSkipsJustWhatTheOwnerRan(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	between := func(least, most time.Duration) time.Duration {
		return least + time.Duration(random.Int64N(int64(most-least)))
	}
	for range 2000 {
		period, skew := between(time.Millisecond, 200*time.Millisecond), between(-leadTime, leadTime)
		both, skipped := overlap(random, period, skew, func(i int) uint32 { return uint32(i) })
		require.Equal(t, both, skipped, "messages that differ, every %v with a skew of %v", period, skew)

		period = between(16*time.Millisecond, 200*time.Millisecond)
		skew = between(-min(period/5, leadTime), min(period/5, leadTime))
		both, skipped = overlap(random, period, skew, func(int) uint32 { return 0 })
		require.Equal(t, both, skipped, "the same message, every %v with a skew of %v", period, skew)
	}
}
