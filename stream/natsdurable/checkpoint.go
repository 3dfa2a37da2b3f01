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

// A position is the last entry of the input log that has been applied.
type position struct {
	Sequence uint64
	Time     time.Time
}

// A manifest names a partition's checkpoint, whose pieces are messages in the state stream.
type manifest struct {
	Version int
	position
	Pieces []uint64
}

// checkpoints stores one partition's state. Every write is a compare-and-swap on its manifest.
type checkpoints struct {
	store     *store
	partition int
	revision  uint64
}

func (c *checkpoints) manifestSubject() string {
	return c.store.subject("state", c.partition, "manifest")
}

// claim stops every earlier owner from committing, and returns the checkpoint, which is nil at first.
func (c *checkpoints) claim(ctx context.Context) (at position, snapshot []byte, err error) {
	current := manifest{Version: storeVersion}
	msg, err := c.store.state.GetLastMsgForSubject(ctx, c.manifestSubject())
	if err == nil {
		if c.revision = msg.Sequence; json.Unmarshal(msg.Data, &current) != nil || current.Version != storeVersion {
			return at, nil, fault.New(fault.BadSnapshot, "the checkpoint is damaged or has format version %d, and this release reads %d", current.Version, storeVersion)
		}
	} else if !errors.Is(err, jetstream.ErrMsgNotFound) {
		return at, nil, err
	}
	if c.revision, err = c.store.swap(ctx, c.manifestSubject(), c.revision, current); err != nil {
		return at, nil, err
	}
	for _, sequence := range current.Pieces {
		piece, err := c.store.state.GetMsg(ctx, sequence)
		if err != nil {
			return at, nil, err
		}
		snapshot = append(snapshot, piece.Data...)
	}
	return current.position, snapshot, nil
}

// commit stores a snapshot, all of whose results must be stored already, and removes older ones.
func (c *checkpoints) commit(ctx context.Context, at position, snapshot []byte) (err error) {
	next, name := manifest{Version: storeVersion, position: at}, rand.Text()
	for piece := range slices.Chunk(snapshot, c.store.settings.Payload) {
		ack, err := c.store.js.Publish(ctx, c.store.subject("state", c.partition, "piece", name, strconv.Itoa(len(next.Pieces))), piece)
		if err != nil {
			return err
		}
		next.Pieces = append(next.Pieces, ack.Sequence)
	}
	if c.revision, err = c.store.swap(ctx, c.manifestSubject(), c.revision, next); err != nil {
		return err
	}
	// If this fails, the next commit removes them.
	_ = c.store.state.Purge(ctx, jetstream.WithPurgeSubject(c.store.subject("state", c.partition, "piece", ">")), jetstream.WithPurgeSequence(next.Pieces[0]))
	return nil
}
