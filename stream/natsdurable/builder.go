package natsdurable

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream/internal/jslog"
	"github.com/pulsed/pulsed/stream/wire"
)

// A shape is what a store is made with where the config leaves that open.
type shape struct {
	partitions, replicas int
	retention            time.Duration
}

// A builder makes one attempt to create what a store lacks, and to bring the rest up to date. Workers
// may do so at the same time. All checks come first, so that a worker which is refused changes nothing.
type builder struct {
	*store
	worker *Worker
	config Config
	shape  shape

	// outer is the log of a service that must leave our input prefix to us.
	outer    jetstream.Stream
	outputs  []jetstream.Stream // those that exist, from partition 0 up to the first that does not
	revision uint64             // of the settings
	tier     jetstream.Tier
	budget   budget
	withLogs bool // for the partitions
}

func (b *builder) build(ctx context.Context) (err error) {
	b.tier, err = b.survey(ctx)
	if err != nil {
		return err
	}
	stored := b.settings
	if err := b.plan(); err != nil {
		return err
	}
	if err := b.checkPrefixFree(ctx); err != nil {
		return err
	}
	if stored.Version == 1 {
		if err := b.worker.awaitFormat1Workers(ctx, b.names); err != nil {
			return err
		}
	}
	if err := b.reserve(ctx); err != nil {
		return err
	}
	if b.revision == 0 {
		b.settings.Payload = min(b.settings.Payload, int(min(b.budget.perPartition(b.settings.Partitions)/4, maxPayload)))
	}
	if stored.Version != storeVersion {
		b.settings.Version = storeVersion
		if _, err := b.swap(ctx, b.names.Subject("state", "settings"), b.revision, b.settings); err != nil {
			return err
		}
	}
	// The logs come last, so that no input is taken for a store that cannot be completed.
	for partition := range b.settings.Partitions {
		if _, err := b.ensure(ctx, b.outputConfig(partition)); err != nil {
			return err
		}
	}
	if err := b.planLogs(ctx); err != nil {
		return err
	}
	if err := b.ensureInput(ctx); err != nil {
		return err
	}
	return b.ensureLogs(ctx)
}

// survey finds what exists, and what the account allows.
func (b *builder) survey(ctx context.Context) (tier jetstream.Tier, err error) {
	if _, err := b.js.AccountInfo(ctx); err != nil { // Of all requests, this one says best why JetStream is absent.
		return tier, err
	}
	b.state, err = b.find(ctx, b.names.Stream("state"))
	if err != nil {
		return tier, err
	}
	b.input, err = b.find(ctx, b.names.Stream("in"))
	if err != nil {
		return tier, err
	}
	for {
		output, err := b.find(ctx, b.names.OutputStream(len(b.outputs)))
		if err != nil {
			return tier, err
		}
		if output == nil {
			break
		}
		b.outputs = append(b.outputs, output)
	}
	if b.input != nil {
		b.shape.retention = b.input.CachedInfo().Config.MaxAge
	}
	if b.state != nil {
		b.shape.replicas = b.state.CachedInfo().Config.Replicas
		b.settings, b.revision, err = b.readSettings(ctx)
		if err != nil {
			return tier, err
		}
	}
	b.shape.replicas, b.shape.retention = cmp.Or(b.config.Replicas, b.shape.replicas), cmp.Or(b.config.Retention, b.shape.retention)
	return allowance(ctx, b.js, b.shape.replicas)
}

// find returns nil for a stream that does not exist.
func (b *builder) find(ctx context.Context, name string) (jetstream.Stream, error) {
	found, err := b.js.Stream(ctx, name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, nil
	}
	return found, err
}

func (b *builder) existing() []jetstream.Stream {
	return slices.DeleteFunc(append([]jetstream.Stream{b.state, b.input}, b.outputs...), func(s jetstream.Stream) bool { return s == nil })
}

