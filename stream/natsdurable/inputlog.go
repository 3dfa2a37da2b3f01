package natsdurable

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream/internal/jslog"
	"github.com/pulsed/pulsed/stream/wire"
)

// forms returns the input subjects that suit the model's number of inputs, and the others. A pattern for
// one input has no others, since what lies below a device's subject is not ours.
func (b *builder) forms() (usual, other string) {
	plain, named := wire.Forms(b.settings.In)
	if len(b.worker.model.Inputs()) > 1 {
		return named, plain
	}
	if wire.IsPattern(b.settings.In) {
		return plain, ""
	}
	return plain, named
}

// checkPrefixFree returns an error if the input log is yet to be made, and another stream has its subjects.
// The log of a service on "signal" gives way to one on "signal.b", since it can do without "signal.*.*".
func (b *builder) checkPrefixFree(ctx context.Context) error {
	if b.input != nil {
		return nil
	}
	usual, _ := b.forms()
	name, err := b.js.StreamNameBySubject(ctx, usual)
	if errors.Is(err, jetstream.ErrStreamNotFound) || name == b.names.Stream("in") { // Another worker may have just made ours.
		return nil
	}
	if err != nil {
		return err
	}
	b.outer, err = b.js.Stream(ctx, name)
	if err != nil {
		return err
	}
	config := b.outer.CachedInfo().Config
	if !wire.IsPattern(b.config.In) && strings.HasPrefix(name, "pulse_") && config.SubjectTransform != nil && config.SubjectTransform.Source == parent(b.config.In)+".*" {
		return nil
	}
	return fault.New(fault.PrefixOverlap, "the JetStream stream %s already stores subjects of %s; choose another --in, or the --out of the service that has them", name, usual)
}

func parent(prefix string) string { return prefix[:max(strings.LastIndexByte(prefix, '.'), 0)] }

func without(config jetstream.StreamConfig, subject string) jetstream.StreamConfig {
	config.Subjects = slices.DeleteFunc(slices.Clone(config.Subjects), func(s string) bool { return s == subject })
	return config
}

func (b *builder) ensureInput(ctx context.Context) error {
	const overlap = "input prefixes overlap, so one service takes only the usual form of subject"
	if b.outer != nil {
		config, given := b.outer.CachedInfo().Config, parent(b.config.In)+".*.*"
		b.config.Logger.Warn(overlap, "stream", config.Name, "without", given)
		if _, err := b.js.UpdateStream(ctx, without(config, given)); err != nil {
			return err
		}
	}
	config := b.inputConfig()
	input, err := b.ensure(ctx, config)
	if _, other := b.forms(); other != "" && jslog.Refusal(err) == jslog.SubjectsTaken {
		b.config.Logger.Warn(overlap, "stream", config.Name, "without", other)
		input, err = b.ensure(ctx, without(config, other))
	}
	if err != nil {
		return err
	}
	b.input, b.shared = input, newInputLog(b.js, input, b.names.Tick())
	b.retention.Store(int64(input.CachedInfo().Config.MaxAge))
	return nil
}

// inputConfig captures the input subjects, and files the model's usual form under the partition of its id.
// When it is full it refuses input, since all that it has taken is owed its results.
func (b *builder) inputConfig() jetstream.StreamConfig {
	usual, other := b.forms()
	kept := "data"
	for n := 1; n <= strings.Count(usual, "*"); n++ {
		kept += fmt.Sprintf(".{{wildcard(%d)}}", n)
	}
	destination := b.names.Subject("in", b.partitionFunction(), kept)
	config := jetstream.StreamConfig{
		Name: b.names.Stream("in"), Subjects: []string{usual, other, b.names.Subject("in", "*", "tick"), b.names.Subject("in", "*", "table"), b.changeSubject()},
		SubjectTransform: &jetstream.SubjectTransformConfig{Source: usual, Destination: destination},
		Replicas:         b.shape.replicas, MaxAge: b.shape.retention, MaxBytes: b.budget.input(), Discard: jetstream.DiscardNew,
	}
	// If only the log was lost, checkpoints and results still name its sequences. The new one starts past them all.
	if slices.ContainsFunc(b.existing(), func(s jetstream.Stream) bool { return s.CachedInfo().State.LastSeq > 1 }) {
		config.FirstSeq = uint64(time.Now().UnixMicro())
	}
	return without(config, "")
}
