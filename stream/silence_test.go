package stream_test

import (
	"flag"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/stream"
)

var longSilence = flag.Bool("silence", false, "wait out the default idle time against a real server")

func TestOnlyAudioEndsInSilenceByDefault(t *testing.T) {
	const ended = "[1] end idle [2] end request"
	for _, c := range []struct {
		config stream.Config
		want   string
	}{
		{stream.Config{}, "[1 3] end request"},
		{stream.Config{Limits: stream.Limits{Idle: 30 * time.Second}}, ended},
		{stream.Config{Inputs: servicetest.Audio()}, ended},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := serveStalled(t, servicetest.Sum(1), c.config)
			s.Deliver(stream.Message{Stream: "a", Format: "f32le", Data: f32(1)})
			time.Sleep(time.Minute)
			s.Deliver(stream.Message{Stream: "a", Format: "f32le", Data: f32(2), End: true})
			assert.Equal(t, c.want, s.told("a").String())
		})
	}
}

func TestTheLongestSilentSensorGivesWayToANewOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serveStalled(t, servicetest.Sum(1), stream.Config{Limits: stream.Limits{Streams: 2}})
		s.send("oldest", f32(1))
		s.send("older", f32(1))
		time.Sleep(29 * time.Second)
		s.send("early", f32(1))
		time.Sleep(time.Hour)
		s.send("new", f32(1))
		s.send("older", f32(2))
		assert.Equal(t, "refused running.streams", s.told("early").String())
		assert.Equal(t, "[1] end evicted", s.told("oldest").String())
		assert.Equal(t, "[1 3]", s.told("older").String())
		assert.Equal(t, "[1]", s.told("new").String())
	})
}

func TestAnOutageEvictsNoStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serveStalled(t, servicetest.Sum(1), stream.Config{Limits: stream.Limits{Streams: 1}})
		s.send("old", f32(1))
		s.SetDeaf(true)
		time.Sleep(time.Minute)
		s.SetDeaf(false)
		s.send("new", f32(1))
		s.send("old", f32(2))
		assert.Equal(t, "refused running.streams", s.told("new").String())
		assert.Equal(t, "[1 3]", s.told("old").String())
	})
}

// It takes the real default, so it is left to long runs.
func TestASensorOutlastsTheIdleTimeOfAudio(t *testing.T) {
	if !*longSilence {
		t.Skip("it waits for 32 s; give -silence")
	}
	inBothModes(t, func(t *testing.T, s *site) {
		s.serve(alarm(t, 5), stream.Config{Limits: stream.Limits{Streams: 2}})
		s.play(map[string]play{"a": gives("[7] start@0", from(0, 7)), "b": gives("[7] start@0", from(0, 7))})
		time.Sleep(stream.Limits{}.IdleTime() + 2*time.Second)
		s.play(map[string]play{"a": gives("[7 14] start@0", from(1, 7))})
		s.play(map[string]play{"c": gives("[1]", from(0, 1)), "b": gives("[7] start@0 end@0.1 end evicted")})
	})
}
