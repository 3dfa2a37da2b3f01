package stream

import "time"

// This file lets a busy service's input wait a moment for more. Waking a worker, warming its caches and writing
// its results cost as much as a dozen chunks of a small model, however few the batch has.

const (
	// A message waits at most longestGathering, and at most one part in gatheringParts of the time since its
	// stream's last. So short hops stay prompt, and a producer that awaits each result is hardly slowed.
	longestGathering = 2 * time.Millisecond
	gatheringParts   = 16
	// gatheringStreams is how many streams must be open. With fewer there is time to spare.
	gatheringStreams = 128
)

// A gathering keeps the workers from the streams in line, while more input is likely to come before the first is due.
type gathering struct {
	on    bool
	due   time.Time
	timer *time.Timer

	lastArrival time.Time
	// pause is about the time from one arrival to the next.
	pause time.Duration
}

// dueAt returns until when a message may wait for others, given when its stream was last heard.
func dueAt(j *job, heard time.Time) time.Time {
	if heard.IsZero() || j.End {
		return j.arrival
	}
	return j.arrival.Add(min(j.arrival.Sub(heard)/gatheringParts, longestGathering))
}

// gatherOrWake follows the admission of messages that arrived together. Before them, so many streams were in line.
func (s *loop) gatherOrWake(arrival time.Time, before int) {
	g := &s.gathering
	pause := min(arrival.Sub(g.lastArrival), 4*longestGathering)
	g.lastArrival, g.pause = arrival, g.pause+(pause-g.pause)/4
	if s.waiting() == 0 {
		return
	}
	moreInTime := arrival.Add(max(pause, g.pause)).Before(g.due)
	room := s.backlog.length == 0 && s.waiting() < fullBatch/2 && s.timeFor(s.waitingBytes()) < longestGathering/2
	if !moreInTime || !room || len(s.entries) < gatheringStreams || s.stopping {
		s.wake(before == 0)
		return
	}
	g.on = true
	if g.timer == nil {
		g.timer = time.AfterFunc(g.due.Sub(arrival), s.gatheringDue)
	} else {
		g.timer.Reset(g.due.Sub(arrival))
	}
}

func (s *loop) gatheringDue() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.gathering.on {
		s.wake(true)
	}
}

// end makes the streams in line due at once, and reports whether they were being kept.
func (g *gathering) end() bool {
	wasOn := g.on
	g.on, g.due = false, time.Time{}
	if wasOn {
		g.timer.Stop()
	}
	return wasOn
}
