package natsdurable

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pulsed/pulsed/stream"
)

// longestHole is the most that a stretch of the log with no entry counts towards idle time. Workers
// tick more often than that, so a longer one is an outage.
const longestHole = 3 * time.Second

// A change is an entry of the input log that sets the limits and settings of all partitions from there on.
type change struct {
	// Family is that of the engines whose model the settings and inputs are for.
	Family string
	Terms  stream.Terms
}

// termsFor returns the terms of an engine that had others in force before. One of another model takes only the limits.
func (c change) termsFor(e engine, before stream.Terms) stream.Terms {
	terms := c.Terms
	terms.Table = before.Table // It has entries of its own.
	if c.Family != e.family() {
		terms.Settings, terms.Inputs = before.Settings, before.Inputs
	}
	return terms
}

func holeFor(limits stream.Limits) time.Duration { return min(longestHole, limits.IdleTime()/4) }

// tickInterval leaves room for a tick or two to be late, before the hole would pass for an outage.
func tickInterval(limits stream.Limits) time.Duration {
	const shortest = 10 * time.Millisecond
	return max(holeFor(limits)/3, shortest)
}

// logChange appends a change to the log. The state stream keeps the latest, for an owner that cannot
// get it from there.
func (s *store) logChange(ctx context.Context, c change) error {
	data, err := json.Marshal(c)
	if err != nil {
		return err
	}
	if _, err := s.js.Publish(ctx, s.names.Subject("state", "terms"), data); err != nil {
		return err
	}
	if _, err := s.js.Publish(ctx, s.changeSubject(), data); err != nil {
		return err
	}
	return s.markLogs(ctx)
}

// latestChange returns nil if no worker has logged one.
func (s *store) latestChange(ctx context.Context) (*change, error) {
	msg, err := s.state.GetLastMsgForSubject(ctx, s.names.Subject("state", "terms"))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	latest := new(change)
	return latest, json.Unmarshal(msg.Data, latest)
}
