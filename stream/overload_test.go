package stream_test

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/stream"
)

func limited(t *testing.T, limits stream.Limits, test func(*testing.T, *stalled)) {
	limits.Idle = limits.IdleTime() // The model reads a sensor, which silence would not end.
	synctest.Test(t, func(t *testing.T) {
		test(t, serveStalled(t, servicetest.Sum(1), stream.Config{Limits: limits, Inputs: []stream.Input{{Rate: 100}}}))
	})
}

func TestTheLimitOnStreams(t *testing.T) {
	limited(t, stream.Limits{Streams: 2}, func(t *testing.T, s *stalled) {
		for _, id := range []string{"a", "b", "c", "c", "c", "a"} {
			s.send(id, f32(1))
		}
		assert.Equal(t, "[1 2]", s.told("a").String())
		assert.Equal(t, "refused running.streams", s.told("c").String())
		assert.ElementsMatch(t, []string{"a", "b"}, s.IDs())

		time.Sleep(2 * time.Second)
		s.send("c", f32(1))
		s.end("b")
		synctest.Wait()
		s.send("c", f32(5))
		assert.Equal(t, "refused running.streams refused running.streams [5]", s.told("c").String())
	})
}

func TestTheLimitOnAMessage(t *testing.T) {
	limited(t, stream.Limits{MessageBytes: 8}, func(t *testing.T, s *stalled) {
		s.send("a", f32(1, 2))
		s.send("a", f32(3, 4, 5)[:9])
		s.send("a", f32(5, 6)[1:])
		s.Deliver(stream.Message{Stream: "a", Data: f32(7, 8, 9), End: true})
		assert.Equal(t, "[1 3] refused input.message_size gap [6] refused input.message_size end request", s.told("a").String())
	})
}

func TestTheLimitOnAStreamsQueue(t *testing.T) {
	limited(t, stream.Limits{QueueBytes: 1000}, func(t *testing.T, s *stalled) {
		s.hold()
		for range 10_000 {
			s.send("flood", ones(50))
			s.send("ended", ones(50))
		}
		s.end("ended")
		s.send("calm", f32(1))
		assert.Less(t, s.Load().QueuedBytes, int64(3000))
		s.release()
		s.send("flood", f32(7))

		flood := s.told("flood")
		require.Equal(t, "refused running.queue_full gap", flood.Summary())
		assert.Len(t, flood.Runs[0], 250)
		assert.EqualValues(t, 10_000*200-1000, flood.Statuses[1].Missing)
		assert.Equal(t, []float32{7}, flood.Runs[2])
		assert.Equal(t, "refused running.queue_full end request", s.told("ended").Summary())
		assert.Equal(t, "[1]", s.told("calm").String())
		assert.Zero(t, s.Load().QueuedBytes)
	})
}

func TestAFullQueueBoundsMessagesWithNoData(t *testing.T) {
	limited(t, stream.Limits{QueueBytes: 1000}, func(t *testing.T, s *stalled) {
		s.hold()
		for i := range int64(1000) {
			s.Deliver(stream.Message{Stream: "starts", Start: true})
			s.Deliver(stream.Message{Stream: "jumps", Offset: max(i-100, 0), HasOffset: true})
		}
		assert.Less(t, s.Load().QueuedBytes, int64(5000))
		s.release()
		assert.Equal(t, "refused running.queue_full", s.told("jumps").Summary())
	})
}

func TestFloodsCannotFillAllQueues(t *testing.T) {
	const total = 1 << 20
	limited(t, stream.Limits{TotalQueueBytes: total}, func(t *testing.T, s *stalled) {
		s.hold()
		for i := range 100 {
			s.send(fmt.Sprint("flood", i%2), ones(10_000))
		}
		for i := range 100 {
			s.send(fmt.Sprint("calm", i), ones(1000))
		}
		assert.InDelta(t, total, s.Load().QueuedBytes, 10_000)
		s.release()
		assert.Equal(t, "refused running.queue_full", s.told("flood0").Summary())
		assert.Empty(t, s.told("calm50").Statuses)
		assert.Len(t, s.told("calm50").Runs[0], 1000)
		assert.Equal(t, "refused running.queue_full", s.told("calm99").String())
	})
}

func TestRowsThatWaitForAnInputCountAgainstTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serveStalled(t, servicetest.Difference("out"), stream.Config{Limits: stream.Limits{QueueBytes: 1000}})
		send := func(id, input string, data []byte) {
			s.Deliver(stream.Message{Stream: id, Input: input, Data: data})
			synctest.Wait()
		}
		send("fits", "left", ones(240))
		assert.EqualValues(t, 960, s.Load().QueuedBytes)
		send("fits", "right", ones(240))
		assert.Equal(t, [][]float32{make([]float32, 240)}, s.told("fits").Runs)

		send("full", "left", ones(240))
		send("full", "left", ones(40))
		send("full", "right", ones(140))
		send("full", "left", f32(5))
		send("full", "right", append(ones(140), f32(2)...))
		assert.Equal(t, "refused running.queue_full gap [3]", s.told("full").String())

		// Bytes grow fourfold as they become rows.
		s.Deliver(stream.Message{Stream: "grows", Input: "left", Format: "u8", Data: make([]byte, 300)})
		assert.Equal(t, "refused running.queue_full", s.told("grows").String())
		assert.Zero(t, s.Load().QueuedBytes)
	})
}

