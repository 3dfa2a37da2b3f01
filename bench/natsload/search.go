package natsload

import (
	"cmp"
	"context"
	"time"
)

const (
	firstTrial = 32
	// tries is how often a number of streams must fail, since one stall of the machine spoils a run.
	tries = 2
)

// Capacity returns the most streams, up to most and to within 8%, for which trial holds.
func Capacity(most int, trial func(streams int) (holds bool, err error)) (int, error) {
	good, bad := 0, most+1
	for streams := min(firstTrial, most); bad-good > max(1, good*8/100); streams = min(cmp.Or(2*good, bad), (good+bad)/2) {
		holds := false
		for try := 0; try < tries && !holds; try++ {
			var err error
			holds, err = trial(streams)
			if err != nil {
				return 0, err
			}
		}
		if holds {
			good = streams
		} else {
			bad = streams
		}
	}
	return good, nil
}

// Surge is how a service bore an overload.
type Surge struct {
	// Steady ran throughout, and Extra joined it for the load's duration.
	Steady Result `json:"steady"`
	Extra  Result `json:"extra"`
	// Recovery runs from the end of the extra streams until 99% of results were on time again, in a
	// quarter of a second. It is -1 if they never were.
	Recovery time.Duration `json:"recovery_ns"`
}

// Surge plays the load with extra streams on top for its duration, and goes on without them.
func (l Load) Surge(ctx context.Context, extra int, limit time.Duration) (surge Surge, err error) {
	const aftermath = 10 * time.Second
	steady, burst := l, l
	steady.Duration, burst.Streams = l.Duration+aftermath, extra
	burstErr := make(chan error, 1)
	go func() {
		var err error
		surge.Extra, err = burst.run(ctx, limit)
		burstErr <- err
	}()
	surge.Steady, err = steady.run(ctx, limit)
	if err := cmp.Or(<-burstErr, err); err != nil {
		return surge, err
	}
	surge.Recovery = -1
	dropped := surge.Extra.start.Add(warmUp + l.Duration).Sub(surge.Steady.start)
	for slot, t := range surge.Steady.timeline {
		if from := time.Duration(slot) * interval; from >= dropped && t.results > 0 && t.late <= t.results/100 {
			surge.Recovery = from - dropped
			break
		}
	}
	return surge, nil
}
