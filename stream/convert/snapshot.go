package convert

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream/signal"
	"github.com/pulsed/pulsed/stream/timestamp"
)

// A snapshot is the magic, which ends in its version, then the values that transfer lists, and then the
// resampler's own snapshot. The first release saved that last part alone.
//
// Any change to that list, or to the fields of an anchor or a mark, needs a new version. The files in testdata hold it to that.
const snapshotMagic = "PLCONV\x01"

// A codec writes values to data, or reads them from it, in little-endian order.
type codec struct {
	data    []byte
	reading bool
	err     error
}

func (c *codec) value(pointer any) {
	switch {
	case c.err != nil:
	case c.reading:
		var size int
		size, c.err = binary.Decode(c.data, binary.LittleEndian, pointer)
		c.data = c.data[size:]
	default:
		c.data, c.err = binary.Append(c.data, binary.LittleEndian, pointer)
	}
}

func (c *codec) values(pointers ...any) {
	for _, pointer := range pointers {
		c.value(pointer)
	}
}

func list[T any](c *codec, values *[]T) {
	length := uint32(len(*values))
	c.value(&length)
	if c.reading {
		// Every value takes a byte at least, so a damaged length cannot ask for much.
		*values = make([]T, min(int64(length), int64(len(c.data))+1))
	}
	if len(*values) > 0 {
		c.value(*values)
	}
}

// The first byte says which parts a snapshot has.
const (
	hasPlacer uint8 = 1 << iota
	hasBacklog
)

func (c *Converter) transfer(to *codec) {
	var parts uint8
	if p := c.placer; p != nil && p.backlog.len() > 0 {
		parts = hasPlacer | hasBacklog
	} else if p != nil {
		parts = hasPlacer
	}
	to.values(&parts, &c.taken, &c.mending)
	list(to, &c.last)
	list(to, &c.waiting)
	if parts&hasPlacer == 0 {
		return
	}
	if to.reading {
		c.placer = &placer{c: c}
	}
	m := &c.parser.Memory
	to.values(&m.Last, &m.Step, &m.Seen, &m.Order, &m.Counting, &m.First, &m.Latest, &m.Unit)
	c.placer.transfer(to)
	if b := &c.placer.backlog; parts&hasBacklog != 0 {
		to.values(&b.Top, &b.Bottom, &b.Falls, &b.Level, &b.Values)
		b.transfer(to)
	}
}

func (p *placer) transfer(to *codec) {
	to.values(&p.Started, &p.Broken, &p.Dated, &p.Learning, p.Learnt[:])
	to.values(&p.Start, &p.Base, &p.Next, &p.Offset, &p.Last, &p.Merged, &p.Follows)
	to.values(p.Pace.Steps[:], &p.Pace.Count, &p.Pace.Usual, &p.Foreseen)
	to.values(&p.History.Count, p.History.Latest[:], p.History.Firsts[:], p.History.Bits[:])
	to.values(p.Hole[:], p.Assumed[:], &p.Before.Start, &p.Before.Base, &p.Before.Last, &p.Before.Until, &p.Origin)
	to.values(&p.Grain, &p.Stamp, &p.Shared, &p.Unshared, &p.Shares)
	to.values(&p.Drops, &p.Replay.Seen, &p.Replay.Disproved, &p.Replay.Group, &p.Repeats)
	to.values(&p.Blanks, p.Valued.Steps[:], &p.Valued.Count, &p.Valued.Usual)
	list(to, &p.anchors)
	list(to, &p.held)
	list(to, &p.sums)
	list(to, &p.counts)
	p.pending.transfer(to)
	p.suspects.transfer(to)
}

func (q *queue) transfer(to *codec) {
	list(to, &q.marks)
	list(to, &q.samples)
}

// Snapshot appends the converter's state to dst.
func (c *Converter) Snapshot(dst []byte) ([]byte, error) {
	to := codec{data: append(dst, snapshotMagic...)}
	c.transfer(&to)
	if to.err != nil || c.resampler == nil {
		return to.data, fault.Wrap(to.err, fault.CannotSave, "cannot save the stream's conversion")
	}
	return c.resampler.Snapshot(to.data)
}

// Restore continues from the snapshot of a converter with the same source and target. After an error the converter is as new.
func (c *Converter) Restore(snapshot []byte) error {
	rest, err := c.read(snapshot)
	switch {
	case err != nil:
	case c.resampler != nil:
		err = c.resampler.Restore(rest)
	case len(rest) > 0:
		err = fault.New(fault.OtherSnapshot, "the snapshot is of a resampled stream, and this one is not resampled")
	}
	if err != nil {
		c.Reset()
	}
	return err
}

// RestoreClock takes only the clock from the snapshot of a converter for another model. What follows is as after Interrupt.
func (c *Converter) RestoreClock(snapshot []byte) {
	c.Reset()
	var saved Converter
	data, extended := bytes.CutPrefix(snapshot, []byte(snapshotMagic))
	from := codec{data: data, reading: true}
	saved.transfer(&from)
	if old := saved.placer; extended && from.err == nil && old != nil && old.Started {
		c.startPlacing()
		p := c.placer
		c.parser.Memory, p.Learning = saved.parser.Memory, false
		p.Started, p.Broken, p.Dated, p.Last, p.Follows = true, true, old.Dated, mark{old.Last.Nanos, 1, old.Dated}, old.Follows
		p.Origin = old.Origin
		p.Start, p.Base, p.anchors = old.Last.Nanos, old.Base+(old.Last.Nanos-old.Start), old.anchors
	}
}

// read takes on all but the resampler's snapshot, which it returns.
func (c *Converter) read(snapshot []byte) (rest []byte, err error) {
	c.Reset()
	data, extended := bytes.CutPrefix(snapshot, []byte(snapshotMagic))
	if !extended {
		return snapshot, nil
	}
	from := codec{data: data, reading: true}
	c.transfer(&from)
	if from.err != nil || !c.isSound() {
		return nil, fault.New(fault.BadSnapshot, "the state of the stream's conversion is damaged, or is for other channels")
	}
	if p := c.placer; p != nil {
		p.setGrid(signal.NewRate(int64(p.Learnt[0]), int64(p.Learnt[1])))
		err = p.done()
	}
	return from.data, err
}

// isSound checks what would otherwise be used out of range.
func (c *Converter) isSound() bool {
	channels, p := c.from.Channels, c.placer
	if len(c.last) != channels || len(c.waiting)%channels != 0 {
		return false
	}
	return p == nil || len(p.held) == channels && len(p.sums) == channels && len(p.counts) == channels &&
		p.pending.isSound(channels) && p.suspects.isSound(channels) &&
		p.backlog.isSound(channels) && (p.backlog.len() > 0 || p.backlog.Falls == 0) && len(p.anchors) <= maxAnchors && (len(p.anchors) > 0 || !p.Started) &&
		min(p.Next, p.Pace.Count, p.Valued.Count, p.History.Count, p.Shared, int64(p.Last.Frames)) >= 0 && p.Grain > 0 &&
		c.parser.Memory.Order <= timestamp.NoDate
}

func (q *queue) isSound(channels int) bool {
	frames := int64(0)
	for _, m := range q.marks {
		frames += int64(m.Frames)
	}
	return frames*int64(channels) == int64(len(q.samples)) && !slices.ContainsFunc(q.marks, func(m mark) bool { return m.Frames < 1 })
}
