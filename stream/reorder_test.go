package stream_test

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/stream"
)

// swaps are played with no time passing, so that no stall of the machine can run out a wait.
var swaps = map[string]play{
	"middle":         gives("[1 3 6 10] end request", from(0, 1), from(2, 3), from(1, 2), ending(from(3, 4))),
	"first":          gives("[1 3 6] end request", from(1, 2), from(0, 1), ending(from(2, 3))),
	"first-start":    gives("[1 3 6] end request", from(1, 2), starting(from(0, 1)), ending(from(2, 3))),
	"own-origin":     gives("[1 3] end request", ending(from(91, 2)), starting(from(90, 1))),
	"last":           gives("[1 3 6] end request", from(0, 1), ending(from(2, 3)), from(1, 2)),
	"bare-end":       gives("[1 3] end request", from(0, 1), ending(from(2)), from(1, 2)),
	"only-packet":    gives("[1] end request", ending(from(1)), from(0, 1)),
	"three":          gives("[1 3 6 10] end request", from(2, 3), from(0, 1), ending(from(3, 4)), from(1, 2)),
	"repeats":        gives("[1 3 6 10] end request", from(0, 1), from(1, 2), from(3, 4), from(1, 2), from(3, 4), from(2, 3), ending(from(4))),
	"id-used-again":  gives("[1 3 6] end request [4 9] end request", ending(from(0, 1, 2, 3)), ending(from(1, 5)), from(0, 4)),
	"never-ended":    gives("[1 3 6] end restart [4 9 15] end request", from(0, 1), from(1, 2), from(2, 3), from(1, 5), ending(from(2, 6)), from(0, 4)),
	"started-anew":   gives("[1 3 6] end request [4 9 15] end request", from(0, 1), from(1, 2), from(2, 3), from(1, 5), starting(from(0, 4)), ending(from(2, 6))),
	"offsets-go-on":  gives("[1 3] end request [4 9] end request", from(0, 1), from(2, 4), ending(from(1, 2)), ending(from(3, 5))),
	"lost-and-start": gives("[1] gap [3] end request [9] end request", from(0, 1), from(2, 3), starting(ending(from(0, 9)))),
	"lost-and-again": gives("[1] gap [3] end request [9] end request", from(0, 1), ending(from(2, 3)), ending(from(0, 9))),
	"lost-plain-end": gives("[1] gap [3] end request", from(0, 1), from(2, 3), ending(plain())),
	"stale-retry":    gives("[1 3 6 10] end request gap [3] end restart [9] end request", ending(from(0, 1, 2, 3, 4)), from(2, 3), from(0, 9), ending(from(1))),
}

func TestSwappedPacketsAreNoLoss(t *testing.T) {
	for id, p := range swaps {
		l := newHandLog(t, servicetest.Sum(1), stream.Config{})
		for _, m := range p.messages {
			l.send(id, m)
			l.moveTo(servicetest.Sum(1), stream.Config{})
		}
		assert.Equal(t, p.want, l.told(id), id)
		assert.Equal(t, stream.Load{}, l.Load(), id)
	}
	synctest.Test(t, func(t *testing.T) {
		s := serveStalled(t, servicetest.Sum(1), stream.Config{})
		for id, p := range swaps {
			for _, m := range p.messages {
				m.Stream = id
				s.Deliver(m)
			}
			assert.Equal(t, p.want, s.told(id).String(), id)
		}
		assert.Equal(t, stream.Load{}, s.Load())
	})
}

func TestShuffledAudioGivesTheSameRowsAlsoWhenItRunsInPieces(t *testing.T) {
	random, pcm := rand.New(rand.NewPCG(5, 5)), servicetest.Noise(1, 4000)
	var messages []stream.Message
	offset := 0
	for _, piece := range servicetest.Cut(random, pcm, 400) {
		messages = append(messages, stream.Message{Stream: "a", Data: piece, HasOffset: true, Offset: int64(offset), End: offset+len(piece) == len(pcm)})
		offset += len(piece)
	}
	for i := len(messages) - 1; i > 0; i -= 2 {
		messages[i], messages[i-1] = messages[i-1], messages[i]
	}
	synctest.Test(t, func(t *testing.T) {
		s := serveStalled(t, servicetest.Meter(1), stream.Config{Inputs: servicetest.Audio(), Pulse: 16})
		for _, m := range messages {
			s.Deliver(m)
		}
		story := s.told("a")
		require.Equal(t, "end request", story.Summary())
		assert.Equal(t, servicetest.Run(servicetest.Meter(1), servicetest.Decode("s16le", pcm), true), story.Runs[0])
	})
}

func TestALossIsAnnouncedAfterABoundedWait(t *testing.T) {
	for wait, p := range map[time.Duration]play{
		250 * time.Millisecond: gives("[1] gap [3]", from(0, 1), from(2, 3)),
		60 * time.Millisecond:  gives("[1] gap [3 7 12]", from(0, 1), from(2, 3), from(3, 4), from(4, 5)),
	} {
		l := newHandLog(t, servicetest.Sum(1), stream.Config{})
		l.send("a", p.messages...)
		deadline, _ := l.Deadline()
		assert.Equal(t, wait, deadline.Sub(l.now))
		l.tickAfter(wait - 1)
		assert.Equal(t, "[1]", l.told("a"))
		l.tickAfter(1)
		assert.Equal(t, p.want, l.told("a"))

		synctest.Test(t, func(t *testing.T) {
			s := serveStalled(t, servicetest.Sum(1), stream.Config{})
			for _, m := range p.messages {
				m.Stream = "a"
				s.Deliver(m)
			}
			time.Sleep(wait - 1)
			assert.Equal(t, "[1]", s.told("a").String())
			var progress stream.Progress
			s.Deliver(stream.Message{Stream: "a", Query: true, Answer: func(answer stream.Progress) { progress = answer }})
			assert.Positive(t, progress.Queued)
			time.Sleep(time.Nanosecond)
			assert.Equal(t, p.want, s.told("a").String())
		})
	}
}

func TestFewMessagesWaitForALostOne(t *testing.T) {
	l := newHandLog(t, servicetest.Sum(1), stream.Config{Limits: stream.Limits{QueueBytes: 1000}})
	l.send("many", from(0, 1))
	for row := range int64(65) {
		l.send("many", from(2+row, 0))
	}
	assert.Contains(t, l.told("many"), "[1] gap [0 0")
	l.send("large", from(0, 1), from(2, make([]float32, 251)...))
	assert.Contains(t, l.told("large"), "[1] gap [0 0")
	assert.Zero(t, l.Load().QueuedBytes)
}

func TestAWaitOutlastsAnOutageAndEndsWithTheService(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serveStalled(t, servicetest.Sum(1), stream.Config{})
		send := func(m stream.Message) {
			m.Stream = "a"
			s.Deliver(m)
		}
		send(from(0, 1))
		send(from(2, 3))
		s.SetDeaf(true)
		time.Sleep(2100 * time.Millisecond) // It ends between two rings of the alarm, since a tie could go either way.
		s.SetDeaf(false)
		send(from(1, 2))
		send(from(4, 5))
		s.Stop()
		assert.Equal(t, "[1 3 6] gap [5] end shutdown", s.Story("a").String())
	})
}

func TestALossWithNothingAfterItIsAnnounced(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *site) {
		s.serve(servicetest.Sum(1), stream.Config{})
		s.play(map[string]play{"a": gives("[1] gap [3]", from(0, 1), from(2, 3))})
	})
}
