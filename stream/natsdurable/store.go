package natsdurable

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/wire"
)

const (
	// openTimeout allows for a cluster that is still electing its leaders.
	openTimeout     = time.Minute
	duplicateWindow = time.Minute
)

// A store is the JetStream side of one service: its input log, its state, and an output stream for each partition.
type store struct {
	js        jetstream.JetStream
	names     wire.Store
	settings  settings
	retention time.Duration
	state     jetstream.Stream
}

// openStore creates whatever is missing. Workers may do so at the same time.
func openStore(ctx context.Context, conn *nats.Conn, config Config, ours settings) (*store, error) {
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(requestTimeout),
		jetstream.WithPublishAsyncTimeout(2*requestTimeout), jetstream.WithPublishAsyncMaxPending(maxPartitions*window))
	if err != nil {
		return nil, fault.Wrap(err, fault.NoJetStream, "cannot use JetStream")
	}
	s := &store{js: js, names: wire.StoreFor(config.Out)}
	for start := time.Now(); ; {
		if err = s.create(ctx, config, ours); err == nil {
			return s, nil
		}
		if lasting(err, conn) || time.Since(start) > openTimeout {
			return nil, fault.Wrap(err, fault.NoJetStream, "cannot open the durable store, which needs nats-server 2.12 or later with JetStream on")
		}
		config.Logger.Warn("waiting for JetStream", "error", err)
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(beatInterval):
		}
	}
}

// lasting reports whether trying again is pointless.
func lasting(err error, conn *nats.Conn) bool {
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		const replicasNotSupported, noPeers = 10074, 10005
		switch refusal.ErrorCode {
		case jetstream.JSErrCodeJetStreamNotEnabled, jetstream.JSErrCodeJetStreamNotEnabledForAccount, replicasNotSupported:
			return true
		case jetstream.JSErrCodeStreamWrongLastSequence, jetstream.JSErrCodeStreamNameInUse, noPeers: // Others are starting too.
			return false
		}
		return refusal.Code == http.StatusBadRequest
	}
	return fault.CodeOf(err, "") != "" || conn.IsClosed() || errors.Is(err, nats.ErrNoResponders) && conn.ConnectedClusterName() == ""
}

func (s *store) create(ctx context.Context, config Config, ours settings) (err error) {
	// A worker that will be refused must change nothing, so the settings are agreed before any update.
	state := jetstream.StreamConfig{
		Name: s.names.Stream("state"), Subjects: []string{s.names.Subject("state", ">")}, MaxMsgsPerSubject: 1, Replicas: config.Replicas,
	}
	if s.state, err = s.ensure(ctx, state, 0, 0); err != nil {
		return err
	}
	if s.settings, err = s.agree(ctx, ours); err != nil {
		return err
	}
	if s.state, err = s.ensure(ctx, state, config.Replicas, 0); err != nil {
		return err
	}
	base := jetstream.StreamConfig{Replicas: s.state.CachedInfo().Config.Replicas, MaxAge: cmp.Or(config.Retention, defaultRetention)}
	input, err := s.ensure(ctx, s.inputConfig(base), config.Replicas, config.Retention)
	if err != nil {
		return err
	}
	s.retention = input.CachedInfo().Config.MaxAge
	base.MaxAge = s.retention
	for partition := range s.settings.Partitions {
		if _, err := s.ensure(ctx, s.outputConfig(base, partition, config.Out), config.Replicas, config.Retention); err != nil {
			return err
		}
	}
	return nil
}

// ensure creates a stream, or else gives it the replicas and retention that are not zero.
func (s *store) ensure(ctx context.Context, config jetstream.StreamConfig, replicas int, retention time.Duration) (jetstream.Stream, error) {
	found, err := s.js.Stream(ctx, config.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		config.Duplicates = min(config.MaxAge, duplicateWindow)
		return s.js.CreateStream(ctx, config)
	}
	if err != nil {
		return nil, err
	}
	config = found.CachedInfo().Config
	if replicas, retention = cmp.Or(replicas, config.Replicas), cmp.Or(retention, config.MaxAge); replicas == config.Replicas && retention == config.MaxAge {
		return found, nil
	}
	config.Replicas, config.MaxAge, config.Duplicates = replicas, retention, min(retention, duplicateWindow)
	return s.js.UpdateStream(ctx, config)
}

// inputConfig captures the input subjects, and files each message under the partition of its id.
func (s *store) inputConfig(config jetstream.StreamConfig) jetstream.StreamConfig {
	source := s.settings.In + ".*"
	destination := s.names.Subject("in", fmt.Sprintf("{{partition(%d,1)}}", s.settings.Partitions), "data", "{{wildcard(1)}}")
	if len(s.settings.Inputs) > 1 {
		source, destination = source+".*", destination+".{{wildcard(2)}}"
	}
	config.Name, config.Subjects = s.names.Stream("in"), []string{source, s.names.Subject("in", "*", "tick")}
	config.SubjectTransform = &jetstream.SubjectTransformConfig{Source: source, Destination: destination}
	return config
}

func (s *store) outputConfig(config jetstream.StreamConfig, partition int, out string) jetstream.StreamConfig {
	config.Name, config.Subjects = s.names.OutputStream(partition), []string{s.subject("out", partition, ">")}
	config.RePublish = &jetstream.RePublish{Source: s.names.Results(partition) + ".>", Destination: out + ".>"}
	config.AllowAtomicPublish = true
	config.Metadata = map[string]string{wire.PartitionsKey: strconv.Itoa(s.settings.Partitions)}
	return config
}

func (s *store) subject(kind string, partition int, rest ...string) string {
	return s.names.Subject(kind, strconv.Itoa(partition), strings.Join(rest, "."))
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

// expiredAfter reports whether input that followed a sequence has left the log.
func (s *store) expiredAfter(ctx context.Context, sequence uint64) (bool, error) {
	input, err := s.js.Stream(ctx, s.names.Stream("in"))
	if err != nil {
		return false, err
	}
	return input.CachedInfo().State.FirstSeq > sequence+1, nil
}