// plan settles the store's settings, and checks them against the worker and the account.
func (b *builder) plan() (err error) {
	serverPayload := b.js.Conn().MaxPayload()
	if b.revision == 0 {
		terms := b.worker.change.Terms
		b.settings = settings{In: b.config.In, Payload: payloadFor(serverPayload), Model: b.worker.engine.Model, Inputs: terms.Inputs, Limits: terms.Limits}
		if len(b.outputs) > 0 { // Only the state was lost.
			b.settings.Partitions, _ = strconv.Atoi(b.outputs[0].CachedInfo().Config.Metadata[wire.PartitionsKey])
		}
	}
	if b.settings.Partitions < 1 || b.neverWorked() {
		b.settings.Partitions, err = fitPartitions(b.tier, len(b.existing()), b.config.Partitions, b.shape.partitions)
		if err != nil {
			return err
		}
		if b.config.Partitions == 0 && b.settings.Partitions < b.shape.partitions {
			b.config.Logger.Info("the account's limits on streams and consumers leave room for fewer partitions than usual", "partitions", b.settings.Partitions)
		}
	}
	b.shape.partitions = b.settings.Partitions
	if limit := b.tier.Limits.MaxStreams; b.settings.Version == 1 && len(b.outputs) < b.settings.Partitions && limit > 0 {
		if needed := b.tier.Streams - len(b.existing()) + b.settings.Partitions + 2; needed > limit {
			return fault.New(fault.NoJetStream, "the store holds input for %d partitions, and lacks some of their streams; raise the account's max_streams from %d to %d, "+
				"or wait for that input to expire", b.settings.Partitions, limit, needed)
		}
	}
	return b.settings.admit(b.config, serverPayload)
}

// neverWorked reports whether a worker of format 1 fixed the partitions, and then failed to create
// their streams. With no input stored, they can be chosen again.
func (b *builder) neverWorked() bool {
	return b.settings.Version == 1 && len(b.outputs) < b.settings.Partitions && b.state.CachedInfo().State.Msgs == 1 &&
		(b.input == nil || b.input.CachedInfo().State.Msgs == 0)
}

// reserve settles the budget, and makes the state stream.
func (b *builder) reserve(ctx context.Context) (err error) {
	var recorded int64
	if b.state != nil {
		recorded, _ = strconv.ParseInt(b.state.CachedInfo().Config.Metadata[bytesKey], 10, 64)
	}
	b.budget = budget(cmp.Or(b.config.MaxBytes, recorded))
	switch largest := largestStream(b.tier); {
	case b.config.MaxBytes > 0 && b.budget.input() > largest:
		return fault.New(fault.StoreFull, "the input log would have %d bytes, and the account allows a stream %d; lower --max-store, or raise its disk_max_stream_bytes", b.budget.input(), largest)
	case b.budget == 0:
		err = b.findRoom(ctx, budget(min(defaultBytes, largest)))
	case b.state == nil:
		_, err = b.ensure(ctx, b.stateConfig(min(int64(b.budget), largest))) // This shows that the whole budget fits.
	case int64(b.budget) > recorded && recorded > 0:
		err = b.resizeState(ctx, min(b.state.CachedInfo().Config.MaxBytes+int64(b.budget)-recorded, largest)) // And this, that its growth does.
	}
	if err != nil {
		return err
	}
	b.state, err = b.ensure(ctx, b.stateConfig(b.budget.state()))
	return err
}

// findRoom halves the default budget until twice as much is free. A server does not tell its room,
// except by refusing to set it aside, so the state stream asks for that much for a moment.
func (b *builder) findRoom(ctx context.Context, most budget) error {
	for b.budget = most; ; b.budget /= 2 {
		err := b.resizeState(ctx, min(2*int64(b.budget), largestStream(b.tier)))
		if !jslog.NoRoomFor(err) {
			return err
		}
		if b.budget/2 >= minBytes {
			continue
		}
		if b.state != nil {
			return nil // It stays as large as it is.
		}
		return err
	}
}

