package natsdurable

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/wire"
	"github.com/pulsed/pulsed/stream"
)

const (
	// window is the most results that may be unconfirmed.
	window = 128
	// fenceLength takes the stream past every sequence that an earlier owner's unconfirmed results expect.
	fenceLength = window + 1

	placeHeader = "Pulse-Place"
)

// A place is the input log entry that caused a result, and the result's index among that entry's, from 1.
type place struct{ sequence, index uint64 }

func (p place) after(other place) bool {
	return p.sequence > other.sequence || p.sequence == other.sequence && p.index > other.index
}

// An output writes one partition's results for as long as nobody else does. Each expects the sequence
// of the one before it, so after any failure all later ones fail too, and none is ever tried again.
type output struct {
	store     *store
	partition int
	prefix    string
	sequence  uint64 // of the last message sent
	stored    place  // of the last result that earlier owners stored
	current   place

	slots    chan struct{}
	receipts chan receipt
}

// A receipt is a result's acknowledgement, or else a channel to close when all earlier ones are in.
type receipt struct {
	ack     jetstream.PubAckFuture
	reached chan struct{}
}

// openOutput fences off earlier owners, and finds how far they got.
func openOutput(ctx context.Context, s *store, partition int) (o *output, err error) {
	o = &output{
		store: s, partition: partition, prefix: s.names.Results(partition),
		slots: make(chan struct{}, window), receipts: make(chan receipt, 2*window),
	}
	stored, err := s.js.Stream(ctx, s.names.OutputStream(partition))
	if err != nil {
		return nil, err
	}
	if o.sequence, err = o.fence(ctx); err != nil {
		return nil, err
	}
	o.stored, err = o.lastPlace(ctx, stored)
	return o, err
}

// fence stores its markers as one atomic batch, and returns the sequence of the last.
func (o *output) fence(ctx context.Context) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	conn, marker := o.store.js.Conn(), nats.NewMsg(o.store.subject("out", o.partition, "fence"))
	marker.Header.Set("Nats-Batch-Id", rand.Text())
	for i := 1; i < fenceLength; i++ {
		marker.Header.Set("Nats-Batch-Sequence", strconv.Itoa(i))
		if err := conn.PublishMsg(marker); err != nil {
			return 0, err
		}
	}
	marker.Header.Set("Nats-Batch-Sequence", strconv.Itoa(fenceLength))
	marker.Header.Set("Nats-Batch-Commit", "1")
	reply, err := conn.RequestMsgWithContext(ctx, marker)
	if err != nil {
		return 0, err
	}
	var ack struct {
		Error    *jetstream.APIError `json:"error"`
		Sequence uint64              `json:"seq"`
		Count    int                 `json:"count"`
	}
	switch err := json.Unmarshal(reply.Data, &ack); {
	case err != nil:
		return 0, err
	case ack.Error != nil:
		return 0, ack.Error
	case ack.Count != fenceLength:
		return 0, fault.New(fault.NoJetStream, "the server has no atomic batches; use nats-server 2.12 or later")
	}
	return ack.Sequence, nil
}

// lastPlace walks back from our fence. It reads by sequence, where even a deposed leader cannot be wrong.
func (o *output) lastPlace(ctx context.Context, stored jetstream.Stream) (last place, err error) {
	for sequence := o.sequence; sequence > fenceLength; {
		sequence -= fenceLength
		msg, err := stored.GetMsg(ctx, sequence)
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			if info, infoErr := stored.Info(ctx); infoErr == nil && info.State.FirstSeq > sequence {
				break // It has expired, and so has the older input that caused it.
			}
		}
		if err != nil {
			return last, err
		}
		if text := msg.Header.Get(placeHeader); text != "" {
			_, err = fmt.Sscanf(text, "%d.%d", &last.sequence, &last.index)
			return last, err
		}
	}
	return last, nil
}

// write sends a result unless an earlier owner has stored it. It waits while the window is full.
func (o *output) write(ctx context.Context, sequence uint64, result stream.Result) error {
	if !wire.Publishable(&result) {
		return nil
	}
	for piece := range wire.Split(result, o.store.settings.Payload) {
		if o.current.sequence != sequence {
			o.current = place{sequence: sequence}
		}
		if o.current.index++; !o.current.after(o.stored) {
			continue
		}
		select {
		case o.slots <- struct{}{}:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		msg := nats.NewMsg("")
		wire.EncodeResult(msg, o.prefix, &piece)
		msg.Header.Set(placeHeader, strconv.FormatUint(sequence, 10)+"."+strconv.FormatUint(o.current.index, 10))
		ack, err := o.store.js.PublishMsgAsync(msg, jetstream.WithExpectLastSequence(o.sequence), jetstream.WithRetryAttempts(0))
		if err != nil {
			return err
		}
		o.sequence++
		o.receipts <- receipt{ack: ack}
	}
	return nil
}

// mark returns a channel that is closed once all that was written so far is stored.
func (o *output) mark() <-chan struct{} {
	reached := make(chan struct{})
	o.receipts <- receipt{reached: reached}
	return reached
}

// confirm takes acknowledgements in order, until ctx ends or one is missing.
func (o *output) confirm(ctx context.Context) error {
	for {
		var next receipt
		select {
		case next = <-o.receipts:
		case <-ctx.Done():
			return nil
		}
		if next.ack == nil {
			close(next.reached)
			continue
		}
		select {
		case <-next.ack.Ok():
			<-o.slots
		case err := <-next.ack.Err():
			return fmt.Errorf("a result was not stored: %w", err)
		case <-ctx.Done():
			return nil
		}
	}
}
