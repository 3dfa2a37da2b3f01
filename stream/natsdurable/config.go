package natsdurable

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/wire"
)

const (
	defaultPartitions = 8
	maxPartitions     = 1024
	maxReplicas       = 5
	defaultRetention  = 10 * time.Minute
	defaultCheckpoint = 10 * time.Second
	// requestTimeout bounds each wait for JetStream.
	requestTimeout = 3 * time.Second
)

// Config sets up a worker. The zero value suits a single JetStream server.
type Config struct {
	// Stream's Limits apply to each partition. They, its Settings and the model's hold for all workers, from
	// this one's start until the next one's. Its Workers, Pulse, StateFile and Limits.Lag are not used.
	Stream stream.Config
	// In and Out are the prefixes, by default "signal" and "result". In may be a pattern such as
	// "plant.*.*.vibration", whose wildcards are the words of a stream's id.
	In, Out string
	// Domain names the JetStream domain, if that is not the one of the connection's server.
	Domain string

	// Partitions is the most workers that can share the streams. It is fixed when the store is made.
	// For it, Replicas and Retention, zero means what the store has, or else 8, 1 and 10 minutes.
	// There are fewer partitions by default if the account allows too few streams or consumers.
	Partitions int
	Replicas   int
	// Retention is how long input and results are stored.
	Retention time.Duration
	// MaxBytes bounds the store, on each replica. Zero means what the store has, or else 4 GiB, but no
	// more than half of what JetStream has to spare. On a cluster, the partitions' logs set aside two
	// fifths more, which mapped input fills in place of the shared log.
	MaxBytes int64
	// Checkpoint is how often a busy partition's state is stored, by default every 10 seconds. A worker
	// that takes over replays the input since then.
	Checkpoint time.Duration

	// Logger, if set, hears of partitions as they move, and once of each problem.
	Logger *slog.Logger
}

func (c Config) resolve() (_ Config, err error) {
	c.In, c.Out = wire.CleanIn(c.In), cmp.Or(c.Out, wire.DefaultOut)
	c.Checkpoint, c.Logger = cmp.Or(c.Checkpoint, defaultCheckpoint), cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	c.Stream.Limits, err = c.Stream.Limits.Resolve()
	if err != nil {
		return c, err
	}
	switch {
	case c.Partitions < 0 || c.Partitions > maxPartitions:
		return c, fault.New(fault.BadOption, "there are %d partitions; use 1 to %d", c.Partitions, maxPartitions)
	case c.Replicas < 0 || c.Replicas > maxReplicas:
		return c, fault.New(fault.BadOption, "there are %d replicas; use 1 to %d", c.Replicas, maxReplicas)
	case c.MaxBytes < 0 || c.MaxBytes > 0 && c.MaxBytes < minBytes:
		return c, fault.New(fault.BadOption, "the store is limited to %d bytes; allow at least %d", c.MaxBytes, minBytes)
	case c.Checkpoint < 0:
		return c, fault.New(fault.BadOption, "the time between checkpoints is negative")
	case c.Retention != 0 && c.Retention < 2*c.Checkpoint:
		return c, fault.New(fault.BadOption, "the retention is %v; make it at least twice the %v between checkpoints", c.Retention, c.Checkpoint)
	}
	return c, wire.CheckSubjects([]string{c.In}, []string{c.Out})
}
