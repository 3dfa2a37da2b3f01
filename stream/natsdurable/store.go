package natsdurable

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pulsed/pulsed/stream/internal/jslog"
	"github.com/pulsed/pulsed/stream/wire"
)

// A store is the JetStream side of one service: its shared input log, its state, and for each partition an
// output stream and perhaps a log.
type store struct {
	js           jetstream.JetStream
	names        wire.Store
	settings     settings
	state, input jetstream.Stream
	shared       *inputLog // describes input
	logs         []int     // the partitions that have a log of their own

	// The keeper updates these for the owners.
	retention   atomic.Int64  // a time.Duration, which any worker may change
	lastTick    atomic.Uint64 // the sequence of our last tick
	crowded     atomic.Bool   // the shared log needs later checkpoints, to be trimmed
	accountFull atomic.Bool
	rewinds     atomic.Uint64 // counts our ticks whose sequence the log had given before
	// seen is a late sequence of the shared log. Owners raise it for the keeper.
	seen atomic.Uint64
}

func (s *store) subject(kind string, partition int, rest ...string) string {
	return s.names.Subject(kind, strconv.Itoa(partition), strings.Join(rest, "."))
}

// Every partition reads the changes.
func (s *store) changeSubject() string { return s.names.Subject("in", "all", "terms") }

// follower reads a partition's part of the shared log. A stream has one subject transform, which files the
// usual form of subject by partition. All partitions read messages in the other form, and pick their own.
func (s *store) follower(partition int, after uint64) jslog.Follower {
	plain, named := wire.Forms(s.settings.In)
	follower := s.shared.follower(after)
	follower.Filter, follower.Also = s.subject("in", partition, ">"), []string{s.names.Subject("in", "all", "*"), plain, named}
	return follower
}

func (s *store) partitionOf(id string) int { return wire.PartitionOf(id, s.settings.Partitions) }

// partitionFunction is partitionOf as the server spells it.
func (s *store) partitionFunction() string {
	arguments := strconv.Itoa(s.settings.Partitions)
	for n := range wire.Words(s.settings.In) {
		arguments += "," + strconv.Itoa(n+1)
	}
	return "{{partition(" + arguments + ")}}"
}

// swap stores value on a subject whose last sequence is still revision, and returns the new revision.
func (s *store) swap(ctx context.Context, subject string, revision uint64, value any) (uint64, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return 0, err
	}
	ack, err := s.js.Publish(ctx, subject, data, jetstream.WithExpectLastSequencePerSubject(revision))
	if err != nil {
		return 0, err
	}
	return ack.Sequence, nil
}
