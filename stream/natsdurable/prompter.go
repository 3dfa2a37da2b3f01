package natsdurable

import (
	"context"
	"time"

	"github.com/pulsed/pulsed/stream"
)

// promptSlack lets an entry that is on its way serve as the tick, and bounds the ticks of one partition.
const promptSlack = 20 * time.Millisecond

// A prompter logs a tick when a stream's wait for a message runs out and the log is quiet. Waits are
// counted in the log's time, and are far shorter than the time between the regular ticks.
type prompter struct {
	setFor time.Time
	rings  <-chan time.Time
}

// setPrompter follows each batch.
func (o *owner) setPrompter() {
	switch until, waiting := stream.WaitsUntil(o.sequencer); {
	case !waiting:
		o.prompter = prompter{}
	case !until.Equal(o.prompter.setFor):
		o.prompter = prompter{until, time.After(until.Sub(o.at.Time) + promptSlack)}
	}
}

func (o *owner) prompt() {
	o.prompter = prompter{}
	log := o.source
	o.helpers.Go(func() {
		ctx, cancel := context.WithTimeout(o.ctx, requestTimeout)
		defer cancel()
		_, _ = log.appendTick(ctx) // If it fails, a regular tick ends the wait.
	})
}