func (b *builder) resizeState(ctx context.Context, size int64) (err error) {
	if b.state == nil {
		_, err = b.create(ctx, b.stateConfig(size))
		return err
	}
	config := b.state.CachedInfo().Config
	config.MaxBytes, config.Duplicates = max(size, 2*int64(b.state.CachedInfo().State.Bytes)), 0
	_, err = b.js.UpdateStream(ctx, config)
	return err
}

func (b *builder) create(ctx context.Context, config jetstream.StreamConfig) (jetstream.Stream, error) {
	config.Metadata = maps.Collect(maps.All(config.Metadata))
	config.Metadata[jslog.OriginKey] = rand.Text()
	return b.js.CreateStream(ctx, config)
}

// ensure creates a stream, or else updates what the store depends on. The rest is left to its operator.
func (b *builder) ensure(ctx context.Context, wanted jetstream.StreamConfig) (jetstream.Stream, error) {
	found, err := b.find(ctx, wanted.Name)
	if err != nil {
		return nil, err
	}
	if found == nil {
		return b.create(ctx, wanted)
	}
	before := found.CachedInfo().Config
	config := before
	config.Subjects, config.SubjectTransform = wanted.Subjects, wanted.SubjectTransform
	config.Discard, config.AllowAtomicPublish = wanted.Discard, wanted.AllowAtomicPublish
	config.Replicas, config.MaxBytes = cmp.Or(b.config.Replicas, before.Replicas), b.bound(found.CachedInfo(), wanted)
	if b.config.Retention != 0 {
		config.MaxAge = wanted.MaxAge
	}
	config.Metadata = maps.Collect(maps.All(before.Metadata))
	maps.Copy(config.Metadata, wanted.Metadata)
	if reflect.DeepEqual(config, before) {
		return found, nil
	}
	config.Duplicates = 0 // The server picks a window that suits its own limit and the retention.
	updated, err := b.js.UpdateStream(ctx, config)
	if jslog.NoRoomFor(err) && b.config.MaxBytes == 0 && before.MaxBytes <= 0 {
		b.config.Logger.Warn("JetStream has no room to set aside for a stream, so only the account's limit bounds it", "stream", config.Name)
		config.MaxBytes = before.MaxBytes
		return b.js.UpdateStream(ctx, config)
	}
	return updated, err
}

// bound returns the max_bytes for a stream that exists. The server drops what lies past a new bound, so
// a stream that holds too much for it keeps room to spare. Only results give way, to a bound that was asked for.
func (b *builder) bound(info *jetstream.StreamInfo, wanted jetstream.StreamConfig) int64 {
	current, roomy := info.Config.MaxBytes, max(wanted.MaxBytes, 2*int64(info.State.Bytes))
	asked, isState := b.config.MaxBytes > 0, wanted.Name == b.names.Stream("state")
	switch {
	case asked && wanted.Discard == jetstream.DiscardOld:
		return wanted.MaxBytes
	case current <= 0:
		return roomy
	case asked || isState:
		return max(wanted.MaxBytes, min(current, roomy))
	}
	return current
}

func (b *builder) stateConfig(size int64) jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name: b.names.Stream("state"), Subjects: []string{b.names.Subject("state", ">")}, Replicas: b.shape.replicas,
		MaxMsgsPerSubject: 1, MaxBytes: size, Discard: jetstream.DiscardNew,
		Metadata: map[string]string{bytesKey: strconv.FormatInt(int64(b.budget), 10)},
	}
}

func (b *builder) outputConfig(partition int) jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name: b.names.OutputStream(partition), Subjects: []string{b.subject("out", partition, ">")},
		RePublish: &jetstream.RePublish{Source: b.names.Results(partition) + ".>", Destination: b.config.Out + ".>"},
		Replicas:  b.shape.replicas, MaxAge: b.shape.retention, AllowAtomicPublish: true,
		MaxBytes: max(b.budget.perPartition(b.settings.Partitions), 4*int64(b.settings.Payload)),
		Metadata: map[string]string{wire.PartitionsKey: strconv.Itoa(b.settings.Partitions)},
	}
}
