package main

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/natsio"
)

// A pubWatch listens for what the service says of the stream being sent. A nil one hears nothing.
type pubWatch struct {
	log    *slog.Logger
	ending chan struct{} // closed before the end is sent
	heard  chan struct{}
	over   chan struct{}
	loss   chan error // the first
	// Sending ends any earlier stream with the same id, so an end is surely this one's only once it has
	// begun, with rows from step 0. A model of events alone gives no such sign.
	begun bool
	ended atomic.Bool
}

func watchStream(ctx context.Context, reader *natsio.Reader, log *slog.Logger) *pubWatch {
	w := &pubWatch{log: log, ending: make(chan struct{}), heard: make(chan struct{}, 1), over: make(chan struct{}, 1), loss: make(chan error, 1)}
	go func() {
		for {
			reading, err := reader.Next(ctx)
			if err != nil && !errors.Is(err, fault.BadHeader) {
				return
			}
			w.hear(reading)
		}
	}()
	return w
}

func (w *pubWatch) hear(reading natsio.Reading) {
	offer(w.heard, struct{}{})
	status := reading.Status
	if status == nil {
		w.begun = w.begun || reading.Values != nil && reading.Step == 0
		return
	}
	if status.Event != stream.End {
		w.log.Warn("the service reports a problem", "event", status.Event, "reason", status.Reason)
		offer(w.loss, lossOf(reading))
	} else if status.Reason == "shutdown" {
		offer(w.loss, fault.New(fault.ResultsLost, "the service shut down before stream %q was over", reading.Stream))
		w.log.Warn("the service shut down")
	}
	select {
	case <-w.ending:
		if status.Event == stream.End {
			w.ended.Store(true)
		}
		if status.Event == stream.End && (w.begun || len(w.loss) > 0) || status.Event == stream.Failed {
			offer(w.over, struct{}{})
		}
	default:
	}
}

func (w *pubWatch) expectEnd() {
	if w != nil {
		close(w.ending)
	}
}

// wait returns the first loss, once the stream is over or the service has gone quiet.
func (w *pubWatch) wait(ctx context.Context, patience time.Duration) error {
	if w == nil {
		return nil
	}
	for waiting := true; waiting; {
		select {
		case <-w.heard:
		case <-w.over:
			waiting = false
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(patience):
			if waiting = false; len(w.loss) == 0 && !w.ended.Load() {
				w.log.Warn("no service has announced the stream's end; check that one runs with these prefixes, and has all its inputs")
			}
		}
	}
	if len(w.loss) > 0 {
		return <-w.loss
	}
	return nil
}

func offer[T any](to chan<- T, value T) {
	select {
	case to <- value:
	default:
	}
}
