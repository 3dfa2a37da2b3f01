package natsdurable_test

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/natsdurable"
	"github.com/pulsed/pulsed/stream/natsio"
	"github.com/pulsed/pulsed/stream/signal"
)

// rollUnderLoad replaces three workers one at a time, while streams go on. It returns what was sent.
func (s *site) rollUnderLoad(streams int, before natsdurable.Config, change func(*natsdurable.Config)) map[string][]byte {
	workers := []*running{s.launch(before), s.launch(before), s.start(before)}
	sent, producers := map[string][]byte{}, map[string]*natsio.Producer{}
	for i := range streams {
		id := "mic" + strconv.Itoa(i)
		producers[id] = s.producer(id)
	}
	round := uint64(0)
	sendRound := func() {
		for id, producer := range producers {
			round++
			piece := servicetest.Noise(round, 51)[:101]
			assert.NoError(s.t, producer.Send(s.t.Context(), piece))
			sent[id] = append(sent[id], piece...)
		}
	}
	sendRound()
	s.waitFor(func() bool {
		return workers[0].Load().Streams+workers[1].Load().Streams+workers[2].Load().Streams == streams
	})

	rolling, rolled := context.WithCancel(s.t.Context())
	var sending sync.WaitGroup
	sending.Go(func() {
		for ; rolling.Err() == nil; time.Sleep(50 * time.Millisecond) {
			sendRound()
		}
	})
	defer sending.Wait()
	defer rolled()
	change(&before)
	for _, worker := range workers {
		worker.stop()
		s.start(before)
	}
	rolled()
	sending.Wait()
	sendRound()
	if round/uint64(streams)%2 == 1 { // Two rounds make whole samples.
		sendRound()
	}
	for _, producer := range producers {
		require.NoError(s.t, producer.End(s.t.Context()))
	}
	return sent
}

func TestARollingChangeOfALimitGivesTheResultsOfAnUndisturbedRun(t *testing.T) {
	streams := 200
	if testing.Short() {
		streams = 24
	}
	s := newSite(t)
	sent := s.rollUnderLoad(streams, natsdurable.Config{Stream: patient.Stream}, func(c *natsdurable.Config) {
		c.Stream.Limits = stream.Limits{MessageBytes: 1000, Streams: 5000, Idle: 2 * time.Hour}
	})
	reader := s.results()
	for id, heard := range servicetest.ReadEnds(t, reader, streams) {
		require.Equal(t, requested, heard.Statuses, id)
		require.Equal(t, levels(sent[id]), heard.Values, id)
		undisturbed := 0
		engine := meter().Open(func(out pulse.Output) { undisturbed += out.Port })
		require.NoError(t, engine.Write(servicetest.Decode(signal.S16LE, sent[id])))
		require.NoError(t, engine.Flush())
		require.Equal(t, undisturbed, heard.Events, id)
	}
	s.publish("signal.large", make([]byte, 1002))
	require.Equal(t, fault.MessageTooLong, servicetest.Next(t, reader).Status.Code)
}

func TestANewModelRollsOutAndRestartsEachStreamOnce(t *testing.T) {
	const streams = 24
	s := newSite(t)
	sent := s.rollUnderLoad(streams, natsdurable.Config{Stream: patient.Stream}, func(*natsdurable.Config) { s.model = servicetest.Meter(2) })

	before, after, gaps := map[string][]float32{}, map[string][]float32{}, map[string]int64{}
	for reader, ends := s.results(), 0; ends < streams; {
		reading := servicetest.Next(t, reader)
		id := reading.Stream
		switch _, restarted := gaps[id]; {
		case reading.Status != nil && reading.Status.Event == stream.End:
			ends++
		case reading.Status != nil:
			require.False(t, restarted, "%s restarts again", id)
			require.Equal(t, stream.Gap, reading.Status.Event)
			gaps[id] = reading.Status.Offset
		case restarted:
			after[id] = append(after[id], reading.Values...)
		default:
			before[id] = append(before[id], reading.Values...)
		}
	}
	for id, data := range sent { // Each byte went to one model or the other.
		cut := gaps[id]
		require.Positive(t, cut, id)
		require.True(t, slices.Equal(servicetest.Run(meter(), servicetest.Decode(signal.S16LE, data[:cut]), false), before[id]), id)
		require.Equal(t, servicetest.Run(s.model, servicetest.Decode(signal.S16LE, data[cut+cut%2:]), true), after[id], id)
	}
}

