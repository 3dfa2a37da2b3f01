package natsio

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream/signal"
)

const (
	// A producer is live while its messages are small, and it is at most liveLead ahead of real time.
	liveLead  = 250 * time.Millisecond
	liveBytes = 32 << 10
	// liveSpeed allows for a fast clock, and lets a producer that was once ahead become live again.
	liveSpeed = 1.1
	// assumedByteRate stands in for real time where the format does not give it.
	assumedByteRate = 128 << 10

	// A window is sent within windowTime, once the one before it has run. The service takes input that
	// arrives at once for a recording, and so never drops it as late.
	windowBytes = 256 << 10
	windowTime  = 100 * time.Millisecond
	// messageCost is the most that a queue counts for a message, beyond its payload.
	messageCost = 128
	// heldGrowth is the most that bytes grow as they wait for another input: to floats, at eight times the rate.
	heldGrowth = 32

	longestPoll = 50 * time.Millisecond
	// askAgain is how long a service that has never answered is left alone.
	askAgain = time.Minute
)

// A pacer keeps a producer that is ahead of real time within the service's queue. It never holds up a live one.
type pacer struct {
	byteRate float64
	played   time.Time // when the bytes sent so far would have finished playing
	credit   int64     // what is left of the window
	closes   time.Time // when the window does
	unpaced  time.Time // until then the service is not asked
}

func newPacer(format signal.Format) pacer {
	return pacer{byteRate: float64(cmp.Or(format.Encoding.Size()*max(format.Channels, 1)*signal.RateOf(format).Ceil(), assumedByteRate))}
}

// mayGo reports whether a message needs no new window.
func (p *pacer) mayGo(size int, now time.Time) bool {
	if now.Before(p.closes) {
		return int64(size) <= p.credit
	}
	return now.Before(p.unpaced) || size <= liveBytes && p.played.Sub(now) <= liveLead
}

func (p *pacer) spend(size int, now time.Time) {
	if p.played.Before(now) {
		p.played = now
	}
	// The lead is bounded, so that a burst is soon forgotten.
	seconds := min(p.played.Sub(now).Seconds()+float64(size)/p.byteRate/liveSpeed, 1)
	p.played, p.credit = now.Add(time.Duration(seconds*float64(time.Second))), p.credit-int64(size)-messageCost
}

// admit waits until a message may be sent, and returns how many of its bytes.
func (p *Producer) admit(ctx context.Context, size int) (int, error) {
	if !p.pacer.mayGo(size, time.Now()) {
		window, err := p.awaitWindow(ctx)
		switch now := time.Now(); {
		case err == nil:
			p.pacer.credit, p.pacer.closes, p.pacer.played = window, now.Add(windowTime), now.Add(time.Second)
			size = int(min(int64(size), window))
		case errors.Is(err, ErrDurable):
			p.durable = true // A store pushes back through its acknowledgements.
		case errors.Is(err, ErrUnanswered) && !p.asker.answered:
			p.pacer.closes, p.pacer.unpaced = now, now.Add(askAgain)
		default:
			p.pacer.closes, p.pacer.unpaced = now, now.Add(queryTimeout)
			return size, fault.Wrap(err, fault.NoService, "cannot send stream %q", p.next.Stream)
		}
	}
	p.pacer.spend(size, time.Now())
	return size, nil
}

// awaitWindow returns the bytes that may be sent, once all earlier ones have run.
func (p *Producer) awaitWindow(ctx context.Context) (int64, error) {
	share := int64(2)
	if p.next.Input != "" {
		share = heldGrowth
	}
	start, answered, warned := time.Now(), time.Now(), false
	for poll := time.Millisecond / 2; ; poll = min(poll+poll/2, longestPoll) {
		progress, err := p.asker.ask(ctx)
		away := errors.Is(err, ErrUnanswered) || errors.Is(err, fault.NoService)
		switch {
		case err == nil && progress.Queued == 0 && progress.Room >= share:
			return min(progress.Room/share, windowBytes), nil
		case err == nil:
			answered = time.Now()
			if progress.Queued == 0 && !warned && time.Since(start) > queryTimeout {
				p.log.Warn("waiting for room: the stream's other inputs are behind, or the service's queues are full", "stream", p.next.Stream)
				warned = true
			}
		case !away || !p.asker.answered || time.Since(answered) > cmp.Or(p.wait, defaultWait):
			return 0, err
		}
		if err := pause(ctx, poll); err != nil {
			return 0, err
		}
	}
}
