package natsdurable

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/pulsed/pulsed/internal/fault"
)

// A position is the last entry of an input log that has been applied.
type position struct {
	Sequence uint64
	Time     time.Time
}

// A manifest names a partition's checkpoint, whose pieces are messages in the state stream.
type manifest struct {
	Version int
	position
	Pieces []uint64
	// Engine computed all the results that follow the checkpoint. Version 1 does not record it.
	Engine engine
	// Other is the position in the log that does not lead, if the partition has a log of its own.
	Other position `json:",omitzero"`
}

// inShared returns the last entry of the shared log that the checkpoint has no need of.
func (m manifest) inShared() uint64 {
	if inPartitionLog(m.Sequence) {
		return m.Other.Sequence
	}
	return m.Sequence
}

// checkpoints stores one partition's state. Every write is a compare-and-swap on its manifest.
type checkpoints struct {
	store     *store
	partition int
	revision  uint64
}

// manifest returns a partition's manifest and its revision, which are zero if it has none.
func (s *store) manifest(ctx context.Context, partition int) (current manifest, revision uint64, err error) {
	msg, err := s.state.GetLastMsgForSubject(ctx, s.subject("state", partition, "manifest"))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return current, 0, nil
	}
	if err != nil {
		return current, 0, err
	}
	if json.Unmarshal(msg.Data, &current) != nil || current.Version < 1 || current.Version > storeVersion {
		return current, 0, fault.New(fault.BadSnapshot, "the checkpoint is damaged or has format version %d, and this release reads up to %d", current.Version, storeVersion)
	}
	return current, msg.Sequence, nil
}

// claim stops every earlier owner from committing, and returns the checkpoint, whose snapshot is nil at first.
func (c *checkpoints) claim(ctx context.Context) (current manifest, snapshot []byte, err error) {
	current, c.revision, err = c.store.manifest(ctx, c.partition)
	if err != nil {
		return current, nil, err
	}
	if err := c.replace(ctx, current); err != nil {
		return current, nil, err
	}
	for _, sequence := range current.Pieces {
		piece, err := c.store.state.GetMsg(ctx, sequence)
		if err != nil {
			return current, nil, err
		}
		snapshot = append(snapshot, piece.Data...)
	}
	return current, snapshot, nil
}

func (c *checkpoints) replace(ctx context.Context, next manifest) (err error) {
	next.Version = storeVersion
	c.revision, err = c.store.swap(ctx, c.store.subject("state", c.partition, "manifest"), c.revision, next)
	return err
}

// commit stores a snapshot, all of whose results must be stored already, and removes older ones.
func (c *checkpoints) commit(ctx context.Context, next manifest, snapshot []byte) error {
	name := rand.Text()
	for piece := range slices.Chunk(snapshot, c.store.settings.Payload) {
		ack, err := c.store.js.Publish(ctx, c.store.subject("state", c.partition, "piece", name, strconv.Itoa(len(next.Pieces))), piece)
		if err != nil {
			// Left there, its pieces would keep a full stream full.
			_ = c.store.state.Purge(ctx, jetstream.WithPurgeSubject(c.store.subject("state", c.partition, "piece", name, "*")))
			return err
		}
		next.Pieces = append(next.Pieces, ack.Sequence)
	}
	if err := c.replace(ctx, next); err != nil {
		return err
	}
	return c.store.state.Purge(ctx, jetstream.WithPurgeSubject(c.store.subject("state", c.partition, "piece", ">")), jetstream.WithPurgeSequence(next.Pieces[0]))
}
