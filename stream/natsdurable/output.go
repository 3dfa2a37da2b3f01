package natsdurable

import (
	"context"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/wire"
)

const placeHeader = "Pulse-Place"

// A place is the input log entry that caused a result, and the result's index among that entry's, from 1.
type place struct{ sequence, index uint64 }

func (p place) after(other place) bool {
	return p.sequence > other.sequence || p.sequence == other.sequence && p.index > other.index
}

func placeOf(header nats.Header) (p place, err error) {
	_, err = fmt.Sscanf(header.Get(placeHeader), "%d.%d", &p.sequence, &p.index)
	return p, err
}

// An output writes one partition's results for as long as nobody else does. Each expects the sequence
// of the one before it, so after any failure all later ones fail too, and none is ever tried again.
type output struct {
	store     *store
	stream    jetstream.Stream
	partition int
	prefix    string
	sequence  uint64 // of the last message sent
	fenced    uint64 // the sequence of our last fence marker
	stored    place  // of the last result that earlier owners stored
	current   place

	slots    chan struct{} // one for each message that may be unconfirmed
	receipts chan receipt
}

// A receipt is a message's acknowledgement, or else a function to call when all earlier ones are in.
type receipt struct {
	ack     jetstream.PubAckFuture
	reached func()
}

// openOutput fences off earlier owners, and finds how far they got.
func openOutput(ctx context.Context, s *store, partition int) (o *output, err error) {
	o = &output{store: s, partition: partition, prefix: s.names.Results(partition), receipts: make(chan receipt, 2*maxWindow)}
	o.stream, err = s.js.Stream(ctx, s.names.OutputStream(partition))
	if err != nil {
		return nil, err
	}
	window, err := o.fence(ctx)
	if err != nil {
		return nil, err
	}
	o.fenced, o.slots = o.sequence, make(chan struct{}, window)
	o.stored, err = o.placeAt(ctx, o.sequence)
	if err != nil || o.stored.sequence == 0 {
		return o, err
	}
	// Markers push results out of a full stream, so the last place is carried past them.
	return o, o.recordPlace(ctx)
}

// recordPlace tells later owners the last stored place, in a message that is no result.
func (o *output) recordPlace(ctx context.Context) error {
	return o.send(ctx, nats.NewMsg(o.store.subject("out", o.partition, "fence")), o.stored)
}

// rewind forgets the places past an entry. The log has lost that input, and new input takes those places.
func (o *output) rewind(ctx context.Context, entry uint64) error {
	if o.stored.sequence <= entry {
		return nil
	}
	if o.current.sequence > entry {
		o.current = place{}
	}
	o.stored = o.current
	return o.recordPlace(ctx)
}

// write sends a result unless an earlier owner has stored it. It waits while the window is full.
func (o *output) write(ctx context.Context, sequence uint64, result stream.Result) error {
	for piece := range wire.Split(result, o.store.settings.Payload) {
		if o.current.sequence != sequence {
			o.current = place{sequence: sequence}
		}
		o.current.index++
		if !o.current.after(o.stored) {
			continue
		}
		msg := nats.NewMsg("")
		wire.EncodeResult(msg, o.prefix, &piece)
		if err := o.send(ctx, msg, o.current); err != nil {
			return err
		}
	}
	return nil
}

// resume makes the next result a new one, even if it follows from the same entry as the last one stored.
func (o *output) resume() {
	if !o.current.after(o.stored) {
		o.current = o.stored
	}
}

func (o *output) send(ctx context.Context, msg *nats.Msg, at place) error {
	select {
	case o.slots <- struct{}{}:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	msg.Header.Set(placeHeader, strconv.FormatUint(at.sequence, 10)+"."+strconv.FormatUint(at.index, 10))
	ack, err := o.store.js.PublishMsgAsync(msg, jetstream.WithExpectLastSequence(o.sequence), jetstream.WithRetryAttempts(0))
	if err != nil {
		return err
	}
	o.sequence++
	o.receipts <- receipt{ack: ack}
	return nil
}

// whenStored calls reached, from another goroutine, once all that was written so far is stored.
func (o *output) whenStored(reached func()) { o.receipts <- receipt{reached: reached} }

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
			next.reached()
			continue
		}
		select {
		case <-next.ack.Ok():
			<-o.slots
		case err := <-next.ack.Err():
			return err
		case <-ctx.Done():
			return nil
		}
	}
}
