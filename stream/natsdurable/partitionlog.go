package natsdurable

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pulsed/pulsed/stream/internal/jslog"
	"github.com/pulsed/pulsed/stream/wire"
)

// Only one JetStream stream may take a subject, so all that is published on signal.<id> passes one leader.
// NATS divides a subject in one way alone, by a mapping in the account, which no client can set. So on a
// cluster each partition has a log that stands ready for the mapped subjects.

// partitionLogBase lies below the sequences of every partition's log, and above those of any shared log. So
// places go on rising when a partition moves to its own. Sequences stay under 2^53, for clients in JavaScript.
const partitionLogBase = 1 << 52

func inPartitionLog(sequence uint64) bool { return sequence >= partitionLogBase }

func (s *store) logName(partition int) string { return s.names.Stream("in_" + strconv.Itoa(partition)) }

// markSubject is that of the entries of a partition's log that are not input.
func (s *store) markSubject(partition int) string { return s.subject("in", partition, "mark") }

// mappedSuffix is what the mapping adds to a subject. The server checks permissions after it has mapped,
// so the subject stays below the producer's own. A mapping for other partitions finds no stream.
func (s *store) mappedSuffix(partition string) string {
	return fmt.Sprintf(".%s.%s.of%d", s.names, partition, s.settings.Partitions)
}

// mapping returns where the servers should send a form of the input's subjects.
func (s *store) mapping(form string) string {
	for n := 1; strings.Contains(form, "*"); n++ {
		form = strings.Replace(form, "*", fmt.Sprintf("{{wildcard(%d)}}", n), 1)
	}
	return form + s.mappedSuffix(s.partitionFunction())
}

// markLogs makes all that the shared log holds so far come before the next input of each partition's log.
func (s *store) markLogs(ctx context.Context) error {
	if len(s.logs) == 0 {
		return nil
	}
	tick, err := s.shared.appendTick(ctx)
	for i := 0; i < len(s.logs) && err == nil; i++ {
		_, err = s.appendMark(ctx, s.logs[i], tick)
	}
	return err
}

// appendMark stands in a partition's log for the entries of the shared log up to a sequence.
func (s *store) appendMark(ctx context.Context, partition int, upTo uint64) (uint64, error) {
	ack, err := s.js.Publish(ctx, s.markSubject(partition), strconv.AppendUint(nil, upTo, 10))
	if err != nil {
		return 0, err
	}
	return ack.Sequence, nil
}

// clustered tells a cluster from a lone leaf node too, which names its cluster after itself.
func (s *store) clustered() bool {
	cluster := s.state.CachedInfo().Cluster
	return cluster != nil && cluster.Name != "" && (cluster.Name != cluster.Leader || len(cluster.Replicas) > 0)
}

// planLogs decides whether partitions have logs. A store that has some keeps them. They may go unused, so
// new ones take at most half of the streams that the account has free.
func (b *builder) planLogs(ctx context.Context) error {
	for partition := range b.settings.Partitions {
		found, err := b.find(ctx, b.logName(partition))
		if err != nil {
			return err
		}
		if found != nil {
			b.withLogs = true
			return nil
		}
	}
	if !b.clustered() {
		return nil
	}
	tier, err := allowance(ctx, b.js, b.shape.replicas)
	if err != nil {
		return err
	}
	needed := tier.Streams + 2*b.settings.Partitions
	if b.input == nil {
		needed++
	}
	if limit := tier.Limits.MaxStreams; limit > 0 && limit < needed {
		b.config.Logger.Info("all input passes one server; for a log for each partition, raise the account's max_streams", "to", needed)
		return nil
	}
	b.withLogs = true
	return nil
}

// ensureLogs makes the logs of the partitions. The store works without them, if the servers have no room.
func (b *builder) ensureLogs(ctx context.Context) error {
	if !b.withLogs {
		return nil
	}
	unused, mapped := true, false
	for partition := range b.settings.Partitions {
		log, err := b.ensureLog(ctx, partition)
		if err != nil {
			return err
		}
		if log == nil {
			return nil
		}
		info := log.CachedInfo()
		unused, mapped = unused && info.State.LastSeq < info.Config.FirstSeq, mapped || info.State.NumSubjects > 1
		b.logs = append(b.logs, partition)
	}
	if unused {
		b.worker.placeNewLogs(ctx, b.store)
	}
	plain, named := wire.Forms(b.settings.In)
	for _, form := range []string{plain, named} {
		if !mapped && slices.Contains(b.input.CachedInfo().Config.Subjects, form) {
			b.config.Logger.Info(`to spread the input over the servers, give them this mapping (see "Several servers" in docs/durable.md)`, "from", form, "to", b.mapping(form))
		}
	}
	return nil
}

// ensureLog returns nil if the servers' limits allow no such log. One that they allow no change stays as it is.
func (b *builder) ensureLog(ctx context.Context, partition int) (jetstream.Stream, error) {
	log, refusal := b.ensure(ctx, b.logConfig(partition))
	limits := []jetstream.ErrorCode{jslog.NoRoom, jslog.NoPeers, jslog.TooManyStreams, jslog.SubjectsTaken}
	if !slices.Contains(limits, jslog.Refusal(refusal)) {
		return log, refusal
	}
	refusal = jslog.Explain(b.js.Conn(), refusal)
	log, err := b.find(ctx, b.logName(partition))
	switch {
	case err != nil:
	case log == nil:
		b.config.Logger.Warn("a partition has no log of its own, so the servers must not map the input", "partition", partition, "error", refusal)
	default:
		b.config.Logger.Warn("a partition's log cannot be changed, and stays as it is", "partition", partition, "error", refusal)
	}
	return log, err
}

// logConfig gives the logs together as much room as the shared log has. Input takes one way or the other,
// and the mapping can come or go while no worker runs to shift the room.
func (b *builder) logConfig(partition int) jetstream.StreamConfig {
	plain, named := wire.Forms(b.settings.In)
	suffix := b.mappedSuffix(strconv.Itoa(partition))
	return jetstream.StreamConfig{
		Name: b.logName(partition), Subjects: []string{plain + suffix, named + suffix, b.markSubject(partition)},
		Replicas: b.shape.replicas, MaxAge: b.shape.retention, Discard: jetstream.DiscardNew,
		MaxBytes: b.budget.perPartition(b.settings.Partitions),
		FirstSeq: partitionLogBase + uint64(time.Now().UnixMicro()), // A log that is made anew starts past the lost one.
	}
}
