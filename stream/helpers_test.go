package stream_test

import (
	"bytes"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
)

// The protocol is tested over NATS, in package natsio. These tests hand the loop its messages directly,
// most under synctest's clock, so that they decide what waits and for how long.

var f32 = servicetest.F32

func ones(count int) []byte { return bytes.Repeat(f32(1), count) }

// A stalled service has one worker, which the test can hold up.
type stalled struct {
	*servicetest.Direct
	gate chan struct{}
	// order holds the id of each run of rows.
	order []string
}

const blocker = "blocker"

// serveStalled must be called in a synctest bubble.
func serveStalled(t *testing.T, model *pulse.Model, config stream.Config) *stalled {
	config.Workers = 1
	s := &stalled{Direct: servicetest.Serve(t, model, config), gate: make(chan struct{})}
	t.Cleanup(func() { close(s.gate) })
	s.Watch = func(result stream.Result) error {
		if strings.HasPrefix(result.Stream, blocker) {
			<-s.gate
		} else if result.Rows > 0 {
			s.order = append(s.order, result.Stream)
		}
		return s.Record(result)
	}
	return s
}

// hold catches the worker as it publishes a refusal, which leaves no stream open.
func (s *stalled) hold() {
	synctest.Wait()
	s.Deliver(stream.Message{Stream: blocker, Input: "none"})
	synctest.Wait()
}

// release lets the worker go, and waits until it has nothing left to do.
func (s *stalled) release() {
	s.gate <- struct{}{}
	synctest.Wait()
}

func (s *stalled) send(id string, data []byte) { s.Deliver(stream.Message{Stream: id, Data: data}) }

func (s *stalled) end(id string) { s.Deliver(stream.Message{Stream: id, End: true}) }

// told waits until the service is at rest, and returns an id's story.
func (s *stalled) told(id string) *servicetest.Story {
	synctest.Wait()
	return s.Story(id)
}