func TestALiveStreamThatLagsIsShedAndARecordingIsNot(t *testing.T) {
	for lag, want := range map[time.Duration]string{time.Second: "refused running.lag gap", 3 * time.Second: "", -1: ""} {
		limited(t, stream.Limits{Lag: lag}, func(t *testing.T, s *stalled) {
			s.send("live", ones(10))
			s.send("recording", ones(10))
			s.hold()
			for range 60 {
				s.send("recording", ones(100))
			}
			for range 20 {
				s.send("live", ones(10))
				time.Sleep(100 * time.Millisecond)
			}
			assert.Equal(t, 2*time.Second, s.Load().Lag)
			s.release()
			s.send("live", ones(10))
			assert.Equal(t, want, s.told("live").Summary())
			assert.Empty(t, s.told("recording").Statuses)
			assert.Len(t, s.told("recording").Runs[0], 6010)
		})
	}
}

func TestTheDefaultLimitsHoldAMinuteOfAudioWhileTheServiceIsBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serveStalled(t, servicetest.Meter(1), stream.Config{Inputs: servicetest.Audio()})
		s.hold()
		for range 1875 {
			s.Deliver(stream.Message{Stream: "a", Format: "f32le;rate=16000;channels=1", Data: make([]byte, 4*512)})
		}
		s.end("a")
		time.Sleep(10 * time.Second)
		s.release()
		require.Equal(t, "end request", s.told("a").Summary())
		assert.Len(t, s.told("a").Runs[0], 2*60*servicetest.Rate/servicetest.Hop)
	})
}

func TestAFloodDoesNotStarveAnotherStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serveStalled(t, servicetest.Sum(1), stream.Config{})
		s.hold()
		s.send("flood", ones(1<<19))
		s.send("calm", f32(1))
		s.release()
		assert.LessOrEqual(t, slices.Index(s.order, "calm"), 1)
		assert.Contains(t, s.order, "calm")
		assert.Greater(t, len(s.order), 5, "the flood is cut into shares")
		assert.Len(t, s.told("flood").Runs[0], 1<<19)
	})
}

func TestAStreamThatKeepsUpGoesBeforeAnyBacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serveStalled(t, servicetest.Sum(1), stream.Config{Pulse: 50})
		s.hold()
		for i := range 200 {
			s.send(fmt.Sprint(i), ones(200))
		}
		s.Deliver(stream.Message{Stream: blocker + "-again", Input: "none"})
		s.release()
		s.send("calm", f32(1))
		before := len(s.order)
		s.release()
		assert.Contains(t, s.order[before:before+65], "calm", "only the batch under way may come first")
	})
}

func TestReadyStreamsShareABatchThatNeverWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var batches [][2]int
		hooks := stream.Hooks{
			Batch:   func(streams, rows int) { batches = append(batches, [2]int{streams, rows}) },
			Latency: func(d time.Duration) { assert.Zero(t, d) },
		}
		s := serveStalled(t, servicetest.Sum(1), stream.Config{Hooks: hooks, Pulse: 100})
		s.send("alone", ones(3))
		s.hold()
		for i := range 10 {
			s.send(fmt.Sprint(i), ones(5))
		}
		s.send("long", ones(300))
		s.release()
		assert.Equal(t, [][2]int{{1, 3}, {11, 150}, {1, 100}, {1, 100}}, batches)
	})
}

func TestAnIdleEndQueuesBehindTheData(t *testing.T) {
	limited(t, stream.Limits{Idle: time.Minute}, func(t *testing.T, s *stalled) {
		s.hold()
		s.send("backlogged", f32(1, 2))
		time.Sleep(time.Hour)
		s.release()
		assert.Equal(t, "[1 3] end idle", s.told("backlogged").String())

		for range 3 {
			s.send("slow", f32(1))
			time.Sleep(time.Minute - time.Second)
		}
		assert.Equal(t, "[1 2 3]", s.told("slow").String())
		time.Sleep(time.Second)
		assert.Equal(t, "[1 2 3] end idle", s.told("slow").String())
	})
}

// synctest.Wait returns only once every goroutine is blocked, so nothing spins.
func TestAnIdleServiceNeverWakes(t *testing.T) {
	limited(t, stream.Limits{}, func(t *testing.T, s *stalled) {
		s.send("a", f32(1))
		time.Sleep(time.Hour)
		assert.Equal(t, "[1] end idle", s.told("a").String())
		assert.Equal(t, stream.Load{}, s.Load())
		assert.False(t, s.StopTimer())
	})
}

func TestShutdownWorksOffTheQueues(t *testing.T) {
	limited(t, stream.Limits{}, func(t *testing.T, s *stalled) {
		s.hold()
		s.send("a", f32(1, 2))
		go s.Stop()
		synctest.Wait()
		s.release()
		assert.Equal(t, "[1 3] end shutdown", s.told("a").String())
	})
}