func TestANewThresholdHoldsFromItsPlaceInTheLogForAllWorkers(t *testing.T) {
	s := newSite(t)
	s.model, s.inputs = alarm(5), sensor
	config := natsdurable.Config{Partitions: 1}
	s.start(config).stop()
	s.publish("signal.a", servicetest.F32(6, 1, 6)) // It waits in the log, and is due the old threshold.

	s.model = alarm(7)
	s.start(config).crash()
	s.publish("signal.a", servicetest.F32(6, 8, 6))

	s.model = alarm(5)
	s.start(config) // It replays under both thresholds, and then brings its own back.
	s.publish("signal.a", servicetest.F32(6), "Pulse-End", "1")
	require.Equal(t, "6 7 13 start@0 end@1 start@2 19 27 33 end@3 start@4 end@5 39 start@6 end@7 END:request", story(t, s.results()))
}

func TestARunningWorkerFollowsTheLatestThreshold(t *testing.T) {
	s := newSite(t)
	s.model, s.inputs = alarm(5), sensor
	s.start(natsdurable.Config{Partitions: 1})
	s.publish("signal.a", servicetest.F32(6))
	s.model = alarm(7)
	s.start(natsdurable.Config{}).stop()
	s.publish("signal.a", servicetest.F32(6), "Pulse-End", "1")
	require.Equal(t, "6 start@0 12 end@1 END:request", story(t, s.results()))
}

func TestAnotherEngineTakesOverFromAWorkerThatDied(t *testing.T) {
	t.Parallel()
	// Each case leaves the stored results as the dead worker might have.
	dropLast := func(count uint64) func(*site) {
		return func(s *site) {
			s.rewriteResults(func(stored []*storedMessage) []*storedMessage { return stored[:uint64(len(stored))-count] })
		}
	}
	editLast := func(old, replacement string) func(*site) {
		return func(s *site) {
			s.rewriteResults(func(stored []*storedMessage) []*storedMessage {
				last := stored[len(stored)-1]
				require.Contains(s.t, string(last.Data), old)
				last.Data = []byte(strings.Replace(string(last.Data), old, replacement, 1))
				return stored
			})
		}
	}
	for name, c := range map[string]struct {
		ended  bool
		tamper func(*site)
		model  *pulse.Model
		want   string
	}{
		"with the same results":         {want: "1 7 start@1 8 end@2 END:request"},
		"amid an entry":                 {tamper: dropLast(1), want: "1 7 start@1 8 end@2 END:request"},
		"amid the last entry":           {ended: true, tamper: dropLast(2), want: "1 7 start@1 end@2 END:request"},
		"after the end":                 {ended: true, model: scaledAlarm(2, 5), want: "1 7 start@1 end@2 END:request"},
		"with an event at another time": {tamper: editLast(`"time":1`, `"time":0`), want: "1 7 start@0 8 end@2 END:request"},
		"with another segment open":     {tamper: editLast("hot", "red"), want: "1 7 start@1 end@1 GAP 1 END:request"},
		"with fewer rows": {tamper: func(s *site) {
			s.rewriteResults(func(stored []*storedMessage) []*storedMessage {
				return slices.Delete(stored, len(stored)-2, len(stored)-1)
			})
		}, want: "1 start@1 end@2 GAP 1 END:request"},
		"of another model":                      {model: scaledAlarm(2, 5), want: "1 7 start@1 end@2 GAP 2 END:request"},
		"of another model, amid the last entry": {ended: true, tamper: dropLast(2), model: scaledAlarm(2, 5), want: "1 7 start@1 end@1 GAP END:request"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.model, s.inputs = alarm(5), sensor
			config := natsdurable.Config{Partitions: 1, Checkpoint: time.Minute}
			worker, reader := s.start(config), s.results()
			s.publish("signal.a", servicetest.F32(1))
			s.publish("signal.a", servicetest.F32(6), "Pulse-End", map[bool]string{false: "0", true: "1"}[c.ended])
			for range map[bool]int{false: 3, true: 5}[c.ended] {
				servicetest.Next(t, reader)
			}
			reader.Close()
			worker.crash()
			if c.tamper != nil {
				c.tamper(s)
			}

			s.build, s.model = "next", cmp.Or(c.model, s.model)
			s.start(config)
			if !c.ended {
				s.publish("signal.a", servicetest.F32(1), "Pulse-End", "1")
			}
			reader = s.results()
			require.Equal(t, c.want, story(t, reader))
			s.publish("signal.b", servicetest.F32(0), "Pulse-End", "1")
			require.Equal(t, "0 END:request", story(t, reader), "nothing follows the end")
		})
	}
}

func (s *site) rewriteResults(rewrite func([]*storedMessage) []*storedMessage) {
	stored := s.dump("pulse_result_out_0")
	stored.Messages = rewrite(stored.Messages)
	require.NoError(s.t, s.js.DeleteStream(s.t.Context(), stored.Config.Name))
	s.restore(stored)
}
