package natsdurable

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream/internal/jslog"
)

const (
	// maxWindow is the most results that any owner has unconfirmed.
	maxWindow = 128
	// fenceLength takes the stream past every sequence that an earlier owner's unconfirmed results expect.
	fenceLength = maxWindow + 1
	// markerHeader counts the markers of one batch, from 1. Those of format 1 have none, and come in runs of fenceLength.
	markerHeader = "Pulse-Marker"
)

// fence stores markers, and returns how many results may be unconfirmed for the next owner's fence to
// stop them all. That is fewer than one atomic batch holds. A server does not tell its limit on
// batches, so they shrink until one fits.
func (o *output) fence(ctx context.Context) (window int, err error) {
	size := fenceLength
	for written := 0; written < fenceLength; {
		o.sequence, err = o.storeMarkers(ctx, size)
		switch {
		case err == nil:
			written += size
		case jslog.Refusal(err) != jslog.BatchTooLarge:
			return 0, err
		case size == 2:
			return 0, fault.Wrap(err, fault.NoJetStream, "the server allows no atomic batch of two messages; raise its jetstream.limits.batch.max_msgs")
		default:
			size /= 2
		}
	}
	return size - 1, nil
}

// fencedOff reports whether a write failed because another owner has taken the partition.
func fencedOff(err error) bool {
	code := jslog.Refusal(err)
	return code == jetstream.JSErrCodeStreamWrongLastSequence || code == jslog.WrongSequence
}

// storeMarkers stores one atomic batch, and returns the sequence of its last marker.
func (o *output) storeMarkers(ctx context.Context, count int) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	conn, marker := o.store.js.Conn(), nats.NewMsg(o.store.subject("out", o.partition, "fence"))
	marker.Reply = conn.NewInbox()
	replies, err := conn.SubscribeSync(marker.Reply)
	if err != nil {
		return 0, err
	}
	defer replies.Unsubscribe() //nolint:errcheck // It fails only if the connection has closed.
	marker.Header.Set("Nats-Batch-Id", rand.Text())
	for i := 1; i <= count; i++ {
		marker.Header.Set("Nats-Batch-Sequence", strconv.Itoa(i))
		marker.Header.Set(markerHeader, strconv.Itoa(i))
		if i == count {
			marker.Header.Set("Nats-Batch-Commit", "1")
		}
		if err := conn.PublishMsg(marker); err != nil {
			return 0, err
		}
	}
	// Each marker gets an empty reply, until the batch is refused or committed.
	for {
		reply, err := replies.NextMsgWithContext(ctx)
		if err != nil {
			return 0, err
		}
		if len(reply.Data) > 0 {
			return batchEnd(reply.Data, count)
		}
	}
}

func batchEnd(reply []byte, count int) (uint64, error) {
	var ack struct {
		Error    *jetstream.APIError `json:"error"`
		Sequence uint64              `json:"seq"`
		Count    int                 `json:"count"`
	}
	switch err := json.Unmarshal(reply, &ack); {
	case err != nil:
		return 0, err
	case ack.Error != nil:
		return 0, ack.Error
	case ack.Count != count:
		return 0, errOldServer
	}
	return ack.Sequence, nil
}

// placeAt returns the place of the last result at or before a sequence, or zero if there is none left.
// It reads by sequence, where even a deposed leader cannot be wrong.
func (o *output) placeAt(ctx context.Context, sequence uint64) (place, error) {
	for sequence > 0 {
		msg, err := o.stream.GetMsg(ctx, sequence)
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			info, infoErr := o.stream.Info(ctx)
			if infoErr == nil && info.State.FirstSeq > sequence {
				break // It has expired, and so has the older input that caused it.
			}
		}
		if err != nil {
			return place{}, err
		}
		if msg.Header.Get(placeHeader) != "" {
			return placeOf(msg.Header)
		}
		markers, _ := strconv.ParseUint(msg.Header.Get(markerHeader), 10, 64)
		sequence -= min(sequence, cmp.Or(markers, fenceLength))
	}
	return place{}, nil
}

// lastBefore returns the sequence after which the results of later input than an entry begin.
func (o *output) lastBefore(ctx context.Context, entry uint64) (uint64, error) {
	low, high := uint64(0), o.fenced
	for low < high {
		middle := high - (high-low)/2
		found, err := o.placeAt(ctx, middle)
		if err != nil {
			return 0, err
		}
		if found.sequence <= entry {
			low = middle
		} else {
			high = middle - 1
		}
	}
	return low, nil
}
