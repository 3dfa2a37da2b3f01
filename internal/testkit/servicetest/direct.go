package servicetest

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"testing"

	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/signal"
)

// Direct is a running service whose transport is the test itself, for what a network would leave to chance.
type Direct struct {
	*stream.Service
	// Deliver hands the service a message, and Stop drains it.
	Deliver func(stream.Message)
	Stop    func()
	// Watch, if set before the first message, is given each result in place of the stories.
	Watch func(stream.Result) error

	mu      sync.Mutex
	stories map[string]Story
}

// Serve runs a service for the length of a test.
func Serve(t testing.TB, model *pulse.Model, config stream.Config) *Direct {
	t.Helper()
	d := &Direct{}
	d.Stop = Start(t, func(ctx context.Context, ready func()) (err error) {
		config.Hooks.Ready = ready
		d.Service, err = stream.NewService(model, config)
		if err != nil {
			return err
		}
		return d.Run(ctx, d)
	})
	return d
}

// Receive implements stream.Transport.
func (d *Direct) Receive(ctx context.Context, ready func(), deliver func(stream.Message)) error {
	d.Deliver = deliver
	ready()
	<-ctx.Done()
	return nil
}

// Publish implements stream.Transport.
func (d *Direct) Publish(result stream.Result) error {
	if d.Watch != nil {
		return d.Watch(result)
	}
	return d.Record(result)
}

// Flush implements stream.Transport.
func (d *Direct) Flush() error { return nil }

// Record adds rows or a status to their stream's story.
func (d *Direct) Record(result stream.Result) (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	story := d.stories[result.Stream]
	if result.Output == stream.StatusOutput {
		var status stream.Status
		err = json.Unmarshal(result.Data, &status)
		story.AddStatus(status)
	} else if result.Rows > 0 {
		story.AddRows(Decode(signal.F32LE, result.Data))
	}
	if d.stories == nil {
		d.stories = map[string]Story{}
	}
	d.stories[result.Stream] = story
	return err
}

// Story returns what has been published of an id so far.
func (d *Direct) Story(id string) *Story {
	d.mu.Lock()
	defer d.mu.Unlock()
	return &Story{slices.Clone(d.stories[id].Runs), slices.Clone(d.stories[id].Statuses)}
}
