package natsdurable

import "time"

const (
	// gatherTime is the most that a crowded partition holds input back, to run it in one batch.
	gatherTime = 4 * time.Millisecond
	// gatherStreams is the fewest open streams that are worth it.
	gatherStreams = 24
)

// gather lets input pile up for a moment. Waking up, and each write to the server and back, cost more than a
// small model does for one message. All owners of a worker go on at the same instants, and so share those writes.
func (o *owner) gather() {
	if len(o.records) >= readAhead/2 || o.sequencer.Load().Streams < gatherStreams {
		return
	}
	next := o.gatheredAt.Add(gatherTime)
	time.Sleep(min(time.Until(next), gatherTime))
	o.gatheredAt = time.Now().Truncate(gatherTime)
}
