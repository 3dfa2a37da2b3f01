package natsdurable

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream/internal/jslog"
)

// A part is something of a worker that can be out of order. Of several problems, the first part's is shown.
type part int

const (
	storePart part = iota
	logPart
	heartbeatPart
	partitionsPart
	startPart
)

// calmTime is how long all must be well before the log says so. A log that hovers at full is one problem.
const calmTime = 5 * time.Second

var errStarting = fault.New(fault.NoJetStream, "the worker is starting")

// health holds what keeps a worker from working, and logs each cause once until all is well again.
type health struct {
	log *slog.Logger

	mu       sync.Mutex
	problems map[part]error
	told     map[cause]bool
	troubled time.Time // when a problem was last recorded
}

// A cause is what the errors of one problem have in common, whichever request met it.
type cause struct {
	code    fault.Code
	refusal jetstream.ErrorCode
}

func causeOf(err error) cause {
	if errors.Is(err, fault.StoreFull) {
		return cause{code: fault.StoreFull}
	}
	return cause{fault.CodeOf(err, ""), jslog.Refusal(err)}
}

func newHealth(log *slog.Logger) *health {
	return &health{log: log, problems: map[part]error{startPart: errStarting}, told: map[cause]bool{}}
}

// set records a part's problem, or with nil that it has none.
func (h *health) set(which part, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err == nil {
		delete(h.problems, which)
		if len(h.problems) == 0 && len(h.told) > 0 && time.Since(h.troubled) >= calmTime {
			clear(h.told)
			h.log.Info("the worker is working again")
		}
		return
	}
	h.problems[which], h.troubled = err, time.Now()
	// The connection's own handlers tell of a disconnection.
	if which != startPart && !errors.Is(err, errDisconnected) && !h.told[causeOf(err)] {
		h.told[causeOf(err)] = true
		h.log.Warn("the worker is not ready", "error", err)
	}
}

func (h *health) problem() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.problems) == 0 {
		return nil
	}
	return h.problems[slices.Min(slices.Collect(maps.Keys(h.problems)))]
}

func (h *health) denied() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.ContainsFunc(slices.Collect(maps.Values(h.problems)), func(err error) bool { return errors.Is(err, fault.Unauthorized) })
}

// explain names the cause of a failed request, after what it was for.
func (w *Worker) explain(err error, format string, args ...any) error {
	err = jslog.Explain(w.conn, err)
	switch {
	case err == nil || fault.CodeOf(err, "") != "":
	case !w.conn.IsConnected() || errors.Is(err, nats.ErrDisconnected):
		err = errDisconnected
	case fencedOff(err):
		err = fmt.Errorf("another worker wrote to it at the same time: %w", err)
	case jslog.Unanswered(err) || errors.Is(err, nats.ErrNoResponders) || errors.Is(err, jetstream.ErrNoStreamResponse):
		err = fmt.Errorf("JetStream does not answer; it may be overloaded, or electing a leader: %w", err)
	}
	return fault.Wrap(err, fault.NoJetStream, format, args...)
}

// restoreInbox reconnects once a revoked permission to subscribe has come back. The server dropped the
// inbox that the client library shares among requests, and only a new connection subscribes to it again.
func (w *Worker) restoreInbox(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
		if !w.health.denied() || !w.freshInboxWorks() {
			continue
		}
		_, err := w.js.AccountInfo(ctx)
		if errors.Is(err, context.DeadlineExceeded) {
			_ = w.conn.ForceReconnect() // It fails only if the connection has closed.
		}
	}
}

func (w *Worker) apiSubject(request string) string {
	if w.config.Domain == "" {
		return jetstream.DefaultAPIPrefix + request
	}
	return "$JS." + w.config.Domain + ".API." + request
}

func (w *Worker) freshInboxWorks() bool {
	replies, err := w.conn.SubscribeSync(w.conn.NewInbox())
	if err != nil {
		return false
	}
	defer replies.Unsubscribe() //nolint:errcheck // It fails only if the connection has closed.
	if w.conn.PublishRequest(w.apiSubject("INFO"), replies.Subject, nil) != nil {
		return false
	}
	_, err = replies.NextMsg(time.Second)
	return err == nil
}
