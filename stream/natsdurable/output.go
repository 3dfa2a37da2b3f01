package natsdurable

import (
	"cmp"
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

func (p place) String() string {
	text := append(strconv.AppendUint(make([]byte, 0, 32), p.sequence, 10), '.')
	return string(strconv.AppendUint(text, p.index, 10))
}

func placeOf(header nats.Header) (p place, err error) {
	_, err = fmt.Sscanf(header.Get(placeHeader), "%d.%d", &p.sequence, &p.index)
	return p, err
}

// An output writes one partition's results for as long as nobody else does. Each expects the sequence
// of the one before it, so after any failure all later ones fail too, and none is ever tried again.
// One acknowledgement thus stands for all before it, and only the last of a burst asks for one.
type output struct {
	store     *store
	stream    jetstream.Stream
	partition int
	prefix    string
	sequence  uint64 // of the last message sent
	fenced    uint64 // the sequence of our last fence marker
	stored    place  // of the last result that earlier owners stored
	current   place

	// askEach has every message acknowledged. Only the first that fails is told the cause.
	askEach bool
	// held is the latest message, which waits to learn whether it ends a burst.
	held     *nats.Msg
	holding  bool
	heldData []byte
	unasked  int // messages sent since one asked for an acknowledgement

	slots    chan struct{} // one for each message that may be unconfirmed
	receipts chan receipt
}

// A receipt is the acknowledgement of so many messages, or else a function to call when all earlier ones are in.
type receipt struct {
	ack     jetstream.PubAckFuture
	count   int
	reached func()
}

// openOutput fences off earlier owners, and finds how far they got.
func openOutput(ctx context.Context, s *store, partition int) (o *output, err error) {
	o = &output{
		store: s, partition: partition, prefix: s.names.Results(partition),
		askEach: true, held: nats.NewMsg(""), receipts: make(chan receipt, 2*maxWindow),
	}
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
	if err := o.flush(ctx); err != nil {
		return err
	}
	marker := nats.NewMsg(o.store.subject("out", o.partition, "fence"))
	setHeader(marker.Header, placeHeader, o.stored.String())
	return o.send(ctx, marker, true)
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
// The last one goes out with flush.
func (o *output) write(ctx context.Context, sequence uint64, result stream.Result) error {
	for piece := range wire.Split(result, o.store.settings.Payload) {
		if o.current.sequence != sequence {
			o.current = place{sequence: sequence}
		}
		o.current.index++
		if !o.current.after(o.stored) {
			continue
		}
		if err := o.sendHeld(ctx, o.askEach); err != nil {
			return err
		}
		wire.EncodeResult(o.held, o.prefix, &piece)
		setHeader(o.held.Header, placeHeader, o.current.String())
		o.heldData = append(o.heldData[:0], o.held.Data...)
		o.held.Data, o.holding = o.heldData, true
	}
	return nil
}

// flush ends a burst of results.
func (o *output) flush(ctx context.Context) error { return o.sendHeld(ctx, true) }

func (o *output) sendHeld(ctx context.Context, ask bool) error {
	if !o.holding {
		return nil
	}
	o.holding = false
	return o.send(ctx, o.held, ask)
}

// resume makes the next result a new one, even if it follows from the same entry as the last one stored.
func (o *output) resume() {
	if !o.current.after(o.stored) {
		o.current = o.stored
	}
}

// send also asks for an acknowledgement at each half of the window, so that a long burst keeps flowing.
func (o *output) send(ctx context.Context, msg *nats.Msg, ask bool) error {
	select {
	case o.slots <- struct{}{}:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	setHeader(msg.Header, jetstream.ExpectedLastSeqHeader, strconv.FormatUint(o.sequence, 10))
	o.sequence++
	o.unasked++
	if !ask && 2*o.unasked < cap(o.slots) {
		return o.store.js.Conn().PublishMsg(msg)
	}
	ack, err := o.store.js.PublishMsgAsync(msg, jetstream.WithRetryAttempts(0))
	if err != nil {
		return err
	}
	o.receipts <- receipt{ack: ack, count: o.unasked}
	o.unasked = 0
	return nil
}

// setHeader allocates nothing when a message is reused.
func setHeader(header nats.Header, key, value string) { header[key] = append(header[key][:0], value) }

// whenStored calls reached, from another goroutine, once all that was written so far is stored.
func (o *output) whenStored(ctx context.Context, reached func()) error {
	if err := cmp.Or(o.flush(ctx), context.Cause(ctx)); err != nil {
		return err
	}
	o.receipts <- receipt{reached: reached}
	return nil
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
			next.reached()
			continue
		}
		select {
		case <-next.ack.Ok():
			for range next.count {
				<-o.slots
			}
		case err := <-next.ack.Err():
			return err
		case <-ctx.Done():
			return nil
		}
	}
}
