package natsdurable

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pulsed/pulsed/stream/internal/jslog"
)

// An inputLog is the log that all partitions share, or the log of one partition.
type inputLog struct {
	js           jetstream.JetStream
	name, origin string
	tickSubject  string
}

func newInputLog(js jetstream.JetStream, found jetstream.Stream, tickSubject string) *inputLog {
	info := found.CachedInfo()
	return &inputLog{js: js, name: info.Config.Name, origin: jslog.Origin(info), tickSubject: tickSubject}
}

// open returns jslog.ErrReplaced if the stream is not the one that was found at first.
func (l *inputLog) open(ctx context.Context) (jetstream.Stream, error) {
	found, err := l.js.Stream(ctx, l.name)
	if errors.Is(err, jetstream.ErrStreamNotFound) || err == nil && jslog.Origin(found.CachedInfo()) != l.origin {
		return nil, jslog.ErrReplaced
	}
	return found, err
}

func (l *inputLog) info(ctx context.Context) (*jetstream.StreamInfo, error) {
	found, err := l.open(ctx)
	if err != nil {
		return nil, err
	}
	return found.CachedInfo(), nil
}

func (l *inputLog) follower(after uint64) jslog.Follower {
	return jslog.Follower{JetStream: l.js, Stream: l.name, Origin: l.origin, After: after, Tidy: true}
}

// appendTick returns the sequence of an entry that only tells the time.
func (l *inputLog) appendTick(ctx context.Context) (uint64, error) {
	ack, err := l.js.Publish(ctx, l.tickSubject, nil, jetstream.WithRetryAttempts(0))
	if err != nil {
		return 0, err
	}
	return ack.Sequence, nil
}

// end returns the sequence of the log's last entry, and whether the log has lost one that it once had.
func (l *inputLog) end(ctx context.Context, had uint64) (last uint64, lost bool, err error) {
	info, err := l.info(ctx)
	if err != nil {
		return 0, false, err
	}
	if info.State.LastSeq >= had {
		return info.State.LastSeq, false, nil
	}
	// A deposed leader can describe an old log, but cannot acknowledge an entry.
	tick, err := l.appendTick(ctx)
	return tick, err == nil && tick <= had, err
}

// skipped reports whether entries left the log before they were read, which a consumer passes in silence.
// It asks the server only where that is likely: after a new consumer, near the retention, or when ticks
// are missing, as after a purge.
func (l *inputLog) skipped(ctx context.Context, at position, next jslog.Record, retention time.Duration) (bool, error) {
	nearExpiry := retention > 0 && time.Since(at.Time) > retention/10*9
	likely := next.Resumed || nearExpiry || next.Time.Sub(at.Time) > longestHole
	if next.Sequence == at.Sequence+1 || !likely {
		return false, nil
	}
	info, err := l.info(ctx)
	return err == nil && info.State.FirstSeq > at.Sequence+1, err
}
