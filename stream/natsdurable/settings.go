package natsdurable

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/wire"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
)

const (
	// storeVersion changes with the store's layout, and with anything that shapes results.
	storeVersion = 1
	maxPayload   = 256 << 10
)

// settings holds all that shapes results, besides the input log. Replay is exact only where they agree.
type settings struct {
	Version    int
	Model      string
	Kernels    string
	In         string
	Partitions int
	Inputs     []stream.Input
	Limits     stream.Limits
	// Payload is the most bytes in a stored result, or in a piece of a checkpoint.
	Payload int
}

func settingsFor(model *pulse.Model, config Config, serverPayload int64) settings {
	hash := model.Hash()
	s := settings{
		Version: storeVersion, Model: hex.EncodeToString(hash[:]), Kernels: model.Kernels(), In: config.In, Partitions: config.Partitions,
		Inputs: make([]stream.Input, len(model.Inputs())), Limits: config.Stream.Limits,
		Payload: int(min(maxPayload, max(serverPayload-wire.HeaderRoom, serverPayload/2))),
	}
	copy(s.Inputs, config.Stream.Inputs)
	s.Limits.Lag = 0
	return s
}

// admit returns an error unless a worker with these settings may serve the store.
func (s settings) admit(stored settings) error {
	const advice = `; see "Changing the model" in docs/durable.md`
	differs := func(what string, theirs, ours any, advice string) error {
		if a, b := fmt.Sprintf("%+v", theirs), fmt.Sprintf("%+v", ours); a != b {
			return fault.New(fault.OtherStore, "the store was made with %s %s, and this worker has %s%s", what, a, b, advice)
		}
		return nil
	}
	if s.Partitions == 0 {
		s.Partitions = stored.Partitions
	}
	for _, err := range []error{
		differs("format version", stored.Version, s.Version, advice),
		differs("model", stored.Model, s.Model, advice),
		differs("kernels", stored.Kernels, s.Kernels, "; set PULSE_KERNELS="+stored.Kernels),
		differs("input prefix", stored.In, s.In, advice),
		differs("partitions", stored.Partitions, s.Partitions, "; leave that setting out"),
		differs("inputs", stored.Inputs, s.Inputs, advice),
		differs("limits", stored.Limits, s.Limits, "; give every worker the same limits"),
		differs("message size", stored.Payload, min(s.Payload, stored.Payload), "; raise the server's max_payload"),
	} {
		if err != nil {
			return err
		}
	}
	return nil
}

// agree returns the store's settings, which the first worker writes, if ours fit them.
func (s *store) agree(ctx context.Context, ours settings) (stored settings, err error) {
	subject := s.names.Subject("state", "settings")
	msg, err := s.state.GetLastMsgForSubject(ctx, subject)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		if stored = ours; stored.Partitions == 0 {
			stored.Partitions = defaultPartitions
		}
		_, err = s.swap(ctx, subject, 0, stored)
		return stored, err
	}
	if err != nil {
		return stored, err
	}
	if err := json.Unmarshal(msg.Data, &stored); err != nil {
		return stored, fault.Wrap(err, fault.OtherStore, "the store's settings cannot be read")
	}
	return stored, ours.admit(stored)
}
